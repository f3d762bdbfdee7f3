//! Where this server stands in one bucket, as a state machine with no I/O. The driver asks it what
//! to send and what work to do, and tells it what came of that. `docs/safety.md` gives the argument.
//!
//! ```text
//! Starting ──> Restoring ──> CheckedIn ──> Serving ──> Left
//!     │            ^─────────────┴────────────┤  a loss
//!     └───────────────────────────────────────┘  no pause
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::Instant;

use super::{
    RecoveryOptions,
    clock::{Anchor, Authority, Clock, Exchange},
    journal::Journal,
    membership::{Membership, NEWCOMER, Standing},
    progress::Progress,
};
use crate::store::{
    error::StoreError,
    protocol::{
        Beat, Cause, Change, CheckIn, Heartbeat, Listed, Paused, ReadClock, Reading, Rule, Stamp,
        timing::{FENCE_STEP, FRESH, HEARTBEAT, SAVE_EVERY, ms},
    },
};

pub enum Phase {
    /// It is in no epoch yet.
    Starting,
    /// Redis may have lost writes, and this server has more to give back.
    Restoring(BucketPause, Restored),
    /// It has, and waits for the others.
    CheckedIn(BucketPause),
    /// Some if it has missed the last recovery, and has yet to offer what only it had.
    Serving(Option<Work>),
    Left,
}

pub struct BucketPause {
    pub told: Paused,
    pub ends: Instant,
    quiet_until: Instant,
    since: Instant,
}

/// Which steps of restoring are done, in their order.
#[derive(Default)]
pub struct Restored {
    /// Redis has another store's data. This server's copy is added to it, and ends nothing there.
    is_foreign: bool,
    journal: bool,
    migrated: bool,
    donated: Option<u64>,
    rest: bool,
}

/// What is done between heartbeats.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    /// Restore the short leases from this position on.
    Journal { survived: u64, empty: bool },
    /// Log what format 1 stored.
    Migrate,
    /// Make Redis agree with this server's copy up to `position`.
    Donate { term: u64, complete: u64, position: u64 },
    /// Restore what the copy has beyond the donor's.
    Rest { complete: u64 },
    /// Offer what the copy has beyond this position, to a recovery that has ended.
    Late { recovered: u64 },
    /// Read the log.
    Follow { afresh: bool },
}

/// How far Redis has been checked against what this server knows.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Check {
    /// No operation runs until the clock has been read, and the server has checked in.
    NeedsClock,
    NeedsCheckIn,
    /// Operations run, but the list of members has changed.
    Stale,
    Done,
}

pub enum Call<'a> {
    ReadClock(ReadClock),
    /// With how many replicas should confirm it.
    CheckIn(CheckIn<'a>, usize),
    Heartbeat(Heartbeat),
}

pub enum Event {
    Clock(Reading),
    /// With what the check-in said and got.
    Listed {
        reply: Box<Listed>,
        nonce: u64,
        restored: bool,
        confirmed: bool,
    },
    Beat(Beat),
    ListChanged,
    Unchecked,
}

/// What the driver must do about an event.
#[derive(Default)]
pub struct Actions {
    pub call_again: bool,
    pub report_loss: Option<Cause>,
    pub tell_others: bool,
    pub wake_waiters: bool,
    pub save: bool,
}

/// Why an operation cannot run yet.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hold {
    /// This server must be heard first.
    Unchecked,
    /// It waits for the others.
    Others,
}

/// What the state folder keeps of a bucket, beside its copy. It is stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    /// 0 during a pause.
    epoch: u64,
    pub high: u64,
    pub origin: Option<u64>,
    lineage: u64,
    pub position: u64,
    names: String,
    names_at: u64,
    heard_at: u64,
    is_member: bool,
    anchor: Anchor,
    /// Short leases that could not be handed over. They count only after a clean stop.
    pub journal: Vec<ByteBuf>,
}

/// What a server that has crashed may have forgotten.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Forgotten {
    Nothing,
    /// Short leases, which have ended a grace after its start.
    ShortLeases(Instant),
    /// Leases that end by this time.
    Until(u64),
}

pub struct Bucket {
    pub phase: Phase,
    pub epoch: u64,
    check: Check,
    /// Why the last heartbeat failed, if it did.
    pub failure: Option<StoreError>,
    fresh_until: Instant,
    /// The highest fence that it has seen in this epoch.
    high: u64,
    forgotten: Forgotten,
    saved_at: Instant,
    /// The highest that a restart would find.
    pub high_on_disk: u64,
    pub clock: Clock,
    pub membership: Membership,
    pub progress: Progress,
    pub journal: Journal,
}

