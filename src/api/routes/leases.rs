use axum::{Json, extract::State};
use tokio::time::Instant;

use super::{Answer, LockPath, Shared, admission::within_quota};
use crate::{
    api::{
        App,
        auth::{Key, Role},
        extract::{LARGE_BODY, Permitted, Posted, ToAdminister, ToLock},
    },
    domain::{Acquire, Name, Release, Renewal},
    wire::{
        AcquireRequest, Code, Lease, LockStatus, Problem, ReleaseRequest, Released, RenewRequest,
        RevokeRequest,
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
    grant(app, &lock.key, request, received).await.map(Json)
}

/// The key must cover the lock.
pub(super) async fn grant(
    app: &App,
    key: &Key,
    request: Acquire,
    received: Instant,
) -> Result<Lease, Problem> {
    if request.claim.overrides_pause {
        key.has_role(Role::Admin)?;
        let (key, subject) = (key.name.as_str(), key.subject.as_deref());
        tracing::warn!(key, subject, lock = request.claim.name.as_str(), "override pause");
    }
    let acquire = async |request: Acquire| {
        let grant = app.waiting.acquire(&request, received).await??;
        Ok(Lease::new(&request.claim.name, request.claim.token, grant))
    };
    let lease = within_quota(key, request, acquire).await?;
    app.metrics.wait_seconds.observe(received.elapsed().as_secs_f64());
    app.log_lease("granted", key, &lease.name, lease.owner.as_deref(), lease.fence);
    Ok(lease)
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
    extend(app, &lock.name, renewal).await.map(Json)
}

/// The caller's key must cover the lock.
pub(super) async fn extend(app: &App, name: &Name, renewal: Renewal) -> Result<Lease, Problem> {
    let grant = app.store.renew(name, &renewal).await.map_err(Problem::for_a_holder)?;
    Ok(Lease::new(name, renewal.token, grant.ok_or_else(Problem::lease_lost)?))
}

/// Give a lease back
///
/// If the lease has a once ID, the outcome `done` closes that occasion, and `failed` lets the next
/// in line take it over. A token that is still waiting leaves the line. Needs the role `lock`.
#[utoipa::path(
    post, path = "/v1/locks/{name}/release", operation_id = "release", tag = "locks",
    params(LockPath), request_body = ReleaseRequest,
    responses(
        (status = 200, description = "The lease has ended.", body = Released),
        (status = 410, description = "`lease_lost`: the token holds nothing now. That is to be expected if the release was sent twice."),
    ),
)]
pub async fn release(
    State(app): Shared,
    lock: Permitted<ToLock>,
    body: Posted<LARGE_BODY>,
) -> Answer<Released> {
    let release = ReleaseRequest::read(&body.fields()?)?;
    end(app, &lock.key, &lock.name, &release).await.map(Json)
}

/// The key must cover the lock.
pub(super) async fn end(
    app: &App,
    key: &Key,
    name: &Name,
    release: &Release,
) -> Result<Released, Problem> {
    let released = app.waiting.release(name, release).await.map_err(Problem::for_a_holder)??;
    app.metrics.hold_seconds.observe(released.held_ms as f64 / 1000.0);
    app.log_lease("released", key, name.as_str(), released.owner.as_deref(), released.fence);
    Ok(Released::new(name, released))
}

/// Take a lock from its holders
///
/// The holders can no longer renew, and the lock is free when they release it or their leases run
/// out. `force` frees it now, so two holders may overlap. Needs the role `admin`.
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
