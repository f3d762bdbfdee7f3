//! The command is gone before anyone else can have the lock.

use nix::{sys::signal::Signal, unistd::Pid};

use super::{STUBBORN, are_gone, processes_of, run, served};
use crate::support::*;

async fn are_gone_by_the_next_grant(server: &Server, processes: &[Pid]) {
    assert!(processes.len() == 2 && !are_gone(processes));
    server.take("job", json!({"wait_ms": 30_000})).await;
    assert!(are_gone(processes));
}

#[tokio::test]
async fn when_the_server_goes_silent() {
    let (_redis, server) = served().await;
    let proxy = Proxy::to(&server.address).await;
    let mut job = Process::start(run(&proxy.url(), "--ttl 5s job", STUBBORN));
    let processes = processes_of(&job).await;
    proxy.silence();
    are_gone_by_the_next_grant(&server, &processes).await;
    job.ended().await.complains(76, "could not be renewed in time");
}

#[tokio::test]
async fn when_the_wrapper_is_killed() {
    let (_redis, server) = served().await;
    let mut job = Process::start(run(&server.url, "--ttl 5s job", STUBBORN));
    let processes = processes_of(&job).await;
    job.kill();
    are_gone_by_the_next_grant(&server, &processes).await;
}

#[tokio::test]
async fn when_the_wrapper_is_frozen() {
    let (_redis, server) = served().await;
    let polite = "trap 'exit 0' TERM; sleep 600 & echo $$ $! started; wait";
    let mut job = Process::start(run(&server.url, "--ttl 5s --once x job", polite));
    let processes = processes_of(&job).await;
    job.signal(Signal::SIGSTOP);
    are_gone_by_the_next_grant(&server, &processes).await;
    job.signal(Signal::SIGCONT);
    job.ended().await.complains(76, "stopped the command");
    server.get("/v1/locks/job/once/x").await.is("not_found");
}

#[tokio::test]
async fn when_the_lease_is_revoked_with_term_first() {
    let (_redis, server) = served().await;
    let script =
        "trap 'echo TERM' TERM; (trap '' TERM; exec sleep 600) & echo $$ $! started; wait; wait";
    let mut job = Process::start(run(&server.url, "--ttl 5s job", script));
    let processes = processes_of(&job).await;
    server.post("job", "revoke", json!({})).await.ok();
    are_gone_by_the_next_grant(&server, &processes).await;
    let ended = job.ended().await;
    ended.complains(76, "was revoked");
    assert_eq!(ended.stdout.matches("TERM").count(), 1);
}
