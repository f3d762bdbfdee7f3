package leasehold;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.locks.ReentrantLock;
import leasehold.Leasehold.Work;
import leasehold.LeaseholdException.Held;
import leasehold.LeaseholdException.Lost;

/**
 * The hold on one lock, or on several that were taken together. It is renewed until every thread
 * inside has left it or died, and those threads are interrupted if it is lost.
 */
public final class Lease implements AutoCloseable {
  final Claim claim;
  private final Renewer renewer;
  private final Thread taker = Thread.currentThread();
  private final List<Block> blocks = new ArrayList<>();
  /** Work that enters side by side takes turns. */
  private final ReentrantLock turn = new ReentrantLock(true);
  private int stages;
  private Throwable failure;

  private Lease(Claim claim, Renewer renewer) {
    this.claim = claim;
    this.renewer = renewer;
  }

  static Lease take(Claim claim, Renewer renewer) throws InterruptedException {
    var own = Block.ofThisThread().filter(block -> block.lease.isInTheWayOf(claim)).toList();
    for (Block outer : own) {
      if (outer.letsItsThreadIn && claim.options.mayEnterAgain && outer.lease.admits(claim)) {
        outer.lease.open();
        return outer.lease;
      }
    }
    // Only this thread can close its own lease, so it would wait for that in vain.
    boolean isInVain = !claim.isAny && own.stream().anyMatch(
        block -> !(block.lease.claim.options.isShared() && claim.options.isShared()));
    try {
      claim.acquire(isInVain ? 0 : claim.options.wait.toMillis());
    } catch (InterruptedException | RuntimeException failure) {
      claim.withdraw(failure);
      if (failure instanceof Held held && !own.isEmpty()) {
        throw held.withAdvice();
      }
      throw failure;
    }
    Lease lease = new Lease(claim, renewer);
    lease.blocks.add(new Block(lease, true));
    renewer.add(lease);
    return lease;
  }

  /** The lease that this thread took or entered last, as in a method with {@code @RunOnce}. */
  public static Lease current() {
    return Block.ofThisThread().findFirst()
        .orElseThrow(() -> new IllegalStateException("this thread holds no lease")).lease;
  }

  /** The first name, or from {@code any} the one that was granted. */
  public String name() {
    return claim.names.get(0);
  }

  /** That of {@link #name()}. */
  public long fence() {
    return fence(name());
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

  /** Changes what others see. It reaches them soon, cut to 256 bytes. */
  public void setNote(String note) {
    claim.note = note == null || note.isEmpty() ? null : Claim.asNote(note, 256);
    claim.isNoteChanged = true;
    renewer.hurry(claim);
  }

  /** Throws {@link Lost} if the lease can no longer be counted on. */
  public void check() {
    if (claim.isLost()) {
      throw claim.loss();
    }
  }

  /**
   * Runs the work, and then closes the lease. An exception fails the run. While the work's own call
   * lasts, this thread re-enters by asking for the lock again.
   */
  public <E extends Throwable> void run(Work<E> work) throws E {
    innermost().letsItsThreadIn = true;
    try {
      work.run(this);
    } catch (Throwable failure) {
      close(failure);
      throw failure;
    }
    close();
  }

  /**
   * Runs more work under this lease, from any thread. The lease then lasts until that has returned
   * too. Threads that enter side by side take turns, so one must not wait for another inside.
   */
  public <E extends Throwable> void enter(Work<E> work) throws E, InterruptedException {
    open();
    run(work);
  }

  /**
   * Keeps the lease, even once it is closed, until work on other threads has completed. If that
   * fails, so has the run. Cancelling the result does not end the lease, since the work may go on.
   *
   * @return the work's result, once the lease has been let go, or {@link Lost} after a loss
   */
  public <T> CompletableFuture<T> cover(CompletionStage<T> work) {
    synchronized (this) {
      if (hasEnded()) {
        throw claim.loss();
      }
      stages++;
    }
    CompletableFuture<T> covered = new CompletableFuture<>();
    work.whenComplete((value, error) -> {
      Throwable cause = error instanceof CompletionException ? error.getCause() : error;
      Runnable leave = () -> leave(cause, () -> stages--);
      CompletableFuture.runAsync(leave, claim.servers.endings).whenComplete((none, loss) -> {
        if (loss != null || cause != null) {
          covered.completeExceptionally(loss != null ? loss.getCause() : cause);
        } else {
          covered.complete(value);
        }
      });
    });
    return covered;
  }

  /** Releases it, or throws {@link Lost} after a loss. */
  @Override
  public void close() {
    close(null);
  }

  /** The same. With a cause, the run has failed. */
  public void close(Throwable cause) {
    if (Thread.currentThread() == taker && Block.ofThisThread().noneMatch(it -> it.lease == this)) {
      return;
    }
    Block block = innermost();
    if (block.hasTurn) {
      turn.unlock();
    }
    leave(block.isOutermost ? cause : null, () -> {
      blocks.remove(block);
      block.close();
    });
  }

  Block innermost() {
    return Block.ofThisThread().filter(block -> block.lease == this).findFirst().orElseThrow(() ->
        new IllegalStateException("only the thread that took a lease may close it."
            + " For work on other threads, use enter() or cover()"));
  }

  private void open() throws InterruptedException {
    Block block;
    synchronized (this) {
      if (hasEnded() || claim.isLost()) {
        throw claim.loss();
      }
      block = new Block(this, false);
      blocks.add(block);
    }
    try {
      turn.lockInterruptibly();
      block.hasTurn = true;
    } catch (InterruptedException stopped) {
      close();
      throw stopped;
    }
    if (claim.isLost()) {
      close();
    }
  }

  /** The last one out ends the lease. */
  private void leave(Throwable cause, Runnable step) {
    boolean isLast;
    synchronized (this) {
      step.run();
      failure = failure == null ? cause : failure;
      isLast = hasEnded();
    }
    if (!isLast) {
      check();
      return;
    }
    renewer.remove(this);
    try {
      check();
      if (failure == null) {
        claim.release("done");
      } else {
        claim.fail(failure);
      }
    } catch (Lost loss) {
      claim.withdraw(loss);
      throw loss;
    }
  }

  synchronized boolean hasEnded() {
    return blocks.isEmpty() && stages == 0;
  }

  /** Whether it is still to be renewed. If not, whoever is inside is told. */
  synchronized boolean goesOn() {
    if (blocks.removeIf(block -> !block.thread.isAlive())) {
      stages++;
      cover(CompletableFuture.failedFuture(new IllegalStateException("its thread has died")));
      stages--;
    }
    if (!claim.isLost()) {
      return true;
    }
    for (Block block : blocks) {
      block.hasInterrupted = true;
      block.thread.interrupt();
    }
    return false;
  }

  private boolean isInTheWayOf(Claim inner) {
    return inner.servers == claim.servers && !Collections.disjoint(inner.names, claim.names);
  }

  /** Work that a stage stands for may be running now, so then only {@link #enter} gets in. */
  private synchronized boolean admits(Claim inner) {
    Object once = claim.options.fields.get("once");
    if (claim.options.isShared() && !inner.options.isShared()
        || !claim.names.containsAll(inner.names)
        || inner.isRun() && !inner.options.fields.get("once").equals(once)) {
      throw new IllegalStateException("this would wait for the thread's lease on " + claim.names);
    }
    return stages == 0;
  }
}
