//! The contestants' processes, and what the kernel says they use.

use std::{fs, ops::Range};

use futures_util::future::join_all;
use nix::unistd::Pid;

use crate::{
    clients::{Lease, Leasehold},
    http::Connection,
    load::{Run, connect, drive},
    support::*,
};

/// Redis's own default.
pub const SNAPSHOTS: &str = "save 3600 1 300 100 60 10000";
pub const EACH_WRITE_SYNCED: &str = "appendonly yes\nappendfsync always";

/// One server, with every default, on one Redis.
pub struct Stack {
    pub redis: Redis,
    pub server: Server,
}

impl Stack {
    pub async fn start(redis_config: &str) -> Self {
        let redis = Redis::start(&format!("{SNAPSHOTS}\n{redis_config}")).await;
        Self { server: Server::on_redis(&redis.url(), "").await, redis }
    }

    pub async fn a_lock_each(&self, clients: usize) -> Run {
        rate_of(&self.server, clients).await
    }

    pub async fn crowd(&self, clients: usize) -> Vec<Leasehold> {
        connect(clients, async |_| Leasehold::connect(&self.server.address, "hot", 600_000).await)
            .await
    }
}

pub fn held_name(number: usize) -> String {
    format!("tenant-{number:07}:sync")
}

/// Takes these locks through the API, for two hours.
pub async fn hold(server: &Server, numbers: Range<usize>) {
    let take = async |first| {
        let mut connection = Connection::to(&server.address).await;
        for number in numbers.clone().skip(first).step_by(64) {
            let path = format!("/v1/locks/{}/acquire", held_name(number));
            connection.post::<Lease>(&path, r#"{"ttl_ms":7200000,"owner":"web-12:40312"}"#).await;
        }
    };
    join_all((0..64).map(take)).await;
}

/// This program again, in another role.
pub fn helper(args: &[&str]) -> Process {
    let mut command = Host::local().command(std::env::current_exe().unwrap());
    command.args(args);
    Process::start(command)
}

/// Cycles of clients with a lock each.
pub async fn rate_of(server: &Server, clients: usize) -> Run {
    drive(
        connect(clients, async |n| {
            Leasehold::connect(&server.address, &format!("own-{n}"), 0).await
        })
        .await,
    )
    .await
}

pub fn resident_bytes(process: &Process) -> f64 {
    resident_bytes_of(process.id())
}

pub fn resident_bytes_of(id: Pid) -> f64 {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

pub fn cpu_micros(process: &Process) -> f64 {
    cpu_micros_of(process.id())
}

/// User and system time. Linux counts them in hundredths of a second.
pub fn cpu_micros_of(id: Pid) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap() * 10_000.0).sum()
}
