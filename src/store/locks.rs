//! One method for each thing that can be done to a lock.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Result, Store, StoreError, Wake,
    error::{NoRoom, Outage},
    protocol::{
        self as op, Acquired, Ended, Holding, Keys, Looked, Operation, Refreshed, Renewed, Revoked,
        Stamp, nonzero,
    },
    run::Outcome as Ran,
};
use crate::domain::{
    Claim, DoneMark, Grant, Kind, MAX_FENCE, Name, NotReleased, OnceId, Outcome, Refusal, Release,
    Released, Renewal, Status, TokenId,
};

/// The `retry_after_ms` for a lock that is free, but has others waiting for it.
const LINE_RETRY_MS: u64 = 100;

/// One try within a request.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    /// Tells apart the requests that share a token. It is from 1 to 2^53.
    pub request: u64,
    pub received: Instant,
    /// How long the caller keeps its place if it is refused. With 0 it gives the place up.
    pub stay_ms: u64,
    /// The request will try again.
    pub waits: bool,
    /// An earlier try of the request was put in line.
    pub joined: bool,
}

#[derive(Debug)]
pub enum Tried {
    Granted(Grant),
    Refused(Refusal),
    /// The caller is in line. If it is at the head, this says when to try again.
    Queued(Option<Duration>),
}

impl<'a> op::Acquire<'a> {
    fn new(claim: &'a Claim, attempt: Attempt, no_room: bool) -> Self {
        let (Attempt { request, stay_ms, waits, joined, received }, once) = (attempt, claim.once());
        let from_now = |ms: u64| ms.saturating_sub(received.elapsed().as_millis() as u64);
        let (max_holders, min_hold) = match claim.kind {
            Kind::Exclusive { min_hold_ms, .. } => (None, nonzero(min_hold_ms)),
            Kind::Shared { limit } => (limit.or(Some(u32::MAX.into())), None),
        };
        Self {
            token: claim.token.id(),
            ttl: claim.ttl_ms,
            owner: claim.owner.as_ref(),
            max_holders,
            min_hold,
            first_ttl: claim.first_ttl_ms,
            note: claim.note.as_ref(),
            key: claim.key.as_ref(),
            once: once.map(|once| &once.id),
            remember: claim.remember_ms(),
            attempts: once.and_then(|once| once.attempts),
            failure_is_final: once.is_some_and(|once| !once.retry_failed),
            retry_delay: once.and_then(|once| once.retry_delay_ms),
            due: once.and_then(|once| once.due_ms).map(from_now),
            override_pause: claim.overrides_pause,
            stay: nonzero(stay_ms),
            request: (waits || joined).then_some(request),
            waits,
            joined,
            no_room,
        }
    }
}

