package leasehold.spring;

import java.time.Instant;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.util.StringValueResolver;

/** Names the occasions of a {@code @Scheduled} method alike on every JVM. */
interface Timetable {
  static Timetable of(Scheduled scheduled, StringValueResolver placeholders) {
    return placeholders.resolveStringValue(scheduled.cron()).isBlank()
        ? Intervals.of(scheduled, placeholders) : Schedule.of(scheduled, placeholders);
  }

  /** The occasion that a timer firing now means. */
  Occasion meant(Instant now);
}
