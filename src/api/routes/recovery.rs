use std::io::SeekFrom;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{Uri, header},
    response::{IntoResponse, Response},
};
use tokio::io::AsyncSeekExt;
use tokio_util::io::ReaderStream;

use super::{Answer, Shared};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, Posted, query},
    },
    wire::{Code, Problem, Recovery},
};

/// See what a recovery is waiting for
///
/// Needs the role `admin`.
#[utoipa::path(
    get, path = "/v1/recovery", operation_id = "getRecovery", tag = "server",
    responses((status = 200, description = "The recovery, if there is one.", body = Recovery)),
)]
pub async fn get_recovery(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<Recovery> {
    key.has_role(Role::Admin)?;
    query(&uri).expect(&[])?;
    Ok(Json(app.store.recovery().await?.into()))
}

/// Give up on the servers that a recovery awaits
///
/// Whatever only those servers knew is lost until they return, so their locks can be granted again
/// and their jobs can run again. Grants still wait until their short leases have run out. If there
/// is no recovery, this does nothing. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/recovery/force", operation_id = "forceRecovery", tag = "server",
    responses((status = 200, description = "What is left of the recovery.", body = Recovery)),
)]
pub async fn force_recovery(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted,
) -> Answer<Recovery> {
    key.has_role(Role::Admin)?;
    body.fields()?.expect(&[])?;
    app.store.force_recovery().await?;
    tracing::warn!(key = key.name.as_str(), "force recovery");
    Ok(Json(app.store.recovery().await?.into()))
}

/// Download a backup
///
/// The file has every long lease, done mark, run and pause that was reported before the request. To
/// restore the store, put it into an empty state folder as `copy.redb`. Needs the role `admin` for
/// all names.
#[utoipa::path(
    get, path = "/v1/backup", operation_id = "getBackup", tag = "server",
    responses(
        (status = 200, description = "The file.", body = Backup, content_type = "application/octet-stream"),
        (status = 404, description = "`not_found`: the server has `--memory`, and keeps nothing."),
    ),
)]
pub async fn get_backup(
    State(app): Shared,
    Caller(key): Caller,
    uri: Uri,
) -> Result<Response, Problem> {
    key.permit_all()?;
    query(&uri).expect(&[])?;
    let nothing =
        || Problem::new(Code::NOT_FOUND, "This server has --memory, so it has nothing to back up.");
    let mut file = tokio::fs::File::from_std(app.store.backup().await?.ok_or_else(nothing)?);
    let unreadable =
        |error| Problem::new(Code::UNAVAILABLE, format!("The backup cannot be read: {error}."));
    let length = file.seek(SeekFrom::End(0)).await.map_err(unreadable)?;
    file.rewind().await.map_err(unreadable)?;
    tracing::warn!(key = key.name.as_str(), "backup");
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))).into_response())
}

/// A state folder's `copy.redb`.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "only its schema is used")]
struct Backup(Vec<u8>);
