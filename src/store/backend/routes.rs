//! Which node serves each bucket, and for how long that can be believed.

use std::sync::RwLock;

use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::NodeId;
use crate::store::{
    error::{Result, StoreError},
    protocol::{
        BUCKETS, Monotonic, Rule, Tick,
        timing::{HEARTBEAT, TRUST},
    },
};

#[derive(Clone, Copy)]
struct Route {
    node: NodeId,
    /// When the witnesses that named it were asked.
    asked: Tick,
}

struct Table {
    routes: [Option<Route>; BUCKETS],
    /// Why a route that has lapsed was not renewed.
    cause: StoreError,
    /// When the witnesses last answered, or failed to.
    heard: Option<Instant>,
}

pub struct Routes {
    table: RwLock<Table>,
    updated: Notify,
    pub monotonic: Monotonic,
}

impl Routes {
    pub fn new(cause: StoreError, monotonic: Monotonic) -> Self {
        let table = RwLock::new(Table { routes: [None; BUCKETS], cause, heard: None });
        Self { table, updated: Notify::new(), monotonic }
    }

    pub fn primary(&self, bucket: usize) -> Result<NodeId> {
        let table = self.table.read().unwrap();
        let route = table.routes[bucket].filter(|route| self.monotonic.now() < route.asked + TRUST);
        route.map(|route| route.node).ok_or_else(|| table.cause.clone())
    }

    pub fn was_named_since(&self, bucket: usize, tick: Tick) -> bool {
        self.table.read().unwrap().routes[bucket].is_some_and(|route| route.asked >= tick)
    }

    /// Waits for the witnesses' next answer, so that requests do not fail just after this server
    /// was frozen.
    pub async fn next_primary(&self, bucket: usize) -> Result<NodeId> {
        let updated = self.updated.notified();
        if self.table.read().unwrap().heard.is_none_or(|heard| heard.elapsed() > HEARTBEAT) {
            let _ = timeout(HEARTBEAT / 2, updated).await;
        }
        self.primary(bucket)
    }

    /// Every primary in use, or why there is none.
    pub fn primaries(&self) -> Result<Vec<NodeId>> {
        let mut nodes: Vec<_> =
            (0..BUCKETS).filter_map(|bucket| self.primary(bucket).ok()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        if nodes.is_empty() { self.primary(0).map(|node| vec![node]) } else { Ok(nodes) }
    }

    pub fn leads_to(&self, node: NodeId) -> bool {
        self.table.read().unwrap().routes.iter().flatten().any(|route| route.node == node)
    }

    /// Records, bucket by bucket, what witnesses answered to questions sent at `asked`. `cause` is
    /// for the buckets that they named nobody for.
    pub fn update(
        &self,
        named: impl IntoIterator<Item = Option<NodeId>>,
        asked: Tick,
        cause: StoreError,
    ) {
        let mut table = self.table.write().unwrap();
        for (route, node) in table.routes.iter_mut().zip(named) {
            let node =
                node.or(route.map(|it| it.node).filter(|_| !Rule::TrustNeedsAWitness.holds()));
            *route = node.map(|node| Route { node, asked }).or(*route);
        }
        (table.cause, table.heard) = (cause, Some(Instant::now()));
        self.updated.notify_waiters();
    }
}
