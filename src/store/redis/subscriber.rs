//! The one connection that listens for wake-ups.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::{Redis, dial::TIMEOUT, url::Address};
use crate::store::{Wake, WakeSink};

const PING_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_AFTER: Duration = Duration::from_millis(200);

impl Redis {
    /// Any primary will do, because a Cluster passes messages to all of its nodes.
    pub(super) async fn subscribe_forever(self: Arc<Self>, wakes: WakeSink) {
        for turn in 0.. {
            if let Ok(primaries) = self.primaries() {
                let node = &primaries[turn % primaries.len()];
                self.listen(&node.address, &wakes).await;
                // If Redis has gone, no request should be the first to find out.
                let _ = node.ping().await;
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    /// Returns when the connection fails or its Redis is no longer a primary.
    async fn listen(&self, address: &Address, wakes: &WakeSink) -> Option<()> {
        let (mut sink, messages) =
            timeout(TIMEOUT, self.dialer.subscriber(address)).await.ok()?.ok()?.split();
        timeout(TIMEOUT, sink.subscribe(&self.demands.channel)).await.ok()?.ok()?;
        wakes(Wake::Everyone);

        let deliver = messages.for_each(|message| {
            Wake::decode(message.get_payload_bytes()).into_iter().for_each(&**wakes);
            std::future::ready(())
        });
        let stay_alive = async {
            while self.primaries().ok()?.iter().any(|node| node.address == *address) {
                sleep(PING_EVERY).await;
                timeout(TIMEOUT, sink.ping::<redis::Value>()).await.ok()?.ok()?;
            }
            None
        };
        tokio::select! {
            () = deliver => None,
            ended = stay_alive => ended,
        }
    }
}
