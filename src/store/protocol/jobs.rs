//! The operations on one job. Lengths of time are in milliseconds.

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Done, operations, replies};
use crate::domain::{
    self, DoneMark, Job, JobPause, Name, Note, Notice, OnceId, Output, Owner, Run,
};

operations! {
    "cancel", Ordinary, Client, Cancel<'a> {
        /// With None, the running occasion is cancelled.
        once: Option<&'a OnceId>,
        note: Option<&'a Note>,
        /// The least time to remember the cancel, if the occasion is not running.
        remember: u64,
    } -> Cancelled;

    "pause_job", Ordinary, Client, PauseJob<'a> {
        length: Option<u64>,
        note: Option<&'a Note>,
        key: Option<&'a Name>,
    } -> Job;

    "resume_job", Ordinary, Client, ResumeJob {} -> Job;

    "retire_job", Ordinary, Client, RetireJob {} -> Done;

    "get_job", Ordinary, Client, GetJob {} -> Job;

    "review_job", Ordinary, Client, ReviewJob {} -> Reviewed;

    "check_occasions", Ordinary, Client, CheckOccasions<'a> {
        /// The value that the review gave.
        after: u64,
        /// The occasions' instants by the wall clock, and their once IDs.
        instants: &'a [u64],
        onces: &'a [String],
        next_check: u64,
    } -> Done;

    "notified", Urgent, Client, Notified { id: u64, retry: Option<u64> } -> Done;

    "get_output", Ordinary, Client, GetOutput { failed: bool, fence: Option<u64> } -> Printed;

    "attend", Ordinary, Client, Attend<'a> {
        id: &'a str,
        owner: &'a Owner,
        schedule: &'a str,
        tz: &'a str,
        digest: Option<&'a Note>,
        source: Option<&'a Note>,
        command: Option<&'a str>,
        /// How long the host stays listed.
        stay: u64,
        /// The host is not leaving and the copy has room, so the job may be added.
        may_add: bool,
        retire: bool,
        /// The due time to set if the job has none, or has one from another schedule. It is None if
        /// the schedule never fires.
        due: Option<u64>,
        remember: u64,
        after: u64,
    } -> domain::News;

    "trigger", Ordinary, Client, Trigger<'a> { once: &'a OnceId, note: Option<&'a Note> } -> Triggered;

    "runs", Ordinary, Client, Runs { limit: u64 } -> Vec<Run>;

    /// `lib/run_index.lua` says what a position is.
    "search_runs", Ordinary, Client, SearchRuns<'a> {
        from: &'a [u8],
        before: &'a [u8],
        prefixes: &'a [&'a str],
        outcomes: &'a [u64],
        /// The most entries to read in each section.
        count: u64,
    } -> Positions;

    "find_runs", Ordinary, Client, FindRuns<'a> { fences: &'a [u64] } -> Vec<Run>;
}

#[derive(Debug, Deserialize)]
pub struct Positions {
    pub positions: Vec<ByteBuf>,
    /// Where it stopped in each section that has more.
    pub reached: Vec<ByteBuf>,
}

/// The occasions after `after` have yet to be checked. The times are the wall clock's.
#[derive(Debug, Deserialize)]
pub struct Unchecked {
    pub schedule: String,
    pub tz: String,
    pub after: u64,
    pub now: u64,
}

replies! {
    enum Cancelled {
        Closed(DoneMark),
        NotRunning,
    }

    enum Reviewed {
        Send(Notice),
        Check(Unchecked),
        Quiet,
    }

    enum Printed {
        Kept(Output),
        Nothing,
    }

    enum Triggered {
        Pending,
        NoHosts,
        Paused(JobPause),
        TooMany,
    }
}
