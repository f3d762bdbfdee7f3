//! A back end runs the script, and says which node serves each bucket. It knows no rules.

pub mod embedded;
pub mod redis;
pub mod routes;

use std::{future::ready, sync::Arc};

use futures_util::future::BoxFuture;

use super::{
    error::{Result, StoreError},
    protocol::{Call, MessageSink, Tick},
};

/// How many calls one connection may have in flight. It is more than one, so that a request need
/// not wait for another's round trip.
pub const MAX_IN_FLIGHT: usize = 3;

/// A node's number within its back end.
pub type NodeId = usize;

pub trait Backend: Send + Sync {
    /// Does the back end's background work, such as passing on messages. It never returns.
    fn run(&self, messages: MessageSink) -> BoxFuture<'_, ()>;

    /// Returns the bucket's primary, if a witness has named it recently enough to be believed. A
    /// witness is whoever can say which node is the primary: a fresh connection, or a majority of
    /// the Sentinels or of a Cluster's primaries.
    fn primary(&self, bucket: usize) -> Result<NodeId>;

    /// Like `primary`, but it first waits for the witnesses if they have not been asked lately.
    fn next_primary(&self, bucket: usize) -> BoxFuture<'_, Result<NodeId>> {
        Box::pin(ready(self.primary(bucket)))
    }

    /// Whether the witnesses have named the bucket's primary, when they were asked after this tick.
    fn was_named_since(&self, _bucket: usize, _tick: Tick) -> bool {
        true
    }

    /// The node's open connection, or a new one.
    fn connection(&self, node: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>>;

    /// The node's keys that match a pattern.
    fn scan(&self, _node: NodeId, _pattern: String) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    /// Describes each primary that is down, full or unfit.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    fn kind(&self) -> &'static str;
}

/// Calls run in the order in which they are sent, each at most once.
pub trait Connection: Send + Sync {
    /// Sends the calls together, and then waits until `replicas` have what they wrote.
    fn send(&self, calls: Vec<Call>, replicas: usize) -> BoxFuture<'_, Result<Replies>>;

    /// Identifies the Redis process that answered when this connection was opened.
    fn process(&self) -> [u8; 16] {
        [b'0'; 16]
    }

    /// How many replicas must confirm every call, where nothing else can show that this node is
    /// still the primary.
    fn witnesses(&self) -> usize {
        0
    }

    /// Whether this is a Cluster's node, on which one call may serve several slots.
    fn spans_slots(&self) -> bool {
        false
    }

    /// Fails if this primary is unfit to make new grants.
    fn may_grant(&self) -> Result<()> {
        Ok(())
    }

    /// Fails if the primary's ACL denies a command that renewals may need.
    fn may_renew(&self) -> Result<()> {
        Ok(())
    }

    fn is_broken(&self) -> bool {
        false
    }
}

pub struct Replies {
    /// For each call, one result for each of its requests.
    pub calls: Vec<std::result::Result<Vec<Vec<u8>>, Refused>>,
    /// How many replicas have the writes.
    pub replicas: usize,
}

/// Why a call gave no results. Only after `Failed` may the call have run.
pub enum Refused {
    UnknownScript,
    /// Its keys lie in several slots.
    CrossSlot,
    Full(StoreError),
    Failed(StoreError),
}
