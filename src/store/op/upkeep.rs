//! The operations that list and sweep a bucket.

use super::{Done, operation};
use crate::lock::Name;

operation!("names", Ordinary, Upkeep, Names<'a> { from: &'a str, to: &'a [u8], count: u64 } -> Vec<Name>);
operation!("unlist", Ordinary, Upkeep, Unlist<'a> { names: &'a [Name] } -> usize);
operation!("large_rosters", Ordinary, Upkeep, LargeRosters {} -> Vec<Name>);
operation!("drain", Ordinary, Upkeep, Drain {} -> Done);
