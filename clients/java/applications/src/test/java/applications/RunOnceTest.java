package applications;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import leasehold.Lease;
import leasehold.spring.RunOnce;
import org.junit.jupiter.api.Test;
import org.springframework.scheduling.annotation.Scheduled;

class RunOnceTest {
  private static final List<String> RAN = new CopyOnWriteArrayList<>();

  static class Ticking {
    private void note() {
      RAN.add(Lease.current().name());
      RAN.add(Thread.currentThread().toString().startsWith("Virtual") ? "virtual" : "platform");
    }

    @Scheduled(cron = "* * * * * *")
    @RunOnce("cron")
    public void cron() {
      note();
    }

    @Scheduled(fixedRate = 1, timeUnit = TimeUnit.SECONDS)
    @RunOnce("rate")
    public void rate() {
      note();
    }

    @Scheduled(fixedDelayString = "${delay:1s}")
    @RunOnce("delay")
    public void delay() {
      note();
    }
  }

  static class Yearly {
    @Scheduled(cron = "0 0 0 1 1 *", zone = "PST")
    @RunOnce("count")
    public int count() {
      return 7;
    }

    @Scheduled(cron = "0 0 0 1 1 *", zone = "GMT+5:30")
    @RunOnce(value = "later", attempts = 2)
    public Object later() {
      return RAN.add("later") && RAN.indexOf("later") == RAN.lastIndexOf("later")
          ? CompletableFuture.failedFuture(new Error("oops"))
          : CompletableFuture.completedFuture("result");
    }

    @Scheduled(cron = "0 0 0 1 1 *")
    @RunOnce("charge")
    public void charge() throws InterruptedException {
      RAN.add("charge");
      if (runsOf("charge") == 1) {
        throw new InterruptedException("shutting down");
      }
      throw new IllegalStateException("declined");
    }

    @Scheduled(cron = "0 0 0 1 1 *")
    @RunOnce("standby")
    public void standBy() {
      throw new AssertionError("it is held");
    }

    @Scheduled(cron = "-")
    @RunOnce("off")
    public void switchedOff() {}
  }

  static class Unscheduled {
    @RunOnce("never")
    public void never() {}
  }

  private static long runsOf(String job) {
    return RAN.stream().filter(job::equals).count();
  }

  @Test
  void twoApplicationsRunEachSecondOnceBetweenThem() throws Exception {
    List<String> jobs = List.of("cron", "rate", "delay");
    long began;
    try (var one = Application.start(Ticking.class); var two = Application.start(Ticking.class)) {
      RAN.clear();
      began = Instant.now().getEpochSecond();
      while (jobs.stream().anyMatch(job -> runsOf(job) < 5)) {
        Thread.sleep(20);
      }
    }
    for (String job : jobs) {
      assertThat(runsOf(job)).isLessThanOrEqualTo(Instant.now().getEpochSecond() - began + 2);
      var done = Pattern.compile("(?m)^\\S+(?= .* done )")
          .matcher(Application.SERVER.cli("runs " + job)).results().map(MatchResult::group);
      assertThat(done).hasSizeGreaterThan(3).doesNotHaveDuplicates();
    }
    assertThat(RAN.contains("virtual")).isEqualTo(Application.HAS_VIRTUAL_THREADS);
  }

  @Test
  void anInterruptedRunIsTakenOverAndOneThatThrowsIsNotRepeated() throws Exception {
    try (var context = Application.start(Yearly.class)) {
      Yearly jobs = context.getBean(Yearly.class);
      assertThatThrownBy(jobs::charge).hasMessage("shutting down");
      assertThatThrownBy(jobs::charge).hasMessage("declined");
      jobs.charge();
      assertThat(runsOf("charge")).isEqualTo(2);
    }
  }

  @Test
  void aRunIsDoneOnceAndAStandbyEndsWithItsApplication() throws Exception {
    var locks = Application.SERVER.client();
    try (Lease other = locks.lock("standby")) {
      try (var context = Application.start(Yearly.class)) {
        Yearly jobs = context.getBean(Yearly.class);
        assertThat(List.of(jobs.count(), jobs.count())).containsExactly(7, 0);
        assertThatThrownBy(((CompletableFuture<?>) jobs.later())::join)
            .hasMessageContaining("oops");
        assertThat(((CompletableFuture<?>) jobs.later()).join()).isEqualTo("result");
        assertThat(jobs.later()).isNull();
        // It returns at once, as it must on the scheduler's only thread.
        jobs.standBy();
        while (locks.status("standby").waiting() == 0) {
          Thread.sleep(20);
        }
      }
      while (locks.status("standby").waiting() > 0) {
        Thread.sleep(20);
      }
    }
  }

  @Test
  void aMethodWithNoScheduleIsRefused() {
    assertThatThrownBy(() -> Application.start(Unscheduled.class))
        .hasStackTraceContaining("needs one @Scheduled");
  }
}
