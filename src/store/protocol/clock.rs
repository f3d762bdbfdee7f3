//! How a server keeps time for itself.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use tokio::time::Instant;

use super::timing::DRIFT;

/// This host's monotonic clock. It never steps, but it stands still while the machine is suspended.
#[derive(Clone, Default)]
pub struct Monotonic {
    /// How far the simulation has put this clock back, in microseconds.
    #[cfg(test)]
    pub behind: std::sync::Arc<std::sync::atomic::AtomicU64>,
}

/// One reading of the monotonic clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(Instant);

impl Monotonic {
    pub fn now(&self) -> Tick {
        let now = Instant::now();
        #[cfg(test)]
        let now =
            now - Duration::from_micros(self.behind.load(std::sync::atomic::Ordering::SeqCst));
        Tick(now)
    }
}

impl Add<Duration> for Tick {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0 + length)
    }
}

impl Sub for Tick {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

/// A server's count of the store's time: at the tick `at`, the clock showed no more than `time`.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub time: u64,
    pub at: Tick,
}

impl Count {
    /// The most that the store's clock can show by now.
    pub fn latest(self, now: Tick) -> u64 {
        let passed = (now - self.at).as_millis() as u64;
        self.time + passed + passed / DRIFT + 1
    }
}