impl Store {
    pub async fn acquire(&self, claim: &Claim, attempt: Attempt) -> Result<Tried> {
        let is_lasting =
            claim.remember_ms().is_some() || self.recovery.is_lasting(claim.longest_ms());
        let no_room = match is_lasting {
            true => self.recovery.check_room_for_lasting().await,
            false => self.recovery.no_room_for_short(),
        };
        let acquire = op::Acquire::new(claim, attempt, no_room.is_some());
        let wanted = match is_lasting {
            _ if acquire.remember.is_some() || acquire.max_holders.is_some() || attempt.joined => {
                Keys::All
            }
            true => Keys::Plain,
            false => Keys::Shortcut,
        };
        let ran = match self.report(&claim.name, wanted, &acquire).await {
            Err(StoreError::Recovering(pause)) => {
                return Ok(Tried::Refused(Refusal::Recovering(pause)));
            }
            ran => ran?,
        };
        let Ran { reply, confirmed, stamp, sent } = ran;
        // This is measured before the call, so that a client's deadline never lies past the lease's
        // end.
        let waited_ms = (sent - attempt.received).as_millis() as u64;
        if let Acquired::Handed(_, next) = reply {
            (self.wakes)(Wake::Next { name: claim.name.clone(), token: *next });
        }
        let is_granted = matches!(reply, Acquired::Granted(_) | Acquired::Handed(..));
        if let (Err(unwitnessed @ StoreError::Outage(Outage::Unwitnessed)), false) =
            (&confirmed, is_granted)
        {
            return Err(unwitnessed.clone());
        }
        Ok(Tried::Refused(match reply {
            Acquired::Granted(grant) | Acquired::Handed(grant, _) => {
                if confirmed.is_err() {
                    Box::pin(self.retract(&claim.name, acquire.token, grant.fence, stamp)).await;
                }
                return confirmed.map(|()| Tried::Granted(Grant { waited_ms, ..grant }));
            }
            Acquired::AtHead(ms) => return Ok(Tried::Queued(Some(Duration::from_millis(ms)))),
            Acquired::Queued => return Ok(Tried::Queued(None)),
            Acquired::Held { blocked, delay, holders, waiting } => {
                let retry_after_ms = nonzero(blocked.max(delay)).unwrap_or(LINE_RETRY_MS);
                Refusal::Held { holders, waiting, retry_after_ms, delayed: delay > 0 }
            }
            Acquired::AlreadyDone(mark) => confirmed.map(|()| Refusal::AlreadyDone(mark))?,
            Acquired::AttemptsSpent(run) => confirmed.map(|()| Refusal::AttemptsSpent(run))?,
            Acquired::JobPaused(pause) => confirmed.map(|()| Refusal::JobPaused(pause))?,
            Acquired::NoRoom => return Err(self.refuse(no_room)),
            Acquired::Lost => Refusal::Lost,
            Acquired::SharedToken => Refusal::SharedToken,
            Acquired::TooManyHolders => Refusal::TooManyHolders,
        }))
    }

    pub(super) fn refuse(&self, why: Option<NoRoom>) -> StoreError {
        self.metrics.unremembered.inc();
        why.unwrap_or(NoRoom::Disk).into()
    }

    /// Takes back a grant that could not be made safe, but only under the stamp that it was
    /// made under. On another primary the same lease may be one that was confirmed and reported.
    async fn retract(&self, name: &Name, token: TokenId, fence: u64, stamp: Stamp) {
        // If this fails, the lease runs out by itself.
        self.run_under(stamp, name, op::Retract { token, fence, stays: false }).await;
    }

    /// Withdraws a grant that its caller will not be told of. With `stays`, it is left to run out.
    pub async fn give_back(
        &self,
        name: &Name,
        token: TokenId,
        fence: u64,
        stays: bool,
    ) -> Result<()> {
        self.on_lock(name, op::Retract { token, fence, stays }).await.map(drop)
    }

    /// With `leave`, the token also gives up its place in line.
    pub async fn holds(&self, name: &Name, token: TokenId, leave: bool) -> Result<bool> {
        Ok(matches!(self.on_lock(name, op::Holds { token, leave }).await?, Holding::Yes))
    }

    /// Returns None if the token holds nothing, or was revoked.
    pub async fn renew(&self, name: &Name, renewal: &Renewal) -> Result<Option<Grant>> {
        let (token, note) = (renewal.token.id(), renewal.note.as_ref());
        let (ttl, due, failed) = (renewal.ttl_ms, renewal.due_ms, renewal.failed);
        let renew = op::Renew { token, ttl, note, due, failed, unreported: false, no_room: false };
        Ok(self.extend(name, renew).await?.ok())
    }

    /// Renews a grant so that `give_back` can still withdraw it.
    pub async fn keep_up_grant(
        &self,
        name: &Name,
        token: TokenId,
        ttl: u64,
    ) -> Result<std::result::Result<Grant, Refusal>> {
        let (ttl, note, due, failed) = (Some(ttl), None, None, false);
        self.extend(
            name,
            op::Renew { token, ttl, note, due, failed, unreported: true, no_room: false },
        )
        .await
    }

