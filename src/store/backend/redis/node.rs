//! One Redis node. Operations share one ordered connection to it, so that they share writes and
//! their replies come in the order in which they ran. Everything else goes through a pool.

use std::sync::{Arc, Mutex};

use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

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
    protocol::timing::{CALL_TIMEOUT, CONFIRM_WITHIN, ms},
};

const SCAN_AT_ONCE: usize = 2_000;

pub struct Node {
    pub address: Address,
    dialer: Dialer,
    demands: Arc<Demands>,
    link: Mutex<Option<Arc<Link>>>,
    dialling: tokio::sync::Mutex<()>,
    pool: Pool,
    /// Its connections lead to a Redis that is no longer the primary.
    pub moved: Notify,
    /// When the last `WAIT` began, and whether a replica confirmed it.
    replicated: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl Node {
    pub fn new(address: &Address, dialer: &Dialer, demands: &Arc<Demands>) -> Self {
        let (pool, (link, dialling, replicated)) = (Pool::new(dialer, address), Default::default());
        let (address, dialer, demands) = (address.clone(), dialer.clone(), Arc::clone(demands));
        Self { address, dialer, demands, link, dialling, pool, moved: Notify::new(), replicated }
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

    /// Reads the facts afresh, which the ordered connection then goes by.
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

    /// Whether a replica has all that was written before this call. `key` must be this node's.
    /// Callers that come together share one `WAIT`.
    pub async fn replicate(&self, key: String) -> bool {
        let asked = Instant::now();
        if self.open_link().is_none_or(|link| !link.has_replicas()) {
            return false;
        }
        let mut last = self.replicated.lock().await;
        if let Some((_, confirmed)) = last.filter(|(began, _)| *began > asked) {
            return confirmed;
        }
        // `WAIT` covers only what its own connection wrote, and what came before that.
        let (began, mut pipeline) = (Instant::now(), redis::pipe());
        pipeline.cmd("SET").arg(key).arg("").ignore();
        pipeline.cmd("WAIT").arg(1).arg(ms(CONFIRM_WITHIN));
        let wait = async |mut pooled| {
            let counted = pipeline.query_async::<(usize,)>(&mut pooled).await;
            counted.map_err(|error| explain(&self.address, &error))
        };
        let confirmed = self.pool.with(wait).await.is_ok_and(|(count,)| count > 0);
        *last = Some((began, confirmed));
        confirmed
    }
}
