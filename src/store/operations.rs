//! One method for each script on a lock.

use std::time::{Duration, Instant};

use super::{Result, Store, reply::malformed, scripts};
use crate::lock::{
    Claim, DoneMark, Kind, Lease, LockStatus, Name, NotReleased, OnceId, Outcome, Refusal,
    Released, Token, TokenId,
};

/// The `retry_after_ms` of a lock that only its line keeps from the caller.
const LINE_RETRY_MS: u64 = 100;

/// One try within a request.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    /// Tells apart the requests that share a token. From 1 to 2^53.
    pub request: u64,
    pub received: Instant,
    /// How long a refusal keeps the caller's place. 0 gives it up.
    pub stay_ms: u64,
    /// The request will try again.
    pub waits: bool,
    /// An earlier try of the request was put in line.
    pub joined: bool,
}

#[derive(Debug)]
pub enum Tried {
    Granted(Lease),
    Refused(Refusal),
    /// In line. The head is told when to try again.
    Queued(Option<Duration>),
}

pub struct Refreshed {
    pub without_place: Vec<TokenId>,
    pub head: Option<(TokenId, Duration)>,
    pub version: String,
}

impl Store {
    pub async fn acquire(&self, claim: &Claim, attempt: Attempt) -> Result<Tried> {
        let (seats, min_hold_ms) = match claim.kind {
            Kind::Exclusive { min_hold_ms, .. } => (0, min_hold_ms),
            Kind::Shared { limit } => (limit.unwrap_or(u32::MAX.into()), 0),
        };
        let numbers = [
            claim.ttl_ms,
            min_hold_ms,
            claim.once().map_or(0, |once| once.remember_ms),
            seats,
            self.recovery.grace.as_millis() as u64,
            attempt.stay_ms,
            attempt.request,
            attempt.waits.into(),
            attempt.joined.into(),
        ]
        .map(|number| (number as f64).to_be_bytes());
        let id = claim.token.id();
        let owner = claim.owner.as_ref().map_or("", |owner| owner.as_str());
        let once = claim.once().map_or("", |once| once.id.as_str());

        // Taken before the call, so that a client's deadline never lies past the lease's end.
        let waited_ms = attempt.received.elapsed().as_millis() as u64;
        let args = (&id[..], numbers.as_flattened(), owner, once);
        let mut answer = self.on_lock(&scripts::ACQUIRE, &claim.name, args).await?;
        let fields = &mut answer.reply.fields;
        let refusal = match answer.reply.word.as_str() {
            "granted" => {
                let lease = Lease { waited_ms, ..fields.lease(&claim.name, &claim.token)? };
                if let Err(error) = self.confirm(&answer).await {
                    // If this fails too, the lease runs out by itself.
                    let retract =
                        self.on_lock(&scripts::RETRACT, &claim.name, (&id[..], lease.fence));
                    let _ = Box::pin(retract).await;
                    return Err(error);
                }
                return Ok(Tried::Granted(lease));
            }
            "queued" => {
                let after_ms = u64::try_from(fields.next::<i64>()?).ok();
                return Ok(Tried::Queued(after_ms.map(Duration::from_millis)));
            }
            "held" => Refusal::Held {
                retry_after_ms: Some(fields.next()?).filter(|ms| *ms > 0).unwrap_or(LINE_RETRY_MS),
                holders: fields.holders()?,
                waiting: fields.next()?,
            },
            "done" => {
                let mark = fields.done_mark()?;
                self.confirm(&answer).await?;
                Refusal::AlreadyDone(mark)
            }
            "recovering" => Refusal::Recovering { retry_after_ms: fields.next()? },
            "lost" => Refusal::Lost,
            "mismatch" => Refusal::SharedToken,
            _ => return Err(malformed()),
        };
        Ok(Tried::Refused(refusal))
    }

    /// None if the token holds nothing, or was revoked.
    pub async fn renew(
        &self,
        name: &Name,
        token: &Token,
        ttl_ms: Option<u64>,
    ) -> Result<Option<Lease>> {
        let id = token.id();
        let mut answer =
            self.on_lock(&scripts::RENEW, name, (&id[..], ttl_ms.unwrap_or(0))).await?;
        if answer.reply.word == "lost" {
            return Ok(None);
        }
        self.confirm(&answer).await?;
        answer.reply.fields.lease(name, token).map(Some)
    }