    async fn extend(
        &self,
        name: &Name,
        renew: op::Renew<'_>,
    ) -> Result<std::result::Result<Grant, Refusal>> {
        let may_last = renew.ttl.is_some_and(|ttl| self.recovery.is_lasting(ttl));
        let no_room = may_last.then(|| self.recovery.no_room_for_lasting()).flatten();
        let renew = op::Renew { no_room: no_room.is_some(), ..renew };
        let ran = self.report(name, Keys::Plain, &renew).await?;
        match ran.reply {
            Renewed::Granted(grant) => ran.confirmed.map(|()| Ok(grant)),
            Renewed::Lost => Ok(Err(Refusal::Lost)),
            Renewed::Paused(pause) => ran.confirmed.map(|()| Err(Refusal::JobPaused(pause))),
            Renewed::NoRoom => Err(self.refuse(no_room)),
        }
    }

    pub async fn release(
        &self,
        name: &Name,
        Release { token, outcome, note, output, interrupted }: &Release,
    ) -> Result<std::result::Result<Released, NotReleased>> {
        let (outcome, note, output) = (*outcome, note.as_ref(), output.as_deref());
        let may_mark = outcome == Some(Outcome::Done);
        let bucket = self.layout().bucket_of(name);
        let wanted = match may_mark {
            _ if self.recovery.has_short_lease(bucket, name) => Keys::Shortcut,
            true => Keys::All,
            false => Keys::Plain,
        };
        let keys = self.keys_for(name, wanted);
        let release =
            op::Release { token: token.id(), outcome, note, output, interrupted: *interrupted };
        let ran = self.run(bucket, keys, &release, may_mark).await?;
        match ran.reply {
            Ended::Released(released) => ran.confirmed.map(|()| Ok(released)),
            Ended::Lost => Ok(Err(NotReleased::Lost)),
            Ended::OutcomeNeeded => Ok(Err(NotReleased::OutcomeNeeded)),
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
        let abandon = op::Abandon { token, request, stay: nonzero(stay_ms), take_back };
        self.on_lock(name, abandon).await.map(drop)
    }

    /// Returns None if no holder has that fence. A lock with many holders takes many calls.
    pub async fn revoke(
        &self,
        name: &Name,
        fence: Option<u64>,
        force: bool,
    ) -> Result<Option<Status>> {
        let mut left = (fence.unwrap_or(0), fence.unwrap_or(MAX_FENCE));
        loop {
            match self.on_lock(name, op::Revoke { lowest: left.0, highest: left.1, force }).await? {
                Revoked::More { lowest, highest } => left = (lowest, highest),
                Revoked::All { count: 0, .. } if fence.is_some() => return Ok(None),
                Revoked::All { status, .. } => return Ok(Some(status)),
            }
        }
    }

    /// With `watch_ms`, changes of holders are published for that long.
    pub async fn status(&self, name: &Name, watch_ms: Option<u64>) -> Result<Status> {
        self.on_lock(name, op::GetStatus { watch: watch_ms }).await
    }

    /// Keeps the tokens' places for `stay_ms` more, and likewise the watch if `watched`.
    pub async fn refresh(
        &self,
        name: &Name,
        tokens: &[TokenId],
        watched: bool,
        stay_ms: u64,
    ) -> Result<Refreshed> {
        self.on_lock(name, op::Refresh { tokens, stay: stay_ms, watched }).await
    }

    pub async fn get_once(&self, name: &Name, once: &OnceId) -> Result<Option<DoneMark>> {
        let ran = self.report(name, Keys::All, &op::GetOnce { once }).await?;
        match ran.reply {
            Looked::Done(mark) => ran.confirmed.map(|()| Some(mark)),
            Looked::Unknown => Ok(None),
        }
    }

    pub async fn forget_once(&self, name: &Name, once: &OnceId) -> Result<()> {
        self.on_lock(name, op::ForgetOnce { once }).await.map(drop)
    }

    /// Runs an operation whose reply a client may rely on only once replicas have it.
    pub(super) async fn report<Op: Operation>(
        &self,
        name: &Name,
        wanted: fn(Name) -> Keys,
        operation: &Op,
    ) -> Result<Ran<Op::Reply>> {
        let keys = self.keys_for(name, wanted);
        self.run(self.layout().bucket_of(name), keys, operation, true).await
    }
}
