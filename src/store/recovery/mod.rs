//! Keeps what has been reported from being lost with Redis's data. `docs/safety.md` gives the
//! argument, and `lua/ops/check_in.lua` and `merge_turn.lua` are the other half.
//!
//! - `bucket`: the state machine, with its parts `clock`, `membership`, `in_sync`, `replica`,
//!   `journal` and `saved`
//! - `driver`: the task that drives it
//! - `copy`: everything lasting, on disk. `follow` fills it, and `merge` gives it back
//! - `confirm`: gets each lasting change to the servers in sync
//! - `leave`: a clean stop
//! - `report`: what operators see of it
//!
//! In these files a `pause` is the time in which a recovery makes grants wait. An admin's pause of a
//! name is just one more lasting thing here.
//!
//! This file is what requests see: when an operation may run, and when its reply may be passed on.

mod bucket;
mod clock;
mod confirm;
pub mod copy;
mod driver;
mod follow;
mod in_sync;
mod journal;
mod leave;
mod membership;
mod merge;
mod replica;
mod report;
mod room;
mod saved;

use std::{
    path::PathBuf,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};

pub use self::saved::Saved;
use self::{
    bucket::{Bucket, Hold, Process},
    copy::Copy,
    driver::Place,
};
use super::{
    batch::{Batcher, Observer, Owed},
    error::{Outage, Result, StoreError},
    migration::Migration,
    protocol::{
        Change, Epoch, Kind, Monotonic, Reach, Stamp, Survey, WakeSink, double,
        timing::{FENCE_STEP, HEARTBEAT, PATIENCE},
    },
};
use crate::{domain::Name, metrics::StoreMetrics};

/// How many operations may be restoring at once. The bound keeps the queue short for renewals and
/// heartbeats.
const RESTORING_AT_ONCE: usize = 128;
/// How many buckets may read or write their whole copy at once.
const BUCKETS_AT_ONCE: usize = 8;

pub struct RecoveryOptions {
    pub grace: Duration,
    pub min_pause: Duration,
    /// After this long, a recovery gives up on the servers that are missing.
    pub force_after: Option<Duration>,
    pub max_remembered: usize,
    /// This process's random ID, from 1 to 2^48.
    pub server: u64,
    pub host: String,
    /// No other server can use the store.
    pub alone: bool,
    /// An empty Redis may be taken for a new one.
    pub first_start: bool,
    /// The state folder's path, which messages name.
    pub folder: PathBuf,
    pub monotonic: Monotonic,
}

/// What heartbeats bring along for the rest of the store.
#[derive(Default)]
pub struct News {
    pub job_counts: Vec<u8>,
    pub survey: Option<Survey>,
}

struct Slot {
    state: Mutex<Bucket>,
    news: Mutex<News>,
    /// Asks for a heartbeat now.
    nudge: Notify,
    /// A heartbeat has been answered, or has failed.
    changed: Notify,
    /// The copy has caught up with the log, or has missed some of it.
    copied: Notify,
    is_behind: Notify,
    /// The set in sync, or what one of them has confirmed, has changed.
    confirmed: Notify,
    /// A request waits for the bucket's merge.
    is_wanted: Notify,
    has_left: AtomicBool,
}

pub struct Recovery {
    pub batcher: Batcher,
    /// This is None if nothing is to outlive the server.
    pub copy: Option<Copy>,
    options: RecoveryOptions,
    process: Process,
    /// Its folder's name, its version and its host.
    about: String,
    buckets: Vec<Slot>,
    /// This server has joined some bucket.
    is_running: AtomicBool,
    is_leaving: AtomicBool,
    /// The number of short leases in all the journals.
    short_leases: AtomicUsize,
    /// On the embedded store: what the disk says of how long short leases last, and that write's ticket.
    short_for: Mutex<(u64, u64)>,
    restoring: Semaphore,
    copying: Semaphore,
    scanning: Semaphore,
    merging: Semaphore,
    migration: Migration,
    confirming: confirm::Confirming,
    report: Mutex<report::Report>,
    wakes: WakeSink,
    metrics: StoreMetrics,
}

