//! Pauses, records, output and triggers are lasting too.

use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;

use crate::support::*;

#[tokio::test]
async fn they_outlive_a_deploy_with_a_wipe_or_an_old_snapshot() {
    let mut redis = Redis::start("").await;
    let [mut old, mut other] = servers(&redis.url(), "").await;
    old.call("/v1/pauses", json!({"prefix": "resumed:"})).await.ok();
    let recorded = old.take("deploy", json!({"remember_ms": 600_000})).await;
    redis.tell("SAVE");
    old.delete("/v1/pauses?prefix=resumed:").await;
    old.call("/v1/pauses", json!({"prefix": "frozen:", "note": "why"})).await.ok();
    old.steer("alone", "pause", json!({})).await.ok();
    other.finish(&recorded, Some("failed")).await.ok();
    let token = old.take("job", json!({"once": "x"})).await["token"].take();
    old.post("job", "release", json!({"token": token, "outcome": "failed", "output": "oops"}))
        .await
        .ok();
    let host = json!({"token": token, "owner": "web-1", "jobs": [{"name": "job", "schedule": "@daily", "tz": "UTC"}]});
    old.call("/v1/attendance", host.clone()).await.ok();
    let once = old.steer("job", "trigger", json!({})).await.ok()["once"].take();

    let new = Server::on_redis(&redis.url(), "").await;
    old.stop().await;
    other.stop().await;
    for is_wipe in [false, true] {
        if is_wipe {
            redis.tell("FLUSHALL")
        } else {
            redis.restart().await
        }
        for n in 0..40 {
            ask_for(&new, &format!("frozen:{n}")).await.is("paused").says("why");
            answered(async || {
                new.acquire(&format!("resumed:{n}"), json!({"mode": "shared"})).await
            })
            .await
            .ok();
        }
        ask_for(&new, "alone").await.is("paused");
        assert_eq!(
            answered(async || new.get("/v1/pauses").await).await.ok()["pauses"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!(new.runs("deploy", "outcome").await, json!(["failed"]));
        assert_eq!(new.get("/v1/jobs/job/output?failed").await.ok()["output"], "oops");
        assert_eq!(
            new.call("/v1/attendance", host.clone()).await.ok()["triggers"][0]["once"],
            once
        );
    }
}

/// `scripts/bench gates` makes a thousand through the API, which takes too long here.
#[tokio::test]
async fn a_prefix_past_the_thousandth_is_refused() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    server.call("/v1/pauses", json!({"prefix": "first:"})).await.ok();
    let fill = "for _, key in ipairs(redis.call('KEYS', '*:de:.')) do for n = 1, 999 do redis.call('ZADD', key, 2^47, n) end end";
    redis.try_call::<()>(&["EVAL", fill, "0"]).unwrap();
    let is_refused = async || {
        let reply = server.call("/v1/pauses", json!({"prefix": "more:"})).await;
        assert_ne!(reply.status, 200);
        reply.json["detail"].as_str().unwrap().contains("1000 prefixes")
    };
    eventually("it is refused", is_refused).await;
    server.call("/v1/pauses", json!({"prefix": "first:", "note": "again"})).await.ok();
    stream::iter(0..300)
        .for_each(async |n| _ = server.take(&format!("more:{n}"), json!({})).await)
        .await;
}

#[tokio::test]
async fn a_shard_that_is_silent_holds_up_no_request_on_another() {
    let cluster = Cluster::start(0).await;
    let server = Server::on_redis(&cluster.url(), "").await;
    let mut leases = Vec::new();
    for n in 0..30 {
        let lease = server.take(&format!("lock-{n}"), json!({})).await;
        leases.push(json!({"name": lease["name"], "token": lease["token"]}));
    }
    cluster.nodes[0].process.signal(Signal::SIGSTOP);
    let results =
        server.call("/v1/renewals", json!({"leases": leases})).await.ok()["results"].take();
    let (renewed, late): (Vec<_>, Vec<_>) =
        results.as_array().unwrap().iter().partition(|it| it["lease"].is_object());
    assert!(!renewed.is_empty() && !late.is_empty());
    assert!(
        late.iter().all(|it| it["problem"]["detail"]
            .as_str()
            .unwrap()
            .contains("later than for the other"))
    );
    let release = |it: &Value| json!({"name": it["name"], "release": {"token": it["token"]}});
    let batch = json!({"requests": leases.iter().map(release).collect::<Value>()});
    let batch = server.call("/v1/batch", batch).await.ok();
    for (at, renewal) in results.as_array().unwrap().iter().enumerate() {
        assert!(renewal["problem"].is_object() || batch["results"][at]["released"].is_object());
    }
}
