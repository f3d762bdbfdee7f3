package example;

import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;

/** Stands in for Spring Boot. Debian's Spring crashes on {@code @EnableScheduling} with JDK 17. */
public final class Launcher {
  private Launcher() {}

  /** The scheduler's thread keeps the JVM alive. */
  public static void main(String[] args) {
    new AnnotationConfigApplicationContext(
        ScheduledAnnotationBeanPostProcessor.class, Leasehold.class, ReportJob.class);
  }
}
