//! What someone on call asks: what ran last night, what did not, and what is frozen.

use super::{repeat, run, served};
use crate::support::*;

const EACH_SECOND: &str = "* * * * * *";

async fn all_runs(server: &Server) -> Vec<Value> {
    server.get("/v1/runs?limit=1000").await.ok()["runs"].as_array().unwrap().clone()
}

async fn first_with(server: &Server, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
    eventually(what, async || all_runs(server).await.iter().any(&fits)).await;
    all_runs(server).await.into_iter().find(fits).unwrap()
}

#[tokio::test]
async fn every_occasion_has_one_row_whether_it_ran_was_skipped_or_was_missed() {
    let (redis, server) = served().await;
    let script = "test -e long || { touch long; sleep 2.5; }";
    let (folder, mut command) =
        (tempfile::tempdir().unwrap(), repeat(&server.url, EACH_SECOND, "--keep-output", script));
    command.current_dir(&folder);
    let mut host = Process::start(command);
    let has_note =
        |run: &Value, note: &str| run["note"].as_str().is_some_and(|it| it.starts_with(note));
    let skipped = first_with(&server, "one is skipped", |run| {
        has_note(run, "an earlier run was still going")
    })
    .await;
    assert_eq!((&skipped["outcome"], &skipped["attempt"]), (&json!("skipped"), &json!(0)));
    assert!(server.job("job").await["command"].as_str().unwrap().contains("touch long"));

    server.steer("job", "pause", json!({"note": "database move"})).await.ok();
    first_with(&server, "one is paused", |run| has_note(run, "paused: database move")).await;
    host.kill();
    server.steer("job", "resume", json!({})).await.ok();
    first_with(&server, "a streak shares a row", |run| {
        run["outcome"] == "missed" && run["occasions"].as_u64() > Some(2)
    })
    .await;

    // The rows and their index outlive a wipe.
    redis.tell("FLUSHALL");
    answered(async || server.get("/v1/runs").await).await;
    server.steer("job", "pause", json!({})).await.ok();
    let second =
        |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let runs = server.get("/v1/locks/job/runs?limit=1000").await.ok()["runs"].take();
    let mut covered = Vec::new();
    for run in runs.as_array().unwrap() {
        let (last, count) = (second(&run["once"]), run["occasions"].as_i64().unwrap_or(1));
        assert!(count == 1 || second(&run["first_at"]) == last + 1 - count, "{run}");
        covered.extend(last + 1 - count..=last);
    }
    covered.sort_unstable();
    assert!(covered.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{runs:#}");
    assert!(all_runs(&server).await.contains(&skipped));
}

#[tokio::test]
async fn an_occasion_that_starts_late_is_no_longer_missed() {
    let (_redis, server) = served().await;
    let jobs = json!([{"name": "job", "schedule": "*/3 * * * * *", "tz": "UTC"}]);
    server
        .call("/v1/attendance", json!({"token": token(), "owner": "dead", "jobs": jobs}))
        .await
        .ok();
    let once =
        first_with(&server, "one is missed", |run| run["outcome"] == "missed").await["once"].take();
    server.take("job", json!({"once": once})).await;
    let outcomes: Vec<_> =
        all_runs(&server).await.into_iter().filter(|run| run["once"] == once).collect();
    assert!(outcomes.len() == 1 && outcomes[0]["outcome"] == "running", "{outcomes:?}");
}

#[tokio::test]
async fn one_command_says_what_failed_and_why() {
    let (_redis, server) = served().await;
    let says = async |args: &str| Process::run(server.cli(args)).await.with(0).to_owned();
    assert_eq!(says("runs").await.trim(), "No run is remembered.");
    Process::run(run(&server.url, "--once a --owner web-2 --attempts 1 backup", "exit 3"))
        .await
        .with(3);
    Process::run(run(&server.url, "--once a report", "true")).await.with(0);
    server
        .finish(&server.take("sync", json!({"once": "a", "due_ms": 100})).await, Some("done"))
        .await
        .ok();
    first_with(&server, "it is missed", |run| run["outcome"] == "missed").await;

    let failed = says("runs --since 12h --failed").await;
    let [_, missed, failure] = failed.lines().collect::<Vec<_>>()[..] else { panic!("{failed}") };
    assert!(
        ["sync", "missed", "no run had started"].iter().all(|it| missed.contains(it)),
        "{failed}"
    );
    assert!(["backup", "web-2", "exit status 3"].iter().all(|it| failure.contains(it)), "{failed}");
    assert_eq!(says("runs --prefix rep").await.lines().count(), 2);
    for narrowed in ["runs --until 1h", "runs --failed report", "runs --since 2999-01-01"] {
        assert!(says(narrowed).await.contains("No run that is remembered matches"));
    }
    Process::run(server.cli("runs --limit 1")).await.complains(0, "raise --limit");
    Process::run(server.cli("runs --since yesterday")).await.complains(2, "such as 30m or 12h");
}

#[tokio::test]
async fn a_freeze_shows_in_the_status_and_lets_a_hotfix_through() {
    let (_redis, server) = served().await;
    let says = async |args: &str| Process::run(server.cli(args)).await.with(0).to_owned();
    assert!(
        says("pause --prefix deploy: --from 2d --for 1d").await.contains("will be paused from")
    );
    assert!(says("status deploy:web").await.contains("free"));
    says("pause --prefix deploy: --note year-end").await;
    let status = says("status deploy:web").await;
    assert!(status.contains("(year-end)") && !status.contains("free"), "{status}");
    Process::run(run(&server.url, "deploy:web", "true")).await.with(75);
    Process::run(run(&server.url, "--override-pause deploy:web", "true")).await.with(0);
    assert!(says("runs deploy:web").await.contains("overrode a pause"));
    Process::run(server.cli("pause --from 1h deploy:web")).await.complains(2, "--from");
}
