//! A run is a lease with a once ID, and a job is a lock that has runs.

use std::str::FromStr;

use jiff::{Timestamp, fmt::serde::timestamp::millisecond};
use serde::Deserialize;

use super::{Attendant, Invalid, Scheduled, outcome::label};

pub const MAX_ATTEMPTS: u64 = 1_000;
pub const MAX_OUTPUT_BYTES: usize = 8 * 1024;
pub const MAX_PAUSED_PREFIXES: u64 = 1_000;

/// In the order of `run.lua`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "usize")]
pub enum RunOutcome {
    Running,
    Done,
    Failed,
    Cancelled,
    Revoked,
    Expired,
    Missed,
    Skipped,
}

impl RunOutcome {
    pub const ALL: [Self; 8] = {
        use RunOutcome::*;
        [Running, Done, Failed, Cancelled, Revoked, Expired, Missed, Skipped]
    };
    /// The work was wanted and is not done.
    pub const TROUBLE: [Self; 4] = [Self::Failed, Self::Revoked, Self::Expired, Self::Missed];

    pub fn as_str(self) -> &'static str {
        ["running", "done", "failed", "cancelled", "revoked", "expired", "missed", "skipped"]
            [self as usize]
    }
}

impl TryFrom<usize> for RunOutcome {
    type Error = &'static str;

    fn try_from(stored: usize) -> Result<Self, Self::Error> {
        Self::ALL.get(stored).copied().ok_or("no such outcome")
    }
}

impl FromStr for RunOutcome {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::ALL.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(text.trim())).ok_or(Invalid(
            "must be one or more of `running`, `done`, `failed`, `cancelled`, `revoked`, `expired`, \
             `missed` and `skipped`, with commas between them",
        ))
    }
}

/// Numbered as in `job.lua`. A job is in the first that fits.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "usize")]
pub enum JobState {
    Paused = 1,
    Overdue,
    Running,
    Failed,
    Ok,
}

impl JobState {
    pub const ALL: [Self; 5] = [Self::Paused, Self::Overdue, Self::Running, Self::Failed, Self::Ok];

    pub fn as_str(self) -> &'static str {
        ["paused", "overdue", "running", "failed", "ok"][self as usize - 1]
    }
}

impl TryFrom<usize> for JobState {
    type Error = &'static str;

    fn try_from(stored: usize) -> Result<Self, Self::Error> {
        Self::ALL
            .into_iter()
            .find(|state| *state as usize == stored)
            .ok_or("no such state of a job")
    }
}

impl FromStr for JobState {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let found =
            Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(text.trim()));
        found.ok_or(Invalid("must be `paused`, `overdue`, `running`, `failed` or `ok`"))
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Run {
    /// None for a plain lease that is on record.
    #[serde(deserialize_with = "label")]
    pub once: Option<String>,
    pub attempt: u64,
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
    pub fence: u64,
    #[serde(with = "millisecond::required")]
    pub started: Timestamp,
    /// While it runs, when its lease ends.
    #[serde(with = "millisecond::required")]
    pub finished: Timestamp,
    pub outcome: RunOutcome,
    #[serde(deserialize_with = "label")]
    pub note: Option<String>,
    /// It was granted through a pause.
    #[serde(default)]
    pub overrode: bool,
    /// If it stands for several occasions that were not started: how many, and the earliest.
    pub occasions: Option<u64>,
    #[serde(default, with = "millisecond::optional")]
    pub first: Option<Timestamp>,
}

/// Which runs a search is for.
pub struct RunSearch {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub outcomes: Vec<RunOutcome>,
    pub limit: usize,
    /// Where the page before has ended.
    pub after: Option<Vec<u8>>,
}

/// A run's outcome and its start.
#[derive(Debug, Clone, Deserialize)]
pub struct RecentRun(pub RunOutcome, #[serde(with = "millisecond::required")] pub Timestamp);

pub enum NotPaused {
    TooMany,
    /// A pause that starts later would lift the one that is in force.
    InForce,
}

#[derive(Debug, Clone, Deserialize)]
pub struct JobPause {
    #[serde(with = "millisecond::required")]
    pub since: Timestamp,
    /// None until it is resumed.
    #[serde(default, with = "millisecond::optional")]
    pub ends: Option<Timestamp>,
    #[serde(deserialize_with = "label")]
    pub note: Option<String>,
    /// If it covers every name that starts so.
    pub prefix: Option<String>,
    pub key: Option<String>,
    /// None if it began when it was set.
    #[serde(default, with = "millisecond::optional")]
    pub starts: Option<Timestamp>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Job {
    /// False if nothing is remembered of it.
    pub exists: bool,
    pub state: JobState,
    pub last_run: Option<Run>,
    #[serde(default, with = "millisecond::optional")]
    pub last_done: Option<Timestamp>,
    #[serde(default, with = "millisecond::optional")]
    pub due: Option<Timestamp>,
    /// Its own, or else that of a prefix.
    pub pause: Option<JobPause>,
    pub recent: Vec<RecentRun>,
    pub hosts: Vec<Attendant>,
    pub scheduled: Option<Scheduled>,
}

/// The end of what a run printed.
#[derive(Debug, Clone, Deserialize)]
pub struct Output {
    #[serde(deserialize_with = "label")]
    pub once: Option<String>,
    pub attempt: u64,
    pub fence: u64,
    pub outcome: RunOutcome,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub enum Event {
    Failed,
    Overdue,
    Recovered,
}

impl Event {
    pub const WORDS: &[&str] = &["Failed", "Overdue", "Recovered"];
}

/// Something that has happened to a job, and that people are to be told of.
#[derive(Debug, Clone, Deserialize)]
pub struct Notice {
    /// No other notice of the job has it.
    pub id: u64,
    pub event: Event,
    #[serde(with = "millisecond::required")]
    pub at: Timestamp,
    /// This one included.
    pub tries: u32,
    #[serde(default, with = "millisecond::optional")]
    pub due: Option<Timestamp>,
    pub run: Option<Run>,
}
