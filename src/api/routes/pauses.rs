use axum::{
    Json,
    extract::State,
    http::{StatusCode, Uri},
};

use super::{Answer, Shared};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, Posted, query},
    },
    domain::{JobState, MAX_PAUSED_PREFIXES, NotPaused},
    wire::{
        Code, ListQuery, Pause, PauseList, PausePrefixRequest, Problem, ResumeQuery, cursor_of,
    },
};

/// Pause a prefix
///
/// From the moment of the reply, or from `starts_at`, every acquire of a name that starts with the
/// prefix gets `paused`. Leases that are already held are not affected. After a 503, send the
/// request again. Needs the role `admin`, for the whole prefix.
#[utoipa::path(
    post, path = "/v1/pauses", operation_id = "pausePrefix", tag = "pauses",
    request_body = PausePrefixRequest,
    responses((status = 200, description = "The pause. It replaces an earlier one of that prefix.", body = Pause)),
)]
pub async fn pause_prefix(State(app): Shared, Caller(key): Caller, body: Posted) -> Answer<Pause> {
    key.has_role(Role::Admin)?;
    let PausePrefixRequest { prefix, starts_at, for_ms, note } =
        PausePrefixRequest::read(&body.fields()?)?;
    key.permit_prefix(&prefix)?;
    tracing::warn!(key = key.name.as_str(), prefix = prefix.as_str(), "pause");
    let pause = async move {
        app.store
            .pause_prefix(&prefix, starts_at, for_ms, note.as_ref(), key.label().as_ref())
            .await
    };
    let pause = app.waiting.to_its_end(pause).await?.map_err(|why| match why {
        NotPaused::InForce => Problem::invalid(
            "starts_at",
            "would lift the pause that this prefix has now, because a prefix has only one. Resume \
             it first, or leave the start out",
        ),
        NotPaused::TooMany => Problem::new(
            Code::OVERLOADED,
            format!(
                "{MAX_PAUSED_PREFIXES} prefixes are paused, which is the most. Resume some, or \
                 pause a shorter one that covers them."
            ),
        ),
    })?;
    Ok(Json(pause.into()))
}

/// List the pauses
///
/// It shows each pause that covers a name which your API key may read.
#[utoipa::path(
    get, path = "/v1/pauses", operation_id = "listPauses", tag = "pauses",
    params(ListQuery),
    responses((status = 200, description = "A page.", body = PauseList)),
)]
pub async fn list_pauses(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<PauseList> {
    let query = ListQuery::read(&query(&uri))?;
    let (visible, after) = (key.visible(query.prefix.as_deref().unwrap_or("")), query.after()?);
    let mut prefixes = if after.is_none() { app.store.paused_prefixes().await? } else { vec![] };
    prefixes.retain(|pause| {
        let paused = pause.prefix.as_deref().unwrap_or("");
        visible.iter().any(|start| start.starts_with(paused) || paused.starts_with(start))
    });
    prefixes.sort_unstable_by(|one, other| one.prefix.cmp(&other.prefix));
    let paused = Some(JobState::Paused);
    let page = app.store.list_jobs(&visible, paused, after, query.page_size()).await?;
    let names = page.items.into_iter().filter_map(|(name, job)| {
        Some(Pause { name: Some(name.to_string()), ..job.pause?.into() })
    });
    let pauses = prefixes.into_iter().map(Pause::from).chain(names).collect();
    Ok(Json(PauseList { pauses, next_cursor: page.last.as_ref().map(cursor_of) }))
}

/// Resume a prefix
///
/// Other pauses that cover its names stay. Needs the role `admin`, for the whole prefix.
#[utoipa::path(
    delete, path = "/v1/pauses", operation_id = "resumePrefix", tag = "pauses",
    params(ResumeQuery),
    responses((status = 204, description = "The prefix is now not paused, whether or not it was before.")),
)]
pub async fn resume_prefix(
    State(app): Shared,
    Caller(key): Caller,
    uri: Uri,
) -> Result<StatusCode, Problem> {
    key.has_role(Role::Admin)?;
    let ResumeQuery { prefix } = ResumeQuery::read(&query(&uri))?;
    key.permit_prefix(&prefix)?;
    tracing::warn!(key = key.name.as_str(), prefix = prefix.as_str(), "resume");
    app.waiting.to_its_end(async move { app.store.resume_prefix(&prefix).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}
