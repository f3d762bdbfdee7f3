//! What this server knows of a bucket's clock, by its own monotonic one.

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::store::protocol::{
    Bounds, ReadClock, Reading, Rule,
    timing::{HEARTBEAT, SILENCE, SLACK, ms},
};

/// When a reply came.
#[derive(Clone, Copy)]
pub struct Exchange {
    pub sent: Instant,
    pub received: Instant,
    /// This host's clock then.
    pub wall: i64,
}

/// The store's clock and a host's at one moment. Across a restart, nothing else remains.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Anchor {
    store: i64,
    wall: i64,
    offset: i64,
}

impl Anchor {
    /// The store's clock when the host's shows `wall`.
    fn advanced_to(self, wall: i64) -> i64 {
        self.store + (wall - self.wall).max(0)
    }
}

/// What a server's own timekeeping is worth against another's.
#[derive(Clone, Copy, PartialEq)]
pub enum Authority {
    /// It knows no time but what it has read from a Redis that may have been wiped.
    None,
    /// It has a past in this store, but has not served since it started.
    Remembered,
    Senior,
}

#[derive(Default)]
pub struct Clock {
    bounds: Option<Bounds>,
    pub anchor: Anchor,
    /// As the last reading had them.
    shown: i64,
    vouched: i64,
    epoch: u64,
    version: u64,
    /// Redis has no anchor for a server that comes with none.
    pub is_unanchored: bool,
    /// Since when the store's clock has been out of bounds, and what would set it right.
    wrong: Option<(Instant, i64)>,
    /// The offset, and the epoch and version of the list of members, when it was last within bounds.
    agreed_offset: i64,
    agreed_list: (u64, u64),
    /// It is behind, but others may have granted by it, so it must not be set forward.
    pub defers: bool,
}

impl Clock {
    pub fn after(anchor: Anchor) -> Self {
        Self { anchor, vouched: anchor.store, agreed_offset: anchor.offset, ..Self::default() }
    }

    pub fn bounds(&self) -> Option<Bounds> {
        self.bounds
    }

    pub fn is_in_doubt(&self) -> bool {
        self.wrong.is_some()
    }

    pub fn offset(&self) -> i64 {
        self.anchor.offset
    }

    /// A server that has not kept time for itself first gives one that has a chance to speak.
    pub fn next_reading(&self, now: Instant, authority: Authority) -> ReadClock {
        let is_sure = authority == Authority::Senior && !self.defers;
        let due = self.wrong.filter(|(since, _)| is_sure || now >= *since + SILENCE);
        ReadClock {
            offset: self.offset(),
            shown: self.shown,
            version: self.version,
            correction: due.map(|(_, by)| by),
        }
    }

