//! Stand-ins for hosted services. Those that run Redis itself are covered by every other test,
//! since none uses `CONFIG` or another command that they withhold.

use crate::support::{
    hosted::{Hosted, Quirks},
    *,
};

const NO_QUIRKS: Quirks =
    Quirks { info: None, unknown: &[], scripts_need_a_key: false, is_one_shard: false };
const ENTERPRISE: Quirks = Quirks {
    info: Some(
        "redis_version:7.4.0\r\nredis_mode:standalone\r\nrun_id:5e2e\r\nrole:master\r\nmaxmemory_policy:noeviction\r\n",
    ),
    unknown: &["CLUSTER MYID", "SELECT", "ROLE", "CONFIG"],
    is_one_shard: true,
    ..NO_QUIRKS
};
const SERVERLESS: Quirks = Quirks {
    info: Some("redis_version:7.1\r\nredis_mode:cluster\r\nrole:master\r\n"),
    unknown: &["WAIT"],
    scripts_need_a_key: true,
    is_one_shard: true,
};
const UPSTASH: Quirks = Quirks {
    info: Some("upstash_version:1.15\r\nredis_version:8.2.0\r\nmaxmemory_policy:noeviction\r\n"),
    ..NO_QUIRKS
};

#[tokio::test]
async fn they_work_where_a_script_sees_who_runs_it() {
    let services = [
        ("redis", ENTERPRISE),
        ("redis+cluster", ENTERPRISE),
        ("redis+cluster", SERVERLESS),
        ("redis", UPSTASH),
    ];
    let check = async |(scheme, quirks): (&str, Quirks)| {
        let redis = Redis::start("").await;
        let hosted = Hosted::before(&redis, quirks).await;
        let server = Server::on_redis(&format!("{scheme}://{}", hosted.address), "").await;
        let lease = server.take("job", json!({"once": "x"})).await;
        let waiter = server.join("job", json!({})).await;
        server.finish(&lease, Some("done")).await.ok();
        waiter.await.unwrap().ok();
        assert!(!server.log().contains("Redis at"), "{}", server.log());
        assert_eq!(server.metric("leasehold_store_warnings").await, 0.0);
    };
    futures_util::future::join_all(services.map(check)).await;
}

#[tokio::test]
async fn what_can_never_work_is_named_at_start() {
    let redis = Redis::start("").await;
    let dragonfly = Quirks {
        info: Some("redis_version:7.4.0\r\ndragonfly_version:df-v1.30.0\r\nrole:master\r\n"),
        ..NO_QUIRKS
    };
    let cases = [
        ("redis", dragonfly, "", "is Dragonfly"),
        (
            "redis",
            Quirks { info: Some("redis_version:6.0.14\r\n"), ..NO_QUIRKS },
            "",
            "upgrade to Redis 7",
        ),
        ("redis", Quirks { unknown: &["EVAL"], ..NO_QUIRKS }, "", "cannot run Leasehold's scripts"),
        ("redis+cluster", SERVERLESS, "--min-replicas 1", "refuses WAIT"),
    ];
    for (scheme, quirks, flags, cause) in cases {
        let url = format!("{scheme}://{}", Hosted::before(&redis, quirks).await.address);
        Process::run(leasehold(&format!("serve --listen 127.0.0.1:0 --redis-url {url} {flags}")))
            .await
            .complains(1, cause);
    }
}

/// Not even a script sees anything of this one.
const BLIND: &str = "rename-command INFO \"\"";

#[tokio::test]
async fn one_that_shows_nothing_needs_a_replica_to_confirm_or_is_refused() {
    let redis = Redis::start(BLIND).await;
    let hosted = Hosted::before(&redis, UPSTASH).await;
    let no_wait = Hosted::before(&redis, Quirks { unknown: &["WAIT"], ..UPSTASH }).await;
    let serve = |address: &str, flags: &str| {
        Process::run(leasehold(&format!(
            "serve --listen 127.0.0.1:0 --redis-url redis://{address} {flags}"
        )))
    };
    for address in [&hosted.address, &no_wait.address] {
        serve(address, "").await.complains(1, "--allow-hidden-failover");
    }
    serve(&redis.address(), "--allow-hidden-failover").await.complains(1, "--allow-eviction");
    let url = format!("redis://{}", hosted.address);
    let mut daring = Server::on_redis(&url, "--allow-hidden-failover").await;
    daring.take("unconfirmed", json!({})).await;
    daring.stop().await;

    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", redis.port)).await;
    eventually("the replica follows", async || redis.ask::<u32>("WAIT 1 100") == 1).await;
    let server = Server::on_redis(&url, "").await;
    server.take("confirmed", json!({})).await;
    replica.process.signal(nix::sys::signal::Signal::SIGSTOP);
    server.acquire("job", json!({})).await.is("unavailable");
}

#[tokio::test]
async fn an_idle_server_shares_calls_among_its_buckets() {
    let redis = Redis::start("").await;
    let _server = Server::on_redis(&redis.url(), "").await;
    let counts = || [redis.calls("evalsha"), redis.calls("eval")];
    // A server inspects Redis with one EVAL each second.
    let idle_for = async |seconds| {
        let until = counts()[1] + seconds;
        eventually("it has idled", async || counts()[1] >= until).await;
    };
    idle_for(3).await;
    let before = counts();
    idle_for(5).await;
    assert!(counts()[0] - before[0] < 128);
}
