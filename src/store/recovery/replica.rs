//! How far this server's copy of a bucket has come, and which part of the log it may take next.

use std::collections::VecDeque;

use crate::store::protocol::{Cursor, Dot, Epoch, Segment, Vector};

/// How many published segments are queued while the log is being read.
const MOST_WAITING: usize = 256;

#[derive(Default)]
pub struct Replica {
    seen: Vector,
    /// The position at which the copy last reached the end of this epoch's log.
    cursor: Option<Cursor>,
    /// The log is known to reach this far.
    end: u64,
    /// This is a queue while the log is being read, so that nothing is applied out of order.
    waiting: Option<VecDeque<Segment>>,
    /// The log has a different entry from the one that was read at the same position.
    pub has_diverged: bool,
}

impl Replica {
    pub fn new(seen: Vector, cursor: Option<Cursor>) -> Self {
        Self { seen, cursor, ..Self::default() }
    }

    pub fn seen(&self) -> &Vector {
        &self.seen
    }

    pub fn cursor(&self) -> Option<Cursor> {
        self.cursor
    }

    pub fn enter_epoch(&mut self) {
        (self.cursor, self.end, self.has_diverged) = (None, 0, false);
    }

    pub fn is_caught_up(&self) -> bool {
        self.cursor.is_some_and(|cursor| cursor.position >= self.end)
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn hear_of(&mut self, position: u64) {
        self.end = self.end.max(position);
    }

    /// Takes in the log's end as a heartbeat found it. If the copy has another tag at that
    /// position, the log must be read again.
    pub fn hear_of_end(&mut self, end: Cursor) {
        let differs = self.cursor.is_some_and(|own| own.position == end.position && own != end);
        self.hear_of(end.position + u64::from(differs));
    }

    /// Gives the segment back if it is the very next one. Otherwise the log must be read.
    pub fn admit(&mut self, segment: Segment) -> Option<Segment> {
        self.hear_of_end(segment.to);
        if let Some(waiting) = &mut self.waiting {
            waiting.extend((waiting.len() < MOST_WAITING).then_some(segment));
            return None;
        }
        let is_unbroken =
            segment.to.position - segment.from.position == segment.changes.len() as u64;
        (is_unbroken && self.cursor == Some(segment.from)).then_some(segment)
    }

    pub fn hold(&mut self) {
        self.waiting.get_or_insert_default();
    }

    /// Returns the segments that came meanwhile.
    pub fn release(&mut self) -> VecDeque<Segment> {
        self.waiting.take().unwrap_or_default()
    }

    /// Call this only at the log's end. The log has just each thing's latest change, so having read
    /// a part of it proves nothing.
    pub fn advance(&mut self, epoch: Epoch, cursor: Cursor) {
        self.seen.see(Dot { epoch, position: cursor.position });
        self.cursor = Some(cursor);
    }

    /// Adds an earlier epoch's dot to the vector. Call it only once the whole log has been merged.
    pub fn see(&mut self, dot: Dot) {
        self.seen.see(dot);
    }
}
