use axum::{Json, extract::State, http::Uri};

use super::{Answer, LockPath, Shared};
use crate::{
    api::extract::{Caller, Permitted, ToLock, ToRead, query},
    wire::{
        Code, ListQuery, OutputQuery, Problem, Run, RunList, RunOutput, RunPage, RunsQuery,
        SearchQuery,
    },
};

/// Search the runs of all jobs and locks
///
/// It shows only what your key may read. A page may be short, or empty, and still have a
/// `next_cursor`.
#[utoipa::path(
    get, path = "/v1/runs", operation_id = "searchRuns", tag = "jobs",
    params(ListQuery, SearchQuery),
    responses((status = 200, description = "A page, newest first.", body = RunPage)),
)]
pub async fn search_runs(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<RunPage> {
    let (search, prefix) = SearchQuery::read(&query(&uri))?;
    let found = app.store.search_runs(&search, &key.visible(&prefix)).await?;
    let runs = found.runs.into_iter().map(Run::from).collect();
    Ok(Json(RunPage { runs, next_cursor: found.last.map(hex::encode) }))
}

/// List a lock's runs
///
/// A plain lease is among them if it was taken with `remember_ms`. The last 100 are kept, and
/// the last 100 that were not done, each for its `remember_ms`. Needs the role `read`.
#[utoipa::path(
    get, path = "/v1/locks/{name}/runs", operation_id = "listRuns", tag = "jobs",
    params(LockPath, RunsQuery),
    responses((status = 200, description = "The runs, newest first.", body = RunList)),
)]
pub async fn list_runs(State(app): Shared, job: Permitted<ToRead>, uri: Uri) -> Answer<RunList> {
    let runs = app.store.runs(&job.name, RunsQuery::read_limit(&query(&uri))?).await?;
    Ok(Json(RunList { runs: runs.into_iter().map(Run::from).collect() }))
}

/// See what a job printed
///
/// The output of the last run is kept, and that of the last ten that failed. Output can hold
/// secrets, so this needs the role `lock`.
#[utoipa::path(
    get, path = "/v1/jobs/{name}/output", operation_id = "getOutput", tag = "jobs",
    params(LockPath, OutputQuery),
    responses(
        (status = 200, description = "The end of what the run printed.", body = RunOutput),
        (status = 404, description = "`not_found`: no such output is kept."),
    ),
)]
pub async fn get_output(State(app): Shared, job: Permitted<ToLock>, uri: Uri) -> Answer<RunOutput> {
    let OutputQuery { failed, fence } = OutputQuery::read(&query(&uri))?;
    let failed = failed == Some(true);
    let detail = match (fence, failed) {
        (Some(_), _) => {
            "That run's output is not kept. Hosts with --keep-output keep that of the last run, \
             and of the last ten that failed."
        }
        (_, true) => "No failed run of this job has kept its output. Give its hosts --keep-output.",
        _ => "No run of this job has kept its output. Give its hosts --keep-output.",
    };
    let output = app.store.output(&job.name, failed, fence).await?;
    Ok(Json(output.ok_or_else(|| Problem::new(Code::NOT_FOUND, detail))?.into()))
}
