package leasehold.spring;

import java.time.Duration;
import java.time.Instant;
import leasehold.Options;

/**
 * A scheduled instant and the one after it, under the same rules as {@code leasehold run}. The next
 * run should have started by {@code due}, which is null if that cannot be known.
 */
record Occasion(Instant at, Instant next, Instant due) {
  private static final Duration LONGEST = Duration.ofDays(400);

  Options terms(Instant now, Instant waitUntil) {
    Duration gap = Duration.between(at, next);
    Duration leeway = between(Duration.ofSeconds(5), gap.dividedBy(10), Duration.ofHours(1));
    Options terms =
        Options.waiting(between(Duration.ZERO, Duration.between(now, waitUntil), LONGEST))
            .once(at.toString())
            .remember(between(Duration.ofDays(1), gap.multipliedBy(10), LONGEST));
    return due == null ? terms
        : terms.due(between(Duration.ZERO, Duration.between(now, due).plus(leeway), LONGEST));
  }

  private static Duration between(Duration least, Duration length, Duration most) {
    return length.compareTo(least) < 0 ? least : length.compareTo(most) > 0 ? most : length;
  }
}
