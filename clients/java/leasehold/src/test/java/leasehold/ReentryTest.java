package leasehold;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import leasehold.LeaseholdException.Held;
import leasehold.LeaseholdException.Lost;
import leasehold.testing.TestServer;
import org.junit.jupiter.api.Test;

class ReentryTest {
  private static final TestServer SERVER = new TestServer();
  private final Leasehold locks = SERVER.client();

  @Test
  void aSecondRequestIsAStrangerAndIsToldHowToEnter() throws Exception {
    try (Lease lease = locks.lock("second")) {
      assertThatThrownBy(() -> locks.lock(Options.waiting(Options.FOREVER), "second"))
          .isInstanceOf(Held.class).hasMessageContaining("enter()");
      lease.enter(same -> assertThat(same).isSameAs(lease));
      assertThat(locks.status("second").held()).isTrue();
    }
    assertThat(locks.status("second").held()).isFalse();
  }

  @Test
  void anEventLoopThatCallsOneMethodForManyRequestsLetsOneIn() throws Exception {
    var loop = Executors.newSingleThreadExecutor();
    Lease first = loop.submit(() -> locks.lock("loop")).get();
    assertThatThrownBy(loop.submit(() -> locks.lock("loop"))::get).hasCauseInstanceOf(Held.class);
    loop.submit(() -> first.close()).get();
    loop.shutdown();
  }

  @Test
  void aCallbackReentersWhileItsOwnCallLasts() throws Exception {
    locks.once("callback", "x", run -> {
      try (Lease inner = locks.lock("callback")) {
        assertThat(inner).isSameAs(run);
      }
      assertThatThrownBy(() -> locks.lock(Options.waiting(Duration.ZERO).asStranger(), "callback"))
          .isInstanceOf(Held.class);
      assertThatThrownBy(() -> locks.lock("callback", "more")).hasMessageContaining("would wait");
    });
    assertThat(SERVER.cli("runs callback")).contains("done");
  }

  @Test
  void threadsThatEnterSideBySideTakeTurns() throws Exception {
    var inside = new AtomicInteger();
    var pool = Executors.newFixedThreadPool(4);
    try (Lease lease = locks.lock("turns")) {
      var entries = IntStream.range(0, 8).mapToObj(n -> pool.submit(() -> {
        lease.enter(same -> same.enter(nested -> {
          assertThat(inside.incrementAndGet()).isOne();
          Thread.sleep(5);
          inside.decrementAndGet();
        }));
        return null;
      })).toList();
      for (var entry : entries) {
        entry.get();
      }
    }
    pool.shutdown();
  }

  @Test
  void workThatHasEnteredKeepsTheLeaseAndIsInterruptedByItsLoss() throws Exception {
    var entered = new CountDownLatch(1);
    Lease lease = locks.lock(Options.waiting(Duration.ZERO).ttl(Duration.ofSeconds(4)), "kept");
    var work = new FutureTask<>(() -> {
      lease.enter(same -> {
        entered.countDown();
        Thread.sleep(600_000);
      });
      return null;
    });
    new Thread(work).start();
    entered.await();
    lease.close();
    assertThat(locks.status("kept").held()).isTrue();
    SERVER.cli("revoke kept");
    assertThatThrownBy(work::get).hasCauseInstanceOf(Lost.class);
    assertThatThrownBy(() -> lease.enter(Lease::check)).isInstanceOf(Lost.class);
  }
}
