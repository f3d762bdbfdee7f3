//! No script's work grows with the number of holders or done marks.

use futures_util::{StreamExt, stream};

use crate::support::*;

const CROWD: usize = 2_500;

/// The most members that one script gave to `ZREM` or `ZADD` on the key, while `work` ran.
async fn most_in_one_script(redis: &Redis, key_end: &str, work: impl Future) -> usize {
    let monitor = Monitor::start(redis).await;
    work.await;
    let members = |script: &str| {
        let writes =
            script.lines().filter(|line| line.contains("\"ZREM\"") || line.contains("\"ZADD\""));
        let arguments = writes.filter_map(|line| line.split_once(&format!("{key_end}\"")));
        arguments.map(|(_, arguments)| arguments.matches(" \"").count()).sum()
    };
    monitor.commands().await.split("] \"EVAL").map(members).max().unwrap()
}

async fn crowded(ttl_ms: u64) -> (Redis, Server) {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let share =
        async |_| _ = server.take("table", json!({"mode": "shared", "ttl_ms": ttl_ms})).await;
    stream::iter(0..CROWD).for_each_concurrent(32, share).await;
    (redis, server)
}

#[tokio::test]
async fn revoking_a_crowd_takes_short_scripts_and_reaches_every_holder() {
    let (redis, server) = crowded(600_000).await;
    let last = server.take("table", json!({"mode": "shared"})).await;
    for (force, left) in [(false, CROWD + 1), (true, 0)] {
        let revoke = async {
            assert_eq!(
                server.post("table", "revoke", json!({"force": force})).await.ok()["holding"],
                left
            );
        };
        assert!((1..=1_000).contains(&most_in_one_script(&redis, ":he:table", revoke).await));
        server.renew(&last).await.is("lease_lost");
    }
    assert_eq!(redis.ask::<Vec<String>>("KEYS *:table"), [""; 0]);
}

/// Makes every entry of an expiring set have ended, as if time had passed.
fn expire_all(redis: &Redis, pattern: &str) {
    let key = redis.ask::<Vec<String>>(&format!("KEYS {pattern}")).remove(0);
    redis.tell(&format!("ZUNIONSTORE {key} 1 {key} WEIGHTS 0.5"));
}

#[tokio::test]
async fn a_crowd_that_has_expired_is_cleared_in_short_scripts() {
    let (redis, server) = crowded(600_000).await;
    expire_all(&redis, "*:he:table");
    let acquire = server.take("table", json!({}));
    assert!((1..=1_000).contains(&most_in_one_script(&redis, ":he:table", acquire).await));
    assert_eq!(server.status("table").await["holding"], 1);
}

#[tokio::test]
async fn many_done_marks_go_in_short_scripts() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let finish = async |once: usize| {
        let lease = server.take("job", json!({"once": once, "remember_ms": 600_000})).await;
        server.finish(&lease, Some("done")).await.ok();
    };
    stream::iter(0..1_100).for_each(finish).await;
    server.delete("/v1/jobs/job").await;
    let drained = async {
        expire_all(&redis, "*:de:job");
        expire_all(&redis, "*:3:ends");
        eventually("nothing is left", async || redis.leftovers().is_empty()).await;
    };
    assert!((1..=500).contains(&most_in_one_script(&redis, ":de:job", drained).await));
}

#[tokio::test]
async fn a_lock_takes_200_000_holders_and_no_more() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let shared = json!({"mode": "shared", "wait_ms": 600_000});
    server.take("table", shared.clone()).await;
    let ends = redis.ask::<Vec<String>>("KEYS *:he:table").remove(0);
    let fill =
        "for n = ARGV[1], 199998, 100 do redis.call('ZADD', KEYS[1], '4102444800000', n) end";
    // In parts, so that Redis answers the server in between.
    for first in 1..=100 {
        redis.try_call::<()>(&["EVAL", fill, "1", &ends, &first.to_string()]).unwrap();
    }
    let last = server.take("table", shared.clone()).await;
    server.acquire("table", shared.clone()).await.is("overloaded").says("200000 holders");
    server.release(&last).await.ok();
    server.take("table", shared).await;
}

#[tokio::test]
async fn thousands_of_abandoned_leases_are_swept_in_short_scripts() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let abandon = async |n| _ = server.take(&format!("lock-{n}"), json!({"ttl_ms": 100})).await;
    let swept = async {
        stream::iter(0..CROWD).for_each_concurrent(32, abandon).await;
        eventually("nothing is left", async || redis.leftovers().is_empty()).await;
    };
    assert!((1..=500).contains(&most_in_one_script(&redis, ":3:ends", swept).await));
}
