//! Leasehold's libraries beside each peer's own, in the same language and with one node of each.

use crate::{
    chart::{self, Panel},
    compare::row,
    etcd::Etcd,
    load::{Rounds, alternate},
    program::{CYCLES, HAND_OFFS, Program},
    stack::{EACH_WRITE_SYNCED, Stack},
    support::*,
    zookeeper::ZooKeeper,
};

type Bars = Vec<(&'static str, Rounds)>;

pub async fn run() {
    let panels = [
        ("Acquire and release in Java, 64 threads (cycles a second)", java_cycles().await),
        ("Acquire and release in Go, 64 goroutines (cycles a second)", go_cycles().await),
        ("Hand-offs in Java, 32 threads on one lock (a second)", java_hand_offs().await),
    ];
    let panels = panels.map(|(title, bars)| Panel(title, bars));
    std::fs::write(project_file("docs/performance.svg"), chart::draw(&panels)).unwrap();
}

pub async fn java_cycles() -> Bars {
    let (stack, synced) = (Stack::start("").await, Stack::start(EACH_WRITE_SYNCED).await);
    let (zookeeper, redis) = (ZooKeeper::start(1).await, stack.redis.address());
    let ours = Program::in_java("leasehold", &stack.server.address, CYCLES).await;
    let redisson = Program::in_java("redisson-fenced", &redis, CYCLES).await;
    let curator = Program::in_java("curator", &zookeeper.leader(), CYCLES).await;
    let [ours, ours_synced, redisson, curator] = alternate(async || {
        [
            ours.rate(&stack.server.address, CYCLES).await,
            ours.rate(&synced.server.address, CYCLES).await,
            redisson.rate(&redis, CYCLES).await,
            curator.rate(&zookeeper.leader(), CYCLES).await,
        ]
    })
    .await;
    row("Cycles/s in Java, against Redisson's fenced lock", &ours, &redisson);
    row("The same, against Curator", &ours, &curator);
    row("The same with `appendfsync always`", &ours_synced, &curator);
    vec![
        ("Leasehold", ours),
        ("Redisson's fenced lock", redisson),
        ("ZooKeeper with Curator", curator),
    ]
}

pub async fn go_cycles() -> Bars {
    let (stack, synced) = (Stack::start("").await, Stack::start(EACH_WRITE_SYNCED).await);
    let [ours, lasting, redsync] =
        ["leasehold", "leasehold-lasting", "redsync"].map(Program::in_go);
    let [ours, ours_synced, lasting, redsync, etcd] = alternate(async || {
        [
            ours.rate(&stack.server.address, CYCLES).await,
            ours.rate(&synced.server.address, CYCLES).await,
            lasting.rate(&stack.server.address, CYCLES).await,
            redsync.rate(&stack.redis.address(), CYCLES).await,
            Etcd::start(1).await.in_go().await,
        ]
    })
    .await;
    row("Cycles/s in Go, against redsync", &ours, &redsync);
    row("The same, against etcd's mutex", &ours, &etcd);
    row("The same with `appendfsync always`", &ours_synced, &etcd);
    row("The same with 10-minute leases", &lasting, &etcd);
    vec![("Leasehold", ours), ("redsync", redsync), ("etcd's mutex", etcd)]
}

pub async fn java_hand_offs() -> Bars {
    let (stack, zookeeper) = (Stack::start("").await, ZooKeeper::start(1).await);
    let redis = stack.redis.address();
    let ours = Program::in_java("leasehold", &stack.server.address, HAND_OFFS).await;
    let redisson = Program::in_java("redisson-fair", &redis, HAND_OFFS).await;
    let curator = Program::in_java("curator", &zookeeper.leader(), HAND_OFFS).await;
    let [ours, redisson, curator] = alternate(async || {
        [
            ours.rate(&stack.server.address, HAND_OFFS).await,
            redisson.rate(&redis, HAND_OFFS).await,
            curator.rate(&zookeeper.leader(), HAND_OFFS).await,
        ]
    })
    .await;
    row("Hand-offs/s in Java, against Redisson's fair lock", &ours, &redisson);
    row("The same, against Curator", &ours, &curator);
    vec![
        ("Leasehold", ours),
        ("Redisson's fair lock", redisson),
        ("ZooKeeper with Curator", curator),
    ]
}
