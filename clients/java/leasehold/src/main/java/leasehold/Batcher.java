package leasehold;

import static leasehold.Servers.REPLY_TIMEOUT;
import static leasehold.Servers.now;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.util.RawValue;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import leasehold.LeaseholdException.Unavailable;

/**
 * Lets acquires that do not wait, and releases, share requests when there are many at once. Times
 * are in milliseconds.
 */
final class Batcher {
  /** With so many requests in flight, further ones gather into a batch. */
  private static final int MOST_IN_FLIGHT = 2;
  /** A request that takes longer than this holds up no others. */
  private static final long QUICK = 20;
  /** After an outage each request goes alone for this long, so that none waits for a dead shard. */
  private static final long ALONE_FOR = 5_000;

  private record Request(String name, String action, Map<String, ?> fields, String encoded,
      CompletableFuture<JsonNode> reply) {}

  private final Servers servers;
  private final Queue<Request> queue = new ArrayDeque<>();
  private int inFlight;
  private volatile long aloneUntil = now();

  Batcher(Servers servers) {
    this.servers = servers;
  }

  /** Whether a request that is sent now is likely to share a batch. */
  synchronized boolean isBusy() {
    return inFlight > 1 && now() >= aloneUntil;
  }

  /** One try. A request that finds few others in flight goes at once, by its own route. */
  CompletableFuture<JsonNode> send(String name, String action, Map<String, ?> fields) {
    String encoded = Servers.toJson(Map.of("name", name, action, fields));
    var request = new Request(name, action, fields, encoded, new CompletableFuture<>());
    synchronized (this) {
      queue.add(request);
    }
    dispatch();
    return request.reply;
  }

  private void dispatch() {
    for (List<Request> batch = nextBatch(); !batch.isEmpty(); batch = nextBatch()) {
      var room = new CompletableFuture<Void>();
      var timer = servers.timers.schedule(() -> room.complete(null), QUICK, TimeUnit.MILLISECONDS);
      var answered = batch.size() == 1 ? sendAlone(batch.get(0)) : sendTogether(batch);
      answered.whenComplete((reply, error) -> room.complete(null));
      room.thenRun(() -> {
        timer.cancel(false);
        synchronized (this) {
          inFlight--;
        }
        dispatch();
      });
    }
  }

  /** Empty if nothing may be sent now. */
  private synchronized List<Request> nextBatch() {
    boolean isAlone = now() < aloneUntil;
    if (queue.isEmpty() || !isAlone && inFlight >= MOST_IN_FLIGHT) {
      return List.of();
    }
    inFlight++;
    List<Request> batch = new ArrayList<>();
    int size = 0;
    do {
      size += queue.element().encoded.length();
      batch.add(queue.remove());
    } while (!isAlone && !queue.isEmpty() && batch.size() < Servers.MOST_LEASES
        && size + queue.element().encoded.length() <= Servers.MOST_BYTES);
    return batch;
  }

  private CompletableFuture<JsonNode> sendAlone(Request request) {
    String path = Servers.lockPath(request.name) + "/" + request.action;
    return servers.send(request.name, path, request.fields, REPLY_TIMEOUT)
        .whenComplete((reply, error) -> answer(request, reply, error));
  }

  private CompletableFuture<JsonNode> sendTogether(List<Request> batch) {
    var requests = batch.stream().map(request -> new RawValue(request.encoded)).toList();
    int server = servers.current();
    var sent = servers.send("a batch", "/v1/batch", Map.of("requests", requests), REPLY_TIMEOUT);
    return sent.whenComplete((reply, error) -> {
      for (int at = 0; at < batch.size(); at++) {
        Request request = batch.get(at);
        if (error == null) {
          read(request, reply.path("results").path(at), server);
        } else if (error instanceof Unavailable) {
          answer(request, null, new Unavailable(request.name, error.getMessage()));
        } else {
          // A batch that is refused has changed nothing, and each caller needs its own refusal.
          sendAlone(request);
        }
      }
    });
  }

  private void read(Request request, JsonNode result, int server) {
    JsonNode reply = result.path(request.action.equals("acquire") ? "lease" : "released");
    JsonNode problem = result.path("problem");
    var failure = reply.isObject() ? null
        : LeaseholdException.of(request.name, problem.path("status").asInt(), problem);
    if (failure instanceof Unavailable) {
      servers.moveOn(server);
    }
    answer(request, reply, failure);
  }

  private void answer(Request request, JsonNode reply, Throwable error) {
    if (error instanceof Unavailable) {
      aloneUntil = now() + ALONE_FOR;
    }
    if (error == null) {
      request.reply.complete(reply);
    } else {
      request.reply.completeExceptionally(error);
    }
  }
}
