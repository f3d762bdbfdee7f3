//! Any one of several locks. The request stands in every line, and tries one lock at a time.
//!
//! Two tries with one token may win different locks. So each looks at the other names after its
//! grant and before it reports, and steps back if the token holds one of those too.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Result, Service, acquire::Pool, taken::Taken};
use crate::domain::{Acquire, Grant, Name, Refusal};

/// Nothing tells a waiter that a name has been resumed.
const WHILE_PAUSED: Duration = Duration::from_millis(500);
/// Together they outlast what a dead server has left.
const BACK_OFFS_MS: [u64; 7] = [20, 50, 150, 400, 1_000, 2_000, 2_000];

/// The lock that was granted, or one that was in the way.
pub type Any = std::result::Result<(Name, Grant), (Name, Refusal)>;

impl Service {
    /// `names` must be distinct. `request` gives the terms for each.
    pub async fn acquire_any(
        self: &Arc<Self>,
        names: &[Name],
        request: &Acquire,
        received: Instant,
    ) -> Result<Any> {
        for (round, back_off_ms) in BACK_OFFS_MS.into_iter().enumerate() {
            // Few requests are retries, so the first round does not look for an earlier grant.
            let held = self.held_among(names.iter().filter(|_| round > 0), request, false).await?;
            if held.len() < 2 {
                let among = if held.is_empty() { names } else { &held };
                let (name, grant) = match self.first_free(among, request, received).await? {
                    Ok(won) => won,
                    refused => return Ok(refused),
                };
                let (taken, others) = (Taken::new(self, request), names.iter());
                taken.add(&name, grant.fence);
                if self
                    .held_among(others.filter(|it| **it != name), request, true)
                    .await?
                    .is_empty()
                {
                    let handed = taken.hand_over(received).await?;
                    taken.give_back().await;
                    return Ok(handed.map(|mut grants| grants.remove(0)));
                }
                taken.give_back().await;
            }
            sleep(Duration::from_millis(fastrand::u64(back_off_ms / 2..back_off_ms))).await;
        }
        Ok(Err((names[0].clone(), Refusal::SharedToken)))
    }

    /// With `leave`, the token also gives up its places in their lines.
    async fn held_among(
        &self,
        names: impl Iterator<Item = &Name>,
        request: &Acquire,
        leave: bool,
    ) -> Result<Vec<Name>> {
        let holds = async |name: Name| {
            let holds = self.store.holds(&name, request.claim.token.id(), leave).await?;
            Result::Ok(holds.then_some(name))
        };
        // A token that this server made has no other try.
        let names = if request.caller_knows_token { names.cloned().collect() } else { Vec::new() };
        Ok(try_join_all(names.into_iter().map(holds)).await?.into_iter().flatten().collect())
    }

    async fn first_free(
        self: &Arc<Self>,
        names: &[Name],
        request: &Acquire,
        received: Instant,
    ) -> Result<Any> {
        let pool = Pool::default();
        let ask = async |at: usize, from: Option<Instant>| {
            if let Some(from) = from {
                sleep_until(from).await;
            }
            let request = Taken::first_request(request, &names[at]);
            (at, self.acquire_in_turn(&request, received, Some(&pool)).await)
        };
        let deadline = received + Duration::from_millis(request.wait_ms);
        let mut asking: FuturesUnordered<_> = (0..names.len()).map(|at| ask(at, None)).collect();
        let mut refusals: Vec<Option<Refusal>> = vec![None; names.len()];
        let is_paused = |it: &Option<Refusal>| matches!(it, Some(Refusal::JobPaused(_)));
        while let Some((at, answer)) = asking.next().await {
            refusals[at] = match answer? {
                Ok(grant) => {
                    pool.leaves_the_lines.store(request.caller_knows_token, Relaxed);
                    return Ok(Ok((names[at].clone(), grant)));
                }
                Err(last @ (Refusal::Lost | Refusal::SharedToken)) => {
                    return Ok(Err((names[at].clone(), last)));
                }
                Err(refusal) => Some(refusal),
            };
            let again = Instant::now() + WHILE_PAUSED;
            if refusals.iter().all(is_paused) {
                break;
            } else if is_paused(&refusals[at]) && again < deadline {
                asking.push(ask(at, Some(again)));
            }
        }
        // An outage must never look like `held`, nor a busy pool like a paused one.
        let rank = |(_, refusal): &(Name, Refusal)| match refusal {
            Refusal::Held { .. } => 1,
            Refusal::JobPaused(_) => 2,
            _ => 0,
        };
        let refusals = names.iter().cloned().zip(refusals.into_iter().flatten());
        Ok(Err(refusals.min_by_key(rank).expect("there is a name")))
    }
}
