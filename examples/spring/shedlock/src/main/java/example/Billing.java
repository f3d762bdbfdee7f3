package example;

import java.time.Instant;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** An application on ShedLock. Only its dependency and one property know of Leasehold. */
@SpringBootApplication
@EnableScheduling
@EnableSchedulerLock(defaultLockAtMostFor = "10m")
public class Billing {
  @Scheduled(cron = "*/10 * * * * *")
  @SchedulerLock(name = "billing", lockAtLeastFor = "2s")
  public void bill() {
    System.out.println("billing at " + Instant.now().getEpochSecond());
  }

  public static void main(String[] args) {
    SpringApplication.run(Billing.class, args);
  }
}
