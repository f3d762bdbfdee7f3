package applications;

import java.util.stream.Stream;
import leasehold.testing.TestServer;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.scheduling.annotation.EnableScheduling;

/** An application with no code about Leasehold. */
@EnableAutoConfiguration
@EnableScheduling
@EnableAsync
class Application {
  static final TestServer SERVER = new TestServer();
  static final boolean HAS_VIRTUAL_THREADS = Boolean.getBoolean("spring.threads.virtual.enabled");

  static ConfigurableApplicationContext start(Class<?>... beans) {
    return with("leasehold.url=" + SERVER.url, beans);
  }

  /** The properties are separated by spaces. */
  static ConfigurableApplicationContext with(String properties, Class<?>... beans) {
    var flags = Stream.of(("spring.main.banner-mode=off " + properties).split(" "));
    return new SpringApplicationBuilder(Application.class).sources(beans)
        .run(flags.map(it -> "--" + it).toArray(String[]::new));
  }
}
