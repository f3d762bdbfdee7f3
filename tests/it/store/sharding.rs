use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn locks_spread_over_the_shards_and_healthy_ones_outlive_a_dead_one() {
    let mut cluster = Cluster::start(0).await;
    let server = Server::on_redis(&cluster.url(), "").await;
    let names: Vec<_> = (0..90).map(|n| format!("job-{n}")).collect();
    let leases =
        join_all(names.iter().map(|name| server.take(name, json!({"ttl_ms": 600_000})))).await;
    let counts: Vec<_> =
        cluster.nodes.iter().map(|node| node.ask::<Vec<String>>("KEYS *:l:*").len()).collect();
    assert!(counts.iter().all(|count| (15..=45).contains(count)), "{counts:?}");

    let on_a_healthy_shard =
        names.iter().position(|name| cluster.home_of(name).unwrap().0 != 0).unwrap();
    let waiter = server.join(&names[on_a_healthy_shard], json!({})).await;
    cluster.nodes[0].process.kill();
    let has_failed =
        async || cluster.nodes[1].ask::<String>("CLUSTER NODES").contains("master,fail ");
    eventually("the Cluster has given the shard up", has_failed).await;
    let replies = join_all(leases.iter().map(|lease| server.release(lease))).await;
    let failed =
        replies.iter().filter(|reply| reply.status != 200).map(|reply| reply.is("unavailable"));
    assert_eq!(failed.count(), counts[0]);
    waiter.await.unwrap().ok();
    assert_eq!(server.get("/readyz").await.ok()["warnings"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_lease_follows_a_slot_move_and_a_failover() {
    let mut cluster = Cluster::start(1).await;
    let server = Server::on_redis(&cluster.url(), "--recovery-grace 1s").await;
    let lease = server.take("job", json!({"ttl_ms": 600_000})).await;
    let renews = async || {
        eventually("the lease renews", async || server.renew(&lease).await.status == 200).await
    };
    let (from, slot) = cluster.home_of("job").unwrap();
    let to = (from + 1) % 3;
    cluster.move_slot(slot, from, to);
    renews().await;

    cluster.settle().await;
    cluster.nodes[to + 3].is_in_step_with(&cluster.nodes[to]).await;
    cluster.nodes[to].process.kill();
    renews().await;
    let waiter = server.join("job", json!({})).await;
    server.release(&lease).await.ok();
    assert!(number(&waiter.await.unwrap().ok()["fence"]) > number(&lease["fence"]));
}

/// Takes many locks in one request, so that they reach Redis together. Gives each result.
async fn take_together(server: &Server, names: &[String]) -> Vec<Value> {
    let requests = names.iter().map(|name| json!({"name": name, "acquire": {}}));
    let batch = json!({"requests": requests.collect::<Value>()});
    serde_json::from_value(server.call("/v1/batch", batch).await.ok()["results"].take()).unwrap()
}

#[tokio::test]
async fn one_call_serves_a_whole_shard_and_a_moving_slot_fails_alone() {
    let cluster = Cluster::start(0).await;
    let server = Server::on_redis(&cluster.url(), "").await;
    let names: Vec<_> = (0..100).map(|n| format!("job-{n}")).collect();
    let mut leases = Vec::new();
    for name in &names {
        leases.push(server.take(name, json!({})).await);
    }
    let monitors = join_all(cluster.nodes.iter().map(Monitor::start)).await;
    let results = take_together(&server, &names).await;
    let by_node = monitors.into_iter().map(|monitor| monitor.calls_about(&names));
    let calls: usize = join_all(by_node).await.into_iter().sum();
    assert!(results.iter().all(|it| it["problem"]["code"] == "held"));
    // With one slot in a call, these would take about 70.
    assert!((1..40).contains(&calls), "{calls} calls");

    let homes: Vec<_> = names.iter().map(|name| cluster.home_of(name).unwrap()).collect();
    let (from, slot) = homes[0];
    let (source, target) = (&cluster.nodes[from], &cluster.nodes[(from + 1) % 3]);
    let target: String = target.ask("CLUSTER MYID");
    source.tell(&format!("CLUSTER SETSLOT {slot} MIGRATING {target}"));
    // Every key that the first steps of this release touch is still on the source.
    let release = |it: &Value| json!({"name": it["name"], "release": {"token": it["token"]}});
    let batch = json!({"requests": leases.iter().map(release).collect::<Value>()});
    let batch = server.call("/v1/batch", batch).await.ok();
    for (at, home) in homes.iter().enumerate() {
        let result = &batch["results"][at];
        assert_eq!(result["problem"]["code"] == "unavailable", *home == homes[0], "{result}");
        assert_eq!(result["released"].is_object(), *home != homes[0], "{result}");
    }
    source.tell(&format!("CLUSTER SETSLOT {slot} STABLE"));
    eventually("the lease is whole", async || server.renew(&leases[0]).await.status == 200).await;
}
