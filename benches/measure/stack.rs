//! The contestants' processes, and what the kernel says they use.

use std::{fs, ops::Range};

use futures_util::future::join_all;
use tempfile::TempDir;

use crate::{
    clients::{Etcd, Lease, Leasehold},
    http::Connection,
    load::{Run, connect, drive},
    support::{process::reserve_port, *},
};

/// Redis's own default.
const SNAPSHOTS: &str = "save 3600 1 300 100 60 10000";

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
        drive(
            connect(clients, async |n| {
                Leasehold::connect(&self.server.address, &format!("own-{n}"), 0).await
            })
            .await,
        )
        .await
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

/// One etcd member with its defaults.
pub struct Peer {
    _process: Process,
    address: String,
    _data: TempDir,
}

impl Peer {
    async fn start() -> Self {
        let (data, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", reserve_port()));
        let (clients, peers) =
            (format!("http://{address}"), format!("http://127.0.0.1:{}", reserve_port()));
        let mut etcd = Host::local().command("etcd");
        etcd.arg("--data-dir")
            .arg(data.path())
            .args(["--initial-cluster", &format!("default={peers}")]);
        etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        etcd.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        let (process, api) = (Process::start(etcd), Api::new(&clients));
        eventually("etcd is healthy", async || api.get("/health").await.json["health"] == "true")
            .await;
        Self { _process: process, address, _data: data }
    }

    /// A fresh member for each run, because etcd slows as its history grows.
    pub async fn run(clients: usize, lock: impl Fn(usize) -> String) -> Run {
        let peer = Self::start().await;
        drive(connect(clients, async |n| Etcd::connect(&peer.address, &lock(n)).await).await).await
    }
}

pub fn resident_bytes(process: &Process) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

/// User and system time. Linux counts them in hundredths of a second.
pub fn cpu_micros(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap() * 10_000.0).sum()
}
