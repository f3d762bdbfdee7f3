//! How long renewals take while 5,000 connections flood the server.

use std::time::{Duration, Instant};

use crate::{
    http::Connection,
    stack::{Stack, helper, hold},
    support::*,
};

const CONNECTIONS: usize = 5_000;
const LASTS: Duration = Duration::from_secs(10);

/// What a flooding process does. It never honours `Retry-After`.
pub async fn for_ever(address: &str, kind: &str) {
    let (start, body) = match kind {
        "acquires" => ("POST /v1/locks/pool/acquire", r#"{"limit":100}"#),
        "waiters" => ("POST /v1/locks/pool/acquire", r#"{"limit":100,"wait_ms":200}"#),
        _ => ("GET /v1/locks?limit=1000", ""),
    };
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        connections.push(Connection::to(address).await);
    }
    println!("flooding");
    let flood = async move |mut connection: Connection| {
        loop {
            assert!([b"200", b"409", b"429"].contains(&&connection.status_of(start, body).await));
        }
    };
    connections.into_iter().map(flood).collect::<tokio::task::JoinSet<()>>().join_all().await;
}

pub async fn run() {
    let Stack { server, .. } = &Stack::start("").await;
    hold(server, 0..5_000).await;
    for _ in 0..100 {
        server.take("pool", json!({"limit": 100, "ttl_ms": 600_000})).await;
    }
    let lease = server.take("held", json!({"ttl_ms": 600_000})).await;
    for kind in ["acquires", "lists", "waiters"] {
        let mut flood = helper(&["flood", &server.address, kind]);
        flood.says("flooding").await;
        let (began, mut times) = (Instant::now(), Vec::new());
        while began.elapsed() < LASTS {
            let sent = Instant::now();
            server.renew(&lease).await.ok();
            times.push(sent.elapsed().as_millis());
            pause(5).await;
        }
        assert!(flood.is_running(), "{}", flood.stderr());
        times.sort();
        let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        println!(
            "{} renewals beside {CONNECTIONS} connections of {kind}: median {median} ms, p99 {p99} ms",
            times.len()
        );
        drop(flood);
        server.until("pool", "waiting", 0).await;
    }
}
