//! The command line, against the real binary and real processes.

mod busy_host;
mod commands;
mod cron;
mod crontabs;
mod descendants;
mod environment;
mod gates;
mod jobs;
mod nesting;
mod on_call;
mod pipelines;
mod repeat;
mod run;
mod run_once;
mod schedules;
mod signals;
mod stopping;
mod tab;
mod terminal;
mod unasked;

use std::process::Command;

use nix::{sys::signal::kill, unistd::Pid};

use crate::support::*;

async fn served() -> (Redis, Server) {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    (redis, server)
}

/// `leasehold run FLAGS -- sh -c SCRIPT`
fn run(url: &str, flags: &str, script: &str) -> Command {
    let mut command = leasehold(&format!("run --url {url} {flags} -- sh -c"));
    command.arg(script);
    command
}

/// The same for the job `job`, with `--repeat`.
fn repeat(url: &str, schedule: &str, flags: &str, script: &str) -> Command {
    let mut command = leasehold(&format!("run --url {url} --repeat --tz UTC {flags} --schedule"));
    command.args([schedule, "job", "--", "sh", "-c", script]);
    command
}

/// Prints the IDs of a shell and of its child, and lasts until killed: both ignore TERM.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $$ $! started; wait";

async fn processes_of(job: &Process) -> Vec<Pid> {
    job.says("started").await;
    job.stdout().split(' ').map_while(|word| word.parse().ok()).map(Pid::from_raw).collect()
}

/// A zombie runs nothing, and where there is no init nobody may ever collect it.
fn are_gone(processes: &[Pid]) -> bool {
    let zombie = |id| {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    processes.iter().all(|id| zombie(id) || kill(*id, None).is_err())
}
