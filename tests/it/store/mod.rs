//! What needs a real Redis: several servers, connecting, and Redis going wrong.

mod batching;
mod bounded;
mod clocks;
mod connecting;
mod disks;
mod dns;
mod fitness;
mod folders;
mod format;
mod gates;
mod hosted;
mod keeping;
mod merging;
mod missing;
mod noticing;
mod outages;
mod recovery;
mod released;
mod runbooks;
mod servers;
mod sharding;
mod transfers;
mod witnesses;
