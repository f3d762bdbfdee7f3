//! What the state folder keeps of a bucket, beside its copy. It is stored format.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{clock::Kept, membership::ids};
use crate::store::protocol::{Cursor, Dot, Epoch, Vector};

/// A crash loop adds one former process each time. Only the last few can have been in sync.
const MOST_FORMERS: usize = 1_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// This is 0 during a recovery.
    pub epoch: Epoch,
    /// The highest fence.
    pub high: u64,
    /// The store's ID, when it was begun, and when this folder last served it, by the wall clock.
    pub origin: Option<u64>,
    pub born: u64,
    pub ran_at: u64,
    /// The members, and the fence and the time at which this server last knew that there were no
    /// others.
    pub names: String,
    pub names_at: u64,
    pub heard_at: u64,
    /// The last process on this folder that was a member, unless it has left.
    pub member: Option<String>,
    /// The processes on this folder that may be listed as in sync.
    pub formers: String,
    pub clock: Kept,
    /// Short leases that could not be handed over. They count only after a clean stop.
    pub journal: Vec<ByteBuf>,
    /// These two have rows of their own.
    #[serde(skip)]
    pub seen: Vector,
    #[serde(skip)]
    pub cursor: Option<Cursor>,
}

impl Saved {
    pub fn high_if_used(&self) -> u64 {
        self.origin.map_or(0, |_| self.high)
    }

    pub fn note_seen(&mut self, dot: Dot, tag: u64) {
        self.seen.see(dot);
        if dot.epoch == self.epoch && tag > 0 {
            self.cursor = Some(Cursor { position: dot.position, tag });
        }
    }

    pub fn answer_for(&mut self, process: &str) {
        let excess = ids(&self.formers).count().saturating_sub(MOST_FORMERS);
        let kept = ids(&self.formers).skip(excess).chain([process]);
        self.formers = kept.flat_map(|id| [id, ","]).collect();
    }
}
