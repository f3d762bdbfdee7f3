//! Redis loses writes.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use crate::support::*;

const GRACE: &str = "--recovery-grace 6s";

#[tokio::test]
async fn a_request_waits_for_the_roll_call_and_the_log_tells_of_it() {
    let redis = Redis::start("").await;
    let [first, second] = servers(&redis.url(), "").await;
    let lease = first.take("job", long()).await;
    redis.tell("FLUSHALL");
    second.take("other", json!({})).await;
    second.renew(&lease).await.ok();
    first.process.says("grants resumed").await;
    assert!(first.log().contains("wiped or replaced. New grants wait"));
    assert_eq!(first.metric("leasehold_recovery_pauses_total").await, 1.0);
    let restored =
        [&first, &second].map(|it| it.metric("leasehold_put_back_total{kind=\"lease\"}"));
    assert_eq!(join_all(restored).await.iter().sum::<f64>(), 1.0);
}

#[tokio::test]
async fn what_is_restored_is_listed_and_expires_when_it_would_have() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    join_all((0..200).map(async |n| {
        server.take(&format!("lock-{n}"), json!({"ttl_ms": 600_000, "note": "kept"})).await;
        let run = server.take("job", json!({"once": n.to_string(), "wait_ms": 60_000})).await;
        server.finish(&run, Some("done")).await.ok();
    }))
    .await;
    let listed = async || -> Vec<_> {
        let locks = server.get("/v1/locks?limit=1000").await.ok()["locks"].take();
        let holders = locks.as_array().unwrap().iter().map(|lock| &lock["holders"][0]);
        holders
            .map(|holder| {
                (number(&holder["fence"]), holder["note"].clone(), holder["expires_at"].clone())
            })
            .collect()
    };
    let mark = async || server.get("/v1/locks/job/once/0").await.ok();
    let before = (listed().await, mark().await);
    assert_eq!(before.0.len(), 200);
    redis.tell("FLUSHALL");
    server.process.says("leases=200 done_marks=200").await;
    assert_eq!((listed().await, mark().await), before);
    assert_eq!(redis.beyond_the_sweep(), [""; 0]);
}

#[tokio::test]
async fn a_dead_server_is_awaited_for_the_grace_and_the_others_still_restore() {
    let redis = Redis::start("").await;
    let [survivor, mut doomed] = servers(&redis.url(), "--recovery-grace 10s").await;
    let listed = survivor.get("/v1/servers").await.ok();
    assert_eq!(listed["servers"].as_array().unwrap().len(), 2);
    assert_eq!(listed["servers"][0]["version"], env!("CARGO_PKG_VERSION"));
    let lease = survivor.take("kept", long()).await;
    let deadline = Instant::now() + Duration::from_secs(10);
    let forgotten = doomed.take("forgotten", json!({"ttl_ms": 10_000})).await;
    doomed.process.kill();
    redis.tell("FLUSHALL");

    survivor.process.says("The recovery awaits").await;
    assert_eq!(survivor.acquire("other", json!({})).await.is("recovering").json["awaited"], 1);
    assert_eq!(survivor.metric("leasehold_recovery_awaited").await, 1.0);
    assert_eq!(survivor.renew(&lease).await.ok()["fence"], lease["fence"]);
    survivor.renew(&forgotten).await.is("unavailable");
    let next = survivor.take("forgotten", json!({"wait_ms": 60_000})).await;
    assert!(Instant::now() > deadline && number(&next["fence"]) > number(&forgotten["fence"]));
    ask_for(&survivor, "kept").await.is("held");
}

#[tokio::test]
async fn with_no_grace_nobody_is_awaited() {
    let redis = Redis::start("").await;
    let [prompt, frozen] = servers(&redis.url(), "--recovery-grace 0").await;
    frozen.take("job", long()).await;
    // With no grace, a server need not know of the other before it reports.
    eventually("it is copied", async || prompt.metric("leasehold_remembered").await > 0.0).await;
    frozen.process.signal(Signal::SIGSTOP);
    redis.tell("FLUSHALL");
    prompt.take("other", json!({})).await;
    prompt.acquire("job", json!({})).await.is("held");
}

#[tokio::test]
async fn min_pause_holds_grants_back_though_everyone_has_come() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "--min-pause 7s").await;
    let wiped = Instant::now();
    redis.tell("FLUSHALL");
    assert_eq!(server.acquire("job", json!({})).await.is("recovering").json["awaited"], 0);
    ask_for(&server, "job").await.ok();
    assert!(wiped.elapsed() > Duration::from_secs(7));
}

#[tokio::test]
async fn a_restore_that_no_running_server_remembers_pauses_for_the_grace() {
    let mut redis = Redis::start("").await;
    let [mut server] = servers(&redis.url(), GRACE).await;
    redis.tell("SAVE");
    let deadline = Instant::now() + Duration::from_secs(6);
    let lease = server.take("job", json!({"ttl_ms": 6_000})).await;
    server.process.kill();
    redis.restart().await;
    server.restart().await;
    let next = ask_for(&server, "job").await.ok();
    assert!(Instant::now() > deadline && number(&next["fence"]) > number(&lease["fence"]));
}

