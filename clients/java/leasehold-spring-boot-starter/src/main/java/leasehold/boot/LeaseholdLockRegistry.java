package leasehold.boot;

import java.util.UUID;
import leasehold.FencedLock;
import leasehold.Leasehold;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.Assert;

/** Spring Integration's locks. A key is the lock's name, and nothing is kept for an unused one. */
public final class LeaseholdLockRegistry implements LockRegistry {
  private final Leasehold locks;

  public LeaseholdLockRegistry(Leasehold locks) {
    this.locks = locks;
  }

  @Override
  public FencedLock obtain(Object key) {
    Assert.isTrue(key instanceof String || key instanceof UUID || key instanceof Number,
        "a lock's key must be a string, a UUID or a number, so that every JVM names it alike");
    return locks.getLock(key.toString());
  }
}
