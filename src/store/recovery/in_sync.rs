//! What this server knows of the servers that are in sync in a bucket.

use tokio::time::Instant;

use super::membership::ids;
use crate::store::protocol::{MAX_IN_SYNC, Rule};

#[derive(Default)]
pub struct InSync {
    ids: String,
    /// The position at which the set or Redis's vector last changed. Every reply waits for that
    /// position too.
    barrier: u64,
    /// How far each server's disk has this epoch's log.
    confirmed: Vec<(String, u64)>,
    /// When this server was last dropped, and whether it has ever been in the set.
    pub dropped_at: Option<Instant>,
    pub has_joined: bool,
}

impl InSync {
    pub fn enter_epoch(&mut self) {
        *self = Self { has_joined: self.has_joined, ..Self::default() };
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        ids(&self.ids)
    }

    pub fn has(&self, id: &str) -> bool {
        self.ids().any(|member| member == id)
    }

    pub fn is_full_without(&self, id: &str) -> bool {
        self.ids().filter(|member| *member != id).count() >= MAX_IN_SYNC
    }

    pub fn barrier(&self) -> u64 {
        self.barrier
    }

    /// Takes in the set as it was at a barrier. True if that is news. `own` is this server.
    pub fn update(&mut self, barrier: u64, members: &str, own: &str) -> bool {
        if barrier <= self.barrier {
            return false;
        }
        let was_in = self.has(own);
        (self.barrier, self.ids) = (barrier, members.into());
        self.confirmed.retain(|(id, _)| ids(members).any(|member| member == id));
        self.has_joined |= self.has(own);
        if was_in && !self.has(own) {
            self.dropped_at = Some(Instant::now());
        }
        true
    }

    pub fn confirm(&mut self, id: &str, position: u64) {
        match self.confirmed.iter_mut().find(|(known, _)| known == id) {
            Some((_, reached)) => *reached = position.max(*reached),
            None => self.confirmed.push((id.into(), position)),
        }
    }

    /// The servers whose disks may still lack a position.
    pub fn laggards(&self, position: u64) -> impl Iterator<Item = &str> {
        let wanted = position.max(self.barrier);
        self.ids()
            .filter(move |id| !self.confirmed.iter().any(|(it, at)| it == id && *at >= wanted))
    }

    /// Whether what is logged up to a position may be reported.
    pub fn has_confirmed(&self, position: u64) -> bool {
        let lagging = self.laggards(position).count();
        lagging < self.ids().count() && (lagging == 0 || !Rule::WaitForAllInSync.holds())
    }
}
