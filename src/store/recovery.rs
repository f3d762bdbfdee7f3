//! Notices that Redis may have lost writes. `check_stamp.lua` holds the rule; this remembers what
//! the server has seen, which is the only witness of a wipe.

use std::{sync::Mutex, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{
    Result, Store, StoreError,
    backend::Process,
    batch::{Answer, Request},
    layout::{BUCKETS, Keys},
    op::{CheckStamp, Checked},
    unreadable,
};

/// The part of a bucket's record that changes only when writes may have been lost, and the Redis
/// process that it was checked against.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub bytes: [u8; 31],
    pub process: Process,
}

pub struct Recovery {
    pub grace: Duration,
    seen: Vec<Mutex<Option<Stamp>>>,
    resumes_at: Mutex<Instant>,
}

impl Recovery {
    pub fn new(grace: Duration) -> Self {
        let seen = (0..BUCKETS).map(|_| Mutex::default()).collect();
        Self { grace, seen, resumes_at: Mutex::new(Instant::now()) }
    }

    pub fn stamp(&self, bucket: usize) -> Option<Stamp> {
        *self.seen[bucket].lock().unwrap()
    }

    /// How long until every bucket grants again.
    pub fn remaining(&self) -> Duration {
        self.resumes_at.lock().unwrap().saturating_duration_since(Instant::now())
    }

    /// Returns true if this pause is news, and not one more bucket of a known loss.
    fn pause_for(&self, pause: Duration) -> bool {
        let (now, mut resumes_at) = (Instant::now(), self.resumes_at.lock().unwrap());
        let news = *resumes_at <= now || now + pause > *resumes_at + Duration::from_secs(3);
        *resumes_at = (now + pause).max(*resumes_at);
        news
    }
}

impl Store {
    /// Checks the buckets that this server has not seen yet. Only an unfit Redis is an error.
    pub(super) async fn check_unseen(&self) -> Result<()> {
        let unseen = self.layout().buckets().filter(|at| self.recovery.stamp(*at).is_none());
        let results = join_all(unseen.map(|bucket| self.check_stamp(bucket)));
        let mut errors = results.await.into_iter().filter_map(Result::err);
        errors.find(|error| matches!(error, StoreError::Unfit(_))).map_or(Ok(()), Err)
    }

    pub(super) async fn check_stamp(&self, bucket: usize) -> Result<Stamp> {
        let seen = self.recovery.stamp(bucket);
        let overlap = self.context.backend.overlap().as_millis() as u64;
        let check = CheckStamp { seen: seen.map(|seen| seen.bytes), overlap };
        let Answer::Ran(ran) = self.batcher.run(Request::new(bucket, Keys::Bucket, &check)).await?
        else {
            return Err(unreadable());
        };
        let (stamp, since_loss) = match ran.read::<CheckStamp>()? {
            Checked::Stamp { stamp, since_loss } => {
                (Stamp { bytes: *stamp, process: ran.process }, since_loss)
            }
            Checked::Newer(format) => {
                return Err(StoreError::Unfit(format!(
                    "Redis holds stored format {format}, which is newer than this server: upgrade \
                     Leasehold, or use another --key-prefix"
                )));
            }
        };
        *self.recovery.seen[bucket].lock().unwrap() = Some(stamp);
        if let Some(since_loss_ms) = since_loss {
            let noticed = match seen {
                Some(before) if before.process == stamp.process => "its data was wiped or replaced",
                Some(_) => "the primary restarted, failed over or took over a slot",
                None => "it restarted, failed over or was wiped before this server reached it",
            };
            self.report_loss(since_loss_ms, noticed);
        }
        Ok(stamp)
    }

    fn report_loss(&self, since_loss_ms: i64, noticed: &str) {
        let left_ms = self.recovery.grace.as_millis() as i64 - since_loss_ms;
        let pause = Duration::from_millis(left_ms.max(0) as u64);
        if !self.recovery.grace.is_zero() && !pause.is_zero() && self.recovery.pause_for(pause) {
            self.metrics.count_pause();
            let resumes_at = jiff::Timestamp::now() + pause;
            tracing::warn!(
                "Redis may have lost leases: {noticed}. New grants resume in {left_ms} ms, at \
                 {resumes_at:.0}"
            );
        }
    }
}
