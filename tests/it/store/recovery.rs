//! Redis loses writes.

use std::time::{Duration, Instant};

use crate::support::*;

const GRACE: &str = "--recovery-grace 4s";

/// A lease as long as the grace, and when its holder stops counting on it.
async fn hold(server: &Server) -> (Value, Instant) {
    let deadline = Instant::now() + Duration::from_secs(4);
    (server.take("job", json!({"ttl_ms": 4_000})).await, deadline)
}

/// Asks until it is granted, which must be after the deadline and a pause, with a higher fence.
async fn is_not_granted_twice(server: &Server, (lease, deadline): (Value, Instant)) {
    let (mut reply, mut paused) = (Reply::default(), false);
    let granted = async || {
        reply = server.acquire("job", json!({})).await;
        paused |= reply.json["code"] == "recovering";
        reply.status == 200
    };
    eventually("grants resume", granted).await;
    assert!(paused && Instant::now() > deadline);
    assert!(number(&reply.json["fence"]) > number(&lease["fence"]));
}

#[tokio::test]
async fn a_wipe_pauses_grants_on_every_server() {
    let redis = Redis::start("").await;
    let witness = Server::on_redis(&redis.url(), GRACE).await;
    let held = hold(&witness).await;
    redis.tell("FLUSHALL");
    witness.acquire("job", json!({})).await.is("recovering");
    assert!(witness.log().contains("wiped or replaced. New grants resume in"));
    assert!(number(&witness.get("/readyz").await.ok()["recovering_ms"]) > 0);
    // This server never saw the data that was lost.
    is_not_granted_twice(&Server::on_redis(&redis.url(), GRACE).await, held).await;
    assert_eq!(witness.metric("leasehold_recovery_pauses_total").await, 1.0);
}

#[tokio::test]
async fn a_restore_from_an_old_snapshot_pauses_grants() {
    let mut redis = Redis::start("").await;
    let mut server = Server::on_redis(&redis.url(), GRACE).await;
    redis.tell("SAVE");
    let held = hold(&server).await;
    server.process.kill();
    redis.restart().await;
    server.restart().await;
    is_not_granted_twice(&server, held).await;
}

#[tokio::test]
async fn surviving_leases_go_on_through_a_pause_and_waiters_wait_it_out() {
    let mut redis = Redis::start("appendonly yes").await;
    let server = Server::on_redis(&redis.url(), GRACE).await;
    let (lease, done) =
        (server.take("job", json!({})).await, server.take("done", json!({"once": "x"})).await);
    server.finish(&done, Some("done")).await.ok();
    redis.restart().await;
    server.ready().await;
    server.acquire("job", json!({})).await.is("recovering");
    server.acquire("done", json!({"once": "x"})).await.is("already_done");
    server.renew(&lease).await.ok();
    server.take("job", json!({"token": lease["token"]})).await;
    server.release(&lease).await.ok();
    assert!(number(&server.take("job", json!({"wait_ms": 20_000})).await["waited_ms"]) < 20_000);
}

#[tokio::test]
async fn a_failover_to_a_lagging_replica_grants_nothing_twice() {
    let mut group = Sentinels::start(1).await;
    let server = Server::on_redis(&group.url(), GRACE).await;
    group.nodes[1].is_in_step_with(&group.nodes[0]).await;
    group.nodes[1].lag();
    let held = hold(&server).await;
    group.nodes[0].process.kill();
    is_not_granted_twice(&server, held).await;
    assert_eq!(group.primary(), Some(1));
}

#[tokio::test]
async fn a_primary_that_no_majority_of_sentinels_names_is_not_used() {
    let mut group = Sentinels::start(1).await;
    let server = Server::on_redis(&group.url(), GRACE).await;
    let lease = server.take("job", json!({"ttl_ms": 600_000})).await;
    group.sentinels[0].process.kill();
    // The server trusts an answer for less time than this lease lasts.
    server.take("timer", json!({"ttl_ms": 2_500})).await;
    server.until("timer", "holding", 0).await;
    server.renew(&lease).await.ok();
    group.sentinels[1].process.kill();
    server.process.says("no majority").await;
    server.renew(&lease).await.is("unavailable").says("majority");
}

#[tokio::test]
async fn a_fail_back_to_the_same_process_pauses_grants() {
    let (first, second) = (Redis::start("").await, Redis::start("").await);
    let server = Server::on_redis(&first.url(), GRACE).await;
    second.tell(&format!("REPLICAOF 127.0.0.1 {}", first.port));
    second.is_in_step_with(&first).await;
    second.tell("REPLICAOF NO ONE");
    let held = hold(&server).await;
    first.tell(&format!("REPLICAOF 127.0.0.1 {}", second.port));
    first.is_in_step_with(&second).await;
    // A round trip within one second can go unnoticed, as `docs/redis.md` says.
    server.process.says("is a replica").await;
    first.tell("REPLICAOF NO ONE");
    is_not_granted_twice(&server, held).await;
}

#[tokio::test]
async fn a_dropped_connection_a_new_replica_or_a_new_server_causes_no_pause() {
    let redis = Redis::start("").await;
    let mut server = Server::on_redis(&redis.url(), "").await;
    server.take("first-start", json!({})).await;
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", redis.port)).await;
    replica.is_in_step_with(&redis).await;
    redis.tell("CLIENT KILL TYPE normal");
    redis.tell("SCRIPT FLUSH");
    server.ready().await;
    server.take("reconnected", json!({})).await;
    server.restart().await;
    server.take("restarted", json!({})).await;
}
