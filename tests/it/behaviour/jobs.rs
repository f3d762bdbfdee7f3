use crate::support::*;

on_every_store!(
    attempts_are_counted_spaced_and_spent,
    a_cancel_closes_the_occasion_and_a_pause_refuses_runs,
    runs_and_states_account_for_a_job,
    a_note_or_a_revoke_answers_a_watcher,
);

async fn attempts_are_counted_spaced_and_spent(a: &Server, b: &Server) {
    let terms = |extra: Value| {
        let mut terms = json!({"once": "x", "attempts": 2, "retry_delay_ms": 1_500});
        terms.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        terms
    };
    let first = a.take("job", terms(json!({}))).await;
    assert_eq!(b.take("job", terms(json!({"token": first["token"]}))).await["attempt"], 1);
    let failed = std::time::Instant::now();
    a.finish(&first, Some("failed")).await.ok();
    let second =
        b.take("job", terms(json!({"wait_ms": 20_000, "owner": "b", "ttl_ms": 2_000}))).await;
    assert_eq!(second["attempt"], 2);
    assert!(failed.elapsed().as_millis() >= 1_500);

    // The last attempt may yet succeed, until its holder vanishes.
    let waiter = a.join("job", terms(json!({}))).await;
    let spent = waiter.await.unwrap();
    let last = &spent.is("attempts_spent").json["last_run"];
    assert_eq!((&last["outcome"], &last["owner"]), (&json!("expired"), &json!("b")));
    let third = a.take("job", json!({"once": "x"})).await;
    assert_eq!(third["attempt"], 3);
    let waiter = b.join("job", terms(json!({}))).await;
    a.finish(&third, Some("failed")).await.ok();
    waiter.await.unwrap().is("attempts_spent");
    a.acquire("job", json!({"once": "x", "retry_delay_ms": 60_000}))
        .await
        .is("held")
        .says("retry_delay_ms");

    b.delete("/v1/locks/job/once/x").await;
    assert_eq!(a.take("job", terms(json!({}))).await["attempt"], 1);
    a.acquire("other", json!({"attempts": 1})).await.is("invalid_request").says("needs `once`");
}

async fn a_cancel_closes_the_occasion_and_a_pause_refuses_runs(a: &Server, b: &Server) {
    a.steer("job", "cancel", json!({})).await.is("not_found");
    let running = a.take("job", json!({"once": "x"})).await;
    let standby = b.join("job", json!({"once": "x"})).await;
    let mark = b.steer("job", "cancel", json!({"note": "bad input"})).await.ok();
    assert_eq!((&mark["outcome"], &mark["fence"]), (&json!("cancelled"), &running["fence"]));
    assert_eq!(standby.await.unwrap().is("already_done").json["done"], mark);
    a.renew(&running).await.is("lease_lost");
    a.finish(&running, Some("failed")).await.ok();
    assert_eq!(a.runs("job", "note").await, json!(["bad input"]));
    assert_eq!(a.job("job").await["state"], "ok");
    a.steer("job", "cancel", json!({"once": "later"})).await.ok();
    b.acquire("job", json!({"once": "later"})).await.is("already_done");

    let running = a.take("job", json!({"once": "y", "due_ms": 600_000})).await;
    let standby = b.join("job", json!({"once": "z"})).await;
    assert_eq!(a.steer("job", "pause", json!({"note": "move"})).await.ok()["state"], "paused");
    assert_eq!(standby.await.unwrap().is("paused").json["pause"]["note"], "move");
    a.renew(&running).await.ok();
    a.finish(&running, Some("done")).await.ok();
    a.steer("job", "cancel", json!({"once": "y"})).await.is("already_done");
    a.acquire("job", json!({})).await.is("paused");
    let resumed = b.steer("job", "resume", json!({})).await.ok();
    assert_eq!((&resumed["state"], &resumed["pause"]), (&json!("ok"), &Value::Null));

    // A due time that passes during a pause is excused.
    a.steer("new", "pause", json!({})).await.ok();
    a.acquire("new", json!({"once": "x", "due_ms": 300})).await.is("paused");
    pause(400).await;
    assert_eq!(b.steer("new", "resume", json!({})).await.ok()["state"], "ok");

    a.steer("job", "pause", json!({"for_ms": 300})).await.ok();
    eventually("the pause ends", async || {
        b.acquire("job", json!({"once": "z"})).await.status == 200
    })
    .await;
}

