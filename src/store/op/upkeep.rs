//! The operations that list and sweep a bucket.

use serde::Deserialize;

use super::{Done, operation};
use crate::lock::Name;

operation!("names", Ordinary, Upkeep, Names<'a> {
    from: &'a str,
    to: &'a [u8],
    count: u64,
    of_jobs: bool,
} -> Vec<Name>);
operation!("unlist", Ordinary, Upkeep, Unlist<'a> { names: &'a [Name] } -> usize);
operation!("drain", Ordinary, Upkeep, Drain {} -> Done);
operation!("probe", Urgent, Upkeep, Probe {} -> Done);
operation!("chores", Ordinary, Upkeep, FindChores {} -> Chores);

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Chores {
    pub large: Vec<Name>,
    pub stale_jobs: Vec<Name>,
    /// In the order of `JobState::ALL`.
    pub job_counts: [u64; 5],
    pub has_locks: bool,
}
