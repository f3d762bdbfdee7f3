use reqwest::Method;

use crate::support::*;

async fn a_done_id_is_refused_until_it_is_forgotten(a: &Server, b: &Server) {
    let (body, path) =
        (json!({"once": "shard/7", "owner": "web-1"}), "/v1/locks/job/once/shard%2F7");
    let lease = a.take("job", body.clone()).await;
    b.get(path).await.is("not_found");
    a.release(&lease).await.is("invalid_request").says("outcome");
    a.finish(&lease, Some("done")).await.ok();

    let mark = b.get(path).await.ok();
    assert_eq!(
        (&mark["id"], &mark["owner"], &mark["fence"]),
        (&json!("shard/7"), &json!("web-1"), &lease["fence"])
    );
    // Done outranks held.
    let other = b.take("job", json!({"once": "shard/8"})).await;
    assert_eq!(b.acquire("job", body.clone()).await.is("already_done").json["done"], mark);
    b.finish(&other, Some("failed")).await.ok();
    b.take("other-job", body.clone()).await;

    for _ in 0..2 {
        assert_eq!(Reply::to(a.request(Method::DELETE, path)).await.status, 204);
    }
    b.take("job", body).await;
}

async fn a_done_id_is_remembered_only_as_long_as_asked(a: &Server, b: &Server) {
    let lease = a.take("job", json!({"once": "x", "remember_ms": 200})).await;
    a.finish(&lease, Some("done")).await.ok();
    a.outlast("job", 200).await;
    b.get("/v1/locks/job/once/x").await.is("not_found");
    b.take("job", json!({"once": "x"})).await;
}

async fn hosts_with_skewed_clocks_run_a_short_job_once(a: &Server, b: &Server) {
    for (name, body) in
        [("by-once", json!({"once": "03:00"})), ("by-hold", json!({"min_hold_ms": 30_000}))]
    {
        let host = async |server: &Server, skew_ms| {
            pause(skew_ms).await;
            let reply = server.acquire(name, body.clone()).await;
            if reply.status == 200 {
                pause(10).await;
                server.finish(&reply.json, Some("done")).await.ok();
            }
            reply.status
        };
        let mut statuses: [u16; 3] = tokio::join!(host(a, 0), host(b, 300), host(a, 600)).into();
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409]);
    }
}

async fn the_next_in_line_takes_over_until_one_finishes(a: &Server, b: &Server) {
    let body = json!({"once": "tick"});
    let fails = a.take("job", body.clone()).await;
    let dies = b.join("job", json!({"once": "tick", "ttl_ms": 300})).await;
    let finishes = a.join("job", body.clone()).await;
    // This one takes the lock next and keeps it, so those behind cannot learn by reaching the head.
    let unrelated = a.join("job", json!({"ttl_ms": 600_000})).await;
    let standbys = [a.join("job", body.clone()).await, b.join("job", body).await];

    a.finish(&fails, Some("failed")).await.ok();
    dies.await.unwrap().ok();
    let lease = finishes.await.unwrap().ok();
    b.finish(&lease, Some("done")).await.ok();
    for standby in standbys {
        let told = tokio::time::timeout(std::time::Duration::from_secs(15), standby).await;
        assert_eq!(
            told.expect("a wake-up, not the slow poll").unwrap().is("already_done").json["done"]["fence"],
            lease["fence"]
        );
    }
    unrelated.await.unwrap().ok();
    assert_eq!(a.status("job").await["waiting"], 0);
}

on_every_store!(
    a_failure_is_final_on_request_unless_it_was_interrupted,
    a_done_id_is_refused_until_it_is_forgotten,
    a_done_id_is_remembered_only_as_long_as_asked,
    hosts_with_skewed_clocks_run_a_short_job_once,
    the_next_in_line_takes_over_until_one_finishes,
);

async fn a_failure_is_final_on_request_unless_it_was_interrupted(a: &Server, b: &Server) {
    let terms = json!({"once": "x", "retry_failed": false});
    let token = a.take("job", terms.clone()).await["token"].take();
    let cut_short = |outcome| json!({"token": token, "outcome": outcome, "interrupted": true});
    a.post("job", "release", cut_short("done")).await.is("invalid_request").says("`failed`");
    a.post("job", "release", cut_short("failed")).await.ok();
    let second = b.take("job", terms.clone()).await;
    let standby = a.join("job", terms.clone()).await;
    b.finish(&second, Some("failed")).await.ok();
    standby.await.unwrap().is("attempts_spent");
    b.acquire("job", terms).await.is("attempts_spent");
    assert_eq!(a.take("job", json!({"once": "x"})).await["attempt"], 3);
}
