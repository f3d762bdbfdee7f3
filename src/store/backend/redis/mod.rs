//! The Redis back end: one node, Sentinel or Cluster.
//!
//! It routes for itself, because a primary is believed only just after a witness has named it, and
//! a call must never be sent twice behind the caller's back.

mod cluster;
mod dial;
mod fitness;
mod link;
mod node;
mod pool;
mod sentinels;
mod subscriber;
mod tls;
mod url;
mod voting;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep, sleep_until};

use self::{
    cluster::Cluster,
    dial::Dialer,
    fitness::Demands,
    node::Node,
    sentinels::Sentinels,
    tls::Tls,
    url::{Address, Topology},
    voting::Verdict,
};
pub use self::{tls::TlsFiles, url::RedisUrl};
use super::{Backend, Connection, NodeId, routes::Routes};
use crate::store::{
    error::{Outage, Result, StoreError, Unfit},
    protocol::{BUCKETS, Layout, MessageSink, Monotonic, Tick, timing::WITNESS_EVERY},
};

const INSPECT_EVERY: Duration = Duration::from_secs(1);
/// How soon a lone node that is down is dialled again, so that its return is noticed at once.
const REDIAL_AFTER: Duration = Duration::from_millis(100);

pub struct RedisOptions {
    pub url: RedisUrl,
    pub password_file: Option<PathBuf>,
    pub tls: TlsFiles,
    pub allow_eviction: bool,
    pub allow_hidden_failover: bool,
}

/// Who says which nodes are the primaries.
enum Witness {
    Dial(Address),
    Sentinels(Sentinels),
    Cluster(Cluster),
}

pub struct Redis {
    topology: Topology,
    dialer: Dialer,
    demands: Arc<Demands>,
    witness: tokio::sync::Mutex<Witness>,
    routes: Routes,
    /// Every node that has been a primary, by `NodeId`.
    nodes: Mutex<Vec<Arc<Node>>>,
    /// What the last inspection found.
    warnings: Mutex<Vec<String>>,
}

