//! Keeps what has been reported from being lost with Redis's data. `docs/safety.md` gives the
//! argument, and `lua/ops/check_in.lua` and `restore.lua` are the other half.
//!
//! - `bucket`: the state machine, with its parts `clock`, `membership`, `progress` and `journal`
//! - `driver`: the task that drives it, with the work in `restore` and `follow`
//! - `copy`: everything lasting, on disk. `share` gets it to one more machine
//! - `leave`: a clean stop
//! - `report`: the same for people
//!
//! This file is what requests see: when an operation may run, and when its reply may be passed on.

mod bucket;
mod clock;
pub mod copy;
mod driver;
mod follow;
mod journal;
mod leave;
mod membership;
mod progress;
mod report;
mod restore;
mod room;
mod share;

use std::{
    path::PathBuf,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, Semaphore, mpsc},
    time::{Instant, timeout_at},
};

pub use self::bucket::Saved;
use self::{
    bucket::{Bucket, Hold, Phase},
    copy::Copy,
    driver::Place,
};
use super::{
    batch::{Batcher, Observer, Owed},
    error::{Outage, Result, StoreError},
    migration::Migration,
    protocol::{
        Change, Monotonic, Reach, Rule, Stamp, Survey, WakeSink,
        timing::{FENCE_STEP, PATIENCE},
    },
};
use crate::{domain::Name, metrics::StoreMetrics};

/// Operations of restoring that may be under way, so that renewals and heartbeats find a short queue.
const RESTORING_AT_ONCE: usize = 128;
const COPYING_AT_ONCE: usize = 8;
const WANTED: usize = 10_000;

pub struct RecoveryOptions {
    pub grace: Duration,
    pub min_pause: Duration,
    pub max_remembered: usize,
    /// From 1 to 2^48.
    pub server: u64,
    pub host: String,
    /// No other server can use the store.
    pub alone: bool,
    /// An empty Redis may be taken for a new one.
    pub first_start: bool,
    /// For messages.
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
    copied: Notify,
    is_leaving: AtomicBool,
}

pub struct Recovery {
    pub batcher: Batcher,
    /// None if nothing is to outlive the server.
    pub copy: Option<Copy>,
    options: RecoveryOptions,
    about: String,
    buckets: Vec<Slot>,
    /// It has joined some bucket.
    is_running: AtomicBool,
    /// In all the journals.
    short_leases: AtomicUsize,
    /// On the embedded store: what the disk says of how long short leases last, and that write's ticket.
    short_for: Mutex<(u64, u64)>,
    restoring: Semaphore,
    copying: Semaphore,
    wanted: (mpsc::Sender<Name>, tokio::sync::Mutex<mpsc::Receiver<Name>>),
    migration: Migration,
    sharing: share::Sharing,
    report: Mutex<report::Report>,
    wakes: WakeSink,
    metrics: StoreMetrics,
}

