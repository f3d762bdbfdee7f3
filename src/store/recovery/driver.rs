//! The one task that drives every bucket's state machine: it sends the calls, and does the work.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep_until};

use super::{
    Recovery,
    bucket::{Call, Event, Work},
    clock::Trip,
};
use crate::store::{
    batch::{Answer, Terms},
    error::{Outage, Result, StoreError, Unfit},
    protocol::{
        CheckIn, CheckedIn, Epoch, Heartbeat, Keys, MAX_SERVERS, Operation, Pulse, ReadClock,
        Request, Timed, Wake,
    },
};

/// How many calls may follow each other without a rest.
const IN_A_ROW: usize = 8;

enum Sent {
    ReadClock { sets_back: bool },
    CheckIn { replicas: usize },
    Heartbeat,
}

impl Recovery {
    /// Returns only if this server must stop.
    pub async fn drive(&self) -> StoreError {
        let (origin, buckets) = (Instant::now(), 0..self.buckets.len());
        let heartbeats = async {
            self.note_start().await;
            if let Err(unfit @ StoreError::Unfit(Unfit::RefusesScan(_) | Unfit::NewerFormat(_))) =
                self.migration.at_start(&self.batcher).await
            {
                return Err(unfit);
            }
            try_join_all(buckets.clone().map(|bucket| self.beat_forever(bucket, origin))).await
        };
        let chores = async {
            tokio::join!(
                biased;
                join_all(buckets.clone().map(|bucket| self.work_forever(bucket))),
                join_all(buckets.clone().map(|bucket| self.follow_forever(bucket))),
                self.confirm_forever(),
                self.drop_forever(),
                self.gossip_forever(),
                self.report_forever(),
            )
        };
        tokio::select! {
            biased;
            Err(fatal) = heartbeats => fatal,
            _ = chores => unreachable!("none of them returns"),
        }
    }

    async fn beat_forever(&self, bucket: usize, origin: Instant) -> Result<()> {
        let slot = &self.buckets[bucket];
        loop {
            for _ in 0..IN_A_ROW {
                let Some((request, sent)) = self.next_request(bucket) else { break };
                let called = self.call(bucket, request, sent).await;
                self.bucket(bucket).failure = called.as_ref().err().cloned();
                if !matches!(called, Ok(true))
                    || self.bucket(bucket).stamp(false, Instant::now()).is_ok()
                {
                    slot.changed.notify_waiters();
                }
                match called {
                    Err(
                        fatal @ StoreError::Unfit(Unfit::OtherStore(_) | Unfit::RefusesScan(_)),
                    ) => return Err(fatal),
                    Ok(true) => {}
                    Ok(false) | Err(_) => break,
                }
            }
            let (period, wait_ends) = self.bucket(bucket).pace(Instant::now());
            // Buckets tick together, to share calls.
            let tick = origin + period * (origin.elapsed().div_duration_f64(period) as u32 + 1);
            tokio::select! {
                biased;
                () = slot.nudge.notified() => {}
                () = sleep_until(wait_ends.map_or(tick, |ends| ends.min(tick))) => {}
            }
        }
    }

    fn next_request(&self, bucket: usize) -> Option<(Request, Sent)> {
        let state = self.bucket(bucket);
        // A server whose disk has failed falls silent, so that the others treat it as dead.
        if state.has_stopped()
            || self.buckets[bucket].has_left.load(Relaxed)
            || self.check_disk().is_err()
        {
            return None;
        }
        // One bucket is enough to say who the servers are.
        let about = (bucket == 0).then_some(&*self.about);
        let (call, stamp) =
            state.next_call(self.options.grace, about, self.is_running.load(Relaxed));
        Some(match call {
            Call::ReadClock(op) => (
                Request::new(bucket, Keys::Bucket, stamp, &op),
                Sent::ReadClock { sets_back: op.sets_back },
            ),
            Call::Heartbeat(op) => {
                (Request::new(bucket, Keys::Record, stamp, &op), Sent::Heartbeat)
            }
            Call::CheckIn(op, replicas) => {
                (Request::new(bucket, Keys::Bucket, stamp, &op), Sent::CheckIn { replicas })
            }
        })
    }

