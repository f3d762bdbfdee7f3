package leasehold.spring;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs each occasion of a {@code @Scheduled} method on one JVM. The others stand by until the next
 * occasion, and take over if it dies or is interrupted. With a fixed rate or delay, each interval
 * of that length is one occasion.
 */
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface RunOnce {
  /** The lock's name. It may have placeholders. */
  String value();

  /** How long a dead JVM blocks the lock. The lease is renewed while the method runs. */
  long ttlSeconds() default 30;

  /** How often an occasion may be started, on all JVMs together. With 0, a throw is final. */
  int attempts() default 0;
}
