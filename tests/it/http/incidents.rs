//! What the log, the webhook and the command line say while something is wrong.

use crate::support::{receiver::Receiver, *};

#[tokio::test]
async fn an_outage_of_redis_gives_one_notice_a_few_lines_and_the_cause() {
    let (mut redis, receiver) = (Redis::start("").await, Receiver::start().await);
    let server = Server::on_redis(&redis.url(), &format!("--notify-url {}", receiver.url)).await;
    assert!(!server.log().contains("WARN"), "{}", server.log());
    redis.process.kill();
    let (lines_before, mut requests) = (server.log().lines().count(), 0);
    while receiver.messages().is_empty() {
        server.acquire("job", json!({})).await.is("unavailable");
        requests += 1;
        assert!(requests < 3_000, "no notice has come");
        pause(20).await;
    }
    let health = Process::run(server.cli("health")).await;
    assert!(
        health.with(69).contains(&redis.address()) && !health.stderr.contains("leasehold serve")
    );
    assert!(server.log().lines().count() <= lines_before + 8, "{}", server.log());

    redis.restart().await;
    receiver.message(1).await;
    let [down, recovered] = &receiver.messages()[..] else { panic!("there are more than two") };
    assert_eq!([&down.body["type"], &recovered.body["type"]], ["store.down", "store.recovered"]);
    assert!(down.text.contains(&redis.address()), "{}", down.text);
}

#[tokio::test]
async fn a_recovery_that_needs_an_operator_is_told_of() {
    let (mut redis, receiver) = (Redis::start("").await, Receiver::start().await);
    let [mut stale, mut current] =
        servers(&redis.url(), &format!("--notify-url {}", receiver.url)).await;
    stale.stop().await;
    current.take("job", long()).await;
    current.stop().await;
    redis.restart().await;
    stale.restart().await;
    let waiting = receiver.message(0).await;
    assert!(waiting.body["type"] == "recovery.waiting" && waiting.text.contains("recover --force"));
    current.restart().await;
    assert_eq!(receiver.message(1).await.body["type"], "store.recovered");
}

#[tokio::test]
async fn the_embedded_store_starts_with_no_warning_and_after_a_crash_blames_no_redis() {
    let mut server = Server::start("").await;
    server.take("job", json!({})).await;
    assert!(!server.log().contains("WARN"), "{}", server.log());
    server.restart().await;
    let refused = server.acquire("job", json!({})).await;
    refused.is("recovering").says("The server has restarted").says("in about");
    let health = Process::run(server.cli("health")).await.with(0).to_owned();
    assert!(health.contains("ready (embedded)") && health.contains("has restarted"), "{health}");
    assert!(![refused.text, health, server.log()].iter().any(|said| said.contains("Redis")));
    assert_eq!(Server::start("--memory").await.get("/readyz").await.ok()["store"], "memory");
}

#[tokio::test]
async fn a_flood_of_wrong_keys_gives_a_bounded_number_of_lines() {
    let server = Server::start("--admin-key sesame").await;
    for _ in 0..200 {
        server.with_key("wrong").get("/v1/locks").await.is("unauthenticated");
    }
    assert!((20..25).contains(&server.log().matches("does not know that key").count()));
}
