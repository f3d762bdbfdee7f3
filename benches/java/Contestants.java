import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import leasehold.Leasehold;
import leasehold.Options;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** The benchmark's Java libraries, each with its defaults. measure/program.rs gives the orders. */
public final class Contestants {
  private Contestants() {}

  /** One acquire, which would wait if it had to, and its release. */
  private interface Cycle {
    void run() throws Exception;
  }

  private record Client(Function<String, Cycle> cycleOn, Runnable close) {}

  private static RedissonClient redisson(String address) {
    var config = new Config();
    config.useSingleServer().setAddress("redis://" + address);
    return Redisson.create(config);
  }

  private static Client connect(String library, String address) {
    switch (library) {
      case "leasehold" -> {
        var locks = new Leasehold(address, null, null, null);
        var options = Options.waiting(Duration.ofMinutes(10));
        return new Client(name -> () -> locks.lock(options, name).close(), () -> {});
      }
      case "redisson-fenced" -> {
        var redisson = redisson(address);
        return new Client(name -> {
          var lock = redisson.getFencedLock(name);
          return () -> {
            lock.lockAndGetToken();
            lock.unlock();
          };
        }, redisson::shutdown);
      }
      case "redisson-fair" -> {
        var redisson = redisson(address);
        return new Client(name -> {
          var lock = redisson.getFairLock(name);
          return () -> {
            lock.lock();
            lock.unlock();
          };
        }, redisson::shutdown);
      }
      case "curator" -> {
        var session = CuratorFrameworkFactory.newClient(address, new RetryForever(50));
        session.start();
        return new Client(name -> {
          var mutex = new InterProcessMutex(session, "/" + name);
          return () -> {
            mutex.acquire();
            mutex.release();
          };
        }, session::close);
      }
      default -> throw new IllegalArgumentException(library);
    }
  }

  private static String measure(List<Cycle> cycles, int seconds) throws InterruptedException {
    var stop = new AtomicBoolean();
    var count = new AtomicLong();
    var last = new AtomicLong(System.nanoTime());
    var longest = new AtomicLong();
    List<Thread> threads = cycles.stream().map(cycle -> new Thread(() -> {
      while (!stop.get()) {
        try {
          cycle.run();
        } catch (Exception failure) {
          failure.printStackTrace();
          System.exit(1);
        }
        long now = System.nanoTime();
        longest.accumulateAndGet(now - last.getAndSet(now), Math::max);
        count.incrementAndGet();
      }
    })).toList();
    threads.forEach(Thread::start);
    Thread.sleep(1_000);
    count.set(0);
    longest.set(0);
    long began = System.nanoTime();
    System.out.println("begun");
    Thread.sleep(1_000L * seconds);
    double rate = count.get() * 1e9 / (System.nanoTime() - began);
    stop.set(true);
    for (Thread thread : threads) {
      thread.join();
    }
    return rate + " " + longest.get() / 1e9;
  }

  public static void main(String[] args) throws InterruptedException {
    for (Scanner orders = new Scanner(System.in); orders.hasNext(); ) {
      String address = orders.next();
      boolean isHot = orders.next().equals("hot");
      int threads = orders.nextInt();
      List<Client> clients = new ArrayList<>();
      for (int left = orders.nextInt(); left > 0; left--) {
        clients.add(connect(args[0], address));
      }
      List<Cycle> cycles = new ArrayList<>();
      for (int number = 0; number < threads; number++) {
        String name = args[0] + (isHot ? "-hot" : "-" + number);
        cycles.add(clients.get(number % clients.size()).cycleOn.apply(name));
      }
      String result = measure(cycles, orders.nextInt());
      clients.forEach(client -> client.close.run());
      System.out.println(result);
    }
  }
}
