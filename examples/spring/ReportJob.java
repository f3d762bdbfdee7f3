package example;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Fires on every JVM, and runs on one. The application needs {@code @EnableScheduling}. */
@Component
public class ReportJob {
  private final Leasehold leasehold;

  /** The time between two firings of the cron expression. */
  @Value("${report.period-seconds:60}")
  private long period;

  public ReportJob(Leasehold leasehold) {
    this.leasehold = leasehold;
  }

  /** Names the occasion after the nearest tick, so that a timer may fire early or late. */
  @Scheduled(cron = "${report.cron:0 * * * * *}")
  public void fire() throws IOException, InterruptedException {
    long ticks = Math.round(System.currentTimeMillis() / 1000.0 / period);
    String tick = Instant.ofEpochSecond(ticks * period).toString();
    boolean ran = leasehold.runOnce("report", tick, Duration.ofSeconds(30),
        fence -> System.out.println("ran " + tick + " with fence " + fence));
    if (!ran) {
      System.out.println("skipped " + tick);
    }
  }
}
