//! Redis's clock steps, and a server's stands still.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use tempfile::TempDir;

use crate::support::{clock::Clock, server::BINARY, *};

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
    assert_eq!(first.metric("leasehold_recovery_pauses_total").await, 0.0);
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
async fn a_step_back_together_with_a_wipe_lengthens_no_lease() {
    let redis = Redis::with_own_clock().await;
    let [server] = servers(&redis.url(), "--recovery-grace 2s").await;
    server.take("job", json!({"ttl_ms": 5_000})).await;
    server.process.signal(SIGSTOP);
    redis.clock().step(-HOUR_MS);
    redis.tell("FLUSHALL");
    server.process.signal(SIGCONT);
    answered(async || server.acquire("job", json!({"wait_ms": 30_000})).await).await.ok();
}

#[tokio::test]
async fn a_step_back_lengthens_no_pause() {
    let redis = Redis::with_own_clock().await;
    let [survivor, mut doomed] = servers(&redis.url(), "--recovery-grace 5s").await;
    doomed.process.kill();
    redis.tell("FLUSHALL");
    survivor.process.says("The recovery awaits").await;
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

/// A merge keeps the version with the higher position.
#[tokio::test]
async fn a_renewal_is_logged_above_its_grant_after_the_clock_is_set_right_and_a_wipe() {
    let redis = Redis::start(&format!("{}{HOUR_MS}", redis::OWN_CLOCK)).await;
    let [server] = servers(&redis.url(), "").await;
    let position = || {
        let find = "for _, log in ipairs(redis.call('KEYS', '*:log')) do
            local score = redis.call('ZSCAN', log, 0, 'MATCH', '*deploy*')[2][2]
            if score then return tonumber(score) end end";
        redis.try_call::<u64>(&["EVAL", find, "0"]).unwrap()
    };
    let lease = server.take("deploy", json!({"ttl_ms": 600_000})).await;
    let granted_at = position();
    redis.clock().step(-HOUR_MS);
    redis.tell("FLUSHALL");
    eventually("it is renewed", async || server.renew(&lease).await.status == 200).await;
    assert!(position() > granted_at);
}

#[tokio::test]
async fn a_lease_that_ran_out_while_its_server_was_frozen_stays_ended_after_a_wipe() {
    let redis = Redis::start("").await;
    let [frozen, other] = servers(&redis.url(), "").await;
    let first = frozen.take("job", json!({"ttl_ms": 8_000})).await;
    frozen.process.signal(SIGSTOP);
    // A server that starts sets the store's clock, so the frozen one wakes to a different clock.
    let _new = Server::on_redis(&redis.url(), "").await;
    other.release(&other.take("job", json!({"wait_ms": 30_000})).await).await.ok();
    redis.tell("FLUSHALL");
    frozen.process.signal(SIGCONT);
    answered(async || other.renew(&first).await).await.is("lease_lost");
}

/// A server whose machine has clocks of its own.
async fn on_its_own_machine(flags: &str) -> (Server, Clock, TempDir) {
    let (mut command, folder) = (Host::local().command(BINARY), TempDir::new().unwrap());
    let clock = Clock::for_command(&mut command, folder.path(), 0);
    let server = Server::launch(Host::local(), command, flags).await;
    server.ready().await;
    (server, clock, folder)
}

#[tokio::test]
async fn a_lock_that_a_server_grants_as_it_wakes_from_a_suspend_is_held_at_another() {
    let redis = Redis::start("").await;
    let [other] = servers(&redis.url(), "").await;
    let (sleeper, clock, _folder) =
        on_its_own_machine(&format!("--redis-url {}", redis.url())).await;
    clock.suspend(&sleeper.process, pause(35_000)).await;
    answered(async || sleeper.acquire("job", json!({})).await).await.ok();
    other.acquire("job", json!({})).await.is("held");
}

#[tokio::test]
async fn a_server_that_wakes_from_a_suspend_renews_for_as_long_as_it_says() {
    let redis = Redis::start("").await;
    let [other] = servers(&redis.url(), "").await;
    let (sleeper, clock, _folder) =
        on_its_own_machine(&format!("--redis-url {}", redis.url())).await;
    let lease = other.take("job", json!({"ttl_ms": 24_000})).await;
    clock.suspend(&sleeper.process, pause(20_000)).await;
    let (sent, renewal) = (Instant::now(), json!({"token": lease["token"], "ttl_ms": 5_000}));
    let renewed = answered(async || sleeper.post("job", "renew", renewal.clone()).await).await.ok();
    let ttl_ms = number(&renewed["ttl_ms"]);
    assert!((5_000..8_000).contains(&ttl_ms), "{ttl_ms}");
    other.take("job", json!({"wait_ms": 30_000})).await;
    assert!(sent.elapsed() > Duration::from_millis(ttl_ms));
}

#[tokio::test]
async fn the_embedded_store_keeps_a_lease_when_it_restarts_with_its_clock_two_hours_off() {
    for ms in [2 * HOUR_MS, -2 * HOUR_MS] {
        let (mut server, clock, _folder) = on_its_own_machine("").await;
        server.take("hour", json!({"ttl_ms": HOUR_MS})).await;
        server.process.kill();
        clock.step(ms);
        server.restart().await;
        let left = number(&ask_for(&server, "hour").await.is("held").json["retry_after_ms"]);
        assert!(left.abs_diff(HOUR_MS as u64) < 60_000, "{left}");
    }
}

#[tokio::test]
async fn fences_rise_when_a_backup_from_before_five_crashes_is_restored() {
    let mut server = Server::start("").await;
    let mut fences = vec![number(&ask_for(&server, "first").await.ok()["fence"])];
    server.stop().await;
    let file = server.folder().join("copy.redb");
    let backup = std::fs::read(&file).unwrap();
    for round in 0..7 {
        server.process.kill();
        if round == 6 {
            std::fs::write(&file, &backup).unwrap();
        }
        server.restart().await;
        let lease = ask_for(&server, "job").await.ok();
        fences.push(number(&lease["fence"]));
        server.release(&lease).await.ok();
    }
    assert!(fences.is_sorted_by(|earlier, later| earlier < later), "{fences:?}");
}

#[tokio::test]
async fn time_in_which_no_server_runs_counts_against_nothing_but_a_due_time() {
    let redis = Redis::start("").await;
    let [mut server] = servers(&redis.url(), "").await;
    server.take("lease", json!({"ttl_ms": 5_000})).await;
    server.steer("paused", "pause", json!({"for_ms": 5_000})).await.ok();
    let run = server.take("job", json!({"once": "x", "remember_ms": 5_000})).await;
    server.finish(&run, Some("done")).await.ok();
    let run = server.take("due", json!({"once": "x", "remember_ms": 5_000, "due_ms": 5_000})).await;
    server.finish(&run, Some("done")).await.ok();
    server.stop().await;
    pause(6_000).await;
    server.restart().await;
    ask_for(&server, "lease").await.is("held");
    ask_for(&server, "paused").await.is("paused");
    server.acquire("job", json!({"once": "x"})).await.is("already_done");
    assert_eq!(server.get("/v1/jobs?state=overdue").await.ok()["jobs"][0]["name"], "due");
    // When a pause ended is kept for weeks, as a mark of its name.
    let is_that = |key: &String| key.ends_with(":paused") || key.ends_with(":ends");
    eventually("the rest is swept", async || redis.leftovers().iter().all(is_that)).await;
}

#[tokio::test]
async fn the_times_that_users_read_stay_as_they_were_and_a_step_makes_no_job_overdue() {
    let redis = Redis::with_own_clock().await;
    let [server] = servers(&redis.url(), "").await;
    let run = server.take("job", json!({"once": "x", "due_ms": HOUR_MS})).await;
    server.finish(&run, Some("done")).await.ok();
    server.take("held", long()).await;
    server.steer("paused", "pause", json!({})).await.ok();
    let shown = async || {
        let (job, mark) = (server.job("job").await, server.get("/v1/locks/job/once/x").await.ok());
        let times = [
            job["due_at"].clone(),
            job["last_done_at"].clone(),
            job["last_run"]["started_at"].clone(),
            job["last_run"]["finished_at"].clone(),
            mark["finished_at"].clone(),
            server.status("held").await["holders"][0]["acquired_at"].take(),
            server.job("paused").await["pause"]["paused_at"].take(),
        ];
        assert!(times.iter().all(Value::is_string), "{times:?}");
        times
    };
    let before = shown().await;
    for ms in [48 * HOUR_MS, -96 * HOUR_MS] {
        redis.clock().step(ms);
        assert_eq!(shown().await, before);
        assert_eq!(server.get("/v1/jobs?state=ok").await.ok()["jobs"][0]["name"], "job");
    }
}

#[tokio::test]
async fn a_wipe_moves_no_end_earlier_though_a_new_server_sets_the_clock() {
    let redis = Redis::with_own_clock().await;
    let [old] = servers(&redis.url(), "").await;
    let everything = Everything::by(&old).await;
    old.take("short", json!({})).await;
    redis.clock().step(48 * HOUR_MS);
    old.status("short").await;
    old.process.signal(SIGSTOP);
    redis.tell("FLUSHALL");
    let new = Server::start(&format!("--redis-url {}", redis.url())).await;
    new.acquire("short", json!({})).await.is("recovering");
    old.process.signal(SIGCONT);
    let left = number(&ask_for(&new, "short").await.is("held").json["retry_after_ms"]);
    assert!(left < 40_000, "{left}");
    everything.is_known_to(&new).await;
}
