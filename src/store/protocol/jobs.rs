//! The operations on one job. Lengths of time are in milliseconds.

use super::{Done, operations, replies};
use crate::domain::{self, DoneMark, Job, JobPause, Note, Notice, OnceId, Output, Owner, Run};

operations! {
    "cancel", Ordinary, Client, Cancel<'a> {
        /// None for the running one.
        once: Option<&'a OnceId>,
        note: Option<&'a Note>,
        /// The least, for an occasion that is not running.
        remember: u64,
    } -> Cancelled;

    "pause_job", Ordinary, Client, PauseJob<'a> {
        length: Option<u64>,
        note: Option<&'a Note>,
    } -> Job;

    "resume_job", Ordinary, Client, ResumeJob {} -> Job;

    "retire_job", Ordinary, Client, RetireJob {} -> Done;

    "get_job", Ordinary, Client, GetJob {} -> Job;

    "review_job", Ordinary, Client, ReviewJob {} -> Reviewed;

    "notified", Urgent, Client, Notified { id: u64, retry: Option<u64> } -> Done;

    "get_output", Ordinary, Client, GetOutput { failed: bool } -> Printed;

    "attend", Ordinary, Client, Attend<'a> {
        id: &'a str,
        owner: &'a Owner,
        schedule: &'a str,
        tz: &'a str,
        digest: Option<&'a Note>,
        source: Option<&'a Note>,
        /// How long the host stays listed.
        stay: u64,
        /// The host stays, and the copy has room.
        may_add: bool,
        retire: bool,
        /// For a job that has no due time, or one from another schedule. None if it never comes.
        due: Option<u64>,
        remember: u64,
        after: u64,
    } -> domain::News;

    "trigger", Ordinary, Client, Trigger<'a> { once: &'a OnceId, note: Option<&'a Note> } -> Triggered;

    "runs", Ordinary, Client, Runs { limit: u64 } -> Vec<Run>;
}

replies! {
    enum Cancelled {
        Closed(DoneMark),
        NotRunning,
    }

    enum Reviewed {
        Send(Notice),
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