#[tokio::test]
async fn a_new_server_does_not_take_an_emptied_redis_for_a_first_start() {
    let mut redis = Redis::start("").await;
    let [old] = servers(&redis.url(), "").await;
    let lease = old.take("job", long()).await;
    redis.process.kill();
    let new = Server::start(&format!("--redis-url {}", redis.url())).await;
    redis.restart().await;
    ask_for(&new, "job").await.is("held");
    new.renew(&lease).await.ok();
}

#[tokio::test]
async fn every_server_follows_an_address_that_moves_and_takes_its_leases_along() {
    let (first, second) = (Redis::start("").await, Redis::start("").await);
    let address = Proxy::to(&first.address()).await;
    let url = format!("redis://{}", address.address);
    let [old] = servers(&url, "").await;
    let lease = old.take("job", long()).await;
    address.set(|rules| rules.upstream = second.address());
    let new = Server::on_redis(&url, "").await;
    ask_for(&new, "job").await.is("held");
    old.process.says("now leads to another Redis").await;
    new.release(&lease).await.ok();
    old.take("job", json!({})).await;
}

#[tokio::test]
async fn retries_through_a_failover_never_take_back_a_confirmed_lease() {
    let group = Sentinels::start(1).await;
    let [server] = servers(&group.url(), "--min-replicas 1").await;
    let terms = json!({"token": token(), "ttl_ms": 600_000});
    let lease = server.take("job", terms.clone()).await;
    group.sentinels[0].tell("SENTINEL FAILOVER main");
    let holds_on_the_new_primary = async || {
        let has_moved = group.primary() == Some(1) && !group.nodes[0].is_primary();
        let reply = server.acquire("job", terms.clone()).await;
        assert!(reply.status == 503 || reply.json["fence"] == lease["fence"], "{reply:?}");
        has_moved && reply.status == 200
    };
    eventually("the failover is over", holds_on_the_new_primary).await;
}

#[tokio::test]
async fn a_short_lease_is_not_granted_by_a_server_that_still_trusts_the_old_primary() {
    let group = Sentinels::start(1).await;
    let proxies =
        join_all(group.sentinels.iter().map(async |at| Proxy::to(&at.address()).await)).await;
    let addresses: Vec<_> = proxies.iter().map(|proxy| proxy.address.as_str()).collect();
    let [informed] = servers(&group.url(), GRACE).await;
    let [cut_off] = servers(&format!("redis+sentinel://{}/main", addresses.join(",")), GRACE).await;
    let lease = informed.take("job", json!({"ttl_ms": 1_000})).await;
    group.sentinels[0].tell("SENTINEL FAILOVER main");
    let mut deadline = Instant::now();
    let has_given_up = async || {
        let sent = Instant::now();
        if informed.renew(&lease).await.status == 200 {
            deadline = sent + Duration::from_secs(1);
        }
        if group.nodes[1].is_primary() {
            proxies.iter().for_each(Proxy::silence);
        }
        let reply = cut_off.acquire("job", json!({})).await;
        assert!(reply.status != 200 || Instant::now() > deadline);
        reply.text.contains("did not answer")
    };
    eventually("the server stops using the old primary", has_given_up).await;
}

#[tokio::test]
async fn a_job_is_undisturbed_while_redis_and_its_data_are_away() {
    let mut redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    let finish = redis.folder.path().join("finish");
    let mut run = server.cli("run --once x job -- sh -c");
    run.arg(r#"echo started; until [ -e "$0" ]; do sleep 0.1; done; echo finished"#).arg(&finish);
    let mut job = Process::start(run);
    job.says("started").await;
    let end = async || server.get("/v1/locks/job").await.json["holders"][0]["expires_at"].take();
    let first_end = end().await;
    redis.process.kill();
    server.process.says("refused").await;
    redis.restart().await;
    let is_renewed = async || ![&first_end, &Value::Null].contains(&&end().await);
    eventually("the restored lease is renewed", is_renewed).await;
    std::fs::write(finish, "").unwrap();
    assert!(job.ended().await.with(0).contains("finished"));
    server.acquire("job", json!({"once": "x"})).await.is("already_done");
}

#[tokio::test]
async fn a_primary_that_no_majority_of_sentinels_names_is_not_used() {
    let mut group = Sentinels::start(1).await;
    let server = Server::on_redis(&group.url(), GRACE).await;
    let lease = server.take("job", json!({"ttl_ms": 600_000})).await;
    group.sentinels[0].process.kill();
    // The server trusts an answer for less time than this lease lasts.
    server.take("timer", json!({"ttl_ms": 2_500})).await;
    server.until("timer", "holding", 0).await;
    server.renew(&lease).await.ok();
    group.sentinels[1].process.kill();
    server.process.says("no majority").await;
    server.renew(&lease).await.is("unavailable").says("majority");
}

#[tokio::test]
async fn a_dropped_connection_a_new_replica_or_a_new_server_causes_no_pause() {
    let redis = Redis::start("").await;
    let mut server = Server::on_redis(&redis.url(), "").await;
    server.take("first-start", json!({})).await;
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", redis.port)).await;
    replica.is_in_step_with(&redis).await;
    redis.tell("CLIENT KILL TYPE normal");
    redis.tell("SCRIPT FLUSH");
    server.ready().await;
    server.take("reconnected", json!({})).await;
    assert_eq!(server.metric("leasehold_recovery_pauses_total").await, 0.0);
    server.restart().await;
    server.take("restarted", json!({})).await;
}
