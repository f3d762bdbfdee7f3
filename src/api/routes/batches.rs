//! Unrelated requests in one body. Each is treated as it would be by itself.

use std::time::Duration;

use axum::{Json, extract::State};
use tokio::time::Instant;

use super::{Answer, Shared, leases};
use crate::{
    api::{
        App,
        auth::Role,
        extract::{Caller, LARGE_BODY, Posted},
    },
    domain::{Name, Renewal},
    waiting::side_by_side,
    wire::{
        BatchRequest, BatchResult, BatchResults, Batched, Code, Problem, RenewEachRequest,
        RenewalResult, Renewals,
    },
};

/// A late reply could cost the other holders their leases.
const PATIENCE_FOR_RENEWALS: Duration = Duration::from_millis(100);
/// This is long enough for a grant that waits for every server's disk.
const PATIENCE_FOR_A_BATCH: Duration = Duration::from_secs(1);

/// Extend up to 100 unrelated leases
///
/// One that is lost, forbidden or out of reach does not affect the rest. The body must be JSON.
/// Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/renewals", operation_id = "renewEach", tag = "locks",
    request_body = RenewEachRequest,
    responses((status = 200, description = "One result for each, in order.", body = Renewals)),
)]
pub async fn renew_each(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted<LARGE_BODY>,
) -> Answer<Renewals> {
    key.has_role(Role::Lock)?;
    let leases = RenewEachRequest::read(&body.fields()?, key.max_ttl_ms(app.max_ttl_ms))?;
    let renew = async |(name, renewal): (Name, Renewal)| {
        key.permit(Role::Lock, &name)?;
        counted(app, "renew", leases::extend(app, &name, renewal).await)
    };
    let results = side_by_side(leases.into_iter().map(renew), PATIENCE_FOR_RENEWALS).await;
    Ok(Json(Renewals { results: results.into_iter().map(RenewalResult::from).collect() }))
}

/// Take and release up to 100 unrelated locks
///
/// Each request is an acquire that does not wait, or a release. One that is refused does not affect
/// the rest. The body must be JSON. Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/batch", operation_id = "runBatch", tag = "locks",
    request_body = BatchRequest,
    responses((status = 200, description = "One result for each, in order.", body = BatchResults)),
)]
pub async fn run_batch(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted<LARGE_BODY>,
) -> Answer<BatchResults> {
    let received = Instant::now();
    key.has_role(Role::Lock)?;
    let requests = BatchRequest::read(&body.fields()?, key.max_ttl_ms(app.max_ttl_ms))?;
    let run = async |request: Result<Batched, Problem>| match request? {
        Batched::Acquire(acquire) => {
            key.permit(Role::Lock, &acquire.claim.name)?;
            let lease = counted(app, "acquire", leases::grant(app, &key, acquire, received).await)?;
            Ok(BatchResult { lease: Some(lease), ..BatchResult::default() })
        }
        Batched::Release(name, release) => {
            key.permit(Role::Lock, &name)?;
            let released = counted(app, "release", leases::end(app, &key, &name, &release).await)?;
            Ok::<_, Problem>(BatchResult { released: Some(released), ..BatchResult::default() })
        }
    };
    let results = side_by_side(requests.into_iter().map(run), PATIENCE_FOR_A_BATCH).await;
    Ok(Json(BatchResults { results: results.into_iter().map(BatchResult::from).collect() }))
}

/// Counts a request under its own route, so that graphs and alerts see it however it was sent.
fn counted<T>(
    app: &App,
    operation: &'static str,
    result: Result<T, Problem>,
) -> Result<T, Problem> {
    let failure = result.as_ref().err().map(|it| it.known_code().unwrap_or(Code::INTERNAL));
    app.metrics.count(operation, failure.map_or("ok", |code| code.name));
    result
}
