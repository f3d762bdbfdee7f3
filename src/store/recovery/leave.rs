//! A clean stop. The server hands over its short leases and takes its name off the list, so that
//! no recovery awaits it. Whatever it cannot hand over, it saves for its next start.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use serde_bytes::ByteBuf;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Place, Recovery, merge::name_of};
use crate::{
    domain::Name,
    store::{
        batch::{Answer, Terms},
        error::{Outage, Result},
        protocol::{
            Adopt, Adopted, Keys, Leave, Request, Rule,
            timing::{HUNG, PATIENCE, SILENCE},
        },
    },
};

const LOOK_EVERY: Duration = Duration::from_millis(25);
const LOCKS_AT_ONCE: usize = 16;

impl Recovery {
    /// Call it when no more requests are served. It gives up on Redis at `deadline`.
    pub async fn leave(&self, deadline: Instant) {
        let leave = async |bucket| timeout_at(deadline, self.leave_bucket(bucket)).await;
        self.is_leaving.store(true, Relaxed);
        if !self.options.alone && self.check_disk().is_ok() {
            let left = join_all((0..self.buckets.len()).map(leave)).await;
            if left.iter().any(|left| left.is_err()) {
                tracing::warn!(
                    "this server could not hand over to Redis in time. If Redis loses data before \
                     it is back, the recovery may wait for it, so keep its state folder"
                );
            }
        }
        // From here on no reply is passed on, so what is saved is all that was reported.
        let Some(copy) = &self.copy else { return };
        for bucket in 0..self.buckets.len() {
            let mut state = self.bucket(bucket);
            state.stop();
            let (mut saved, leases) = (state.saved(), state.journal.leases(&[], &[], usize::MAX));
            saved.journal = leases.iter().map(|lease| ByteBuf::from(&lease.bytes()[..])).collect();
            copy.save(bucket, &saved);
        }
        copy.change_server(|server| server.is_clean = self.process.forgotten_for().is_none());
        if !matches!(timeout(HUNG, copy.merge()).await, Ok(Ok(()))) {
            tracing::error!(
                "the state folder was not saved, so the next start counts as one after a crash"
            );
        }
    }

    async fn leave_bucket(&self, bucket: usize) {
        let slot = &self.buckets[bucket];
        loop {
            let changed = slot.changed.notified();
            let epoch = {
                let state = self.bucket(bucket);
                if !state.is_in_an_epoch() {
                    return;
                }
                state.next_work().is_none().then(|| state.epoch())
            };
            if let Some(epoch) = epoch {
                if (Place { recovery: self, bucket, epoch }).leave().await.is_ok() {
                    return;
                }
                slot.has_left.store(false, Relaxed);
                self.distrust(bucket, epoch);
                // While Redis is known to be down, calls fail at once.
                sleep(LOOK_EVERY).await;
            }
            changed.await;
        }
    }
}

impl Place<'_> {
    async fn leave(&self) -> Result<()> {
        let leases = self.state()?.journal.leases(&[], &[], usize::MAX);
        if Rule::HandOver.holds() {
            let names = leases.iter().map(name_of).collect::<Result<BTreeSet<_>>>()?;
            let adoptions = stream::iter(names).map(|name| self.adopt(name));
            adoptions.buffer_unordered(LOCKS_AT_ONCE).try_collect::<()>().await?;
            if !leases.is_empty() {
                let end = self.state()?.replica.end();
                self.confirmed(end, Instant::now() + PATIENCE).await?;
            }
        }
        self.recovery.buckets[self.bucket].has_left.store(true, Relaxed);
        let (mut unaware, since) = self.strike_name(None).await?;
        self.state()?.has_left();
        self.recovery.tell_others(self.bucket);
        // Until the others have read the new list, they would await this server after a wipe.
        let all_know = async {
            while unaware > 0 {
                sleep(LOOK_EVERY).await;
                unaware = self.strike_name(Some(since)).await.map_or(0, |(unaware, _)| unaware);
            }
        };
        // This server's own copy should also show that it has left.
        let follow = async {
            while self.state().is_ok_and(|state| !state.replica.is_caught_up()) {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = timeout(SILENCE, async { tokio::join!(biased; all_know, follow) }).await;
        Ok(())
    }

    async fn adopt(&self, name: Name) -> Result<()> {
        let (_turn, mut from) = (self.recovery.restoring.acquire().await, 0);
        while let Adopted::More(fence) = self.run(Keys::All(name.clone()), &Adopt { from }).await? {
            from = fence;
        }
        Ok(())
    }

    async fn strike_name(&self, since: Option<u64>) -> Result<(usize, u64)> {
        let stamp = self.state()?.stamp(false, Instant::now()).map_err(|_| Outage::Unsettled)?;
        let request = Request::new(self.bucket, Keys::Bucket, stamp, &Leave { since });
        match self.recovery.batcher.run(request, Terms::default()).await? {
            Answer::Ran(ran) => ran.read::<Leave>(),
            Answer::Unchecked | Answer::Recovering => Err(Outage::JustLost.into()),
        }
    }
}
