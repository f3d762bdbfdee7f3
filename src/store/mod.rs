//! The atomic operations on locks. The rules are in `lua/`, and run on any back end.

pub mod backend;
pub mod batch;
pub mod embedded;
mod layout;
mod list;
mod locks;
mod op;
#[cfg(test)]
mod promises;
mod recovery;
mod redis;
pub mod routes;
mod run;
pub mod script;
mod sweep;
mod wake;

use std::{sync::Arc, time::Duration};

use self::{
    backend::Backend,
    batch::{Batcher, Context},
    embedded::Embedded,
    recovery::Recovery,
    run::Contended,
};
pub use self::{
    layout::{KeyPrefix, Layout},
    list::Page,
    locks::{Attempt, Tried},
    op::Refreshed,
    redis::RedisOptions,
    wake::{Wake, WakeSink},
};
use crate::metrics::StoreMetrics;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// An outage. The operation may have taken effect.
    #[error("{0}")]
    Failed(String),
    /// A setting must change. Found at start, it stops the server.
    #[error("{0}")]
    Unfit(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

fn unreadable() -> StoreError {
    StoreError::Failed("the store sent a reply that this server cannot read".into())
}

pub struct StoreOptions {
    pub layout: Layout,
    pub recovery_grace: Duration,
    pub min_replicas: usize,
}

impl StoreOptions {
    /// The embedded store, unless `redis` is given. Fails only if Redis is unfit: one that is down
    /// is tried again in the background.
    pub async fn connect(
        &self,
        redis: Option<RedisOptions>,
        wakes: WakeSink,
    ) -> Result<Arc<dyn Backend>> {
        Ok(match redis {
            Some(options) => {
                redis::Redis::open(options, &self.layout, self.min_replicas > 0, wakes).await?
            }
            None => Arc::new(Embedded::open(wakes)?),
        })
    }
}

pub struct Store {
    context: Arc<Context>,
    batcher: Batcher,
    contended: Contended,
    recovery: Recovery,
    metrics: StoreMetrics,
}

/// What `/readyz` tells of a store that answers.
pub struct Health {
    pub kind: &'static str,
    pub recovering: Duration,
    pub warnings: Vec<String>,
}

impl Store {
    /// Fails only if the stored format is too new.
    pub async fn open(
        backend: Arc<dyn Backend>,
        StoreOptions { layout, recovery_grace: grace, min_replicas }: StoreOptions,
        metrics: StoreMetrics,
    ) -> Result<Self> {
        let context = Arc::new(Context { backend, layout, grace, min_replicas });
        let (batcher, recovery) = (Batcher::new(Arc::clone(&context)), Recovery::new(grace));
        let store = Self { context, batcher, contended: Contended::new(), recovery, metrics };
        store.check_unseen().await?;
        Ok(store)
    }

    /// What the store does by itself. It never returns.
    pub async fn keep_up(&self) {
        self.sweep_forever().await;
    }

    pub fn layout(&self) -> &Layout {
        &self.context.layout
    }

    pub async fn health(&self) -> Result<Health> {
        let backend = &self.context.backend;
        let warnings = backend.check().await?;
        // A server that has not yet seen a bucket's record would not notice its loss.
        self.check_unseen().await?;
        Ok(Health { kind: backend.kind(), recovering: self.recovery.remaining(), warnings })
    }
}
