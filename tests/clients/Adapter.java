import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.Options;

/** The Java client, as tests/it/libraries/conformance.rs drives it. */
@SuppressWarnings("try")
public final class Adapter {
  private static final Leasehold LOCKS = new Leasehold();
  private static final AtomicInteger INSIDE = new AtomicInteger();
  private static final Options AT_ONCE = Options.waiting(Duration.ZERO);
  private static File go;

  private Adapter() {}

  private static boolean toldToGo() {
    try {
      while (!go.exists()) {
        Thread.sleep(20);
      }
      return true;
    } catch (InterruptedException lost) {
      return false;
    }
  }

  private static void work(Lease lease) {
    System.out.println("holding " + lease.fence());
    if (!toldToGo()) {
      System.out.println("lost");
    }
  }

  private static void stranger(String[] names) {
    try (Lease lease = LOCKS.lock(names)) {
      System.out.println("stranger entered " + lease.fence());
    } catch (LeaseholdException | InterruptedException error) {
      System.out.println("stranger " + error.getClass().getSimpleName());
    }
  }

  /** How many were inside, or 0 if it is held. */
  private static int count(Options options, String name) {
    try (Lease lease = LOCKS.lock(options, name)) {
      INSIDE.incrementAndGet();
      Thread.sleep(10);
      return INSIDE.getAndDecrement();
    } catch (LeaseholdException.Held | InterruptedException held) {
      return 0;
    }
  }

  private static void parallel(Options options, String name) throws Exception {
    var counts = new ArrayList<>(
        IntStream.range(0, 8).parallel().mapToObj(n -> count(options, name)).toList());
    // One task leaves its lease open for a later one to close, as on an event loop.
    var loop = Executors.newSingleThreadExecutor();
    Lease open = loop.submit(() -> LOCKS.lock(name)).get();
    INSIDE.incrementAndGet();
    counts.add(loop.submit(() -> count(AT_ONCE, name)).get());
    loop.submit(() -> open.close()).get();
    loop.shutdown();
    // A join runs the other task on this very thread.
    counts.add(new ForkJoinPool(1).submit(() -> {
      try (Lease lease = LOCKS.lock(name)) {
        return ForkJoinTask.adapt(() -> count(AT_ONCE, name)).fork().join();
      }
    }).get());
    try (Lease lease = LOCKS.lock(name)) {
      var work = new CompletableFuture<>();
      var covered = lease.cover(work);
      counts.add(count(AT_ONCE, name));
      work.complete(null);
      covered.get();
    }
    int most = counts.stream().mapToInt(n -> n).max().orElseThrow();
    System.out.println("most " + most + " ran " + counts.stream().filter(n -> n > 0).count());

    // A thread that dies with a lease frees it, and so does one that is interrupted as it closes.
    var dies = new FutureTask<>(() -> LOCKS.lock(options, name));
    new Thread(dies).start();
    dies.get();
    try (Lease lease = LOCKS.lock(options, name)) {
      Thread.currentThread().interrupt();
    }
    if (!Thread.interrupted()) {
      System.out.println("the interrupt is gone");
    }
  }

  private static void crowd(Options options, String[] names) throws Exception {
    var together = new CyclicBarrier(names.length);
    List<FutureTask<String>> refusals = IntStream.range(0, names.length).mapToObj(
        at -> new FutureTask<>(() -> {
          together.await();
          try (Lease lease = LOCKS.lock(options, names[at])) {
            return "";
          } catch (LeaseholdException error) {
            String kind = error.getClass().getSimpleName();
            return " " + at + " " + kind.replace("LeaseholdException", "other");
          }
        })).toList();
    refusals.forEach(refusal -> new Thread(refusal).start());
    var line = new StringBuilder("refused");
    for (var refusal : refusals) {
      line.append(refusal.get());
    }
    System.out.println(line);
  }

  /** False for an action that is not one of these. */
  private static boolean actAlone(String action, String[] names, Options options, long ttl)
      throws Exception {
    switch (action) {
      case "parallel" -> parallel(options, names[0]);
      case "crowd" -> crowd(options, names);
      case "outlast" -> {
        var work = new CompletableFuture<>();
        CompletableFuture<?> covered;
        try (Lease lease = LOCKS.lock(options, names)) {
          covered = lease.cover(work);
        }
        System.out.println("held " + LOCKS.status(names[0]).held());
        work.complete(null);
        covered.get();
      }
      case "pool" -> {
        try (Lease lease = LOCKS.any(options, names)) {
          System.out.println("took " + lease.name());
          lease.setNote("\u00e9".repeat(200));
          work(lease);
        }
      }
      case "see" -> {
        System.out.println("status " + LOCKS.status(names[0]).holders().get(0).owner());
        try {
          LOCKS.lock(options, names);
        } catch (LeaseholdException.Held held) {
          boolean isNamed = held.getMessage().matches(names[0] + ".*web-7");
          System.out.println(held.lock() + " " + held.holders().get(0).owner() + " " + isNamed);
        }
      }
      case "cycles" -> {
        for (int n = 0; n < 100; n++) {
          LOCKS.lock(options, names).close();
        }
      }
      case "many" -> {
        List<Lease> leases = new ArrayList<>();
        while (leases.size() < Integer.parseInt(names[0])) {
          leases.add(LOCKS.lock(options, "many-" + leases.size()));
        }
        work(leases.get(0));
        leases.forEach(Lease::close);
      }
      case "busy" -> {
        try (Lease lease = LOCKS.lock(options, names)) {
          for (int n = 0; n < 64; n++) {
            ForkJoinPool.commonPool().execute(LockSupport::park);
          }
          Thread.sleep(ttl * 3 / 2);
        }
      }
      default -> {
        return false;
      }
    }
    return true;
  }

  private static void act(String action, String[] names, Options options)
      throws InterruptedException, IOException {
    if (action.equals("once") || action.equals("fail")) {
      boolean ran = LOCKS.once(options, names[0], "x", run -> {
        System.out.println("attempt " + run.attempt());
        if (action.equals("fail")) {
          throw new IOException("disk full");
        }
      });
      System.out.print(ran ? "" : "skipped\n");
      return;
    } else if (action.equals("cancel")) {
      Thread main = Thread.currentThread();
      new Thread(() -> {
        toldToGo();
        main.interrupt();
      }).start();
    }
    try (Lease outer = LOCKS.lock(action.equals("limit") ? options.limit(2) : options, names)) {
      if (action.equals("nest")) {
        outer.enter(
            inner -> System.out.println(inner.fence() == outer.fence() ? "same" : "different"));
        stranger(names);
      }
      work(outer);
    }
  }

  public static void main(String[] args) throws Exception {
    go = new File(args[4]);
    Options options = Options.waiting(Duration.ofMillis(Long.parseLong(args[3])))
        .ttl(Duration.ofMillis(Long.parseLong(args[2])));
    try {
      if (!actAlone(args[0], args[1].split(","), options, Long.parseLong(args[2]))) {
        act(args[0], args[1].split(","), options);
      }
      System.out.println("ok");
    } catch (InterruptedException cancelled) {
      System.out.println("cancelled");
    } catch (LeaseholdException error) {
      System.out.println("error " + error.getClass().getSimpleName());
    } catch (IOException own) {
      System.out.println("error own");
    }
    if (Thread.interrupted()) {
      System.out.println("an interrupt is left");
    }
  }
}
