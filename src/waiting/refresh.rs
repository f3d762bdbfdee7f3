//! Keeps this server's places and watches alive, a batch to a store call.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::{MissedTickBehavior, interval};

use super::{STAY_MS, Waiting, hub::Sleepers};
use crate::{
    lock::Name,
    store::{BUCKETS, bucket_of},
};

const REFRESH_EVERY: Duration = Duration::from_secs(1);
const BATCH: usize = 500;
const LOCKS_AT_ONCE_PER_BUCKET: usize = 4;

impl Waiting {
    /// Buckets go side by side, so that a dead shard cannot hold up a healthy one's places.
    pub(super) async fn refresh_forever(self: Arc<Self>) {
        let mut ticks = interval(REFRESH_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut rounds: Vec<Option<tokio::task::JoinHandle<()>>> =
            (0..BUCKETS).map(|_| None).collect();
        loop {
            ticks.tick().await;
            let mut buckets = vec![Vec::new(); BUCKETS];
            for name in self.hub.names() {
                buckets[bucket_of(&name)].push(name);
            }
            for (names, round) in buckets.into_iter().zip(&mut rounds) {
                if !names.is_empty() && round.as_ref().is_none_or(|round| round.is_finished()) {
                    *round = Some(tokio::spawn(Arc::clone(&self).refresh_all(names)));
                }
            }
        }
    }

    async fn refresh_all(self: Arc<Self>, names: Vec<Name>) {
        let refresh = |name| self.refresh(name);
        stream::iter(names).for_each_concurrent(LOCKS_AT_ONCE_PER_BUCKET, refresh).await;
    }

    async fn refresh(&self, name: Name) {
        let Some(Sleepers { tokens, watched }) = self.hub.sleepers(&name) else { return };
        let only_watchers = tokens.is_empty().then_some(&[][..]);
        for batch in tokens.chunks(BATCH).chain(only_watchers) {
            match self.store.refresh(&name, batch, watched, STAY_MS).await {
                Ok(found) => self.hub.refreshed(&name, found),
                Err(_) => return self.hub.refresh_failed(&name),
            }
        }
    }
}