impl Recovery {
    pub fn new(
        batcher: Batcher,
        copy: Option<(Copy, Vec<Saved>)>,
        mut options: RecoveryOptions,
        wakes: WakeSink,
        metrics: StoreMetrics,
    ) -> Self {
        let (copy, saved) = copy.unzip();
        let (mut saved, server) = (saved.unwrap_or_default(), copy.as_ref().map(Copy::server));
        options.first_start &= saved.iter().all(|saved| saved.origin.is_none());
        saved.resize_with(batcher.layout.buckets().len(), Saved::default);
        // The wall clock is given the time to pass the step that a crash adds to the fences.
        let forgotten = server.as_ref().filter(|server| !server.is_clean).map(|server| {
            let alone =
                Duration::from_millis(server.short_for).max(Duration::from_micros(FENCE_STEP));
            Instant::now() + if options.alone { alone } else { options.grace }
        });
        let slot = |(bucket, saved)| {
            let mut state = Bucket::new(saved, forgotten, options.monotonic.clone());
            state.saw_in_folder(copy.as_ref().map_or(0, |copy| copy.highest_position(bucket)));
            let (news, nudge, changed, copied, is_leaving) = Default::default();
            Slot { state: Mutex::new(state), news, nudge, changed, copied, is_leaving }
        };
        let buckets: Vec<_> = saved.into_iter().enumerate().map(slot).collect();
        let short_leases = buckets.iter().map(|slot| slot.state.lock().unwrap().journal.len());
        let (want, wanted) = mpsc::channel(WANTED);
        Self {
            about: format!("{} {}", env!("CARGO_PKG_VERSION"), options.host),
            short_leases: AtomicUsize::new(short_leases.sum()),
            short_for: Mutex::new((server.map_or(0, |server| server.short_for), 0)),
            batcher,
            copy,
            options,
            buckets,
            is_running: AtomicBool::new(false),
            restoring: Semaphore::new(RESTORING_AT_ONCE),
            copying: Semaphore::new(COPYING_AT_ONCE),
            wanted: (want, wanted.into()),
            migration: Default::default(),
            sharing: Default::default(),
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
        self.bucket(0).progress.origin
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

    /// Paused buckets are watched closely already.
    pub fn nudge_all(&self) {
        for slot in &self.buckets {
            let state = slot.state.lock().unwrap();
            if state.pause().is_none() || state.failure.is_some() {
                slot.nudge.notify_one();
            }
        }
    }

    /// Returns when every bucket has been tried. Only what no retry can help is an error.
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

    /// Succeeds once this server may report from the bucket, and has had a whole copy of it.
    pub async fn introduced(&self, bucket: usize, until: Instant) -> Result<()> {
        let slot = &self.buckets[bucket];
        loop {
            let (changed, copied) = (slot.changed.notified(), slot.copied.notified());
            let why = match &*self.bucket(bucket) {
                state if state.membership.is_member() && state.progress.lineage > 0 => {
                    return Ok(());
                }
                Bucket { failure: Some(failure), .. } => return Err(failure.clone()),
                state if let Some(pause) = state.pause().filter(|pause| !pause.told.brief) => {
                    return Err(StoreError::Paused(pause.into()));
                }
                state if state.membership.is_member() => Outage::Copying,
                _ => Outage::Unseen,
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
            let hold = match self.bucket(bucket).stamp(for_client, Instant::now()) {
                Ok(stamp) => return Ok(stamp),
                Err(hold) => hold,
            };
            Box::pin(self.next_heartbeat(bucket, hold, until)).await?;
        }
    }

    /// Returns when a reply from this epoch may be passed on, as far as membership goes.
    pub async fn may_report(&self, bucket: usize, epoch: u64, until: Instant) -> Result<()> {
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

    /// Returns when what a reply reveals is on disk, and on one more machine if there is one.
    pub async fn make_safe(
        &self,
        bucket: usize,
        epoch: u64,
        owed: Owed,
        replicas: usize,
    ) -> Result<()> {
        let Some((ticket, copy)) = owed.ticket.zip(self.copy.as_ref()) else { return Ok(()) };
        let shares =
            !owed.changes.is_empty() && !self.options.alone && Rule::ShareBeforeReporting.holds();
        let share = async {
            if shares {
                self.share(bucket, epoch, &owed.changes, replicas).await;
            }
        };
        tokio::join!(biased; copy.synced(ticket), share).0
    }

    /// After an operation was told to wait for the pause: returns when it is worth another try.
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
            return Err(StoreError::Paused(pause.into()));
        }
        let in_time = timeout_at(until, changed).await.is_ok();
        let state = self.bucket(bucket);
        match (&state.failure, state.pause()) {
            (Some(failure), _) => Err(failure.clone()),
            _ if matches!(state.phase, Phase::Left) => Err(Outage::Stopping.into()),
            _ if in_time => Ok(()),
            (_, Some(pause)) => Err(StoreError::Paused(pause.into())),
            _ if hold == Hold::Others => Err(Outage::Unseen.into()),
            _ => Err(Outage::Unsettled.into()),
        }
    }

    /// Redis has refused a stamp of this epoch.
    pub fn distrust(&self, bucket: usize, epoch: u64) {
        self.bucket(bucket).distrust(epoch);
        self.buckets[bucket].nudge.notify_one();
    }
}

impl Observer for Recovery {
    /// Fails if the server has left that epoch, and so could no longer restore them.
    fn note(&self, bucket: usize, epoch: u64, changes: &[u8]) -> Result<Owed> {
        let (at, mut owed, mut short_for) =
            (Place { recovery: self, bucket, epoch }, Owed::default(), 0);
        let mut state = at.state()?;
        for change in Change::read_all(changes) {
            let position = change.position();
            state.saw(position);
            let Some(copy) = &self.copy else { continue };
            if !self.counting(&mut state, |state| state.journal.note(&change))
                && position > state.progress.position
            {
                copy.put(bucket, &change, position);
            }
            if change.reach() != Reach::Disk {
                short_for = short_for.max(if change.is_lease() && !change.has_ended() {
                    change.ends()
                } else {
                    0
                });
            } else if !(state.is_old(position) && position <= copy.synced_position(bucket)) {
                owed.changes.push(change);
            }
        }
        let now = state
            .clock
            .count()
            .map_or(state.clock.kept.agreed, |it| it.latest(self.options.monotonic.now()));
        drop(state);
        if let Some(copy) = self.copy.as_ref().filter(|_| !owed.changes.is_empty()) {
            owed.ticket = Some(if Rule::SyncBeforeReporting.holds() { copy.demand() } else { 0 });
        }
        if self.options.alone && short_for > 0 {
            owed.ticket = owed.ticket.max(self.raise_short_for(short_for.saturating_sub(now)));
        }
        Ok(owed)
    }
}