impl Recovery {
    pub fn new(
        batcher: Batcher,
        copy: Option<(Copy, Vec<Saved>)>,
        options: RecoveryOptions,
        wakes: WakeSink,
        metrics: StoreMetrics,
    ) -> Self {
        let (copy, saved) = copy.unzip();
        let (mut saved, server) = (saved.unwrap_or_default(), copy.as_ref().map(Copy::server));
        saved.resize_with(batcher.layout.buckets().len(), Saved::default);
        let has_crashed = server.as_ref().is_some_and(|server| !server.is_clean);
        let forgotten_until =
            server.as_ref().filter(|_| has_crashed && options.alone).map(|server| {
                let short_for =
                    Duration::from_millis(server.short_for).min(options.grace + HEARTBEAT);
                // A crash adds a step to the fences, so the wall clock is given the time to pass
                // it.
                Instant::now() + short_for.max(Duration::from_micros(FENCE_STEP))
            });
        let (id, monotonic) = (batcher.sender.id.clone(), options.monotonic.clone());
        let process = Process { id, has_crashed, grace: options.grace, forgotten_until, monotonic };
        let slot = |saved| {
            let state = Mutex::new(Bucket::new(saved, process.clone()));
            let (news, nudge, changed, copied, is_behind, confirmed, is_wanted, has_left) =
                Default::default();
            Slot { state, news, nudge, changed, copied, is_behind, confirmed, is_wanted, has_left }
        };
        let buckets: Vec<_> = saved.into_iter().map(slot).collect();
        let short_leases = buckets.iter().map(|slot| slot.state.lock().unwrap().journal.len());
        let name = server.as_ref().map_or(options.server, |server| server.name);
        Self {
            about: format!("{name:012x} {} {}", env!("CARGO_PKG_VERSION"), options.host),
            short_leases: AtomicUsize::new(short_leases.sum()),
            short_for: Mutex::new((server.map_or(0, |server| server.short_for), 0)),
            batcher,
            copy,
            options,
            buckets,
            process,
            is_running: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            restoring: Semaphore::new(RESTORING_AT_ONCE),
            copying: Semaphore::new(BUCKETS_AT_ONCE),
            scanning: Semaphore::new(BUCKETS_AT_ONCE),
            merging: Semaphore::new(BUCKETS_AT_ONCE),
            migration: Default::default(),
            confirming: Default::default(),
            report: Mutex::default(),
            wakes,
            metrics,
        }
    }

