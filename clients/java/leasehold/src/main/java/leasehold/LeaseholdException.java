package leasehold;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Objects;

/** A refusal or an outage. The nested classes tell them apart. */
@SuppressWarnings("serial")
public class LeaseholdException extends RuntimeException {
  private final String lock;

  LeaseholdException(String lock, String cause) {
    super(lock + ": " + cause);
    this.lock = lock;
  }

  /** The lock's name. */
  public String lock() {
    return lock;
  }

  static LeaseholdException of(String name, int status, JsonNode problem) {
    String lock = problem.path("name").asText(name);
    String code = problem.path("code").asText();
    String detail = problem.path("detail").asText("the reply (" + status + ") is not Leasehold's");
    if (status == 408 || status == 429 || status < 400 || status >= 500 || code.isEmpty()) {
      return new Unavailable(lock, detail);
    }
    return switch (code) {
      case "held" -> new Held(lock, detail, Status.holdersIn(problem));
      case "already_done" -> new AlreadyDone(lock, detail);
      case "attempts_spent" -> new AttemptsSpent(lock, detail);
      case "paused" -> new Paused(lock, detail);
      case "lease_lost" -> new Lost(lock, detail);
      case "unauthenticated", "forbidden" -> new NotAllowed(lock, detail);
      default -> new LeaseholdException(lock, detail);
    };
  }

  /** Someone else has the lock, and the wait has run out. */
  public static final class Held extends LeaseholdException {
    private final transient List<Status.Holder> holders;

    Held(String lock, String detail, List<Status.Holder> holders) {
      super(lock, holders.isEmpty() ? detail
          : "it is held by " + Objects.requireNonNullElse(holders.get(0).owner(), "someone")
              .replaceAll("\\p{Cntrl}", "?") + (holders.size() > 1 ? " and others" : ""));
      this.holders = holders;
    }

    private Held(Held held, String advice) {
      super(held.lock(), held.getMessage().substring(held.lock().length() + 2) + advice);
      this.holders = held.holders;
    }

    /** For a request from a thread that has the lock already. */
    Held withAdvice() {
      return new Held(this, ". This thread has a lease on it: to run under that, use enter()");
    }

    /** Empty if only the line is in the way. */
    public List<Status.Holder> holders() {
      return holders;
    }
  }

  /** The once ID is done or cancelled. */
  public static final class AlreadyDone extends LeaseholdException {
    AlreadyDone(String lock, String cause) {
      super(lock, cause);
    }
  }

  /** The once ID has been granted as often as its attempts allow. */
  public static final class AttemptsSpent extends LeaseholdException {
    AttemptsSpent(String lock, String cause) {
      super(lock, cause);
    }
  }

  /** An operator has paused the lock. The message has the reason. */
  public static final class Paused extends LeaseholdException {
    Paused(String lock, String cause) {
      super(lock, cause);
    }
  }

  /** The lease ended before the work did, so someone else may have held the lock too. */
  public static final class Lost extends LeaseholdException {
    Lost(String lock, String cause) {
      super(lock, cause);
    }
  }

  /** No server could say yes or no. */
  public static final class Unavailable extends LeaseholdException {
    Unavailable(String lock, String cause) {
      super(lock, cause);
    }
  }

  /** The key is missing, unknown, or lacks the role or the prefix. */
  public static final class NotAllowed extends LeaseholdException {
    NotAllowed(String lock, String cause) {
      super(lock, cause);
    }
  }
}
