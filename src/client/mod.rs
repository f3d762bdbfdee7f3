//! The HTTP client under the command line.

mod clock;
mod github;
mod jobs;
mod leases;
mod pauses;
mod proxy;
mod recovery;
mod transport;

use reqwest::Method;

use self::transport::Call;
pub use self::{
    clock::Moment,
    github::Github,
    leases::{Grant, Wait},
    transport::{Client, ClientError, Key, ServerUrl},
};
use crate::{
    domain::{Name, OnceId},
    wire::{
        Code, DoneMark, ListQuery, LockList, LockStatus, Readiness, RevokeRequest, ServerList,
        WatchQuery,
    },
};

pub type Result<T> = std::result::Result<T, ClientError>;

impl Client {
    pub async fn status(&self, name: &Name, query: &WatchQuery) -> Result<LockStatus> {
        let call = Call::on_lock(Method::GET, name, &[]).query(query).waiting(query.wait_ms);
        self.persist(&call).await
    }

    pub async fn list(&self, query: &ListQuery) -> Result<LockList> {
        self.persist(&Call::new(Method::GET, &["v1", "locks"]).query(query)).await
    }

    /// Without a fence it is sent to one server only, because a second try could hit the next holder.
    pub async fn revoke(&self, name: &Name, request: &RevokeRequest) -> Result<LockStatus> {
        let call = Call::on_lock(Method::POST, name, &["revoke"]).body(request);
        if request.fence.is_some() {
            return self.persist(&call).await;
        }
        self.status(name, &WatchQuery::default()).await?;
        self.send(&call).await
    }

    pub async fn get_once(&self, name: &Name, id: &OnceId) -> Result<Option<DoneMark>> {
        match self.persist(&Call::on_lock(Method::GET, name, &["once", id.as_str()])).await {
            Err(error) if error.is(Code::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn forget_once(&self, name: &Name, id: &OnceId) -> Result<()> {
        self.persist(&Call::on_lock(Method::DELETE, name, &["once", id.as_str()])).await
    }

    pub async fn test_notifications(&self) -> Result<()> {
        let call = Call::new(Method::POST, &["v1", "notifications", "test"]);
        self.persist(&call.waiting(Some(5_000))).await
    }

    /// Asks one server once.
    pub async fn servers(&self, url: &ServerUrl) -> Result<ServerList> {
        self.send_to(url, &Call::new(Method::GET, &["v1", "servers"])).await
    }

    pub async fn is_any_alive(&self) -> bool {
        let call = &Call::new(Method::GET, &["healthz"]);
        let asked = self.urls().iter().map(|url| self.open(url, call));
        futures_util::future::join_all(asked).await.iter().any(Result::is_ok)
    }

    /// Asks each server once.
    pub async fn readiness(&self) -> Vec<(&ServerUrl, Result<Readiness>)> {
        let call = &Call::new(Method::GET, &["readyz"]);
        let ask = |url| async move { (url, self.send_to(url, call).await) };
        futures_util::future::join_all(self.urls().iter().map(ask)).await
    }
}
