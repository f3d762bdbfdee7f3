//! Pauses of a prefix. Its names can be in any bucket, so each bucket has the pause.

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::{
    Result, Store,
    protocol::{self as op, Gated, Keys, Operation, Wake},
};
use crate::domain::{JobPause, Name, NamePrefix, NotPaused, Note};

/// The list of pauses is read from this bucket. It gets a pause last and loses it first, so a pause
/// that it shows is in force everywhere.
const LISTED_IN: usize = 0;

impl Store {
    /// With `starts`, the length counts from then.
    pub async fn pause_prefix(
        &self,
        prefix: &NamePrefix,
        starts: Option<Timestamp>,
        length: Option<u64>,
        note: Option<&Note>,
        key: Option<&Name>,
    ) -> Result<std::result::Result<JobPause, NotPaused>> {
        self.need_room().await?;
        let starts = starts.map(|at| at.as_millisecond().max(0) as u64);
        let pause =
            op::PausePrefix { prefix: prefix.start(), length, note, key, starts, resume: false };
        let buckets: Vec<_> = self.layout().buckets().rev().collect();
        let mut made = Err(NotPaused::TooMany);
        // One bucket goes first, so that a pause that is refused changes nothing.
        for some in [&buckets[..1], &buckets[1..buckets.len() - 1], &[LISTED_IN]] {
            for reply in try_join_all(some.iter().map(|at| self.on_prefixes(*at, &pause))).await? {
                match reply {
                    Gated::Paused(pause) => made = Ok(pause),
                    Gated::InForce => return Ok(Err(NotPaused::InForce)),
                    Gated::TooMany | Gated::Resumed => return Ok(Err(NotPaused::TooMany)),
                }
            }
        }
        // If this hint is lost, a waiter is still refused when its turn comes.
        let message = Wake::encode_prefix_paused(prefix.start());
        let _ = self.on_bucket(LISTED_IN, op::Publish { message: &message }).await;
        Ok(made)
    }

    pub async fn resume_prefix(&self, prefix: &NamePrefix) -> Result<()> {
        let (prefix, (length, note, key, starts)) = (prefix.start(), Default::default());
        let resume = op::PausePrefix { prefix, length, note, key, starts, resume: true };
        self.on_prefixes(LISTED_IN, &resume).await?;
        let others = self.layout().buckets().filter(|bucket| *bucket != LISTED_IN);
        try_join_all(others.map(|bucket| self.on_prefixes(bucket, &resume))).await.map(drop)
    }

    pub async fn paused_prefixes(&self) -> Result<Vec<JobPause>> {
        self.on_prefixes(LISTED_IN, &op::PausedPrefixes {}).await
    }

    async fn on_prefixes<Op: Operation>(&self, bucket: usize, op: &Op) -> Result<Op::Reply> {
        self.run(bucket, Keys::All(Name::of_prefixes()), op, true).await?.confirmed_reply()
    }
}
