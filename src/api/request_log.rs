//! Which failed requests get a line in the log. In an incident every request fails alike, so each
//! kind of failure has an allowance, and the next line says how many had none.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use crate::wire::Code;

/// Each code, and how many of its lines may come at once. An outage has its own lines already.
const LOGGED: [(Code, u32); 4] = [
    (Code::UNAVAILABLE, 1),
    (Code::INTERNAL, 10),
    (Code::UNAUTHENTICATED, 20),
    (Code::FORBIDDEN, 20),
];
const ONE_MORE_EVERY: Duration = Duration::from_secs(20);

pub struct RequestLog([(Code, DefaultDirectRateLimiter, AtomicU64); LOGGED.len()]);

impl Default for RequestLog {
    fn default() -> Self {
        Self(LOGGED.map(|(code, burst)| {
            let quota = Quota::with_period(ONE_MORE_EVERY).zip(NonZeroU32::new(burst));
            let quota = quota.map(|(quota, burst)| quota.allow_burst(burst)).expect("neither is 0");
            (code, RateLimiter::direct(quota), AtomicU64::new(0))
        }))
    }
}

impl RequestLog {
    /// If this failure gets a line: how many like it have had none since the last that did.
    pub fn admit(&self, code: Code) -> Option<u64> {
        let (_, allowance, left_out) = self.0.iter().find(|(logged, ..)| *logged == code)?;
        if allowance.check().is_ok() {
            return Some(left_out.swap(0, Relaxed));
        }
        left_out.fetch_add(1, Relaxed);
        None
    }
}
