//! The servers in sync tell each other how far their disks are, and a reply waits for all of them.
//! One that lags is dropped from the set, and joins again when it has caught up.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Place, Recovery, copy::Copy};
use crate::store::{
    batch::Terms,
    error::{Outage, Result},
    protocol::{
        Dot, DropServers, Gossip, Join, Keys, MAX_IN_SYNC, Publish, Request, Rule, Stamp, Tick,
        timing::{CONFIRM_WITHIN, HEARTBEAT},
    },
};

/// A confirmation can be lost, so a reply that has waited this long asks the others to confirm
/// again.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// This delay lets the buckets that have news share one message.
const LOOK_AFTER: Duration = Duration::from_millis(10);
/// A server that was dropped stays out for this long, so that one which often stalls seldom slows
/// the others.
const REJOIN_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Confirming {
    /// Each is set when that message should be sent, and names a bucket whose primary can publish
    /// it.
    look: Mutex<Option<usize>>,
    ask: Mutex<Option<usize>>,
    has_news: Notify,
    /// Another server has asked this one to confirm again.
    is_asked: AtomicBool,
    /// The servers to drop, each with the time at which it was found to lag.
    suspects: Mutex<BTreeMap<String, Tick>>,
    has_suspects: Notify,
}

impl Place<'_> {
    /// Returns when every server in sync has the log up to this position on its disk.
    pub async fn confirmed(&self, position: u64, until: Instant) -> Result<()> {
        let (recovery, began) = (self.recovery, Instant::now());
        let mut ask_at = began + ASK_EVERY;
        loop {
            let confirmed = recovery.buckets[self.bucket].confirmed.notified();
            if self.state()?.in_sync.has_confirmed(position) {
                return Ok(());
            } else if timeout_at(ask_at, confirmed).await.is_ok() {
                continue;
            }
            recovery.check_disk()?;
            let laggards: Vec<_> =
                self.state()?.in_sync.laggards(position).map(String::from).collect();
            let is_alone = self.state()?.in_sync.ids().all(|id| id == recovery.process.id);
            if let Some(full) = recovery.copy.as_ref().and_then(Copy::no_room).filter(|_| is_alone)
            {
                return Err(full.into());
            } else if Instant::now() >= until {
                return Err(Outage::NotInSync.into());
            } else if began.elapsed() >= CONFIRM_WITHIN && !is_alone {
                recovery.suspect(laggards);
            }
            *recovery.confirming.ask.lock().unwrap() = Some(self.bucket);
            recovery.confirming.has_news.notify_one();
            recovery.hear(Gossip::Ask { bucket: self.bucket });
            ask_at = Instant::now() + ASK_EVERY;
        }
    }

    /// Whether this server should join the set in sync now. The first bucket decides who is in it,
    /// so that the set is the same in all buckets.
    pub fn may_join(&self) -> bool {
        let (recovery, own) = (self.recovery, &self.recovery.process.id);
        let Some(copy) = &recovery.copy else { return false };
        let is_chosen = self.bucket == 0 || {
            let first = recovery.bucket(0);
            let is_stuck = first.pause().is_some_and(|pause| !pause.told.brief);
            first.in_sync.has(own) || first.failure.is_some() || is_stuck
        };
        let Ok(state) = self.state() else { return false };
        let (formers, in_sync) = (state.formers(), &state.in_sync);
        let others = in_sync.ids().filter(|id| !formers.contains(id)).count();
        let is_prompt =
            !copy.is_slow() && in_sync.dropped_at.is_none_or(|at| at.elapsed() >= REJOIN_AFTER);
        let is_fit = copy.no_room().is_none() && recovery.check_disk().is_ok();
        let is_wanted = others == 0 || others < MAX_IN_SYNC && is_chosen && is_prompt;
        is_wanted
            && is_fit
            && !in_sync.has(own)
            && state.is_up_to_date()
            && !recovery.is_leaving.load(Relaxed)
    }

    pub async fn join(&self) -> Result<()> {
        let (recovery, formers) = (self.recovery, self.state()?.formers());
        self.run(Keys::Bucket, &Join { about: &recovery.about, formers: &formers }).await?;
        if self.bucket == 0 {
            recovery.buckets.iter().for_each(|slot| slot.copied.notify_waiters());
        }
        Ok(())
    }
}

impl Recovery {
    pub fn hear(&self, gossip: Gossip) {
        match gossip {
            Gossip::Look { from } if from != self.options.server => self.nudge_all(),
            Gossip::Look { .. } => {}
            Gossip::Synced { from, buckets } => {
                for (bucket, dot) in buckets {
                    self.note_synced(&from, bucket, dot);
                }
            }
            Gossip::Ask { bucket } => {
                let Some((copy, slot)) = self.copy.as_ref().zip(self.buckets.get(bucket)) else {
                    return;
                };
                if slot.state.lock().unwrap().in_sync.has(&self.process.id) {
                    // This server may not know that it has missed a change, and a heartbeat shows
                    // that.
                    slot.nudge.notify_one();
                    self.confirming.is_asked.store(true, Relaxed);
                    copy.demand();
                }
            }
        }
    }

