package leasehold.spring;

import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.TimeZone;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.support.CronExpression;
import org.springframework.util.StringUtils;
import org.springframework.util.StringValueResolver;

/**
 * The instants of a method's cron expression. One that follows the clock has a {@code *} for its
 * hour or minute. Any other names a time of day, which is one occasion even if it comes twice.
 */
record Schedule(CronExpression cron, ZoneId zone, boolean followsTheClock) implements Timetable {
  private static final Duration LONGEST_GAP = Duration.ofDays(9 * 365);

  static Schedule of(Scheduled scheduled, StringValueResolver placeholders) {
    String cron = placeholders.resolveStringValue(scheduled.cron()).strip();
    String name = placeholders.resolveStringValue(scheduled.zone());
    TimeZone zone = name.isEmpty() ? TimeZone.getDefault() : StringUtils.parseTimeZoneString(name);
    boolean followsTheClock = cron.matches("(?i)@hourly|\\S+\\s+(\\S+\\s+)?\\*.*");
    return new Schedule(CronExpression.parse(cron), zone.toZoneId(), followsTheClock);
  }

  /** The timer may be up to two seconds early. */
  @Override
  public Occasion meant(Instant now) {
    long reaches = now.minus(LONGEST_GAP).getEpochSecond();
    long overshoots = now.getEpochSecond();
    while (overshoots - reaches > 1) {
      long middle = (reaches + overshoots) / 2;
      if (after(Instant.ofEpochSecond(middle)).isAfter(now)) {
        overshoots = middle;
      } else {
        reaches = middle;
      }
    }
    Instant at = after(Instant.ofEpochSecond(reaches));
    Instant next = after(at);
    long early = Math.min(Duration.between(at, next).toMillis() / 10, 2_000);
    return occasion(now.plusMillis(early).isBefore(next) ? at : next);
  }

  private Occasion occasion(Instant fired) {
    Instant next = after(fired);
    while (!named(next).isAfter(named(fired))) {
      next = after(next);
    }
    return new Occasion(named(fired), next, next);
  }

  private Instant named(Instant fired) {
    return followsTheClock ? fired : fired.atZone(zone).withEarlierOffsetAtOverlap().toInstant();
  }

  private Instant after(Instant time) {
    return cron.next(time.atZone(zone)).toInstant();
  }
}
