//! Acquiring in short polls, keeping leases alive, and releasing them. `names` is one lock, or
//! several that are taken together, or of which any one is.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Client, ClientError, Moment, Result,
    transport::{Call, PERSISTENCE},
};
use crate::{
    domain::{MAX_KEEP_PLACE_MS, MAX_WAIT_MS, Name, NotReleased, Outcome, Token},
    wire::{
        AcquireRequest, Code, Lease, Leases, LockStatus, ReleaseAllRequest, ReleaseRequest,
        Released, ReleasedAll, RenewAllRequest, RenewRequest,
    },
};

/// Long enough to reach another server, and short because a dead client's place blocks the line.
const KEEP_PLACE_MS: u64 = MAX_KEEP_PLACE_MS / 2;

#[derive(Clone)]
pub struct Grant {
    /// One for each name, in byte order.
    pub leases: Vec<Lease>,
    pub token: Token,
    pub ttl: Duration,
    /// They can be counted on until then, by this host's clock.
    pub deadline: Moment,
}

#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub until: Moment,
    /// An outage is retried until then, if that is later.
    pub in_outage_until: Moment,
    /// The longest that one request waits, so that no proxy cuts it.
    pub poll: Duration,
    /// For any one of the names.
    pub for_any: bool,
}

fn post<'a>(names: &'a [Name], action: &'a str) -> Call<'a> {
    match names {
        [name] => Call::on_lock(Method::POST, name, &[action]),
        _ => Call::new(Method::POST, &["v1", "multi", action]),
    }
}

fn renewal<'a>(
    names: &'a [Name],
    token: &Token,
    ttl_ms: Option<u64>,
    due_ms: Option<u64>,
) -> Call<'a> {
    let (call, token) = (post(names, "renew"), token.clone());
    match names {
        [_] => call.body(RenewRequest { token, ttl_ms, note: None, due_ms, failed: None }),
        _ => call.body(RenewAllRequest { names: names.into(), token, ttl_ms }),
    }
}

fn release<'a>(names: &'a [Name], request: &ReleaseRequest) -> Call<'a> {
    let call = post(names, "release");
    match names {
        [_] => call.body(request),
        _ => call.body(ReleaseAllRequest {
            names: names.into(),
            token: request.token.clone(),
            outcome: request.outcome,
            note: request.note.clone(),
        }),
    }
}

impl Client {
    async fn ask_for(&self, is_one: bool, call: &Call<'_>) -> Result<Grant> {
        let sent = Moment::now();
        let Leases { token, ttl_ms, waited_ms, leases } = match is_one {
            true => self.send::<Lease>(call).await?.into(),
            false => self.send(call).await?,
        };
        let (ttl, waited) = (Duration::from_millis(ttl_ms), Duration::from_millis(waited_ms));
        Ok(Grant { leases, token, ttl, deadline: sent + waited + ttl })
    }

    /// `request` must have a token. `goes_on` hears each refusal, and each round of an outage, that
    /// is to be waited out.
    pub async fn acquire(
        &self,
        names: &[Name],
        request: &AcquireRequest,
        wait: Wait,
        mut goes_on: impl AsyncFnMut(&ClientError) -> bool,
    ) -> Result<Grant> {
        let give_up_at = || wait.until.max(wait.in_outage_until).max(Moment::now() + PERSISTENCE);
        // The first poll does not wait, so that the caller soon hears whom it waits for.
        let (mut poll, mut outage, began) = (Duration::ZERO, None, Moment::now());
        loop {
            let left = wait.until.left();
            let (wait_ms, last) =
                ((left.min(poll).as_millis() as u64).min(MAX_WAIT_MS), left <= poll);
            let body = AcquireRequest {
                wait_ms: Some(wait_ms),
                keep_place_ms: (!last).then_some(KEEP_PLACE_MS),
                due_ms: request
                    .due_ms
                    .map(|ms| ms.saturating_sub(began.elapsed().as_millis() as u64)),
                ..request.clone()
            };
            let (mut body, mut call) = (json!(body), post(names, "acquire"));
            if names.len() > 1 {
                body["names"] = json!(names);
                call = if wait.for_any {
                    Call::new(Method::POST, &["v1", "any", "acquire"])
                } else {
                    call
                };
            }
            let call = call.waiting(Some(wait_ms)).body(body);
            match self.ask_for(names.len() == 1 || wait.for_any, &call).await {
                Err(held) if held.is(Code::HELD) && !last && goes_on(&held).await => {
                    (outage, poll) = (None, wait.poll);
                }
                Err(failure @ ClientError::Unanswered { .. }) => {
                    let retries = outage
                        .get_or_insert_with(|| self.retries(give_up_at(), Duration::from_secs(1)));
                    let mut all_failed = false;
                    if !retries.pause(|| all_failed = true).await
                        || all_failed && !goes_on(&failure).await
                    {
                        return Err(failure);
                    }
                }
                answer => return answer,
            }
        }
    }

