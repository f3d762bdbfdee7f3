package leasehold.boot;

import java.util.Optional;
import leasehold.Leasehold;
import leasehold.LeaseholdException;

/** What the health indicator reports. */
final class Trouble {
  private Trouble() {}

  static Optional<String> of(Leasehold locks) {
    try {
      locks.ping();
      return Optional.empty();
    } catch (LeaseholdException trouble) {
      return Optional.of(trouble.getMessage());
    } catch (InterruptedException stopped) {
      Thread.currentThread().interrupt();
      return Optional.of("the check was interrupted");
    }
  }
}
