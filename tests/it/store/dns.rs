//! What `docs/operating.md` says of a DNS outage.

use std::{fs, path::Path};

use crate::support::{process::build_library, server::BINARY, *};

/// A server that knows Redis by name, and has no DNS while the file exists.
async fn by_name(library: &str, is_down: &Path, url: &str) -> Server {
    let mut command = Host::local().command(BINARY);
    command.env("LD_PRELOAD", library).env("DNS_IS_DOWN", is_down);
    let flags = format!("--redis-url {}", url.replace("127.0.0.1", "localhost"));
    let server = Server::launch(Host::local(), command, &flags).await;
    server.ready().await;
    server
}

#[tokio::test]
async fn an_outage_of_dns_stops_a_lone_node_but_not_sentinel_or_a_cluster() {
    let (library, folder) = (build_library("dns"), tempfile::tempdir().unwrap());
    let is_down = folder.path().join("down");
    let (redis, group, cluster) =
        tokio::join!(Redis::start(""), Sentinels::start(1), Cluster::start(0));
    let mut holders = Vec::new();
    for url in [redis.url(), group.url(), cluster.url()] {
        let server = by_name(&library, &is_down, &url).await;
        holders.push((server.take("job", long()).await, server));
    }
    let [(lease, lone), others @ ..] = &holders[..] else { unreachable!() };
    let recoveries = lone.metric("leasehold_recovery_pauses_total").await;

    fs::write(&is_down, "").unwrap();
    eventually("it stops", async || lone.renew(lease).await.status == 503).await;
    lone.acquire("other", json!({})).await.is("unavailable").says("localhost");
    for (lease, server) in others {
        answered(async || server.renew(lease).await).await.ok();
        server.take("other", json!({})).await;
    }

    fs::remove_file(&is_down).unwrap();
    assert_eq!(answered(async || lone.renew(lease).await).await.ok()["fence"], lease["fence"]);
    assert_eq!(lone.metric("leasehold_recovery_pauses_total").await, recoveries);
}
