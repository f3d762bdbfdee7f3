//! The Redis back end: one node, Sentinel or Cluster.
//!
//! It routes for itself, because a recovery pause must know which process runs each call, and a
//! call must never be sent twice behind the caller's back.

mod dial;
mod discovery;
mod fitness;
mod link;
mod node;
mod subscriber;
mod url;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all, select_ok};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

pub use self::url::RedisUrl;
use self::{
    dial::Dialer,
    discovery::Discovery,
    fitness::Demands,
    node::Node,
    url::{Address, Topology},
};
use super::{
    Result, StoreError, WakeSink,
    backend::{Backend, Connection, NodeId},
    layout::Layout,
    routes::Routes,
};

const POLL_EVERY: Duration = Duration::from_millis(250);
const ONE_SHARD: &str = "this Cluster has one shard, so a primary that is cut off is its own \
    majority, and a lock can be granted on both sides. Use three shards or Sentinel, or give \
    --min-replicas";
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
    /// Every node that has been a primary, by `NodeId`.
    nodes: Mutex<Vec<Arc<Node>>>,
    /// What is unsafe about the way that Redis is set up, though it works.
    hazard: Mutex<Option<String>>,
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
        let dialer = Dialer { login, tls, ca, patience: link::patience(confirms) };
        dialer.client(&addresses[0]).map_err(|error| {
            StoreError::Unfit(format!("--redis-ca needs a rediss URL and a PEM file: {error}"))
        })?;
        let demands = Arc::new(Demands {
            cluster: matches!(topology, Topology::Cluster),
            allow_eviction,
            confirms,
            sample_key: layout.sample_key().into(),
            channel: layout.channel.clone(),
        });
        let first = addresses[0].clone();
        let (routes, discovery) = match topology.clone() {
            Topology::Single => (Routes::fixed(0), None),
            Topology::Sentinel { primary_name, login } => {
                let dialer = Dialer { login, ..dialer.clone() };
                let discovery = Discovery::new(dialer, addresses, Some(primary_name));
                (Routes::named_by("the Sentinels in --redis-url"), Some(discovery))
            }
            Topology::Cluster => {
                let discovery = Discovery::new(dialer.clone(), addresses, None);
                (Routes::named_by("the Cluster's primaries"), Some(discovery))
            }
        };
        let (nodes, hazard, troubles) = Default::default();
        let redis = Arc::new(Self { topology, dialer, demands, routes, nodes, hazard, troubles });
        if discovery.is_none() {
            redis.number_of(&first);
            tokio::spawn(Arc::clone(&redis).follow_address_forever());
        }

        if let Some(mut discovery) = discovery {
            // The first answer of a Cluster names the nodes that vote in the second.
            for _ in 0..2 {
                match redis.poll(&mut discovery).await {
                    Err(unfit @ StoreError::Unfit(_)) => return Err(unfit),
                    Err(error) => tracing::warn!("{error}"),
                    Ok(()) => {}
                }
            }
            tokio::spawn(Arc::clone(&redis).poll_forever(discovery));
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

    fn node(&self, id: NodeId) -> Arc<Node> {
        Arc::clone(&self.nodes.lock().unwrap()[id])
    }

    fn number_of(&self, address: &Address) -> NodeId {
        let mut nodes = self.nodes.lock().unwrap();
        nodes.iter().position(|node| node.address == *address).unwrap_or_else(|| {
            nodes.push(Arc::new(Node::new(address, &self.dialer, &self.demands)));
            nodes.len() - 1
        })
    }

    fn primaries(&self) -> Result<Vec<Arc<Node>>> {
        Ok(self.routes.primaries()?.into_iter().map(|id| self.node(id)).collect())
    }

    async fn poll(&self, discovery: &mut Discovery) -> Result<()> {
        let asked = Instant::now();
        let named = discovery.poll().await?;
        *self.hazard.lock().unwrap() =
            (discovery.shards == 1 && !self.demands.confirms).then(|| ONE_SHARD.into());
        let named: Vec<_> =
            named.iter().map(|at| at.as_ref().map(|at| self.number_of(at))).collect();
        let nodes = self.nodes.lock().unwrap().clone();
        let before: Vec<_> = (0..nodes.len()).map(|id| self.routes.leads_to(id)).collect();
        self.routes.update(named, asked);
        for (id, node) in nodes.iter().enumerate() {
            match (before[id], self.routes.leads_to(id)) {
                (false, true) => tracing::info!("using the Redis primary at {}", node.address),
                (_, false) => node.hang_up(),
                (true, true) => {}
            }
        }
        Ok(())
    }

    async fn poll_forever(self: Arc<Self>, mut discovery: Discovery) {
        loop {
            // Without answers the routes lapse, which `inspect` reports.
            let _ = self.poll(&mut discovery).await;
            sleep(POLL_EVERY).await;
        }
    }

    /// One node has no majority to ask, but a fresh dial shows where its address leads now.
    async fn follow_address_forever(self: Arc<Self>) {
        let mut ticks = interval(INSPECT_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            *self.hazard.lock().unwrap() = self.node(0).follow_address().await.err().map(|why| {
                format!("cannot tell whether the address in --redis-url has moved: {why}")
            });
        }
    }

    async fn inspect(&self) -> Vec<StoreError> {
        let primaries = match self.primaries() {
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
        let mut now: Vec<String> = troubles.iter().map(StoreError::to_string).collect();
        if now.is_empty() {
            now.extend(self.hazard.lock().unwrap().clone());
        }
        let before = std::mem::replace(&mut *self.troubles.lock().unwrap(), now.clone());
        for trouble in now.iter().filter(|trouble| !before.contains(trouble)) {
            tracing::warn!("{trouble}");
        }
        if now.is_empty() && !before.is_empty() {
            tracing::info!("Redis is healthy again");
        }
    }
}

impl Backend for Redis {
    fn primary(&self, bucket: usize) -> Result<NodeId> {
        self.routes.primary(bucket)
    }

    fn connection(&self, node: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>> {
        Box::pin(async move { Ok(self.node(node).link().await? as _) })
    }

    /// One primary that answers is enough: the locks of the other shards keep working.
    fn check(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async {
            let primaries = self.primaries()?;
            select_ok(primaries.iter().map(|node| Box::pin(node.ping()))).await?;
            Ok(self.troubles.lock().unwrap().clone())
        })
    }

    fn kind(&self) -> &'static str {
        match self.topology {
            Topology::Single => "redis",
            Topology::Sentinel { .. } => "sentinel",
            Topology::Cluster => "cluster",
        }
    }
}
