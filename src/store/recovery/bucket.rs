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
    clock::{Clock, Kept, Trip},
    journal::Journal,
    membership::{Membership, NEWCOMER, Standing},
    progress::Progress,
};
use crate::store::{
    error::StoreError,
    protocol::{
        Beat, Cause, Change, CheckIn, Heartbeat, Listed, Monotonic, Paused, ReadClock, Reading,
        Rule, Stamp, Tick,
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
    donated: Option<u64>,
    rest: bool,
}

/// What is done between heartbeats.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    /// Restore the short leases from this position on.
    Journal { survived: u64, empty: bool },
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
    /// With whether the call set it back.
    Clock(Reading, bool),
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
    pub clock: Kept,
    /// Short leases that could not be handed over. They count only after a clean stop.
    pub journal: Vec<ByteBuf>,
}

pub struct Bucket {
    pub phase: Phase,
    pub epoch: u64,
    check: Check,
    /// Why the last heartbeat failed, if it did.
    pub failure: Option<StoreError>,
    monotonic: Monotonic,
    fresh_until: Tick,
    /// When it found that it may have been suspended, until the witnesses have been asked again.
    pub woke_at: Option<Tick>,
    /// Redis's own time at the last reading, and both clocks when it last knew all the members.
    wall: i64,
    heard: Option<(Tick, i64)>,
    /// The highest fence a while ago, and at some time since then.
    old: u64,
    aging: (Instant, u64),
    /// The highest fence that it has seen in this epoch.
    high: u64,
    /// After a crash: when the short leases that it has forgotten have ended.
    forgotten: Option<Instant>,
    saved_at: Instant,
    /// The highest that a restart would find.
    pub high_on_disk: u64,
    pub clock: Clock,
    pub membership: Membership,
    pub progress: Progress,
    pub journal: Journal,
}

impl Bucket {
    pub fn new(saved: Saved, forgotten: Option<Instant>, monotonic: Monotonic) -> Self {
        let now = Instant::now();
        let Saved { epoch, high, origin, lineage, position, .. } = saved;
        let mut journal = Journal::default();
        journal.forget_logged_endings(position);
        for lease in saved.journal.iter().filter(|_| forgotten.is_none()) {
            Change::read(lease).inspect(|lease| _ = journal.note(lease));
        }
        Self {
            phase: Phase::Starting,
            epoch,
            check: Check::NeedsClock,
            failure: None,
            fresh_until: monotonic.now(),
            monotonic,
            woke_at: None,
            wall: 0,
            heard: None,
            old: 0,
            aging: (now, 0),
            high,
            forgotten,
            saved_at: now,
            high_on_disk: 0,
            clock: Clock::after(saved.clock),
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
            clock: self.clock.kept,
            journal: Vec::new(),
        }
    }