impl Bucket {
    pub fn new(saved: Saved, forgotten: Forgotten, now: Instant) -> Self {
        let Saved { epoch, high, origin, lineage, position, .. } = saved;
        let mut journal = Journal::default();
        journal.forget_logged_endings(position);
        for lease in saved.journal.iter().filter(|_| forgotten == Forgotten::Nothing) {
            Change::read(lease).inspect(|lease| _ = journal.note(lease));
        }
        Self {
            phase: Phase::Starting,
            epoch,
            check: Check::NeedsClock,
            failure: None,
            fresh_until: now,
            high,
            forgotten,
            saved_at: now,
            high_on_disk: 0,
            clock: Clock::after(saved.anchor),
            membership: Membership::new(
                saved.names,
                saved.is_member,
                saved.names_at,
                saved.heard_at,
            ),
            progress: Progress { origin, lineage, position, ..Progress::default() },
            journal,
        }
    }

    pub fn saved(&self) -> Saved {
        let (membership, progress) = (&self.membership, &self.progress);
        Saved {
            epoch: if self.pause().is_some() { 0 } else { self.epoch },
            high: self.high,
            origin: progress.origin,
            lineage: progress.lineage,
            position: progress.position,
            names: membership.names.clone(),
            names_at: membership.names_at,
            heard_at: membership.heard_at,
            is_member: membership.is_member(),
            anchor: Some(self.clock.anchor).filter(|_| self.has_a_past()).unwrap_or_default(),
            journal: Vec::new(),
        }
    }

    fn has_a_past(&self) -> bool {
        self.progress.origin.is_some() || self.membership.heard_at > 0
    }

    fn authority(&self) -> Authority {
        match (self.membership.is_senior(), self.has_a_past()) {
            (true, _) => Authority::Senior,
            (false, true) => Authority::Remembered,
            (false, false) => Authority::None,
        }
    }

    pub fn pause(&self) -> Option<&BucketPause> {
        match &self.phase {
            Phase::Restoring(pause, _) | Phase::CheckedIn(pause) => Some(pause),
            Phase::Starting | Phase::Serving(_) | Phase::Left => None,
        }
    }

    /// A pause that is neither about to end, nor about to let this server report.
    pub fn pause_not_worth_waiting_for(&self, now: Instant) -> Option<&BucketPause> {
        self.pause()
            .filter(|pause| !pause.told.brief && !pause.told.has_donor && now >= pause.quiet_until)
            .filter(|_| !matches!(self.phase, Phase::Restoring(..)))
    }

    /// When the short leases that it has forgotten end, if that is still to come.
    pub fn horizon(&self, now: Instant) -> Option<u64> {
        let clock = self.clock.bounds().map(|clock| clock.at(now));
        match self.forgotten {
            Forgotten::ShortLeases(end) if now < end => {
                Some(clock.map_or(0, |clock| clock.latest + ms(end - now) + 1) as u64)
            }
            Forgotten::Until(end) if clock.is_none_or(|clock| clock.earliest < end as i64) => {
                Some(end)
            }
            _ => None,
        }
    }

    pub fn may_report(&self, now: Instant) -> bool {
        (now < self.fresh_until || !Rule::BeatBeforeReporting.holds()) && !self.awaits_the_disk()
    }

    /// After a crash it adds `FENCE_STEP` to the fence on its disk, which must pass all it reported.
    pub fn awaits_the_disk(&self) -> bool {
        self.progress.origin.is_some()
            && self.high > self.high_on_disk + FENCE_STEP / 2
            && Rule::SyncAFenceThatJumps.holds()
    }

    /// Where the clock has passed the counter, it shows how far any server may have got.
    pub fn is_ahead_of_the_clock(&self, now: Instant) -> bool {
        let latest = self.clock.bounds().map_or(0, |clock| clock.at(now).latest);
        self.high > (latest + ms(HEARTBEAT)) as u64 * 1_000
    }

    /// What to run an operation under. With `for_client`, its reply may also be passed on.
    pub fn stamp(&self, for_client: bool, now: Instant) -> Result<Stamp, Hold> {
        if self.clock.is_in_doubt() && !self.membership.is_senior() {
            return Err(Hold::Others);
        }
        if !matches!(self.check, Check::Stale | Check::Done) || for_client && !self.may_report(now)
        {
            return Err(Hold::Unchecked);
        }
        let is_quiet = self.pause().is_some_and(|pause| now < pause.quiet_until);
        if for_client && (is_quiet || !self.membership.is_member()) {
            return Err(Hold::Others);
        }
        Ok(Stamp {
            epoch: Some(self.epoch),
            fence: self.high,
            offset: self.clock.offset(),
            clock: self.clock.bounds(),
        })
    }

