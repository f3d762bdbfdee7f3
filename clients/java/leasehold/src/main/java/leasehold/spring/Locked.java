package leasehold.spring;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Holds a lock while the method runs, and until a {@code CompletableFuture} that it returns has
 * completed. A call that does not get it throws.
 */
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface Locked {
  /** The lock's name. It may have properties, and arguments as in {@code account:#{#id}}. */
  String value();

  /** How long a dead JVM blocks the lock. The lease is renewed while the method runs. */
  long ttlSeconds() default 30;

  /** How long a call waits in line. */
  long waitSeconds() default 0;
}
