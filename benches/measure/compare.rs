//! Leasehold beside etcd over plain HTTP, one node of each, with the same thin client for both.

use crate::{
    clients::{Direct, Empty},
    etcd::Etcd,
    http::Connection,
    load::{Rounds, alternate, connect, drive},
    stack::{EACH_WRITE_SYNCED, Stack, helper, resident_bytes},
    support::process::reserve_port,
};

pub fn own(number: usize) -> String {
    format!("own-{number}")
}

pub fn row(work: &str, ours: &Rounds, theirs: &Rounds) {
    println!("| {work} | {ours} | {theirs} | {:.2} |", ours.over(theirs));
}

pub async fn run() {
    let (stack, synced) = (Stack::start("").await, Stack::start(EACH_WRITE_SYNCED).await);
    let nothing = format!("127.0.0.1:{}", reserve_port());
    let empty_server = helper(&["answer", &nothing]);
    empty_server.says("listening").await;
    let [etcd, ours, ours_synced, empty, direct] = alternate(async || {
        [
            Etcd::start(1).await.over_http(64, own).await,
            stack.a_lock_each(64).await,
            synced.a_lock_each(64).await,
            drive(connect(64, async |_| Empty(Connection::to(&nothing).await)).await).await,
            drive(connect(64, async |n| Direct::connect(&stack.redis, &own(n)).await).await).await,
        ]
        .map(|run| run.per_second)
    })
    .await;
    row("Cycles/s, 64 clients, against etcd", &ours, &etcd);
    row("The same with `appendfsync always`", &ours_synced, &etcd);
    row("The first row, against empty requests", &ours, &empty);
    row("The first row, against bare Redis", &ours, &direct);
    println!("Server memory: {:.1} MB", resident_bytes(&stack.server.process) / 1e6);
    drop(synced);

    let [handoffs, etcd_handoffs, median, p99, etcd_median, etcd_p99] = alternate(async || {
        let handoffs = drive(stack.crowd(32).await).await.per_second;
        let etcd_handoffs = Etcd::start(1).await.over_http(32, |_| "hot".into()).await.per_second;
        let alone = [stack.a_lock_each(1).await, Etcd::start(1).await.over_http(1, own).await];
        let [[median, p99], [etcd_median, etcd_p99]] =
            alone.map(|run| [0.5, 0.99].map(|at| run.latency_micros(at)));
        [handoffs, etcd_handoffs, median, p99, etcd_median, etcd_p99]
    })
    .await;
    row("Hand-offs/s, 32 clients, against etcd", &handoffs, &etcd_handoffs);
    row("Median µs a cycle, one connection, against etcd", &median, &etcd_median);
    row("The same, p99", &p99, &etcd_p99);
}
