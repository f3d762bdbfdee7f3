//! Carries changes from this server to Redis: its journal after a loss, and its copy whenever that
//! has seen something which Redis has not. `lua/ops/merge_turn.lua` and `merge.lua` are the other
//! half.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Place, copy::Copy, follow::PAGE};
use crate::{
    domain::Name,
    store::{
        error::{Outage, Result, StoreError},
        protocol::{
            Change, Dot, Keys, Kind, Merge, MergeTurn, Merged, Operation, Reach, ReadLog, Restore,
            Rule, Turn, Vector,
        },
    },
};

const CHANGES_AT_ONCE: usize = 100;
const LOCKS_AT_ONCE: usize = 16;

pub fn name_of(change: &Change) -> Result<Name> {
    Name::stored(change.name()).ok_or(Outage::Unreadable.into())
}

/// Sends the changes a lock at a time.
async fn by_lock<'a, Sent: Future<Output = Result<()>>>(
    changes: &'a [Change],
    send: impl Fn(&'a [Change]) -> Sent,
) -> Result<()> {
    let of_a_lock = changes.chunk_by(|a, b| a.name() == b.name());
    let calls: Vec<_> = of_a_lock.flat_map(|all| all.chunks(CHANGES_AT_ONCE)).map(send).collect();
    stream::iter(calls).buffer_unordered(LOCKS_AT_ONCE).try_collect().await
}

/// A merge that has the turn.
struct Merging<'a> {
    at: Place<'a>,
    copy: &'a Copy,
    term: u64,
    /// The copy's vector and Redis's vector, as they were when the merge began.
    own: &'a Vector,
    theirs: Vector,
}

impl Place<'_> {
    /// `changes` are what the operation's replies are about.
    async fn send(
        &self,
        operation: impl Operation<Reply = Vec<Merged>>,
        changes: &[Change],
    ) -> Result<()> {
        let (recovery, name) = (self.recovery, name_of(&changes[0])?);
        let _turn = recovery.restoring.acquire().await;
        match self.run(Keys::All(name.clone()), &operation).await {
            // Such an error makes every other operation on this lock fail too.
            Err(StoreError::Script(why)) => {
                tracing::error!(lock = name.as_str(), "cannot restore: {why}")
            }
            outcomes => recovery.report_merged(&name, changes.iter().zip(outcomes?)),
        }
        Ok(())
    }

    /// If Redis is empty, it has none of this server's short leases, so their endings can be left
    /// out.
    pub async fn restore_journal(&self, survived: u64, empty: bool) -> Result<()> {
        let restore = |changes| self.send(Restore { changes }, changes);
        let is_lost =
            |change: &Change| change.dot().position >= survived && Rule::RestoreTheJournal.holds();
        let (mut leases, mut endings): (_, Vec<_>) = {
            let journal = &self.state()?.journal;
            (journal.leases(&[], &[], usize::MAX), journal.own_endings().cloned().collect())
        };
        leases.retain(is_lost);
        endings.retain(|ending| is_lost(ending) && !(empty && ending.reach() == Reach::Journal));
        by_lock(&leases, restore).await?;
        by_lock(&endings, restore).await
    }

    pub async fn merge(self) -> Result<()> {
        let (seen, formers) = self.state().map(|it| (it.replica.seen().clone(), it.formers()))?;
        let members = match &self.recovery.copy {
            Some(copy) if seen != Vector::default() => {
                copy.page(self.bucket, &[Kind::Member as u8], &[], PAGE).await?.0
            }
            _ => Vec::new(),
        };
        let (seen, members, formers) = (&seen, &members[..], &formers[..]);
        let step = |term, is_last| async move {
            match self
                .run(Keys::Bucket, &MergeTurn { term, is_last, seen, members, formers })
                .await?
            {
                Turn::Taken => Err(StoreError::from(Outage::Copying)),
                turn => Ok(turn),
            }
        };
        let (Turn::Yours(term, theirs), Some(copy)) =
            (step(None, false).await?, &self.recovery.copy)
        else {
            return Ok(());
        };
        let merging = Merging { at: self, copy, term, own: seen, theirs };
        merging.drop_what_has_ended().await?;
        merging.offer(&[Kind::Lease, Kind::Hold]).await?;
        // Holders can renew from here on. The rest of the copy is merged a few buckets at a time.
        let recovery = self.recovery;
        step(Some(term), false).await?;
        let _turn = tokio::select! {
            biased;
            turn = recovery.merging.acquire() => turn.ok(),
            () = recovery.buckets[self.bucket].is_wanted.notified() => None,
        };
        merging.offer(&[Kind::Mark, Kind::Job, Kind::Run]).await?;
        step(Some(term), true).await.map(drop)
    }
}

impl Merging<'_> {
    /// Redis drops each version that the copy has seen and does not hold.
    async fn drop_what_has_ended(&self) -> Result<()> {
        let (mut next, mut held) = (Some(0).filter(|_| Rule::DropWhatHasEnded.holds()), None);
        while let Some(after) = next {
            let page = self
                .at
                .read_log(ReadLog { after: Some(after), tag: None, with_records: false })
                .await?;
            let mut gone: Vec<_> = Change::read_all(&page.changes).collect();
            gone.retain(|it| {
                !it.has_ended() && it.kind() != Kind::Member && self.own.has_seen(it.dot())
            });
            if held.is_none() && !gone.is_empty() {
                let turn = self.at.recovery.scanning.acquire().await;
                held = Some((self.dots_held().await?, turn));
            }
            gone.retain(|it| held.as_ref().is_some_and(|(held, _)| !held.contains(&it.dot())));
            by_lock(&gone, |gone| self.replace(gone)).await?;
            next = page.next;
        }
        Ok(())
    }

    async fn dots_held(&self) -> Result<HashSet<Dot>> {
        let (mut next, mut held) = (Some(Vec::new()), HashSet::new());
        while let Some(after) = next {
            let page;
            (page, next) = self.copy.page(self.at.bucket, &[], &after, PAGE).await?;
            held.extend(page.iter().map(Change::dot));
        }
        Ok(held)
    }

    /// A thing that the copy has in a later version is replaced in one step, and never absent.
    async fn replace(&self, gone: &[Change]) -> Result<()> {
        let mut changes = Vec::new();
        for old in gone {
            let later = self.copy.get(self.at.bucket, old.key()).await?;
            changes.extend(later.filter(|later| !self.theirs.has_seen(later.dot())));
        }
        let merge = Merge { term: self.term, gone, changes: &changes };
        self.at.send(merge, &[gone, &changes].concat()).await
    }

    /// Redis takes each thing of these kinds that it has not seen.
    async fn offer(&self, kinds: &[Kind]) -> Result<()> {
        for kind in kinds {
            let mut next = Some(Vec::new());
            while let Some(after) = next {
                let mut page;
                (page, next) = self.copy.page(self.at.bucket, &[*kind as u8], &after, PAGE).await?;
                page.retain(|it| {
                    !self.theirs.has_seen(it.dot()) && it.dot().epoch != self.at.epoch
                });
                let merge =
                    |changes| self.at.send(Merge { term: self.term, gone: &[], changes }, changes);
                by_lock(&page, merge).await?;
            }
        }
        Ok(())
    }
}
