//! What `leasehold run` does: it keeps a command inside the time of a lease.

mod group;
mod period;
mod schedule;
mod signals;
mod supervisor;
mod terminal;
mod watchdog;

pub use self::{
    period::Period,
    signals::Signals,
    supervisor::{Ending, Job},
    watchdog::{WATCHDOG_NAME, watch},
};
