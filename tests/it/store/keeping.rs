//! What was reported outlives the server that reported it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};

use crate::support::*;

/// For the cases in which the grace decides, and its length is beside the point.
const GRACE: &str = "--recovery-grace 4s";

/// Fails if any bucket pauses for the grace. While servers are only restoring, which takes as long
/// as the machine needs, a refusal says to come back within 2 s.
async fn grants_at_once(server: &Server) {
    server.ready().await;
    eventually("every bucket is restored", async || {
        let reply = server.get("/v1/locks").await;
        let is_restored = reply.status == 200;
        assert!(is_restored || number(&reply.json["retry_after_ms"]) <= 2_000, "{}", reply.json);
        is_restored
    })
    .await;
    server.take(&token(), json!({})).await;
}

#[tokio::test]
async fn everything_outlives_a_deploy_and_then_a_wipe_with_no_long_pause() {
    let redis = Redis::start("").await;
    let mut fleet: [_; 2] = servers(&redis.url(), "").await;
    let everything = Everything::by(&fleet[0]).await;
    fleet[0].take("short", json!({})).await;
    for server in &mut fleet {
        server.stop().await;
        *server = Server::on_redis(&redis.url(), "").await;
    }
    redis.tell("FLUSHALL");
    grants_at_once(&fleet[0]).await;
    fleet[1].acquire("short", json!({})).await.is("held");
    everything.is_known_to(&fleet[1]).await;
}

#[tokio::test]
async fn everything_outlives_its_server_and_a_wipe_at_the_same_instant() {
    let redis = Redis::start("").await;
    let [mut reporter, other] = servers(&redis.url(), GRACE).await;
    let everything = Everything::by(&reporter).await;
    reporter.destroy();
    redis.tell("FLUSHALL");
    everything.is_known_to(&other).await;
}

#[tokio::test]
async fn everything_outlives_its_server_and_the_primary_while_the_replica_lags() {
    let mut group = Sentinels::start(1).await;
    let [mut reporter, other] = servers(&group.url(), GRACE).await;
    group.nodes[1].is_in_step_with(&group.nodes[0]).await;
    group.nodes[1].lag();
    let everything = Everything::by(&reporter).await;
    reporter.destroy();
    group.nodes[0].process.kill();
    everything.is_known_to(&other).await;
}

#[tokio::test]
async fn everything_outlives_a_power_cut() {
    let mut redis = Redis::start("").await;
    let mut fleet: [_; 2] = servers(&redis.url(), GRACE).await;
    let everything = Everything::by(&fleet[0]).await;
    let deadline = Instant::now() + Duration::from_secs(4);
    fleet[1].take("short", json!({"ttl_ms": 4_000})).await;
    fleet.iter_mut().for_each(|server| server.process.kill());
    redis.restart().await;
    join_all(fleet.iter_mut().map(Server::restart)).await;
    ask_for(&fleet[0], "short").await.ok();
    assert!(Instant::now() > deadline);
    everything.is_known_to(&fleet[1]).await;
}

#[tokio::test]
async fn the_embedded_store_outlives_a_clean_stop_with_no_pause() {
    let mut server = Server::start("").await;
    let (everything, short) =
        (Everything::by(&server).await, server.take("short", json!({})).await);
    server.stop().await;
    server.restart().await;
    grants_at_once(&server).await;
    assert_eq!(server.renew(&short).await.ok()["fence"], short["fence"]);
    everything.is_known_to(&server).await;
}

#[tokio::test]
async fn the_embedded_store_outlives_a_crash_and_waits_only_for_short_leases() {
    let mut server = Server::start("").await;
    let everything = Everything::by(&server).await;
    let deadline = Instant::now() + Duration::from_secs(3);
    let short = server.take("short", json!({"ttl_ms": 3_000})).await;
    server.restart().await;
    let next = ask_for(&server, "short").await.ok();
    assert!(Instant::now() > deadline && number(&next["fence"]) > number(&short["fence"]));

    server.release(&server.take("idle", json!({})).await).await.ok();
    // An idle server takes a few seconds to note on its disk that it has no short leases left.
    pause(5_000).await;
    server.restart().await;
    grants_at_once(&server).await;
    everything.is_known_to(&server).await;
}

#[tokio::test]
async fn a_new_server_alone_on_an_emptied_redis_waits() {
    let mut redis = Redis::start("").await;
    let [old] = servers(&redis.url(), "").await;
    old.take("job", json!({})).await;
    old.process.signal(SIGSTOP);
    // A flush overrules the flag, and this host knows that the store has been used.
    for flags in ["--first-start", ""] {
        if flags.is_empty() {
            redis.restart().await
        } else {
            redis.tell("FLUSHALL")
        }
        let new = Server::start(&format!("--redis-url {} {flags}", redis.url())).await;
        new.process.says("Redis is empty").await;
        new.acquire("job", json!({})).await.is("recovering");
    }
    old.process.signal(SIGCONT);
    answered(async || old.get("/v1/locks/job").await).await.ok();
}