    /// False if Redis's clock has stepped, and the store's must be corrected.
    pub fn observe(&mut self, reading: Reading, at: Exchange, authority: Authority) -> bool {
        let trip = (at.received - at.sent).as_millis() as i64;
        let read =
            Bounds { when: at.received, earliest: reading.shown, latest: reading.shown + trip + 2 };
        // Since the doubt arose, another server has vouched for this very clock, or corrected it.
        let is_vouched = self.wrong.is_some()
            && reading.vouched > self.vouched
            && read.earliest <= reading.vouched + ms(HEARTBEAT);
        let is_same_epoch = reading.epoch > 0 && reading.epoch == self.epoch;
        let own = [0, self.wrong.map_or(0, |(_, by)| by)].map(|by| self.offset() + by);
        let was_set = !own.contains(&reading.offset);
        if was_set && authority == Authority::None {
            *self = Self::default();
        }
        // A snapshot can have a later vouch, by a clock that has since been given up.
        let is_credible = is_same_epoch && reading.vouched != self.vouched
            || reading.vouched <= self.anchor.advanced_to(at.wall) + ms(SILENCE);
        let bounds = self.bounds.map(|bounds| bounds.at(at.received));
        // A correction loses up to a round trip. If that were corrected too, there would be no end.
        let slack = if reading.offset == self.agreed_offset && Rule::CorrectASmallStepBack.holds() {
            0
        } else {
            ms(SLACK)
        };
        let is_behind = |expected: Bounds| read.latest + slack < expected.earliest;
        let agrees = |expected: Bounds| read.earliest <= expected.latest && !is_behind(expected);
        self.defers = bounds.is_some_and(is_behind) && self.others_went_on(reading);
        let has_waited = self.wrong.is_some_and(|(since, _)| at.received >= since + SILENCE);
        let expected = match bounds {
            _ if !Rule::CorrectTheClock.holds() => read,
            None => self.first_guess(reading, read, at.wall, is_credible),
            // Its monotonic clock has stood still, as it does while a machine is suspended.
            Some(own) if is_credible && reading.vouched > own.latest + ms(SLACK) => {
                let has_stepped_since = read.earliest > reading.vouched + ms(SILENCE);
                let vouched = Bounds { earliest: reading.vouched, latest: reading.vouched, ..read };
                self.bounds = has_stepped_since.then_some(vouched).or(self.bounds);
                if has_stepped_since { vouched } else { read }
            }
            Some(_)
                if self.defers && (is_vouched || has_waited && read.latest >= reading.vouched) =>
            {
                read
            }
            Some(own) if authority != Authority::Senior && !agrees(own) => {
                let is_in_use = reading.epoch > 0 && reading.vouched > 0;
                let is_set_back = was_set && is_in_use && read.latest < own.earliest;
                let floor = reading.vouched.min(own.earliest);
                if !(is_vouched || is_set_back) {
                    own
                } else if read.latest + ms(SLACK) < floor {
                    // Redis's clock has stepped back since then.
                    *self.bounds.insert(Bounds { earliest: floor, latest: floor + 1, ..read })
                } else {
                    read
                }
            }
            Some(own) => own,
        };
        (self.vouched, self.epoch, self.version) =
            (reading.vouched, reading.epoch, reading.version);
        (self.anchor.offset, self.shown) = (reading.offset, reading.shown);
        self.is_unanchored = reading.vouched == 0;
        if !agrees(expected) {
            // Of the corrections that fit, this one leaves the clock lowest, which ends no lease early.
            let since = self.wrong.map_or(at.received, |(since, _)| since);
            let right =
                if self.defers { reading.vouched.max(read.latest) } else { expected.earliest };
            self.wrong = Some((since, right - read.latest));
            self.bounds = Some(self.bounds.unwrap_or(expected));
            return false;
        }
        // Every server follows a correction, since none can act under the old offset.
        let is_corrected = reading.offset != self.agreed_offset;
        let earliest = read.earliest.max(if is_corrected { 0 } else { expected.earliest });
        let latest = read.latest.min(expected.latest).max(earliest + 1);
        let bounds = Bounds { earliest, latest, ..read };
        (self.bounds, self.wrong) = (Some(bounds), None);
        (self.agreed_offset, self.agreed_list) = (reading.offset, (reading.epoch, reading.version));
        (self.anchor.store, self.anchor.wall) = (bounds.earliest, at.wall);
        true
    }

    /// Whether another server may have granted by the clock since this one last agreed with it.
    fn others_went_on(&self, reading: Reading) -> bool {
        let unseen = if reading.offset == self.agreed_offset { ms(SILENCE) } else { 0 };
        // One that has started, deferred or corrected it took it as it then was. A new epoch would
        // have paused that one.
        let (epoch, version) = self.agreed_list;
        let was_taken = epoch > 0
            && reading.epoch == epoch
            && (reading.version > version || reading.offset != self.agreed_offset)
            && Rule::DeferToAStartedServer.holds();
        was_taken || reading.vouched > self.anchor.store + unseen
    }