impl Redis {
    /// Fails only if Redis is unfit.
    pub async fn open(options: RedisOptions, layout: &Layout, confirms: bool) -> Result<Self> {
        let RedisOptions { url, password_file, tls: files, allow_eviction, allow_hidden_failover } =
            options;
        let RedisUrl { topology, addresses, login, tls } = url;
        if !tls && (files.ca.is_some() || files.identity.is_some()) {
            return Err(
                Unfit::TlsFlags("--redis-ca and --redis-cert need a rediss URL".into()).into()
            );
        }
        let tls = tls.then(|| Tls::new(files, &addresses).map(Arc::new)).transpose();
        let (tls, patience) = (tls.map_err(Unfit::TlsFlags)?, link::patience(confirms));
        let dialer = Dialer { login, password_file, tls, patience, is_for_sentinels: false };
        let demands = Arc::new(Demands {
            cluster: matches!(topology, Topology::Cluster),
            allow_eviction,
            allow_hidden_failover,
            confirms,
            witnesses: 0.into(),
            sample_key: layout.key_of(0).into(),
            channel: layout.channel.clone(),
        });
        let witness = match topology.clone() {
            Topology::Single => Witness::Dial(addresses[0].clone()),
            Topology::Sentinel { primary_name, login } => {
                let mut dialer = Dialer { is_for_sentinels: true, ..dialer.clone() };
                if let Some(login) = login {
                    (dialer.login, dialer.password_file) = (login, None);
                }
                Witness::Sentinels(Sentinels::new(dialer, addresses, primary_name))
            }
            Topology::Cluster => Witness::Cluster(Cluster::new(dialer.clone(), addresses)),
        };
        let (routes, (nodes, warnings)) =
            (Routes::new(Outage::Unsettled.into(), Monotonic::default()), Default::default());
        let witness = witness.into();
        let redis = Self { topology, dialer, demands, witness, routes, nodes, warnings };

        // The first answer may only reveal the other voters, so they are asked twice.
        for _ in 0..if matches!(redis.topology, Topology::Single) { 1 } else { 2 } {
            if let Err(unfit @ StoreError::Unfit(_)) = redis.ask_witness().await {
                return Err(unfit);
            }
        }
        let troubles = redis.inspect().await;
        if let Some(unfit) = troubles.iter().find(|error| matches!(error, StoreError::Unfit(_))) {
            return Err(unfit.clone());
        }
        redis.report(troubles);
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

    /// Renews the trust in each primary that the witness names.
    async fn ask_witness(&self) -> Result<()> {
        let asked = self.routes.monotonic.now();
        let (verdict, otherwise) = match &mut *self.witness.lock().await {
            Witness::Dial(address) => {
                let dialled = self.node(self.number_of(address)).witness().await;
                let primaries = vec![Some(address.clone()); BUCKETS];
                let verdict = dialled.map(|()| Verdict { primaries, witnesses: 0 });
                (verdict, Outage::Silent(address.to_string()))
            }
            Witness::Sentinels(all) => (all.poll().await, Outage::NoMajority("the Sentinels")),
            Witness::Cluster(cluster) => {
                (cluster.poll().await, Outage::NoMajority("the Cluster's primaries"))
            }
        };
        let Verdict { primaries, witnesses } = verdict
            .inspect_err(|error| self.routes.update([None; BUCKETS], asked, error.clone()))?;
        if primaries.iter().any(Option::is_some) {
            self.demands.witnesses.store(witnesses, Relaxed);
        }
        let named: Vec<_> =
            primaries.iter().map(|at| at.as_ref().map(|at| self.number_of(at))).collect();
        let nodes = self.nodes.lock().unwrap().clone();
        let before: Vec<_> = (0..nodes.len()).map(|id| self.routes.leads_to(id)).collect();
        self.routes.update(named, asked, otherwise.into());
        for (id, node) in nodes.iter().enumerate() {
            match (before[id], self.routes.leads_to(id)) {
                (false, true) => tracing::info!("using the Redis primary at {}", node.address),
                (true, false) => node.hang_up(),
                _ => {}
            }
        }
        Ok(())
    }

    async fn ask_witness_forever(&self) {
        loop {
            let asked = Instant::now();
            // If the witnesses do not answer, the routes expire, and `inspect` reports that.
            let rest = match (self.ask_witness().await, &self.topology) {
                (Ok(()), Topology::Single) => 2 * WITNESS_EVERY,
                (Err(StoreError::Outage(Outage::Failed { .. })), Topology::Single) => REDIAL_AFTER,
                _ => WITNESS_EVERY,
            };
            sleep_until(asked + rest).await;
        }
    }

    async fn inspect(&self) -> Vec<StoreError> {
        let inspect = async |node: &Arc<Node>| match node.inspect().await {
            Err(error) => vec![error],
            Ok(facts) => {
                let full = facts.is_full.then(|| Outage::OutOfMemory(node.address.to_string()));
                facts.unfit.map(Into::into).into_iter().chain(full.map(Into::into)).collect()
            }
        };
        match self.primaries() {
            Ok(primaries) => join_all(primaries.iter().map(inspect)).await.concat(),
            Err(error) => vec![error],
        }
    }

    async fn inspect_forever(&self) {
        loop {
            sleep(INSPECT_EVERY).await;
            self.report(self.inspect().await);
        }
    }

    /// Logs changes only, so that an outage is a few lines.
    fn report(&self, troubles: Vec<StoreError>) {
        let now: Vec<_> = troubles.iter().map(StoreError::with_next_step).collect();
        let before = std::mem::replace(&mut *self.warnings.lock().unwrap(), now.clone());
        for line in now.iter().filter(|line| !before.contains(line)) {
            tracing::warn!("{line}");
        }
        if now.is_empty() && !before.is_empty() {
            tracing::info!("Redis is healthy again");
        }
    }
}

impl Backend for Redis {
    fn run(&self, messages: MessageSink) -> BoxFuture<'_, ()> {
        Box::pin(async {
            tokio::join!(
                self.ask_witness_forever(),
                self.inspect_forever(),
                self.subscribe_forever(messages)
            );
        })
    }

    fn primary(&self, bucket: usize) -> Result<NodeId> {
        self.routes.primary(bucket)
    }

    fn next_primary(&self, bucket: usize) -> BoxFuture<'_, Result<NodeId>> {
        Box::pin(self.routes.next_primary(bucket))
    }

    fn was_named_since(&self, bucket: usize, tick: Tick) -> bool {
        self.routes.was_named_since(bucket, tick)
    }

    fn connection(&self, node: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>> {
        Box::pin(async move { Ok(self.node(node).link().await? as _) })
    }

    fn scan(&self, node: NodeId, pattern: String) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move { self.node(node).scan(&pattern).await })
    }

    fn warnings(&self) -> Vec<String> {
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