    async fn exchange(&self, request: Request, sent: Sent) -> Result<Event> {
        let replicas = if let Sent::CheckIn { replicas } = sent { replicas } else { 0 };
        let Answer::Ran(ran) =
            self.batcher.run(request, Terms { replicas, shed_after: None }).await?
        else {
            return Ok(Event::Unchecked);
        };
        if let Err(unwitnessed @ Outage::Unwitnessed) = &ran.confirmed {
            return Err(unwitnessed.clone().into());
        }
        Ok(match sent {
            Sent::ReadClock { sets_back } => match ran.read::<ReadClock>()? {
                Timed::Reading(reading) => Event::Clock(reading, sets_back),
                Timed::OtherFormat(format) => {
                    Box::pin(self.migration.run(&self.batcher, format)).await?;
                    Event::Unchecked
                }
            },
            Sent::Heartbeat => match ran.read::<Heartbeat>()? {
                Pulse::Beat(beat) => Event::Beat(beat),
                Pulse::CheckIn => Event::ListChanged,
            },
            Sent::CheckIn { replicas } => match ran.read::<CheckIn>()? {
                CheckedIn::Listed(reply) => {
                    Event::Listed(reply, replicas > 0 && ran.confirmed.is_ok())
                }
                CheckedIn::Crowded => return Err(Unfit::Crowded(MAX_SERVERS).into()),
                CheckedIn::Foreign => {
                    return Err(Unfit::OtherStore(self.options.folder.clone()).into());
                }
            },
        })
    }

    /// True if another call should follow at once.
    async fn call(&self, bucket: usize, request: Request, kind: Sent) -> Result<bool> {
        let (monotonic, began) = (&self.options.monotonic, Instant::now());
        let sent = monotonic.now();
        let event = self.exchange(request, kind).await;
        self.metrics.record(began.elapsed(), event.is_ok());
        let mut event = event?;
        self.take_news(bucket, &mut event);
        let at = Trip { sent, received: monotonic.now() };
        let (actions, served_at) = {
            let mut state = self.bucket(bucket);
            if state.has_stopped() {
                return Ok(false);
            }
            let served_at = state.ran_at();
            let actions = self.counting(&mut state, |state| state.handle(event, at));
            state.woke_at.take_if(|woke| self.batcher.backend.was_named_since(bucket, *woke));
            if let Some(copy) = self.copy.as_ref().filter(|_| actions.save) {
                copy.save(bucket, &state.saved());
            }
            (actions, served_at)
        };
        if actions.report_loss.is_some_and(|cause| self.report_loss(cause, served_at)) {
            // The other buckets have probably lost something too.
            self.nudge_all();
        }
        if actions.tell_others && !self.options.alone {
            self.tell_others(bucket);
        }
        if actions.wake_waiters {
            (self.wakes)(Wake::Resumed { bucket });
        }
        self.buckets[bucket].confirmed.notify_waiters();
        self.sync_fence(bucket).await?;
        Ok(actions.call_again)
    }

    /// Syncs the bucket's fence now if replies wait for that. The usual lazy sync is too late for a
    /// new folder, or for a fence that has jumped.
    async fn sync_fence(&self, bucket: usize) -> Result<()> {
        let (high, copy) = {
            let mut state = self.bucket(bucket);
            let synced = self.copy.as_ref().map_or(1 << 53, |copy| copy.synced_high(bucket));
            state.high_on_disk = state.high_on_disk.max(synced);
            let Some(copy) = self.copy.as_ref().filter(|_| state.awaits_the_disk()) else {
                return Ok(());
            };
            let saved = state.saved();
            copy.save(bucket, &saved);
            (saved.high, copy)
        };
        let synced = copy.synced(copy.demand()).await;
        let mut state = self.bucket(bucket);
        // On a full disk short leases go on, as long as the wall clock would put the next epoch
        // above the fence.
        if state.is_ahead_of_the_wall_clock() {
            self.check_disk().and(synced)?;
        }
        state.high_on_disk = high;
        Ok(())
    }

