//! What load balancers and monitors ask. None of it needs a key or shows a lock's name.

use std::sync::atomic::Ordering::Relaxed;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use prometheus_client::encoding::prometheus_text;

use super::{Answer, Shared};
use crate::{
    metrics::{InState, OfKey},
    wire::{Code, Problem, Readiness, Reason},
};

/// See that the process lives
#[utoipa::path(
    get, path = "/healthz", operation_id = "healthz", tag = "server", security(()),
    responses((status = 200, description = "The process is running.", body = String, content_type = "text/plain", example = "ok")),
)]
pub async fn healthz() -> &'static str {
    "ok\n"
}

/// See that leases can be renewed and released
///
/// A server stays ready during a recovery, because no other server could do better. Leases can
/// still be renewed and released then, unless the recovery needs an operator. A new server is ready
/// once the others know of it and it is in sync, and this request waits up to 4 s for that.
#[utoipa::path(
    get, path = "/readyz", operation_id = "readyz", tag = "server", security(()),
    responses(
        (status = 200, description = "Leases can be renewed and released.", body = Readiness),
        (status = 503, description = "`unavailable`: the store or the disk has failed, or the server is stopping."),
    ),
)]
pub async fn readyz(State(app): Shared) -> Answer<Readiness> {
    let not_ready = |why| Problem::new(Code::UNAVAILABLE, format!("Not ready: {why}."));
    if app.waiting.is_stopping() {
        return Err(not_ready("this server is stopping".into()).because(Reason::STOPPING));
    }
    app.store.introduced().await.map_err(|error| not_ready(error.with_next_step()))?;
    let health = app.store.health().await.map_err(|error| not_ready(error.with_next_step()))?;
    let (recovering_ms, awaited) =
        (health.pause.left.as_millis() as u64, health.pause.missing.len() as u64);
    let notifier = app.notifier.iter().flat_map(|notifier| notifier.warnings());
    Ok(Json(Readiness {
        store: health.kind.into(),
        store_id: app.store.id(),
        recovering_ms,
        awaited,
        store_warnings: health.warnings.len() as u64,
        warnings: health
            .warnings
            .into_iter()
            .chain(notifier)
            .chain(app.access.warnings())
            .collect(),
    }))
}

pub async fn metrics(State(app): Shared) -> impl IntoResponse {
    let (metrics, health) = (&app.metrics, app.store.health().await.ok());
    metrics.waiters.set(app.waiting.waiters() as i64);
    metrics.store_up.set(health.is_some().into());
    metrics.store_warnings.set(health.as_ref().map_or(0, |health| health.unfit as i64));
    metrics.recovering.set(health.is_some_and(|health| !health.pause.left.is_zero()).into());
    metrics
        .expiring_keys
        .set(app.access.keys().iter().filter(|key| key.expires_soon()).count() as i64);
    metrics.key_requests.clear();
    for key in app.access.keys() {
        let counter = metrics.key_requests.get_or_create(&OfKey { key: key.name.to_string() });
        counter.inner().store(key.usage.requests.get(), Relaxed);
    }
    for (state, count) in app.store.job_counts() {
        metrics.jobs.get_or_create(&InState { state: state.as_str() }).set(count as i64);
    }
    ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], metrics.render())
}
