//! Keeps the copy true: reads each bucket's log, and sweeps out what has expired.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{Place, Recovery, copy::Copy, restore::PAGE};
use crate::store::{
    error::{Outage, Result},
    protocol::{Change, Keys, LogPage, ReadLog, Rule},
};

const SWEEP_EVERY: Duration = Duration::from_secs(30);
const WHEN_FULL: Duration = Duration::from_secs(2);

fn fingerprint(change: &Change) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(change.key())
}

impl Copy {
    async fn sweep(&self, bucket: usize, floor: u64, now: u64) -> Result<()> {
        if self.take_soonest_end(bucket, now) {
            let lasts = |change: &Change| !change.has_ended() && change.ends() > now;
            let is_kept = |change: &Change| lasts(change) || change.position() > floor;
            let kept =
                |change: &Change| is_kept(change).then(|| self.note_end(bucket, change)).is_some();
            self.retain(bucket, u64::MAX, kept).await.inspect_err(|_| self.note_ended(bucket))?;
        }
        Ok(())
    }

    /// Drops the bucket's changes up to a position that are not to be kept.
    async fn retain(
        &self,
        bucket: usize,
        through: u64,
        keep: impl Fn(&Change) -> bool,
    ) -> Result<()> {
        let mut next = Some(Vec::new()).filter(|_| self.highest_position(bucket) > 0);
        while let Some(after) = next {
            let page;
            (page, next) = self.page(bucket, &[], &after, 4 * PAGE).await?;
            for change in page.iter().filter(|change| change.position() <= through && !keep(change))
            {
                self.remove(bucket, change, change.position());
            }
            self.has_caught_up().await?;
        }
        Ok(())
    }
}

impl Place<'_> {
    /// Reads on to the end of the log, or with `afresh` all of it.
    pub async fn follow(&self, afresh: bool) -> Result<()> {
        let (recovery, position) = (self.recovery, self.state()?.progress.position);
        // Buckets that are copied together would each touch much of the file with every write.
        let _turn = if afresh { Some(recovery.copying.acquire().await) } else { None };
        let is_empty =
            recovery.copy.as_ref().is_none_or(|copy| copy.highest_position(self.bucket) == 0);
        let (mut after, mut began, mut seen) =
            (if afresh { 0 } else { position }, None, Vec::new());
        if afresh {
            self.state()?.journal.forget_logged_endings(position);
        }
        let last = loop {
            let page = self.run(Keys::Bucket, &ReadLog { after, as_donor: false }).await?;
            // Whatever ended before the first page is absent from all of them.
            let began = *began.get_or_insert(if afresh { page.fence } else { 0 });
            if page.floor > after.max(began) {
                self.state()?.progress.log_floor = page.floor;
                return Err(Outage::Copying.into());
            }
            let changes: Vec<_> = Change::read_all(&page.changes).collect();
            seen.extend(changes.iter().filter(|_| afresh && !is_empty).map(fingerprint));
            self.take_in(&changes, &page, afresh)?;
            if let Some(copy) = &recovery.copy {
                copy.has_caught_up().await?;
            }
            if !page.has_more {
                break page;
            }
            after = page.reached;
        };
        if let Some(copy) = recovery.copy.as_ref().filter(|_| afresh && !is_empty) {
            seen.sort_unstable();
            let is_in_the_log = |change: &Change| seen.binary_search(&fingerprint(change)).is_ok();
            copy.retain(self.bucket, last.reached, is_in_the_log).await?;
        }
        let mut state = self.state()?;
        if afresh {
            state.progress.lineage = state.progress.completed;
            state.journal.has_read_afresh(last.floor);
        }
        state.progress.advance(last.reached);
        state.progress.log_floor = last.floor;
        state.copied(last.now);
        if let Some(copy) = &recovery.copy {
            copy.save(self.bucket, &state.saved());
        }
        recovery.buckets[self.bucket].copied.notify_waiters();
        Ok(())
    }

    fn take_in(&self, changes: &[Change], page: &LogPage, afresh: bool) -> Result<()> {
        let (recovery, mut state) = (self.recovery, self.state()?);
        state.saw(page.fence);
        let Some(copy) = recovery.copy.as_ref().filter(|_| Rule::FollowTheLog.holds()) else {
            return Ok(());
        };
        for change in changes {
            recovery.counting(&mut state, |state| state.journal.hear(change));
            // The log is right about everything up to the moment when it was read.
            match change.has_ended() {
                true => copy.remove(self.bucket, change, page.fence),
                false => copy.put(self.bucket, change, page.fence),
            }
        }
        if !afresh {
            state.progress.advance(page.reached);
            copy.save(self.bucket, &state.saved());
        }
        Ok(())
    }
}

impl Recovery {
    /// A change stays until Redis's log has dropped it too. Until then it may have to be restored,
    /// to end an earlier one that would have lasted longer.
    pub(super) async fn sweep_forever(&self) {
        let Some(copy) = &self.copy else { return std::future::pending().await };
        let mut swept_at = Instant::now();
        loop {
            sleep(WHEN_FULL).await;
            self.lower_short_for();
            if swept_at.elapsed() < SWEEP_EVERY && self.no_room_for_lasting().is_none() {
                continue;
            }
            for bucket in 0..self.buckets.len() {
                let (floor, now) = {
                    let progress = &self.bucket(bucket).progress;
                    (progress.log_floor.min(progress.position), progress.caught_up_at)
                };
                // What is left of a failed sweep goes with the next.
                let _ = copy.sweep(bucket, floor, now).await;
            }
            swept_at = Instant::now();
        }
    }
}
