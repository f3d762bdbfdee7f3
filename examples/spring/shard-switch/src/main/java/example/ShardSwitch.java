package example;

import java.time.Duration;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.Options;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/**
 * Start it four times, as four servers that find a shard full. One switches, and the others give up
 * at once. The once ID is the full shard, so one that comes after the switch does not repeat it.
 */
@SpringBootApplication
public class ShardSwitch {
  @Bean
  ApplicationRunner onFullShard(Leasehold locks, @Value("${shard:7}") int full) {
    Options atOnce = Options.waiting(Duration.ZERO).remember(Duration.ofDays(30));
    return arguments -> {
      try {
        if (!locks.once(atOnce, "orders:shard-switch", "shard-" + full, ShardSwitch::switchOver)) {
          System.out.println("another server has switched");
        }
      } catch (LeaseholdException.Held held) {
        System.out.println("another server is switching");
      }
    };
  }

  private static void switchOver(Lease lease) throws InterruptedException {
    System.out.println("switching under fence " + lease.fence());
    Thread.sleep(3_000);
  }

  public static void main(String[] args) {
    SpringApplication.run(ShardSwitch.class, args);
  }
}