#[tokio::test]
async fn the_lease_of_a_server_that_no_other_ever_saw_is_honoured() {
    let mut redis = Redis::start("").await;
    let [old] = servers(&redis.url(), "--recovery-grace 10s").await;
    old.process.signal(SIGSTOP);
    let [mut unseen] = servers(&redis.url(), "--recovery-grace 10s").await;
    let deadline = Instant::now() + Duration::from_secs(10);
    unseen.take("job", json!({"ttl_ms": 10_000})).await;
    unseen.destroy();
    redis.restart().await;
    old.process.signal(SIGCONT);
    ask_for(&old, "job").await.ok();
    assert!(Instant::now() > deadline);
}

#[tokio::test]
async fn healthy_jobs_are_as_before_after_a_wipe_and_can_become_overdue() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    for (job, due_ms) in [("daily", 3_600_000), ("daily", 3_600_000), ("soon", 4_000)] {
        let run = server.take(job, json!({"once": token(), "due_ms": due_ms})).await;
        server.finish(&run, Some("done")).await.ok();
    }
    let shown = async || (server.job("daily").await, server.get("/v1/locks/daily/runs").await.ok());
    let before = shown().await;
    redis.tell("FLUSHALL");
    assert_eq!(shown().await, before);
    eventually("it is overdue", async || server.job("soon").await["state"] == "overdue").await;
}

#[tokio::test]
async fn endings_beat_a_snapshot_after_a_deploy() {
    let mut redis = Redis::start("").await;
    let [mut old] = servers(&redis.url(), "--recovery-grace 1s").await;
    old.steer("job", "pause", json!({})).await.ok();
    let (lease, run) =
        (old.take("long", long()).await, old.take("run", json!({"once": "x"})).await);
    redis.tell("SAVE");
    old.steer("job", "resume", json!({})).await.ok();
    old.release(&lease).await.ok();
    old.steer("run", "cancel", json!({})).await.ok();
    // By then no server and no log has the endings, so only their absence tells. The server's
    // own entry stays, and so does the note of when the pause ended.
    let has_ending = "return redis.call('ZCARD', 'leasehold:{53}:3:log') > 2";
    let is_logged = || redis.try_call::<bool>(&["EVAL", has_ending, "0"]).unwrap();
    assert!(is_logged());
    eventually("the log has dropped the resume", async || !is_logged()).await;
    let [new] = servers(&redis.url(), "--recovery-grace 1s").await;
    old.stop().await;

    redis.restart().await;
    answered(async || new.acquire("job", json!({"once": "x"})).await).await.ok();
    ask_for(&new, "long").await.ok();
    answered(async || new.renew(&run).await).await.is("lease_lost");
    assert_eq!(new.runs("run", "outcome").await, json!(["cancelled"]));
}

#[tokio::test]
async fn a_snapshot_of_an_earlier_store_is_joined_by_what_the_running_servers_reported() {
    let mut redis = Redis::start("").await;
    let [mut old] = servers(&redis.url(), "--recovery-grace 1s").await;
    let earlier = old.take("earlier", long()).await;
    redis.tell("SAVE");
    old.stop().await;
    // Every copy is lost, so the new servers begin another store.
    redis.tell("FLUSHDB");
    let [first, second] = servers(&redis.url(), "--recovery-grace 1s").await;
    answered(async || first.renew(&earlier).await).await.is("lease_lost");
    let later = Everything::named("later", &first, &second).await;

    redis.restart().await;
    later.is_known_to(&second).await;
    answered(async || first.renew(&earlier).await).await.ok();
}

#[tokio::test]
async fn a_folder_from_before_the_last_recovery_brings_nothing_back() {
    let redis = Redis::start("").await;
    let [mut stale, mut current] = servers(&redis.url(), "").await;
    stale.steer("job", "pause", json!({})).await.ok();
    stale.stop().await;
    current.steer("job", "resume", json!({})).await.ok();
    redis.tell("FLUSHALL");
    grants_at_once(&current).await;
    stale.restart().await;
    redis.has_in_sync_everywhere(2).await;
    current.stop().await;
    redis.tell("FLUSHALL");
    answered(async || stale.acquire("job", json!({"once": "x"})).await).await.ok();
}

