//! What this server remembers of one bucket in memory alone: the short leases that it has reported,
//! and their recent endings.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeSet, VecDeque},
    ops::Bound,
};

use crate::store::protocol::{Change, Reach};

/// How many endings made through this server are kept in each bucket. That makes about 100,000 in
/// all.
const ENDINGS: usize = 800;

struct ByKey(Change);

impl Borrow<[u8]> for ByKey {
    fn borrow(&self) -> &[u8] {
        self.0.key()
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for ByKey {}

#[derive(Default)]
pub struct Journal {
    leases: BTreeSet<ByKey>,
    soonest_end: u64,
    /// The endings that were made through this server.
    own_endings: VecDeque<Change>,
    /// How many of its own endings did not fit.
    pub forgotten: u64,
}

impl Journal {
    pub fn len(&self) -> usize {
        self.leases.len()
    }

    /// Takes in a change of a lease that this server made.
    pub fn note(&mut self, change: &Change) {
        if change.has_ended() && change.reach() != Reach::Disk {
            self.leases.remove(change.key());
            if self.own_endings.len() == ENDINGS {
                self.own_endings.pop_front();
                self.forgotten += 1;
            }
            self.own_endings.push_back(change.clone());
        } else if change.reach() == Reach::Journal {
            self.soonest_end = self.soonest_end.min(change.ends());
            self.leases.replace(ByKey(change.clone()));
        } else {
            self.supersede(change);
        }
    }

    /// Takes in an entry of the log.
    pub fn supersede(&mut self, logged: &Change) {
        let own = self.leases.get(logged.key());
        if own.is_some_and(|own| logged.has_ended() || logged.ends() >= own.0.ends()) {
            self.leases.remove(logged.key());
        }
    }

    /// Drops what has expired. A member that has been `away` for that long may give a lease back
    /// the time that it had left, so the lease's ending is kept for that much longer.
    pub fn drop_expired(&mut self, now: u64, away: u64) {
        while self.own_endings.pop_front_if(|ending| ending.ends() + away <= now).is_some() {}
        if self.soonest_end <= now {
            self.leases.retain(|lease| lease.0.ends() > now);
            self.soonest_end =
                self.leases.iter().map(|lease| lease.0.ends()).min().unwrap_or(u64::MAX);
        }
    }

    /// Some of the leases whose keys start with `prefix` and follow `after`.
    pub fn leases(&self, prefix: &[u8], after: &[u8], count: usize) -> Vec<Change> {
        let from = Bound::Excluded(after.max(prefix));
        let leases = self.leases.range::<[u8], _>((from, Bound::Unbounded)).map(|lease| &lease.0);
        leases.take_while(|lease| lease.key().starts_with(prefix)).take(count).cloned().collect()
    }

    pub fn own_endings(&self) -> impl Iterator<Item = &Change> {
        self.own_endings.iter()
    }

    /// Moves every end onto a clock that is `by` milliseconds ahead.
    pub fn shift(&mut self, by: i64) {
        self.leases = self.leases.iter().map(|lease| ByKey(lease.0.shifted(by))).collect();
        self.own_endings.iter_mut().for_each(|ending| *ending = ending.shifted(by));
        self.soonest_end = 0;
    }

    pub fn forget_leases(&mut self) {
        self.leases.clear();
    }
}
