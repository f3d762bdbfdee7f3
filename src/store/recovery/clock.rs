//! This server's count of a bucket's clock. `lua/lib/clock.lua` is the other half.

use serde::{Deserialize, Serialize};

use crate::store::protocol::{
    Count, ReadClock, Reading, Rule, Tick,
    timing::{SLACK, ms},
};

/// When a call was sent, and when its reply came.
#[derive(Clone, Copy)]
pub struct Trip {
    pub sent: Tick,
    pub received: Tick,
}

/// What the state folder keeps of the clock. It is stored format.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Kept {
    /// The last agreed time that this server read in its epoch. Its copy is as of then.
    pub agreed: u64,
    pub offset: i64,
    pub lost: u64,
    /// How far the store's clock is ahead of the one by which the copy's rows end.
    pub shift: i64,
}

#[derive(Default)]
pub struct Clock {
    pub kept: Kept,
    count: Option<Count>,
    is_ahead: bool,
    /// Whether nobody has set the clock since `kept.agreed` was read, and it has kept pace with the
    /// count.
    is_unbroken: bool,
    /// The reading that came with `kept.agreed`, and when it came.
    agreed_at: Option<(Reading, Tick)>,
    /// The lowest offset under which anything in the copy has been timed since then.
    lowest_offset: i64,
}

impl Clock {
    pub fn after(kept: Kept) -> Self {
        Self { kept, ..Self::default() }
    }

    /// Returns None until the clock has been read, and while it must be set back.
    pub fn count(&self) -> Option<Count> {
        self.count.filter(|_| !self.is_ahead)
    }

    pub fn next_reading(&self, now: Tick) -> ReadClock {
        let Kept { agreed, offset, lost, .. } = self.kept;
        let (agreed, latest) =
            ((agreed > 0).then_some(agreed), self.count.map(|it| it.latest(now)));
        ReadClock { offset, lost, agreed, latest, sets_back: self.count().is_none() }
    }

    /// Takes in a reading. False if the clock is ahead of the count, and so must be set back:
    /// either Redis's clock has jumped, or this machine was suspended.
    pub fn observe(&mut self, reading: Reading, trip: Trip, was_set_back: bool) -> bool {
        let unheard =
            reading.lost.saturating_sub(self.kept.lost) * u64::from(Rule::HeedLostTime.holds());
        let read = Count { time: reading.time, at: trip.sent };
        let count = match self.count.filter(|_| !was_set_back) {
            Some(own) => {
                let own = Count { time: own.time.saturating_sub(unheard), ..own };
                let is_tighter = read.time < own.latest(read.at);
                if is_tighter || !Rule::KeepTheTighterCount.holds() { read } else { own }
            }
            // After a slow trip, a count that is too low is safer than one that is too high.
            None => {
                Count { at: trip.sent + (trip.received - trip.sent).saturating_sub(SLACK), ..read }
            }
        };
        self.is_ahead = reading.time > count.latest(trip.received) + ms(SLACK) as u64;
        self.is_unbroken &= !self.is_ahead && reading.offset == self.kept.offset;
        (self.count, self.kept.offset, self.kept.lost) =
            (Some(count), reading.offset, reading.lost);
        !self.is_ahead
    }

    /// Call this when the copy takes in a change that was timed under this offset.
    pub fn note_offset(&mut self, offset: i64) {
        self.is_unbroken &= offset == self.kept.offset;
        self.lowest_offset = self.lowest_offset.min(offset);
    }

    /// Call this when the copy is timed by this epoch's clock, and that clock has reached this
    /// time.
    pub fn note_agreed(&mut self, agreed: u64, reading: Reading, trip: Trip) {
        (self.kept.agreed, self.is_unbroken) = (agreed, !self.is_ahead);
        (self.agreed_at, self.lowest_offset) = (Some((reading, trip.received)), reading.offset);
    }

    /// Returns how far the copy's ends must move. A new epoch's clock may have been set by a server
    /// that counted differently. So unless it is plainly the same clock, each thing gets the time
    /// that it had left at the last agreed time, less what both Redis's own clock and the monotonic
    /// one say has passed since.
    pub fn enter_epoch(&mut self, reading: Reading, trip: Trip) -> i64 {
        let passed = self.agreed_at.map_or(0, |(then, at)| {
            // What began after the clock was set back has not been running for that time.
            let set_back = then.offset - self.lowest_offset;
            ((reading.wall() - then.wall()).min(ms(trip.sent - at)) - set_back).max(0)
        });
        let has_gone_on = self.is_unbroken && reading.time >= self.kept.agreed;
        let is_same = has_gone_on || self.kept.agreed == 0 || !Rule::ShiftRestoredEnds.holds();
        let by = if is_same { 0 } else { reading.time as i64 - self.kept.agreed as i64 - passed };
        self.kept.shift += by;
        by
    }
}
