//! Leasehold on Sentinel beside three nodes of etcd and of ZooKeeper.

use crate::{
    compare::{own, row},
    etcd::Etcd,
    load::{alternate, longest_gap},
    program::{CYCLES, Program},
    stack::rate_of,
    support::*,
    zookeeper::ZooKeeper,
};

async fn on_sentinel() -> (Sentinels, Server) {
    let group = Sentinels::start(2).await;
    for sentinel in &group.sentinels {
        // Its own defaults, which the tests shorten.
        sentinel.tell("SENTINEL DEBUG INFO-PERIOD 10000 PUBLISH-PERIOD 2000");
    }
    let server = Server::on_redis(&group.url(), "--min-replicas 1").await;
    (group, server)
}

pub async fn run() {
    let zookeeper = ZooKeeper::start(3).await;
    let curator = Program::in_java("curator", &zookeeper.leader(), CYCLES).await;
    let (group, server) = on_sentinel().await;
    let java = Program::in_java("leasehold", &server.address, CYCLES).await;
    drop((group, server));
    let (go, zookeeper) = (Program::in_go("leasehold"), tokio::sync::Mutex::new(zookeeper));
    let [http, go, java, our_gap, etcd_http, etcd_go, etcd_gap, curator, curator_gap] =
        alternate(async || {
            let (mut group, server) = on_sentinel().await;
            let http = rate_of(&server, 64).await.per_second;
            let (go, java) =
                (go.rate(&server.address, CYCLES).await, java.rate(&server.address, CYCLES).await);
            let is_granted =
                async || server.acquire(&token(), json!({"ttl_ms": 100})).await.status == 200;
            let our_gap = longest_gap(is_granted, || group.nodes[0].process.kill()).await;
            drop((group, server));
            let mut zookeeper = zookeeper.lock().await;
            [
                http,
                go,
                java,
                our_gap,
                Etcd::start(3).await.over_http(64, own).await.per_second,
                Etcd::start(3).await.in_go().await,
                Etcd::start(3).await.gap_when_the_leader_is_killed().await,
                curator.rate(&zookeeper.leader(), CYCLES).await,
                zookeeper.gap_when_the_leader_is_killed(&curator).await,
            ]
        })
        .await;
    row(
        "Cycles/s on Sentinel with --min-replicas 1, against three etcd over HTTP",
        &http,
        &etcd_http,
    );
    row("The same in Go", &go, &etcd_go);
    row("The same in Java, against three ZooKeeper", &java, &curator);
    println!(
        "Longest gap in seconds: Leasehold {our_gap:.1}, etcd {etcd_gap:.1}, ZooKeeper {curator_gap:.1}"
    );
}
