package leasehold;

import static leasehold.Servers.REPLY_TIMEOUT;
import static leasehold.Servers.now;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import leasehold.LeaseholdException.Held;
import leasehold.LeaseholdException.Lost;
import leasehold.LeaseholdException.Paused;

/**
 * A lease that is not renewed, for a scheduled job that cannot be told of a loss. It lasts for the
 * longest that the job may take, belongs to no thread, and shows among the lock's runs.
 */
public final class FixedLease {
  /** A server grants no less. */
  private static final long SHORTEST = 100;
  /** Long enough for a failover of Redis. */
  private static final long PERSISTENCE = 20_000;
  /** A grant that took longer may have been held up until after another host's run. */
  private static final long PROMPT = 250;

  private final Claim claim;
  private long ends;
  private long holdsUntil;

  private FixedLease(Claim claim, long ends) {
    this.claim = claim;
    this.ends = ends;
    this.holdsUntil = now();
  }

  static Options terms(Duration atMost, Duration atLeast) {
    return Options.waiting(Duration.ZERO).with("ttl_ms", Math.max(atMost.toMillis(), SHORTEST))
        .with("min_hold_ms", atLeast.toMillis()).remember(Duration.ofDays(7));
  }

  static Optional<FixedLease> take(Claim claim, Duration atMost, Duration atLeast)
      throws InterruptedException {
    long asked = now();
    claim.persistence = PERSISTENCE;
    try {
      claim.acquire(0);
      long granted = now();
      if (granted - asked > PROMPT && wasHeld(claim, granted - asked, atLeast)) {
        claim.withdraw(new IllegalStateException("another host ran it while this one was held up"));
        return Optional.empty();
      }
      FixedLease lease = new FixedLease(claim, granted + atMost.toMillis());
      if (atMost.toMillis() < SHORTEST) {
        lease.after(atMost.toMillis(), lease::releaseIfEnded);
      }
      return Optional.of(lease);
    } catch (Held | Paused refused) {
      claim.withdraw(refused);
      return Optional.empty();
    } catch (InterruptedException | RuntimeException failure) {
      claim.withdraw(failure);
      throw failure;
    }
  }

  /** Whether an earlier lease had the lock at some time since this one was asked for. */
  private static boolean wasHeld(Claim claim, long delay, Duration atLeast)
      throws InterruptedException {
    String name = claim.names.get(0);
    JsonNode runs = claim.servers.get(name, Servers.lockPath(name) + "/runs", now() + PERSISTENCE);
    Instant asked = null;
    for (JsonNode run : runs.path("runs")) {
      Instant started = Instant.parse(run.path("started_at").asText());
      if (run.path("fence").equals(claim.granted.path("fence"))) {
        asked = started.minusMillis(delay);
      } else if (asked != null && run.path("outcome").asText().equals("done")) {
        return started.plus(atLeast).isAfter(asked)
            || Instant.parse(run.path("finished_at").asText()).isAfter(asked);
      }
    }
    return false;
  }

  /** Send it with each write. */
  public long fence() {
    return claim.granted.path("fence").asLong();
  }

  /**
   * Has it last so long from now. It never gets shorter.
   *
   * @return false if it has ended already
   */
  public synchronized boolean extend(Duration atMost, Duration atLeast) {
    long sent = now();
    if (releaseIfEnded()) {
      return false;
    }
    try {
      long ttl = Math.max(atMost.toMillis(), SHORTEST);
      Servers.join(claim.post("renew", Map.of("ttl_ms", ttl), REPLY_TIMEOUT));
      claim.extend(ttl, sent);
    } catch (Lost lost) {
      return false;
    }
    ends = Math.max(ends, sent + atMost.toMillis());
    holdsUntil = now() + atLeast.toMillis();
    return true;
  }

  /**
   * Lets it go, once it has lasted its least.
   *
   * @return false if it had ended already
   */
  public synchronized boolean release() {
    if (holdsUntil > now()) {
      // A server takes a minimum hold only with the grant. If the JVM ends first, the lease lapses.
      after(holdsUntil - now(), this::release);
      return true;
    }
    try {
      claim.release("done");
      return true;
    } catch (Lost lost) {
      return false;
    }
  }

  private synchronized boolean releaseIfEnded() {
    boolean hasEnded = now() >= ends;
    if (hasEnded) {
      release();
    }
    return hasEnded;
  }

  private void after(long ms, Runnable step) {
    CompletableFuture.delayedExecutor(ms + 1, TimeUnit.MILLISECONDS, claim.servers.endings)
        .execute(step);
  }
}
