//! What servers say to each other. Above all: keep this, so that one more machine has it.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use serde_bytes::ByteBuf;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

use super::{Recovery, bucket::Phase};
use crate::store::{
    batch::Terms,
    protocol::{Change, Gossip, Keys, Publish, Request, Rule, Stamp, timing::CONFIRM_WITHIN},
};

/// The server that answered last is asked alone for this long, so that most changes cost one answer.
const ONE_AT_FIRST: Duration = Duration::from_millis(50);
/// Another server is better than a replica, which a wipe reaches too. This long, it is waited for.
const REPLICA_AFTER: Duration = Duration::from_millis(250);
/// Lets the buckets that have news share one message.
const LOOK_AFTER: Duration = Duration::from_millis(10);
const PARCELS_AT_ONCE: usize = 128;

type Parcel = (u64, usize, u64, i64, ByteBuf);

#[derive(Default)]
struct Outbox {
    /// For the one server, and for all.
    parcels: [Vec<Parcel>; 2],
    /// Each with a bucket whose primary is up.
    answers: Vec<(usize, Gossip)>,
    look: Option<usize>,
}

#[derive(Default)]
pub struct Sharing {
    outbox: Mutex<Outbox>,
    has_mail: Notify,
    has_kept: Notify,
    has_news: Notify,
    waiting: Mutex<HashMap<u64, oneshot::Sender<()>>>,
    last_to_answer: AtomicU64,
}

struct Waiting<'a>(&'a Sharing, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().unwrap().remove(&self.1);
    }
}

impl Recovery {
    /// Returns when another server or a replica has the changes, or none has answered in time.
    pub(super) async fn share(
        &self,
        bucket: usize,
        epoch: u64,
        changes: &[Change],
        replicas: usize,
    ) {
        let has_company = {
            let mut state = self.bucket(bucket);
            let first = changes.iter().map(Change::position).min();
            state.progress.unshared_from = state.progress.unshared_from.or(first);
            state.membership.count() > 1
        };
        let by_a_replica = async {
            if has_company {
                sleep(REPLICA_AFTER).await;
            }
            if replicas == 0 && !self.batcher.backend.replicate(bucket).await && has_company {
                std::future::pending().await
            }
        };
        let by_either = async {
            tokio::select! {
                biased;
                () = self.send_until_kept(bucket, epoch, changes), if has_company => {}
                () = by_a_replica => {}
            }
        };
        let _ = timeout(CONFIRM_WITHIN, by_either).await;
    }

    async fn send_until_kept(&self, bucket: usize, epoch: u64, changes: &[Change]) {
        let (sharing, ticket, (sender, mut kept)) =
            (&self.sharing, fastrand::u64(..), oneshot::channel());
        sharing.waiting.lock().unwrap().insert(ticket, sender);
        let offset = self.bucket(bucket).clock.kept.offset;
        let _waiting = Waiting(sharing, ticket);
        let bytes: Vec<u8> =
            changes.iter().flat_map(|change| change.bytes().iter().copied()).collect();
        for (to_all, wait) in
            [(0, ONE_AT_FIRST)].into_iter().chain(std::iter::repeat((1, REPLICA_AFTER)))
        {
            let parcel = (ticket, bucket, epoch, offset, ByteBuf::from(bytes.clone()));
            sharing.outbox.lock().unwrap().parcels[to_all].push(parcel);
            sharing.has_mail.notify_one();
            if timeout(wait, &mut kept).await.is_ok() {
                break;
            }
        }
        let progress = &mut self.bucket(bucket).progress;
        progress.shared.extend(changes.iter().map(Change::position));
        progress.unshared_from = None;
    }

    /// Has the other servers send their heartbeats now.
    pub(super) fn tell_others(&self, bucket: usize) {
        self.sharing.outbox.lock().unwrap().look = Some(bucket);
        self.sharing.has_news.notify_one();
    }

