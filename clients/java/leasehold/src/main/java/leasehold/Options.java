package leasehold;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** The terms of a lease. Each method returns a changed copy. */
public final class Options {
  /** A wait that only an interrupt ends. */
  public static final Duration FOREVER = Duration.ofDays(36_500);

  final Map<String, Object> fields;
  final Duration wait;
  final boolean mayEnterAgain;

  private Options(Map<String, Object> fields, Duration wait, boolean mayEnterAgain) {
    this.fields = fields;
    this.wait = wait;
    this.mayEnterAgain = mayEnterAgain;
  }

  /** An exclusive lease, for which a request waits in line so long. */
  public static Options waiting(Duration length) {
    return new Options(Map.of(), length.compareTo(FOREVER) < 0 ? length : FOREVER, true);
  }

  /** The lease is renewed, so this bounds only how long a dead holder blocks. Default: 30 s. */
  public Options ttl(Duration length) {
    return with("ttl_ms", length.toMillis());
  }

  /** Coexist with other shared leases. */
  public Options shared() {
    return with("mode", "shared");
  }

  /** Be one of at most so many holders. */
  public Options limit(int holders) {
    return with("limit", holders);
  }

  /** What others see, such as a leader's address. */
  public Options note(String text) {
    return with("note", text);
  }

  /** Never re-enter, even during a callback. It suits work that goes on elsewhere. */
  public Options asStranger() {
    return new Options(fields, wait, false);
  }

  /** Names an occasion of a job. Closing the lease with no cause marks it as done. */
  public Options once(String id) {
    return with("once", Objects.requireNonNull(id, "the once ID"));
  }

  /** How long the lease stays on record. Default: 24 hours for an occasion, else not at all. */
  public Options remember(Duration length) {
    return with("remember_ms", length.toMillis());
  }

  /** How often an occasion may be started, on all hosts together. */
  public Options attempts(int count) {
    return with("attempts", count);
  }

  /** With false, an occasion whose last run failed is refused, unless that was cut short. */
  public Options retryFailed(boolean mayRetry) {
    return with("retry_failed", mayRetry);
  }

  /** How long after a failed run the next may start. */
  public Options retryDelay(Duration length) {
    return with("retry_delay_ms", length.toMillis());
  }

  /** When the job's next run should have started. */
  public Options due(Duration fromNow) {
    return with("due_ms", fromNow.toMillis());
  }

  Options with(String field, Object value) {
    Map<String, Object> changed = new HashMap<>(fields);
    changed.put(field, value);
    return new Options(changed, wait, mayEnterAgain);
  }

  boolean isShared() {
    return fields.containsKey("mode") || fields.containsKey("limit");
  }
}
