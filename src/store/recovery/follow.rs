//! Carries changes from Redis to the copy. Each change is published. A server that misses one reads
//! the log. A server whose position has been trimmed from the log merges the whole log.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Place, Recovery, bucket::Bucket, copy::Copy};
use crate::store::{
    error::{Outage, Result},
    protocol::{
        Change, Cursor, Dot, Keys, Kind, LogPage, Logged, Reach, ReadLog, Rule, Segment, Vector,
    },
};

pub const PAGE: usize = 1_024;
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const WHEN_FULL: Duration = Duration::from_secs(2);
/// A change that a reply or a heartbeat tells of has usually been published, and arrives within
/// this time.
const WAIT_FOR_A_SEGMENT: Duration = Duration::from_millis(5);

impl Recovery {
    pub fn hear_segment(&self, segment: Segment) {
        let Some((copy, slot)) = self.copy.as_ref().zip(self.buckets.get(segment.bucket)) else {
            return;
        };
        let mut state = slot.state.lock().unwrap();
        self.apply_segment(copy, &mut state, segment);
        if !state.replica.is_caught_up() {
            slot.is_behind.notify_one();
        }
    }

    fn apply_segment(&self, copy: &Copy, state: &mut Bucket, segment: Segment) {
        if segment.epoch != state.epoch() || !state.is_in_an_epoch() {
            return;
        }
        state.clock.note_offset(segment.offset);
        let Some(Segment { bucket, epoch, to, changes, .. }) = state.replica.admit(segment) else {
            return;
        };
        self.apply(copy, bucket, state, &changes);
        state.replica.advance(epoch, to);
        copy.advance(bucket, epoch, to);
        if state.in_sync.has(&self.process.id) && changes.iter().any(|it| it.reach() == Reach::Disk)
        {
            copy.demand();
        }
    }

    fn apply(&self, copy: &Copy, bucket: usize, state: &mut Bucket, changes: &[Change]) {
        for change in changes {
            // So every server in sync, and not only the one that reported it, notices if Redis goes
            // back to before this change. The fence is never below the log's position.
            if change.dot().epoch == state.epoch() {
                state.saw(change.fence().max(change.dot().position));
            }
            self.counting(state, |state| state.journal.supersede(change));
            copy.apply(bucket, change);
        }
    }

    /// The one task that edits the bucket's copy other than by segments.
    pub(super) async fn follow_forever(&self, bucket: usize) {
        let Some(copy) = &self.copy else { return std::future::pending().await };
        let (slot, mut swept_at) = (&self.buckets[bucket], Instant::now());
        loop {
            tokio::select! {
                biased;
                () = slot.is_behind.notified() => {}
                () = slot.changed.notified() => {}
            }
            let is_behind = || {
                let state = self.bucket(bucket);
                state.is_in_an_epoch() && !state.replica.is_caught_up()
            };
            if is_behind() && self.bucket(bucket).replica.cursor().is_some() {
                sleep(WAIT_FOR_A_SEGMENT).await;
            }
            // Whatever fails is tried again after the next heartbeat.
            while is_behind() && Box::pin(self.place(bucket).follow(copy)).await.is_ok() {
                if self.bucket(bucket).in_sync.has(&self.process.id) {
                    copy.demand();
                }
                slot.copied.notify_waiters();
            }
            let every = if self.no_room_for_lasting().is_some() { WHEN_FULL } else { SWEEP_EVERY };
            if swept_at.elapsed() >= every {
                for (_, kind) in Kind::ALL {
                    let _ = Box::pin(self.place(bucket).sweep(copy, *kind)).await;
                }
                swept_at = Instant::now();
            }
        }
    }
}

/// While this exists, published segments are queued and not applied.
struct Held<'a>(Place<'a>, &'a Copy);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Self(Place { recovery, bucket, .. }, copy) = *self;
        let mut state = recovery.bucket(bucket);
        for segment in state.replica.release() {
            recovery.apply_segment(copy, &mut state, segment);
        }
    }
}

