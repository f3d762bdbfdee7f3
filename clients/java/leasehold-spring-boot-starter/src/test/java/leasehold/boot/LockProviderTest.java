package leasehold.boot;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import leasehold.Leasehold;
import leasehold.testing.TestServer;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.test.support.AbstractExtensibleLockProviderIntegrationTest;

/** ShedLock's own suite for its providers. */
class LockProviderTest extends AbstractExtensibleLockProviderIntegrationTest {
  private static final Leasehold LOCKS = new TestServer().client();

  @Override
  protected ExtensibleLockProvider getLockProvider() {
    return new LeaseholdLockProvider(LOCKS);
  }

  @Override
  protected void assertUnlocked(String name) {
    assertThat(assertDoesNotThrow(() -> LOCKS.status(name)).held()).isFalse();
  }

  @Override
  protected void assertLocked(String name) {
    assertThat(assertDoesNotThrow(() -> LOCKS.status(name)).held()).isTrue();
  }
}