    /// As much time has passed since the latest anchor as the lesser of the two clocks says.
    fn first_guess(&self, reading: Reading, read: Bounds, wall: i64, is_credible: bool) -> Bounds {
        let stored =
            Anchor { store: reading.vouched, wall: reading.vouched - reading.skew, offset: 0 };
        let is_later = self.anchor.store == 0 || is_credible && stored.store > self.anchor.store;
        let latest = if is_later { stored } else { self.anchor };
        let (then, mut by_this_host) = (latest.store, latest.advanced_to(wall));
        if self.anchor.store > 0 {
            // The stored anchor may be from a host whose clock is behind this one's.
            by_this_host = by_this_host.min(self.anchor.advanced_to(wall).max(then));
        }
        let at = |time| Bounds { when: read.when, earliest: time, latest: time + 1 };
        let has_kept_pace = (self.anchor.advanced_to(wall) - read.earliest).abs() <= ms(SLACK);
        if then == 0 || has_kept_pace && read.latest >= then {
            read
        } else if read.earliest > by_this_host + ms(SLACK) {
            at(by_this_host)
        } else if read.latest + ms(SLACK) < then {
            at(then)
        } else {
            read
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const START: i64 = 1_800_000_000_000;

    /// A server that agreed with the clock at `START`, and reads it again `later` ms on.
    fn correction(authority: Authority, later: u64, reading: Reading) -> Option<i64> {
        let (mut clock, began) = (Clock::default(), Instant::now());
        let at = |ms| {
            let now = began + Duration::from_millis(ms);
            Exchange { sent: now, received: now, wall: START + ms as i64 }
        };
        assert!(clock.observe(shows(0, 0, 0), at(0), authority));
        clock.observe(reading, at(later), authority);
        let (later, shown) = (later + 2_000, reading.shown + 2_000);
        let agrees = clock.observe(Reading { shown, ..reading }, at(later), authority);
        clock.next_reading(at(later).received, authority).correction.filter(|_| !agrees)
    }

    fn shows(time: i64, offset: i64, vouched: i64) -> Reading {
        Reading {
            shown: START + time,
            offset,
            vouched: START + vouched,
            skew: 0,
            epoch: 0,
            version: 0,
        }
    }

    #[test]
    fn a_clock_is_set_forward_only_if_nobody_may_have_granted_by_it() {
        let stepped_back = correction(Authority::Senior, 1_000, shows(-9_000, 0, 500));
        assert!(stepped_back.is_some_and(|by| (9_900..=10_000).contains(&by)), "{stepped_back:?}");
        // Others went on a second behind while this server was cut off.
        assert_eq!(correction(Authority::Senior, 12_000, shows(11_000, -1_000, 10_900)), None);
        // A new server had read a wiped Redis, whose clock the others then set back by a day.
        let day = 86_400_000;
        assert_eq!(correction(Authority::None, 1_000, shows(-day, -day, -day - 900)), None);
    }

    #[test]
    fn a_slow_reading_does_not_lower_the_bounds() {
        let (mut clock, now) = (Clock::default(), Instant::now());
        let at = |ms| Exchange { sent: now, received: now + Duration::from_millis(ms), wall: 0 };
        assert!(clock.observe(shows(0, 0, 0), at(0), Authority::Senior));
        assert!(clock.observe(shows(20, 0, 0), at(300), Authority::Senior));
        assert!(clock.bounds().unwrap().earliest >= START + 295);
    }

    #[test]
    fn a_step_back_is_not_taken_for_another_servers_correction() {
        let reading = Reading { epoch: 1, ..shows(-90_000, -1_800, -3_000) };
        let by = correction(Authority::Remembered, 1_000, reading);
        assert!(by.is_some_and(|by| (86_900..=87_000).contains(&by)), "{by:?}");
    }

    #[test]
    fn another_hosts_slow_clock_does_not_hide_a_step_from_a_restarted_server() {
        let (mut clock, now) =
            (Clock::after(Anchor { store: START, wall: START, offset: 0 }), Instant::now());
        let reading = Reading { skew: 3_600_000, ..shows(74_000, 0, 1_500) };
        let at = Exchange { sent: now, received: now, wall: START + 5_000 };
        assert!(!clock.observe(reading, at, Authority::Remembered));
        assert_eq!(clock.bounds().unwrap().earliest, START + 5_000);
    }

    #[test]
    fn another_hosts_fast_clock_is_not_taken_for_a_step() {
        let (mut clock, now) =
            (Clock::after(Anchor { store: START, wall: START, offset: 0 }), Instant::now());
        let reading = Reading { skew: -3_600_000, ..shows(5_000, 0, 1_500) };
        let at = Exchange { sent: now, received: now, wall: START + 5_000 };
        assert!(clock.observe(reading, at, Authority::Remembered));
    }

    #[test]
    fn a_snapshot_does_not_bring_back_a_later_clock() {
        let by = correction(Authority::Senior, 1_000, shows(90_000, 80_000, 89_500));
        assert!(by.is_some_and(|by| (-89_100..=-89_000).contains(&by)), "{by:?}");
    }
}
