//! One Redis node, and the one connection to it that all requests share. They share writes that
//! way, and their replies come in the order in which they ran. So there is nothing for a pool to do.

use std::sync::{Arc, Mutex};

use tokio::time::{Instant, timeout};

use super::{
    dial::{Dialer, TIMEOUT, explain, silent},
    fitness::{self, Demands, Facts},
    link::Link,
    url::Address,
};
use crate::store::{Result, backend::Connection, routes::TRUST};

pub struct Node {
    pub address: Address,
    dialer: Dialer,
    demands: Arc<Demands>,
    link: Mutex<Option<Arc<Link>>>,
    dialling: tokio::sync::Mutex<()>,
}

impl Node {
    pub fn new(address: &Address, dialer: &Dialer, demands: &Arc<Demands>) -> Self {
        let (address, dialer, demands) = (address.clone(), dialer.clone(), Arc::clone(demands));
        Self { address, dialer, demands, link: Mutex::default(), dialling: Default::default() }
    }

    pub async fn link(&self) -> Result<Arc<Link>> {
        match self.open_link() {
            Some(link) => Ok(link),
            None => {
                let dialled = Box::pin(timeout(TIMEOUT, self.dial())).await;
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

    /// Hangs up if a new connection would reach another process than the open one. A dial that
    /// fails proves nothing, so the open one then stays.
    pub async fn follow_address(&self) -> Result<()> {
        let (asked, Some(link)) = (Instant::now(), self.open_link()) else { return Ok(()) };
        let dial = async {
            let mut connection = self.dialer.connect(&self.address).await?;
            fitness::process_id(&mut connection.commands).await
        };
        let found = timeout(TRUST / 3, dial).await.map_err(|_| silent(&self.address));
        let found = found.and_then(|found| found.map_err(|error| explain(&self.address, &error)));
        if found.as_ref().is_ok_and(|id| *id != link.process().id) {
            tracing::warn!(
                "{} now leads to another Redis, so this server follows it",
                self.address
            );
            link.retire();
        }
        link.trust_until(asked + TRUST);
        found.map(drop)
    }

    pub fn hang_up(&self) {
        self.link.lock().unwrap().take().inspect(|link| link.retire());
    }

    pub async fn ping(&self) -> Result<()> {
        self.link().await?.ping().await
    }

    /// Reads the facts afresh, which the connection then goes by.
    pub async fn inspect(&self) -> Result<Facts> {
        self.link().await?.inspect(&self.demands).await
    }
}
