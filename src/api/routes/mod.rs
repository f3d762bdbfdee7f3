//! The routes. One registration gives both a route and its OpenAPI entry.

mod admission;
mod batches;
mod hosts;
mod jobs;
mod leases;
mod once;
mod pauses;
mod probes;
mod recovery;
mod runs;
mod servers;
mod several;
mod status;

use std::sync::LazyLock;

use axum::{Router, extract::State, response::Response, routing::get};
use tower::util::MapResponseLayer;
use utoipa::IntoParams;
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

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

/// The ID of the operation that answered, left on its response for the metrics.
#[derive(Clone, Copy)]
pub struct Operation(pub &'static str);

type Route = UtoipaMethodRouter<&'static App>;

/// The routes that need a key.
fn api() -> Vec<Route> {
    vec![
        routes!(leases::acquire),
        routes!(leases::renew),
        routes!(leases::release),
        routes!(status::get_lock),
        routes!(status::list_locks),
        routes!(leases::revoke),
        routes!(once::get_once),
        routes!(once::forget_once),
        routes!(several::acquire_all),
        routes!(several::renew_all),
        routes!(several::release_all),
        routes!(several::acquire_any),
        routes!(batches::renew_each),
        routes!(batches::run_batch),
        routes!(runs::search_runs),
        routes!(runs::list_runs),
        routes!(jobs::list_jobs),
        routes!(jobs::cancel),
        routes!(jobs::pause),
        routes!(jobs::resume),
        routes!(jobs::retire),
        routes!(jobs::get_job),
        routes!(runs::get_output),
        routes!(hosts::trigger),
        routes!(hosts::attend),
        routes!(pauses::pause_prefix),
        routes!(pauses::list_pauses),
        routes!(pauses::resume_prefix),
        routes!(servers::list_servers),
        routes!(recovery::get_recovery),
        routes!(recovery::force_recovery),
        routes!(recovery::get_backup),
        routes!(servers::get_key),
        routes!(servers::test_notifications),
    ]
}

fn operation_of((_, paths, _): &Route) -> Operation {
    let mut operations =
        paths.paths.values().flat_map(|path| [&path.get, &path.post, &path.delete]);
    let id = operations.find_map(|operation| operation.as_ref()?.operation_id.clone());
    Operation(id.expect("every route has an ID").leak())
}

pub(super) fn operations() -> impl Iterator<Item = Operation> {
    api().into_iter().map(|route| operation_of(&route))
}

pub(super) fn documented() -> OpenApiRouter<&'static App> {
    let labelled = api().into_iter().map(|route| {
        let operation = operation_of(&route);
        let label = MapResponseLayer::new(move |mut response: Response| {
            response.extensions_mut().insert(operation);
            response
        });
        (route.0, route.1, route.2.route_layer(label))
    });
    labelled
        .fold(OpenApiRouter::new(), OpenApiRouter::routes)
        .routes(routes!(probes::healthz))
        .routes(routes!(probes::readyz))
}

pub fn document_text() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| openapi::document(documented()));
    &TEXT
}

/// What an SDK has no use for.
pub(super) fn undocumented() -> Router<&'static App> {
    Router::new().route("/metrics", get(probes::metrics)).merge(openapi::router(document_text))
}
