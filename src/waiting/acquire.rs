//! The wait loop. The head of the line acquires for itself: nothing is granted on its behalf.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};

use super::{Patience, STAY_MS, Service, ServiceError, cleanup::Cleanup, registry::Topic};
use crate::{
    domain::{Acquire, Grant, Refusal},
    store::{Attempt, StoreError, Tried},
};

/// Between tries, while this server may not yet report from a paused bucket.
const WHILE_UNHEARD: Duration = Duration::from_millis(250);

type Verdict = Result<Grant, Refusal>;

/// What the requests for the locks of one pool share.
#[derive(Default)]
pub struct Pool {
    /// Only one of them has a try under way. It is fair, so the first tries go in the order given.
    turns: Mutex<()>,
    /// One has won, and its caller will take the token out of the other lines.
    pub leaves_the_lines: AtomicBool,
}

impl Service {
    /// Safe to drop at any point: see [`Cleanup`].
    pub async fn acquire(
        self: &Arc<Self>,
        request: &Acquire,
        received: Instant,
    ) -> Result<Verdict, ServiceError> {
        self.acquire_in_turn(request, received, None).await
    }

    pub(super) async fn acquire_in_turn(
        self: &Arc<Self>,
        request: &Acquire,
        received: Instant,
        pool: Option<&Pool>,
    ) -> Result<Verdict, ServiceError> {
        let number = fastrand::u64(1..1 << 53);
        let armed = request.wait_ms > 0 || !request.caller_knows_token;
        let mut cleanup = Cleanup { service: self, request, number, stay_ms: 0, armed, pool };
        let stay_ms = request.keep_place_ms;
        let last = Attempt { request: number, received, stay_ms, waits: false, joined: false };

        let mut has_run = false;
        let answer = match (request.wait_ms > 0).then(|| self.slot()) {
            Some(Ok(_slot)) => Box::pin(self.wait(request, last, pool, &mut has_run)).await,
            // With no room to wait, a lock that is free is still granted.
            no_wait => match (
                in_turn(pool, || self.store.acquire(&request.claim, last)).await.map(verdict),
                no_wait,
            ) {
                (Ok(Err(Refusal::Held { .. } | Refusal::Recovering(_))), Some(Err(no_room))) => {
                    cleanup.armed = false;
                    Err(no_room)
                }
                (answer, _) => answer.map_err(ServiceError::from),
            },
        };
        // One that was shed at its only try has left nothing, and must add no more work.
        let never_ran =
            !has_run && matches!(answer, Err(ServiceError::Store(StoreError::Overloaded)));
        cleanup.armed &= answer.is_err() && !never_ran;
        cleanup.stay_ms = stay_ms;
        answer
    }

    /// Sets `has_run` once a try may have left something in the store.
    async fn wait(
        &self,
        request: &Acquire,
        mut last: Attempt,
        pool: Option<&Pool>,
        has_run: &mut bool,
    ) -> Result<Verdict, ServiceError> {
        let claim = &request.claim;
        let deadline = last.received + Duration::from_millis(request.wait_ms);
        let attempt = |attempt| {
            let acquire = move || self.store.acquire(claim, attempt);
            in_turn(pool, move || self.through_turnstile(&claim.name, acquire))
        };
        let finished = claim.once().map(|once| Topic::Finished(once.id.clone()));
        let topics = [Topic::Turn(claim.token.id())].into_iter().chain(finished).collect();
        let sleeper = self.registry.sleeper(&claim.name, topics);
        let mut patience = Patience::default();

        while Instant::now() < deadline {
            sleeper.timer.reset();
            if self.is_stopping() {
                return Err(ServiceError::Stopping);
            }
            let tried = attempt(Attempt { stay_ms: STAY_MS, waits: true, ..last }).await;
            sleeper.has_tried(matches!(tried, Ok(Tried::Queued(_))));
            *has_run |= !matches!(tried, Err(StoreError::Overloaded));
            let again = match tried {
                Ok(Tried::Queued(after)) => {
                    (last.joined, patience) = (true, Patience::default());
                    self.next_look(after)
                }
                Ok(Tried::Refused(Refusal::Recovering(_))) => WHILE_UNHEARD,
                Ok(tried) => return Ok(verdict(tried)),
                Err(error) => patience.retry_after().filter(|_| last.joined).ok_or(error)?,
            };
            sleeper.timer.sleep(deadline.min(Instant::now() + again)).await;
        }
        drop(sleeper);
        Ok(verdict(attempt(last).await?))
    }
}

async fn in_turn<Call: Future>(pool: Option<&Pool>, call: impl FnOnce() -> Call) -> Call::Output {
    let _turn = match pool {
        Some(pool) => Some(pool.turns.lock().await),
        None => None,
    };
    call().await
}

fn verdict(tried: Tried) -> Verdict {
    match tried {
        Tried::Granted(lease) => Ok(lease),
        Tried::Refused(refusal) => Err(refusal),
        Tried::Queued(_) => unreachable!("only a try that waits is queued"),
    }
}
