//! Redis's clock steps.

use std::time::{Duration, Instant};

use crate::support::*;

const HOUR_MS: i64 = 3_600_000;

/// A step must be longer than a round trip to be seen, so the simulation, which sets the length of
/// those, has the small steps.
#[tokio::test]
async fn a_step_forward_ends_no_lease_early() {
    let step = async |ms: i64| {
        let redis = Redis::with_own_clock().await;
        let [first, second] = servers(&redis.url(), "").await;
        let deadline = Instant::now() + Duration::from_secs(3);
        let lease = first.take("job", json!({"ttl_ms": 3_000})).await;
        redis.clock().step(ms);
        let next = answered(async || second.acquire("job", json!({"wait_ms": 20_000})).await).await;
        assert!(Instant::now() > deadline, "{ms}: {:?} early", deadline - Instant::now());
        assert!(number(&next.ok()["fence"]) > number(&lease["fence"]));
    };
    futures_util::future::join_all([1_500, 31_000].map(step)).await;
}

#[tokio::test]
async fn two_days_forward_and_back_again_drop_nothing() {
    let redis = Redis::with_own_clock().await;
    let [first, second] = servers(&redis.url(), "").await;
    let things = [
        Everything::named("a", &first, &first).await,
        Everything::named("b", &first, &second).await,
    ];
    for (everything, ms) in things.iter().zip([48 * HOUR_MS, -48 * HOUR_MS]) {
        redis.clock().step(ms);
        everything.is_known_to(&second).await;
    }
    // Times are shown by Redis's clock, whatever it has done.
    let shown: jiff::Timestamp =
        second.take("shown", json!({})).await["expires_at"].as_str().unwrap().parse().unwrap();
    assert!(shown.duration_since(jiff::Timestamp::now()).as_secs().abs() < 60);
}

#[tokio::test]
async fn a_step_back_lengthens_no_lease_and_lowers_no_fence() {
    let redis = Redis::with_own_clock().await;
    let [server] = servers(&redis.url(), "").await;
    let lease = server.take("job", json!({"ttl_ms": 1_000})).await;
    redis.clock().step(-HOUR_MS);
    let next = server.take("job", json!({"wait_ms": 30_000})).await;
    assert!(number(&next["fence"]) > number(&lease["fence"]));
    assert_eq!(server.metric("leasehold_recovery_pauses_total").await, 0.0);
}

#[tokio::test]
async fn a_step_back_lengthens_no_pause() {
    let redis = Redis::with_own_clock().await;
    let [survivor, mut doomed] = servers(&redis.url(), "--recovery-grace 5s").await;
    doomed.process.kill();
    redis.tell("FLUSHALL");
    survivor.process.says("the recovery awaits").await;
    redis.clock().step(-HOUR_MS);
    ask_for(&survivor, "job").await.ok();
}

#[tokio::test]
async fn a_pause_keeps_its_length_for_a_new_server_that_comes_after_a_step() {
    futures_util::future::join_all([HOUR_MS, -HOUR_MS].map(step_between_two_new_servers)).await;
}

async fn step_between_two_new_servers(ms: i64) {
    let redis = Redis::with_own_clock().await;
    let [mut doomed] = servers(&redis.url(), "--recovery-grace 8s").await;
    let deadline = Instant::now() + Duration::from_secs(8);
    doomed.take("job", json!({"ttl_ms": 8_000})).await;
    doomed.process.kill();
    redis.tell("FLUSHALL");
    let flags = format!("--redis-url {} --recovery-grace 8s", redis.url());
    let mut began_the_pause = Server::start(&flags).await;
    assert_eq!(began_the_pause.acquire("job", json!({})).await.status, 503);
    began_the_pause.process.kill();
    redis.clock().step(ms);
    let new = Server::start(&flags).await;
    ask_for(&new, "job").await.ok();
    assert!(Instant::now() > deadline);
}

#[tokio::test]
async fn a_fence_rises_after_the_clock_is_set_right_a_deploy_and_a_wipe() {
    let redis = Redis::start(&format!("{}{HOUR_MS}", redis::OWN_CLOCK)).await;
    let [mut old] = servers(&redis.url(), "").await;
    let lease = old.take("job", json!({})).await;
    old.release(&lease).await.ok();
    redis.clock().step(-HOUR_MS);
    let [new] = servers(&redis.url(), "").await;
    old.stop().await;
    redis.tell("FLUSHALL");
    assert!(number(&ask_for(&new, "job").await.ok()["fence"]) > number(&lease["fence"]));
}
