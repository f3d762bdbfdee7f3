//! The routes. One registration gives both a route and its OpenAPI entry.

mod leases;
mod once;
mod probes;
mod status;

use axum::{Router, extract::State, routing::get};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{App, openapi};
use crate::wire::Problem;

type Shared = State<&'static App>;
type Answer<T> = Result<axum::Json<T>, Problem>;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "only its schema is used")]
struct LockPath {
    /// The lock: 1 to 256 bytes of UTF-8, with no control characters or white space at either end.
    #[param(example = "nightly-report", min_length = 1, max_length = 256)]
    name: String,
}

pub(super) fn documented() -> OpenApiRouter<&'static App> {
    OpenApiRouter::new()
        .routes(routes!(leases::acquire))
        .routes(routes!(leases::renew))
        .routes(routes!(leases::release))
        .routes(routes!(status::get_lock))
        .routes(routes!(status::list_locks))
        .routes(routes!(leases::revoke))
        .routes(routes!(once::get_once, once::forget_once))
        .routes(routes!(probes::healthz))
        .routes(routes!(probes::readyz))
}

/// What an SDK has no use for.
pub(super) fn undocumented() -> Router<&'static App> {
    Router::new().route("/metrics", get(probes::metrics)).merge(openapi::router())
}
