use std::time::{Duration, Instant};

use crate::support::*;

async fn waiters_are_served_in_arrival_order(a: &Server, b: &Server) {
    let mut lease = a.take("job", json!({})).await;
    let mut waiters = Vec::new();
    for place in 0..12 {
        waiters.push([a, b][place % 2].join("job", json!({"owner": format!("w{place}")})).await);
    }
    let status = b.status("job").await;
    assert_eq!(
        (status["next"].as_array().unwrap().len(), &status["next"][9]["owner"]),
        (10, &json!("w9"))
    );

    for waiter in waiters {
        b.release(&lease).await.ok();
        a.acquire("job", json!({})).await.is("held");
        lease = waiter.await.unwrap().ok();
    }
}

async fn a_lease_counts_from_its_grant_not_from_the_request(a: &Server, b: &Server) {
    let sent = Instant::now();
    // The holder never releases, so nothing is published.
    a.take("job", json!({"ttl_ms": 3_000})).await;
    let lease = b.take("job", json!({"ttl_ms": 1_000, "wait_ms": 20_000})).await;
    assert_eq!(lease["ttl_ms"], 1_000);
    assert!(sent.elapsed().as_secs() >= 3);
    assert!((1_000..=sent.elapsed().as_millis() as u64).contains(&number(&lease["waited_ms"])));
    assert!(number(&lease["waited_ms"]) < 20_000, "granted at expiry, not by the last try");
}

async fn a_wait_that_runs_out_is_held_and_leaves_the_line(a: &Server, b: &Server) {
    a.take("job", json!({})).await;
    let sent = Instant::now();
    assert_eq!(b.acquire("job", json!({"wait_ms": 300})).await.is("held").json["waiting"], 0);
    assert!(sent.elapsed() >= Duration::from_millis(300));
}

async fn hanging_up_frees_the_place(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    let leaves = b.join("job", json!({"token": token(), "keep_place_ms": 10_000})).await;
    let stays = a.join("job", json!({})).await;
    leaves.abort();
    let hung_up = Instant::now();
    a.until("job", "waiting", 1).await;
    assert!(hung_up.elapsed() < Duration::from_secs(4), "freed, not lapsed");
    a.release(&lease).await.ok();
    stays.await.unwrap().ok();
}

async fn short_polls_keep_their_place(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    let poll =
        json!({"token": token(), "owner": "poller", "wait_ms": 100, "keep_place_ms": 10_000});
    a.acquire("job", poll.clone()).await.is("held");
    let later = b.join("job", json!({})).await;
    b.acquire("job", poll.clone()).await.is("held");

    a.release(&lease).await.ok();
    assert_eq!(b.acquire("job", json!({})).await.is("held").json["holders"], json!([]));
    let won = b.take("job", poll).await;
    a.release(&won).await.ok();
    later.await.unwrap().ok();
}

async fn a_kept_place_lapses_when_its_poller_goes(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    a.acquire("job", json!({"token": token(), "keep_place_ms": 500})).await.is("held");
    a.release(&lease).await.ok();
    assert!(number(&b.take("job", json!({"wait_ms": 20_000})).await["waited_ms"]) < 20_000);
}

async fn releasing_a_waiting_token_ends_its_wait(a: &Server, b: &Server) {
    a.take("job", json!({})).await;
    let token = token();
    let waiter = a.join("job", json!({"token": token})).await;
    b.post("job", "release", json!({"token": token})).await.is("lease_lost");
    waiter.await.unwrap().is("lease_lost");
    assert_eq!(b.status("job").await["waiting"], 0);
}

async fn an_older_request_cannot_give_up_its_retrys_place(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    let token = token();
    let older = a.join("job", json!({"token": token, "owner": "older"})).await;
    let _behind = a.join("job", json!({"owner": "behind"})).await;
    let retry = b.acquire("job", json!({"token": token, "owner": "newer", "wait_ms": 60_000}));
    let meanwhile = async {
        eventually("the retry has the place", async || {
            a.status("job").await["next"][0]["owner"] == "newer"
        })
        .await;
        older.abort();
        // Its clean-up is queued as its slot is freed, and so runs before the release.
        let others = if a.url == b.url { 2.0 } else { 1.0 };
        eventually("the older request is gone", async || {
            a.metric("leasehold_waiters").await == others
        })
        .await;
        a.release(&lease).await.ok();
    };
    assert_eq!(tokio::join!(retry, meanwhile).0.ok()["owner"], "newer");
}

async fn a_place_outlasts_its_lapse_time_while_its_server_lives(a: &Server, b: &Server) {
    let lease = a.take("job", json!({})).await;
    let first = a.join("job", json!({})).await;
    // A place that nobody keeps up, and that is younger, lapses first.
    a.acquire("job", json!({"token": token(), "keep_place_ms": 6_000})).await.is("held");
    b.until("job", "waiting", 1).await;
    let _second = b.join("job", json!({})).await;
    assert_eq!(b.status("job").await["waiting"], 2);
    b.release(&lease).await.ok();
    first.await.unwrap().ok();
}

on_every_store!(
    waiters_are_served_in_arrival_order,
    a_lease_counts_from_its_grant_not_from_the_request,
    a_wait_that_runs_out_is_held_and_leaves_the_line,
    hanging_up_frees_the_place,
    short_polls_keep_their_place,
    a_kept_place_lapses_when_its_poller_goes,
    releasing_a_waiting_token_ends_its_wait,
    an_older_request_cannot_give_up_its_retrys_place,
    a_place_outlasts_its_lapse_time_while_its_server_lives,
);
