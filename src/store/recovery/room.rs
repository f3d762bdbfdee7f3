//! The bounds on what this server remembers, and what its disk says of what it keeps only in memory.

use std::sync::atomic::Ordering::Relaxed;

use super::{Recovery, bucket::Bucket};
use crate::{
    domain::Name,
    store::{
        error::NoRoom,
        protocol::{Change, Kind},
    },
};

/// The disk's bound on short leases is raised by this much extra, so that few replies have to wait
/// for a write.
const STEP_MS: u64 = 1_000;

impl Recovery {
    /// Keeps the count of short leases true across a change of a bucket.
    pub(super) fn counting<T>(
        &self,
        state: &mut Bucket,
        change: impl FnOnce(&mut Bucket) -> T,
    ) -> T {
        let before = state.journal.len();
        let result = change(state);
        self.short_leases.fetch_add(state.journal.len().wrapping_sub(before), Relaxed);
        result
    }

    pub fn is_lasting(&self, length_ms: u64) -> bool {
        self.copy.is_some() && u128::from(length_ms) > self.options.grace.as_millis()
    }

    pub fn has_short_lease(&self, bucket: usize, name: &Name) -> bool {
        !self.bucket(bucket).journal.leases(&Change::prefix(Kind::Lease, name), &[], 1).is_empty()
    }

    pub fn no_room_for_short(&self) -> Option<NoRoom> {
        let most = self.options.max_remembered;
        (self.copy.is_some() && self.short_leases.load(Relaxed) >= most)
            .then_some(NoRoom::Count(most))
    }

    pub fn no_room_for_lasting(&self) -> Option<NoRoom> {
        let (copy, most) = (self.copy.as_ref()?, self.options.max_remembered);
        copy.no_room().or((copy.count().0 >= most).then_some(NoRoom::Count(most)))
    }

    /// Like `no_room_for_lasting`, but it first counts exactly if the copy is near its bound.
    pub async fn check_room_for_lasting(&self) -> Option<NoRoom> {
        let copy = self.copy.as_ref()?;
        let (counted, maybe_more) = copy.count();
        if counted + maybe_more >= self.options.max_remembered {
            let _ = Box::pin(copy.merge()).await;
        }
        self.no_room_for_lasting()
    }

    /// Notes on disk that this process has started. From then on, a start that follows no clean
    /// stop is known to follow a crash of this process.
    pub(super) async fn note_start(&self) {
        let Some(copy) = &self.copy else { return };
        copy.change_server(|server| server.is_clean = false);
        (0..self.buckets.len()).for_each(|bucket| copy.save(bucket, &self.bucket(bucket).saved()));
        while copy.synced(copy.demand()).await.is_err() {
            tokio::time::sleep(crate::store::protocol::timing::HEARTBEAT).await;
        }
    }

    /// The embedded store has no other server that could wait out the grace, so its disk says how
    /// long its short leases may last. This raises that bound, and returns the write that a reply
    /// must wait for.
    pub(super) fn raise_short_for(&self, left: u64) -> Option<u64> {
        let (copy, (noted, ticket)) = (self.copy.as_ref()?, &mut *self.short_for.lock().unwrap());
        if left + STEP_MS / 2 > *noted {
            *noted = left + STEP_MS;
            copy.change_server(|server| server.short_for = *noted);
            *ticket = copy.demand();
        } else if copy.no_room().is_some() || copy.failure().is_some() {
            *ticket = copy.demand();
        }
        Some(*ticket)
    }

    /// Lowers that bound again, so that a server which crashes while idle can grant at once when it
    /// restarts.
    pub(super) fn lower_short_for(&self) {
        let has_forgotten = self.process.forgotten_for().is_some();
        let Some(copy) = self.copy.as_ref().filter(|_| !has_forgotten) else { return };
        let (noted, _) = &mut *self.short_for.lock().unwrap();
        if *noted > 0 && self.short_leases.load(Relaxed) == 0 {
            *noted = 0;
            copy.change_server(|server| server.short_for = 0);
            copy.demand();
        }
    }
}
