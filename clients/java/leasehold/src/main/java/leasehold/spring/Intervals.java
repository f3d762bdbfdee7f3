package leasehold.spring;

import java.time.Duration;
import java.time.Instant;
import org.springframework.format.annotation.DurationFormat;
import org.springframework.format.datetime.standard.DurationFormatterUtils;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.util.StringValueResolver;

/** The occasions of a fixed rate or delay: intervals of that length, counted from 1970. */
final class Intervals implements Timetable {
  private final long length;
  private final boolean isRate;
  private Long first;

  Intervals(Duration length, boolean isRate) {
    this.length = length.toMillis();
    this.isRate = isRate;
  }

  static Intervals of(Scheduled scheduled, StringValueResolver placeholders) {
    String rate = placeholders.resolveStringValue(scheduled.fixedRateString()).strip();
    String delay = placeholders.resolveStringValue(scheduled.fixedDelayString()).strip();
    var unit = scheduled.timeUnit().toChronoUnit();
    Duration length = (rate + delay).isEmpty()
        ? Duration.of(Math.max(scheduled.fixedRate(), scheduled.fixedDelay()), unit)
        : DurationFormatterUtils.detectAndParse(rate.isEmpty() ? delay : rate,
            DurationFormat.Unit.fromChronoUnit(unit));
    if (length.toMillis() < 1) {
      throw new IllegalArgumentException("it needs a cron, a fixedRate or a fixedDelay");
    }
    return new Intervals(length, scheduled.fixedRate() > 0 || !rate.isEmpty());
  }

  @Override
  public synchronized Occasion meant(Instant now) {
    long time = now.toEpochMilli();
    first = first == null ? time : first;
    // A timer that fires at an interval's edge would otherwise land on either side by chance.
    long tick = first + Math.round((time - first) / (double) length) * length;
    time = isRate && Math.abs(tick - time) <= Math.min(length / 10, 2_000) ? tick : time;
    Instant at = Instant.ofEpochMilli(time - Math.floorMod(time, length));
    // With a delay, the next start depends on how long this run takes.
    return new Occasion(at, at.plusMillis(length), isRate ? at.plusMillis(2 * length) : null);
  }
}
