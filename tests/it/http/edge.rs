//! TLS, browsers, and the stated limits.

use reqwest::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::{server::BINARY, tls::Certificates, *};

async fn send(server: &Server, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.address).await.unwrap();
    // The server may refuse before it has read everything.
    let _ = stream.write_all(bytes.as_bytes()).await;
    stream
}

async fn until_closed(mut stream: TcpStream) -> String {
    let mut reply = Vec::new();
    let _ = timeout(PATIENCE, stream.read_to_end(&mut reply)).await.expect("the server closes");
    String::from_utf8(reply).unwrap()
}

#[tokio::test]
async fn https_needs_the_right_ca_and_a_renewed_certificate_takes_effect() {
    let (old, new) = (Certificates::make(), Certificates::make());
    let server = Server::start(&format!("--tls-cert {} --tls-key {}", old.cert, old.key)).await;
    let health = |flags: String| {
        Process::run(leasehold(&format!("health --url https://{} {flags}", server.address)))
    };
    health(format!("--ca {}", old.ca)).await.with(0);
    assert!(health(format!("--ca {}", new.ca)).await.with(69).contains("certificate"));

    std::fs::copy(&new.cert, &old.cert).unwrap();
    std::fs::copy(&new.key, &old.key).unwrap();
    server.process.says("reloaded the certificate").await;
    let mut with_system_roots = leasehold(&format!("acquire --url https://{} job", server.address));
    with_system_roots.env("SSL_CERT_FILE", &new.ca);
    Process::run(with_system_roots).await.with(0);
}

#[tokio::test]
async fn another_sites_page_changes_nothing() {
    let server = Server::start("--allow-host locks.example").await;
    let post = |header, value| {
        Reply::to(server.request(Method::POST, "/v1/locks/job/acquire").header(header, value))
    };
    post("sec-fetch-site", "cross-site").await.is("forbidden");
    post("origin", "https://other.example").await.is("forbidden");
    post("host", "rebound.example:7420").await.is("forbidden").says("--allow-host");
    assert_eq!(server.status("job").await["held"], false);
    post("sec-fetch-site", "same-origin").await.ok();
    for host in ["localhost:7420", "[::1]:7420", "leasehold", "Locks.Example"] {
        post("host", host).await.is("held");
    }
}

#[tokio::test]
async fn waiters_past_the_bound_get_429_while_holders_are_served() {
    let server = Server::start("--max-waiters 2").await;
    let lease = server.take("job", json!({})).await;
    let (first, _second) =
        (server.join("job", json!({})).await, server.join("job", json!({})).await);
    server.acquire("job", json!({"wait_ms": 60_000})).await.is("overloaded").says("--max-waiters");
    server.get("/v1/locks/free?after=0-0&wait_ms=60000").await.is("overloaded");
    server.take("free", json!({"wait_ms": 60_000})).await;
    server.renew(&lease).await.ok();
    server.release(&lease).await.ok();
    first.await.unwrap().ok();
}

#[tokio::test]
async fn connections_past_the_bound_get_429_while_open_ones_are_served() {
    let server = Server::start("--max-waiters 1 --max-connections 4").await;
    let lease = server.take("job", json!({})).await;
    let mut idle = Vec::new();
    for _ in 0..4 {
        idle.push(send(&server, "").await);
    }
    Api::new(&server.url).get("/healthz").await.is("overloaded").says("--max-connections");
    server.renew(&lease).await.ok();
    drop(idle);
    eventually("there is room again", async || {
        Api::new(&server.url).get("/healthz").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn large_and_slow_senders_are_refused_under_a_cap_on_memory() {
    let mut capped = shell(r#"ulimit -d 262144 && exec "$0" "$@""#);
    capped.arg(BINARY);
    let server = Server::launch(Host::local(), capped, "").await;
    let post = |headers: &str| {
        format!(
            "POST /v1/locks/job/acquire HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{headers}\r\n\r\n"
        )
    };
    let megabyte = "x".repeat(1 << 20);
    let cases = [
        (post("content-length: 99999999999"), "too_large"),
        (post("transfer-encoding: chunked") + "100000\r\n" + &megabyte[..20_000], "too_large"),
        (post(&format!("x: {}", &megabyte[..17_000])), "headers_too_large"),
        (post("content-length: 100") + "{", "too_slow"),
        ("POST /v1/locks/job/acq".into(), ""),
    ];
    let mut open = Vec::new();
    for (request, code) in cases.iter().cycle().take(100) {
        open.push((send(&server, request).await, code));
    }
    for _ in 0..400 {
        until_closed(send(&server, &post(&format!("x: {megabyte}"))).await).await;
    }
    for (stream, code) in open {
        let reply = until_closed(stream).await;
        assert!(reply.contains(code) && reply.is_empty() == code.is_empty(), "{code}: {reply}");
    }
    server.take("job", json!({})).await;
}

#[tokio::test]
async fn a_client_that_sends_all_of_a_huge_body_first_still_reads_its_413() {
    let server = Server::start("").await;
    let request = format!(
        "POST /v1/locks/job/acquire HTTP/1.1\r\nhost: x\r\ncontent-length: 4000000\r\n\r\n{}",
        "x".repeat(4_000_000)
    );
    for _ in 0..10 {
        let mut stream = TcpStream::connect(&server.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        assert!(until_closed(stream).await.contains("too_large"));
    }
    let head = Reply::to(server.request(Method::HEAD, "/v1/locks/job")).await;
    assert_eq!(head.headers["cache-control"], "no-store");
}