    pub async fn renew(&self, name: &Name, request: &RenewRequest) -> Result<Lease> {
        self.persist(&Call::on_lock(Method::POST, name, &["renew"]).body(request)).await
    }

    /// Renews what the token holds already, if it holds them all. `ttl_ms` never shortens a lease.
    pub async fn held_by(
        &self,
        names: &[Name],
        token: &Token,
        ttl_ms: Option<u64>,
    ) -> Result<Option<Grant>> {
        let mut retries = self.retries(Moment::now() + PERSISTENCE, Duration::from_secs(1));
        loop {
            match self.ask_for(names.len() == 1, &renewal(names, token, ttl_ms, None)).await {
                Err(error) if error.is(Code::LEASE_LOST) => return Ok(None),
                Err(ClientError::Unanswered { .. }) if retries.pause(|| {}).await => {}
                answer => return answer.map(Some),
            }
        }
    }

    /// Renews until it works, or returns None if a lease is lost. The caller keeps the deadline.
    pub async fn keep_alive(
        &self,
        names: &[Name],
        token: &Token,
        ttl: Duration,
        due_ms: Option<u64>,
        mut on_failure: impl FnMut(ClientError),
    ) -> Option<Grant> {
        let mut call = renewal(names, token, None, due_ms);
        // A silent server must leave time to try the others.
        call.timeout = call.timeout.min(ttl / 5);
        let mut retries = self.retries(Moment::NEVER, (ttl / 10).min(Duration::from_secs(1)));
        loop {
            match self.ask_for(names.len() == 1, &call).await {
                Ok(grant) => return Some(grant),
                Err(error) if error.is(Code::LEASE_LOST) => return None,
                Err(error) => on_failure(error),
            }
            retries.pause(|| {}).await;
        }
    }

    /// Retries an outage `until` then, and for a few seconds at least. None if the token held
    /// nothing after an unanswered try, which has probably released it.
    pub async fn release(
        &self,
        names: &[Name],
        request: &ReleaseRequest,
        until: Moment,
        on_outage: impl FnMut(&ClientError),
    ) -> Result<Option<Released>> {
        let (misses, call) = (self.misses(), release(names, request));
        let released = match names {
            [_] => self.persist_until(&call, until, on_outage).await.map(Some),
            _ => self.persist_until(&call, until, on_outage).await.and_then(
                |mut all: ReleasedAll| {
                    all.released
                        .pop()
                        .map(Some)
                        .ok_or(ClientError::Refused(NotReleased::Lost.into()))
                },
            ),
        };
        match released {
            Err(error) if error.is(Code::LEASE_LOST) && self.misses() > misses => Ok(None),
            released => released,
        }
    }

    /// Gives up whatever the token holds, a place or a lease, with one quick try on each server.
    pub async fn withdraw(&self, names: &[Name], token: &Token, output: Option<String>) {
        let request = ReleaseRequest {
            token: token.clone(),
            outcome: Some(Outcome::Failed),
            note: None,
            output,
            interrupted: Some(true),
        };
        let mut call = release(names, &request);
        call.timeout = Duration::from_secs(1);
        let _ = self.send_to_each::<Value>(&call).await;
    }

    /// The note that the lease has now, from one quick try.
    pub async fn note_of(&self, name: &Name, fence: u64) -> Option<String> {
        let mut call = Call::on_lock(Method::GET, name, &[]);
        call.timeout = Duration::from_secs(1);
        let holders = self.send::<LockStatus>(&call).await.ok()?.holders;
        holders.into_iter().find(|holder| holder.fence == fence)?.note
    }
}
