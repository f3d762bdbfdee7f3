//! Runs a typed operation under its bucket's stamp.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    Result, Store, StoreError,
    batch::{Answer, Terms},
    error::Outage,
    protocol::{Audience, Keys, Operation, Request, Rule, Stamp, Urgency, timing::PATIENCE},
};
use crate::domain::Name;

const LONGEST_QUEUEING: Duration = Duration::from_millis(500);

pub struct Outcome<Reply> {
    pub reply: Reply,
    /// Whether what the reply tells of is as safe as it must be before a client relies on it.
    pub confirmed: Result<()>,
    /// The stamp that the operation ran under.
    pub stamp: Stamp,
    /// The operation ran after this instant.
    pub sent: Instant,
}

impl<Reply> Outcome<Reply> {
    pub fn confirmed_reply(self) -> Result<Reply> {
        self.confirmed.map(|()| self.reply)
    }
}

impl Store {
    pub(super) async fn on_bucket<Op: Operation>(
        &self,
        bucket: usize,
        op: Op,
    ) -> Result<Op::Reply> {
        self.run(bucket, Keys::Bucket, &op, false).await?.confirmed_reply()
    }

    pub(super) async fn on_lock<Op: Operation>(&self, name: &Name, op: Op) -> Result<Op::Reply> {
        let (bucket, keys) = (self.layout().bucket_of(name), Keys::All(name.clone()));
        self.run(bucket, keys, &op, false).await?.confirmed_reply()
    }

    /// The fewest keys that are likely to do. `wanted` is `Keys::Shortcut`, `Plain` or `All`.
    pub(super) fn keys_for(&self, name: &Name, wanted: fn(Name) -> Keys) -> Keys {
        match wanted(name.clone()) {
            _ if self.contended.lately(name) => Keys::All(name.clone()),
            Keys::Shortcut(name) if !Rule::TakeShortcuts.holds() => Keys::Plain(name),
            keys => keys,
        }
    }

    pub(super) async fn run<Op: Operation>(
        &self,
        bucket: usize,
        keys: Keys,
        operation: &Op,
        needs_replicas: bool,
    ) -> Result<Outcome<Op::Reply>> {
        let (recovery, for_client) = (&self.recovery, Op::AUDIENCE == Audience::Client);
        let (until, replicas) =
            (Instant::now() + PATIENCE, if needs_replicas { self.min_replicas } else { 0 });
        loop {
            let stamp = recovery.stamp(bucket, for_client, until).await?;
            let (sent, epoch) = (Instant::now(), stamp.epoch.unwrap_or_default());
            let shed_after =
                (for_client && Op::URGENCY != Urgency::Urgent).then(|| sent + LONGEST_QUEUEING);
            let request = Request::new(bucket, keys.clone(), stamp, operation);
            let answer = recovery.batcher.run(request, Terms { replicas, shed_after }).await;
            let unconfirmed = matches!(&answer, Ok(Answer::Ran(ran)) if ran.confirmed.is_err());
            if !matches!(answer, Err(StoreError::Overloaded)) {
                self.metrics.record(sent.elapsed(), answer.is_ok() && !unconfirmed);
            }
            let ran = match answer? {
                Answer::Ran(ran) => ran,
                Answer::Unchecked if sent > until => return Err(Outage::Unsettled.into()),
                Answer::Unchecked => {
                    recovery.distrust(bucket, epoch);
                    continue;
                }
                Answer::Recovering => {
                    Box::pin(recovery.ride_out_pause(bucket, until)).await?;
                    continue;
                }
            };
            if let Some(name) = keys.name().filter(|_| ran.widened) {
                self.contended.note(name);
            }
            let reply = ran.read::<Op>()?;
            let mut confirmed = match ran.confirmed {
                // This node may not be the primary, so not even a refusal can be believed.
                Err(Outage::Unwitnessed) if Op::URGENCY != Urgency::Grant => {
                    return Err(Outage::Unwitnessed.into());
                }
                confirmed => confirmed.map_err(StoreError::from),
            };
            if for_client {
                if ran.owed.ticket.or(ran.owed.position).is_some() && confirmed.is_ok() {
                    confirmed = Box::pin(recovery.make_safe(bucket, epoch, ran.owed)).await;
                }
                recovery.may_report(bucket, epoch, until).await?;
            }
            return Ok(Outcome { reply, confirmed, stamp, sent });
        }
    }

    /// Runs an operation under this stamp or not at all.
    pub(super) async fn run_under<Op: Operation>(&self, stamp: Stamp, name: &Name, operation: Op) {
        let (bucket, keys) = (self.layout().bucket_of(name), Keys::All(name.clone()));
        let request = Request::new(bucket, keys, stamp, &operation);
        let _ = self.recovery.batcher.run(request, Terms::default()).await;
    }
}

/// The locks that needed all their keys in the last second or so. Declaring all keys at once saves
/// their operations a round trip. Two names may share a slot here, which costs only a few needless
/// keys.
pub struct Contended {
    started: Instant,
    until_second: Vec<AtomicU64>,
}

impl Contended {
    pub fn new() -> Self {
        let until_second = (0..4096).map(|_| AtomicU64::new(0)).collect();
        Self { started: Instant::now(), until_second }
    }

    fn note(&self, name: &Name) {
        self.slot(name).store(self.started.elapsed().as_secs() + 2, Relaxed);
    }

    fn lately(&self, name: &Name) -> bool {
        let until = self.slot(name).load(Relaxed);
        until > 0 && until > self.started.elapsed().as_secs()
    }

    fn slot(&self, name: &Name) -> &AtomicU64 {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
        &self.until_second[hash as usize % self.until_second.len()]
    }
}
