package leasehold;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.concurrent.FutureTask;
import leasehold.testing.TestServer;
import org.junit.jupiter.api.Test;

class FixedLeaseTest {
  private static final TestServer SERVER = new TestServer();
  private static final Duration LONG = Duration.ofMinutes(5);

  /** Whether a host gets the lock when its first server hangs, and another host acts meanwhile. */
  private static boolean isGrantedLate(String name, Leasehold.Work<Exception> meanwhile)
      throws Exception {
    try (var hanging = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      String urls = "127.0.0.1:" + hanging.getLocalPort() + "," + SERVER.url;
      var locks = new Leasehold(urls, null, null, null);
      var late = new FutureTask<>(() -> locks.lockFor(name, LONG, Duration.ZERO));
      new Thread(late).start();
      try (var connection = hanging.accept()) {
        meanwhile.run(null);
        Thread.sleep(400);
      }
      return late.get().isPresent();
    }
  }

  @Test
  void aHostThatWasHeldUpDoesNotRunAJobAfterAnother() throws Exception {
    Leasehold other = SERVER.client();
    assertThat(isGrantedLate("raced",
        none -> other.lockFor("raced", LONG, Duration.ZERO).orElseThrow().release())).isFalse();
    assertThat(other.status("raced").held()).isFalse();
    assertThat(isGrantedLate("raced", none -> {})).isTrue();
  }
}
