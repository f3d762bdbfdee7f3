//! Requests share script calls, and do not share their fates.

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use crate::support::*;

/// Sends the requests while Redis is stopped, so that they all arrive together.
async fn together<T>(
    redis: &Redis,
    server: &Server,
    requests: Vec<impl Future<Output = T>>,
) -> Vec<T> {
    let count = requests.len() as f64;
    redis.process.signal(Signal::SIGSTOP);
    let resume = async {
        // Asking for /metrics would wait for Redis.
        let sockets =
            || std::fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count();
        eventually("the requests have arrived", async || sockets() as f64 > count).await;
        redis.process.signal(Signal::SIGCONT);
    };
    tokio::join!(join_all(requests), resume).0
}

#[tokio::test]
async fn requests_that_arrive_together_share_calls() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let names: Vec<_> = (0..200).map(|_| token()).collect();
    // A grant waits until the server has joined its bucket, which would part the requests.
    for name in &names {
        server.release(&server.take(name, json!({})).await).await.ok();
    }
    let acquires = names.iter().map(|name| server.take(name, json!({}))).collect();
    let monitor = Monitor::start(&redis).await;
    together(&redis, &server, acquires).await;
    let calls = monitor.calls_about(&names).await;
    assert!((1..100).contains(&calls), "{calls} calls");
}

#[tokio::test]
async fn an_operation_that_fails_spoils_no_other() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    server.take("first", json!({})).await;
    redis.tell("SET leasehold:{53}:3:l:job torn");
    let names: Vec<_> =
        (0..60).map(|n| if n == 30 { "job".into() } else { format!("job-{n}") }).collect();
    let acquires = names.iter().map(|name| server.acquire(name, json!({})));
    let mut replies = together(&redis, &server, acquires.collect()).await;
    replies.remove(30).is("unavailable").says("script failed");
    assert!(replies.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn at_maxmemory_releases_work_beside_refused_acquires() {
    let redis = Redis::start("maxmemory 8mb").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let names: Vec<_> = (0..40).map(|n| format!("job-{n}")).collect();
    let leases = join_all(names.iter().map(|name| server.take(name, json!({})))).await;
    redis.tell("SETRANGE ballast 16000000 x");
    let both =
        async |lease| tokio::join!(server.acquire("other", json!({})), server.release(lease));
    for (acquired, released) in together(&redis, &server, leases.iter().map(both).collect()).await {
        acquired.is("unavailable").says("memory");
        released.ok();
    }
}

#[tokio::test]
async fn a_proxy_that_answers_crossslot_gets_calls_of_one_slot() {
    // A Cluster of one node refuses such calls too. The proxy hides that it is one.
    let redis =
        Redis::start(&format!("cluster-enabled yes\ncluster-port {}", process::reserve_port()))
            .await;
    redis.tell("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually("it serves", async || redis.ask::<String>("CLUSTER INFO").contains("state:ok"))
        .await;
    let proxy = Proxy::to(&redis.address()).await;
    proxy.set(|rules| rules.rewrite_replies = Some(("_mode:cluster", "_mode:sharded")));
    let server = Server::on_redis(&format!("redis://{}", proxy.address), "").await;
    let cycle =
        async |n| server.release(&server.take(&format!("job-{n}"), json!({})).await).await.ok();
    together(&redis, &server, (0..100).map(cycle).collect()).await;
    assert_ne!(redis.info("errorstat_CROSSSLOT"), "");
    assert_eq!(server.metric("leasehold_store_errors_total").await, 0.0);
}

#[tokio::test]
async fn a_reply_that_the_server_does_not_know_is_an_error() {
    let redis = Redis::start("").await;
    let proxy = Proxy::to(&redis.address()).await;
    let server = Server::on_redis(&format!("redis://{}", proxy.address), "").await;
    let lease = server.take("job", json!({})).await;
    proxy.set(|rules| rules.rewrite_replies = Some(("Granted", "Gronted")));
    server.renew(&lease).await.is("unavailable").says("cannot read");
    proxy.set(|rules| rules.rewrite_replies = Some(("Released", "Reloaded")));
    server.release(&lease).await.is("unavailable").says("cannot read");
}
