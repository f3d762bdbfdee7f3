use crate::support::*;

on_every_store!(hosts_attend_and_are_triggered_and_output_is_kept);

async fn hosts_attend_and_are_triggered_and_output_is_kept(a: &Server, b: &Server) {
    a.steer("job", "trigger", json!({})).await.is("no_hosts");
    a.get("/v1/jobs/job").await.is("not_found");
    let host = |owner: &str, schedule: &str| {
        let jobs = json!([{"name": "job", "schedule": schedule, "tz": "Europe/Berlin"}]);
        json!({"token": token(), "owner": owner, "jobs": jobs, "wait_ms": 60_000})
    };
    let (mut first, mut second) = (host("web-1", "0 3 * * *"), host("web-2", "0 4 * * *"));
    let polls = [first.clone(), second.clone()].map(|body| {
        let api = b.api.clone();
        tokio::spawn(async move { api.call("/v1/attendance", body).await })
    });
    eventually("both attend", async || a.job("job").await["hosts"][1]["owner"] == "web-2").await;
    let job = a.get("/v1/jobs/job").await.ok();
    assert_eq!((&job["hosts_disagree"], &job["tz"]), (&json!(true), &json!("Europe/Berlin")));
    assert!(job["next_at"].is_string() && job["due_at"].is_string(), "{job}");

    let once = a.steer("job", "trigger", json!({"note": "now"})).await.ok()["once"].take();
    for poll in polls {
        let told = poll.await.unwrap().ok()["triggers"][0].take();
        assert_eq!((&told["once"], &told["note"]), (&once, &json!("now")));
    }
    (first["wait_ms"], second["leave"]) = (json!(0), json!(true));
    b.call("/v1/attendance", second).await.ok();
    let job = a.job("job").await;
    assert_eq!((&job["schedule"], &job["hosts_disagree"]), (&json!("0 3 * * *"), &json!(false)));

    let finish = async |once: &Value, outcome: &str, output: String| {
        let lease = b.take("job", json!({"once": once})).await;
        b.post(
            "job",
            "release",
            json!({"token": lease["token"], "outcome": outcome, "output": output}),
        )
        .await
    };
    a.get("/v1/jobs/job/output").await.is("not_found");
    let noisy = "\u{1}".repeat(8 * 1024);
    finish(&once, "failed", noisy.clone()).await.ok();
    assert_eq!(b.call("/v1/attendance", first).await.ok()["triggers"], json!([]));
    finish(&once, "done", "fine\n".into()).await.ok();
    let fence = &a.runs("job", "fence").await[0];
    let kept =
        json!({"once": once, "attempt": 2, "fence": fence, "outcome": "done", "output": "fine\n"});
    assert_eq!(a.get("/v1/jobs/job/output").await.ok(), kept);
    assert_eq!(a.get("/v1/jobs/job/output?failed=true").await.ok()["output"], noisy);
    finish(&json!("x"), "done", noisy + "x").await.is("invalid_request").says("8 KiB");

    a.steer("job", "pause", json!({})).await.ok();
    b.steer("job", "trigger", json!({})).await.is("paused");
    a.delete("/v1/jobs/job").await;
    b.get("/v1/jobs/job/output").await.is("not_found");

    a.finish(&a.take("late", json!({"once": "x", "due_ms": 1})).await, Some("done")).await.ok();
    eventually("it is overdue", async || a.job("late").await["state"] == "overdue").await;
    a.steer("late", "pause", json!({})).await.ok();
    a.acquire("late", json!({"once": "y", "due_ms": 600_000})).await.is("paused");
    assert_eq!(b.steer("late", "resume", json!({})).await.ok()["state"], "overdue");
}
