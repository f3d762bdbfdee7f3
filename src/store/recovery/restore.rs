//! Gives Redis back what it may have lost.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Place, Recovery, bucket::Phase};
use crate::{
    domain::Name,
    store::{
        error::{Outage, Result, StoreError},
        protocol::{Change, Keys, Kind, Reach, ReadLog, Restore, Restored, Rule},
    },
};

pub const PAGE: usize = 256;
const CHANGES_AT_ONCE: usize = 50;
const LOCKS_AT_ONCE: usize = 16;
const WANTED_AT_ONCE: usize = 256;

/// On what terms changes are restored.
#[derive(Clone, Copy, Default)]
struct Terms {
    term: Option<u64>,
    is_late: bool,
    /// A request waits for it, so it passes the queue.
    is_wanted: bool,
}

pub fn name_of(change: &Change) -> Result<Name> {
    Name::stored(change.name()).ok_or(Outage::Unreadable.into())
}

impl Place<'_> {
    async fn restore_some(&self, changes: &[Change], terms: Terms) -> Result<()> {
        let (recovery, name) = (self.recovery, name_of(&changes[0])?);
        let _turn = if terms.is_wanted { None } else { Some(recovery.restoring.acquire().await) };
        let restore = Restore { changes, term: terms.term, is_late: terms.is_late };
        let outcomes = match self.run(Keys::All(name.clone()), &restore).await {
            // Whatever spoils this spoils every other operation on the lock.
            Err(StoreError::Script(why)) => {
                tracing::error!(lock = name.as_str(), "cannot restore: {why}");
                return Ok(());
            }
            outcomes => outcomes?,
        };
        for (change, outcome) in changes.iter().zip(outcomes) {
            match outcome {
                Restored::Restored => recovery.report_restored(change),
                Restored::Conflict => recovery.report_conflict(&name, change),
                Restored::NotYet if !terms.is_wanted => return Err(Outage::Unsettled.into()),
                Restored::NotYet | Restored::Unchanged => {}
            }
        }
        Ok(())
    }

    async fn restore(&self, changes: &[Change], terms: Terms) -> Result<()> {
        let of_a_lock = changes.chunk_by(|a, b| a.name() == b.name());
        let calls: Vec<_> = of_a_lock
            .flat_map(|all| all.chunks(CHANGES_AT_ONCE))
            .map(|some| self.restore_some(some, terms))
            .collect();
        stream::iter(calls).buffer_unordered(LOCKS_AT_ONCE).try_collect().await
    }

    /// Restores the journal's leases whose keys start with `prefix`, from a position on.
    async fn restore_leases(&self, prefix: &[u8], from: u64, terms: Terms) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let mut page = self.state()?.journal.leases(prefix, &after, PAGE);
            let Some(last) = page.last() else { return Ok(()) };
            after = last.key().into();
            page.retain(|lease| lease.position() >= from);
            self.restore(&page, terms).await?;
        }
    }

    /// Restores the changes of the copy whose keys start with `prefix`, if they are wanted.
    async fn restore_copy(
        &self,
        prefix: &[u8],
        terms: Terms,
        is_wanted: impl Fn(&Change) -> bool,
    ) -> Result<()> {
        let mut next = Some(Vec::new());
        while let Some((after, copy)) = next.zip(self.recovery.copy.as_ref()) {
            let mut page;
            (page, next) = copy.page(self.bucket, prefix, &after, PAGE).await?;
            page.retain(&is_wanted);
            self.restore(&page, terms).await?;
        }
        Ok(())
    }

    fn has_copied_past(&self, position: u64) -> bool {
        self.recovery
            .copy
            .as_ref()
            .is_some_and(|copy| copy.highest_position(self.bucket) > position)
    }

    /// An empty Redis has no lease that only this server knew of, so their endings can be left out.
    pub async fn restore_journal(&self, survived: u64, empty: bool) -> Result<()> {
        if !Rule::RestoreTheJournal.holds() {
            return Ok(());
        }
        self.restore_leases(&[], survived, Terms::default()).await?;
        let matters = |ending: &&Change| {
            ending.reach() == Reach::Journal && ending.position() >= survived && !empty
        };
        let endings: Vec<_> =
            self.state()?.journal.own_endings().filter(matters).cloned().collect();
        self.restore(&endings, Terms::default()).await
    }

    /// Redis has all that was logged up to `complete`, and this server's copy up to `position`.
    pub async fn donate(&self, term: u64, complete: u64, position: u64) -> Result<()> {
        let terms = Terms { term: Some(term), ..Terms::default() };
        let knows_the_endings = complete > 0 && self.state()?.journal.floor <= complete;
        if !knows_the_endings && Rule::RestoreAbsences.holds() {
            self.end_what_is_absent(position, terms).await?;
        }
        self.restore_copy(&[], terms, |change| change.position() > complete).await?;
        let is_lost = |ending: &&Change| ending.position() > complete;
        let endings: Vec<_> =
            self.state()?.journal.logged_endings().filter(is_lost).cloned().collect();
        self.restore(&endings, terms).await
    }

    /// What Redis has from before `position`, and the copy lacks, has ended since.
    async fn end_what_is_absent(&self, position: u64, terms: Terms) -> Result<()> {
        let Some(copy) = &self.recovery.copy else { return Ok(()) };
        let mut after = 0;
        loop {
            let page = self.run(Keys::Bucket, &ReadLog { after, as_donor: true }).await?;
            let mut logged: Vec<_> = Change::read_all(&page.changes).collect();
            logged.retain(|change| !change.has_ended() && change.position() <= position);
            let absent = copy.absent(self.bucket, logged).await?;
            let endings: Vec<_> = absent.iter().map(|gone| gone.ending(gone.position())).collect();
            self.restore(&endings, terms).await?;
            if !page.has_more || page.reached >= position {
                return Ok(());
            }
            after = page.reached;
        }
    }

    /// What this server has reported or been sent, and no donor had yet read from the log.
    pub async fn restore_rest(&self, complete: u64) -> Result<()> {
        if self.has_copied_past(complete) {
            self.restore_copy(&[], Terms::default(), |change| change.position() > complete).await?;
        }
        let is_lost = |it: &&Change| it.reach() != Reach::Journal && it.position() > complete;
        let endings: Vec<_> =
            self.state()?.journal.own_endings().filter(is_lost).cloned().collect();
        self.restore(&endings, Terms::default()).await
    }

    /// After a recovery has ended without this server. Only what no other had can be known not to
    /// have ended since, and only leases and done marks can keep anything from being done twice.
    pub async fn offer_late(&self, recovered: u64) -> Result<()> {
        let (terms, shared) =
            (Terms { is_late: true, ..Terms::default() }, self.state()?.progress.shared.clone());
        self.restore_leases(&[], 0, terms).await?;
        let is_only_here = |change: &Change| {
            let counts = change.is_lease() || change.is_of_an_occasion();
            counts
                && !change.has_ended()
                && change.position() > recovered
                && !shared.contains(&change.position())
        };
        if self.has_copied_past(recovered) {
            self.restore_copy(&[], terms, is_only_here).await?;
        }
        Ok(())
    }
}