    pub fn hear(&self, gossip: Gossip) {
        let (sharing, me) = (&self.sharing, self.options.server);
        match gossip {
            Gossip::Look { from } if from != me => self.nudge_all(),
            Gossip::Keep { from, to, parcels } if from != me && to.is_none_or(|to| to == me) => {
                let kept: Vec<_> = parcels.iter().filter(|parcel| self.keep(parcel)).collect();
                let Some((_, bucket, ..)) = kept.first() else { return };
                let tickets = kept.iter().map(|(ticket, ..)| *ticket).collect();
                let answer = (*bucket, Gossip::Kept { from: me, to: from, tickets });
                sharing.outbox.lock().unwrap().answers.push(answer);
                sharing.has_kept.notify_one();
            }
            Gossip::Kept { from, to, tickets } if to == me => {
                let mut waiting = sharing.waiting.lock().unwrap();
                for sender in tickets.iter().filter_map(|ticket| waiting.remove(ticket)) {
                    sharing.last_to_answer.store(from, Relaxed);
                    let _ = sender.send(());
                }
            }
            _ => {}
        }
    }

    /// A server that has gone on to another epoch could no longer restore it.
    fn keep(&self, (_, bucket, epoch, offset, changes): &Parcel) -> bool {
        let Some((copy, slot)) = self.copy.as_ref().zip(self.buckets.get(*bucket)) else {
            return false;
        };
        let mut state = slot.state.lock().unwrap();
        if state.epoch != *epoch || matches!(state.phase, Phase::Starting | Phase::Left) {
            return false;
        }
        state.clock.note_offset(*offset);
        for change in Change::read_all(changes) {
            state.saw(change.position());
            if change.position() > state.progress.position {
                self.counting(&mut state, |state| state.journal.note(&change));
                state.progress.shared.insert(change.position());
                copy.put(*bucket, &change, change.position());
            }
        }
        true
    }

    async fn publish(&self, bucket: usize, gossip: Gossip) {
        let publish = Publish { message: &gossip.encode() };
        let request = Request::new(bucket, Keys::Bucket, Stamp::NONE, &publish);
        // Whoever waits for an answer asks again.
        let _ = self.batcher.run(request, Terms::default()).await;
    }

    async fn publish_all(&self, messages: Vec<(usize, Gossip)>) {
        let all = messages.into_iter().map(|(bucket, gossip)| self.publish(bucket, gossip));
        let _ = timeout(ONE_AT_FIRST * 2, join_all(all)).await;
    }

    pub(super) async fn gossip_forever(&self) {
        let (sharing, from) = (&self.sharing, self.options.server);
        let mail = async {
            loop {
                sharing.has_mail.notified().await;
                let parcels = std::mem::take(&mut sharing.outbox.lock().unwrap().parcels);
                let mut messages = Vec::new();
                let one = Some(sharing.last_to_answer.load(Relaxed)).filter(|id| *id > 0);
                for (parcels, to) in parcels.iter().zip([one, None]) {
                    let keep = |some: &[Parcel]| {
                        (some[0].1, Gossip::Keep { from, to, parcels: some.into() })
                    };
                    messages.extend(parcels.chunks(PARCELS_AT_ONCE).map(keep));
                }
                self.publish_all(messages).await;
            }
        };
        let answers = async {
            while let Some(copy) = &self.copy {
                sharing.has_kept.notified().await;
                let answers = std::mem::take(&mut sharing.outbox.lock().unwrap().answers);
                if !Rule::SyncBeforeConfirming.holds() || copy.synced(copy.demand()).await.is_ok() {
                    self.publish_all(answers).await;
                }
            }
        };
        let news = async {
            loop {
                sharing.has_news.notified().await;
                sleep(LOOK_AFTER).await;
                let look = sharing.outbox.lock().unwrap().look.take();
                if let Some(bucket) = look {
                    self.publish(bucket, Gossip::Look { from }).await;
                }
                sleep(4 * LOOK_AFTER).await;
            }
        };
        tokio::join!(biased; mail, answers, news);
    }
}
