//! A host starts nothing that cron on one machine would not have started.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use jiff::Timestamp;
use nix::sys::signal::Signal;

use super::{
    run,
    tab::{Tab, attended, daily_in, has_passed, stop},
};
use crate::support::*;

fn daily(schedule: &str, command: &str) -> String {
    format!("# leasehold: name=job schedule='{schedule}'\n@daily {command}")
}

/// Starts a host, and stops it when it has settled on a future occasion.
async fn restart(tab: &Tab, server: &Server) {
    let host = Process::start(tab.cron(&server.url, "-v"));
    host.says("the next occasion is").await;
    stop(host).await;
}

#[tokio::test]
async fn a_line_that_fails_runs_once_on_three_hosts_and_after_a_restart_and_a_wipe() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    let tab = Tab::of(&daily(&daily_in(6).1, "echo >> charged; exit 1"));
    let hosts = [(); 3].map(|()| Process::start(tab.cron(&server.url, "")));
    for host in hosts {
        host.says("exit status 1").await;
        stop(host).await;
    }
    redis.tell("FLUSHALL");
    restart(&tab, &server).await;
    assert_eq!(tab.read("charged"), "\n");

    let again = Process::start(tab.cron(&server.url, "--attempts 2"));
    again.says("exit status 1").await;
    assert_eq!(tab.read("charged"), "\n\n");
}

#[tokio::test]
async fn a_failure_or_a_timeout_closes_a_period_but_not_a_once_id() {
    let server = Server::start("").await;
    let host = async |flags: &str, script| Process::run(run(&server.url, flags, script)).await;
    host("--once-per 400d --tz UTC fails", "exit 3").await.with(3);
    host("--once-per 400d --tz UTC --timeout 100ms hangs", "sleep 60").await.with(124);
    for name in ["fails", "hangs"] {
        host(&format!("--once-per 400d --tz UTC {name}"), "true").await.complains(74, "are spent");
    }
    host("--once x job", "exit 3").await.with(3);
    assert_eq!(host("--once x job", "echo again").await.with(0), "again\n");
}

#[tokio::test]
async fn a_schedule_that_is_edited_to_a_minute_ago_waits_for_tomorrow() {
    let server = Server::start("").await;
    for options in ["", "# leasehold: catch-up=1d\n"] {
        let with = |seconds| options.to_owned() + &daily(&daily_in(seconds).1, "echo >> ran");
        let tab = Tab::of(&with(5));
        let host = Process::start(tab.cron(&server.url, "-v"));
        tab.gets("ran", 1).await;
        tab.write(&with(-60));
        let has_settled = async || {
            host.stderr().split_once("again").is_some_and(|it| it.1.contains("next occasion is"))
        };
        eventually("it follows the edit", has_settled).await;
        stop(host).await;
        restart(&tab, &server).await;
        assert_eq!(tab.read("ran"), "\n");
    }
}

#[tokio::test]
async fn what_fell_in_a_pause_is_not_joined_though_no_host_saw_the_pause() {
    let case = async |(pause, resume, runs): (&str, &str, &str)| {
        let (server, (at, schedule)) = (Server::start("").await, daily_in(12));
        let tab = Tab::of(&daily(&schedule, "echo >> ran"));
        let host = Process::start(tab.cron(&server.url, ""));
        attended(&server, "job", 1).await;
        stop(host).await;
        Process::run(server.cli(pause)).await.with(0);
        has_passed(at).await;
        Process::run(server.cli(resume)).await.with(0);
        eventually("it has resumed", async || server.job("job").await["pause"].is_null()).await;
        restart(&tab, &server).await;
        assert_eq!(tab.read("ran"), runs, "{pause}");
    };
    let cases = [
        ("pause job", "resume job", ""),
        ("pause --for 14s job", "jobs", ""),
        ("pause --prefix jo", "resume --prefix jo", ""),
        ("pause --prefix other", "resume --prefix other", "\n"),
    ];
    join_all(cases.map(case)).await;
}

#[tokio::test]
async fn a_host_that_slept_through_a_pause_does_not_run_what_fell_in_it() {
    let (server, (at, schedule)) = (Server::start("").await, daily_in(8));
    let tab = Tab::of(&daily(&schedule, "echo >> ran"));
    let host = Process::start(tab.cron(&server.url, "-v"));
    attended(&server, "job", 1).await;
    host.says("the next occasion is").await;
    host.signal(Signal::SIGSTOP);
    server.steer("job", "pause", json!({})).await.ok();
    has_passed(at + jiff::SignedDuration::from_secs(2)).await;
    server.steer("job", "resume", json!({})).await.ok();
    host.signal(Signal::SIGCONT);
    host.says("fell before the end of a pause").await;
    assert_eq!(tab.read("ran"), "");
}

#[tokio::test]
async fn three_hosts_start_each_occasion_once_through_edits_restarts_a_pause_and_a_wipe() {
    let redis = Redis::start("").await;
    let [a, b] = servers(&redis.url(), "").await;
    let line = |version: u8| {
        format!("# leasehold: name=job wait=1m\n/2 echo $LEASEHOLD_ONCE {version} >> began; exit 1")
    };
    let (tab, urls) = (Tab::of(&line(1)), format!("{},{}", a.url, b.url));
    let host = || Process::start(tab.cron(&urls, ""));
    let goes_on = async || _ = tab.gets("began", tab.read("began").lines().count() + 1).await;
    let mut hosts = [host(), host(), host()];
    attended(&a, "job", 3).await;
    goes_on().await;
    tab.write(&line(2));
    eventually("the edit runs", async || tab.read("began").ends_with(" 2\n")).await;

    let pausing = Timestamp::now().as_second();
    a.steer("job", "pause", json!({})).await.ok();
    let paused = Timestamp::now().as_second();
    stop(std::mem::replace(&mut hosts[0], host())).await;
    pause(5_000).await;
    let resuming = Timestamp::now().as_second();
    b.steer("job", "resume", json!({})).await.ok();
    let resumed = Timestamp::now().as_second();
    for old in &mut hosts {
        goes_on().await;
        stop(std::mem::replace(old, host())).await;
    }
    redis.tell("FLUSHALL");
    goes_on().await;
    goes_on().await;
    join_all(hosts.map(stop)).await;

    let (began, mut starts) = (tab.read("began"), BTreeMap::new());
    for once in began.lines().map(|line| line[..line.len() - 2].parse::<Timestamp>().unwrap()) {
        *starts.entry(once.as_second()).or_insert(0) += 1;
    }
    for second in (*starts.keys().next().unwrap()..=*starts.keys().last().unwrap()).step_by(2) {
        let allowed = match second {
            _ if paused < second && second < resuming - 1 => 0..=0,
            // An occasion is asked for a moment after its instant.
            _ if pausing - 1 <= second && second <= resumed => 0..=1,
            _ => 1..=1,
        };
        assert!(allowed.contains(starts.get(&second).unwrap_or(&0)), "{second}: {began}");
    }
}
