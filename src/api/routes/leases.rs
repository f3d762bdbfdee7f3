use axum::{Json, extract::State};
use tokio::time::Instant;

use super::{Answer, LockPath, Shared, admission::within_quota};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, LARGE_BODY, Permitted, Posted, ToAdminister, ToLock},
    },
    domain::Acquire,
    wire::{
        AcquireRequest, Code, Lease, LockStatus, Problem, ReleaseRequest, Released,
        RenewEachRequest, RenewRequest, RenewalResult, Renewals, RevokeRequest,
    },
};

/// Take a lock
///
/// Only a grant gets 200. Send your own `token` to make a retry safe: while the lease lasts, the
/// same request to any server returns that lease. Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/locks/{name}/acquire", operation_id = "acquire", tag = "locks",
    params(LockPath), request_body = Option<AcquireRequest>,
    responses(
        (status = 200, description = "The lease is yours.", body = Lease),
        (status = 409, description = "`held`: the lock is taken, or others are in line. `already_done`: the once ID is done or cancelled. `attempts_spent`: it has had its `attempts`, or has failed and `retry_failed` is false. `paused`: the name is paused."),
        (status = 410, description = "`lease_lost`: the token was revoked, or released while it waited."),
    ),
)]
pub async fn acquire(State(app): Shared, lock: Permitted<ToLock>, body: Posted) -> Answer<Lease> {
    let (received, max_ttl_ms) = (Instant::now(), lock.key.max_ttl_ms(app.max_ttl_ms));
    let request =
        AcquireRequest::read(&body.fields()?, max_ttl_ms)?.settle(lock.name, max_ttl_ms)?;
    drop(body);
    if request.claim.overrides_pause {
        lock.key.has_role(Role::Admin)?;
        let (key, subject) = (lock.key.name.as_str(), lock.key.subject.as_deref());
        tracing::warn!(key, subject, lock = request.claim.name.as_str(), "override pause");
    }
    let acquire = async |request: Acquire| {
        let grant = app.waiting.acquire(&request, received).await??;
        Ok(Lease::new(&request.claim.name, request.claim.token, grant))
    };
    let lease = within_quota(&lock.key, request, acquire).await?;
    app.metrics.wait_seconds.observe(received.elapsed().as_secs_f64());
    app.log_lease("granted", &lock.key, &lease.name, lease.owner.as_deref(), lease.fence);
    Ok(Json(lease))
}

/// Extend a lease
///
/// It never shortens a lease, nor revives one that has ended. Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/locks/{name}/renew", operation_id = "renew", tag = "locks",
    params(LockPath), request_body = RenewRequest,
    responses(
        (status = 200, description = "The lease, with its new end.", body = Lease),
        (status = 410, description = "`lease_lost`: the token holds nothing, or was revoked. Stop the work."),
    ),
)]
pub async fn renew(State(app): Shared, lock: Permitted<ToLock>, body: Posted) -> Answer<Lease> {
    let renewal = RenewRequest::read(&body.fields()?, lock.key.max_ttl_ms(app.max_ttl_ms))?;
    let grant = app.store.renew(&lock.name, &renewal).await.map_err(Problem::for_a_holder)?;
    Ok(Json(Lease::new(&lock.name, renewal.token, grant.ok_or_else(Problem::lease_lost)?)))
}

/// Extend up to 100 unrelated leases
///
/// One that is lost, forbidden or out of reach does not affect the rest. The body must be JSON.
/// Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/renewals", operation_id = "renewEach", tag = "locks",
    request_body = RenewEachRequest,
    responses((status = 200, description = "What became of each.", body = Renewals)),
)]
pub async fn renew_each(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted<LARGE_BODY>,
) -> Answer<Renewals> {
    key.has_role(Role::Lock)?;
    let mut leases = RenewEachRequest::read(&body.fields()?, key.max_ttl_ms(app.max_ttl_ms))?;
    let permits: Vec<_> = leases.iter().map(|(name, _)| key.permit(Role::Lock, name)).collect();
    leases.retain(|(name, _)| key.permit(Role::Lock, name).is_ok());
    let grants = app.waiting.renew_each(&leases).await;
    let mut renewed = leases.into_iter().zip(grants);
    let result = |permit: Result<(), Problem>| {
        permit?;
        let ((name, renewal), grant) = renewed.next().expect("each that is permitted has one");
        let grant = grant.map_err(Problem::for_a_holder)?.ok_or_else(Problem::lease_lost);
        let grant = grant.inspect_err(|_| app.metrics.count("renew", Code::LEASE_LOST.name))?;
        Ok(Lease::new(&name, renewal.token, grant))
    };
    Ok(Json(Renewals {
        results: permits.into_iter().map(result).map(RenewalResult::from).collect(),
    }))
}

/// Give a lease back
///
/// `done` records the lease's once ID; `failed` lets the next in line take over. A token that is
/// still waiting leaves the line. Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/locks/{name}/release", operation_id = "release", tag = "locks",
    params(LockPath), request_body = ReleaseRequest,
    responses(
        (status = 200, description = "The lease has ended.", body = Released),
        (status = 410, description = "`lease_lost`: the token holds nothing now. After a repeated release this is no alarm."),
    ),
)]
pub async fn release(
    State(app): Shared,
    lock: Permitted<ToLock>,
    body: Posted<LARGE_BODY>,
) -> Answer<Released> {
    let release = ReleaseRequest::read(&body.fields()?)?;
    let released =
        app.waiting.release(&lock.name, &release).await.map_err(Problem::for_a_holder)??;
    app.metrics.hold_seconds.observe(released.held_ms as f64 / 1000.0);
    app.log_lease(
        "released",
        &lock.key,
        lock.name.as_str(),
        released.owner.as_deref(),
        released.fence,
    );
    Ok(Json(Released::new(&lock.name, released)))
}

/// Take a lock from its holders
///
/// They can no longer renew, and the lock frees when they release or run out. `force` frees it
/// now, and so may let two holders overlap. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/locks/{name}/revoke", operation_id = "revoke", tag = "locks",
    params(LockPath), request_body = Option<RevokeRequest>,
    responses(
        (status = 200, description = "The status afterwards.", body = LockStatus),
        (status = 404, description = "`not_found`: no holder has that fence."),
    ),
)]
pub async fn revoke(
    State(app): Shared,
    lock: Permitted<ToAdminister>,
    body: Posted,
) -> Answer<LockStatus> {
    let RevokeRequest { fence, force } = RevokeRequest::read(&body.fields()?)?;
    let force = force.unwrap_or(false);
    // Logged first, because a call that fails or is dropped may still take effect.
    tracing::warn!(key = lock.key.name.as_str(), lock = lock.name.as_str(), fence, force, "revoke");
    let before =
        if app.log_leases { app.store.status(&lock.name, None).await?.holders } else { Vec::new() };
    let status = app.waiting.revoke(&lock.name, fence, force).await?;
    for holder in before.iter().filter(|holder| fence.is_none_or(|fence| fence == holder.fence)) {
        app.log_lease(
            "revoked",
            &lock.key,
            lock.name.as_str(),
            holder.owner.as_deref(),
            holder.fence,
        );
    }
    let detail = "No holder has that `fence`: its lease has ended. Read the status again.";
    let status = status.ok_or_else(|| Problem::new(Code::NOT_FOUND, detail))?;
    Ok(Json(LockStatus::new(&lock.name, status)))
}
