use crate::support::*;

async fn refuses(url: &str, cause: &str) {
    let ended =
        Process::run(leasehold(&format!("serve --listen 127.0.0.1:0 --redis-url {url}"))).await;
    ended.complains(1, cause);
    assert!(!ended.stderr.contains("hunter2"));
}

#[tokio::test]
async fn a_redis_that_can_evict_is_refused_without_using_config() {
    let redis =
        Redis::start("maxmemory 50mb\nmaxmemory-policy allkeys-lru\nrename-command CONFIG \"\"")
            .await;
    refuses(&redis.url(), "set `maxmemory-policy` to `noeviction`").await;
    Server::on_redis(&redis.url(), "--allow-eviction").await.take("job", json!({})).await;
}

#[tokio::test]
async fn a_volatile_policy_is_served_and_evicting_other_keys_pauses_nothing() {
    let redis = Redis::start("maxmemory 8mb\nmaxmemory-policy volatile-lru").await;
    let [first, second] = servers(&redis.url(), "").await;
    let everything = Everything::named("all", &first, &second).await;
    first.take("short", json!({})).await;
    first.acquire("short", json!({"token": token(), "keep_place_ms": 10_000})).await.is("held");
    assert!(redis.info("db0").contains("expires=0,"));
    let ballast = "x".repeat(100_000);
    for n in 0..200 {
        redis.try_call::<()>(&["SET", &format!("cache:{n}"), &ballast, "EX", "600"]).unwrap();
    }
    assert_ne!(redis.info("evicted_keys"), "0");
    second.acquire("short", json!({})).await.is("held");
    everything.is_known_to(&second).await;
    assert_eq!(second.metric("leasehold_recovery_pauses_total").await, 0.0);
}

#[tokio::test]
async fn a_wrong_login_acl_or_kind_is_refused_with_the_cure() {
    let users = "user nozadd on >hunter2 ~* &* +@all -zadd\nuser noeval on >hunter2 ~* &* +@all -eval\n\
                 user nochannel on >hunter2 ~* resetchannels +@all\nuser nokeys on >hunter2 ~other:* &* +@all";
    let redis = Redis::start(users).await;
    let at = redis.address();
    refuses(&format!("redis://nobody:hunter2@{at}"), "user and password").await;
    refuses(&format!("redis://nozadd:hunter2@{at}"), "denies ZADD").await;
    refuses(&format!("redis://noeval:hunter2@{at}"), "eval").await;
    refuses(&format!("redis://nochannel:hunter2@{at}"), "PUBLISH, SUBSCRIBE").await;
    refuses(&format!("redis://nokeys:hunter2@{at}"), "ACL").await;
    refuses(&format!("redis://{at}/99"), "no such database").await;
    refuses(&format!("redis+cluster://{at}"), "scheme of --redis-url").await;
    refuses(&format!("redis+sentinel://{at}/main"), "scheme of --redis-url").await;
    refuses(&Redis::start("requirepass x").await.url(), "user and password").await;

    let sentinel = Redis::start(&format!("sentinel monitor main 127.0.0.1 {} 1", redis.port)).await;
    refuses(&sentinel.url(), "redis+sentinel://").await;
    refuses(&format!("redis+sentinel://{}/typo", sentinel.address()), "primary's name").await;
    refuses(&Cluster::start(0).await.nodes[0].url(), "redis+cluster://").await;
}

#[tokio::test]
async fn a_redis_that_turns_unfit_stops_grants_but_not_holders() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let lease = server.take("held", json!({})).await;
    redis.tell("CONFIG SET maxmemory-policy allkeys-lru");
    server.process.says("can evict").await;
    server.acquire("job", json!({})).await.is("unavailable").says("maxmemory-policy");
    server.renew(&lease).await.ok();
    server.release(&lease).await.ok();
    redis.tell("CONFIG SET maxmemory-policy noeviction");
    server.process.says("healthy again").await;
    server.take("job", json!({})).await;
}

#[tokio::test]
async fn a_full_redis_refuses_grants_but_not_holders() {
    let redis = Redis::start("maxmemory 8mb").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let lease = server.take("held", json!({"once": "x"})).await;
    redis.tell("SETRANGE ballast 16000000 x");
    server.acquire("job", json!({})).await.is("unavailable").says("memory");
    server.renew(&lease).await.ok();
    server.finish(&lease, Some("done")).await.ok();
    server.get("/v1/locks/held/once/x").await.ok();
}

#[tokio::test]
async fn a_server_is_ready_only_while_it_can_renew_and_warns_of_what_stops_only_grants() {
    let redis = Redis::start("maxmemory 8mb").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let changes = [
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("ACL SETUSER default -zrem", "ACL SETUSER default +zrem"),
    ];
    for (breaks, mends) in changes {
        redis.tell(breaks);
        eventually(breaks, async || server.get("/readyz").await.status == 503).await;
        redis.tell(mends);
        server.ready().await;
    }
    let strict = Server::start(&format!("--redis-url {} --min-replicas 1", redis.url())).await;
    eventually("it is no longer new, and names the flag", async || {
        let reply = strict.get("/readyz").await;
        reply.is("unavailable").json["detail"].as_str().unwrap().contains("--min-replicas")
    })
    .await;
    drop(strict);

    redis.tell("SETRANGE ballast 16000000 x");
    eventually("it warns", async || server.metric("leasehold_store_warnings").await == 1.0).await;
    assert!(Process::run(server.cli("health")).await.with(0).contains("out of memory"));
}
