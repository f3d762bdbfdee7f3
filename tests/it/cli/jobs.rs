//! Attempts, time-outs, and the commands that show and steer a job.

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use super::{STUBBORN, are_gone, processes_of, run, served};
use crate::support::{server::BINARY, *};

#[tokio::test]
async fn a_job_that_always_fails_runs_as_often_as_its_attempts_allow() {
    let (_redis, server) = served().await;
    let host = |flags| Process::run(run(&server.url, flags, "echo $LEASEHOLD_ATTEMPT; exit 3"));
    let hosts = join_all((0..12).map(|_| host("--once x --attempts 2 job"))).await;
    assert_eq!(hosts.iter().map(|host| host.stdout.lines().count()).sum::<usize>(), 2);
    for host in hosts {
        if host.stdout.is_empty() { host.complains(74, "are spent") } else { _ = host.with(3) }
    }
    assert_eq!(server.runs("job", "note").await, json!(["exit status 3", "exit status 3"]));

    let began = std::time::Instant::now();
    let alone = host("--once y --attempts 3 --retry-delay 700ms --wait 0 job").await;
    assert_eq!(alone.with(3), "1\n2\n3\n");
    assert!(began.elapsed().as_millis() >= 1_400);
}

#[tokio::test]
async fn a_timeout_stops_a_hung_job_and_its_helpers_and_a_standby_takes_over() {
    let (_redis, server) = served().await;
    let mut hung = Process::start(run(
        &server.url,
        "--once x --ttl 2s --timeout 1s --kill-after 3s job",
        STUBBORN,
    ));
    let processes = processes_of(&hung).await;
    Process::run(run(&server.url, "--once x job", "true")).await.with(0);
    assert!(are_gone(&processes));
    hung.ended().await.complains(124, "timed out after 1s");
    assert_eq!(server.runs("job", "note").await, json!([null, "timed out after 1s"]));

    let helper = Process::run(run(&server.url, "--timeout 5s job", "sleep 600 &")).await;
    helper.complains(124, "left running: sleep (");

    let mut signalled = Process::start(run(&server.url, "--kill-after 500ms job", STUBBORN));
    let processes = processes_of(&signalled).await;
    signalled.signal(Signal::SIGTERM);
    signalled.ended().await.with(137);
    assert!(are_gone(&processes));
}

#[tokio::test]
async fn an_operator_cancels_pauses_resumes_and_retires() {
    let (_redis, server) = served().await;
    let says = async |args: &str, text: &str| {
        let ended = Process::run(server.cli(args)).await;
        assert!(ended.with(0).contains(text), "{args}: {}", ended.stdout);
    };
    let host = |once| {
        run(
            &server.url,
            &format!("-v --ttl 2s --once {once} --note \u{1b}[2J job"),
            "echo started; exec sleep 600",
        )
    };
    let mut running = Process::start(host("x"));
    running.says("started").await;
    let mut standby = Process::start(host("x"));
    standby.says("waiting: job is held by").await;
    says("status job", "\\u001b[2J").await;
    says("list", "HELD FOR").await;
    says("cancel --note wrong job", "Cancelled x of job").await;
    running.ended().await.complains(76, "cancelled");
    let skipped = standby.ended().await;
    skipped.complains(0, "was cancelled at");
    assert_eq!(skipped.stdout, "");
    says("runs job", "cancelled  wrong").await;

    says("pause --for 2d job", "Paused job until 20").await;
    says("pause jbo", "check the name").await;
    says("jobs --state paused job", "job   paused").await;
    Process::run(host("y")).await.complains(75, "job is paused until 20");
    says("resume --json job", r#""state":"ok""#).await;
    says("forget job never", "nothing to forget").await;
    says("retire job", "Retired").await;
    says("runs job", "No run of job").await;
    for misspelt in ["cancel --once x jbo2", "retire jbo2"] {
        Process::run(server.cli(misspelt)).await.complains(1, "No such job");
    }
}

#[tokio::test]
async fn a_failure_keeps_the_commands_own_note_and_the_end_of_its_output() {
    let server = Server::start("").await;
    let script = format!(
        "{BINARY} renew --url {} --note '7 of 9' job; seq 100000; setsid sleep 20 & exit 3",
        server.url
    );
    let ended = Process::run(run(&server.url, "--once x --keep-output job", &script)).await;
    assert_eq!(ended.with(3).lines().count(), 100_001);
    assert_eq!(server.runs("job", "note").await, json!(["7 of 9; exit status 3"]));
    let kept = server.get("/v1/jobs/job/output").await.ok()["output"].take();
    assert_eq!(kept, ended.stdout[ended.stdout.len() - 8 * 1024..]);
    Process::run(server.cli("cancel job")).await.complains(1, "No run of this job is running");
    Process::run(run(&server.url, "--ttl 3d job", "true")).await.complains(2, "--max-ttl");
}

#[tokio::test]
async fn a_long_run_within_its_timeout_is_not_overdue_and_its_standbys_are_quiet() {
    let server = Server::start("").await;
    let host = || {
        let mut run = server.cli("run --tz UTC --ttl 4s --timeout 1h --schedule");
        run.args(["* * * * * *", "job", "--", "sh", "-c", "echo started; exec sleep 600"]);
        run
    };
    let running = Process::start(host());
    running.says("started").await;
    let began = std::time::Instant::now();
    while began.elapsed().as_secs() < 10 {
        let standby = Process::run(host()).await;
        assert_eq!((standby.with(0), &*standby.stderr), ("", ""));
        assert_eq!(server.job("job").await["state"], "running");
    }
}

#[tokio::test]
async fn a_success_outlasts_an_outage_shorter_than_the_lease_and_no_wait_for_it_is_silent() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let mut job = Process::start(run(&server.url, "--once x job", "echo started; sleep 1"));
    job.says("started").await;
    redis.process.signal(Signal::SIGSTOP);
    let mut standby = Process::start(run(&server.url, "--once x job", "echo again"));
    standby.says("retrying: no server can say yes or no").await;
    job.says("no server has heard so yet").await;
    pause(8_000).await;
    redis.process.signal(Signal::SIGCONT);
    assert!(!job.ended().await.stderr.contains("may run again"));
    assert_eq!(standby.ended().await.with(0), "");
}
