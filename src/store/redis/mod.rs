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
mod tls;
mod url;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use self::{
    dial::Dialer,
    discovery::Discovery,
    fitness::Demands,
    node::Node,
    tls::Tls,
    url::{Address, Topology},
};
pub use self::{tls::TlsFiles, url::RedisUrl};
use super::{
    Result, StoreError, WakeSink,
    backend::{Backend, Connection, NodeId, Warnings},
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
    pub password_file: Option<PathBuf>,
    pub tls: TlsFiles,
    pub allow_eviction: bool,
}

pub struct Redis {
    topology: Topology,
    dialer: Dialer,
    demands: Arc<Demands>,
    routes: Routes,
    /// Every node that has been a primary, by `NodeId`.
    nodes: Mutex<Vec<Arc<Node>>>,
    /// What is unsafe about the way that primaries are found.
    hazard: Mutex<Option<String>>,
    /// What the last inspection found.
    warnings: Mutex<Warnings>,
}

impl Redis {
    /// Fails only if Redis is unfit.
    pub async fn open(
        RedisOptions { url, password_file, tls: files, allow_eviction }: RedisOptions,
        layout: &Layout,
        confirms: bool,
        wakes: WakeSink,
    ) -> Result<Arc<Self>> {
        let RedisUrl { topology, addresses, login, tls } = url;
        if !tls && (files.ca.is_some() || files.identity.is_some()) {
            return Err(StoreError::Unfit("--redis-ca and --redis-cert need a rediss URL".into()));
        }
        let tls = tls
            .then(|| Tls::new(files, &addresses).map(Arc::new))
            .transpose()
            .map_err(StoreError::Unfit)?;
        let dialer = Dialer { login, password_file, tls, patience: link::patience(confirms) };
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
                let dialer = login.map_or(dialer.clone(), |login| dialer.with_login(login));
                let discovery = Discovery::new(dialer, addresses, Some(primary_name));
                (Routes::named_by("the Sentinels in --redis-url"), Some(discovery))
            }
            Topology::Cluster => {
                let discovery = Discovery::new(dialer.clone(), addresses, None);
                (Routes::named_by("the Cluster's primaries"), Some(discovery))
            }
        };
        let (nodes, hazard, warnings) = Default::default();
        let redis = Arc::new(Self { topology, dialer, demands, routes, nodes, hazard, warnings });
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
        let (troubles, hazards) = redis.inspect().await;
        if let Some(unfit) = troubles.iter().find(|error| matches!(error, StoreError::Unfit(_))) {
            return Err(unfit.clone());
        }
        redis.report((troubles, hazards));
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

    /// The troubles and the hazards.
    async fn inspect(&self) -> (Vec<StoreError>, Vec<String>) {
        let primaries = match self.primaries() {
            Ok(primaries) => primaries,
            Err(error) => return (vec![error], Vec::new()),
        };
        let (mut troubles, mut hazards) = (Vec::new(), Vec::new());
        let findings = join_all(primaries.iter().map(|node| node.inspect())).await;
        for (node, found) in primaries.iter().zip(findings) {
            match found {
                Err(error) => troubles.push(error),
                Ok(facts) => {
                    troubles.extend(facts.unfit.map(StoreError::Unfit));
                    troubles.extend(facts.is_full.then(|| dial::full(&node.address)));
                    hazards.extend(facts.hazards);
                }
            }
        }
        if troubles.is_empty() && hazards.is_empty() {
            hazards.extend(self.hazard.lock().unwrap().clone());
        }
        (troubles, hazards)
    }

    async fn inspect_forever(self: Arc<Self>) {
        loop {
            sleep(INSPECT_EVERY).await;
            self.report(self.inspect().await);
        }
    }

    /// Logs changes only, so that an outage is a few lines.
    fn report(&self, (troubles, hazards): (Vec<StoreError>, Vec<String>)) {
        let now =
            Warnings { troubles: troubles.iter().map(StoreError::to_string).collect(), hazards };
        let before = std::mem::replace(&mut *self.warnings.lock().unwrap(), now.clone());
        let is_new =
            |line: &&String| !before.troubles.contains(line) && !before.hazards.contains(line);
        for line in now.troubles.iter().chain(&now.hazards).filter(is_new) {
            tracing::warn!("{line}");
        }
        if now.troubles.is_empty() && !before.troubles.is_empty() {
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

    fn warnings(&self) -> Warnings {
        self.warnings.lock().unwrap().clone()
    }

    fn kind(&self) -> &'static str {
        match self.topology {
            Topology::Single => "redis",
            Topology::Sentinel { .. } => "sentinel",
            Topology::Cluster => "cluster",
        }
    }
}
