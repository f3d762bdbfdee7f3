package leasehold.spring;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.time.Instant;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.springframework.scheduling.annotation.Scheduled;

class TimetableTest {
  @Scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")
  static void daily() {}

  @Scheduled(fixedDelayString = "PT1H")
  static void hourly() {}

  private static Occasion meant(String method, String now) throws NoSuchMethodException {
    var scheduled = TimetableTest.class.getDeclaredMethod(method).getAnnotation(Scheduled.class);
    return Timetable.of(scheduled, text -> text).meant(Instant.parse(now));
  }

  @Test
  void aTimeOfDayThatComesTwiceIsOneOccasion() throws Exception {
    Occasion second = meant("daily", "2026-10-25T01:30:00Z");
    assertThat(second.at()).isEqualTo("2026-10-25T00:30:00Z");
    assertThat(second.next()).isEqualTo("2026-10-26T01:30:00Z");
  }

  @Test
  void jvmsThatStartedAtDifferentTimesNameAnIntervalAlike() throws Exception {
    assertThat(meant("hourly", "2026-10-25T01:07:00Z"))
        .isEqualTo(meant("hourly", "2026-10-25T01:59:00Z"))
        .isNotEqualTo(meant("hourly", "2026-10-25T02:00:00Z"));
  }

  @Test
  void aTimerThatJittersAtAnIntervalsEdgeMissesNone() {
    var intervals = new Intervals(Duration.ofSeconds(1), true);
    assertThat(LongStream.of(999, 2_003, 2_999, 4_001)
        .map(ms -> intervals.meant(Instant.ofEpochMilli(ms)).at().getEpochSecond()))
        .containsExactly(0L, 1L, 2L, 3L);
  }
}
