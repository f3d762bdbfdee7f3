import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/**
 * The benchmark's ZooKeeper clients. For each line "ADDRESS own|hot THREADS SECONDS" it prints
 * "begun", and then the cycles a second and the longest gap between two, in seconds. The threads
 * share one session, as those of one program do.
 */
public final class Curator {
  private Curator() {}

  private static void measure(CuratorFramework session, boolean hot, int count, int seconds)
      throws InterruptedException {
    var stop = new AtomicBoolean();
    var cycles = new AtomicLong();
    var last = new AtomicLong(System.nanoTime());
    var longest = new AtomicLong();
    List<Thread> threads = new ArrayList<>();
    for (int number = 0; number < count; number++) {
      var mutex = new InterProcessMutex(session, hot ? "/hot" : "/own-" + number);
      threads.add(new Thread(() -> {
        while (!stop.get()) {
          try {
            mutex.acquire();
            mutex.release();
          } catch (Exception failure) {
            throw new IllegalStateException(failure);
          }
          long now = System.nanoTime();
          longest.accumulateAndGet(now - last.getAndSet(now), Math::max);
          cycles.incrementAndGet();
        }
      }));
    }
    threads.forEach(Thread::start);
    Thread.sleep(1_000);
    cycles.set(0);
    longest.set(0);
    System.out.println("begun");
    Thread.sleep(1_000L * seconds);
    double rate = (double) cycles.get() / seconds;
    stop.set(true);
    for (Thread thread : threads) {
      thread.join();
    }
    System.out.println(rate + " " + longest.get() / 1e9);
  }

  public static void main(String[] args) throws InterruptedException {
    for (Scanner orders = new Scanner(System.in); orders.hasNext(); ) {
      try (var session = CuratorFrameworkFactory.newClient(orders.next(), new RetryForever(50))) {
        session.start();
        measure(session, orders.next().equals("hot"), orders.nextInt(), orders.nextInt());
      }
    }
  }
}
