//! What crosses HTTP about the hosts that attend jobs, and the occasions that they are asked to run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Fields, Problem, bodies::required_token};
use crate::domain::{
    self, Attended, MAX_COMMAND_BYTES, MAX_FENCE, MAX_WAIT_MS, Name, Note, OnceId, Owner, Schedule,
    Token,
};

pub const MAX_ATTENDED: usize = 100;

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({
    "token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5", "owner": "web-1:2093",
    "jobs": [{"name": "nightly-report", "schedule": "0 3 * * *", "tz": "Europe/Berlin"}],
})))]
pub struct AttendRequest {
    /// A random value that stays the same while this process runs.
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    /// What others see the host as.
    #[schema(value_type = String, min_length = 1, max_length = 256)]
    pub owner: Owner,
    /// 1 to 100 jobs.
    #[schema(min_items = 1, max_items = 100)]
    pub jobs: Vec<AttendedJob>,
    /// How long to wait for a trigger. The host stays listed for 10 s longer. Default 0.
    #[schema(maximum = 3600000)]
    pub wait_ms: Option<u64>,
    /// Says that this host no longer attends these jobs.
    pub leave: Option<bool>,
    /// With `leave`: says that the jobs have gone from this host's crontab. Each one that no other
    /// host attends is retired, and its runs stay on record.
    pub retire: Option<bool>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct AttendedJob {
    #[schema(value_type = String, min_length = 1, max_length = 256)]
    pub name: Name,
    /// A cron expression.
    pub schedule: String,
    /// The schedule's time zone.
    pub tz: String,
    /// A digest of the job's command and variables. Hosts whose digests differ are shown as
    /// disagreeing.
    pub digest: Option<String>,
    /// Identifies the crontab that the job is in.
    pub source: Option<String>,
    /// The job's command, in up to 1,024 bytes. API keys with the role `lock` can then read it.
    pub command: Option<String>,
    /// The `number` of the last trigger that this host has been told of.
    pub after: Option<u64>,
}

impl AttendRequest {
    /// The wait is None for a host that leaves.
    pub fn read(fields: &Fields) -> Result<(domain::Host, Vec<Attended>, Option<u64>), Problem> {
        fields.expect(&["token", "owner", "jobs", "wait_ms", "leave", "retire"])?;
        let (leaves, retires) =
            (fields.flag("leave")? == Some(true), fields.flag("retire")? == Some(true));
        if retires && !leaves {
            return Err(Problem::invalid("retire", "needs `leave`"));
        }
        let host = domain::Host {
            id: required_token(fields)?.id(),
            owner: fields.required("owner")?,
            retires,
        };
        let jobs = fields.objects("jobs", MAX_ATTENDED, |job| {
            job.expect(&["name", "schedule", "tz", "digest", "source", "command", "after"])?;
            let command = job.maybe_empty("command")?.map(String::from);
            if command.as_ref().is_some_and(|command| command.len() > MAX_COMMAND_BYTES) {
                return Err(Problem::invalid("command", "must be at most 1,024 bytes"));
            }
            let [expression, zone] = ["schedule", "tz"].map(|field| job.required::<Note>(field));
            let schedule = Schedule::read(expression?.as_str(), zone?.as_str());
            let rule = "must be a cron expression, and `tz` a zone such as UTC";
            Ok(Attended {
                name: job.required("name")?,
                schedule: schedule.ok_or_else(|| Problem::invalid("schedule", rule))?,
                digest: job.text("digest")?,
                source: job.text("source")?,
                command,
                after: job.whole("after", 0..=MAX_FENCE)?.unwrap_or(0),
            })
        })?;
        let wait_ms = fields.whole("wait_ms", 0..=MAX_WAIT_MS)?.unwrap_or(0);
        Ok((host, jobs, (!leaves).then_some(wait_ms)))
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TriggerList {
    /// The triggers that have not started, oldest first for each job.
    pub triggers: Vec<PendingTrigger>,
    /// The jobs for which another host has another schedule, zone or digest.
    #[schema(value_type = Vec<String>)]
    pub disagreeing: Vec<Name>,
}

/// An occasion that has been asked for, and has not started.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PendingTrigger {
    #[schema(value_type = String, example = "nightly-report")]
    pub name: Name,
    /// A number that rises with each trigger of the job.
    #[schema(example = 1798167600000123_i64)]
    pub number: u64,
    #[schema(value_type = String, example = "trigger-2026-12-25T09:12:44Z-5f0c9a")]
    pub once: OnceId,
    #[schema(value_type = Option<String>, example = "after the fix")]
    pub note: Option<Note>,
}

/// Every field is optional.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"note": "after the fix"})))]
pub struct TriggerRequest {
    /// The run's note, in up to 256 bytes.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl TriggerRequest {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["note"])?;
        Ok(Self { note: fields.text("note")? })
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Triggered {
    /// The new occasion.
    #[schema(value_type = String, example = "trigger-2026-12-25T09:12:44Z-5f0c9a")]
    pub once: OnceId,
}

/// A process that attends a job now.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobHost {
    #[schema(example = "web-1:2093")]
    pub owner: String,
    #[schema(example = "0 3 * * *")]
    pub schedule: String,
    #[schema(example = "Europe/Berlin")]
    pub tz: String,
    /// Hosts with the same command and variables have the same number, counted from 1.
    #[schema(example = 1)]
    pub variant: u64,
}

/// The schedule that a job is under. It is kept while no host attends the job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Scheduled {
    #[schema(example = "0 3 * * *")]
    pub schedule: String,
    #[schema(example = "Europe/Berlin")]
    pub tz: String,
    /// Identifies the crontab that the job is in.
    #[schema(example = "9f2c41d07be35a68")]
    pub source: Option<String>,
    #[schema(value_type = String, format = DateTime, example = "2026-12-01T09:00:00Z")]
    pub since: Timestamp,
    /// True if this schedule took the place of another.
    pub is_changed: bool,
    /// When the last pause that covered the job ended.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-20T09:00:00Z")]
    pub resumed_at: Option<Timestamp>,
}

impl From<domain::Scheduled> for Scheduled {
    fn from(known: domain::Scheduled) -> Self {
        let domain::Scheduled { schedule, tz, source, since, is_changed, resumed } = known;
        Self { schedule, tz, source, since, is_changed, resumed_at: resumed }
    }
}
