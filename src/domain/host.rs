//! A host attends a job while it stands ready to run its occasions.

use jiff::{Timestamp, fmt::serde::timestamp::millisecond};
use serde::Deserialize;

use super::{JobPause, Name, Note, OnceId, Owner, Schedule, TokenId};

/// Listed for one job.
pub const MAX_HOSTS: u64 = 1_000;
pub const MAX_COMMAND_BYTES: usize = 1_024;
/// Of one job, that have yet to start.
pub const MAX_TRIGGERS: u64 = 16;
/// The start of a triggered occasion's once ID.
pub const TRIGGER: &str = "trigger-";

pub struct Host {
    pub id: TokenId,
    pub owner: Owner,
    /// It leaves because the jobs have gone from its crontab.
    pub retires: bool,
}

/// A job as one host attends it.
pub struct Attended {
    pub name: Name,
    pub schedule: Schedule,
    /// Stands for its command and variables.
    pub digest: Option<Note>,
    /// Stands for its crontab.
    pub source: Option<Note>,
    pub command: Option<String>,
    /// The number of the last trigger that the host has been told of.
    pub after: u64,
}

/// A host as one job lists it.
#[derive(Debug, Clone, Deserialize)]
pub struct Attendant {
    pub owner: String,
    pub schedule: String,
    pub tz: String,
    pub digest: Option<String>,
    /// Of the hosts that show the same command, only one has it here.
    pub command: Option<String>,
}

/// The schedule that a job is under.
#[derive(Debug, Clone, Deserialize)]
pub struct Scheduled {
    pub schedule: String,
    pub tz: String,
    pub source: Option<String>,
    #[serde(with = "millisecond::required")]
    pub since: Timestamp,
    /// It took the place of another.
    pub is_changed: bool,
    #[serde(default, with = "millisecond::optional")]
    pub resumed: Option<Timestamp>,
}

/// What an attending host is told of one job.
#[derive(Debug, Clone, Deserialize)]
pub struct News {
    /// Those that it has not seen.
    pub triggers: Vec<Trigger>,
    /// Another host has another schedule or digest.
    pub disagrees: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Trigger {
    pub number: u64,
    pub once: OnceId,
    pub note: Option<Note>,
}

pub enum NotTriggered {
    NoHosts,
    Paused(JobPause),
    TooMany,
}