    fn note_synced(&self, id: &str, bucket: usize, dot: Dot) {
        let Some(slot) = self.buckets.get(bucket) else { return };
        let mut state = slot.state.lock().unwrap();
        if state.epoch() == dot.epoch {
            state.in_sync.confirm(id, dot.position);
            slot.confirmed.notify_waiters();
        }
    }

    /// Asks the other servers to send their heartbeats now.
    pub(super) fn tell_others(&self, bucket: usize) {
        *self.confirming.look.lock().unwrap() = Some(bucket);
        self.confirming.has_news.notify_one();
    }

    async fn publish(&self, bucket: usize, gossip: Gossip) {
        let publish = Publish { message: &gossip.encode() };
        let request = Request::new(bucket, Keys::Bucket, Stamp::NONE, &publish);
        // If this is lost, the server that waits for it asks again.
        let _ = timeout(ASK_EVERY, self.batcher.run(request, Terms::default())).await;
    }

    pub(super) async fn gossip_forever(&self) {
        let confirming = &self.confirming;
        loop {
            confirming.has_news.notified().await;
            sleep(LOOK_AFTER).await;
            let [look, ask] =
                [&confirming.look, &confirming.ask].map(|it| it.lock().unwrap().take());
            let look = look.map(|bucket| (bucket, Gossip::Look { from: self.options.server }));
            for (bucket, gossip) in
                look.into_iter().chain(ask.map(|bucket| (bucket, Gossip::Ask { bucket })))
            {
                self.publish(bucket, gossip).await;
            }
            sleep(4 * LOOK_AFTER).await;
        }
    }

    /// After each write to disk, tells the other servers how far this one has come, in the buckets
    /// where it is in sync.
    pub(super) async fn confirm_forever(&self) {
        let Some(copy) = &self.copy else { return std::future::pending().await };
        let (own, mut told) = (&self.process.id, vec![Dot::default(); self.buckets.len()]);
        loop {
            let has_written = copy.has_written.notified();
            let (is_asked, mut buckets) =
                (self.confirming.is_asked.swap(false, Relaxed), Vec::new());
            let mut has_company = false;
            for (bucket, dot) in copy.synced_dots().into_iter().enumerate().take(told.len()) {
                if (is_asked || told[bucket] != dot) && self.bucket(bucket).in_sync.has(own) {
                    self.note_synced(own, bucket, dot);
                    has_company |= self.bucket(bucket).membership.count() > 1 || is_asked;
                    buckets.push((bucket, dot));
                    told[bucket] = dot;
                }
            }
            let is_up = |(bucket, _): &&(usize, Dot)| self.bucket(*bucket).failure.is_none();
            match buckets.iter().find(is_up).filter(|_| has_company) {
                Some(&(bucket, _)) => {
                    self.publish(bucket, Gossip::Synced { from: own.clone(), buckets }).await
                }
                None => has_written.await,
            }
        }
    }

    pub(super) fn suspect(&self, ids: Vec<String>) {
        let mut suspects = self.confirming.suspects.lock().unwrap();
        for id in ids {
            suspects.entry(id).or_insert(self.options.monotonic.now());
        }
        self.confirming.has_suspects.notify_one();
    }

    /// Drops the servers that lag from every bucket, so that they hold up the store only once.
    pub(super) async fn drop_forever(&self) {
        loop {
            self.confirming.has_suspects.notified().await;
            let suspects = self.confirming.suspects.lock().unwrap().clone();
            let Some(since) = suspects.values().max().copied() else { continue };
            let ids: &String = &suspects.keys().flat_map(|id| [id, ","]).collect();
            let drop_from = async |bucket| {
                let at = self.place(bucket);
                // Otherwise a server that is cut off together with an old primary would go on alone.
                while !self.batcher.backend.was_named_since(bucket, since)
                    && Rule::DropNeedsAWitness.holds()
                {
                    sleep(LOOK_AFTER * 2).await;
                }
                let is_any_in = at.state().ok()?.in_sync.ids().any(|id| suspects.contains_key(id));
                at.run(Keys::Bucket, &is_any_in.then_some(DropServers { ids })?).await.ok()
            };
            let drops = (0..self.buckets.len()).map(|bucket| timeout(HEARTBEAT, drop_from(bucket)));
            if join_all(drops).await.iter().any(|dropped| matches!(dropped, Ok(Some(_)))) {
                self.report_dropped(suspects.keys());
            }
            self.confirming.suspects.lock().unwrap().retain(|id, _| !suspects.contains_key(id));
        }
    }
}
