use std::{io::Write, time::Duration};

use super::{run, served};
use crate::support::*;

#[tokio::test]
async fn the_command_behaves_as_it_would_alone() {
    let (_redis, server) = served().await;
    let (stdin, mut pipe) = std::io::pipe().unwrap();
    writeln!(pipe, "input").unwrap();
    drop(pipe);
    let mut command = run(
        &server.url,
        "--once x a/b",
        r#"cat; yes | head -1; echo "$1|$LEASEHOLD_NAME|$LEASEHOLD_ONCE|$LEASEHOLD_FENCE|${#LEASEHOLD_TOKEN}""#,
    );
    command.args(["sh", "$HOME --ttl *"]);
    let ended = Process::with_stdin(command, stdin).ended().await;
    let fence = server.get("/v1/locks/a%2Fb/once/x").await.ok()["fence"].clone();
    assert_eq!(ended.with(0), format!("input\ny\n$HOME --ttl *|a/b|x|{fence}|32\n"));
    assert_eq!(ended.stderr, "");
}

#[tokio::test]
async fn the_commands_failure_is_the_wrappers_and_frees_the_lock() {
    let (_redis, server) = served().await;
    for (script, status) in [("exit 3", 3), ("kill -SEGV $$", 139), ("kill -40 $$", 168)] {
        let ended = Process::run(run(
            &server.url,
            "--once x --wait 0 --min-hold 1h job",
            &format!("ulimit -c 0; {script}"),
        ))
        .await;
        assert_eq!((ended.status, ended.stderr.as_str()), (status, ""));
    }
    for (program, status) in [("/nowhere", 127), ("/etc/passwd", 126)] {
        Process::run(server.cli(&format!("run --once x job -- {program}")))
            .await
            .complains(status, program);
    }
    assert_eq!(server.status("job").await["held"], false);
}

#[tokio::test]
async fn each_refusal_has_its_exit_status_and_runs_nothing() {
    let server = Server::start("--admin-key sesame --max-ttl 1h").await;
    server.with_key("sesame").take("job", json!({"owner": "web-1", "ttl_ms": 600_000})).await;
    let dead = format!("127.0.0.1:{}", process::reserve_port());
    let cases = [
        (&server.url, "--api-key sesame", 75, "job is held by web-1"),
        (&server.url, "--api-key sesame --wait 200ms -E 9", 9, "held by"),
        (&server.url, "--api-key sesame -E 0", 0, ""),
        (&server.url, "", 77, "LEASEHOLD_API_KEY"),
        (&server.url, "--api-key sesame --ttl 2h", 2, "ttl_ms"),
        (&server.url, "--ttl 500ms", 2, "at least 1s"),
        (&server.url, "--once-per 1500ms", 2, "whole seconds"),
        (&server.url, "--once x --shared", 2, "cannot be used with"),
        (&dead, "", 69, "no server could answer"),
    ];
    for (url, flags, status, cause) in cases {
        let ended = Process::run(run(url, &format!("{flags} job"), "echo ran")).await;
        ended.complains(status, cause);
        assert!(ended.stdout.is_empty() && ended.stderr.is_empty() == cause.is_empty());
    }
}

#[tokio::test]
async fn a_pause_is_69_unless_the_wait_outlasts_it() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "--min-pause 8s").await;
    redis.tell("FLUSHALL");
    Process::run(run(&server.url, "job", "true")).await.complains(69, "may have lost leases");
    Process::run(run(&server.url, "--wait 1m job", "true")).await.with(0);
}

#[tokio::test]
async fn the_lock_is_kept_until_the_whole_group_has_ended() {
    let (_redis, server) = served().await;
    let folder = tempfile::tempdir().unwrap();
    let mut command = run(
        &server.url,
        "--ttl 2s --limit 1 job",
        "(until [ -e go ]; do sleep 0.1; done) & echo started",
    );
    command.current_dir(&folder);
    let mut job = Process::start(command);
    job.says("started").await;
    // Five renewals take longer than the lease.
    server.has_answered("renew", 5).await;
    let holder = server.status("job").await["holders"][0].clone();
    assert_eq!(holder["mode"], "shared");
    assert!(holder["owner"].as_str().unwrap().ends_with(&format!(":{}", job.id())));
    Process::run(run(&server.url, "--shared job", "true")).await.with(0);
    std::fs::write(folder.path().join("go"), "").unwrap();
    job.ended().await.with(0);
}

#[tokio::test]
async fn one_failed_renewal_leaves_the_command_alone() {
    let (_redis, server) = served().await;
    let proxy = Proxy::to(&server.address).await;
    proxy.set(|rules| rules.cut_reply_to = Some("/renew"));
    let ended = Process::run(run(&proxy.url(), "--ttl 3s job", "sleep 4")).await;
    assert_eq!(
        (ended.status, ended.stderr.as_str(), proxy.rules.lock().unwrap().cut_reply_to),
        (0, "", None)
    );
}

#[tokio::test]
async fn a_renewal_in_flight_does_not_bring_the_lock_back() {
    let (_redis, server) = served().await;
    let proxy = Proxy::to(&server.address).await;
    proxy.set(|rules| rules.delay = Some(("/renew", Duration::from_secs(2))));
    Process::run(run(&proxy.url(), "--ttl 8s job", "sleep 2.8")).await.with(0);
    assert!(proxy.rules.lock().unwrap().delay.is_none());
    let reached_the_server = async || proxy.rules.lock().unwrap().delayed_sent;
    eventually("the renewal is let through", reached_the_server).await;
    assert_eq!(server.status("job").await["held"], false);
}

#[tokio::test]
async fn a_failed_release_only_warns() {
    let (_redis, server) = served().await;
    let script = format!("kill -9 {}", server.process.id());
    Process::run(run(&server.url, "--once x job", &script)).await.complains(0, "may run again");
}

#[tokio::test]
async fn a_job_longer_than_its_lease_outlives_one_of_its_servers() {
    let (redis, mut first) = served().await;
    let second = Server::on_redis(&redis.url(), "").await;
    let mut job = Process::start(run(
        &format!("{},{}", first.url, second.url),
        "--ttl 2s job",
        "echo started; sleep 5",
    ));
    job.says("started").await;
    first.has_answered("renew", 1).await;
    first.process.kill();
    let ended = job.ended().await;
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
}

#[tokio::test]
async fn polls_keep_their_place_behind_an_impatient_proxy() {
    let (_redis, server) = served().await;
    let proxy = Proxy::to(&server.address).await;
    proxy.set(|rules| rules.impatience = Some(Duration::from_secs(2)));
    let lease = server.take("job", json!({})).await;
    let mut job =
        Process::start(run(&proxy.url(), "--wait 1m --poll 500ms job", "echo $LEASEHOLD_FENCE"));
    server.until("job", "waiting", 1).await;
    let later = server.join("job", json!({})).await;
    // Nine polls take twice as long as the proxy waits.
    server.has_answered("acquire", 10).await;
    server.release(&lease).await.ok();
    let fence: u64 = job.ended().await.with(0).trim().parse().unwrap();
    assert!(fence < number(&later.await.unwrap().ok()["fence"]));
}
