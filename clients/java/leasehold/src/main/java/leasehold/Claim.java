package leasehold;

import static leasehold.Servers.PERSISTENCE;
import static leasehold.Servers.POLL;
import static leasehold.Servers.REPLY_TIMEOUT;
import static leasehold.Servers.now;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import leasehold.LeaseholdException.Held;
import leasehold.LeaseholdException.Lost;
import leasehold.LeaseholdException.Unavailable;

/** One token's requests, and its deadline. Times are in milliseconds. */
final class Claim {
  final Servers servers;
  final Options options;
  final String token = UUID.randomUUID().toString();
  /** Once it is granted, those that it holds. */
  volatile List<String> names;
  volatile String note;
  volatile boolean isNoteChanged;
  volatile long ttl;
  volatile long due;
  volatile long deadline;
  JsonNode granted;
  final boolean isAny;
  /** An outage is retried for this long at least. */
  long persistence = PERSISTENCE;
  private volatile boolean lost;
  /** A try may have left a lease or a place. */
  private boolean mayHold;
  private CompletableFuture<JsonNode> poll;

  Claim(Servers servers, List<String> names, Options options, boolean isAny) {
    this.servers = servers;
    this.names = names;
    this.options = options;
    this.isAny = isAny;
    this.note = (String) options.fields.get("note");
  }

  static String asNote(String text, int mostBytes) {
    ByteBuffer bytes = ByteBuffer.allocate(mostBytes);
    StandardCharsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE)
        .encode(CharBuffer.wrap(text), bytes, true);
    return StandardCharsets.UTF_8.decode(bytes.flip()).toString();
  }

  boolean isRun() {
    return options.fields.containsKey("once");
  }

  boolean isLost() {
    if (now() >= deadline) {
      lost = true;
    }
    return lost;
  }

  void lose() {
    lost = true;
  }

  Lost loss() {
    return new Lost(names.get(0), "the lease on " + String.join(", ", names) + " is lost");
  }

  /** A loss is told a little before the lease's end. */
  void extend(long length, long since) {
    ttl = length;
    due = since + length / 4;
    deadline = since + length - Math.min(length / 10, 1_000);
  }

  private Map<String, Object> withTokenAndNote(Map<String, Object> given) {
    Map<String, Object> fields = new HashMap<>(given);
    fields.put("token", token);
    fields.compute("note", (field, before) -> note);
    return fields;
  }

  /** Sends an acquire that does not wait, or a release. It may share a request with others. */
  private CompletableFuture<JsonNode> postInBatch(String action, Map<String, Object> given) {
    return names.size() == 1 ? servers.batcher.send(names.get(0), action, withTokenAndNote(given))
        : post(action, given, REPLY_TIMEOUT);
  }

  CompletableFuture<JsonNode> post(String action, Map<String, Object> given, long timeout) {
    Map<String, Object> fields = withTokenAndNote(given);
    String path = Servers.lockPath(names.get(0));
    if (names.size() > 1) {
      fields.put("names", names);
      path = isAny && action.equals("acquire") ? "/v1/any" : "/v1/multi";
    }
    return servers.send(names.get(0), path + "/" + action, fields, timeout);
  }

  void acquire(long waitMs) throws InterruptedException {
    long began = now();
    long until = began + waitMs;
    long persistUntil = until;
    // Most locks are free, so beside other requests the first try does not wait, and joins a batch.
    long longest = servers.batcher.isBusy() ? 0 : POLL;
    for (int failures = 0; ; longest = POLL) {
      long sent = now();
      long wait = Math.min(Math.max(until - sent, 0), longest);
      boolean isLast = until - sent <= longest;
      Map<String, Object> fields = new HashMap<>(options.fields);
      fields.putAll(Map.of("wait_ms", wait, "keep_place_ms", isLast ? 0 : 5_000));
      fields.computeIfPresent("due_ms", (field, ms) -> Math.max(began + (long) ms - sent, 0));
      boolean couldHold = mayHold;
      try {
        mayHold = true;
        poll = wait == 0 ? postInBatch("acquire", fields)
            : post("acquire", fields, wait + REPLY_TIMEOUT);
        granted = Servers.await(poll);
        extend(granted.path("ttl_ms").asLong(), sent + granted.path("waited_ms").asLong());
        if (deadline - now() > ttl / 3) {
          names = isAny ? List.of(granted.path("name").asText()) : names;
          return;
        }
        throw new Unavailable(names.get(0), "the reply took most of the lease: raise its ttl");
      } catch (Held held) {
        mayHold = couldHold || !isLast;
        if (isLast) {
          throw held;
        }
        failures = 0;
      } catch (Unavailable outage) {
        persistUntil = failures > 0 ? persistUntil : Math.max(until, now() + persistence);
        if (!servers.backOff(++failures, persistUntil)) {
          throw outage;
        }
      }
    }
  }

  /**
   * A run's outcome is retried while its lease lasts, or it would run again. No interrupt stops
   * this, and one that comes is kept.
   */
  void release(String outcome) {
    long until = isRun() ? deadline : Math.min(deadline, now() + PERSISTENCE);
    for (int failures = 0; ; ) {
      try {
        var reply = Servers.join(postInBatch("release", Map.of("outcome", outcome)));
        if (reply.path("lost").isEmpty()) {
          return;
        }
        throw loss();
      } catch (Lost refused) {
        // A try that went unanswered has probably released it.
        if (failures > 0) {
          return;
        }
        throw refused;
      } catch (Unavailable outage) {
        long pause = servers.pauseAfter(++failures, until);
        if (pause >= 0) {
          new CompletableFuture<>().completeOnTimeout(null, pause, TimeUnit.MILLISECONDS).join();
        } else if (isRun()) {
          throw outage;
        } else {
          return;
        }
      }
    }
  }

  /** After work that has thrown. A run's failure may be final, so a server must hear of it. */
  void fail(Throwable failure) {
    boolean isInterrupted = Thread.currentThread().isInterrupted()
        || Stream.iterate(failure, Objects::nonNull, Throwable::getCause).limit(20)
            .anyMatch(InterruptedException.class::isInstance);
    if (isInterrupted || !isRun()) {
      withdraw(failure);
      return;
    }
    explain(failure);
    try {
      release("failed");
    } catch (LeaseholdException unheard) {
      failure.addSuppressed(unheard);
    }
  }

  private void explain(Throwable failure) {
    String why = asNote(failure.toString(), 200);
    int room = 254 - why.getBytes(StandardCharsets.UTF_8).length;
    note = note == null ? why : asNote(note, room) + "; " + why;
  }

  /** Gives up whatever the token holds, a place or a lease. No interrupt stops this either. */
  void withdraw(Throwable failure) {
    explain(failure);
    boolean overtakes = poll != null && !poll.isDone();
    giveUp(mayHold ? servers.urls.size() : 0).join();
    if (overtakes) {
      // The release may have reached a server before the request that it was to end.
      poll.exceptionally(error -> null).thenCompose(reply -> giveUp(servers.urls.size()))
          .copy().completeOnTimeout(null, 1, TimeUnit.SECONDS).join();
    }
  }

  /** With one quick try on each server. */
  private CompletableFuture<JsonNode> giveUp(int tries) {
    Map<String, Object> fields =
        isRun() ? Map.of("outcome", "failed", "interrupted", true) : Map.of("outcome", "failed");
    return tries == 0 ? CompletableFuture.completedFuture(null)
        : post("release", fields, 1_000).exceptionallyCompose(
            error -> giveUp(error instanceof Unavailable ? tries - 1 : 0));
  }
}
