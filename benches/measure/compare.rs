//! Leasehold beside etcd, and beside itself under more load.

use crate::{
    chart::{self, Panel},
    clients::Direct,
    load::{Rounds, alternate, connect, drive, drive_after},
    stack::{Peer, Stack, cpu_micros, held_name, hold, resident_bytes},
    support::*,
};

const MILLION: usize = 1_000_000;
const LONG_LINE: usize = 10_000;

fn own(number: usize) -> String {
    format!("own-{number}")
}

fn row(work: &str, ours: &Rounds, theirs: &Rounds, target: &str) {
    println!("| {work} | {ours} | {theirs} | {:.2} | {target} |", ours.over(theirs));
}

pub async fn run() {
    println!("| Work | Leasehold | Against | Ratio | Target |\n|---|---|---|---|---|");
    let stack = Stack::start("").await;
    let synced = Stack::start("appendonly yes\nappendfsync always").await;
    let [ours, server_cpu, redis_cpu, etcd, ours_synced, direct] = alternate(async || {
        let cpu = || [cpu_micros(&stack.server.process), cpu_micros(&stack.redis.process)];
        let (before, run, after) = (cpu(), stack.a_lock_each(64).await, cpu());
        let per_cycle = |at: usize| (after[at] - before[at]) / run.all_cycles as f64;
        let etcd = Peer::run(64, own).await.per_second;
        let ours_synced = synced.a_lock_each(64).await.per_second;
        let direct =
            drive(connect(64, async |n| Direct::connect(&stack.redis, &own(n)).await).await).await;
        [run.per_second, per_cycle(0), per_cycle(1), etcd, ours_synced, direct.per_second]
    })
    .await;
    let resident = resident_bytes(&stack.server.process);
    drop(synced);
    row("Cycles/s, 64 connections, against etcd", &ours, &etcd, "6 or more");
    row("The same with `appendfsync always`", &ours_synced, &etcd, "3 or more");
    row("The first row against bare Redis", &ours, &direct, "the ceiling");

    let [handoffs, etcd_handoffs, long_line] = alternate(async || {
        let ours = drive(stack.crowd(32).await).await;
        [
            ours.per_second,
            Peer::run(32, |_| "hot".into()).await.per_second,
            with_a_long_line(&stack).await,
        ]
    })
    .await;
    row("Hand-offs/s, 32 clients, against etcd", &handoffs, &etcd_handoffs, "5 or more");
    row("Hand-offs/s, 10,000 in line, against 32", &long_line, &handoffs, "0.5 or more");

    let [median, etcd_median, p99, etcd_p99] = alternate(async || {
        let (ours, etcd) = (stack.a_lock_each(1).await, Peer::run(1, own).await);
        [
            ours.latency_micros(0.5),
            etcd.latency_micros(0.5),
            ours.latency_micros(0.99),
            etcd.latency_micros(0.99),
        ]
    })
    .await;
    row("Median µs a cycle, one connection, against etcd", &median, &etcd_median, "0.33 or less");
    row("The same, p99", &p99, &etcd_p99, "");

    drop(stack);
    let bytes = with_a_million_held().await;
    println!("\nRedis memory for each held lock: {bytes:.0} bytes (target: 400 or less)");
    println!("Server memory after the first row: {:.1} MB (target: 30 or less)", resident / 1e6);
    println!("CPU µs a cycle in the first row: server {server_cpu:.1}, Redis {redis_cpu:.1}\n");

    let panels = [
        Panel(
            "Acquire and release, 64 connections (cycles a second)",
            &[
                ("Leasehold", &ours),
                ("Leasehold, Redis syncing each write", &ours_synced),
                ("etcd", &etcd),
                ("Bare Redis, the ceiling", &direct),
            ],
        ),
        Panel(
            "Hand-offs, 32 clients on one lock (a second)",
            &[("Leasehold", &handoffs), ("etcd", &etcd_handoffs)],
        ),
        Panel(
            "Median time of a cycle, one connection (µs; less is better)",
            &[("Leasehold", &median), ("etcd", &etcd_median)],
        ),
    ];
    std::fs::write(project_file("docs/performance.svg"), chart::draw(&panels)).unwrap();
}

async fn with_a_long_line(stack: &Stack) -> f64 {
    let gate = stack.server.take("hot", json!({"ttl_ms": 600_000})).await;
    let open = async {
        stack.server.until("hot", "waiting", LONG_LINE as u64).await;
        stack.server.release(&gate).await.ok();
    };
    drive_after(stack.crowd(LONG_LINE).await, open).await.per_second
}

/// Returns the bytes of Redis memory for each lock.
async fn with_a_million_held() -> f64 {
    let (empty, full) = (Stack::start("").await, Stack::start("").await);
    let used = || full.redis.info("used_memory").parse::<f64>().unwrap();
    let before = used();
    hold(&full.server, 0..MILLION).await;
    let bytes = (used() - before) / MILLION as f64;
    let [with, without] = alternate(async || {
        [full.a_lock_each(64).await.per_second, empty.a_lock_each(64).await.per_second]
    })
    .await;

    let stored: usize =
        full.redis.try_call(&["EVAL", "return #redis.call('KEYS', '*:l:tenant-*')", "0"]).unwrap();
    assert_eq!(stored, MILLION);
    full.server.ready().await;
    for number in (0..MILLION).step_by(997) {
        assert_eq!(full.server.status(&held_name(number)).await["held"], true);
    }
    row("Cycles/s with 1,000,000 locks held, against none", &with, &without, "0.8 or more");
    bytes
}
