//! The operations that list and sweep a bucket.

use serde::Deserialize;

use super::{operations, replies};
use crate::domain::Name;

operations! {
    /// Reads names between two bounds, written as `ZRANGE BYLEX` takes them. Some of the names may
    /// have expired.
    "names", Ordinary, Server, Names<'a> {
        from: &'a str,
        to: &'a [u8],
        count: u64,
        of_jobs: bool,
    } -> Vec<Name>;

    /// Replies with entries of `lib/ends.lua`.
    "ended", Ordinary, Server, FindEnded { count: u64 } -> Vec<String>;

    "sweep_plain", Ordinary, Server, SweepPlain<'a> { names: &'a [Name] } -> Vec<Name>;

    /// `part` is what follows the lock's name in an entry.
    "sweep", Ordinary, Server, Sweep<'a> { part: &'a str } -> Done;

    "probe", Urgent, Server, Probe {} -> Done;

    "survey", Ordinary, Server, TakeSurvey {} -> Survey;
}

replies! {
    /// The reply of an operation that has nothing to tell.
    enum Done { Ok }
}

/// What a bucket's maintenance has to do.
#[derive(Debug, Clone, Deserialize)]
pub struct Survey {
    /// The sweep has something to remove.
    pub has_ended: bool,
    /// Some jobs whose state has changed just because time has passed.
    pub stale_jobs: Vec<Name>,
    /// The log has more to trim.
    pub has_old_entries: bool,
}
