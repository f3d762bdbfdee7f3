//! Leasehold beside its last release, and beside the floor.

use crate::{
    clients::Leasehold,
    compare::{own, row},
    load::{alternate, connect, drive},
    stack::{SNAPSHOTS, Stack, cpu_micros, helper},
    support::{process::reserve_port, *},
};

pub async fn other_build(url: &str) -> Server {
    let last = || project_file("target/release-3/optimised");
    let command = Host::local().command(std::env::var("BENCH_OTHER").unwrap_or_else(|_| last()));
    let server = Server::launch(Host::local(), command, &format!("--redis-url {url}")).await;
    server.ready().await;
    server
}

/// Cycles a second, and each process's CPU for a cycle.
async fn measure(address: &str, server: &Process, redis: &Process) -> [f64; 3] {
    let clients = connect(64, async |n| Leasehold::connect(address, &own(n), 0).await).await;
    let cpu = || [server, redis].map(cpu_micros);
    let (before, run, after) = (cpu(), drive(clients).await, cpu());
    let per_cycle = |at: usize| (after[at] - before[at]) / run.all_cycles as f64;
    [run.per_second, per_cycle(0), per_cycle(1)]
}

pub async fn on_one_redis() {
    let (ours, address) = (Stack::start("").await, format!("127.0.0.1:{}", reserve_port()));
    let [old_redis, floor_redis] = [Redis::start(SNAPSHOTS).await, Redis::start(SNAPSHOTS).await];
    let (old, floor) =
        (other_build(&old_redis.url()).await, helper(&["floor", &address, &floor_redis.url()]));
    floor.says("listening").await;
    let all: [_; 9] = alternate(async || {
        let each = [
            measure(&ours.server.address, &ours.server.process, &ours.redis.process).await,
            measure(&old.address, &old.process, &old_redis.process).await,
            measure(&address, &floor, &floor_redis.process).await,
        ];
        each.as_flattened().try_into().unwrap()
    })
    .await;
    for (at, work) in
        ["Cycles/s", "The server's µs a cycle", "Redis's µs a cycle"].iter().enumerate()
    {
        row(&format!("{work}, against the last release"), &all[at], &all[3 + at]);
        row(&format!("{work}, against the floor"), &all[at], &all[6 + at]);
    }
}

pub async fn on_a_cluster() {
    let clusters = [Cluster::start(0).await, Cluster::start(0).await];
    let (ours, old) =
        (Server::on_redis(&clusters[0].url(), "").await, other_build(&clusters[1].url()).await);
    let rate = async |server| crate::stack::rate_of(server, 64).await.per_second;
    let single = Stack::start("").await;
    let [ours, single, old] =
        alternate(async || [rate(&ours).await, rate(&single.server).await, rate(&old).await]).await;
    row("Cycles/s on a Cluster of three shards, against one Redis", &ours, &single);
    row("The same, against the last release on a Cluster", &ours, &old);
}
