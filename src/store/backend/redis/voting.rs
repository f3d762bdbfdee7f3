//! What asking Sentinels and asking a Cluster's nodes have in common.

use std::time::Duration;

use redis::{RedisError, RedisResult, aio::MultiplexedConnection};

use super::{
    dial::{explain, silent},
    pool::Pool,
    url::Address,
};
use crate::store::{
    error::{Result, StoreError, Unfit},
    protocol::timing::{TRUST, WITNESS_EVERY, ms},
};

/// This is short enough that the trust in a primary cannot expire while a silent voter is awaited.
const PATIENCE: Duration = Duration::from_millis(800);
const _: () = assert!(2 * ms(PATIENCE) + ms(WITNESS_EVERY) < ms(TRUST));

pub struct Verdict {
    /// For each bucket, the primary that a majority names.
    pub primaries: Vec<Option<Address>>,
    /// How many replicas must confirm each call, when the primary is the only voter.
    pub witnesses: usize,
}

pub async fn ask<T, Answer: Future<Output = RedisResult<T>>>(
    address: &Address,
    pool: &Pool,
    question: impl FnOnce(MultiplexedConnection) -> Answer,
) -> Result<(Address, T)> {
    let answer = pool.with(|connection| async {
        question(connection).await.map_err(|error| explain_voter(address, &error))
    });
    let answer = tokio::time::timeout(PATIENCE, answer).await.map_err(|_| silent(address))?;
    Ok((address.clone(), answer?))
}

/// Fails only if nobody has answered.
pub fn answered<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    match results.first() {
        Some(Err(error)) if results.iter().all(Result::is_err) => Err(error.clone()),
        _ => Ok(results.into_iter().flatten().collect()),
    }
}

/// A node that is not of the kind that the URL names does not know the command.
fn explain_voter(address: &Address, error: &RedisError) -> StoreError {
    match error.code() {
        Some("ERR") => Unfit::WrongScheme(address.to_string()).into(),
        _ => explain(address, error),
    }
}

pub fn majority(votes: Vec<&Address>, voters: usize) -> Option<&Address> {
    votes
        .iter()
        .copied()
        .find(|named| votes.iter().filter(|vote| *vote == named).count() * 2 > voters)
}
