//! Where this server stands in one bucket, as a state machine with no I/O. The driver asks it what
//! to send, and tells it what came of that. `docs/safety.md` gives the argument.
//!
//! ```text
//! Starting ──> Recovering ──> Serving ──> Left
//!     │            ^─────────────┤  a loss
//!     └──────────────────────────┘  no recovery is under way
//! ```

use std::time::Duration;

use tokio::time::Instant;

use super::{
    clock::{Clock, Trip},
    in_sync::InSync,
    journal::Journal,
    membership::{Membership, NEWCOMER, Standing, ids},
    replica::Replica,
    saved::Saved,
};
use crate::store::{
    error::StoreError,
    protocol::{
        Beat, Cause, Change, CheckIn, Cursor, Epoch, Heartbeat, Listed, Monotonic, Paused,
        ReadClock, Reading, Rule, Stamp, Tick,
        timing::{FENCE_STEP, FRESH, HEARTBEAT, SAVE_EVERY, ms},
    },
};

enum Phase {
    /// The server has not joined an epoch yet.
    Starting,
    /// Redis may have lost writes.
    Recovering(BucketPause),
    Serving,
    Left,
}

pub struct BucketPause {
    pub told: Paused,
    pub ends: Instant,
    quiet_until: Instant,
    since: Instant,
}

/// What a server gives to each epoch that it enters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    /// The server restores its short leases from this fence on. If Redis is empty, their endings
    /// are not needed.
    Journal {
        survived: u64,
        empty: bool,
    },
    Merge,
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
    /// The number is how many replicas should confirm the call.
    CheckIn(CheckIn<'a>, usize),
    Heartbeat(Heartbeat),
}

pub enum Event {
    /// The flag says whether the call set the clock back.
    Clock(Reading, bool),
    /// The flag says whether replicas confirmed the check-in.
    Listed(Box<Listed>, bool),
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
    /// This server must first send a heartbeat or check in.
    Unchecked,
    /// This server waits for the other servers, or for its own merge.
    Others,
}

/// What is the same for all of a process's buckets.
#[derive(Clone)]
pub struct Process {
    /// A random ID of twelve hex digits.
    pub id: String,
    pub has_crashed: bool,
    pub grace: Duration,
    /// On the embedded store: when the short leases from before a crash have ended.
    pub forgotten_until: Option<Instant>,
    pub monotonic: Monotonic,
}

impl Process {
    pub fn forgotten_for(&self) -> Option<Duration> {
        self.forgotten_until.map(|end| end - Instant::now()).filter(|left| !left.is_zero())
    }
}

pub struct Bucket {
    process: Process,
    phase: Phase,
    epoch: Epoch,
    check: Check,
    work: Option<Work>,
    /// Why the last heartbeat failed, if it did.
    pub failure: Option<StoreError>,
    fresh_until: Tick,
    /// When this server found that it may have been suspended. It is cleared once the witnesses
    /// have been asked again.
    pub woke_at: Option<Tick>,
    /// `wall` is Redis's own time at the last reading. `heard` has the monotonic time and Redis's
    /// time at which this server last knew all the members.
    wall: i64,
    heard: Option<(Tick, i64)>,
    /// The highest fence that this server has seen in this epoch, and the highest that it would
    /// find on its disk after a restart.
    high: u64,
    pub high_on_disk: u64,
    /// `Saved` describes this field and the next four.
    origin: Option<u64>,
    born: u64,
    ran_at: u64,
    former: Option<String>,
    formers: String,
    saved_at: Instant,
    pub clock: Clock,
    pub membership: Membership,
    pub in_sync: InSync,
    pub replica: Replica,
    pub journal: Journal,
}

impl Bucket {
    pub fn new(mut saved: Saved, process: Process) -> Self {
        let mut journal = Journal::default();
        let handed_on = saved.journal.iter().filter(|_| !process.has_crashed);
        handed_on.filter_map(|lease| Change::read(lease)).for_each(|lease| journal.note(&lease));
        saved.answer_for(&process.id);
        Self {
            phase: Phase::Starting,
            epoch: saved.epoch,
            check: Check::NeedsClock,
            work: Some(Work::Merge),
            failure: None,
            fresh_until: process.monotonic.now(),
            woke_at: None,
            wall: 0,
            heard: None,
            high: saved.high,
            high_on_disk: 0,
            origin: saved.origin,
            born: saved.born,
            ran_at: saved.ran_at,
            former: saved.member,
            formers: saved.formers,
            saved_at: Instant::now(),
            clock: Clock::after(saved.clock),
            membership: Membership::new(saved.names, saved.names_at, saved.heard_at),
            in_sync: InSync::default(),
            replica: Replica::new(saved.seen, saved.cursor),
            journal,
            process,
        }
    }

