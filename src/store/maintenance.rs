//! The sweep. No key has an expiry, so this is what removes everything that has ended.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{
    Result, Store, StoreError,
    error::Outage,
    protocol::{self as op, Keys},
};
use crate::domain::Name;

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const ENTRIES_AT_ONCE: usize = 128;
const LOCKS_AT_ONCE: usize = 8;

impl Store {
    /// Buckets tick together to share calls, but none waits for another.
    pub(super) async fn maintain_forever(&self) {
        let start = Instant::now() + SWEEP_EVERY;
        join_all(self.layout().buckets().map(async |bucket| {
            let mut ticks = interval_at(start, SWEEP_EVERY);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                // The back end reports outages.
                let _ = self.maintain(bucket).await;
            }
        }))
        .await;
    }

    async fn maintain(&self, bucket: usize) -> Result<()> {
        // Each second, only one server's heartbeat is given the survey.
        let Some(survey) = self.recovery.news(bucket).survey.take() else { return Ok(()) };
        let trim = async {
            let mut has_old_entries = survey.has_old_entries;
            while has_old_entries {
                has_old_entries = self.on_bucket(bucket, op::TakeSurvey {}).await?.has_old_entries;
            }
            Ok(())
        };
        let refile = async {
            if survey.stale_jobs.is_empty() { Ok(()) } else { self.refile_jobs(bucket).await }
        };
        let sweep = async {
            while survey.has_ended && self.sweep(bucket).await? {}
            Ok(())
        };
        let (trimmed, refiled, swept) = tokio::join!(biased; trim, refile, sweep);
        trimmed.and(refiled).and(swept)
    }

    /// Removes some of what has ended. True if more may be left.
    async fn sweep(&self, bucket: usize) -> Result<bool> {
        let find = op::FindEnded { count: ENTRIES_AT_ONCE as u64 };
        let entries = self.on_bucket(bucket, find).await?;
        let (mut names, mut parts) = (Vec::new(), Vec::new());
        for entry in &entries {
            let (name, part) = entry.split_at(entry.find('\0').unwrap_or(entry.len()));
            let name = Name::stored(name.as_bytes()).ok_or(Outage::Unreadable)?;
            if part.is_empty() { names.push(name) } else { parts.push((name, part)) }
        }
        if !names.is_empty() {
            let (keys, plain) = (Keys::Records(names.clone()), op::SweepPlain { names: &names });
            let others = match self.run(bucket, keys, &plain, false).await {
                Err(StoreError::Script(_)) => names,
                ran => ran?.reply,
            };
            parts.extend(others.into_iter().map(|name| (name, "")));
        }
        let sweep = async |(name, part): &(Name, &str)| {
            match self.run(bucket, Keys::All(name.clone()), &op::Sweep { part }, false).await {
                // A key that something else has written must not keep the rest from being swept.
                Err(StoreError::Script(_)) => Ok(false),
                ran => ran.map(|_| true),
            }
        };
        let mut has_failed = false;
        for some in parts.chunks(LOCKS_AT_ONCE) {
            has_failed |= try_join_all(some.iter().map(sweep)).await?.contains(&false);
        }
        Ok(!has_failed && (entries.len() == ENTRIES_AT_ONCE || !parts.is_empty()))
    }
}
