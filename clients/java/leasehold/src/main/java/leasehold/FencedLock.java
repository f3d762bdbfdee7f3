package leasehold;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import leasehold.LeaseholdException.Held;

/**
 * A {@link Lock} across processes, which its thread re-enters. Its lease is renewed until the last
 * {@link #unlock()}. If the lease is lost first, the thread is interrupted, and {@code unlock}
 * throws {@link LeaseholdException.Lost}. An outage throws, and never looks like a held lock.
 */
public final class FencedLock implements Lock {
  private final Leasehold locks;
  private final String name;

  FencedLock(Leasehold locks, String name) {
    this.locks = locks;
    this.name = name;
  }

  @Override
  public void lock() {
    uninterruptibly(Options.FOREVER);
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    take(Options.FOREVER);
  }

  @Override
  public boolean tryLock() {
    try {
      uninterruptibly(Duration.ZERO);
      return true;
    } catch (Held held) {
      return false;
    }
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    try {
      take(Duration.ofMillis(Math.max(unit.toMillis(time), 0)));
      return true;
    } catch (Held held) {
      return false;
    }
  }

  @Override
  public void unlock() {
    lease().close();
  }

  /** The fence of this thread's lease. Send it with each write. */
  public long fence() {
    return lease().fence(name);
  }

  /** False also once the lease is lost. */
  public boolean isHeldByCurrentThread() {
    return own().filter(lease -> !lease.claim.isLost()).isPresent();
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a lock across processes has no conditions");
  }

  private Optional<Lease> own() {
    return Block.ofThisThread().filter(block -> block.isOfALock).map(block -> block.lease)
        .filter(lease -> lease.claim.servers == locks.servers && lease.claim.names.contains(name))
        .findFirst();
  }

  private Lease lease() {
    return own().orElseThrow(
        () -> new IllegalMonitorStateException("this thread has not locked " + name));
  }

  private void take(Duration wait) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    Block block = locks.lock(Options.waiting(wait), name).innermost();
    block.isOfALock = true;
    block.letsItsThreadIn = true;
  }

  private void uninterruptibly(Duration wait) {
    boolean wasInterrupted = false;
    try {
      while (true) {
        try {
          take(wait);
          return;
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
