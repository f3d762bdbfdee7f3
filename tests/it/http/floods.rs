//! Crowds of connections against a server with 1 GB of address space.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{server::BINARY, *};

async fn capped(redis: &Redis) -> Server {
    rlimit::increase_nofile_limit(16_384).unwrap();
    let mut command = Host::local().command("prlimit");
    command.args(["--as=1000000000", BINARY]);
    let server =
        Server::launch(Host::local(), command, &format!("--redis-url {}", redis.url())).await;
    server.ready().await;
    server
}

/// Sends it on so many connections, and returns the statuses of the replies.
async fn flood(server: &Server, count: usize, request: &str) -> BTreeSet<String> {
    let mut streams = Vec::new();
    for _ in 0..count {
        streams.push(TcpStream::connect(&server.address).await.unwrap());
        if streams.len() % 1_000 == 0 {
            server.get("/healthz").await;
        }
    }
    let exchange = async |stream: &mut TcpStream| {
        let mut start = [0; 12];
        stream.write_all(request.as_bytes()).await.unwrap();
        let _ = stream.read_exact(&mut start).await;
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    join_all(streams.iter_mut().map(exchange)).await.into_iter().collect()
}

#[tokio::test]
async fn the_excess_gets_429_and_holders_go_on() {
    let redis = Redis::start("").await;
    let server = capped(&redis).await;
    let lease = server.take("held", json!({"ttl_ms": 600_000})).await;
    let take = async |client: usize| {
        for n in 0..100 {
            let (name, limit) = if client == 0 {
                ("pool".into(), Some(100))
            } else {
                (format!("{client}-{n}"), None)
            };
            server.take(&name, json!({"ttl_ms": 600_000, "limit": limit})).await;
        }
    };
    join_all((0..20).map(take)).await;
    let post = |headers: &str, length: usize, body: &str| {
        format!(
            "POST /v1/locks/pool/acquire HTTP/1.1\r\nhost: x\r\n{headers}content-length: {length}\r\n\r\n{body}"
        )
    };
    let floods = [
        (400, "GET /v1/locks?limit=1000 HTTP/1.1\r\nhost: x\r\n\r\n".into(), "200"),
        (4_000, post("", 9, "limit=100"), "409"),
        (
            4_000,
            post(&format!("x: {}\r\n", "x".repeat(15_000)), 16_000, &" ".repeat(15_900)),
            "408",
        ),
    ];
    for (count, request, usual) in floods {
        let renew_all_along = async {
            loop {
                // How quickly is for the benchmark to say.
                assert!([200, 503].contains(&server.renew(&lease).await.status));
                pause(50).await;
            }
        };
        let statuses = tokio::select! { statuses = flood(&server, count, &request) => statuses, never = renew_all_along => never };
        assert!(
            statuses.contains("429")
                && statuses.iter().all(|status| ["429", "503", usual].contains(&&**status)),
            "{statuses:?}"
        );
        server.ready().await;
        server.renew(&lease).await.ok();
    }
}