#[tokio::test]
async fn stopping_everything_cleanly_and_starting_again_causes_no_long_pause() {
    let mut redis = Redis::start("appendonly yes").await;
    let mut fleet: [_; 2] = servers(&redis.url(), "").await;
    let lease = fleet[0].take("job", json!({})).await;
    join_all(fleet.iter_mut().map(Server::stop)).await;
    redis.restart().await;
    join_all(fleet.iter_mut().map(Server::restart)).await;
    grants_at_once(&fleet[0]).await;
    fleet[1].renew(&lease).await.ok();
}

#[tokio::test]
async fn draining_a_node_with_a_server_and_the_primary_causes_no_long_pause() {
    let mut group = Sentinels::start(1).await;
    let [mut drained, other] = servers(&group.url(), "").await;
    drained.take("job", json!({})).await;
    group.nodes[0].process.kill();
    drained.stop().await;
    grants_at_once(&other).await;
    other.acquire("job", json!({})).await.is("held");
}

async fn listed_by(server: &Server) -> Vec<Value> {
    let listed = server.get("/v1/servers").await.ok()["servers"].take();
    listed.as_array().unwrap().iter().map(|server| server["id"].clone()).collect()
}

/// The grace outlasts the test, so no process leaves the list by being struck off.
#[tokio::test]
async fn a_server_that_keeps_crashing_has_one_name() {
    let redis = Redis::start("").await;
    let [steady, mut crashing] = servers(&redis.url(), "--recovery-grace 10m").await;
    let before = listed_by(&steady).await;
    for _ in 0..3 {
        crashing.restart().await;
        crashing.ready().await;
        // Until the old process is silent or out of sync, it could be a clone, and is listed too.
        eventually("it is listed once, by its old name", async || {
            listed_by(&steady).await == before
        })
        .await;
    }
}

#[tokio::test]
async fn a_dead_server_is_struck_off() {
    let redis = Redis::start("").await;
    let [steady, mut dead] = servers(&redis.url(), "--recovery-grace 2s").await;
    assert_eq!(listed_by(&steady).await.len(), 2);
    dead.process.kill();
    eventually("it is struck off", async || listed_by(&steady).await.len() == 1).await;
}

#[tokio::test]
async fn the_work_of_a_heartbeat_does_not_grow_with_the_servers() {
    let redis = Redis::start("").await;
    let _fleet: [_; 6] = servers(&redis.url(), "").await;
    let counts = || ["mget", "set", "get"].map(|command| redis.calls(command));
    let is_cheap = async || {
        let before = counts();
        eventually("each has sent a few", async || counts()[0] > before[0] + 6 * 128 * 4).await;
        let [heartbeats, writes, reads] = [0, 1, 2].map(|at| counts()[at] - before[at]);
        // The list is not read, and one heartbeat a second writes more than its own entry.
        reads == 0 && writes < heartbeats
    };
    // Servers read the list for as long as any is joining a bucket.
    eventually("heartbeats are cheap", is_cheap).await;
}

#[tokio::test]
async fn one_server_too_many_is_refused() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    let fill = "for _, key in ipairs(redis.call('KEYS', '*:heartbeats')) do
        for n = 1, 127 do redis.call('ZADD', key, '4102444800000', n) end end";
    redis.try_call::<()>(&["EVAL", fill, "0"]).unwrap();
    let serve = leasehold(&format!("serve --listen 127.0.0.1:0 --redis-url {}", redis.url()));
    Process::run(serve).await.complains(1, "128 servers");
    server.take("job", json!({})).await;
}

#[tokio::test]
async fn a_full_copy_refuses_what_would_add_to_it_and_drops_nothing() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "--max-remembered 2").await;
    let leases = [server.take("a", long()).await, server.take("b", long()).await];
    let short = server.take("short", json!({})).await;
    let refusals = [
        server.acquire("c", long()).await,
        server.acquire("c", json!({"once": "x"})).await,
        server.steer("c", "pause", json!({})).await,
        server.post("short", "renew", json!({"token": short["token"], "ttl_ms": 600_000})).await,
    ];
    refusals.iter().for_each(|reply| _ = reply.is("overloaded").says("--max-remembered"));
    assert!(Process::run(server.cli("health")).await.with(0).contains("--max-remembered"));
    redis.tell("FLUSHALL");
    for lease in &leases {
        server.renew(lease).await.ok();
    }
    server.release(&leases[0]).await.ok();
    server.take("c", long()).await;
}

#[tokio::test]
async fn runs_count_towards_what_is_remembered() {
    let server = Server::start("--max-remembered 20").await;
    for n in 0.. {
        let reply = server.acquire(&format!("job-{n}"), json!({"remember_ms": 600_000})).await;
        if reply.status != 200 {
            reply.is("overloaded").says("--max-remembered");
            break;
        }
        server.release(&reply.json).await.ok();
        assert!(n < 20);
    }
}
