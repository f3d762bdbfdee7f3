//! Unrelated requests that share one reply.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use crate::store::{StoreError, error::Outage};

/// Runs the requests together, and gives their results in order.
///
/// Once one has succeeded, the rest are given up if none of them ends within `patience`. So a shard
/// that is down cannot make the reply too late for the locks on the other shards.
pub async fn side_by_side<T, E: From<StoreError>>(
    requests: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
    patience: Duration,
) -> Vec<Result<T, E>> {
    let mut pending = FuturesUnordered::new();
    for (at, request) in requests.into_iter().enumerate() {
        pending.push(request.map(move |result| (at, result)));
    }
    let mut results: Vec<_> = (0..pending.len()).map(|_| None).collect();
    let mut longest_wait = Duration::MAX;
    while let Ok(Some((at, result))) = timeout(longest_wait, pending.next()).await {
        longest_wait = if result.is_ok() { patience } else { longest_wait };
        results[at] = Some(result);
    }
    let given_up = || Err(StoreError::from(Outage::Straggled).into());
    results.into_iter().map(|result| result.unwrap_or_else(given_up)).collect()
}
