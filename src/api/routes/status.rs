use std::time::Duration;

use axum::{Json, extract::State, http::Uri};

use super::{Answer, LockPath, Shared};
use crate::{
    api::extract::{Caller, Permitted, ToRead, query},
    wire::{ListQuery, LockList, LockStatus, WatchQuery, cursor_of},
};

/// See or watch a lock
///
/// A free lock has a status too. With `after` and `wait_ms`, the reply comes when the holders
/// change, which is how followers watch a leader. A lease that begins and ends between two requests
/// can be missed. Needs the role `read`.
#[utoipa::path(
    get, path = "/v1/locks/{name}", operation_id = "getLock", tag = "locks",
    params(LockPath, WatchQuery),
    responses((status = 200, description = "The status.", body = LockStatus)),
)]
pub async fn get_lock(State(app): Shared, lock: Permitted<ToRead>, uri: Uri) -> Answer<LockStatus> {
    let query = WatchQuery::read(&query(&uri))?;
    drop(uri);
    let status = match query {
        WatchQuery { after: Some(seen), wait_ms: Some(wait_ms @ 1..) } => {
            let _waiting = lock.key.wait()?;
            app.waiting.watch(&lock.name, seen, Duration::from_millis(wait_ms)).await?
        }
        _ => app.store.status(&lock.name, None).await?,
    };
    Ok(Json(LockStatus::new(&lock.name, status)))
}

/// List the locks that are held or waited for
///
/// It shows only what your key may read. A page may be short and still have a `next_cursor`.
#[utoipa::path(
    get, path = "/v1/locks", operation_id = "listLocks", tag = "locks",
    params(ListQuery),
    responses((status = 200, description = "A page.", body = LockList)),
)]
pub async fn list_locks(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<LockList> {
    let query = ListQuery::read(&query(&uri))?;
    let prefixes = key.visible(query.prefix.as_deref().unwrap_or(""));
    let page = app.store.list(&prefixes, query.after()?, query.page_size()).await?;
    let locks = page.items.into_iter().map(|(name, status)| LockStatus::new(&name, status));
    Ok(Json(LockList { locks: locks.collect(), next_cursor: page.last.as_ref().map(cursor_of) }))
}
