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

/// The clock by which the copy and the journal are timed, as it ran at the last heartbeat. It is
/// kept apart because a loss replaces the bucket's clock.
#[derive(Clone, Copy)]
struct LastKnown {
    offset: i64,
    count: Count,
}

#[derive(Default)]
pub struct Clock {
    pub kept: Kept,
    count: Option<Count>,
    is_ahead: bool,
    /// Whether nobody has set the clock since `kept.agreed` was read, and it has kept pace with the
    /// count.
    is_unbroken: bool,
    last_known: Option<LastKnown>,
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
        if let Some(known) = self.last_known.as_mut().filter(|known| offset < known.offset) {
            // The clock has been set back, and the count goes back with it.
            known.count.time = known.count.time.saturating_add_signed(offset - known.offset);
            known.offset = offset;
        }
    }

    /// Call this when the copy is timed by this epoch's clock, and that clock has reached this
    /// time.
    pub fn note_agreed(&mut self, agreed: u64) {
        (self.kept.agreed, self.is_unbroken) = (agreed, !self.is_ahead);
        self.last_known = self.count.map(|count| LastKnown { offset: self.kept.offset, count });
    }

    /// Returns how far the copy's ends must move. A new epoch's clock may have been set by a server
    /// that counted differently. So unless it is plainly the same clock, each thing gets the time
    /// that it would have left if the old clock had run on. As in `Clock.advance`, that clock has
    /// reached the time that both Redis and the count say it has.
    pub fn enter_epoch(&mut self, reading: Reading, trip: Trip) -> i64 {
        let reached = self.last_known.map_or(0, |LastKnown { offset, count }| {
            (reading.wall() + offset).min(count.latest(trip.sent) as i64)
        });
        let has_gone_on = self.is_unbroken && reading.time >= self.kept.agreed;
        let is_same = has_gone_on || self.kept.agreed == 0 || !Rule::ShiftRestoredEnds.holds();
        let by =
            if is_same { 0 } else { reading.time as i64 - reached.max(self.kept.agreed as i64) };
        self.kept.shift += by;
        by
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::store::protocol::Monotonic;

    const WALL: i64 = 1_800_000_000_000;

    /// A server hears from Redis twice, the second time slowly. Another server then sets the clock
    /// back by 600 ms. After 9 s comes a new epoch, and this returns what the old clock is taken to
    /// have reached by then.
    fn reached(step: i64) -> i64 {
        let (start, mut clock) = (Monotonic::default().now(), Clock::default());
        let trip = |sent, received| {
            let [sent, received] = [sent, received].map(|ms| start + Duration::from_millis(ms));
            Trip { sent, received }
        };
        let reading = |time| Reading { time: (WALL + time) as u64, offset: 0, lost: 0 };
        clock.observe(reading(0), trip(0, 0), true);
        clock.observe(reading(1_300), trip(1_000, 1_800), false);
        clock.note_agreed(WALL as u64 + 1_000);
        clock.note_offset(-600);
        let by = clock.enter_epoch(reading(9_000 + step), trip(9_000, 9_000));
        9_000 + step - by
    }

    #[test]
    fn a_slow_heartbeat_gives_no_lease_time_back_after_a_loss() {
        assert_eq!(reached(0), 8_400);
    }

    #[test]
    fn a_step_of_redis_at_a_loss_takes_no_time_from_a_lease() {
        let allowed_for_drift = 10;
        assert_eq!(reached(3_600_000), 8_400 + allowed_for_drift);
        assert_eq!(reached(-3_600_000), 1_000);
    }
}
