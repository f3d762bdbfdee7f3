package leasehold;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import leasehold.LeaseholdException.Unavailable;
import leasehold.testing.TestServer;
import org.junit.jupiter.api.Test;

class FencedLockTest {
  private static final TestServer SERVER = new TestServer();
  private final Leasehold locks = SERVER.client();

  private void untilOneWaits(String name) throws InterruptedException {
    while (locks.status(name).waiting() == 0) {
      Thread.sleep(10);
    }
  }

  @Test
  void itsThreadReentersAndNoOtherDoes() throws Exception {
    FencedLock lock = locks.getLock("own");
    lock.lock();
    long fence = lock.fence();
    assertThat(locks.getLock("own").tryLock()).isTrue();
    assertThat(CompletableFuture.supplyAsync(lock::tryLock).get()).isFalse();
    assertThatThrownBy(CompletableFuture.runAsync(lock::unlock)::get)
        .hasCauseInstanceOf(IllegalMonitorStateException.class);
    lock.unlock();
    assertThat(SERVER.client().getLock("own").tryLock(50, TimeUnit.MILLISECONDS)).isFalse();
    lock.unlock();
    assertThat(lock.isHeldByCurrentThread()).isFalse();
    assertThatThrownBy(lock::unlock).isInstanceOf(IllegalMonitorStateException.class);
    lock.lock();
    assertThat(lock.fence()).isGreaterThan(fence);
    lock.unlock();
  }

  @Test
  void anInterruptEndsOnlyTheWaitThatAllowsIt() throws Exception {
    FencedLock lock = locks.getLock("waits");
    lock.lock();
    var yielding = new FutureTask<>(() -> {
      lock.lockInterruptibly();
      return false;
    });
    var insisting = new FutureTask<>(() -> {
      lock.lock();
      lock.unlock();
      return Thread.interrupted();
    });
    Thread waiter = new Thread(yielding);
    waiter.start();
    untilOneWaits("waits");
    waiter.interrupt();
    assertThatThrownBy(yielding::get).hasCauseInstanceOf(InterruptedException.class);
    waiter = new Thread(insisting);
    waiter.start();
    untilOneWaits("waits");
    waiter.interrupt();
    lock.unlock();
    assertThat(insisting.get()).isTrue();
  }

  @Test
  void anOutageIsNotAHeldLock() {
    TestServer gone = new TestServer();
    gone.close();
    assertThatThrownBy(gone.client().getLock("any")::tryLock).isInstanceOf(Unavailable.class);
  }
}
