package applications;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import leasehold.Leasehold;
import leasehold.LeaseholdException.Unavailable;
import leasehold.boot.LeaseholdProperties;
import leasehold.testing.TestServer;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.context.ApplicationContext;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.ClassUtils;

class StarterTest {
  @EnableSchedulerLock(defaultLockAtMostFor = "10m")
  static class OnShedLock {
    @SchedulerLock(name = "shedlock", lockAtLeastFor = "1m")
    public void run(Runnable work) {
      work.run();
    }
  }

  /** The health classes differ between Boot 3 and 4. */
  private static String health(ApplicationContext context) throws Exception {
    Object indicator = context.getBean("leaseholdHealthIndicator");
    var type = ClassUtils.getAllInterfaces(indicator)[0];
    return type.getMethod("health").invoke(indicator).toString();
  }

  @ParameterizedTest
  @CsvSource({
    "other=1, leasehold.url",
    "leasehold.url=redis://redis:6379, leasehold.url",
    "leasehold.url=URL leasehold.apikye=x, leasehold.apikye",
    "leasehold.url=URL leasehold.ca=/no/such/file, leasehold.ca",
    "leasehold.url=URL leasehold.api-key-file=/no/such/file, leasehold.api-key-file",
    "leasehold.url=URL leasehold.api-key=a leasehold.api-key-file=b, leasehold.api-key-file"})
  void badConfigurationStopsItWithThePropertysName(String properties, String name) {
    assertThatThrownBy(() -> Application.with(properties.replace("URL", Application.SERVER.url)))
        .hasStackTraceContaining(name);
  }

  @Test
  void aRefusedKeyStopsItAndAnOutageShowsInItsHealth(@TempDir Path folder) throws Exception {
    var server = new TestServer("--admin-key", "sesame");
    String url = "leasehold.url=" + server.url;
    assertThatThrownBy(() -> Application.with(url + " leasehold.api-key=hunter2"))
        .hasStackTraceContaining("leasehold.api-key").hasMessageNotContaining("hunter2");
    Path file = Files.writeString(folder.resolve("key"), "sesame\r\n");
    try (var context = Application.with(url + " leasehold.api-key-file=" + file)) {
      assertThat(health(context)).startsWith("UP");
      server.close();
      assertThat(health(context)).startsWith("DOWN").contains(server.url);
    }
    try (var context = Application.with(url)) {
      var lock = context.getBean(LockRegistry.class).obtain("any");
      assertThatThrownBy(lock::tryLock).isInstanceOf(Unavailable.class);
    }
  }

  @Test
  void thePropertiesAreDescribedForIdes() throws Exception {
    var jar = LeaseholdProperties.class.getProtectionDomain().getCodeSource().getLocation();
    try (var files = FileSystems.newFileSystem(Path.of(jar.toURI()))) {
      assertThat(Files.readString(files.getPath("META-INF/spring-configuration-metadata.json")))
          .contains("leasehold.api-key-file", "File that holds the API key");
    }
  }

  @Test
  @SuppressWarnings({"rawtypes", "unchecked"}) // It has a type parameter only on Boot 4.
  void shedLockAndSpringIntegrationFindTheirAdapters() throws Throwable {
    try (var context = Application.start(OnShedLock.class)) {
      var ran = new StringBuilder();
      context.getBean(OnShedLock.class).run(() -> ran.append("first"));
      context.getBean(OnShedLock.class).run(() -> ran.append("second"));
      assertThat(ran).hasToString("first");

      LockRegistry registry = context.getBean(LockRegistry.class);
      Leasehold locks = context.getBean(Leasehold.class);
      registry.executeLocked("registry", () -> {
        assertThat(locks.status("registry").held()).isTrue();
        assertThat(registry.executeLocked("registry", () -> "inside")).isEqualTo("inside");
        CompletableFuture.runAsync(() -> assertThatThrownBy(
            () -> registry.executeLocked("registry", Duration.ofMillis(50), () -> "stranger"))
            .isInstanceOf(TimeoutException.class)).get();
      });
      assertThat(locks.status("registry").held()).isFalse();
    }
  }
}
