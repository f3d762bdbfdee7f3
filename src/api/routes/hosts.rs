use axum::{Json, extract::State};

use super::{Answer, LockPath, Shared};
use crate::{
    api::{
        auth::Role,
        extract::{Caller, LARGE_BODY, Permitted, Posted, ToAdminister},
    },
    domain::{MAX_TRIGGERS, NotTriggered, Refusal, Trigger},
    wire::{AttendRequest, Code, PendingTrigger, Problem, TriggerList, TriggerRequest, Triggered},
};

/// Attend some jobs
///
/// A host calls this to say which jobs it will run, and to hear when one is triggered. `leasehold
/// cron` and `run --repeat` use it. A job that has no due time gets one from its schedule. The body
/// must be JSON. Needs the role `lock`, for every name.
#[utoipa::path(
    post, path = "/v1/attendance", operation_id = "attendJobs", tag = "jobs",
    request_body = AttendRequest,
    responses((status = 200, description = "The new triggers, or none when the wait ends.", body = TriggerList)),
)]
pub async fn attend(
    State(app): Shared,
    Caller(key): Caller,
    body: Posted<LARGE_BODY>,
) -> Answer<TriggerList> {
    key.has_role(Role::Lock)?;
    let (host, jobs, wait_ms) = AttendRequest::read(&body.fields()?)?;
    drop(body);
    key.permit_each(jobs.iter().map(|job| &job.name))?;
    let _waiting = key.wait()?;
    let mut list = TriggerList { triggers: Vec::new(), disagreeing: Vec::new() };
    for (name, news) in app.waiting.attend(&host, &jobs, wait_ms).await? {
        let pending = |Trigger { number, once, note }| PendingTrigger {
            name: name.clone(),
            number,
            once,
            note,
        };
        list.triggers.extend(news.triggers.into_iter().map(pending));
        list.disagreeing.extend(news.disagrees.then_some(name));
    }
    Ok(Json(list))
}

/// Run a job now
///
/// One of the job's hosts starts a new occasion within 2 s, or when the present run has ended. Each
/// request makes another occasion. Needs the role `admin`.
#[utoipa::path(
    post, path = "/v1/jobs/{name}/trigger", operation_id = "triggerJob", tag = "jobs",
    params(LockPath), request_body = Option<TriggerRequest>,
    responses(
        (status = 200, description = "The occasion.", body = Triggered),
        (status = 409, description = "`no_hosts`: no host attends the job. `paused`: it is paused."),
    ),
)]
pub async fn trigger(
    State(app): Shared,
    job: Permitted<ToAdminister>,
    body: Posted,
) -> Answer<Triggered> {
    let TriggerRequest { note } = TriggerRequest::read(&body.fields()?)?;
    job.log("trigger");
    Err(match app.store.trigger(&job.name, note.as_ref()).await? {
        Ok(once) => return Ok(Json(Triggered { once })),
        Err(NotTriggered::Paused(pause)) => Refusal::JobPaused(pause).into(),
        Err(NotTriggered::NoHosts) => Problem::new(
            Code::NO_HOSTS,
            "No host attends this job. Check its name, or start `leasehold cron` or `leasehold run \
             --repeat` for it.",
        ),
        Err(NotTriggered::TooMany) => Problem::new(
            Code::OVERLOADED,
            format!("{MAX_TRIGGERS} triggers of this job have yet to start. Wait for them."),
        ),
    })
}