    /// Keeps the parts of a reply that are for the rest of the store, such as the counts of jobs.
    fn take_news(&self, bucket: usize, event: &mut Event) {
        let beat = match event {
            Event::Beat(beat) => beat,
            Event::Listed(reply, _) => {
                self.is_running.store(true, Relaxed);
                self.note_hosts(bucket, std::mem::take(&mut reply.about), reply.pause.is_some());
                &mut reply.beat
            }
            _ => return,
        };
        let mut news = self.buckets[bucket].news.lock().unwrap();
        news.job_counts = std::mem::take(&mut beat.job_counts).into_vec();
        news.survey = beat.survey.take().or(news.survey.take());
    }

    pub(super) fn place(&self, bucket: usize) -> Place<'_> {
        Place { recovery: self, bucket, epoch: self.bucket(bucket).epoch() }
    }

    /// Restores the journal and merges the copy in each new epoch, and then joins the set in sync.
    async fn work_forever(&self, bucket: usize) {
        let slot = &self.buckets[bucket];
        loop {
            let (changed, copied) = (slot.changed.notified(), slot.copied.notified());
            let at = self.place(bucket);
            let work = at.state().ok().and_then(|state| state.next_work());
            let done = match work {
                Some(Work::Journal { survived, empty }) => {
                    Box::pin(at.restore_journal(survived, empty)).await
                }
                Some(Work::Merge) => Box::pin(at.merge()).await,
                None if at.may_join() => Box::pin(at.join()).await,
                None => {
                    tokio::select! { biased; () = changed => {}, () = copied => {} }
                    continue;
                }
            };
            match (done, work) {
                (Ok(()), Some(work)) => {
                    self.bucket(bucket).finished(at.epoch, work);
                    if work == Work::Merge {
                        slot.nudge.notify_one();
                    }
                }
                (Ok(()), None) if at.state().is_ok_and(|it| it.in_sync.has(&self.process.id)) => {
                    slot.copied.notify_waiters();
                }
                _ => slot.changed.notified().await,
            }
        }
    }
}

/// A bucket in one epoch. Its methods fail once the server has gone on to another epoch.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub recovery: &'a Recovery,
    pub bucket: usize,
    pub epoch: Epoch,
}

impl Place<'_> {
    pub fn state(&self) -> Result<std::sync::MutexGuard<'_, super::Bucket>> {
        Some(self.recovery.bucket(self.bucket))
            .filter(|state| state.epoch() == self.epoch)
            .ok_or(Outage::JustLost.into())
    }

    /// Runs an operation that is safe to repeat, and retries it for as long as the epoch lasts.
    pub async fn run<Op: Operation>(&self, keys: Keys, operation: &Op) -> Result<Op::Reply> {
        let (recovery, slot) = (self.recovery, &self.recovery.buckets[self.bucket]);
        loop {
            let changed = slot.changed.notified();
            let Ok(stamp) = self.state()?.stamp(false, Instant::now()) else {
                changed.await;
                continue;
            };
            let request = Request::new(self.bucket, keys.clone(), stamp, operation);
            match recovery.batcher.run(request, Terms::default()).await {
                Ok(Answer::Ran(ran)) => return ran.read::<Op>(),
                Ok(Answer::Recovering) => return Err(Outage::JustLost.into()),
                Ok(Answer::Unchecked) => recovery.distrust(self.bucket, self.epoch),
                Err(failed @ StoreError::Script(_)) => return Err(failed),
                Err(_) => slot.changed.notified().await,
            }
        }
    }
}
