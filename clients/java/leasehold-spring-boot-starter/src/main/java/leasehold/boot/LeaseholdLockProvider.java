package leasehold.boot;

import java.util.Optional;
import leasehold.FixedLease;
import leasehold.Leasehold;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;
import org.apache.commons.logging.LogFactory;

/**
 * ShedLock's locks. As with its other providers, a lock lasts for {@code lockAtMostFor} and is not
 * renewed. An outage throws, and never looks like a lock that is held.
 */
public final class LeaseholdLockProvider implements ExtensibleLockProvider {
  private final Leasehold locks;

  public LeaseholdLockProvider(Leasehold locks) {
    this.locks = locks;
  }

  @Override
  public Optional<SimpleLock> lock(LockConfiguration terms) {
    try {
      return locks.lockFor(terms.getName(), terms.getLockAtMostFor(), terms.getLockAtLeastFor())
          .map(lease -> new Taken(terms, lease));
    } catch (InterruptedException stopped) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("interrupted while asking for " + terms.getName(), stopped);
    }
  }

  private static final class Taken extends AbstractSimpleLock {
    private final FixedLease lease;

    Taken(LockConfiguration terms, FixedLease lease) {
      super(terms);
      this.lease = lease;
    }

    @Override
    protected void doUnlock() {
      if (!lease.release()) {
        LogFactory.getLog(LeaseholdLockProvider.class).warn(lockConfiguration.getName()
            + " outlasted its lock, so it may have run elsewhere too. Raise lockAtMostFor");
      }
    }

    @Override
    protected Optional<SimpleLock> doExtend(LockConfiguration terms) {
      return lease.extend(terms.getLockAtMostFor(), terms.getLockAtLeastFor())
          ? Optional.of(new Taken(terms, lease)) : Optional.empty();
    }
  }
}