impl Recovery {
    /// Has this lock's leases restored before the rest.
    pub fn want(&self, name: Name) {
        if matches!(self.bucket(self.batcher.layout.bucket_of(&name)).phase, Phase::Restoring(..)) {
            // If too many are wanted, their requests ask again.
            let _ = self.wanted.0.try_send(name);
        }
    }

    pub(super) async fn restore_wanted_forever(&self) {
        let mut wanted = self.wanted.1.lock().await;
        let restore = async |name: Name| {
            let bucket = self.batcher.layout.bucket_of(&name);
            let (epoch, term) = {
                let state = self.bucket(bucket);
                (state.epoch, state.pause().and_then(|pause| pause.told.term))
            };
            let (at, prefix) =
                (Place { recovery: self, bucket, epoch }, Change::prefix(Kind::Lease, &name));
            let terms = Terms { is_wanted: true, ..Terms::default() };
            // The whole of the work follows, and does whatever fails here.
            let _ = at.restore_leases(&prefix, 0, terms).await;
            let _ = at.restore_copy(&prefix, Terms { term, ..terms }, |_| true).await;
        };
        let wanted = stream::poll_fn(|context| wanted.poll_recv(context));
        wanted.for_each_concurrent(WANTED_AT_ONCE, restore).await;
    }
}