impl<'a> Place<'a> {
    fn hold(self, copy: &'a Copy) -> Result<Held<'a>> {
        self.state()?.replica.hold();
        Ok(Held(self, copy))
    }

    pub async fn read_log(&self, read: ReadLog) -> Result<LogPage> {
        match self.run(Keys::Bucket, &read).await? {
            Logged::Page(page) => Ok(page),
            Logged::Diverged => {
                self.state()?.replica.has_diverged = true;
                self.recovery.distrust(self.bucket, self.epoch);
                Err(Outage::JustLost.into())
            }
        }
    }

    /// Only Redis chooses between two versions of a thing. If a copy chose the other one, each side
    /// would take the other's choice for an ending, and both versions would be dropped. So this fails
    /// if some of the news would replace a version that Redis has yet to see, and may be the earlier
    /// of the two. The log is read again after this server's merge.
    async fn spare_the_unmerged(
        &self,
        copy: &Copy,
        news: &[Change],
        theirs: &Vector,
    ) -> Result<()> {
        let own = self.state()?.replica.seen().clone();
        let is_unmerged =
            |dot: Dot| dot.epoch != self.epoch && own.has_seen(dot) && !theirs.has_seen(dot);
        if !own.dots().any(is_unmerged) || !Rule::SpareTheUnmerged.holds() {
            return Ok(());
        }
        // News is surely the later version if it is of this epoch, or of the held version's.
        for change in news.iter().filter(|it| it.dot().epoch != self.epoch) {
            let held = copy.get(self.bucket, change.key()).await?.map(|held| held.dot());
            if held.is_some_and(|held| held.epoch != change.dot().epoch && is_unmerged(held)) {
                return Err(Outage::Copying.into());
            }
        }
        Ok(())
    }

    /// Applies the changes that the copy has not seen, but for those that say a server has left the
    /// set in sync, which it returns. The copy must go on naming such a server until it has
    /// everything that the server had. `theirs` is Redis's vector.
    async fn take_in(
        &self,
        copy: &Copy,
        mut changes: Vec<Change>,
        theirs: &Vector,
    ) -> Result<Vec<Change>> {
        self.state().map(|state| changes.retain(|it| !state.replica.seen().has_seen(it.dot())))?;
        self.spare_the_unmerged(copy, &changes, theirs).await?;
        let has_left = |it: &mut Change| it.kind() == Kind::Member && it.has_ended();
        let left = changes.extract_if(.., has_left).collect();
        self.recovery.apply(copy, self.bucket, &mut *self.state()?, &changes);
        copy.has_caught_up().await.map(|()| left)
    }

    fn advance(&self, copy: &Copy, page: &LogPage, left: &[Change]) -> Result<()> {
        let (mut state, end) = (self.state()?, Cursor { position: page.position, tag: page.tag });
        self.recovery.apply(copy, self.bucket, &mut state, left);
        for dot in page.seen.dots() {
            if !state.replica.seen().has_seen(dot) {
                state.replica.see(dot);
                copy.advance(self.bucket, dot.epoch, Cursor { position: dot.position, tag: 0 });
            }
        }
        state.replica.advance(self.epoch, end);
        copy.advance(self.bucket, self.epoch, end);
        Ok(())
    }

    /// Reads on to the end of the log. If that would miss something, it merges the whole log
    /// instead.
    async fn follow(self, copy: &Copy) -> Result<()> {
        let held = self.hold(copy)?;
        let cursor = self.state()?.replica.cursor();
        let (mut after, mut tag) = cursor.map(|it| (it.position, it.tag)).unzip();
        let mut left = Vec::new();
        loop {
            let page = self.read_log(ReadLog { after, tag, with_records: true }).await?;
            if page.has_gap || !self.state()?.replica.seen().has_seen_all(&page.seen) {
                drop(held);
                return self.merge_from_redis(copy).await;
            }
            let changes = Change::read_all(&page.changes).collect();
            left.extend(self.take_in(copy, changes, &page.seen).await?);
            if page.next.is_none() {
                return self.advance(copy, &page, &left);
            }
            (after, tag) = (page.next, None);
        }
    }

    /// Takes what the copy has not seen, and drops what Redis has seen end.
    async fn merge_from_redis(self, copy: &Copy) -> Result<()> {
        // Buckets that are copied together would each touch much of the file with every write.
        let _turn = self.recovery.copying.acquire().await;
        let _held = self.hold(copy)?;
        let (mut next, mut first, mut present) = (Some(0), None, HashSet::new());
        let mut left = Vec::new();
        while let Some(after) = next {
            let page = self
                .read_log(ReadLog { after: Some(after), tag: None, with_records: true })
                .await?;
            let changes: Vec<_> = Change::read_all(&page.changes).collect();
            present.extend(changes.iter().map(Change::dot));
            left.extend(self.take_in(copy, changes, &page.seen).await?);
            next = page.next;
            first.get_or_insert(page);
        }
        // Later pages may have missed endings, so the copy counts as having come only as far as the
        // first page.
        let first = first.expect("one page was read");
        let mut seen = first.seen.clone();
        seen.see(Dot { epoch: self.epoch, position: first.position });
        // The rows are in order of kind, so the servers in sync are removed last.
        self.retain(copy, &[], |change| {
            !seen.has_seen(change.dot()) || present.contains(&change.dot())
        })
        .await?;
        self.advance(copy, &first, &left)
    }

    async fn retain(
        &self,
        copy: &Copy,
        prefix: &[u8],
        keep: impl Fn(&Change) -> bool,
    ) -> Result<()> {
        let mut next = Some(Vec::new());
        while let Some(after) = next {
            let page;
            (page, next) = copy.page(self.bucket, prefix, &after, PAGE).await?;
            drop(self.state()?);
            page.iter().filter(|change| !keep(change)).for_each(|it| copy.remove(self.bucket, it));
            copy.has_caught_up().await?;
        }
        Ok(())
    }

    /// Removes the things of one kind that have expired. Leases end often, and sweeping them should
    /// not read all the marks.
    async fn sweep(self, copy: &Copy, kind: Kind) -> Result<()> {
        let (bucket, now) = (self.bucket, self.state()?.clock.kept.agreed);
        if !copy.take_soonest_end(bucket, kind, now) {
            return Ok(());
        }
        let _turn = self.recovery.copying.acquire().await;
        let lasts = |change: &Change| {
            (change.ends() > now).then(|| copy.note_end(bucket, change)).is_some()
        };
        let swept = match self.hold(copy) {
            Ok(_held) => self.retain(copy, &[kind as u8], lasts).await,
            Err(lost) => Err(lost),
        };
        swept.inspect_err(|_| copy.note_ended(bucket))
    }
}
