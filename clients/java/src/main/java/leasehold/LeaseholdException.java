package leasehold;

/** A refusal or an outage. The nested classes tell them apart. */
@SuppressWarnings("serial")
public class LeaseholdException extends RuntimeException {
  LeaseholdException(String message) {
    super(message);
  }

  static LeaseholdException of(int status, String code, String detail) {
    if (status == 408 || status == 429 || status >= 500 || code.isEmpty()) {
      return new Unavailable(detail);
    }
    return switch (code) {
      case "held" -> new Held(detail);
      case "already_done" -> new AlreadyDone(detail);
      case "attempts_spent" -> new AttemptsSpent(detail);
      case "paused" -> new Paused(detail);
      case "lease_lost" -> new Lost(detail);
      case "unauthenticated", "forbidden" -> new NotAllowed(detail);
      default -> new LeaseholdException(detail);
    };
  }

  /** Someone else has the lock, and the wait has run out. */
  public static final class Held extends LeaseholdException {
    Held(String message) {
      super(message);
    }
  }

  /** The once ID is done or cancelled. */
  public static final class AlreadyDone extends LeaseholdException {
    AlreadyDone(String message) {
      super(message);
    }
  }

  /** The once ID has been granted as often as its attempts allow. */
  public static final class AttemptsSpent extends LeaseholdException {
    AttemptsSpent(String message) {
      super(message);
    }
  }

  /** An operator has paused the job. */
  public static final class Paused extends LeaseholdException {
    Paused(String message) {
      super(message);
    }
  }

  /** The lease ended before the work did, so someone else may have held the lock too. */
  public static final class Lost extends LeaseholdException {
    Lost(String message) {
      super(message);
    }
  }

  /** No server could say yes or no. */
  public static final class Unavailable extends LeaseholdException {
    Unavailable(String message) {
      super(message);
    }
  }

  /** The key is missing, unknown, or lacks the role or the prefix. */
  public static final class NotAllowed extends LeaseholdException {
    NotAllowed(String message) {
      super(message);
    }
  }
}
