//! Several server processes on one Redis.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use crate::support::{server::BINARY, *};

async fn two_servers() -> (Redis, [Server; 2]) {
    let redis = Redis::start("").await;
    let servers =
        [Server::on_redis(&redis.url(), "").await, Server::on_redis(&redis.url(), "").await];
    (redis, servers)
}

/// Fifty clients each read, pause and write a counter four times.
async fn count_to_200(servers: &[Server; 2], locked: bool) -> (u64, Vec<u64>) {
    let (counter, fences) = (AtomicU64::new(0), Mutex::new(Vec::new()));
    let client = async |server: &Server| {
        for _ in 0..4 {
            let lease = if locked {
                Some(server.take("counter", json!({"wait_ms": 60_000})).await)
            } else {
                None
            };
            let read = counter.load(SeqCst);
            pause(2).await;
            counter.store(read + 1, SeqCst);
            if let Some(lease) = lease {
                fences.lock().unwrap().push(number(&lease["fence"]));
                server.release(&lease).await.ok();
            }
        }
    };
    join_all(servers.iter().cycle().take(50).map(client)).await;
    (counter.into_inner(), fences.into_inner().unwrap())
}

#[tokio::test]
async fn no_update_is_lost_under_the_lock_and_some_are_without_it() {
    let (redis, servers) = two_servers().await;
    let (count, fences) = count_to_200(&servers, true).await;
    assert_eq!(count, 200);
    assert!(fences.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(redis.leftovers(), [""; 0]);
    assert!(count_to_200(&servers, false).await.0 < 200);
}

#[tokio::test]
async fn two_prefixes_share_nothing() {
    let redis = Redis::start("").await;
    for prefix in ["a", "a:b"] {
        let server = Server::on_redis(&redis.url(), &format!("--key-prefix {prefix}")).await;
        assert_eq!(server.get("/v1/locks").await.ok()["locks"], json!([]));
        server.take("job", json!({})).await;
    }
}

#[tokio::test]
async fn a_server_whose_clock_is_an_hour_off_grants_leases_of_the_right_length() {
    let (redis, [honest, _]) = two_servers().await;
    for offset in ["+1h", "-1h"] {
        let skewed = Server::launch(
            Host::local(),
            with_clock(offset, BINARY),
            &format!("--redis-url {}", redis.url()),
        )
        .await;
        let sent = Instant::now();
        let lease = skewed.take(offset, json!({"ttl_ms": 1_000})).await;
        let next = honest.take(offset, json!({"wait_ms": 20_000})).await;
        assert!(sent.elapsed().as_secs() >= 1 && number(&next["fence"]) > number(&lease["fence"]));
        skewed.acquire(offset, json!({})).await.is("held");

        let mut run = with_clock(offset, BINARY);
        run.args(["run", "--url", &honest.url, "--ttl", "2s", "run", "--", "sleep", "2.5"]);
        Process::run(run).await.with(0);
    }
}

#[tokio::test]
async fn a_dead_servers_places_lapse_together() {
    let (_redis, [mut doomed, survivor]) = two_servers().await;
    let lease = survivor.take("job", json!({})).await;
    for _ in 0..10 {
        doomed.join("job", json!({})).await;
    }
    let last = survivor.join("job", json!({"wait_ms": 25_000})).await;
    doomed.process.kill();
    let killed = Instant::now();
    survivor.release(&lease).await.ok();
    last.await.unwrap().ok();
    // One lapse after another would take 50 s.
    assert!(killed.elapsed() < Duration::from_secs(20));
}

#[tokio::test]
async fn a_crowd_costs_no_connections_and_does_not_shut_out_the_holder() {
    let (redis, servers) = two_servers().await;
    let lease = servers[0].take("job", json!({"ttl_ms": 600_000})).await;
    // Each server has three, and dials for a moment twice a second.
    let connections = || redis.info("connected_clients").parse::<u32>().unwrap();
    eventually("both servers are subscribed", async || connections() >= 7).await;
    let wait = |server: &Server| {
        let api = server.api.clone();
        tokio::spawn(async move {
            api.release(&api.take("job", json!({"wait_ms": 100_000})).await).await.ok()
        })
    };
    let crowd: Vec<_> = servers.iter().cycle().take(300).map(wait).collect();
    servers[0].until("job", "waiting", 300).await;
    assert!(connections() < 12);
    servers[1].renew(&lease).await.ok();
    servers[1].release(&lease).await.ok();
    assert!(join_all(crowd).await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_grant_made_as_its_caller_hangs_up_is_taken_back_unless_the_caller_has_the_token() {
    let redis = Redis::start("").await;
    let proxy = Proxy::to(&redis.address()).await;
    let mut server = Server::on_redis(&format!("redis://{}", proxy.address), "").await;
    for (name, token, holding) in [("unknown-token", None, 0), ("own-token", Some(token()), 1)] {
        let first = server.take(name, json!({"ttl_ms": 600_000})).await;
        let waiter = server
            .join(name, json!({"token": token, "owner": "hangs-up", "ttl_ms": 600_000}))
            .await;
        proxy.set(|rules| rules.delay = Some(("hangs-up", Duration::from_millis(500))));
        server.release(&first).await.ok();
        eventually("the granting call is under way", async || {
            proxy.rules.lock().unwrap().delay.is_none()
        })
        .await;
        waiter.abort();
        // A server that stops finishes its clean-ups first.
        eventually("the hang-up is noticed", async || {
            server.metric("leasehold_waiters").await == 0.0
        })
        .await;
        server.process.signal(Signal::SIGTERM);
        server.process.ended().await.with(0);
        server.restart().await;
        server.until(name, "waiting", 0).await;
        server.until(name, "holding", holding).await;
    }
}

#[tokio::test]
async fn everything_stored_for_a_name_goes_by_itself() {
    let (redis, [a, b]) = two_servers().await;
    a.take("expires", json!({"ttl_ms": 300})).await;
    a.take("shared", json!({"ttl_ms": 300, "limit": 1})).await;
    b.acquire("shared", json!({"ttl_ms": 300, "limit": 1, "token": token(), "keep_place_ms": 300}))
        .await;
    let done = a.take("done", json!({"once": "x", "remember_ms": 300, "min_hold_ms": 300})).await;
    a.finish(&done, Some("done")).await.ok();
    b.get("/v1/locks/watched?after=0-0&wait_ms=50").await.ok();
    eventually("only the buckets are left", async || redis.leftovers().is_empty()).await;
}
