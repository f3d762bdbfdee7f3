//! A recovery that cannot show that it has everything waits, and says for whom.

use futures_util::future::join_all;

use crate::support::*;

/// The stale server has stopped before the other reported anything. Redis is empty, and only the
/// stale one runs.
async fn with_the_only_copy_away(flags: &str) -> (Redis, Server, Server, Everything) {
    let mut redis = Redis::start("").await;
    let [mut stale, mut current] = servers(&redis.url(), flags).await;
    stale.stop().await;
    let everything = Everything::by(&current).await;
    current.stop().await;
    redis.restart().await;
    stale.restart().await;
    (redis, stale, current, everything)
}

async fn needs_an_operator(server: &Server) -> Value {
    let is_so = async || server.get("/v1/recovery").await.json["needs_operator"] == true;
    eventually("it needs an operator", is_so).await;
    server.get("/v1/recovery").await.ok()
}

#[tokio::test]
async fn a_server_that_may_have_the_only_copy_is_awaited_past_the_grace_and_is_named() {
    let (_redis, stale, mut current, everything) = with_the_only_copy_away("").await;
    let recovery = needs_an_operator(&stale).await;
    let [missing] = &recovery["missing"].as_array().unwrap()[..] else { panic!("{recovery}") };
    let [id, host, seen] = ["id", "host", "last_seen_at"].map(|it| missing[it].as_str().unwrap());
    pause(35_000).await;

    let told = [
        stale.acquire("all-alone", long()).await.is("recovering").json["detail"].to_string(),
        stale.log(),
        Process::run(stale.cli("health")).await.stdout,
        Process::run(stale.cli("recover")).await.with(0).into(),
    ];
    for text in told {
        let parts = [id, host, &seen[..16], "leasehold recover --force"];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    }
    assert_eq!(stale.metric("leasehold_recovery_needs_operator").await, 1.0);

    current.restart().await;
    everything.is_known_to(&stale).await;
    let over = json!({"paused": false, "missing": [], "needs_operator": false});
    assert_eq!(stale.get("/v1/recovery").await.ok(), over);
}

#[tokio::test]
async fn after_an_operator_gives_up_a_late_folder_is_merged_and_its_conflicts_are_logged() {
    let (_redis, stale, mut late, _) = with_the_only_copy_away("--recovery-grace 2s").await;
    needs_an_operator(&stale).await;
    assert!(Process::run(stale.cli("recover --force")).await.with(0).contains("Gave up on"));
    let second = ask_for(&stale, "all-alone").await.ok();

    late.restart().await;
    late.process.says("conflict").await;
    late.ready().await;
    assert_eq!(late.metric("leasehold_recovery_conflicts_total").await, 1.0);
    late.renew(&second).await.ok();
    stale.acquire("all-shared", json!({})).await.is("held");
    stale.acquire("all-job", json!({"once": "done"})).await.is("already_done");
}

#[tokio::test]
async fn a_flag_gives_up_by_itself() {
    let flags = "--recovery-grace 1s --force-recovery-after 8s";
    let (_redis, stale, ..) = with_the_only_copy_away(flags).await;
    needs_an_operator(&stale).await;
    ask_for(&stale, "all-alone").await.ok();
}

#[tokio::test]
async fn forcing_does_not_cut_a_short_lease_short_and_does_nothing_outside_a_pause() {
    let redis = Redis::start("").await;
    let [server, mut doomed] = servers(&redis.url(), "--recovery-grace 6s").await;
    assert_eq!(server.call("/v1/recovery/force", json!({})).await.ok()["paused"], false);
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(6);
    doomed.take("short", json!({"ttl_ms": 6_000})).await;
    doomed.destroy();
    redis.tell("FLUSHALL");
    answered(async || server.call("/v1/recovery/force", json!({})).await).await.ok();
    ask_for(&server, "short").await.ok();
    assert!(std::time::Instant::now() > deadline);
}

#[tokio::test]
async fn a_stale_folder_that_comes_first_reports_nothing_that_may_have_ended() {
    let mut redis = Redis::start("").await;
    let [mut stale, mut current] = servers(&redis.url(), "").await;
    stale.finish(&stale.take("job", json!({"once": "x"})).await, Some("done")).await.ok();
    stale.stop().await;
    current.delete("/v1/locks/job/once/x").await;
    current.stop().await;
    redis.restart().await;
    stale.restart().await;
    needs_an_operator(&stale).await;
    stale.acquire("job", json!({"once": "x"})).await.is("recovering");
    assert_eq!(stale.get("/v1/locks/job/once/x").await.status, 503);
    current.restart().await;
    answered(async || stale.acquire("job", json!({"once": "x"})).await).await.ok();
}

#[tokio::test]
async fn one_server_is_enough_after_a_power_cut_if_redis_has_its_append_only_file() {
    let mut redis = Redis::start("appendonly yes\nappendfsync always").await;
    let mut fleet: [_; 3] = servers(&redis.url(), "--recovery-grace 8s").await;
    let everything = Everything::by(&fleet[0]).await;
    fleet.iter_mut().for_each(|server| server.process.kill());
    redis.restart().await;
    // A second cut comes in the pause, and another server returns from that one.
    fleet[0].restart().await;
    fleet[0].process.says("The recovery awaits").await;
    fleet[0].process.kill();
    redis.restart().await;
    fleet[2].restart().await;
    everything.is_known_to(&fleet[2]).await;
}

#[tokio::test]
async fn servers_that_were_scaled_away_are_not_awaited() {
    let mut redis = Redis::start("").await;
    let [mut kept, mut others @ ..]: [_; 3] = servers(&redis.url(), "--recovery-grace 3s").await;
    let everything = Everything::by(&others[0]).await;
    join_all(others.iter_mut().map(Server::stop)).await;
    kept.stop().await;
    redis.restart().await;
    kept.restart().await;
    everything.is_known_to(&kept).await;
}

#[tokio::test]
async fn a_server_that_keeps_crashing_prolongs_no_pause() {
    let redis = Redis::start("").await;
    let [steady, mut crashing] = servers(&redis.url(), "").await;
    let everything = Everything::by(&steady).await;
    let crash_loop = async {
        for round in 0.. {
            crashing.restart().await;
            pause(2_500).await;
            if round == 1 {
                redis.tell("FLUSHALL");
            }
        }
    };
    let recovers = async {
        steady.process.says("New grants wait").await;
        // It gives up before a second grace has passed.
        everything.is_known_to(&steady).await;
    };
    tokio::select! { () = crash_loop => {}, () = recovers => {} }
    assert_eq!(steady.metric("leasehold_recovery_pauses_total").await, 1.0);
}
