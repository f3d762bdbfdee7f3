//! Redis is unreachable, but loses nothing.

use nix::sys::signal::Signal;

use crate::support::*;

async fn behind_a_proxy() -> (Redis, Proxy, Server) {
    let redis = Redis::start("").await;
    let proxy = Proxy::to(&redis.address()).await;
    let server = Server::on_redis(&format!("redis://{}", proxy.address), "").await;
    (redis, proxy, server)
}

#[tokio::test]
async fn the_server_starts_while_redis_is_down_and_recovers_by_itself() {
    let mut redis = Redis::start("").await;
    redis.process.kill();
    let server = Server::start(&format!("--redis-url {}", redis.url())).await;
    assert_eq!(server.get("/healthz").await.status, 200);
    server.get("/readyz").await.is("unavailable");
    server.acquire("job", json!({"wait_ms": 600_000})).await.is("unavailable");
    assert_eq!(server.metric("leasehold_store_up").await, 0.0);
    redis.restart().await;
    server.ready().await;
    server.take("job", json!({})).await;
}

#[tokio::test]
async fn a_retry_settles_a_grant_whose_reply_was_cut() {
    let (redis, proxy, server) = behind_a_proxy().await;
    let direct = Server::on_redis(&redis.url(), "").await;
    direct.take("warm", json!({})).await;
    let body = json!({"token": token()});
    proxy.set(|rules| rules.cut_reply_to = Some("cut-job"));
    server.acquire("cut-job", body.clone()).await.is("unavailable").says("may have taken effect");
    direct.until("cut-job", "holding", 1).await;
    let fence = direct.status("cut-job").await["holders"][0]["fence"].clone();
    assert_eq!(server.take("cut-job", body).await["fence"], fence);
}

#[tokio::test]
async fn a_frozen_redis_gives_503_and_a_wait_rides_it_out() {
    let (redis, _proxy, server) = behind_a_proxy().await;
    let lease = server.take("job", json!({})).await;
    let waiter = server.join("job", json!({})).await;
    redis.process.signal(Signal::SIGSTOP);
    server.acquire("job", json!({})).await.is("unavailable").says("did not answer");
    redis.process.signal(Signal::SIGCONT);
    server.ready().await;
    server.release(&lease).await.ok();
    waiter.await.unwrap().ok();
}

#[tokio::test]
async fn a_long_outage_ends_a_wait_with_503() {
    let (mut redis, _proxy, server) = behind_a_proxy().await;
    server.take("job", json!({"ttl_ms": 600_000})).await;
    let waiter = server.join("job", json!({"wait_ms": 600_000})).await;
    redis.process.kill();
    waiter.await.unwrap().is("unavailable");
}

#[tokio::test]
async fn connections_that_a_firewall_dropped_are_replaced_with_no_pause() {
    let (_redis, proxy, server) = behind_a_proxy().await;
    let lease = server.take("job", json!({})).await;
    let waiter = server.join("job", json!({})).await;
    proxy.silence_open_connections();
    // Only a new connection can carry this renewal.
    answered(async || server.renew(&lease).await).await.ok();
    assert!(server.metric("leasehold_store_errors_total").await > 0.0);
    server.release(&lease).await.ok();
    waiter.await.unwrap().ok();
    assert_eq!(server.metric("leasehold_recovery_pauses_total").await, 0.0);
}

#[tokio::test]
async fn nothing_is_reported_before_replicas_have_it() {
    let primary = Redis::start("").await;
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", primary.port)).await;
    eventually("the replica follows", async || primary.has_replicas(1)).await;
    let server = Server::on_redis(&primary.url(), "--min-replicas 1").await;
    let lease = server.take("held", json!({"once": "x"})).await;

    replica.process.signal(Signal::SIGSTOP);
    server
        .acquire("job", json!({"token": token(), "ttl_ms": 600_000}))
        .await
        .is("unavailable")
        .says("--min-replicas");
    assert_eq!(server.status("job").await["held"], false);
    server.renew(&lease).await.is("unavailable");
    server.acquire("held", json!({"token": lease["token"], "once": "x"})).await.is("unavailable");
    server.finish(&lease, Some("done")).await.is("unavailable");
    server.acquire("held", json!({"once": "x"})).await.is("unavailable");
    server.get("/v1/locks/held/once/x").await.is("unavailable");

    replica.process.signal(Signal::SIGCONT);
    server.acquire("held", json!({"once": "x"})).await.is("already_done");
    server.take("job", json!({})).await;
}
