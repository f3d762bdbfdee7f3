use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
};
use utoipa::IntoParams;

use super::{Answer, LockPath, Shared};
use crate::{
    api::extract::{Permitted, ToAdminister, ToRead, path_parameter, query},
    domain::OnceId,
    wire::{Code, DoneMark, Problem},
};

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OncePath {
    /// The once ID, under the same rules as a name.
    #[param(value_type = String, example = "2026-12-25", min_length = 1, max_length = 256)]
    id: OnceId,
}

impl<S: Send + Sync> FromRequestParts<S> for OncePath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        query(&parts.uri).expect(&[])?;
        Ok(Self { id: path_parameter(parts, "id").await? })
    }
}

/// See whether a once ID is done
///
/// After a release that got 503, this tells whether `done` counted. Needs the role `read`.
#[utoipa::path(
    get, path = "/v1/locks/{name}/once/{id}", operation_id = "getOnce", tag = "locks",
    params(LockPath, OncePath),
    responses(
        (status = 200, description = "The once ID is done.", body = DoneMark),
        (status = 404, description = "`not_found`: the once ID is not done, or no longer remembered."),
    ),
)]
pub async fn get_once(
    State(app): Shared,
    lock: Permitted<ToRead>,
    once: OncePath,
) -> Answer<DoneMark> {
    let mark = app.store.get_once(&lock.name, &once.id).await?;
    let detail = "This once ID is not done, or is no longer remembered. An acquire may run it.";
    mark.map(|mark| Json(mark.into())).ok_or_else(|| Problem::new(Code::NOT_FOUND, detail))
}

/// Let a once ID run again
///
/// Needs the role `admin`.
#[utoipa::path(
    delete, path = "/v1/locks/{name}/once/{id}", operation_id = "forgetOnce", tag = "locks",
    params(LockPath, OncePath),
    responses((status = 204, description = "The once ID is now not remembered, whether or not it was before.")),
)]
pub async fn forget_once(
    State(app): Shared,
    lock: Permitted<ToAdminister>,
    OncePath { id }: OncePath,
) -> Result<StatusCode, Problem> {
    tracing::warn!(
        key = lock.key.name.as_str(),
        lock = lock.name.as_str(),
        once = id.as_str(),
        "forget"
    );
    app.store.forget_once(&lock.name, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
