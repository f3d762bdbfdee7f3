import java.io.File;
import java.io.IOException;
import java.time.Duration;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.Options;

/** The Java client, as tests/it/libraries/conformance.rs drives it. */
public final class Adapter {
  private static final Leasehold LOCKS = new Leasehold();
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
        try (Lease inner = LOCKS.lock(names[0])) {
          System.out.println(inner.fence() == outer.fence() ? "same" : "different");
        }
        Thread other = new Thread(() -> stranger(names));
        other.start();
        other.join();
      }
      work(outer);
    }
  }

  public static void main(String[] args) {
    go = new File(args[4]);
    Options options = Options.waiting(Duration.ofMillis(Long.parseLong(args[3])))
        .ttl(Duration.ofMillis(Long.parseLong(args[2])));
    try {
      act(args[0], args[1].split(","), options);
      System.out.println("ok");
    } catch (InterruptedException cancelled) {
      System.out.println("cancelled");
    } catch (LeaseholdException error) {
      System.out.println("error " + error.getClass().getSimpleName());
    } catch (IOException own) {
      System.out.println("error own");
    }
    boolean isLeft = Thread.getAllStackTraces().keySet().stream()
        .anyMatch(thread -> thread.getName().startsWith("leasehold"));
    System.out.println(isLeft || Thread.interrupted() ? "something is left" : "clean");
  }
}
