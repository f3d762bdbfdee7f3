//! Which primary serves each bucket, and for how long that can be believed.

use std::{
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

use super::{node::Node, url::Address};
use crate::store::{Result, StoreError, layout::BUCKETS};

/// A cut-off primary goes on confirming writes, so a primary is used for no longer than this
/// after a majority named it. A failover's pause is longer by as much.
pub const TRUST: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Route {
    node: Arc<Node>,
    /// None for a single Redis, which nothing replaces.
    trusted_until: Option<Instant>,
}

pub struct Routes {
    table: RwLock<Vec<Option<Route>>>,
    /// Who names the primaries, for messages.
    voters: &'static str,
}

impl Routes {
    pub fn fixed(node: Arc<Node>) -> Self {
        let route = Some(Route { node, trusted_until: None });
        Self { table: RwLock::new(vec![route; BUCKETS]), voters: "" }
    }

    pub fn named_by(voters: &'static str) -> Self {
        Self { table: RwLock::new(vec![None; BUCKETS]), voters }
    }

    pub fn primary(&self, bucket: usize) -> Result<Arc<Node>> {
        match &self.table.read().unwrap()[bucket] {
            Some(route) if route.trusted_until.is_none_or(|until| Instant::now() < until) => {
                Ok(Arc::clone(&route.node))
            }
            _ => Err(StoreError::Failed(format!(
                "no majority of {} has named a primary lately",
                self.voters
            ))),
        }
    }

    /// Every primary in use, or why there is none.
    pub fn primaries(&self) -> Result<Vec<Arc<Node>>> {
        let mut nodes: Vec<_> =
            (0..BUCKETS).filter_map(|bucket| self.primary(bucket).ok()).collect();
        nodes.sort_by(|a, b| a.address.cmp(&b.address));
        nodes.dedup_by(|a, b| a.address == b.address);
        if nodes.is_empty() { self.primary(0).map(|node| vec![node]) } else { Ok(nodes) }
    }

    /// Records, bucket by bucket, what a majority answered to questions sent at `asked`.
    pub fn update(
        &self,
        named: &[Option<Address>],
        asked: Instant,
        open: impl Fn(&Address) -> Arc<Node>,
    ) {
        let mut table = self.table.write().unwrap();
        for (bucket, address) in named.iter().enumerate() {
            let Some(address) = address else { continue };
            let known = table.iter().flatten().find(|route| route.node.address == *address);
            let node = known.map_or_else(|| open(address), |route| Arc::clone(&route.node));
            table[bucket] = Some(Route { node, trusted_until: Some(asked + TRUST) });
        }
    }
}
