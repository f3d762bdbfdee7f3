//! One Redis node. Operations share one ordered connection to it, so that they share writes and
//! their replies come in the order in which they ran. Everything else goes through a pool.

use std::sync::{Arc, Mutex};

use tokio::{sync::Notify, time::timeout};

use super::{
    dial::{Dialer, explain, silent},
    fitness::{self, Demands, Facts},
    link::Link,
    pool::Pool,
    url::Address,
};
use crate::store::{
    backend::Connection,
    error::{Result, Unfit},
    protocol::timing::CALL_TIMEOUT,
};

const SCAN_AT_ONCE: usize = 2_000;

pub struct Node {
    pub address: Address,
    dialer: Dialer,
    demands: Arc<Demands>,
    link: Mutex<Option<Arc<Link>>>,
    dialling: tokio::sync::Mutex<()>,
    pool: Pool,
    /// This is notified when the node's connections lead to a Redis that is no longer the primary.
    pub moved: Notify,
}

impl Node {
    pub fn new(address: &Address, dialer: &Dialer, demands: &Arc<Demands>) -> Self {
        let (pool, (link, dialling)) = (Pool::new(dialer, address), Default::default());
        let (address, dialer, demands) = (address.clone(), dialer.clone(), Arc::clone(demands));
        Self { address, dialer, demands, link, dialling, pool, moved: Notify::new() }
    }

    pub async fn link(&self) -> Result<Arc<Link>> {
        match self.open_link() {
            Some(link) => Ok(link),
            None => {
                let dialled = Box::pin(timeout(CALL_TIMEOUT, self.dial())).await;
                dialled.map_err(|_| silent(&self.address))?
            }
        }
    }

    fn open_link(&self) -> Option<Arc<Link>> {
        self.link.lock().unwrap().clone().filter(|link| !link.is_broken())
    }

    async fn dial(&self) -> Result<Arc<Link>> {
        let _turn = self.dialling.lock().await;
        if let Some(link) = self.open_link() {
            return Ok(link);
        }
        let link = Arc::new(Link::open(&self.address, &self.dialer, &self.demands).await?);
        *self.link.lock().unwrap() = Some(Arc::clone(&link));
        Ok(link)
    }

    /// A lone node has no majority to ask, but a fresh dial shows where its address leads now.
    /// Hangs up if that is not where the open connection leads.
    pub async fn witness(&self) -> Result<()> {
        let mut connection = self.dialer.connect(&self.address).await?;
        let process = fitness::process(&mut connection.commands).await;
        let process = process.map_err(|error| explain(&self.address, &error))?;
        if self.open_link().is_some_and(|link| link.process() != process) {
            tracing::warn!(
                "{} now leads to another Redis, so this server follows it",
                self.address
            );
            self.hang_up();
        }
        Ok(())
    }

    pub fn hang_up(&self) {
        self.link.lock().unwrap().take().inspect(|link| link.retire());
        self.pool.hang_up();
        self.moved.notify_waiters();
    }

    /// Inspects the node again, and gives the ordered connection the new facts.
    pub async fn inspect(&self) -> Result<Facts> {
        let link = self.link().await?;
        let inspect = async |mut pooled| self.demands.inspect(&mut pooled, &self.address).await;
        self.pool.with(inspect).await.inspect(|facts| link.go_by(facts.clone()))
    }

    pub async fn scan(&self, pattern: &str) -> Result<Vec<String>> {
        let scan = async |mut pooled| {
            let (mut cursor, mut keys) = (0, Vec::new());
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(SCAN_AT_ONCE);
                let some: Vec<String>;
                (cursor, some) = match scan.query_async::<(u64, _)>(&mut pooled).await {
                    Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                        return Err(Unfit::RefusesScan(self.address.to_string()).into());
                    }
                    page => page.map_err(|error| explain(&self.address, &error))?,
                };
                keys.extend(some);
                if cursor == 0 {
                    return Ok(keys);
                }
            }
        };
        self.pool.with(scan).await
    }
}
