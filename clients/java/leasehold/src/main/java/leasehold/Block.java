package leasehold;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.stream.Stream;

/** One thread's stay inside a lease. */
final class Block {
  private static final ThreadLocal<Deque<Block>> OPEN = ThreadLocal.withInitial(ArrayDeque::new);

  final Lease lease;
  final Thread thread = Thread.currentThread();
  final boolean isOutermost;
  /** Its thread re-enters by asking for the lock: it is a callback's call, or a FencedLock. */
  boolean letsItsThreadIn;
  boolean isOfALock;
  boolean hasTurn;
  boolean hasInterrupted;

  Block(Lease lease, boolean isOutermost) {
    this.lease = lease;
    this.isOutermost = isOutermost;
    OPEN.get().push(this);
  }

  /** Innermost first. */
  static Stream<Block> ofThisThread() {
    return OPEN.get().stream();
  }

  void close() {
    OPEN.get().remove(this);
    // An interrupt that told of a loss is spent, and anyone else's is kept.
    if (hasInterrupted && ofThisThread().noneMatch(outer -> outer.lease == lease)) {
      Thread.interrupted();
    }
  }
}
