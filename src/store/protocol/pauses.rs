//! The operations on a bucket's paused prefixes. Lengths of time are in milliseconds.

use super::{operations, replies};
use crate::domain::{JobPause, Name, Note};

operations! {
    "pause_prefix", Ordinary, Client, PausePrefix<'a> {
        prefix: &'a str,
        length: Option<u64>,
        note: Option<&'a Note>,
        key: Option<&'a Name>,
        /// By the wall clock.
        starts: Option<u64>,
        resume: bool,
    } -> Gated;

    "paused_prefixes", Ordinary, Client, PausedPrefixes {} -> Vec<JobPause>;
}

replies! {
    enum Gated {
        Paused(JobPause),
        Resumed,
        TooMany,
        /// A pause that starts later would lift the one that is in force.
        InForce,
    }
}