    pub async fn release(
        &self,
        name: &Name,
        token: &Token,
        outcome: Option<Outcome>,
    ) -> Result<std::result::Result<Released, NotReleased>> {
        let outcome = match outcome {
            Some(Outcome::Done) => "done",
            Some(Outcome::Failed) => "failed",
            None => "",
        };
        let id = token.id();
        let mut answer = self.on_lock(&scripts::RELEASE, name, (&id[..], outcome)).await?;
        let fields = &mut answer.reply.fields;
        match answer.reply.word.as_str() {
            "lost" => Ok(Err(NotReleased::Lost)),
            "outcome_needed" => Ok(Err(NotReleased::OutcomeNeeded)),
            _ => {
                let (fence, held_ms, marked) = (fields.next()?, fields.next()?, fields.next()?);
                if marked {
                    self.confirm(&answer).await?;
                }
                Ok(Ok(Released { name: name.as_str().into(), fence, held_ms }))
            }
        }
    }

    /// Parks or frees the request's place, and with `take_back` ends the token's lease.
    pub async fn abandon(
        &self,
        name: &Name,
        token: TokenId,
        request: u64,
        stay_ms: u64,
        take_back: bool,
    ) -> Result<()> {
        let args = (&token[..], request, stay_ms, take_back);
        self.on_lock(&scripts::ABANDON, name, args).await.map(drop)
    }

    /// None if no holder has that fence.
    pub async fn revoke(
        &self,
        name: &Name,
        fence: Option<u64>,
        force: bool,
    ) -> Result<Option<LockStatus>> {
        let mut reply =
            self.on_lock(&scripts::REVOKE, name, (fence.unwrap_or(0), force)).await?.reply;
        (reply.word == "status").then(|| reply.fields.status(name)).transpose()
    }

    pub async fn status(&self, name: &Name) -> Result<LockStatus> {
        Ok(self.watch(name, 0).await?.0)
    }

    /// The status and the time until a lease ends. Changes are published for `stay_ms`.
    pub async fn watch(&self, name: &Name, stay_ms: u64) -> Result<(LockStatus, Option<Duration>)> {
        let mut fields = self.on_lock(&scripts::STATUS, name, stay_ms).await?.reply.fields;
        let status = fields.status(name)?;
        let first_end = Duration::from_millis(fields.next()?);
        Ok((status, Some(first_end).filter(|after| !after.is_zero())))
    }

    /// Keeps the tokens' places for `stay_ms` more, and likewise the watch if `watched`.
    pub async fn refresh(
        &self,
        name: &Name,
        tokens: &[TokenId],
        watched: bool,
        stay_ms: u64,
    ) -> Result<Refreshed> {
        let tokens: Vec<&[u8]> = tokens.iter().map(|token| &token[..]).collect();
        let args = (stay_ms, if watched { stay_ms } else { 0 }, tokens);
        let mut fields = self.on_lock(&scripts::REFRESH, name, args).await?.reply.fields;
        let id = |bytes: Vec<u8>| TokenId::try_from(bytes).ok();
        Ok(Refreshed {
            without_place: fields.next::<Vec<Vec<u8>>>()?.into_iter().filter_map(id).collect(),
            head: id(fields.next()?).zip(Some(Duration::from_millis(fields.next()?))),
            version: fields.next()?,
        })
    }

    pub async fn get_once(&self, name: &Name, id: &OnceId) -> Result<Option<DoneMark>> {
        let mut answer = self.on_lock(&scripts::GET_ONCE, name, id.as_str()).await?;
        if answer.reply.word == "unknown" {
            return Ok(None);
        }
        self.confirm(&answer).await?;
        answer.reply.fields.done_mark().map(Some)
    }

    pub async fn forget_once(&self, name: &Name, id: &OnceId) -> Result<()> {
        self.on_lock(&scripts::FORGET_ONCE, name, id.as_str()).await.map(drop)
    }
}
