use crate::support::*;

async fn a_lease_is_taken_renewed_and_released(a: &Server, b: &Server) {
    let lease = a.take("job", json!({"owner": "web-1"})).await;
    assert_eq!(
        (&lease["ttl_ms"], &lease["mode"], &lease["owner"]),
        (&json!(30_000), &json!("exclusive"), &json!("web-1"))
    );
    assert!(number(&lease["fence"]) < 1 << 53);

    let held = b.acquire("job", json!({})).await;
    assert_eq!(held.is("held").json["holders"][0]["fence"], lease["fence"]);
    assert!((1..=30_001).contains(&number(&held.json["retry_after_ms"])));
    assert!(!held.text.contains(lease["token"].as_str().unwrap()));

    let renewed = b.renew(&lease).await.ok();
    assert_eq!((&renewed["fence"], &renewed["waited_ms"]), (&lease["fence"], &json!(0)));
    assert_eq!(b.release(&lease).await.ok()["fence"], lease["fence"]);
    assert!(number(&b.take("job", json!({})).await["fence"]) > number(&lease["fence"]));
}

async fn a_holder_that_overruns_cannot_touch_the_next_lease(a: &Server, b: &Server) {
    let stalled = a.take("job", json!({"ttl_ms": 150})).await;
    a.outlast("job", 150).await;
    a.renew(&stalled).await.is("lease_lost");
    let next = b.take("job", json!({})).await;
    a.release(&stalled).await.is("lease_lost");
    a.renew(&stalled).await.is("lease_lost");
    assert_eq!(a.status("job").await["holders"][0]["expires_at"], next["expires_at"]);
}

async fn a_retry_with_the_same_token_gets_the_same_lease(a: &Server, b: &Server) {
    let token = token();
    let first = a.take("job", json!({"token": token, "ttl_ms": 20_000, "owner": "x"})).await;
    let again = b.take("job", json!({"token": token, "ttl_ms": 90_000, "owner": "x"})).await;
    assert_eq!((&again["fence"], &again["ttl_ms"]), (&first["fence"], &json!(90_000)));

    for (field, other) in [
        ("owner", json!("y")),
        ("mode", json!("shared")),
        ("limit", json!(2)),
        ("once", json!("d")),
    ] {
        let mut body = json!({"token": token, "owner": "x"});
        body[field] = other;
        b.acquire("job", body).await.is("invalid_request").says("two callers");
    }
}

async fn a_repeated_release_leaves_the_next_lease_alone(a: &Server, b: &Server) {
    let first = a.take("job", json!({})).await;
    a.release(&first).await.ok();
    let next = b.take("job", json!({})).await;
    a.release(&first).await.is("lease_lost").says("sent twice");
    b.renew(&next).await.ok();
}

async fn renew_never_shortens_and_defaults_to_the_first_length(a: &Server, b: &Server) {
    let lease = a.take("job", json!({"ttl_ms": 50_000})).await;
    let renew = |ttl_ms| b.post("job", "renew", json!({"token": lease["token"], "ttl_ms": ttl_ms}));
    assert_eq!(renew(json!(100)).await.ok()["expires_at"], lease["expires_at"]);
    assert_eq!(renew(json!(null)).await.ok()["ttl_ms"], 50_000);
    assert_eq!(renew(json!(70_000)).await.ok()["ttl_ms"], 70_000);
}

async fn a_bad_length_changes_nothing(a: &Server, b: &Server) {
    let lease = a.take("held", json!({})).await;
    for ttl_ms in
        [json!(0), json!(-1), json!(1500.5), json!(1_u64 << 63), json!(99), json!(86_400_001)]
    {
        b.acquire("free", json!({"ttl_ms": ttl_ms})).await.is("invalid_request").says("ttl_ms");
        let renew = json!({"token": lease["token"], "ttl_ms": ttl_ms});
        b.post("held", "renew", renew).await.is("invalid_request").says("ttl_ms");
    }
    assert_eq!(a.status("free").await["held"], false);
    assert_eq!(a.status("held").await["holders"][0]["expires_at"], lease["expires_at"]);
}

async fn names_are_compared_byte_for_byte(a: &Server, b: &Server) {
    let long = "é".repeat(128);
    let names = [
        "job",
        "Job",
        "a/b",
        "a%2Fb",
        "a?b#c",
        "100%",
        "订单:分片",
        "{x}",
        "}{",
        "a*",
        "a b",
        "a+b",
        "e\u{301}",
        "é",
        &long,
    ];
    for name in names {
        assert_eq!(a.take(name, json!({})).await["name"], name);
    }
    for name in names {
        b.acquire(name, json!({})).await.is("held");
    }
}

async fn a_minimum_hold_follows_done_but_not_failed(a: &Server, b: &Server) {
    let failed = a.take("job", json!({"min_hold_ms": 60_000})).await;
    a.finish(&failed, Some("failed")).await.ok();
    let done = b.take("job", json!({"min_hold_ms": 60_000})).await;
    b.release(&done).await.ok();
    assert_eq!(
        a.acquire("job", json!({})).await.is("held").json["holders"][0]["state"],
        "min_hold"
    );
    a.renew(&done).await.is("lease_lost");
    a.release(&done).await.is("lease_lost");

    let sent = std::time::Instant::now();
    let brief = a.take("brief", json!({"min_hold_ms": 500})).await;
    a.release(&brief).await.ok();
    b.take("brief", json!({"wait_ms": 20_000})).await;
    assert!(sent.elapsed().as_millis() >= 500);
}

on_every_store!(
    a_lease_is_taken_renewed_and_released,
    a_holder_that_overruns_cannot_touch_the_next_lease,
    a_retry_with_the_same_token_gets_the_same_lease,
    a_repeated_release_leaves_the_next_lease_alone,
    renew_never_shortens_and_defaults_to_the_first_length,
    a_bad_length_changes_nothing,
    names_are_compared_byte_for_byte,
    a_minimum_hold_follows_done_but_not_failed,
);
