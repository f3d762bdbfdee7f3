//! Turns what earlier releases stored into format 3. Nothing else in the store reads their formats.
//!
//! - `folder`: a state folder, before it is opened
//! - `redis`: the buckets, when a server finds one that it cannot read
//! - `records`: the conversion that both use

mod folder;
mod records;
mod redis;

pub use self::{folder::migrate_folder, redis::Migration};
