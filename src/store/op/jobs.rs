//! The operations on one job. Lengths of time are in milliseconds.

use serde::Deserialize;

use super::{Done, operation};
use crate::lock::{DoneMark, Job, Note, OnceId, Run};

operation!("cancel", Ordinary, Client, Cancel<'a> {
    /// None for the running one.
    once: Option<&'a OnceId>,
    note: Option<&'a Note>,
    /// The least, for an occasion that is not running.
    remember: u64,
} -> Cancelled);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cancelled {
    Closed(DoneMark),
    NotRunning,
}

operation!("pause_job", Ordinary, Client, PauseJob<'a> {
    length: Option<u64>,
    note: Option<&'a Note>,
} -> Job);
operation!("resume_job", Ordinary, Client, ResumeJob {} -> Job);
operation!("retire_job", Ordinary, Client, RetireJob {} -> Done);
operation!("get_job", Ordinary, Client, GetJob { refile: bool } -> Job);
operation!("runs", Ordinary, Client, Runs { limit: u64 } -> Vec<Run>);
