use futures_util::future::join_all;

use crate::support::*;

on_every_store!(one_search_covers_every_run, successes_do_not_push_a_failure_out);

async fn run(server: &Server, name: &str, once: usize, outcome: &str) -> Value {
    let lease = server.take(name, json!({"once": once.to_string()})).await;
    let release =
        json!({"token": lease["token"], "outcome": outcome, "output": format!("run {once}")});
    server.post(name, "release", release).await.ok();
    lease
}

async fn search(server: &Server, query: &str) -> Vec<Value> {
    let (mut runs, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("/v1/runs?{query}&cursor={cursor}")).await.ok();
        runs.extend(page["runs"].as_array().unwrap().clone());
        match page["next_cursor"].as_str() {
            Some(next) => cursor = next.into(),
            None => return runs,
        }
    }
}

fn each(runs: &[Value], field: &str) -> Value {
    runs.iter().map(|run| run[field].clone()).collect()
}

async fn one_search_covers_every_run(a: &Server, b: &Server) {
    assert_eq!(a.get("/v1/runs").await.ok(), json!({"runs": [], "next_cursor": null}));
    let job = async |n: usize| {
        for once in 0..if n == 0 { 30 } else { 2 } {
            run(a, &format!("job:{n}"), once, if (n, once) == (7, 0) { "failed" } else { "done" })
                .await;
        }
    };
    join_all((0..20).map(job)).await;
    pause(5).await;
    a.take("deploy", json!({"remember_ms": 600_000, "ttl_ms": 100})).await;
    a.outlast("deploy", 100).await;
    a.take("job:7", json!({"once": "now"})).await;

    let all = search(b, "limit=1000").await;
    let starts: Vec<jiff::Timestamp> =
        all.iter().map(|run| run["started_at"].as_str().unwrap().parse().unwrap()).collect();
    assert!(all.len() == 70 && starts.is_sorted_by(|one, other| one >= other), "{all:?}");
    assert_eq!(each(&search(b, "limit=7").await, "fence"), each(&all, "fence"));
    let undone = search(b, "outcome=failed,%20Expired,running").await;
    assert_eq!(each(&undone, "name"), json!(["job:7", "deploy", "job:7"]));
    assert_eq!(each(&search(b, "outcome=expired").await, "name"), json!(["deploy"]));
    assert_eq!(search(b, "prefix=job:1&outcome=&since=").await.len(), 22);
    assert_eq!(search(b, &format!("since={}", starts[1])).await.len(), 2);
    assert_eq!(search(b, &format!("until={}", starts[1])).await.len(), 68);
    assert_eq!(
        each(a.job("job:7").await["recent"].as_array().unwrap(), "outcome"),
        json!(["running", "done", "failed"])
    );
    for (query, field) in
        [("since=yesterday", "`since`"), ("outcome=bad", "`outcome`"), ("cursor=x", "`cursor`")]
    {
        a.get(&format!("/v1/runs?{query}")).await.is("invalid_request").says(field);
    }
    a.delete("/v1/jobs/job:0").await;
    assert_eq!(search(b, "").await.len(), 40);
}

async fn successes_do_not_push_a_failure_out(a: &Server, b: &Server) {
    let mut failures = Vec::new();
    for once in 0..11 {
        failures.push(run(a, "job", once, "failed").await["fence"].take());
    }
    for once in 11..131 {
        run(a, "job", once, "done").await;
    }
    let kept = b.get("/v1/locks/job/runs?limit=1000").await.ok()["runs"].take();
    assert_eq!((kept.as_array().unwrap().len(), search(b, "").await.len()), (112, 112));
    assert_eq!(search(b, "outcome=failed").await.len(), 11);
    let output = async |query: String| b.get(&format!("/v1/jobs/job/output?{query}")).await;
    output(format!("fence={}", failures[0])).await.is("not_found");
    assert_eq!(output(format!("fence={}", failures[1])).await.ok()["output"], "run 1");
    assert_eq!(output(format!("fence={}", kept[0]["fence"])).await.ok()["output"], "run 130");
    assert_eq!(output("failed".into()).await.ok()["output"], "run 10");
}
