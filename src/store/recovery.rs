//! Notices that Redis may have lost writes. `tend.lua` holds the rule; this remembers what the
//! server has seen, which is the only witness of a wipe.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use futures_util::future::join_all;

use super::{
    Result, Store, StoreError,
    backend::Session,
    call::Call,
    layout::BUCKETS,
    reply::{Reply, malformed},
    scripts,
};

/// The part of a bucket's record that changes only when writes may have been lost.
pub type Stamp = [u8; 31];

/// Identifies one unbroken run of writes on one primary.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct History {
    pub process: [u8; 8],
    /// Zeros if the process does not remember being promoted.
    pub promotion: [u8; 8],
}

pub struct Recovery {
    pub grace: Duration,
    seen: Vec<Mutex<Option<(Stamp, History)>>>,
    resumes_at: Mutex<Instant>,
}

impl Recovery {
    pub fn new(grace: Duration) -> Self {
        let seen = (0..BUCKETS).map(|_| Mutex::default()).collect();
        Self { grace, seen, resumes_at: Mutex::new(Instant::now()) }
    }

    /// The bucket's stamp, if it was checked against this history.
    pub fn stamp(&self, bucket: usize, history: History) -> Option<Stamp> {
        self.seen(bucket).filter(|seen| seen.1 == history).map(|seen| seen.0)
    }

    /// How long until every bucket grants again.
    pub fn remaining(&self) -> Duration {
        self.resumes_at.lock().unwrap().saturating_duration_since(Instant::now())
    }

    fn seen(&self, bucket: usize) -> Option<(Stamp, History)> {
        *self.seen[bucket].lock().unwrap()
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
    /// Tends the buckets that this server has not seen yet. Only an unfit Redis is an error.
    pub(super) async fn tend_all(&self) -> Result<()> {
        let unseen = (0..BUCKETS).filter(|bucket| self.recovery.seen(*bucket).is_none());
        let results = join_all(unseen.map(|bucket| async move {
            self.tend(&self.backend.session(bucket).await?, bucket).await
        }));
        let mut errors = results.await.into_iter().filter_map(Result::err);
        errors.find(|error| matches!(error, StoreError::Unfit(_))).map_or(Ok(()), Err)
    }

    pub(super) async fn tend(&self, session: &Session<'_>, bucket: usize) -> Result<Stamp> {
        let (history, seen) = (session.history(), self.recovery.seen(bucket));
        let keys = &self.layout.bucket_keys(bucket)[..1];
        let mut call = Call::new(&scripts::TEND, keys, std::iter::empty());
        call.command
            .arg(seen.as_ref().map_or(&[][..], |seen| &seen.0))
            .arg((&history.process[..], &history.promotion[..]))
            .arg(self.backend.overlap().as_millis() as u64);

        let Reply { word, mut fields } = Reply::new(session.run(&call).await?)?;
        if word == "newer" {
            return Err(StoreError::Unfit(format!(
                "Redis holds stored format {}, which is newer than this server: upgrade \
                 Leasehold, or use another --key-prefix",
                fields.next::<u8>()?
            )));
        }
        let stamp = fields.next::<Vec<u8>>()?.try_into().map_err(|_| malformed())?;
        *self.recovery.seen[bucket].lock().unwrap() = Some((stamp, history));

        if let Some(since_loss_ms) = fields.next::<Option<i64>>()? {
            let noticed = match seen {
                Some((_, before)) if before == history => "its data was wiped or replaced",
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
