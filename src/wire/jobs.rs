//! What crosses HTTP about jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Fields, JobHost, Pause, Problem, RecentRun, Run, Scheduled};
use crate::domain::{self, Attendant, Name, Note, OnceId, Schedule};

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
    /// The job's own pause, or else that of a prefix that covers it. Only its own pause makes its
    /// state `paused`.
    pub pause: Option<Pause>,
    /// Its last ten runs, newest first.
    #[serde(default)]
    pub recent: Vec<RecentRun>,
    /// What its hosts run, if they have `--keep-output`. Only a key with the role `lock` sees it.
    #[schema(example = "/usr/local/bin/report")]
    pub command: Option<String>,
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
    /// True if its hosts do not all have the same schedule, zone, command and variables.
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

impl Job {
    /// A command can hold a secret, so not every caller is shown it.
    pub fn new(name: &Name, mut job: domain::Job, shows_command: bool) -> Self {
        let command = job.hosts.iter().find_map(|host| host.command.clone());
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
        let host = |Attendant { owner, schedule, tz, digest, .. }| {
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
            recent: job.recent.into_iter().map(RecentRun::from).collect(),
            command: command.filter(|_| shows_command),
            schedule,
            tz,
            next_at: schedules.keys().filter_map(next).min(),
            hosts: job.hosts.into_iter().map(host).collect(),
            hosts_disagree: schedules.len() > 1 || variants.len() > 1,
            scheduled: job.scheduled.map(Scheduled::from),
        }
    }
}
