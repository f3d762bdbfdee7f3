package leasehold;

import static leasehold.Servers.POLL;
import static leasehold.Servers.REPLY_TIMEOUT;
import static leasehold.Servers.now;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import leasehold.LeaseholdException.Held;
import leasehold.LeaseholdException.Lost;
import leasehold.LeaseholdException.Unavailable;

/** One token's requests, and its deadline. Times are in milliseconds. */
final class Claim {
  /** A request for several locks keeps no place between polls, so it polls less often. */
  private static final long POLL_FOR_SEVERAL = 25_000;
  /** An outage is retried for this long at least. */
  private static final long PERSISTENCE = 3_000;

  final Servers servers;
  final List<String> names;
  final Options options;
  final String token = UUID.randomUUID().toString();
  volatile String note;
  JsonNode granted;
  private volatile long deadline;
  private volatile boolean lost;
  private long ttl;

  Claim(Servers servers, List<String> names, Options options) {
    this.servers = servers;
    this.names = names;
    this.options = options;
    this.note = (String) options.fields.get("note");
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

  private JsonNode post(String action, Map<String, Object> given, long timeout)
      throws InterruptedException {
    Map<String, Object> fields = new HashMap<>(given);
    fields.put("token", token);
    fields.compute("note", (field, before) -> note);
    if (names.size() == 1) {
      String path = "/v1/locks/" + Servers.encode(names.get(0)) + "/" + action;
      return servers.send(path, fields, timeout);
    }
    fields.keySet().removeAll(List.of("outcome", "keep_place_ms"));
    fields.put("names", names);
    return servers.send("/v1/multi/" + action, fields, timeout);
  }

  private void extend(JsonNode reply, long sent) {
    long length = reply.get("waited_ms").asLong() + reply.get("ttl_ms").asLong();
    deadline = sent + length - Math.min(ttl / 10, 1_000);
  }

  void acquire() throws InterruptedException {
    long began = now();
    long until = began + options.wait.toMillis();
    long persistUntil = until;
    long poll = names.size() == 1 ? POLL : POLL_FOR_SEVERAL;
    for (int failures = 0; ; ) {
      long sent = now();
      long wait = Math.min(Math.max(until - sent, 0), poll);
      Map<String, Object> fields = new HashMap<>(options.fields);
      fields.putAll(Map.of("wait_ms", wait, "keep_place_ms", wait == poll ? 5_000 : 0));
      fields.computeIfPresent("due_ms", (field, due) -> Math.max(began + (long) due - sent, 0));
      try {
        granted = post("acquire", fields, wait + REPLY_TIMEOUT);
        ttl = granted.get("ttl_ms").asLong();
        extend(granted, sent);
        if (deadline - now() > ttl / 3) {
          return;
        }
        throw new Unavailable("the reply took most of the lease: raise its ttl");
      } catch (Held held) {
        if (wait < poll) {
          throw held;
        }
        failures = 0;
      } catch (Unavailable outage) {
        persistUntil = failures > 0 ? persistUntil : Math.max(until, now() + PERSISTENCE);
        if (!servers.backOff(++failures, persistUntil)) {
          throw outage;
        }
      }
    }
  }

  /** Returns once the lease is lost. No try or pause outlasts the deadline. */
  void keepAlive() throws InterruptedException {
    for (int failures = 0; !isLost(); ) {
      boolean allFailed = failures > 0 && failures % servers.urls.size() == 0;
      long left = deadline - now();
      long rest = allFailed ? Servers.jitter(Math.min(ttl / 20, 500)) : left - ttl * 65 / 100;
      Thread.sleep(Math.max(Math.min(rest, left), 0));
      long sent = now();
      try {
        long timeout = Math.min(Math.min(ttl / 5, REPLY_TIMEOUT), deadline - sent);
        JsonNode reply = isLost() ? null : post("renew", Map.of(), timeout);
        if (!isLost()) {
          extend(reply, sent);
        }
        failures = 0;
      } catch (Lost refused) {
        lost = true;
      } catch (LeaseholdException outage) {
        failures++;
      }
    }
  }

  /** After a success. A run is retried while its lease lasts, or it would run again. */
  void release() throws InterruptedException {
    long until = isRun() ? deadline : Math.min(deadline, now() + PERSISTENCE);
    for (int failures = 0; ; ) {
      try {
        if (post("release", Map.of("outcome", "done"), REPLY_TIMEOUT).path("lost").isEmpty()) {
          return;
        }
        throw new Lost("one of the leases on " + names + " was lost");
      } catch (Lost refused) {
        // A try that went unanswered has probably released it.
        if (failures > 0) {
          return;
        }
        throw refused;
      } catch (Unavailable outage) {
        if (servers.backOff(++failures, until)) {
          continue;
        } else if (isRun()) {
          throw outage;
        }
        return;
      }
    }
  }

  /** Gives up whatever the token holds, with one quick try on each server. */
  void withdraw(Throwable why) throws InterruptedException {
    int[] start = why.toString().codePoints().limit(64).toArray();
    note = isRun() ? new String(start, 0, start.length) : null;
    for (int tried = 0; tried < servers.urls.size(); tried++) {
      try {
        post("release", Map.of("outcome", "failed"), 1_000);
        return;
      } catch (LeaseholdException failure) {
        if (!(failure instanceof Unavailable)) {
          return;
        }
      }
    }
  }
}
