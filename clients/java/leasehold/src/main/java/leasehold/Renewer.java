package leasehold;

import static leasehold.Servers.MOST_BYTES;
import static leasehold.Servers.MOST_LEASES;
import static leasehold.Servers.now;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Renews all of a client's leases on one thread, a hundred to a request. */
final class Renewer {
  /** Nothing says that a thread has died, so it is looked for this often. */
  private static final long GLANCE = 500;

  /** Each lane has one request under way, so neither kind of lease waits for the other. */
  private record Lane(boolean isShort, boolean hasFailed) {}

  private static final class Kept {
    private final Lease lease;
    private final Claim claim;
    private int failures;
    private boolean isRenewing;
    private String sentNote;

    Kept(Lease lease) {
      this.lease = lease;
      this.claim = lease.claim;
    }
  }

  private final Servers servers;
  private final ScheduledThreadPoolExecutor thread = Servers.threads("leasehold-renewer", 1);
  // Only that thread uses these.
  private final Map<Lease, Kept> all = new HashMap<>();
  private final Set<Lane> busy = new HashSet<>();
  private long next = Long.MAX_VALUE;
  private ScheduledFuture<?> timer;

  Renewer(Servers servers) {
    this.servers = servers;
  }

  void add(Lease lease) {
    thread.execute(() -> {
      all.put(lease, new Kept(lease));
      lookBy(Math.min(lease.claim.due, now() + GLANCE));
    });
  }

  void remove(Lease lease) {
    thread.execute(() -> all.remove(lease));
  }

  void hurry(Claim claim) {
    thread.execute(() -> {
      claim.due = Math.min(claim.due, now() + 100);
      lookBy(claim.due);
    });
  }

  private void lookBy(long time) {
    if (time < next) {
      if (timer != null) {
        timer.cancel(false);
      }
      next = time;
      timer = thread.schedule(this::look, Math.max(time - now(), 1), TimeUnit.MILLISECONDS);
    }
  }

  private void look() {
    long time = now();
    long soonest = time + GLANCE;
    Map<Lane, List<Kept>> idle = new HashMap<>();
    next = Long.MAX_VALUE;
    all.values().removeIf(kept -> !kept.lease.goesOn());
    for (Kept kept : all.values()) {
      soonest = Math.min(soonest, kept.claim.deadline);
      Lane lane = new Lane(kept.claim.ttl < 10_000, kept.failures > 0);
      if (!kept.isRenewing && !busy.contains(lane)) {
        idle.computeIfAbsent(lane, any -> new ArrayList<>()).add(kept);
      }
    }
    if (!all.isEmpty()) {
      lookBy(soonest);
    }
    idle.forEach((lane, leases) -> {
      long due = leases.stream().mapToLong(kept -> kept.claim.due).min().orElseThrow();
      long shortest = leases.stream().mapToLong(kept -> kept.claim.ttl).min().orElseThrow();
      if (due > time) {
        lookBy(due);
        return;
      }
      // Those that are nearly due come along, so that there are few rounds.
      leases.removeIf(kept -> kept.claim.due - kept.claim.ttl / 8 > time);
      leases.sort(Comparator.comparingLong(kept -> kept.claim.deadline));
      leases.forEach(kept -> kept.isRenewing = true);
      busy.add(lane);
      renew(lane, leases, Math.min(shortest / 5, Servers.REPLY_TIMEOUT));
    });
  }

  /** Sends one request, and when that has ended goes on with the rest. */
  private void renew(Lane lane, List<Kept> due, long timeout) {
    if (due.isEmpty()) {
      busy.remove(lane);
      lookBy(now());
      return;
    }
    List<Map<String, String>> leases = new ArrayList<>();
    int count = 0;
    for (int size = 0; count < due.size(); count++) {
      Kept kept = due.get(count);
      List<String> names = kept.claim.names;
      kept.sentNote = kept.claim.isNoteChanged ? kept.claim.note : null;
      size += Objects.toString(kept.sentNote, "").length();
      size += String.join("", names).length() + 60 * names.size();
      if (count > 0 && (leases.size() + names.size() > MOST_LEASES || size > MOST_BYTES)) {
        break;
      }
      names.forEach(name ->
          leases.add(new HashMap<>(Map.of("name", name, "token", kept.claim.token))));
      leases.get(leases.size() - names.size()).put("note", kept.sentNote);
    }
    List<Kept> batch = due.subList(0, count);
    List<Kept> rest = due.subList(count, due.size());
    long sent = now();
    servers.send("renewals", "/v1/renewals", Map.of("leases", leases), timeout)
        .whenCompleteAsync((reply, error) -> {
          var results = reply == null ? List.<JsonNode>of() : reply.path("results");
          Iterator<JsonNode> each = results.iterator();
          batch.forEach(kept -> settle(kept, each, sent));
          renew(lane, rest, timeout);
        }, thread);
  }

  private void settle(Kept kept, Iterator<JsonNode> results, long sent) {
    Claim claim = kept.claim;
    long length = Long.MAX_VALUE;
    boolean isRefused = false;
    for (int at = 0; at < claim.names.size(); at++) {
      JsonNode result = results.hasNext() ? results.next() : Servers.NOTHING;
      length = Math.min(length, result.path("lease").path("ttl_ms").asLong(-1));
      isRefused |= result.path("problem").path("code").asText().equals("lease_lost");
    }
    kept.isRenewing = false;
    // A lease that is being released may well be gone.
    if (!all.containsKey(kept.lease) || kept.lease.hasEnded()) {
      return;
    } else if (isRefused || claim.isLost()) {
      claim.lose();
      claim.due = now();
    } else if (length >= 0) {
      kept.failures = 0;
      claim.extend(length, sent);
      boolean isStale = claim.isNoteChanged && !Objects.equals(claim.note, kept.sentNote);
      claim.due = isStale ? now() : claim.due;
    } else {
      boolean allFailed = ++kept.failures % servers.urls.size() == 0;
      claim.due = now() + (allFailed ? Servers.jitter(Math.min(claim.ttl / 20, 500)) : 0);
    }
    lookBy(claim.due);
  }
}
