use std::{ops::Add, sync::Once, time::Duration};

use nix::time::{ClockId, clock_gettime};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

#[cfg(target_os = "linux")]
const COUNTS_SUSPEND: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const COUNTS_SUSPEND: ClockId = ClockId::CLOCK_MONOTONIC;

const GLANCE: Duration = Duration::from_millis(100);
const SHORTEST_SUSPEND: Duration = Duration::from_millis(10);

static RESUMED: Notify = Notify::const_new();

/// Timers stand still while the host is suspended. One task looks out for that, for all sleepers.
async fn wake_sleepers_after_a_suspend() {
    let mut then = (Moment::now(), Instant::now());
    loop {
        sleep(GLANCE).await;
        if then.0.elapsed() > then.1.elapsed() + SHORTEST_SUSPEND {
            then = (Moment::now(), Instant::now());
            RESUMED.notify_waiters();
        }
    }
}

/// A time on a monotonic clock that counts suspend, and that the host's processes share.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub struct Moment(pub Duration);

impl Moment {
    pub const NEVER: Self = Self(Duration::MAX);

    pub fn now() -> Self {
        Self(clock_gettime(COUNTS_SUSPEND).expect("the clock exists").into())
    }

    pub fn left(self) -> Duration {
        self.0.saturating_sub(Self::now().0)
    }

    pub fn elapsed(self) -> Duration {
        Self::now().0.saturating_sub(self.0)
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    pub fn less(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span))
    }

    pub async fn reached(self) {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| drop(tokio::spawn(wake_sleepers_after_a_suspend())));
        while !self.has_passed() {
            let _ = timeout(self.left(), RESUMED.notified()).await;
        }
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}
