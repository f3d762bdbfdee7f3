//! What `run` and `cron` do on a host: they read schedules, and keep a command inside the time of
//! a lease.

mod boot;
mod census;
mod crontab;
mod group;
mod job;
mod launch;
mod mark;
mod period;
mod reaper;
#[cfg_attr(not(target_os = "linux"), path = "scan_elsewhere.rs")]
mod scan;
mod shell;
mod signals;
mod spread;
mod supervisor;
mod tail;
mod terminal;
mod timing;
mod traps;
mod wall;
mod watchdog;

pub use self::{
    boot::is_first_since_boot,
    crontab::{Crontab, Entry, MAX_CRONTAB_BYTES, Remark},
    group::Target,
    job::{Ending, Job, KILL_AFTER_TIMEOUT, Limits},
    launch::{Launch, find_user},
    mark::Marks,
    period::Period,
    signals::{Signals, asks_to_stop},
    supervisor::{MOST_COMMANDS, Role, Supervisor},
    tail::Tail,
    traps::traps,
    wall::{WallClock, until},
    watchdog::{WATCHDOG_NAME, watch},
};
