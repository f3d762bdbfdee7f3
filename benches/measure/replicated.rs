//! Leasehold on Sentinel beside three nodes of etcd and of ZooKeeper.

use crate::{
    compare::{own, row},
    etcd::Etcd,
    load::{alternate, longest_gap},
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
    let zookeeper = tokio::sync::Mutex::new(ZooKeeper::start(3).await);
    let [ours, our_gap, http, grpc, etcd_gap, curator, curator_gap] = alternate(async || {
        let (mut group, server) = on_sentinel().await;
        let ours = rate_of(&server, 64).await.per_second;
        let is_granted =
            async || server.acquire(&token(), json!({"ttl_ms": 100})).await.status == 200;
        let our_gap = longest_gap(is_granted, || group.nodes[0].process.kill()).await;
        drop((group, server));
        let mut zookeeper = zookeeper.lock().await;
        [
            ours,
            our_gap,
            Etcd::start(3).await.over_http(64, own).await.per_second,
            Etcd::start(3).await.over_grpc(64).await.per_second,
            Etcd::start(3).await.gap_when_the_leader_is_killed().await,
            zookeeper.rate("own", 64).await,
            zookeeper.gap_when_the_leader_is_killed().await,
        ]
    })
    .await;
    for (peer, rate) in
        [("etcd over HTTP", &http), ("etcd over gRPC", &grpc), ("ZooKeeper", &curator)]
    {
        row(
            &format!("Cycles/s on Sentinel with --min-replicas 1, against three of {peer}"),
            &ours,
            rate,
        );
    }
    println!(
        "Longest gap in seconds: Leasehold {our_gap:.1}, etcd {etcd_gap:.1}, ZooKeeper {curator_gap:.1}"
    );
}
