//! What crosses HTTP about jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Fields, JobHost, Pause, Problem, Scheduled};
use crate::domain::{self, Attendant, Name, Note, OnceId, RunOutcome, Schedule};

/// Every field is optional.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"note": "wrong input file"})))]
pub struct CancelRequest {
    /// The occasion to close. Default: the one that is running.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub once: Option<OnceId>,
    /// The reason, in up to 256 bytes.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl CancelRequest {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["once", "note"])?;
        Ok(Self { once: fields.text("once")?, note: fields.text("note")? })
    }
}

/// One lease that is on record, and what became of it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// Null for a plain lease that was taken with `remember_ms`.
    #[schema(example = "2026-12-25T03:00:00Z")]
    pub once: Option<String>,
    #[schema(example = 1)]
    pub attempt: u64,
    #[schema(example = "web-1")]
    pub owner: Option<String>,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub started_at: Timestamp,
    /// Null while it runs.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-25T03:04:10Z")]
    pub finished_at: Option<Timestamp>,
    /// `running`, `done`, `failed`, `cancelled`, `revoked`, or `expired` if its holder vanished.
    #[schema(example = "failed")]
    pub outcome: String,
    #[schema(example = "exit status 3")]
    pub note: Option<String>,
}

/// A job's runs, newest first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunList {
    pub runs: Vec<Run>,
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OutputQuery {
    /// That of the last run that failed.
    pub failed: Option<bool>,
}

impl OutputQuery {
    /// As in a form, `?failed` alone means true.
    pub fn read_failed(fields: &Fields) -> Result<bool, Problem> {
        fields.expect(&["failed"])?;
        match fields.maybe_empty("failed")?.as_deref() {
            Some("" | "1") => Ok(true),
            _ => Ok(fields.flag("failed")? == Some(true)),
        }
    }
}

/// The end of what a run printed.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunOutput {
    #[schema(example = "2026-12-25T03:00:00Z")]
    pub once: Option<String>,
    #[schema(example = 1)]
    pub attempt: u64,
    /// `done` or `failed`.
    #[schema(example = "failed")]
    pub outcome: String,
    #[schema(example = "pg_dump: error: connection refused\n")]
    pub output: String,
}

/// A lock that has runs.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    #[schema(example = "nightly-report")]
    pub name: String,
    /// The first that fits of `paused`, `overdue`, `running`, `failed` and `ok`.
    #[schema(example = "ok")]
    pub state: String,
    pub last_run: Option<Run>,
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-25T03:04:10Z")]
    pub last_done_at: Option<Timestamp>,
    /// When its next run should have started.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-26T04:00:00Z")]
    pub due_at: Option<Timestamp>,
    pub pause: Option<Pause>,
    /// The cron expression that most of its hosts have. Null if none attends it.
    #[schema(example = "0 3 * * *")]
    pub schedule: Option<String>,
    #[schema(example = "Europe/Berlin")]
    pub tz: Option<String>,
    /// The next instant on any host's schedule.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-26T02:00:00Z")]
    pub next_at: Option<Timestamp>,
    /// The `cron` and `run --repeat` processes that attend it now.
    #[serde(default)]
    pub hosts: Vec<JobHost>,
    /// They do not all have the same schedule, zone, command and variables.
    #[serde(default)]
    pub hosts_disagree: bool,
    /// Null if no host has attended it.
    pub scheduled: Option<Scheduled>,
}

/// A page of jobs, in byte order of their names.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<Job>,
    /// Pass it as `cursor` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

impl From<domain::Run> for Run {
    fn from(run: domain::Run) -> Self {
        let domain::Run { once, attempt, owner, fence, started, finished, outcome, note } = run;
        let finished_at = (outcome != RunOutcome::Running).then_some(finished);
        Self {
            once,
            attempt,
            owner,
            fence,
            started_at: started,
            finished_at,
            outcome: outcome.as_str().into(),
            note,
        }
    }
}

impl From<domain::Output> for RunOutput {
    fn from(domain::Output { once, attempt, outcome, text }: domain::Output) -> Self {
        Self { once, attempt, outcome: outcome.as_str().into(), output: text }
    }
}

impl Job {
    pub fn new(name: &Name, mut job: domain::Job) -> Self {
        job.hosts.sort_unstable_by(|one, other| one.owner.cmp(&other.owner));
        let mut schedules = BTreeMap::<_, usize>::new();
        for host in &job.hosts {
            *schedules.entry((host.schedule.clone(), host.tz.clone())).or_default() += 1;
        }
        let next = |(expression, zone): &(String, String)| {
            let schedule = Schedule::read(expression, zone).filter(|it| it.expression.fires())?;
            Some(schedule.after(Timestamp::now()).at)
        };
        let commonest = schedules.iter().max_by_key(|(_, count)| **count);
        let (schedule, tz) = commonest.map(|(schedule, _)| schedule.clone()).unzip();
        let mut variants = BTreeMap::new();
        let host = |Attendant { owner, schedule, tz, digest }| {
            let next = variants.len() as u64 + 1;
            JobHost { owner, schedule, tz, variant: *variants.entry(digest).or_insert(next) }
        };
        Self {
            name: name.as_str().into(),
            state: job.state.as_str().into(),
            last_run: job.last_run.map(Run::from),
            last_done_at: job.last_done,
            due_at: job.due,
            pause: job.pause.map(Pause::from),
            schedule,
            tz,
            next_at: schedules.keys().filter_map(next).min(),
            hosts: job.hosts.into_iter().map(host).collect(),
            hosts_disagree: schedules.len() > 1 || variants.len() > 1,
            scheduled: job.scheduled.map(Scheduled::from),
        }
    }
}
