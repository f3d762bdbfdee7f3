use nix::sys::signal::Signal::{self, *};

use super::{run, served};
use crate::support::{server::BINARY, *};

const SIGNALS: [Signal; 4] = [SIGTERM, SIGINT, SIGHUP, SIGUSR1];

/// Tests may be started with some signals ignored, which children would inherit.
fn with_default_signals(command: std::process::Command) -> Process {
    let mut env = Host::local().command("env");
    env.arg("--default-signal").arg(command.get_program()).args(command.get_args());
    Process::start(env)
}

#[tokio::test]
async fn a_signal_while_waiting_leaves_the_line() {
    let (_redis, server) = served().await;
    server.take("job", json!({"ttl_ms": 600_000})).await;
    for signal in SIGNALS {
        let mut job = with_default_signals(run(&server.url, "--wait forever job", "echo ran"));
        eventually("it waits", async || server.metric("leasehold_waiters").await == 1.0).await;
        job.signal(signal);
        assert_eq!(job.ended().await.with(128 + signal as i32), "");
        server.until("job", "waiting", 0).await;
    }
}

#[tokio::test]
async fn a_signal_while_running_reaches_the_command_which_keeps_the_lock_until_it_ends() {
    let (_redis, server) = served().await;
    for signal in SIGNALS {
        let folder = tempfile::tempdir().unwrap();
        let (name, go) = (&signal.as_str()[3..], folder.path().join("go"));
        let script = format!(
            "trap 'echo got {name}' {name}; echo started; until [ -e {go:?} ]; do sleep 0.1; done"
        );
        let mut job =
            with_default_signals(run(&server.url, "--once x job", &(script + "; exit 0")));
        job.says("started").await;
        job.signal(signal);
        job.says(&format!("got {name}")).await;
        assert_eq!(server.status("job").await["held"], true);
        std::fs::write(go, "").unwrap();
        job.ended().await.with(0);
        let run = server.get("/v1/locks/job/runs").await.ok()["runs"][0].clone();
        assert_eq!(run["outcome"], if signal == SIGUSR1 { "done" } else { "failed" });
    }
}

#[tokio::test]
async fn nohup_still_protects_the_command() {
    let (_redis, server) = served().await;
    let mut nohup = Host::local().command("nohup");
    nohup.args([
        BINARY,
        "run",
        "--url",
        &server.url,
        "job",
        "--",
        "sh",
        "-c",
        "kill -HUP $PPID $$; echo alive",
    ]);
    assert_eq!(Process::run(nohup).await.with(0), "alive\n");
}
