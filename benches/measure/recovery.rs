//! How long grants pause after Redis comes back empty.

use std::time::Instant;

use crate::{
    clients::Lease,
    http::Connection,
    load::alternate,
    stack::{Stack, hold},
    stress::{CROWD, in_parallel},
    support::*,
};

/// From Redis's first answer until a lock in every bucket has been granted.
async fn pause_seconds(redis: &mut Redis, server: &Server) -> f64 {
    redis.process.kill();
    pause(3_000).await;
    redis.restart().await;
    let answered = Instant::now();
    let probe = async |number| {
        let name = format!("probe-{}-{number}", token());
        let ask = || server.acquire(&name, json!({"ttl_ms": 100, "wait_ms": 60_000}));
        // So many at once, beside the restoring, can be more than the server lets queue.
        let mut reply = ask().await;
        while reply.status == 429 {
            reply = ask().await;
        }
        reply.ok()
    };
    eventually("Redis is reached", async || server.get("/v1/locks").await.status == 200).await;
    futures_util::future::join_all((0..2_000).map(probe)).await;
    answered.elapsed().as_secs_f64()
}

pub async fn run() {
    let Stack { redis, server } = Stack::start("save \"\"").await;
    let others =
        [Server::on_redis(&redis.url(), "").await, Server::on_redis(&redis.url(), "").await];
    let redis = tokio::sync::Mutex::new(redis);
    let wipe = async || {
        redis.lock().await.tell("FLUSHALL");
        let (wiped, name) = (Instant::now(), token());
        others[0].take(&name, json!({"ttl_ms": 100})).await;
        let seconds = wiped.elapsed().as_secs_f64();
        pause(2_300).await;
        [seconds]
    };
    println!("Pause after a wipe, three servers: {:.2} s", alternate(wipe).await[0]);
    let measure = async || [pause_seconds(&mut *redis.lock().await, &others[0]).await];
    let [idle] = alternate(measure).await;
    println!("Pause after Redis comes back empty, three servers: {idle:.1} s");

    hold(&server, 0..CROWD).await;
    in_parallel(&server, async |connection: &mut Connection, number| {
        let [acquire, release] =
            ["acquire", "release"].map(|to| format!("/v1/locks/job-{number}/{to}"));
        let Lease { token, .. } = connection.post(&acquire, r#"{"once":"2026-12-25"}"#).await;
        let body = format!(r#"{{"token":"{token}","outcome":"done"}}"#);
        connection.post::<Value>(&release, &body).await;
    })
    .await;
    let [full] = alternate(measure).await;
    assert!(!others[0].log().contains("The recovery awaits"), "{}", others[0].log());
    let redis = redis.into_inner();
    for keys in ["*:l:tenant-*", "*:d:job-*"] {
        let count: usize =
            redis.try_call(&["EVAL", "return #redis.call('KEYS', ARGV[1])", "0", keys]).unwrap();
        assert_eq!(count, CROWD);
    }
    println!("The same with {CROWD} leases and {CROWD} done marks, all restored: {full:.1} s");
}
