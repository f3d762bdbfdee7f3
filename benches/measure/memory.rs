//! The server's memory: for each waiter, and over time.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::{
    clients::{Client, Lease, cycle},
    http::Connection,
    load::setting,
    stack::{Stack, resident_bytes},
    support::*,
};

const WAITERS: usize = 10_000;

pub async fn run() {
    for_each_waiter().await;
    over_changing_names().await;
}

async fn for_each_waiter() {
    let stack = Stack::start("").await;
    let gate = stack.server.take("hot", json!({"ttl_ms": 600_000})).await;
    let before = resident_bytes(&stack.server.process);
    let mut crowd = stack.crowd(WAITERS).await;
    let measure = async {
        stack.server.until("hot", "waiting", WAITERS as u64).await;
        let each = (resident_bytes(&stack.server.process) - before) / WAITERS as f64;
        println!("Server memory for each of {WAITERS} waiters: {:.1} KB", each / 1e3);
        stack.server.release(&gate).await.ok();
    };
    tokio::join!(join_all(crowd.iter_mut().map(Client::cycle)), measure);
}

/// No name is used twice. Every request may wait, and one lease in ten is left to expire.
async fn over_changing_names() {
    let (Stack { redis, server }, minutes) =
        (&Stack::start("").await, setting("BENCH_MINUTES", 10));
    let until = Instant::now() + Duration::from_secs(60 * minutes);
    let client = async |number| {
        let (mut connection, mut names) = (Connection::to(&server.address).await, 0_u64);
        while Instant::now() < until {
            names += 1;
            let [acquire, release] = ["acquire", "release"]
                .map(|action| format!("/v1/locks/order-{number}-{names}/{action}"));
            if names.is_multiple_of(10) {
                connection.post::<Lease>(&acquire, r#"{"ttl_ms":1000,"wait_ms":1000}"#).await;
            } else {
                cycle(&mut connection, &acquire, &release, r#"{"wait_ms":1000}"#).await;
            }
        }
        names
    };
    let sample = async {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..minutes {
            pause(60_000).await;
            ours.push(resident_bytes(&server.process) / 1e6);
            theirs.push(redis.info("used_memory").parse::<f64>().unwrap() / 1e6);
        }
        (ours, theirs)
    };
    let (names, (ours, theirs)) = tokio::join!(join_all((0..64).map(client)), sample);
    println!(
        "MB after each minute, over {} names: server {ours:.1?}, Redis {theirs:.1?}",
        names.iter().sum::<u64>()
    );
}

/// Every lease is left to run out, as fast as 64 clients can take them.
pub async fn abandoned() {
    const LASTS: Duration = Duration::from_secs(20);
    let Stack { redis, server } = &Stack::start("").await;
    let until = Instant::now() + LASTS;
    let client = async |number| {
        let (mut connection, mut names) = (Connection::to(&server.address).await, 0_u64);
        while Instant::now() < until {
            names += 1;
            let acquire = format!("/v1/locks/order-{number}-{names}/acquire");
            connection.post::<Lease>(&acquire, r#"{"ttl_ms":1000}"#).await;
        }
        names
    };
    let taken: u64 = join_all((0..64).map(client)).await.iter().sum();
    let left: u64 = redis.ask("DBSIZE");
    eventually("all are swept", async || redis.leftovers().is_empty()).await;
    println!(
        "{} leases of 1 s abandoned a second: {left} keys at the end, all swept {:.1} s later",
        taken / LASTS.as_secs(),
        until.elapsed().as_secs_f64()
    );
}
