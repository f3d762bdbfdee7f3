//! A `run` inside another, and several locks for one command.

use super::{run, served};
use crate::support::{server::BINARY, *};

#[tokio::test]
async fn a_run_that_would_wait_for_its_own_caller_exits_75_or_reenters() {
    let (_redis, server) = served().await;
    let inner =
        |flags: &str| format!("{BINARY} run --url {} --wait forever {flags} --", server.url);
    let outer = |script: String| Process::run(run(&server.url, "db", &script));
    outer(format!("{} true", inner("db"))).await.complains(75, "own caller");
    outer(format!("{} {} true", inner("other"), inner("db"))).await.complains(75, "own caller");

    let lease = server.take("db", json!({})).await;
    let as_holder = |flags| {
        let mut command = run(&server.url, flags, "echo $LEASEHOLD_FENCE; exit 3");
        command.env("LEASEHOLD_TOKEN", lease["token"].as_str().unwrap());
        Process::run(command)
    };
    as_holder("--wait forever db").await.complains(75, "--reenter");
    assert_eq!(as_holder("--reenter db").await.with(3).trim(), lease["fence"].to_string());
    server.release(&lease).await.ok();
    assert_ne!(as_holder("--reenter db").await.with(3).trim(), lease["fence"].to_string());
    assert_eq!(server.status("db").await["held"], false);
}

#[tokio::test]
async fn also_holds_every_lock_and_stops_the_command_when_one_is_lost() {
    let (_redis, server) = served().await;
    let script = "echo $LEASEHOLD_NAME $LEASEHOLD_FENCES started; exec sleep 600";
    let mut job = Process::start(run(&server.url, "--ttl 2s --also a --also c b", script));
    job.says("started").await;
    let fence = async |name| server.status(name).await["holders"][0]["fence"].clone();
    assert_eq!(
        job.stdout(),
        format!("b {} {} {} started\n", fence("b").await, fence("a").await, fence("c").await)
    );
    Process::run(run(&server.url, "--also c z", "true")).await.complains(75, "c is held by");
    Process::run(run(&server.url, "--also c --once x z", "true")).await.complains(2, "--also");
    server.post("c", "revoke", json!({})).await.ok();
    job.ended().await.complains(76, "was revoked");
    assert_eq!(server.get("/v1/locks").await.ok()["locks"], json!([]));
}