    fn has_a_past(&self) -> bool {
        self.progress.origin.is_some() || self.membership.heard_at > 0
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

    /// How long the short leases that it has forgotten may still last.
    pub fn forgotten_for(&self, now: Instant) -> Option<Duration> {
        self.forgotten.filter(|end| now < *end).map(|end| end - now)
    }

    pub fn may_report(&self) -> bool {
        let is_fresh = self.monotonic.now() < self.fresh_until;
        (is_fresh || !Rule::BeatBeforeReporting.holds())
            && self.woke_at.is_none()
            && !self.awaits_the_disk()
    }

    /// After a crash it adds `FENCE_STEP` to the fence on its disk, which must pass all it reported.
    pub fn awaits_the_disk(&self) -> bool {
        self.progress.origin.is_some()
            && self.high > self.high_on_disk + FENCE_STEP / 2
            && Rule::SyncAFenceThatJumps.holds()
    }

    /// Otherwise the next epoch begins above every fence, whatever is on disk.
    pub fn is_ahead_of_the_wall_clock(&self) -> bool {
        self.high > (self.wall + ms(HEARTBEAT)) as u64 * 1_000
    }

    /// What to run an operation under. With `for_client`, its reply may also be passed on.
    pub fn stamp(&self, for_client: bool, now: Instant) -> Result<Stamp, Hold> {
        if !matches!(self.check, Check::Stale | Check::Done) || for_client && !self.may_report() {
            return Err(Hold::Unchecked);
        }
        let is_quiet = self.pause().is_some_and(|pause| now < pause.quiet_until);
        if for_client && (is_quiet || !self.membership.is_member()) {
            return Err(Hold::Others);
        }
        Ok(Stamp {
            epoch: Some(self.epoch),
            fence: self.high,
            offset: self.clock.kept.offset,
            count: self.clock.count(),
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
        position <= self.old
    }

    pub fn next_call<'a>(
        &'a self,
        options: &RecoveryOptions,
        about: Option<&'a str>,
        is_running: bool,
        now: Instant,
    ) -> (Call<'a>, Stamp) {
        let (membership, progress) = (&self.membership, &self.progress);
        let (version, caught_up_at) = (membership.version, progress.caught_up_at);
        let Some(count) = self.clock.count().filter(|_| self.check != Check::NeedsClock) else {
            return (Call::ReadClock(self.clock.next_reading(self.monotonic.now())), Stamp::NONE);
        };
        let stamp = Stamp {
            epoch: Some(self.epoch),
            fence: self.high,
            offset: self.clock.kept.offset,
            count: Some(count),
        };
        if self.check == Check::Done && self.pause().is_none() && membership.is_member() {
            return (Call::Heartbeat(Heartbeat { version, caught_up_at }), stamp);
        }

        let (is_confirmed, replicas) = match membership.standing {
            Standing::Newcomer { listed, unconfirmed, is_confirmed } => {
                let has_given_up = listed.is_some_and(|at| at + options.grace <= now);
                (is_confirmed || has_given_up, unconfirmed.filter(|_| !is_confirmed).unwrap_or(0))
            }
            Standing::Member | Standing::Senior => (false, 0),
        };
        let (donated, restored) = match &self.phase {
            Phase::Restoring(_, done) => (done.donated, done.journal && done.rest),
            phase => (None, matches!(phase, Phase::CheckedIn(_))),
        };
        let has_crashed = self.forgotten.is_some() && !membership.is_senior();
        // If this machine was suspended, only Redis's clock shows how long it has been away.
        let away = self.heard.map_or(i64::from(u32::MAX), |(tick, wall)| {
            ms(self.monotonic.now() - tick).max(self.wall - wall)
        });
        let check_in = CheckIn {
            version,
            caught_up_at,
            epoch: self.epoch,
            nonce: fastrand::u64(1..1 << 48),
            high: self.high,
            ceiling: self.high + if has_crashed { FENCE_STEP } else { 0 },
            origin: progress.origin,
            lineage: progress.lineage,
            position: progress.position,
            floor: self.journal.floor,
            names: &membership.names,
            names_at: membership.names_at,
            heard_at: membership.heard_at,
            away: away as u64,
            is_member: membership.is_member(),
            is_senior: membership.is_senior(),
            is_running,
            has_waited: membership.has_waited(now),
            is_confirmed,
            alone: options.alone,
            first_start: options.first_start && progress.origin.is_none(),
            min_pause: options.min_pause.as_millis() as u64,
            forgotten_for: self.forgotten_for(now).map(|left| ms(left) as u64 + 1),
            donated,
            restored,
            about,
        };
        (Call::CheckIn(check_in, replicas), Stamp { epoch: None, ..stamp })
    }

    pub fn handle(&mut self, event: Event, at: Trip) -> Actions {
        let (mut actions, offset) = (Actions::default(), self.clock.kept.offset);
        match event {
            Event::Clock(reading, was_set_back) => {
                (self.check, actions.call_again) = (Check::NeedsCheckIn, true);
                self.read_clock(reading, at, was_set_back);
            }
            Event::Listed { reply, nonce, restored, confirmed } => {
                actions = self.listed(*reply, at, restored, confirmed);
                actions.tell_others |= self.epoch == nonce;
            }
            Event::Beat(beat) => {
                self.read_clock(beat.reading, at, false);
                self.beat(&beat, at);
                actions.call_again = self.check == Check::NeedsClock;
            }
            Event::ListChanged => {
                self.check = if self.check == Check::Done { Check::Stale } else { self.check };
                actions.call_again = true;
            }
            Event::Unchecked => (self.check, actions.call_again) = (Check::NeedsClock, true),
        }
        actions.save |= offset != self.clock.kept.offset || self.saved_at.elapsed() >= SAVE_EVERY;
        if actions.save {
            self.saved_at = Instant::now();
        }
        actions
    }

    fn read_clock(&mut self, reading: Reading, at: Trip, was_set_back: bool) {
        self.wall = reading.time as i64 - reading.offset;
        if !self.clock.observe(reading, at, was_set_back) {
            self.check = Check::NeedsClock;
            self.woke_at = Some(at.received).filter(|_| Rule::DoubtAfterASuspend.holds());
        }
    }

    fn beat(&mut self, beat: &Beat, at: Trip) {
        self.clock.note_agreed(beat.agreed);
        self.saw(beat.fence);
        if self.aging.0.elapsed() >= FRESH {
            (self.old, self.aging) = (self.aging.1, (Instant::now(), self.high));
        }
        self.fresh_until = at.sent + FRESH;
        self.journal.drop_expired(beat.agreed);
        if self.pause().is_none_or(|pause| pause.told.witnessed) {
            (self.membership.names_at, self.membership.heard_at) = (beat.fence, beat.agreed);
            self.heard = Some((at.sent, self.wall));
        }
        if self.pause().is_none() {
            (self.progress.log_floor, self.progress.log_last) = (beat.floor, beat.log_last);
            self.journal.drop_endings_through(beat.floor.min(self.progress.position));
            self.copied(beat.agreed);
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

    fn listed(&mut self, mut reply: Listed, at: Trip, restored: bool, confirmed: bool) -> Actions {
        let (is_new, now) = (reply.epoch != self.epoch, Instant::now());
        self.check = Check::Done;
        self.read_clock(reply.beat.reading, at, false);
        let (was_member, is_news) =
            (self.membership.is_member(), reply.version != self.membership.version);
        let was_senior = self.membership.is_senior();
        self.membership.read(&reply, is_new, confirmed, now);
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
            let by = self.clock.enter_epoch(reply.beat.reading);
            self.membership.heard_at = self.membership.heard_at.saturating_add_signed(by);
            self.journal.shift(by);
            actions.save = true;
        }
        let before = std::mem::replace(&mut self.phase, Phase::Starting);
        let has_restored = !is_new && (restored || matches!(before, Phase::CheckedIn(_)));
        let is_foreign = self.progress.origin.is_some_and(|own| own != reply.origin);
        self.phase = match (reply.pause.take(), before) {
            (Some(told), before) => {
                let after = |ms| now + Duration::from_millis(ms);
                let (ends, quiet_until) = (after(told.left), after(told.quiet));
                let pause = BucketPause { told, ends, quiet_until, since: now };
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
            // With no lineage it has never had a copy.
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
            (Phase::Restoring(_, done), Work::Donate { term, .. }) => done.donated = Some(term),
            (Phase::Restoring(_, done), Work::Rest { .. }) => done.rest = true,
            (Phase::Serving(late), Work::Late { .. }) => *late = None,
            _ => {}
        }
        matches!(work, Work::Donate { .. } | Work::Rest { .. })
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
            _ if self.check != Check::Done || self.woke_at.is_some() => (now, None),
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
    pub fn stop(&mut self) {
        if self.pause().is_some() {
            self.epoch = 0;
        }
        (self.phase, self.check) = (Phase::Left, Check::NeedsClock);
        self.fresh_until = self.monotonic.now();
    }

    /// Its name is off the list.
    pub fn has_left(&mut self) {
        self.membership.standing = NEWCOMER;
    }
}