    fn bucket(&self, bucket: usize) -> MutexGuard<'_, Bucket> {
        self.buckets[bucket].state.lock().unwrap()
    }

    pub fn news(&self, bucket: usize) -> MutexGuard<'_, News> {
        self.buckets[bucket].news.lock().unwrap()
    }

    /// The first bucket's origin, once this server has served there.
    pub fn store_id(&self) -> Option<u64> {
        self.bucket(0).origin()
    }

    pub async fn has_served(&self) {
        loop {
            let changed = self.buckets[0].changed.notified();
            if self.store_id().is_some() {
                return;
            }
            changed.await;
        }
    }

    /// Asks each bucket for a heartbeat now. Buckets that are recovering call often already, and
    /// are left alone.
    pub fn nudge_all(&self) {
        for slot in &self.buckets {
            let state = slot.state.lock().unwrap();
            if state.pause().is_none() || state.failure.is_some() {
                slot.nudge.notify_one();
            }
        }
    }

    /// Sends a heartbeat in every bucket, and returns when those have been answered or have failed.
    pub async fn settle(&self) {
        let beat = async |slot: &Slot| {
            for _ in 0..2 {
                // The first answer may belong to a call that was already in flight.
                let changed = slot.changed.notified();
                slot.nudge.notify_one();
                changed.await;
            }
        };
        let _ =
            timeout_at(Instant::now() + PATIENCE, join_all(self.buckets.iter().map(beat))).await;
    }

    /// Returns when the copy has all that the log had at the last heartbeat.
    pub async fn has_all(&self, bucket: usize) -> Result<()> {
        let (until, at) = (Instant::now() + PATIENCE, self.place(bucket));
        let end = at.state()?.replica.end();
        loop {
            self.check_disk()?;
            {
                let state = at.state()?;
                match (&state.failure, state.pause()) {
                    (Some(failure), _) => return Err(failure.clone()),
                    (_, Some(pause)) => return Err(self.paused(pause)),
                    _ if state.is_up_to_date()
                        && state.replica.cursor().is_some_and(|it| it.position >= end) =>
                    {
                        return Ok(());
                    }
                    _ if Instant::now() >= until => return Err(Outage::Copying.into()),
                    _ => {}
                }
            }
            tokio::time::sleep(HEARTBEAT / 50).await;
        }
    }

    /// Returns when every bucket has been tried. It fails only where no retry could help.
    pub async fn joined(&self) -> Result<()> {
        let until = Instant::now() + PATIENCE;
        for bucket in 0..self.buckets.len() {
            if let Err(unfit @ StoreError::Unfit(_)) = self.stamp(bucket, false, until).await {
                return Err(unfit);
            }
        }
        Ok(())
    }

    /// Whether another server is on the list.
    pub fn has_company(&self) -> bool {
        self.bucket(0).membership.count() > 1
    }

    /// Fails while this server's disk has failed or hangs.
    pub fn check_disk(&self) -> Result<()> {
        let failure = self.copy.as_ref().and_then(Copy::failure);
        failure.map_or(Ok(()), |why| {
            Err(Outage::Disk { folder: self.options.folder.clone(), why }.into())
        })
    }

    /// Asks for this lock's bucket to be merged before the rest.
    pub fn want(&self, name: &Name) {
        self.buckets[self.batcher.layout.bucket_of(name)].is_wanted.notify_waiters();
    }

    /// Succeeds once this server may report from the bucket, and is in sync there if it can be. A
    /// server that was ready stays ready through a recovery, or after it is dropped from the set.
    pub async fn introduced(&self, bucket: usize, until: Instant) -> Result<()> {
        let slot = &self.buckets[bucket];
        loop {
            let (changed, copied) = (slot.changed.notified(), slot.copied.notified());
            self.check_disk()?;
            let is_full = |bucket| self.bucket(bucket).in_sync.is_full_without(&self.process.id);
            let is_left_out = is_full(0)
                || is_full(bucket)
                || self.copy.as_ref().is_none_or(|it| it.no_room().is_some() || it.is_slow());
            let why = {
                let state = self.bucket(bucket);
                let is_settled = match state.pause() {
                    Some(_) => state.origin().is_some(),
                    None => is_left_out && (state.is_up_to_date() || self.copy.is_none()),
                };
                match (&state.failure, state.pause()) {
                    _ if state.membership.is_member()
                        && (is_settled || state.in_sync.has_joined) =>
                    {
                        return Ok(());
                    }
                    (Some(failure), _) => return Err(failure.clone()),
                    (_, Some(pause)) if !pause.told.brief => return Err(self.paused(pause)),
                    _ if state.membership.is_member() => Outage::Copying,
                    _ => Outage::Unseen,
                }
            };
            let either = async {
                tokio::select! { biased; () = changed => {}, () = copied => {} }
            };
            timeout_at(until, either).await.map_err(|_| why)?;
        }
    }

    /// The stamp to run under, once this server may act in the bucket. With `for_client`, that is
    /// once it may also tell a client of the result.
    pub async fn stamp(&self, bucket: usize, for_client: bool, until: Instant) -> Result<Stamp> {
        loop {
            self.check_disk()?;
            let hold = match self.bucket(bucket).stamp(for_client, Instant::now()) {
                Ok(stamp) => return Ok(stamp),
                Err(hold) => hold,
            };
            Box::pin(self.next_heartbeat(bucket, hold, until)).await?;
        }
    }

    /// Returns when a reply from this epoch may be passed on, as far as membership goes.
    pub async fn may_report(&self, bucket: usize, epoch: Epoch, until: Instant) -> Result<()> {
        {
            let state = self.bucket(bucket);
            if state.may_report() && state.membership.is_member() {
                return Ok(());
            }
        }
        // This server may have been struck off while the call was out.
        match self.stamp(bucket, true, until).await?.epoch == Some(epoch) {
            true => Ok(()),
            false => Err(Outage::JustLost.into()),
        }
    }

    /// Returns when what a reply reveals is on the disk of every server that is in sync.
    pub async fn make_safe(&self, bucket: usize, epoch: Epoch, owed: Owed) -> Result<()> {
        let until = Instant::now() + PATIENCE;
        if let Some((ticket, copy)) = owed.ticket.zip(self.copy.as_ref()) {
            let synced = timeout_at(until, copy.synced(ticket)).await;
            self.check_disk().and(synced.unwrap_or(Err(Outage::NotInSync.into())))?;
        }
        match owed.position {
            Some(position) => {
                Place { recovery: self, bucket, epoch }.confirmed(position, until).await
            }
            None => Ok(()),
        }
    }

    /// Call this when an operation was told to wait for the recovery. It returns when another try
    /// is worthwhile.
    pub async fn ride_out_pause(&self, bucket: usize, until: Instant) -> Result<()> {
        let hold = match self.bucket(bucket).pause() {
            None => Hold::Unchecked,
            Some(_) => Hold::Others,
        };
        self.next_heartbeat(bucket, hold, until).await
    }

    async fn next_heartbeat(&self, bucket: usize, hold: Hold, until: Instant) -> Result<()> {
        let slot = &self.buckets[bucket];
        let changed = slot.changed.notified();
        if hold == Hold::Unchecked {
            slot.nudge.notify_one();
        } else if let Some(pause) = self.bucket(bucket).pause_not_worth_waiting_for(Instant::now())
        {
            return Err(self.paused(pause));
        }
        let in_time = timeout_at(until, changed).await.is_ok();
        let state = self.bucket(bucket);
        match (&state.failure, state.pause()) {
            (Some(failure), _) => Err(failure.clone()),
            _ if state.has_stopped() => Err(Outage::Stopping.into()),
            _ if in_time => Ok(()),
            (_, Some(pause)) => Err(self.paused(pause)),
            _ if state.next_work().is_some() => Err(Outage::Copying.into()),
            _ if hold == Hold::Others => Err(Outage::Unseen.into()),
            _ => Err(Outage::Unsettled.into()),
        }
    }

    /// Redis has refused a stamp of this epoch.
    pub fn distrust(&self, bucket: usize, epoch: Epoch) {
        self.bucket(bucket).distrust(epoch);
        self.buckets[bucket].nudge.notify_one();
    }
}

