//! No loss goes unnoticed, and nothing looks free meanwhile.

use futures_util::future::join_all;

use crate::support::{
    hosted::{Hosted, Quirks},
    *,
};

#[tokio::test]
async fn nothing_looks_free_while_a_bucket_recovers() {
    let redis = Redis::start("").await;
    let [survivor, mut doomed] = servers(&redis.url(), "").await;
    let free = survivor.status("leader").await["version"].take();
    survivor.take("kept", json!({})).await;
    doomed.take("leader", json!({})).await;
    doomed.process.kill();
    redis.tell("FLUSHALL");
    let watch = format!("/v1/locks/leader?after={}&wait_ms=100", free.as_str().unwrap());
    let reads = [
        "/v1/locks/leader",
        &watch,
        "/v1/locks/leader/once/x",
        "/v1/locks/leader/runs",
        "/v1/jobs",
        "/v1/locks",
    ];
    for reply in join_all(reads.map(|path| survivor.get(path))).await {
        assert!(reply.is("recovering").json["retry_after_ms"].is_u64());
    }
    assert_eq!(survivor.status("kept").await["held"], true);
}

/// A primary, and a copy of it that will miss what comes next.
async fn with_a_lagging_replica(primary: &Redis) -> Redis {
    let replica = Redis::start("").await;
    replica.follow(primary).await;
    replica.tell("REPLICAOF NO ONE");
    replica
}

#[tokio::test]
async fn a_failover_behind_a_proxy_that_keeps_connections_open_is_a_loss() {
    let primary = Redis::start("").await;
    let proxy = Hosted::before(&primary, Quirks::default()).await;
    let [first, second] = servers(&format!("redis://{}", proxy.address), "").await;
    let replica = with_a_lagging_replica(&primary).await;
    let lease = first.take("job", json!({})).await;
    *proxy.upstream.lock().unwrap() = replica.address();
    ask_for(&second, "job").await.is("held");
    answered(async || second.renew(&lease).await).await.ok();
}

#[tokio::test]
async fn a_quick_demotion_and_promotion_is_a_loss() {
    let primary = Redis::start("").await;
    let [first, second] = servers(&primary.url(), "").await;
    let replica = with_a_lagging_replica(&primary).await;
    first.take("job", json!({})).await;
    primary.follow(&replica).await;
    primary.tell("REPLICAOF NO ONE");
    ask_for(&second, "job").await.is("held");
}

#[tokio::test]
async fn an_eviction_between_two_inspections_is_a_loss() {
    let redis = Redis::start("").await;
    let [first, second] = servers(&redis.url(), "").await;
    let everything = Everything::by(&first).await;
    first.take("short", json!({})).await;
    redis.tell("SET cache x EX 600");
    // Every bucket stays as it was, but nothing shows under which policy the key was taken.
    redis.evict("volatile-random");
    ask_for(&second, "short").await.is("held");
    everything.is_known_to(&second).await;
    second.process.says("it has evicted keys").await;
}

#[tokio::test]
async fn the_store_keeps_its_id_through_a_wipe_and_health_fails_on_two_stores() {
    let (redis, other) = (Redis::start("").await, Redis::start("").await);
    let (url, other_url) = (redis.url(), other.url());
    let ([first, second], [stranger]) = tokio::join!(servers(&url, ""), servers(&other_url, ""));
    let id = first.get("/readyz").await.ok()["store_id"].take();
    redis.tell("FLUSHALL");
    ask_for(&first, "job").await.ok();
    let newcomer = Server::on_redis(&url, "").await;
    assert!(id.is_string() && newcomer.get("/readyz").await.ok()["store_id"] == id);

    let health = |other: &Server| leasehold(&format!("health --url {},{}", first.url, other.url));
    Process::run(health(&second)).await.with(0);
    Process::run(health(&stranger)).await.complains(1, "different stores");
}

#[tokio::test]
async fn a_redis_at_maxclients_is_not_taken_for_a_wrong_password() {
    let redis = Redis::start("requirepass hunter2\nmaxclients 1").await;
    let mut squatter = None;
    let squats = async || {
        let client = ::redis::Client::open(format!("redis://:hunter2@{}", redis.address()));
        squatter = client.unwrap().get_connection().ok();
        squatter.is_some()
    };
    eventually("the one connection is taken", squats).await;
    let server = Server::start(&format!("--redis-url redis://:hunter2@{}", redis.address())).await;
    server.process.says("raise `maxclients`").await;
    ::redis::cmd("CONFIG").arg(&["SET", "maxclients", "100"]).exec(&mut squatter.unwrap()).unwrap();
    ask_for(&server, "job").await.ok();
    assert!(!server.log().contains("password"));
}

/// Ten minutes of it with `CALM_SECONDS=600`.
#[tokio::test]
async fn a_frozen_server_a_slow_link_a_passing_replica_and_slew_raise_no_alarm() {
    let seconds = std::env::var("CALM_SECONDS").map_or(10, |text| text.parse().unwrap());
    let redis = Redis::with_own_clock().await;
    let slow_link = Proxy::to(&redis.address()).await;
    let [steady, frozen] = servers(&redis.url(), "").await;
    let [slow] = servers(&format!("redis://{}", slow_link.address), "").await;
    slow_link.set(|rules| rules.latency = std::time::Duration::from_millis(40));
    let held = steady.take("held", json!({"ttl_ms": 10_000})).await;
    let hour = steady.take("hour", json!({"ttl_ms": 3_600_000})).await;

    let load = async |server: &Server| {
        loop {
            let lease = server.take(&token(), json!({})).await;
            server.renew(&held).await.ok();
            server.release(&lease).await.ok();
        }
    };
    let slew = async {
        // The most that NTP slews, first one way and then the other.
        for tick in 0.. {
            redis.clock().step_micros(if tick / 300 % 2 == 0 { 50 } else { -50 });
            pause(100).await;
        }
    };
    let troubles = async {
        let began = std::time::Instant::now();
        while began.elapsed().as_secs() < seconds {
            frozen.process.signal(nix::sys::signal::Signal::SIGSTOP);
            let replica = Redis::start("").await;
            replica.follow(&redis).await;
            pause(4_000).await;
            frozen.process.signal(nix::sys::signal::Signal::SIGCONT);
            answered(async || frozen.renew(&held).await).await.ok();
            pause(1_000).await;
        }
    };
    tokio::select! {
        _ = join_all([&steady, &slow].map(load)) => unreachable!(),
        () = slew => unreachable!(),
        () = troubles => {}
    }
    // Had the clock lost any time, the lease would now end later.
    assert_eq!(steady.status("hour").await["holders"][0]["expires_at"], hour["expires_at"]);
    for server in [&steady, &frozen, &slow] {
        assert_eq!(server.metric("leasehold_recovery_pauses_total").await, 0.0, "{}", server.log());
    }
}
