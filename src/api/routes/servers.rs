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
    store::Member,
    wire::{Code, KeyInfo, Problem, ServerInfo, ServerList},
};

/// List the servers on this store
///
/// These are the servers that a recovery would await. One that has died stays for
/// `--recovery-grace`. Needs the role `admin`.
#[utoipa::path(
    get, path = "/v1/servers", operation_id = "listServers", tag = "server",
    responses((status = 200, description = "The servers.", body = ServerList)),
)]
pub async fn list_servers(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<ServerList> {
    key.has_role(Role::Admin)?;
    query(&uri).expect(&[])?;
    let info = |Member { id, host, version, seen_at, in_sync }| ServerInfo {
        id,
        host,
        version,
        seen_at,
        in_sync,
    };
    Ok(Json(ServerList { servers: app.store.servers().await?.into_iter().map(info).collect() }))
}

/// See what your key may do
#[utoipa::path(
    get, path = "/v1/key", operation_id = "getKey", tag = "server",
    responses((status = 200, description = "The key or identity that this request carries.", body = KeyInfo)),
)]
pub async fn get_key(Caller(key): Caller, uri: Uri) -> Answer<KeyInfo> {
    query(&uri).expect(&[])?;
    Ok(Json(KeyInfo {
        name: key.label().map(|name| name.to_string()),
        role: key.role.name().into(),
        prefixes: key.prefixes.iter().map(|prefix| prefix.as_str().into()).collect(),
        expires_at: key.expires_at,
    }))
}

/// Send a test notification
///
/// The server that is asked sends one to each of its receivers. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/notifications/test", operation_id = "testNotifications", tag = "server",
    responses(
        (status = 204, description = "The receiver has taken it."),
        (status = 409, description = "`not_delivered`: the server has no `--notify-url`, or `detail` says how the receiver failed."),
    ),
)]
pub async fn test_notifications(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted,
) -> Result<StatusCode, Problem> {
    key.has_role(Role::Admin)?;
    body.fields()?.expect(&[])?;
    let sent = match &app.notifier {
        Some(notifier) => notifier.send_test().await,
        None => Err("this server has no --notify-url".into()),
    };
    let failed = |why| Problem::new(Code::NOT_DELIVERED, format!("Not delivered: {why}."));
    sent.map(|()| StatusCode::NO_CONTENT).map_err(failed)
}