    pub fn saved(&self) -> Saved {
        let membership = &self.membership;
        Saved {
            epoch: if self.pause().is_some() { Epoch(0) } else { self.epoch },
            high: self.high,
            origin: self.origin,
            born: self.born,
            ran_at: self.ran_at,
            names: membership.names.clone(),
            names_at: membership.names_at,
            heard_at: membership.heard_at,
            member: membership.is_member().then(|| self.process.id.clone()).or(self.former.clone()),
            formers: self.formers.clone(),
            clock: self.clock.kept,
            ..Saved::default()
        }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The store's ID, once this folder has served it.
    pub fn origin(&self) -> Option<u64> {
        self.origin
    }

    /// When this folder last served the store, by the wall clock.
    pub fn ran_at(&self) -> u64 {
        self.ran_at
    }

    /// The earlier processes on this folder that may still be listed as in sync. This one merges on
    /// their behalf.
    pub fn formers(&self) -> String {
        ids(&self.formers).filter(|id| *id != self.process.id).flat_map(|id| [id, ","]).collect()
    }

    pub fn is_in_an_epoch(&self) -> bool {
        matches!(self.phase, Phase::Recovering(_) | Phase::Serving)
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Left)
    }

    pub fn pause(&self) -> Option<&BucketPause> {
        if let Phase::Recovering(pause) = &self.phase { Some(pause) } else { None }
    }

    /// Returns the recovery, unless it is about to end or about to let this server report.
    pub fn pause_not_worth_waiting_for(&self, now: Instant) -> Option<&BucketPause> {
        self.pause()
            .filter(|pause| !pause.told.brief && now >= pause.quiet_until && self.work.is_none())
    }

    pub fn may_report(&self) -> bool {
        let is_fresh = self.process.monotonic.now() < self.fresh_until;
        (is_fresh || !Rule::BeatBeforeReporting.holds())
            && self.woke_at.is_none()
            && !self.awaits_the_disk()
    }

    /// Whether replies must wait for a write to disk. After a crash a server adds `FENCE_STEP` to
    /// the fence on its disk, and the sum must be above every fence that it reported.
    pub fn awaits_the_disk(&self) -> bool {
        self.origin.is_some()
            && self.high > self.high_on_disk + FENCE_STEP / 2
            && Rule::SyncAFenceThatJumps.holds()
    }

    /// If the fence is not ahead of the wall clock, the next epoch begins above it whatever is on
    /// disk.
    pub fn is_ahead_of_the_wall_clock(&self) -> bool {
        self.high > (self.wall + ms(HEARTBEAT)) as u64 * 1_000
    }

    fn own_stamp(&self) -> Stamp {
        let (offset, count) = (self.clock.kept.offset, self.clock.count());
        Stamp { epoch: Some(self.epoch), fence: self.high, offset, count }
    }

    /// Returns the stamp to run an operation under. With `for_client`, this server must also be
    /// allowed to report.
    pub fn stamp(&self, for_client: bool, now: Instant) -> Result<Stamp, Hold> {
        if !matches!(self.check, Check::Stale | Check::Done) || for_client && !self.may_report() {
            return Err(Hold::Unchecked);
        }
        // Outside a recovery, only this keeps the server from granting a lock that its unmerged
        // copy shows as held.
        let must_wait = self.pause().map_or(self.work.is_some(), |pause| now < pause.quiet_until);
        if for_client && (must_wait || !self.membership.is_member()) {
            return Err(Hold::Others);
        }
        Ok(self.own_stamp())
    }

    /// Redis has refused a stamp of this epoch.
    pub fn distrust(&mut self, epoch: Epoch) {
        if epoch == self.epoch && matches!(self.check, Check::Stale | Check::Done) {
            self.check = Check::NeedsClock;
        }
    }

    pub fn saw(&mut self, fence: u64) {
        self.high = self.high.max(fence);
    }

