package leasehold;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.Objects;
import leasehold.LeaseholdException.Lost;

/**
 * The hold on one lock, or on several that were taken together. It is renewed until the thread
 * that took it closes it, and that thread is interrupted if it is lost.
 */
public final class Lease implements AutoCloseable {
  private static final ThreadLocal<Deque<Lease>> HELD = ThreadLocal.withInitial(ArrayDeque::new);

  private final Claim claim;
  private final Thread holder = Thread.currentThread();
  private final Thread renewer = new Thread(this::guard, "leasehold-renewer");
  private int depth = 1;
  private boolean hasInterrupted;

  private Lease(Claim claim) {
    this.claim = claim;
  }

  static Lease take(Claim claim) throws InterruptedException {
    for (Lease outer : HELD.get()) {
      if (outer.encloses(claim)) {
        outer.check();
        outer.depth++;
        return outer;
      }
    }
    try {
      claim.acquire();
    } catch (InterruptedException | RuntimeException failure) {
      claim.withdraw(failure);
      throw failure;
    }
    Lease lease = new Lease(claim);
    HELD.get().push(lease);
    lease.renewer.setDaemon(true);
    lease.renewer.start();
    return lease;
  }

  /** The lease that this thread took last, as in a method with {@code @RunOnce}. */
  public static Lease current() {
    return Objects.requireNonNull(HELD.get().peek(), "this thread holds no lease");
  }

  /** That of the first name. */
  public long fence() {
    return fence(claim.names.get(0));
  }

  /** That of one of the names. */
  public long fence(String name) {
    for (JsonNode lease : claim.granted.findParents("fence")) {
      if (lease.get("name").asText().equals(name)) {
        return lease.get("fence").asLong();
      }
    }
    throw new IllegalArgumentException(name + " is not among " + claim.names);
  }

  /** 1 for the first grant of a once ID. */
  public int attempt() {
    return claim.granted.path("attempt").asInt();
  }

  /** Changes what others see of a lease on one lock, with the next renewal or release. */
  public void setNote(String note) {
    claim.note = note;
  }

  /** Throws {@link Lost} if the lease can no longer be counted on. */
  public void check() {
    if (claim.isLost()) {
      throw new Lost("the lease on " + claim.names + " is lost");
    }
  }

  /** Releases it, or throws {@link Lost} after a loss. */
  @Override
  public void close() {
    end(null);
  }

  /** With a failure, the run has failed. */
  void end(Throwable failure) {
    if (Thread.currentThread() != holder) {
      throw new IllegalStateException("only the thread that took a lease may close it");
    }
    boolean wasInterrupted;
    synchronized (this) {
      if (depth == 0) {
        return;
      } else if (--depth > 0) {
        check();
        return;
      }
      // An interrupt that told of a loss is spent, and anyone else's is kept.
      wasInterrupted = Thread.interrupted() && !hasInterrupted;
    }
    HELD.get().remove(this);
    renewer.interrupt();
    try {
      renewer.join();
      giveBack(failure);
    } catch (InterruptedException again) {
      wasInterrupted = true;
      check();
    } finally {
      if (wasInterrupted) {
        holder.interrupt();
      }
    }
  }

  private void giveBack(Throwable failure) throws InterruptedException {
    try {
      check();
      if (failure == null) {
        claim.release();
      } else {
        claim.withdraw(failure);
      }
    } catch (Lost loss) {
      claim.withdraw(loss);
      throw loss;
    }
  }

  private boolean encloses(Claim inner) {
    if (inner.servers != claim.servers || Collections.disjoint(inner.names, claim.names)) {
      return false;
    }
    Object once = claim.options.fields.get("once");
    if (claim.options.isShared() && !inner.options.isShared()
        || !claim.names.containsAll(inner.names)
        || inner.isRun() && !inner.options.fields.get("once").equals(once)) {
      throw new IllegalStateException("this would wait for the thread's lease on " + claim.names);
    }
    return true;
  }

  private void guard() {
    try {
      claim.keepAlive();
    } catch (InterruptedException closed) {
      return;
    }
    synchronized (this) {
      hasInterrupted = depth > 0;
      if (hasInterrupted) {
        holder.interrupt();
      }
    }
  }
}
