use axum::{Json, extract::State};
use tokio::time::Instant;

use super::{Answer, Shared, admission::within_quota};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, Posted},
    },
    domain::{Acquire, Name, Refusal},
    wire::{
        AcquireAllRequest, AcquireAnyRequest, Lease, Leases, Problem, ReleaseAllRequest,
        ReleasedAll, RenewAllRequest,
    },
};

fn refused((name, refusal): (Name, Refusal)) -> Problem {
    Problem::from(refusal).about(&name)
}

/// Take several locks, all or none
///
/// Two such requests never deadlock. While it waits, a request may hold some of its locks. Needs
/// the role `lock`, for every name.
#[utoipa::path(
    post, path = "/v1/multi/acquire", operation_id = "acquireAll", tag = "locks",
    request_body = AcquireAllRequest,
    responses(
        (status = 200, description = "Every lease is yours.", body = Leases),
        (status = 409, description = "`held`: the lock in `name` is taken. The request holds none of the locks now, unless it has `keep_place_ms`. `paused`: that lock is paused."),
        (status = 410, description = "`lease_lost`: the lease on `name` was revoked meanwhile."),
    ),
)]
pub async fn acquire_all(State(app): Shared, Caller(key): Caller, body: Posted) -> Answer<Leases> {
    let received = Instant::now();
    key.has_role(Role::Lock)?;
    let max_ttl_ms = key.max_ttl_ms(app.max_ttl_ms);
    let (names, terms) = AcquireAllRequest::read(&body.fields()?, max_ttl_ms)?;
    drop(body);
    key.permit_each(&names)?;
    let acquire = async |request: Acquire| {
        let grants = Box::pin(app.waiting.acquire_all(&names, &request, received)).await?;
        Ok(Leases::new(request.claim.token, grants.map_err(refused)?))
    };
    let all = within_quota(&key, terms.settle(names[0].clone(), max_ttl_ms)?, acquire).await?;
    app.metrics.wait_seconds.observe(received.elapsed().as_secs_f64());
    for lease in &all.leases {
        app.log_lease("granted", &key, &lease.name, lease.owner.as_deref(), lease.fence);
    }
    Ok(Json(all))
}

/// Take any one of several locks
///
/// It takes the first lock that is free, in the order given, or else the first to come free. It
/// never takes two, even when it is retried with its token. Paused names are passed over. Needs the
/// role `lock`, for every name.
#[utoipa::path(
    post, path = "/v1/any/acquire", operation_id = "acquireAny", tag = "locks",
    request_body = AcquireAnyRequest,
    responses(
        (status = 200, description = "An ordinary lease, on the lock in `name`.", body = Lease),
        (status = 409, description = "`held`: none is free, and `name` is the first that is taken. `paused`: all are paused."),
        (status = 410, description = "`lease_lost`: the token was revoked, or released while it waited."),
    ),
)]
pub async fn acquire_any(State(app): Shared, Caller(key): Caller, body: Posted) -> Answer<Lease> {
    let received = Instant::now();
    key.has_role(Role::Lock)?;
    let max_ttl_ms = key.max_ttl_ms(app.max_ttl_ms);
    let (names, terms) = AcquireAnyRequest::read(&body.fields()?, max_ttl_ms)?;
    drop(body);
    key.permit_each(&names)?;
    let acquire = async |request: Acquire| {
        let won = Box::pin(app.waiting.acquire_any(&names, &request, received)).await?;
        let (name, grant) = won.map_err(refused)?;
        Ok(Lease::new(&name, request.claim.token, grant))
    };
    let lease = within_quota(&key, terms.settle(names[0].clone(), max_ttl_ms)?, acquire).await?;
    app.metrics.wait_seconds.observe(received.elapsed().as_secs_f64());
    app.log_lease("granted", &key, &lease.name, lease.owner.as_deref(), lease.fence);
    Ok(Json(lease))
}

/// Extend several leases
///
/// Needs the role `lock`, for every name.
#[utoipa::path(
    post, path = "/v1/multi/renew", operation_id = "renewAll", tag = "locks",
    request_body = RenewAllRequest,
    responses(
        (status = 200, description = "The leases, with their new ends.", body = Leases),
        (status = 410, description = "`lease_lost`: the token does not hold `name`. Stop the work, and release the rest."),
    ),
)]
pub async fn renew_all(State(app): Shared, Caller(key): Caller, body: Posted) -> Answer<Leases> {
    key.has_role(Role::Lock)?;
    let RenewAllRequest { names, token, ttl_ms } =
        RenewAllRequest::read(&body.fields()?, key.max_ttl_ms(app.max_ttl_ms))?;
    key.permit_each(&names)?;
    let grants =
        app.waiting.renew_all(&names, &token, ttl_ms).await.map_err(Problem::for_a_holder)?;
    Ok(Json(Leases::new(token, grants.map_err(refused)?)))
}

/// Give several leases back
///
/// Needs the role `lock`, for every name.
#[utoipa::path(
    post, path = "/v1/multi/release", operation_id = "releaseAll", tag = "locks",
    request_body = ReleaseAllRequest,
    responses((status = 200, description = "The token holds none of them now.", body = ReleasedAll)),
)]
pub async fn release_all(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted,
) -> Answer<ReleasedAll> {
    key.has_role(Role::Lock)?;
    let (names, release) = ReleaseAllRequest::read(&body.fields()?)?;
    key.permit_each(&names)?;
    let ended = app.waiting.release_all(&names, &release).await.map_err(Problem::for_a_holder)?;
    for (name, released) in
        ended.iter().filter_map(|(name, ended)| Some((name, ended.as_ref().ok()?)))
    {
        app.metrics.hold_seconds.observe(released.held_ms as f64 / 1000.0);
        app.log_lease("released", &key, name.as_str(), released.owner.as_deref(), released.fence);
    }
    Ok(Json(ReleasedAll::new(ended)?))
}
