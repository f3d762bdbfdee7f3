package leasehold.spring;

import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import leasehold.Options;
import org.springframework.scheduling.support.CronTrigger;
import org.springframework.scheduling.support.SimpleTriggerContext;

/** A scheduled instant and the one after it, under the same rules as {@code leasehold run}. */
record Occasion(Instant at, Instant next) {
  private static final Duration LONGEST = Duration.ofDays(400);
  private static final Duration LONGEST_GAP = Duration.ofDays(9 * 365);

  /** The occasion that a timer firing now means. It may be up to two seconds early. */
  static Occasion meant(CronTrigger cron, Instant now) {
    long reaches = now.minus(LONGEST_GAP).getEpochSecond();
    long overshoots = now.getEpochSecond();
    while (overshoots - reaches > 1) {
      long middle = (reaches + overshoots) / 2;
      if (after(cron, Instant.ofEpochSecond(middle)).isAfter(now)) {
        overshoots = middle;
      } else {
        reaches = middle;
      }
    }
    Instant at = after(cron, Instant.ofEpochSecond(reaches));
    Instant next = after(cron, at);
    Duration early = between(Duration.ZERO, Duration.between(at, next).dividedBy(10), seconds(2));
    boolean meansNext = !now.plus(early).isBefore(next);
    return meansNext ? new Occasion(next, after(cron, next)) : new Occasion(at, next);
  }

  Options terms(Instant now) {
    Duration gap = Duration.between(at, next);
    Duration left = Duration.between(now, next);
    Duration due = left.plus(between(seconds(5), gap.dividedBy(10), Duration.ofHours(1)));
    return Options.waiting(left)
        .remember(between(Duration.ofDays(1), gap.multipliedBy(10), LONGEST))
        .due(between(Duration.ZERO, due, LONGEST));
  }

  @SuppressWarnings("deprecation") // Its successor is missing before Spring 6.
  private static Instant after(CronTrigger cron, Instant time) {
    Date date = Date.from(time);
    return cron.nextExecutionTime(new SimpleTriggerContext(date, date, date)).toInstant();
  }

  private static Duration seconds(long count) {
    return Duration.ofSeconds(count);
  }

  private static Duration between(Duration least, Duration length, Duration most) {
    return length.compareTo(least) < 0 ? least : length.compareTo(most) > 0 ? most : length;
  }
}