async fn runs_and_states_account_for_a_job(a: &Server, b: &Server) {
    let done = a.take("job", json!({"once": "1", "note": "starting"})).await;
    assert_eq!(b.job("job").await["state"], "running");
    a.post("job", "release", json!({"token": done["token"], "outcome": "done", "note": "12 rows"}))
        .await
        .ok();
    assert_eq!(b.get("/v1/locks/job/once/1").await.ok()["note"], "12 rows");
    a.finish(&a.take("job", json!({"once": "2"})).await, Some("failed")).await.ok();
    a.take("job", json!({"once": "2"})).await;
    b.post("job", "revoke", json!({"force": true})).await.ok();
    let failed = b.job("job").await;
    assert!(failed["state"] == "failed" && failed["last_done_at"].is_string());
    let hung = a.take("job", json!({"once": "3", "due_ms": 300})).await;
    assert_eq!(b.runs("job", "outcome").await, json!(["running", "revoked", "failed", "done"]));
    assert_eq!(b.runs("job", "attempt").await, json!([1, 2, 1, 1]));
    let overdue = async || b.get("/v1/jobs?state=overdue").await.ok()["jobs"][0]["name"] == "job";
    eventually("it is overdue", overdue).await;
    let is_counted = async || b.metric(r#"leasehold_jobs{state="overdue"}"#).await == 1.0;
    eventually("the metric shows it", is_counted).await;
    assert_eq!(b.get("/v1/jobs?state=ok").await.ok()["jobs"], json!([]));
    b.get("/v1/jobs?state=late").await.is("invalid_request");

    a.finish(&hung, Some("done")).await.ok();
    b.delete("/v1/jobs/job").await;
    assert_eq!((a.job("job").await, a.runs("job", "once").await), (Value::Null, json!([])));
    a.acquire("job", json!({"once": "1"})).await.is("already_done");

    for once in 0..110 {
        a.finish(&a.take("busy", json!({"once": once.to_string()})).await, Some("done")).await.ok();
    }
    let onces = b.runs("busy", "once").await;
    assert_eq!((&onces[0], &onces[99]), (&json!("109"), &json!("10")));
    a.finish(&a.take("brief", json!({"once": "x", "remember_ms": 200})).await, Some("failed"))
        .await
        .ok();
    eventually("it is forgotten", async || b.job("brief").await.is_null()).await;
}

async fn a_note_or_a_revoke_answers_a_watcher(a: &Server, b: &Server) {
    for mode in ["exclusive", "shared"] {
        let lease = a.take(mode, json!({"mode": mode, "note": "10.0.0.1"})).await;
        let noted = |note| a.post(mode, "renew", json!({"token": lease["token"], "note": note}));
        let after = async |action: &str, body: Value| {
            let path = format!(
                "/v1/locks/{mode}?wait_ms=100000&after={}",
                b.status(mode).await["version"].as_str().unwrap()
            );
            let once_it_waits = async {
                eventually("it watches", async || b.metric("leasehold_waiters").await == 1.0).await;
                a.post(mode, action, body).await.ok()
            };
            tokio::join!(b.get(&path), once_it_waits).0.ok()["holders"][0].clone()
        };
        let version = b.status(mode).await["version"].clone();
        noted("10.0.0.1").await.ok();
        assert_eq!(b.status(mode).await["version"], version);
        let renewed = after("renew", json!({"token": lease["token"], "note": "10.0.0.2"})).await;
        assert_eq!(renewed["note"], "10.0.0.2");
        assert_eq!(after("revoke", json!({})).await["state"], "revoked");
    }
}
