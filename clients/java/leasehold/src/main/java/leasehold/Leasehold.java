package leasehold;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import leasehold.LeaseholdException.AlreadyDone;
import leasehold.LeaseholdException.Paused;
import leasehold.LeaseholdException.Unavailable;

/** Locks and run-once jobs from a Leasehold server. One client can serve all of a program. */
public final class Leasehold {
  final Servers servers;
  private final Renewer renewer;
  private final String owner;

  /** What runs under a lease. */
  @FunctionalInterface
  public interface Work<E extends Throwable> {
    void run(Lease lease) throws E;
  }

  /** A lock's holder as others see it. The owner and the note may be null. */
  public record Leader(String owner, String note, long fence) {}

  /** Reads LEASEHOLD_URL, LEASEHOLD_API_KEY or LEASEHOLD_API_KEY_FILE, and LEASEHOLD_CA. */
  public Leasehold() {
    this(null, null, null, null);
  }

  /**
   * Each may be null for its default. {@code url} may list several servers, separated by commas,
   * {@code ca} is a file of PEM certificates, and {@code owner} is a label that others see.
   */
  public Leasehold(String url, String apiKey, String ca, String owner) {
    this(url, apiKey, null, ca, owner);
  }

  /** The same, with a file that holds the key. It is read for each request. */
  public Leasehold(String url, String apiKey, String apiKeyFile, String ca, String owner) {
    String urls = setting(url, "URL");
    this.servers = new Servers(urls.isEmpty() ? "http://127.0.0.1:7420" : urls,
        setting(apiKey, "API_KEY"), setting(apiKeyFile, "API_KEY_FILE"), setting(ca, "CA"));
    this.renewer = new Renewer(servers);
    this.owner = owner != null ? owner : ManagementFactory.getRuntimeMXBean().getName();
  }

  private static String setting(String given, String name) {
    return (given != null ? given : System.getenv().getOrDefault("LEASEHOLD_" + name, "")).strip();
  }

  /** Takes the locks if they are free. */
  public Lease lock(String... names) throws InterruptedException {
    return lock(Options.waiting(Duration.ZERO), names);
  }

  /**
   * Takes the locks, all or none. To take them again, use {@link Lease#enter}. A second request
   * re-enters only during a callback or an annotated method, or under a {@link FencedLock}.
   *
   * @throws LeaseholdException.Held if the wait runs out
   */
  public Lease lock(Options options, String... names) throws InterruptedException {
    return take(options, names, false);
  }

  /** Takes the first of the locks that is free. {@link Lease#name()} says which. */
  public Lease any(Options options, String... names) throws InterruptedException {
    return take(options.asStranger(), names, true);
  }

  private Lease take(Options options, String[] names, boolean isAny) throws InterruptedException {
    if (names.length == 0) {
      throw new IllegalArgumentException("give at least one name");
    }
    var distinct = Arrays.stream(names).distinct().toList();
    return Lease.take(new Claim(servers, distinct, options.with("owner", owner), isAny), renewer);
  }

  /** Runs one occasion of a job, or stands by for ever to take it over. */
  public <E extends Throwable> boolean once(String name, String id, Work<E> work)
      throws E, InterruptedException {
    return once(Options.waiting(Options.FOREVER), name, id, work);
  }

  /**
   * Runs one occasion of a job. An exception fails the run.
   *
   * @return false if the occasion is done or cancelled, or the job is paused
   */
  public <E extends Throwable> boolean once(Options options, String name, String id, Work<E> work)
      throws E, InterruptedException {
    Lease lease;
    try {
      lease = lock(options.once(id), name);
    } catch (AlreadyDone | Paused closed) {
      return false;
    }
    lease.run(work);
    return true;
  }

  /** The lock as a {@link java.util.concurrent.locks.Lock}. All those of one name are one lock. */
  public FencedLock getLock(String name) {
    return new FencedLock(this, name);
  }

  /**
   * Takes a lock for a fixed time. It stays taken for {@code atLeast}, even if it is released.
   *
   * @return nothing if it is paused or held, or if it has been held since this call began
   */
  public Optional<FixedLease> lockFor(String name, Duration atMost, Duration atLeast)
      throws InterruptedException {
    Options terms = FixedLease.terms(atMost, atLeast).with("owner", owner);
    return FixedLease.take(new Claim(servers, List.of(name), terms, false), atMost, atLeast);
  }

  /**
   * Returns if some server takes the key and is ready. Each gets one try.
   *
   * @throws LeaseholdException.NotAllowed if the key is refused
   * @throws Unavailable if none is ready
   */
  public void ping() throws InterruptedException {
    servers.get("the API key", "/v1/key", Servers.now());
    servers.get("the servers", "/readyz", Servers.now());
  }

  /** Who holds the lock now. */
  public Status status(String name) throws InterruptedException {
    return look(name, "", Servers.now() + Servers.PERSISTENCE);
  }

  /** Tells of the lock's holder now and after each change, until the thread is interrupted. */
  public void follow(String name, Consumer<Optional<Leader>> changed) throws InterruptedException {
    for (String version = ""; ; ) {
      String query = "?wait_ms=" + Servers.POLL + "&after=" + Servers.encode(version);
      Status status = look(name, version.isEmpty() ? "" : query, Long.MAX_VALUE);
      if (!status.version().equals(version)) {
        version = status.version();
        changed.accept(status.holders().stream().filter(each -> each.state().equals("active"))
            .findFirst().map(each -> new Leader(each.owner(), each.note(), each.fence())));
      }
    }
  }

  private Status look(String name, String query, long until) throws InterruptedException {
    return Status.of(servers.get(name, Servers.lockPath(name) + query, until));
  }
}