    /// `is_running` says that this server has joined some bucket, so it must not be turned away as
    /// belonging to another store.
    pub fn next_call<'a>(
        &'a self,
        grace: Duration,
        about: Option<&'a str>,
        is_running: bool,
    ) -> (Call<'a>, Stamp) {
        let (membership, now, tick) =
            (&self.membership, Instant::now(), self.process.monotonic.now());
        let Membership { version, names_at, heard_at, .. } = *membership;
        if self.check == Check::NeedsClock || self.clock.count().is_none() {
            return (Call::ReadClock(self.clock.next_reading(tick)), Stamp::NONE);
        } else if self.check == Check::Done && self.pause().is_none() && membership.is_member() {
            return (Call::Heartbeat(Heartbeat { version, heard_at }), self.own_stamp());
        }
        let (is_confirmed, replicas) = match membership.standing {
            Standing::Newcomer { listed, unconfirmed, is_confirmed } => {
                let has_given_up = listed.is_some_and(|at| at + grace <= now);
                (is_confirmed || has_given_up, unconfirmed.filter(|_| !is_confirmed).unwrap_or(0))
            }
            Standing::Member | Standing::Senior => (false, 0),
        };
        // If this machine was suspended, only Redis's clock shows how long it has been away.
        let away =
            self.heard.map_or(u32::MAX.into(), |(at, wall)| ms(tick - at).max(self.wall - wall));
        let check_in = CheckIn {
            version,
            epoch: self.epoch,
            high: self.high,
            has_crashed: self.process.has_crashed && !membership.is_senior(),
            has_diverged: self.replica.has_diverged,
            origin: self.origin,
            born: self.born,
            ran_at: self.ran_at,
            seen: (!is_running).then(|| self.replica.seen()),
            names: &membership.names,
            names_at,
            heard_at,
            away: away as u64,
            is_member: membership.is_member(),
            is_senior: membership.is_senior(),
            has_waited: membership.has_waited(now),
            is_confirmed,
            former: self.former.as_deref().filter(|_| !membership.is_senior()),
            forgotten_for: self.process.forgotten_for().map(|left| ms(left) as u64 + 1),
            restored: self.work.is_none(),
            about,
        };
        (Call::CheckIn(check_in, replicas), Stamp { epoch: None, ..self.own_stamp() })
    }

    pub fn handle(&mut self, event: Event, trip: Trip) -> Actions {
        let (mut actions, offset) = (Actions::default(), self.clock.kept.offset);
        match event {
            Event::Clock(reading, was_set_back) => {
                (self.check, actions.call_again) = (Check::NeedsCheckIn, true);
                self.read_clock(reading, trip, was_set_back);
            }
            Event::Listed(reply, confirmed) => actions = self.listed(*reply, trip, confirmed),
            Event::Beat(beat) => {
                self.read_clock(beat.reading, trip, false);
                self.beat(&beat, trip);
            }
            Event::ListChanged => {
                self.check = if self.check == Check::Done { Check::Stale } else { self.check };
                actions.call_again = true;
            }
            Event::Unchecked => self.check = Check::NeedsClock,
        }
        actions.call_again |= self.check == Check::NeedsClock;
        actions.save |= offset != self.clock.kept.offset || self.saved_at.elapsed() >= SAVE_EVERY;
        if actions.save {
            self.saved_at = Instant::now();
        }
        actions
    }

    fn read_clock(&mut self, reading: Reading, trip: Trip, was_set_back: bool) {
        self.wall = reading.wall();
        if !self.clock.observe(reading, trip, was_set_back) {
            self.check = Check::NeedsClock;
            self.woke_at = Some(trip.received).filter(|_| Rule::DoubtAfterASuspend.holds());
        }
    }

    fn beat(&mut self, beat: &Beat, trip: Trip) {
        self.clock.note_agreed(beat.agreed);
        self.saw(beat.fence);
        self.fresh_until = trip.sent + FRESH;
        self.journal.drop_expired(beat.agreed, ms(self.process.grace + 2 * FRESH) as u64);
        self.replica.hear_of_end(Cursor { position: beat.position, tag: beat.tag });
        if self.pause().is_none_or(|pause| pause.told.has_complete_list) {
            (self.membership.names_at, self.membership.heard_at) = (beat.fence, beat.agreed);
            self.heard = Some((trip.sent, self.wall));
        }
        if self.pause().is_none() {
            self.ran_at = self.wall as u64;
        }
        // Once the copy has seen a former process dropped, nobody can await that any more.
        if self.pause().is_none() && self.work.is_none() && self.replica.is_caught_up() {
            let is_awaitable = |id: &&str| *id == self.process.id || self.in_sync.has(id);
            self.formers =
                ids(&self.formers).filter(is_awaitable).flat_map(|id| [id, ","]).collect();
        }
    }

    fn listed(&mut self, mut reply: Listed, trip: Trip, confirmed: bool) -> Actions {
        let (is_new, now) = (reply.epoch != self.epoch, Instant::now());
        let (was_member, is_news) =
            (self.membership.is_member(), reply.version != self.membership.version);
        let has_resumed =
            reply.pause.is_none() && (is_new || !matches!(self.phase, Phase::Serving));
        self.check = Check::Done;
        self.read_clock(reply.beat.reading, trip, false);
        self.membership.read(&reply, is_new, confirmed, now);
        let is_unseen = is_news && !reply.is_seen && reply.pause.is_none();
        let actions = Actions {
            // A newcomer is waiting to be seen, which the next check-in does.
            call_again: (is_news || !was_member) && reply.has_newcomers && reply.is_seen,
            tell_others: reply.has_begun || is_unseen && self.membership.count() <= 8,
            wake_waiters: has_resumed,
            save: is_new || is_news || has_resumed || was_member != self.membership.is_member(),
            report_loss: reply.pause.as_ref().filter(|_| is_new).map(|pause| pause.cause),
        };
        let since = self.pause().filter(|_| !is_new).map_or(now, |pause| pause.since);
        if is_new {
            self.enter_epoch(&reply, trip);
        }
        self.in_sync.update(reply.barrier, &reply.in_sync, &self.process.id);
        self.phase = match reply.pause.take() {
            Some(told) => {
                let [ends, quiet_until] =
                    [told.left, told.quiet].map(|ms| now + Duration::from_millis(ms));
                Phase::Recovering(BucketPause { told, ends, quiet_until, since })
            }
            None => {
                (self.origin, self.born) = (Some(reply.origin), reply.born);
                if let Some(Work::Journal { .. }) = self.work {
                    // The grace has passed, so this server's short leases have run out.
                    self.journal.forget_leases();
                    self.work = Some(Work::Merge);
                }
                Phase::Serving
            }
        };
        self.beat(&reply.beat, trip);
        actions
    }

    /// Leaves the old epoch for good. Replies from it that are still in flight will be refused.
    fn enter_epoch(&mut self, reply: &Listed, trip: Trip) {
        let told = reply.pause.as_ref();
        let survived =
            told.filter(|told| told.follows == self.epoch).map_or(0, |told| told.survived);
        self.work = Some(Work::Journal { survived, empty: told.is_some_and(|told| told.empty) });
        (self.epoch, self.high) = (reply.epoch, reply.beat.fence);
        let by = self.clock.enter_epoch(reply.beat.reading, trip);
        self.membership.heard_at = self.membership.heard_at.saturating_add_signed(by);
        self.journal.shift(by);
        self.replica.enter_epoch();
        self.in_sync.enter_epoch();
    }

    pub fn next_work(&self) -> Option<Work> {
        self.work.filter(|_| self.is_in_an_epoch())
    }

    pub fn finished(&mut self, epoch: Epoch, work: Work) {
        if epoch == self.epoch && self.work == Some(work) {
            self.work = (work != Work::Merge).then_some(Work::Merge);
        }
    }

    /// Whether this server has merged its copy, its copy has all that Redis has, and Redis lacks
    /// nothing.
    pub fn is_up_to_date(&self) -> bool {
        let is_whole =
            self.is_in_an_epoch() && self.pause().is_none_or(|pause| pause.told.is_whole);
        is_whole
            && self.work.is_none()
            && self.replica.cursor().is_some_and(|it| it.position >= self.in_sync.barrier())
    }

    /// Returns the time between calls, and the moment at which a call could let waiting requests go
    /// on. Calls are frequent at the start of a recovery, as far as the number of servers allows.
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
        let is_new = self.origin.is_none() && self.pause().is_some_and(|pause| pause.told.empty);
        let wanted = if is_new { wanted.max(HEARTBEAT / 4) } else { wanted };
        let periods = [20, 10, 4, 2].map(|share| HEARTBEAT / share);
        (periods.into_iter().find(|period| *period >= wanted).unwrap_or(HEARTBEAT), ends)
    }

    /// From now on this server sends no heartbeat.
    pub fn stop(&mut self) {
        if self.pause().is_some() {
            self.epoch = Epoch(0);
        }
        (self.phase, self.check) = (Phase::Left, Check::NeedsClock);
        self.fresh_until = self.process.monotonic.now();
    }

    /// Notes that this server's name has been taken off the list.
    pub fn has_left(&mut self) {
        (self.membership.standing, self.former) = (NEWCOMER, None);
        self.membership.names = self.membership.names.replace(&format!("{},", self.process.id), "");
    }
}
