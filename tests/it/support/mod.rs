//! Real Redis nodes and real servers, for the tests and the benchmark.

pub mod api;
pub mod clock;
pub mod cluster;
pub mod disk;
pub mod everything;
pub mod hosted;
pub mod issuer;
pub mod monitor;
pub mod process;
pub mod proxy;
pub mod receiver;
pub mod redis;
pub mod sentinel;
pub mod server;
pub mod tls;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::{
    api::{Api, Reply, token},
    cluster::Cluster,
    everything::{Everything, answered, ask_for, long},
    monitor::Monitor,
    process::{Host, Process},
    proxy::Proxy,
    redis::Redis,
    sentinel::Sentinels,
    server::{Server, leasehold, servers},
};

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn pause(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !is_so().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        pause(20).await;
    }
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a whole number"))
}

pub fn project_file(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A shell that runs these commands until one fails. `leasehold` is the binary under test.
pub fn shell(commands: &str) -> std::process::Command {
    let folder = std::path::Path::new(server::BINARY).parent().unwrap().display();
    let mut shell = Host::local().command("sh");
    shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    shell.args(["-ec", commands]);
    shell
}

/// A program whose wall clock is set as libfaketime's `FAKETIME` says, such as `+1h`.
pub fn with_clock(setting: &str, program: &str) -> std::process::Command {
    // `faketime` forks, so it is only asked for its library: a killed child must not outlive it.
    let asked = Host::local()
        .command("faketime")
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output();
    let library = String::from_utf8(asked.expect("faketime is installed").stdout).unwrap();
    let mut command = Host::local().command(program);
    command.envs([
        ("LD_PRELOAD", library.trim()),
        ("FAKETIME", setting),
        ("DONT_FAKE_MONOTONIC", "1"),
    ]);
    command
}
