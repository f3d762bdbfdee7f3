package example;

import leasehold.Lease;
import leasehold.spring.RunOnce;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** Start it three times. Each occasion runs on one JVM, and another takes over if that dies. */
@SpringBootApplication
@EnableScheduling
public class Report {
  @Scheduled(cron = "*/6 * * * * *")
  @RunOnce(value = "report", ttlSeconds = 3)
  public void report() throws InterruptedException {
    System.out.println("reporting under fence " + Lease.current().fence());
    Thread.sleep(1_500);
  }

  public static void main(String[] args) {
    SpringApplication.run(Report.class, args);
  }
}
