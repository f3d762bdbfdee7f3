//! Leasehold beside itself, with many locks, a long line and many jobs.

use std::time::Instant;

use futures_util::future::join_all;

use crate::{
    clients::Lease,
    compare::row,
    http::Connection,
    load::{Rounds, alternate, drive, drive_after},
    stack::{Stack, held_name, hold, resident_bytes},
    support::*,
};

const MILLION: usize = 1_000_000;
const LONG_LINE: usize = 10_000;
const JOBS: usize = 10_000;
const RUNS_EACH: usize = 100;

pub async fn run() {
    with_a_million_held().await;
    let stack = Stack::start("").await;
    let [long, short] = alternate(async || {
        [with_a_long_line(&stack).await, drive(stack.crowd(32).await).await.per_second]
    })
    .await;
    row("Hand-offs/s, 10,000 in line, against 32", &long, &short);
}

async fn with_a_long_line(stack: &Stack) -> f64 {
    let gate = stack.server.take("hot", json!({"ttl_ms": 600_000})).await;
    let open = async {
        stack.server.until("hot", "waiting", LONG_LINE as u64).await;
        stack.server.release(&gate).await.ok();
    };
    drive_after(stack.crowd(LONG_LINE).await, open).await.per_second
}

async fn with_a_million_held() {
    let (empty, full) = (Stack::start("").await, Stack::start("").await);
    let used =
        || [full.redis.info("used_memory").parse().unwrap(), resident_bytes(&full.server.process)];
    let before = used();
    hold(&full.server, 0..MILLION).await;
    let [redis, server] = [0, 1].map(|at| (used()[at] - before[at]) / MILLION as f64);
    let [with, without] = alternate(async || {
        [full.a_lock_each(64).await.per_second, empty.a_lock_each(64).await.per_second]
    })
    .await;
    for number in (0..MILLION).step_by(997) {
        assert_eq!(full.server.status(&held_name(number)).await["held"], true);
    }
    row("Cycles/s with 1,000,000 locks held, against none", &with, &without);
    println!("Bytes for each held lock: Redis {redis:.0}, server {server:.0}");
}

async fn milliseconds(server: &Server, path: &str) -> Rounds {
    let mut times = Rounds::default();
    for _ in 0..21 {
        let started = Instant::now();
        assert_eq!(server.get(path).await.status, 200);
        times.0.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    times
}

pub async fn jobs() {
    let Stack { server, .. } = &Stack::start("save \"\"").await;
    let idle = milliseconds(server, "/metrics").await;
    let client = async |first| {
        let mut connection = Connection::to(&server.address).await;
        for job in (first..JOBS).step_by(64) {
            let [acquire, release] =
                ["acquire", "release"].map(|to| format!("/v1/locks/job-{job}/{to}"));
            for once in 0..RUNS_EACH {
                let Lease { token, .. } =
                    connection.post(&acquire, &format!("{{\"once\":\"{once}\"}}")).await;
                let outcome = if (job + once) % 100 == 0 { "failed" } else { "done" };
                let body = format!(r#"{{"token":"{token}","outcome":"{outcome}"}}"#);
                connection.post::<serde::de::IgnoredAny>(&release, &body).await;
            }
        }
    };
    let started = Instant::now();
    join_all((0..64).map(client)).await;
    println!("Runs a second: {:.0}", (JOBS * RUNS_EACH) as f64 / started.elapsed().as_secs_f64());
    let searches = ["", "?outcome=failed,missed", "?prefix=job-77", "?limit=1000"]
        .map(|it| format!("/v1/runs{it}"));
    let others = ["/v1/jobs", "/v1/jobs?state=failed", "/v1/locks/job-7/runs", "/metrics"];
    for path in searches.iter().map(String::as_str).chain(others) {
        println!(
            "{path} with {JOBS} jobs of {RUNS_EACH} runs: {:.1} ms",
            milliseconds(server, path).await
        );
    }
    println!("/metrics with none: {idle:.1} ms");
    let lease = server.take("renewed", json!({})).await;
    let renewals = async || {
        let mut times = Rounds::default();
        for _ in 0..301 {
            let started = Instant::now();
            server.renew(&lease).await.ok();
            times.0.push(started.elapsed().as_secs_f64() * 1000.0);
            pause(5).await;
        }
        times
    };
    println!("A renewal, with no search: {:.1} ms", renewals().await);
    let search_for_ever = async {
        for path in searches.iter().cycle() {
            server.get(path).await.ok();
        }
    };
    tokio::select! {
        () = search_for_ever => {}
        times = renewals() => println!("A renewal, during one search after another: {times:.1} ms"),
    }
}
