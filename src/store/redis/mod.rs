//! The Redis back end: one node, Sentinel or Cluster.
//!
//! It routes for itself, because a recovery pause must know which process runs each call, and a
//! call must never be sent twice behind the caller's back.

mod dial;
mod fitness;
mod node;
mod routes;
mod session;
mod subscriber;
mod url;
mod witnesses;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::{join_all, select_ok};
use tokio::time::sleep;

use self::{
    dial::Dialer, fitness::Demands, node::Node, routes::Routes, url::Topology, witnesses::Witnesses,
};
pub use self::{session::Session, url::RedisUrl};
use super::{Result, StoreError, WakeSink, layout::Layout};

const POLL_EVERY: Duration = Duration::from_millis(250);
const INSPECT_EVERY: Duration = Duration::from_secs(1);

pub struct RedisOptions {
    pub url: RedisUrl,
    /// PEM roots to trust in place of the system's.
    pub ca: Option<Vec<u8>>,
    pub allow_eviction: bool,
}

pub struct Redis {
    topology: Topology,
    dialer: Dialer,
    demands: Arc<Demands>,
    routes: Routes,
    /// What the last inspection found wrong.
    troubles: Mutex<Vec<String>>,
}

impl Redis {
    /// Fails only if Redis is unfit.
    pub async fn open(
        RedisOptions { url, ca, allow_eviction }: RedisOptions,
        layout: &Layout,
        confirms: bool,
        wakes: WakeSink,
    ) -> Result<Arc<Self>> {
        let RedisUrl { topology, addresses, login, tls } = url;
        let dialer = Dialer { login, tls, ca };
        dialer.client(&addresses[0]).map_err(|error| {
            StoreError::Unfit(format!("--redis-ca needs a rediss URL and a PEM file: {error}"))
        })?;
        let demands = Arc::new(Demands {
            cluster: matches!(topology, Topology::Cluster),
            allow_eviction,
            confirms,
            sample_key: layout.bucket_keys(0)[1].clone(),
            channel: layout.channel.clone(),
        });
        let (routes, witnesses) = match topology.clone() {
            Topology::Single => (Routes::fixed(Node::new(&addresses[0], &dialer, &demands)), None),
            Topology::Sentinel { primary_name, login } => {
                let dialer = Dialer { login, ..dialer.clone() };
                let witnesses = Witnesses::new(dialer, addresses, Some(primary_name));
                (Routes::named_by("the Sentinels in --redis-url"), Some(witnesses))
            }
            Topology::Cluster => {
                let witnesses = Witnesses::new(dialer.clone(), addresses, None);
                (Routes::named_by("the Cluster's primaries"), Some(witnesses))
            }
        };
        let redis =
            Arc::new(Self { topology, dialer, demands, routes, troubles: Mutex::default() });

        if let Some(mut witnesses) = witnesses {
            // The first answer of a Cluster names the nodes that vote in the second.
            for _ in 0..2 {
                match redis.poll(&mut witnesses).await {
                    Err(unfit @ StoreError::Unfit(_)) => return Err(unfit),
                    Err(error) => tracing::warn!("{error}"),
                    Ok(()) => {}
                }
            }
            tokio::spawn(Arc::clone(&redis).poll_forever(witnesses));
        }
        let troubles = redis.inspect().await;
        if let Some(unfit) = troubles.iter().find(|error| matches!(error, StoreError::Unfit(_))) {
            return Err(unfit.clone());
        }
        redis.report(&troubles);
        tokio::spawn(Arc::clone(&redis).inspect_forever());
        tokio::spawn(Arc::clone(&redis).subscribe_forever(wakes));
        Ok(redis)
    }

    pub async fn session(&self, bucket: usize) -> Result<Session<'_>> {
        let node = self.routes.primary(bucket)?;
        let link = node.shared_link().await?;
        Ok(Session { redis: self, bucket, node, link })
    }

    /// One primary that answers is enough: the locks of the other shards keep working.
    pub async fn check(&self) -> Result<Vec<String>> {
        let primaries = self.routes.primaries()?;
        select_ok(primaries.iter().map(|node| Box::pin(node.ping()))).await?;
        Ok(self.troubles.lock().unwrap().clone())
    }

    pub fn overlap(&self) -> Duration {
        if matches!(self.topology, Topology::Single) { Duration::ZERO } else { routes::TRUST }
    }

    pub fn kind(&self) -> &'static str {
        match self.topology {
            Topology::Single => "redis",
            Topology::Sentinel { .. } => "sentinel",
            Topology::Cluster => "cluster",
        }
    }

    async fn poll(&self, witnesses: &mut Witnesses) -> Result<()> {
        let asked = Instant::now();
        self.routes.update(&witnesses.poll().await?, asked, |address| {
            tracing::info!("using the Redis primary at {address}");
            Node::new(address, &self.dialer, &self.demands)
        });
        Ok(())
    }

    async fn poll_forever(self: Arc<Self>, mut witnesses: Witnesses) {
        loop {
            // Without answers the routes lapse, which `inspect` reports.
            let _ = self.poll(&mut witnesses).await;
            sleep(POLL_EVERY).await;
        }
    }

    async fn inspect(&self) -> Vec<StoreError> {
        let primaries = match self.routes.primaries() {
            Ok(primaries) => primaries,
            Err(error) => return vec![error],
        };
        let findings = join_all(primaries.iter().map(|node| node.inspect())).await;
        let trouble = |found: Result<Option<String>>| {
            found.map_or_else(Some, |why| why.map(StoreError::Unfit))
        };
        findings.into_iter().filter_map(trouble).collect()
    }

    async fn inspect_forever(self: Arc<Self>) {
        loop {
            sleep(INSPECT_EVERY).await;
            self.report(&self.inspect().await);
        }
    }

    /// Logs changes only, so that an outage is a few lines.
    fn report(&self, troubles: &[StoreError]) {
        let now: Vec<String> = troubles.iter().map(StoreError::to_string).collect();
        let before = std::mem::replace(&mut *self.troubles.lock().unwrap(), now.clone());
        for trouble in now.iter().filter(|trouble| !before.contains(trouble)) {
            tracing::warn!("{trouble}");
        }
        if now.is_empty() && !before.is_empty() {
            tracing::info!("Redis is healthy again");
        }
    }
}
