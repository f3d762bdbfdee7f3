//! A back end runs the script, and says which node serves each bucket. It knows no rules.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Result, StoreError, batch::Call};

/// A node's number within its back end.
pub type NodeId = usize;

pub trait Backend: Send + Sync {
    /// The bucket's primary, while that can be believed.
    fn primary(&self, bucket: usize) -> Result<NodeId>;

    /// The node's open connection, or a new one.
    fn connection(&self, node: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>>;

    fn warnings(&self) -> Warnings {
        Warnings::default()
    }

    fn kind(&self) -> &'static str;
}

#[derive(Clone, Default, PartialEq)]
pub struct Warnings {
    /// Primaries that are down, full or unfit.
    pub troubles: Vec<String>,
    /// What is unsafe about the way that Redis is set up, though it works.
    pub hazards: Vec<String>,
}

/// Calls run in the order in which they are sent, each at most once. It never reconnects, so
/// they all reach one process.
pub trait Connection: Send + Sync {
    /// Sends the calls together, and then waits until `replicas` have what they wrote.
    fn send(&self, calls: Vec<Call>, replicas: usize) -> BoxFuture<'_, Result<Replies>>;

    fn process(&self) -> Process;

    /// Fails if this primary is unfit to make new grants.
    fn may_grant(&self) -> Result<()> {
        Ok(())
    }

    /// Fails if it denies a command that holders may need.
    fn may_renew(&self) -> Result<()> {
        Ok(())
    }

    fn is_broken(&self) -> bool;
}

/// Identifies one unbroken run of writes on one primary.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Process {
    pub id: [u8; 8],
    /// Zeros if the process does not remember being promoted.
    pub promotion: [u8; 8],
}

pub struct Replies {
    /// For each call, one result for each of its requests.
    pub calls: Vec<std::result::Result<Vec<Vec<u8>>, Refused>>,
    /// How many replicas have the writes.
    pub replicas: usize,
}

/// Why a call gave no results. In all but the last case it did not run.
pub enum Refused {
    UnknownScript,
    /// Its keys lie in several slots.
    CrossSlot,
    Full(StoreError),
    Failed(StoreError),
}
