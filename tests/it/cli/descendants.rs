//! Processes that have left the command's group.

use nix::sys::signal::{Signal, kill};

use super::{are_gone, processes_of, run, served};
use crate::support::*;

/// An orphan in a session of its own, with no environment, which ignores TERM.
const DETACHES: &str =
    r#"(setsid env -i sh -c 'trap "" TERM; sleep 0.5; echo $$ started; exec sleep 600' &)"#;

#[tokio::test]
async fn they_are_gone_before_the_next_grant_however_the_job_is_stopped() {
    let (_redis, server) = served().await;
    for stop in ["revoke", "timeout", "SIGTERM", "SIGKILL", "SIGSTOP"] {
        let timeout = if stop == "timeout" { "--timeout 3s" } else { "" };
        let flags = format!("--ttl 3s --kill-after 500ms {timeout} {stop}");
        let job = Process::start(run(&server.url, &flags, &format!("{DETACHES}; sleep 600")));
        let processes = processes_of(&job).await;
        match stop {
            "revoke" => _ = server.post(stop, "revoke", json!({})).await.ok(),
            "timeout" => {}
            signal => job.signal(signal.parse::<Signal>().unwrap()),
        }
        server.take(stop, json!({"wait_ms": 30_000})).await;
        assert!(processes.len() == 1 && are_gone(&processes), "{stop}");
    }
}

#[tokio::test]
async fn a_daemon_of_a_finished_job_is_left_alone_even_by_a_later_occasions_timeout() {
    let (_redis, server) = served().await;
    let folder = tempfile::tempdir().unwrap();
    let script = format!("[ -e ran ] && exec sleep 600; touch ran; {DETACHES}; sleep 1");
    let mut command = super::repeat(&server.url, "* * * * * *", "--timeout 2500ms", &script);
    command.current_dir(&folder);
    let job = Process::start(command);
    let daemon = processes_of(&job).await;
    job.says("timed out").await;
    assert!(!are_gone(&daemon));
    kill(daemon[0], Signal::SIGKILL).unwrap();
    job.signal(Signal::SIGTERM);
}
