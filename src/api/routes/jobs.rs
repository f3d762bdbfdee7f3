use axum::{
    Json,
    extract::State,
    http::{StatusCode, Uri},
};

use super::{Answer, LockPath, Shared};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, Permitted, Posted, ToAdminister, ToRead, query},
    },
    domain::{Refusal, RunOutcome},
    wire::{
        CancelRequest, Code, DoneMark, Job, JobList, ListQuery, PauseRequest, Problem, StateQuery,
        cursor_of,
    },
};

/// List the jobs
///
/// It shows only what your key may read. A page may be short and still have a `next_cursor`.
#[utoipa::path(
    get, path = "/v1/jobs", operation_id = "listJobs", tag = "jobs",
    params(ListQuery, StateQuery),
    responses((status = 200, description = "A page.", body = JobList)),
)]
pub async fn list_jobs(State(app): Shared, Caller(key): Caller, uri: Uri) -> Answer<JobList> {
    let (query, state) = StateQuery::read(&query(&uri))?;
    let prefixes = key.visible(query.prefix.as_deref().unwrap_or(""));
    let page = app.store.list_jobs(&prefixes, state, query.after()?, query.page_size()).await?;
    let jobs = page
        .items
        .into_iter()
        .map(|(name, job)| Job::new(&name, job, key.role >= Role::Lock))
        .collect();
    Ok(Json(JobList { jobs, next_cursor: page.last.as_ref().map(cursor_of) }))
}

/// See a job
///
/// Needs the role `read`.
#[utoipa::path(
    get, path = "/v1/jobs/{name}", operation_id = "getJob", tag = "jobs",
    params(LockPath),
    responses(
        (status = 200, description = "The job.", body = Job),
        (status = 404, description = "`not_found`: there is no such job."),
    ),
)]
pub async fn get_job(State(app): Shared, job: Permitted<ToRead>, uri: Uri) -> Answer<Job> {
    query(&uri).expect(&[])?;
    let found = Some(app.store.job(&job.name).await?).filter(|found| found.exists);
    let unknown = || Problem::new(Code::NOT_FOUND, "No such job is remembered. Check its name.");
    Ok(Json(Job::new(&job.name, found.ok_or_else(unknown)?, job.key.role >= Role::Lock)))
}

/// Cancel an occasion
///
/// Closes the occasion as if it were done, and revokes its run. Hosts that wait to take it over get
/// `already_done`. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/jobs/{name}/cancel", operation_id = "cancelRun", tag = "jobs",
    params(LockPath), request_body = Option<CancelRequest>,
    responses(
        (status = 200, description = "The occasion's done mark.", body = DoneMark),
        (status = 404, description = "`not_found`: no `once` is given, and no run is running."),
        (status = 409, description = "`already_done`: it was done before it could be cancelled."),
    ),
)]
pub async fn cancel(
    State(app): Shared,
    job: Permitted<ToAdminister>,
    body: Posted,
) -> Answer<DoneMark> {
    let CancelRequest { once, note } = CancelRequest::read(&body.fields()?)?;
    job.log("cancel");
    let detail = "No run of this job is running. To cancel another occasion, name it with `once`.";
    match app.store.cancel(&job.name, once.as_ref(), note.as_ref()).await? {
        None => Err(Problem::new(Code::NOT_FOUND, detail)),
        Some(mark) if mark.outcome == RunOutcome::Done => Err(Refusal::AlreadyDone(mark).into()),
        Some(mark) => {
            app.log_lease(
                "cancelled",
                &job.key,
                job.name.as_str(),
                mark.owner.as_deref(),
                mark.fence,
            );
            Ok(Json(mark.into()))
        }
    }
}

/// Pause a job or a lock
///
/// Every new acquire of the name gets `paused`, with or without a once ID, and so do the requests
/// that are waiting for it. A lease that is already held is not affected. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/jobs/{name}/pause", operation_id = "pauseJob", tag = "jobs",
    params(LockPath), request_body = Option<PauseRequest>,
    responses((status = 200, description = "The job.", body = Job)),
)]
pub async fn pause(State(app): Shared, job: Permitted<ToAdminister>, body: Posted) -> Answer<Job> {
    let PauseRequest { for_ms, note } = PauseRequest::read(&body.fields()?)?;
    job.log("pause");
    let key = job.key.label();
    let paused = app.store.pause_job(&job.name, for_ms, note.as_ref(), key.as_ref()).await?;
    Ok(Json(Job::new(&job.name, paused, true)))
}

/// Resume a job
///
/// The occasions that the pause skipped are not run later, and do not make the job overdue. Needs
/// the role `admin`.
#[utoipa::path(
    post, path = "/v1/jobs/{name}/resume", operation_id = "resumeJob", tag = "jobs",
    params(LockPath),
    responses((status = 200, description = "The job, whether or not it was paused.", body = Job)),
)]
pub async fn resume(State(app): Shared, job: Permitted<ToAdminister>, body: Posted) -> Answer<Job> {
    body.fields()?.expect(&[])?;
    job.log("resume");
    Ok(Json(Job::new(&job.name, app.store.resume_job(&job.name).await?, true)))
}

/// Retire a job
///
/// Drops the job's runs, its output and its due time. Its done marks stay, and so does a pause.
/// Needs the role `admin`.
#[utoipa::path(
    delete, path = "/v1/jobs/{name}", operation_id = "retireJob", tag = "jobs",
    params(LockPath),
    responses((status = 204, description = "The job now has no runs, whether or not it had any.")),
)]
pub async fn retire(
    State(app): Shared,
    job: Permitted<ToAdminister>,
    uri: Uri,
) -> Result<StatusCode, Problem> {
    query(&uri).expect(&[])?;
    job.log("retire");
    app.store.retire_job(&job.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
