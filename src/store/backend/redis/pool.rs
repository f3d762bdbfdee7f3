//! The connections to one node that carry no operations: for a migration's scan, inspections and questions to
//! Sentinels and Cluster nodes.
//!
//! `deadpool-redis`'s own manager cannot take our TLS or a password that rotates, and it recycles
//! with `UNWATCH`, which the least ACL denies. So its pool runs with this one.

use deadpool::managed::{self, PoolError, RecycleError, RecycleResult};
use deadpool_redis::{Metrics, PoolConfig, redis::aio::MultiplexedConnection};

use super::{
    dial::{Dialer, Dialled},
    url::Address,
};
use crate::store::error::{Outage, Result, StoreError};

/// One is for an inspection, and one for a scan.
const CONNECTIONS: usize = 2;

struct Manager {
    dialer: Dialer,
    address: Address,
}

struct Pooled {
    connection: Dialled,
    /// Its last use failed, or was given up on.
    is_suspect: bool,
}

impl managed::Manager for Manager {
    type Type = Pooled;
    type Error = StoreError;

    async fn create(&self) -> Result<Pooled> {
        Ok(Pooled { connection: self.dialer.connect(&self.address).await?, is_suspect: false })
    }

    async fn recycle(&self, pooled: &mut Pooled, _: &Metrics) -> RecycleResult<StoreError> {
        match pooled.is_suspect || pooled.connection.driver.is_finished() {
            true => Err(RecycleError::message("it may be broken")),
            false => Ok(()),
        }
    }
}

pub struct Pool(managed::Pool<Manager>);

impl Pool {
    pub fn new(dialer: &Dialer, address: &Address) -> Self {
        let manager = Manager { dialer: dialer.clone(), address: address.clone() };
        let pool = managed::Pool::builder(manager).config(PoolConfig::new(CONNECTIONS)).build();
        Self(pool.expect("it has no time-outs that need a runtime"))
    }

    pub async fn with<T, Use: Future<Output = Result<T>>>(
        &self,
        ask: impl FnOnce(MultiplexedConnection) -> Use,
    ) -> Result<T> {
        let mut pooled = self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => Outage::Stopping.into(),
        })?;
        pooled.is_suspect = true;
        let answer = ask(pooled.connection.commands.clone()).await;
        pooled.is_suspect = answer.is_err();
        answer
    }

    pub fn hang_up(&self) {
        self.0.retain(|_, _| false);
    }
}
