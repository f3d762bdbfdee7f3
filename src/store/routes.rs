//! Which node serves each bucket, and for how long that can be believed.

use std::{sync::RwLock, time::Duration};

use tokio::time::Instant;

use super::{Result, StoreError, backend::NodeId, layout::BUCKETS};

/// A cut-off primary goes on confirming writes, so a primary is used for no longer than this
/// after a majority named it. A failover's pause is longer by as much.
pub const TRUST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Route {
    node: NodeId,
    /// None for a single Redis, which nothing replaces.
    trusted_until: Option<Instant>,
}

pub struct Routes {
    table: RwLock<[Option<Route>; BUCKETS]>,
    /// Who names the primaries, for messages.
    voters: &'static str,
}

impl Routes {
    pub fn fixed(node: NodeId) -> Self {
        let route = Some(Route { node, trusted_until: None });
        Self { table: RwLock::new([route; BUCKETS]), voters: "" }
    }

    pub fn named_by(voters: &'static str) -> Self {
        Self { table: RwLock::new([None; BUCKETS]), voters }
    }

    pub fn primary(&self, bucket: usize) -> Result<NodeId> {
        match self.table.read().unwrap()[bucket] {
            Some(route) if route.trusted_until.is_none_or(|until| Instant::now() < until) => {
                Ok(route.node)
            }
            _ => Err(StoreError::Failed(format!(
                "no majority of {} has named a primary lately",
                self.voters
            ))),
        }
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
        self.table.read().unwrap().iter().flatten().any(|route| route.node == node)
    }

    /// Records, bucket by bucket, what a majority answered to questions sent at `asked`.
    pub fn update(&self, named: impl IntoIterator<Item = Option<NodeId>>, asked: Instant) {
        for (route, node) in self.table.write().unwrap().iter_mut().zip(named) {
            *route = node.map(|node| Route { node, trusted_until: Some(asked + TRUST) }).or(*route);
        }
    }
}
