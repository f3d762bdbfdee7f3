package example;

import java.util.concurrent.locks.LockSupport;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.spring.LeaseholdAnnotations;
import leasehold.spring.RunOnce;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Fires on every JVM, and runs on one. The application needs {@code @EnableScheduling}. */
@Component
public class ReportJob implements Runnable {
  @Bean
  static LeaseholdAnnotations leasehold() {
    return new LeaseholdAnnotations(new Leasehold());
  }

  @Scheduled(cron = "${report.cron:0 0 3 * * *}")
  @RunOnce(value = "nightly-report", ttlSeconds = 3)
  @Override
  public void run() {
    System.out.println("reporting under fence " + Lease.current().fence());
    LockSupport.parkNanos(1_500_000_000L);
  }
}
