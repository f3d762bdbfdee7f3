//! What crosses HTTP about runs and their output.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Fields, ListQuery, Problem};
use crate::domain::{self, MAX_FENCE, Name, RunOutcome, RunSearch};

/// One lease that is on record and what became of it, or an occasion that no host started.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// In a search: the job or lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "nightly-report")]
    pub name: Option<String>,
    /// Null for a plain lease that was taken with `remember_ms`.
    #[schema(example = "2026-12-25T03:00:00Z")]
    pub once: Option<String>,
    /// 0 if it was missed or skipped.
    #[schema(example = 1)]
    pub attempt: u64,
    #[schema(example = "web-1")]
    pub owner: Option<String>,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    /// If it was missed or skipped: when it should have started.
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub started_at: Timestamp,
    /// Null while it runs.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-25T03:04:10Z")]
    pub finished_at: Option<Timestamp>,
    /// One of `running`, `done`, `failed`, `cancelled`, `revoked`, `expired`, `missed` and
    /// `skipped`. A run has `expired` if its holder stopped renewing. An occasion is `missed` if no
    /// host started it, and `skipped` if the job was paused or an earlier run was still going.
    #[schema(example = "failed")]
    pub outcome: String,
    #[schema(example = "exit status 3")]
    pub note: Option<String>,
    /// Present if an admin took it through a pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub overrode_pause: Option<bool>,
    /// Present if this row stands for several missed or skipped occasions. `once` is then the last
    /// of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = 12)]
    pub occasions: Option<u64>,
    /// With `occasions`: when the first of them should have started.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, nullable = false, format = DateTime, example = "2026-12-14T03:00:00Z")]
    pub first_at: Option<Timestamp>,
}

/// A lock's runs, newest first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunList {
    pub runs: Vec<Run>,
}

/// A page of the runs of all locks, newest first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunPage {
    pub runs: Vec<Run>,
    /// Pass it as `cursor` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

/// How one of a job's last runs went.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecentRun {
    #[schema(example = "done")]
    pub outcome: String,
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub started_at: Timestamp,
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Only runs that started at this instant or later.
    #[param(value_type = Option<String>, format = DateTime, example = "2026-12-24T18:00:00Z")]
    pub since: Option<Timestamp>,
    /// Only runs that started before this instant.
    #[param(value_type = Option<String>, format = DateTime, example = "2026-12-25T09:00:00Z")]
    pub until: Option<Timestamp>,
    /// Only runs with one of these outcomes. Separate several with commas.
    #[param(example = "failed,missed")]
    pub outcome: Option<String>,
}

impl SearchQuery {
    /// An empty field narrows nothing. It also gives the prefix.
    pub fn read(fields: &Fields) -> Result<(RunSearch, String), Problem> {
        fields.expect(&["prefix", "since", "until", "outcome", "limit", "cursor"])?;
        let given = |name| Ok::<_, Problem>(fields.maybe_empty(name)?.filter(|it| !it.is_empty()));
        let instant = |name| given(name)?.map_or(Ok(None), |_| fields.instant(name));
        let outcomes = match given("outcome")? {
            None => RunOutcome::ALL.into(),
            Some(words) => {
                let each = words.split(',').map(str::parse).collect::<Result<Vec<_>, _>>();
                let each = each.map_err(|rule| Problem::invalid("outcome", rule))?;
                RunOutcome::ALL.into_iter().filter(|outcome| each.contains(outcome)).collect()
            }
        };
        let list = ListQuery::among(fields)?;
        let invalid =
            |_| Problem::invalid("cursor", "must be the `next_cursor` of an earlier page");
        let after = list.cursor.as_ref().map(hex::decode).transpose().map_err(invalid)?;
        let (since, until, limit) = (instant("since")?, instant("until")?, list.page_size());
        Ok((RunSearch { since, until, outcomes, limit, after }, list.prefix.unwrap_or_default()))
    }
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OutputQuery {
    /// Gives the output of the last run that failed.
    pub failed: Option<bool>,
    /// Gives the output of the run with this fence.
    #[param(minimum = 1)]
    pub fence: Option<u64>,
}

impl OutputQuery {
    /// As in a form, `?failed` alone means true.
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["failed", "fence"])?;
        let failed = match fields.maybe_empty("failed")?.as_deref() {
            Some("" | "1") => Some(true),
            _ => fields.flag("failed")?,
        };
        Ok(Self { failed, fence: fields.whole("fence", 1..=MAX_FENCE)? })
    }
}

/// The end of what a run printed.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunOutput {
    #[schema(example = "2026-12-25T03:00:00Z")]
    pub once: Option<String>,
    #[schema(example = 1)]
    pub attempt: u64,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    /// `done` or `failed`.
    #[schema(example = "failed")]
    pub outcome: String,
    #[schema(example = "pg_dump: error: connection refused\n")]
    pub output: String,
}

impl From<domain::Run> for Run {
    fn from(run: domain::Run) -> Self {
        Self {
            name: None,
            once: run.once,
            attempt: run.attempt,
            owner: run.owner,
            fence: run.fence,
            started_at: run.started,
            finished_at: (run.outcome != RunOutcome::Running).then_some(run.finished),
            outcome: run.outcome.as_str().into(),
            note: run.note,
            overrode_pause: run.overrode.then_some(true),
            occasions: run.occasions,
            first_at: run.first,
        }
    }
}

impl From<(Name, domain::Run)> for Run {
    fn from((name, run): (Name, domain::Run)) -> Self {
        Self { name: Some(name.to_string()), ..run.into() }
    }
}

impl From<domain::RecentRun> for RecentRun {
    fn from(domain::RecentRun(outcome, started_at): domain::RecentRun) -> Self {
        Self { outcome: outcome.as_str().into(), started_at }
    }
}

impl From<domain::Output> for RunOutput {
    fn from(domain::Output { once, attempt, fence, outcome, text }: domain::Output) -> Self {
        Self { once, attempt, fence, outcome: outcome.as_str().into(), output: text }
    }
}