impl Observer for Recovery {
    /// Fails if this server has left that epoch, because it could then no longer restore these
    /// changes.
    fn note(&self, bucket: usize, epoch: Epoch, changes: &[u8]) -> Result<Owed> {
        let (at, mut owed, mut short_for) =
            (Place { recovery: self, bucket, epoch }, Owed::default(), 0);
        let mut state = at.state()?;
        for change in Change::read_all(changes) {
            if change.kind() == Kind::Member {
                // This one change stands for all that the operation has logged or revealed.
                let (barrier, members) = change.record().split_at(8);
                let members = str::from_utf8(members).map_err(|_| Outage::Unreadable)?;
                if state.in_sync.update(double(barrier), members, &self.process.id) {
                    self.buckets[bucket].confirmed.notify_waiters();
                    self.copy.as_ref().map(Copy::demand);
                }
                state.saw(change.fence());
                state.replica.hear_of(change.dot().position.max(double(barrier)));
                owed.position = Some(change.dot().position);
                continue;
            }
            state.saw(change.dot().position);
            if self.copy.is_some() {
                self.counting(&mut state, |state| state.journal.note(&change));
            }
            if change.reach() == Reach::Journal && !change.has_ended() {
                short_for = short_for.max(change.ends());
            }
        }
        if owed.position.is_some() && !state.replica.is_caught_up() {
            self.buckets[bucket].is_behind.notify_one();
        }
        let now = state
            .clock
            .count()
            .map_or(state.clock.kept.agreed, |it| it.latest(self.options.monotonic.now()));
        drop(state);
        if self.options.alone && short_for > 0 {
            owed.ticket = self.raise_short_for(short_for.saturating_sub(now));
        }
        Ok(owed)
    }
}
