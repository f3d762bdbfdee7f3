use std::time::{Duration, Instant};

use crate::support::*;

async fn the_version_follows_the_holders_alone(a: &Server, b: &Server) {
    let free = b.status("job").await;
    assert_eq!(
        (&free["held"], &free["holders"], &free["next"]),
        (&json!(false), &json!([]), &json!([]))
    );
    let lease = a.take("job", json!({})).await;
    let held = b.status("job").await["version"].clone();
    assert_ne!(held, free["version"]);

    a.renew(&lease).await.ok();
    let waiter = a.join("job", json!({})).await;
    assert_eq!(b.status("job").await["version"], held);
    a.release(&lease).await.ok();
    waiter.await.unwrap().ok();
    assert_ne!(b.status("job").await["version"], held);
}

async fn a_watcher_hears_of_a_grant_an_expiry_and_a_time_out(a: &Server, b: &Server) {
    let watch = async |seen: &Value, wait_ms: u64| {
        let (version, sent) = (seen["version"].as_str().unwrap(), Instant::now());
        let status =
            b.get(&format!("/v1/locks/leader?after={version}&wait_ms={wait_ms}")).await.ok();
        (status, sent.elapsed() >= Duration::from_millis(wait_ms))
    };
    let free = b.status("leader").await;
    assert_eq!(watch(&free, 200).await, (free.clone(), true));

    let elect = async {
        eventually("the watch has begun", async || b.metric("leasehold_waiters").await == 1.0)
            .await;
        a.take("leader", json!({"owner": "web-1", "ttl_ms": 2_000})).await
    };
    let ((led, timed_out), _) = tokio::join!(watch(&free, 20_000), elect);
    assert_eq!((&led["holders"][0]["owner"], timed_out), (&json!("web-1"), false));
    assert_eq!(watch(&led, 20_000).await, (free, false));
}

async fn the_list_pages_through_live_locks_by_prefix(a: &Server, b: &Server) {
    let names: Vec<String> = (0..250).map(|n| format!("t*:{n:03}")).collect();
    for name in &names {
        a.take(name, json!({"ttl_ms": 600_000})).await;
    }
    a.take("tx:not-a-pattern", json!({})).await;
    a.take("t*:expired", json!({"ttl_ms": 100})).await;
    a.release(&a.take("t*:released", json!({})).await).await.ok();
    a.outlast("t*:expired", 100).await;

    let (mut listed, mut cursor, mut pages) = (Vec::new(), json!(""), 0);
    while let Some(after) = cursor.as_str() {
        let page = b.get(&format!("/v1/locks?prefix=t*:&cursor={after}")).await.ok();
        listed.extend(page["locks"].as_array().unwrap().iter().map(|lock| lock["name"].clone()));
        (cursor, pages) = (page["next_cursor"].clone(), pages + 1);
    }
    assert_eq!((json!(listed), pages), (json!(names), 3));
    let whole = b.get("/v1/locks?limit=251").await.ok();
    assert_eq!(
        (whole["locks"].as_array().unwrap().len(), &whole["next_cursor"]),
        (251, &json!(null))
    );
}

async fn revoke_keeps_the_lock_until_its_holder_lets_go(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    b.post("job", "revoke", json!({"fence": 7})).await.is("not_found");
    assert_eq!(b.post("job", "revoke", json!({})).await.ok()["holders"][0]["state"], "revoked");
    a.renew(&lease).await.is("lease_lost");
    a.acquire("job", json!({"token": lease["token"]})).await.is("lease_lost");
    b.acquire("job", json!({})).await.is("held");
    a.release(&lease).await.ok();
    b.take("job", json!({})).await;
}

async fn a_forced_revoke_frees_one_holder_or_a_minimum_hold(a: &Server, b: &Server) {
    let (ousted, kept) =
        (a.take("pool", json!({"limit": 2})).await, a.take("pool", json!({"limit": 2})).await);
    let waiter = a.join("pool", json!({"limit": 2})).await;
    b.post("pool", "revoke", json!({"fence": ousted["fence"], "force": true})).await.ok();
    waiter.await.unwrap().ok();
    a.renew(&ousted).await.is("lease_lost");
    a.renew(&kept).await.ok();

    a.release(&a.take("job", json!({"min_hold_ms": 600_000})).await).await.ok();
    assert_eq!(b.post("job", "revoke", json!({"force": true})).await.ok()["held"], false);
    a.take("job", json!({})).await;
}

on_every_store!(
    the_version_follows_the_holders_alone,
    a_watcher_hears_of_a_grant_an_expiry_and_a_time_out,
    the_list_pages_through_live_locks_by_prefix,
    revoke_keeps_the_lock_until_its_holder_lets_go,
    a_forced_revoke_frees_one_holder_or_a_minimum_hold,
);
