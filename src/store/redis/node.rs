//! One Redis primary and the pools of connections to it.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use deadpool::{
    Runtime,
    managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult},
};
use redis::{RedisError, RedisResult, aio::MultiplexedConnection};

use super::{
    dial::{Dialer, TIMEOUT, explain, silent},
    fitness::{Demands, Facts},
    url::Address,
};
use crate::store::{Result, StoreError};

/// `WAIT` blocks its connection, so this many confirmations can be under way.
const CONFIRMING_CONNECTIONS: usize = 16;

/// A connection, and what its Redis said about itself. It never reconnects, so it always reaches
/// the process that `facts` describes.
pub struct Link {
    pub connection: MultiplexedConnection,
    pub facts: Mutex<Facts>,
    address: Address,
    broken: AtomicBool,
}

impl Link {
    /// Retires the link after any error that a new connection might cure, or that may mean a
    /// change of role.
    pub fn checked<T>(&self, result: RedisResult<T>) -> Result<T> {
        result.map_err(|error| {
            if matches!(error.code(), None | Some("READONLY" | "MOVED" | "LOADING" | "NOAUTH")) {
                self.broken.store(true, Relaxed);
            }
            explain(&self.address, &error)
        })
    }
}

pub struct Manager {
    address: Address,
    dialer: Dialer,
    demands: Arc<Demands>,
}

impl managed::Manager for Manager {
    type Type = Arc<Link>;
    type Error = StoreError;

    async fn create(&self) -> Result<Arc<Link>> {
        let failed = |error: RedisError| explain(&self.address, &error);
        let mut connection = self.dialer.connect(&self.address).await.map_err(failed)?;
        let facts =
            self.demands.inspect(&mut connection, &self.address).await.map_err(failed)??;
        let (facts, address) = (Mutex::new(facts), self.address.clone());
        Ok(Arc::new(Link { connection, facts, address, broken: AtomicBool::new(false) }))
    }

    /// Does no I/O: a link that fails is marked by the call that finds out.
    async fn recycle(&self, link: &mut Arc<Link>, _: &Metrics) -> RecycleResult<StoreError> {
        if link.broken.load(Relaxed) { Err(RecycleError::message("broken")) } else { Ok(()) }
    }
}

pub struct Node {
    pub address: Address,
    /// One connection for all requests: they share writes, and a clean-up cannot overtake the
    /// call that it cleans up after.
    shared: Pool<Manager>,
    /// The last link from `shared`, so that a request need not queue for the checkout.
    current: Mutex<Weak<Link>>,
    confirming: Pool<Manager>,
}

impl Node {
    pub fn new(address: &Address, dialer: &Dialer, demands: &Arc<Demands>) -> Arc<Self> {
        let pool = |size| {
            let (address, dialer, demands) = (address.clone(), dialer.clone(), demands.clone());
            let builder = Pool::builder(Manager { address, dialer, demands }).max_size(size);
            builder.runtime(Runtime::Tokio1).build().expect("a runtime is set")
        };
        let (shared, confirming) = (pool(1), pool(CONFIRMING_CONNECTIONS));
        Arc::new(Self { address: address.clone(), shared, current: Mutex::default(), confirming })
    }

    pub async fn shared_link(&self) -> Result<Arc<Link>> {
        let current = self.current.lock().unwrap().upgrade();
        if let Some(link) = current.filter(|link| !link.broken.load(Relaxed)) {
            return Ok(link);
        }
        let link = Arc::clone(&*Box::pin(self.check_out(&self.shared)).await?);
        *self.current.lock().unwrap() = Arc::downgrade(&link);
        Ok(link)
    }

    pub async fn confirming_link(&self) -> Result<Object<Manager>> {
        self.check_out(&self.confirming).await
    }

    /// Closes the idle confirming connections, which probably share the fate of one that failed.
    pub fn drop_confirming_links(&self) {
        self.confirming.retain(|_, _| false);
    }

    pub async fn ping(&self) -> Result<()> {
        let link = self.shared_link().await?;
        link.checked(redis::cmd("PING").exec_async(&mut link.connection.clone()).await)
    }

    /// Reads the facts afresh, and returns why the primary is unfit, if it is.
    pub async fn inspect(&self) -> Result<Option<String>> {
        let link = self.shared_link().await?;
        let mut connection = link.connection.clone();
        let inspection = self.shared.manager().demands.inspect(&mut connection, &self.address);
        let facts = link.checked(inspection.await).flatten();
        let facts = facts.inspect_err(|_| link.broken.store(true, Relaxed))?;
        *link.facts.lock().unwrap() = facts.clone();
        Ok(facts.unfit)
    }

    async fn check_out(&self, pool: &Pool<Manager>) -> Result<Object<Manager>> {
        match tokio::time::timeout(TIMEOUT, pool.get()).await {
            Ok(Ok(link)) => Ok(link),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            _ => Err(silent(&self.address)),
        }
    }
}