    /// Redis has refused a stamp of this epoch.
    pub fn distrust(&mut self, epoch: u64) {
        if epoch == self.epoch && matches!(self.check, Check::Stale | Check::Done) {
            self.check = Check::NeedsClock;
        }
    }

    pub fn saw(&mut self, position: u64) {
        self.high = self.high.max(position);
    }

    /// A change may have reached the disk later than the rest that was saved.
    pub fn saw_in_folder(&mut self, position: u64) {
        self.saw(position.max(self.progress.position));
    }

    /// Whether others have long had the time to copy what is at this position.
    pub fn is_old(&self, position: u64) -> bool {
        position + 1_000 * ms(FRESH) as u64 <= self.high
    }

    pub fn next_call<'a>(
        &'a self,
        options: &RecoveryOptions,
        about: Option<&'a str>,
        is_running: bool,
        (now, wall): (Instant, i64),
    ) -> (Call<'a>, Stamp) {
        let (membership, progress) = (&self.membership, &self.progress);
        let (version, caught_up_at) = (membership.version, progress.caught_up_at);
        let may_vouch = (self.clock.is_unanchored || membership.is_member()) && self.has_a_past();
        let wall = (membership.is_senior() || may_vouch).then_some(wall);
        let Some(clock) = self.clock.bounds().filter(|_| self.check != Check::NeedsClock) else {
            let reading = self.clock.next_reading(now, self.authority());
            return (Call::ReadClock(reading), Stamp::NONE);
        };
        let stamp = Stamp {
            epoch: Some(self.epoch),
            fence: self.high,
            offset: self.clock.offset(),
            clock: Some(clock),
        };
        if self.check == Check::Done && self.pause().is_none() && membership.is_member() {
            return (Call::Heartbeat(Heartbeat { version, caught_up_at, wall }), stamp);
        }

        let (is_confirmed, replicas) = match membership.standing {
            Standing::Newcomer { listed, unconfirmed, is_confirmed } => {
                let has_given_up = listed.is_some_and(|at| at + options.grace <= now);
                (is_confirmed || has_given_up, unconfirmed.filter(|_| !is_confirmed).unwrap_or(0))
            }
            Standing::Member | Standing::Senior => (false, 0),
        };
        let (migrated, donated, restored) = match &self.phase {
            Phase::Restoring(_, done) => (done.migrated, done.donated, done.journal && done.rest),
            phase => (false, None, matches!(phase, Phase::CheckedIn(_))),
        };
        let has_crashed = self.forgotten != Forgotten::Nothing && !membership.is_senior();
        let is_unsure = has_crashed || self.is_ahead_of_the_clock(now);
        let check_in = CheckIn {
            version,
            caught_up_at,
            wall,
            epoch: self.epoch,
            nonce: fastrand::u64(1..1 << 48),
            high: self.high,
            ceiling: self.high + if is_unsure { FENCE_STEP } else { 0 },
            offset: self.clock.offset(),
            origin: progress.origin,
            lineage: progress.lineage,
            position: progress.position,
            floor: self.journal.floor,
            names: &membership.names,
            names_at: membership.names_at,
            heard_at: membership.heard_at,
            is_member: membership.is_member(),
            is_senior: membership.is_senior(),
            is_running,
            has_waited: membership.has_waited(now),
            is_confirmed,
            alone: options.alone,
            first_start: options.first_start && progress.origin.is_none(),
            min_pause: options.min_pause.as_millis() as u64,
            paused_for: self.pause().map_or(0, |pause| ms(now - pause.since) as u64),
            horizon: self.horizon(now).unwrap_or(0),
            migrated,
            donated,
            restored,
            about,
        };
        (Call::CheckIn(check_in, replicas), Stamp { epoch: None, ..stamp })
    }

    pub fn handle(&mut self, event: Event, at: Exchange) -> Actions {
        let (mut actions, offset) = (Actions::default(), self.clock.offset());
        match event {
            Event::Clock(reading) => {
                let authority = self.authority();
                let agrees = self.clock.observe(reading, at, authority);
                self.check = if agrees { Check::NeedsCheckIn } else { Check::NeedsClock };
                actions.call_again =
                    agrees || self.clock.next_reading(at.received, authority).correction.is_some();
                // It has given up its own time, and must tell the others as if it had just started.
                if agrees && self.clock.defers {
                    self.membership.version = 0;
                }
                // It was by a clock that has been given up.
                if agrees
                    && self
                        .clock
                        .bounds()
                        .is_some_and(|it| it.latest < self.membership.heard_at as i64)
                {
                    self.membership.heard_at = 0;
                }
            }
            Event::Listed { reply, nonce, restored, confirmed } => {
                actions = self.listed(*reply, at, restored, confirmed);
                actions.tell_others |= self.epoch == nonce;
            }
            Event::Beat(beat) => self.beat(&beat, at),
            Event::ListChanged => {
                self.check = if self.check == Check::Done { Check::Stale } else { self.check };
                actions.call_again = true;
            }
            Event::Unchecked => (self.check, actions.call_again) = (Check::NeedsClock, true),
        }
        actions.save |= offset != self.clock.offset() || self.saved_at + SAVE_EVERY <= at.received;
        if actions.save {
            self.saved_at = at.received;
        }
        actions
    }

    fn beat(&mut self, beat: &Beat, at: Exchange) {
        if !self.clock.observe(beat.reading, at, self.authority()) {
            self.check = Check::NeedsClock;
        }
        self.saw(beat.fence);
        self.fresh_until = at.sent + FRESH;
        self.journal.drop_expired(beat.now);
        if self.pause().is_none_or(|pause| pause.told.witnessed) {
            (self.membership.names_at, self.membership.heard_at) = (beat.fence, beat.now);
        }
        if self.pause().is_none() {
            (self.progress.log_floor, self.progress.log_last) = (beat.floor, beat.log_last);
            self.journal.drop_endings_through(beat.floor.min(self.progress.position));
            self.copied(beat.now);
        }
    }

    /// Call it when the copy may have caught up with the log as it was at this time.
    pub fn copied(&mut self, time: u64) {
        if !self.progress.must_start_afresh() {
            self.membership.copied(self.progress.position);
        }
        if self.progress.is_caught_up() {
            self.progress.caught_up_at = time;
        }
    }

    fn listed(
        &mut self,
        mut reply: Listed,
        at: Exchange,
        restored: bool,
        confirmed: bool,
    ) -> Actions {
        let is_new = reply.epoch != self.epoch;
        let (was_member, is_news) =
            (self.membership.is_member(), reply.version != self.membership.version);
        let was_senior = self.membership.is_senior();
        self.membership.read(&reply, is_new, confirmed, at.received);
        let mut actions = Actions {
            // A newcomer waits to hear that it has been seen.
            call_again: (is_news || !was_member) && reply.has_newcomers && reply.is_seen,
            tell_others: is_news
                && !reply.is_seen
                && reply.pause.is_none()
                && self.membership.count() <= 8,
            wake_waiters: reply.pause.is_none() && (is_new || self.pause().is_some()),
            save: is_news || was_member != self.membership.is_member(),
            report_loss: reply.pause.as_ref().filter(|_| is_new).map(|pause| pause.cause),
        };
        if is_new {
            // It leaves the old epoch for good, replies in flight included.
            (self.epoch, self.high) = (reply.epoch, reply.beat.fence);
        }
        let before = std::mem::replace(&mut self.phase, Phase::Starting);
        let has_restored = !is_new && (restored || matches!(before, Phase::CheckedIn(_)));
        let is_foreign = self.progress.origin.is_some_and(|own| own != reply.origin);
        self.phase = match (reply.pause.take(), before) {
            (Some(told), before) => {
                let after = |ms| at.received + Duration::from_millis(ms);
                let (ends, quiet_until) = (after(told.left), after(told.quiet));
                let pause = BucketPause { told, ends, quiet_until, since: at.received };
                match before {
                    Phase::Restoring(old, _) | Phase::CheckedIn(old) if has_restored => {
                        Phase::CheckedIn(BucketPause { since: old.since, ..pause })
                    }
                    Phase::Restoring(old, done) if !is_new => {
                        Phase::Restoring(BucketPause { since: old.since, ..pause }, done)
                    }
                    _ => Phase::Restoring(pause, Restored { is_foreign, ..Restored::default() }),
                }
            }
            (None, Phase::Serving(late)) if !is_new => Phase::Serving(late),
            (None, before) => {
                actions.save = true;
                let has_missed_it = is_new || matches!(before, Phase::Restoring(..)) && !restored;
                self.resume(&reply, has_missed_it || is_foreign, was_senior || is_foreign)
            }
        };
        self.check = Check::Done;
        self.beat(&reply.beat, at);
        actions.call_again |= self.check == Check::NeedsClock;
        actions
    }

    /// Only a server that has run all along offers anything late. A folder may be any age.
    fn resume(&mut self, reply: &Listed, has_missed_it: bool, has_run: bool) -> Phase {
        let progress = &mut self.progress;
        let is_foreign =
            progress.origin.replace(reply.origin).is_some_and(|own| own != reply.origin);
        let was_the_last = progress.lineage == reply.previous;
        progress.completed = reply.completed;
        if !has_missed_it {
            // With no lineage it has never had a copy, and a migration has given it none.
            if was_the_last && progress.lineage > 0 {
                progress.lineage = reply.completed;
            }
            return Phase::Serving(None);
        } else if is_foreign {
            (progress.lineage, progress.position) = (0, 0);
            progress.shared.clear();
        } else if !has_run {
            self.journal.forget_leases();
        }
        // What it has read in the log, others may have restored and ended, unless they were away.
        let recovered = match progress.unshared_from.take() {
            // Every copy that took part was from before this one's last recovery.
            _ if progress.lineage > reply.previous => reply.recovered,
            _ if !was_the_last || is_foreign => progress.position,
            Some(from) if from > reply.recovered => {
                progress.position.min(from - 1).max(reply.recovered)
            }
            _ => progress.position.max(reply.recovered),
        };
        Phase::Serving(has_run.then_some(Work::Late { recovered }))
    }

    pub fn next_work(&self) -> Option<Work> {
        let progress = &self.progress;
        match &self.phase {
            Phase::Restoring(BucketPause { told, .. }, done) => {
                let (complete, position) = (told.complete, progress.position);
                if !done.journal {
                    Some(Work::Journal { survived: told.survived, empty: told.empty })
                } else if told.migrating {
                    (!done.migrated).then_some(Work::Migrate)
                } else if let Some(term) = told.term.filter(|term| done.donated != Some(*term)) {
                    Some(Work::Donate { term, complete, position })
                } else {
                    let is_covered = position <= complete || done.is_foreign;
                    let may = !done.rest && !told.has_donor && is_covered;
                    may.then_some(Work::Rest { complete })
                }
            }
            Phase::Serving(Some(late)) => Some(*late),
            Phase::Serving(None) if !progress.is_caught_up() => {
                Some(Work::Follow { afresh: progress.must_start_afresh() })
            }
            _ => None,
        }
    }

    /// True if the others wait to hear of it.
    pub fn finished(&mut self, epoch: u64, work: Work) -> bool {
        match (&mut self.phase, work) {
            _ if epoch != self.epoch => return false,
            (Phase::Restoring(_, done), Work::Journal { .. }) => done.journal = true,
            (Phase::Restoring(_, done), Work::Migrate) => done.migrated = true,
            (Phase::Restoring(_, done), Work::Donate { term, .. }) => done.donated = Some(term),
            (Phase::Restoring(_, done), Work::Rest { .. }) => done.rest = true,
            (Phase::Serving(late), Work::Late { .. }) => *late = None,
            _ => {}
        }
        matches!(work, Work::Migrate | Work::Donate { .. } | Work::Rest { .. })
    }

    /// The time between calls, and when a call would let waiting requests go on. A pause is watched
    /// closely at first, as far as the number of servers allows.
    pub fn pace(&self, now: Instant) -> (Duration, Option<Instant>) {
        let of_a_crowd = Duration::from_millis(15) * self.membership.count() as u32;
        let (since, ends) = match (self.pause(), self.membership.standing) {
            _ if self.failure.is_some() => return (HEARTBEAT / 4, None),
            (Some(pause), _) => (
                pause.since,
                [pause.quiet_until, pause.ends].into_iter().filter(|end| *end > now).min(),
            ),
            (None, Standing::Newcomer { listed, .. }) => (listed.unwrap_or(now), None),
            _ if self.check != Check::Done => (now, None),
            _ => return (HEARTBEAT, None),
        };
        let wanted = ((now - since) / 8).min(HEARTBEAT / 2).max(of_a_crowd);
        // A server that is new to an empty Redis has nothing to restore, and seconds to wait.
        let is_new = !self.has_a_past() && self.pause().is_some_and(|pause| pause.told.empty);
        let wanted = if is_new { wanted.max(HEARTBEAT / 4) } else { wanted };
        let periods = [20, 10, 4, 2].map(|share| HEARTBEAT / share);
        (periods.into_iter().find(|period| *period >= wanted).unwrap_or(HEARTBEAT), ends)
    }

    /// From now on it sends no heartbeat.
    pub fn stop(&mut self, now: Instant) {
        if self.pause().is_some() {
            self.epoch = 0;
        }
        (self.phase, self.check) = (Phase::Left, Check::NeedsClock);
        self.fresh_until = now;
    }

    /// Its name is off the list.
    pub fn has_left(&mut self) {
        self.membership.standing = NEWCOMER;
    }
}
