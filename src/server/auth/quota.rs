//! What one key may use of one server, and what it uses.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use prometheus_client::metrics::counter::Counter;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Quota {
    pub max_ttl_ms: Option<u64>,
    pub max_waiters: Option<u32>,
    pub acquires_per_second: Option<u32>,
}

/// It outlives a reload of the keys file.
#[derive(Debug, Default)]
pub struct Usage {
    pub requests: Counter,
    waiters: AtomicU32,
    /// When the acquires so far would have been done at the allowed rate.
    paid_until: Mutex<Option<Instant>>,
}

/// One waiter's share of `max_waiters`.
pub struct Waiting<'a>(&'a AtomicU32);

impl Usage {
    /// A second's worth may come at once.
    pub fn may_acquire(&self, per_second: u32) -> bool {
        let (now, mut paid_until) = (Instant::now(), self.paid_until.lock().unwrap());
        let next = paid_until.unwrap_or(now).max(now) + SECOND / per_second;
        let is_allowed = next <= now + SECOND;
        *paid_until = if is_allowed { Some(next) } else { *paid_until };
        is_allowed
    }

    pub fn wait(&self, most: u32) -> Option<Waiting<'_>> {
        let joined = self
            .waiters
            .fetch_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1));
        joined.ok().map(|_| Waiting(&self.waiters))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
