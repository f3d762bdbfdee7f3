//! Acquiring in short polls, keeping a lease alive, and releasing it.

use std::time::Duration;

use reqwest::Method;

use super::{
    Client, ClientError, Moment, Result,
    transport::{Call, PERSISTENCE},
};
use crate::{
    lock::{MAX_KEEP_PLACE_MS, MAX_WAIT_MS, Name, Outcome, Token},
    wire::{AcquireRequest, Code, Lease, ReleaseRequest, Released, RenewRequest},
};

/// Long enough to reach another server, and short because a dead client's place blocks the line.
const KEEP_PLACE_MS: u64 = MAX_KEEP_PLACE_MS / 2;

pub struct Grant {
    pub lease: Lease,
    /// The lease can be counted on until then, by this host's clock.
    pub deadline: Moment,
}

impl Grant {
    fn new(lease: Lease, sent: Moment) -> Self {
        Self { deadline: sent + Duration::from_millis(lease.waited_ms + lease.ttl_ms), lease }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub until: Moment,
    /// The longest that one request waits, so that no proxy cuts it.
    pub poll: Duration,
}

impl Client {
    /// `request` must have a token. `on_delay` hears each refusal or outage that is waited out.
    pub async fn acquire(
        &self,
        name: &Name,
        request: &AcquireRequest,
        wait: Wait,
        mut on_delay: impl FnMut(&ClientError),
    ) -> Result<Grant> {
        let retries =
            || self.retries(wait.until.max(Moment::now() + PERSISTENCE), Duration::from_secs(1));
        // The first poll does not wait, so that the caller soon hears whom it waits for.
        let (mut poll, mut outage) = (Duration::ZERO, None);
        loop {
            let left = wait.until.left();
            let wait_ms = (left.min(poll).as_millis() as u64).min(MAX_WAIT_MS);
            let last = left <= poll;
            let keep_place_ms = (!last).then_some(KEEP_PLACE_MS);
            let body = AcquireRequest { wait_ms: Some(wait_ms), keep_place_ms, ..request.clone() };
            let call =
                Call::on_lock(Method::POST, name, &["acquire"]).body(body).waiting(Some(wait_ms));
            let sent = Moment::now();
            match self.send(&call).await {
                Ok(lease) => return Ok(Grant::new(lease, sent)),
                Err(held) if held.is(Code::HELD) && !last => {
                    on_delay(&held);
                    outage = None;
                }
                Err(failure @ ClientError::Unanswered(_)) => {
                    on_delay(&failure);
                    if !outage.get_or_insert_with(retries).pause().await {
                        return Err(failure);
                    }
                }
                Err(refused) => return Err(refused),
            }
            poll = wait.poll;
        }
    }

    pub async fn renew(&self, name: &Name, request: &RenewRequest) -> Result<Lease> {
        self.persist(&Call::on_lock(Method::POST, name, &["renew"]).body(request)).await
    }

    /// Renews until it works, or returns None if the lease is lost. The caller keeps the deadline.
    pub async fn keep_alive(
        &self,
        name: &Name,
        token: &Token,
        ttl: Duration,
        mut on_failure: impl FnMut(ClientError),
    ) -> Option<Grant> {
        let request = RenewRequest { token: token.clone(), ttl_ms: None };
        let mut call = Call::on_lock(Method::POST, name, &["renew"]).body(request);
        // A silent server must leave time to try the others.
        call.timeout = call.timeout.min(ttl / 5);
        let mut retries = self.retries(Moment::NEVER, (ttl / 10).min(Duration::from_secs(2)));
        loop {
            let sent = Moment::now();
            match self.send(&call).await {
                Ok(lease) => return Some(Grant::new(lease, sent)),
                Err(error) if error.is(Code::LEASE_LOST) => return None,
                Err(error) => on_failure(error),
            }
            retries.pause().await;
        }
    }

    /// None if the token held nothing after an unanswered try, which has probably released it.
    pub async fn release(&self, name: &Name, request: &ReleaseRequest) -> Result<Option<Released>> {
        let misses = self.misses();
        match self.persist(&Call::on_lock(Method::POST, name, &["release"]).body(request)).await {
            Err(error) if error.is(Code::LEASE_LOST) && self.misses() > misses => Ok(None),
            released => released.map(Some),
        }
    }

    /// Gives up whatever the token holds, a place or a lease, with one quick try on each server.
    pub async fn withdraw(&self, name: &Name, token: &Token) {
        let request = ReleaseRequest { token: token.clone(), outcome: Some(Outcome::Failed) };
        let mut call = Call::on_lock(Method::POST, name, &["release"]).body(request);
        call.timeout = Duration::from_secs(1);
        for _ in self.urls() {
            if !matches!(self.send::<Released>(&call).await, Err(ClientError::Unanswered(_))) {
                return;
            }
        }
    }
}
