//! The operations that list, sweep and check a bucket.

use serde::Deserialize;
use serde_bytes::ByteArray;

use super::{Done, operation};
use crate::lock::Name;

operation!("names", Ordinary, Names<'a> { from: &'a str, to: &'a [u8], count: u64 } -> Vec<Name>);
operation!("unlist", Ordinary, Unlist<'a> { names: &'a [Name] } -> usize);
operation!("large_rosters", Ordinary, LargeRosters {} -> Vec<Name>);
operation!("drain", Ordinary, Drain {} -> Done);

operation!("check_stamp", Urgent, CheckStamp {
    /// The stamp that this server last saw.
    seen: Option<[u8; 31]>,
    /// How long a replaced primary can still be in use.
    overlap: u64,
} -> Checked);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checked {
    Stamp {
        stamp: ByteArray<31>,
        since_loss: Option<i64>,
    },
    /// The stored format.
    Newer(u8),
}
