//! A host with many commands at once.

use nix::{sys::signal::Signal, unistd::Pid};

use super::{
    are_gone,
    tab::{Tab, daily_in},
};
use crate::support::*;

fn many(count: usize, command: &str) -> Tab {
    let schedule = daily_in(-1).1;
    let line = |n| {
        format!(
            "# leasehold: name=job-{n} ttl=12s catch-up=1h schedule='{schedule}'\n@daily {command}\n"
        )
    };
    Tab::of(&(0..count).map(line).collect::<String>())
}

#[tokio::test]
async fn no_command_outlives_its_lease_when_the_host_is_cut_off_frozen_or_killed() {
    const JOBS: usize = 60;
    // The second process ignores TERM too, and has neither the group nor the environment.
    let command = "trap '' TERM; (setsid env -i sleep 600 & echo $! >> $LEASEHOLD_NAME); \
                   echo $$ >> $LEASEHOLD_NAME; echo >> began; exec sleep 600";
    for fault in [None, Some(Signal::SIGSTOP), Some(Signal::SIGKILL)] {
        let (server, tab) = (Server::start("").await, many(JOBS, command));
        let proxy = Proxy::to(&server.address).await;
        let host = Process::start(tab.cron(&proxy.url(), ""));
        tab.gets("began", JOBS).await;
        fault.map_or_else(|| proxy.silence(), |signal| host.signal(signal));
        let rival = async |n| {
            let name = format!("job-{n}");
            let ids = tab.read(&name);
            let ids: Vec<_> = ids.lines().map(|id| Pid::from_raw(id.parse().unwrap())).collect();
            server.take(&name, json!({"wait_ms": 50_000})).await;
            assert!(ids.len() == 2 && are_gone(&ids), "{name} after {fault:?}");
        };
        futures_util::future::join_all((0..JOBS).map(rival)).await;
    }
}

#[tokio::test]
async fn more_than_it_can_guard_wait_their_turn() {
    let server = Server::start("").await;
    let tab = many(
        6,
        "mkdir $LEASEHOLD_NAME; ls -d job-* | wc -l >> beside; sleep 1; rmdir $LEASEHOLD_NAME",
    );
    let (cron, mut limited) = (tab.cron(&server.url, ""), Host::local().command("prlimit"));
    limited
        .arg("--nofile=76")
        .arg(cron.get_program())
        .args(cron.get_args())
        .env("HOME", tab.0.path());
    let host = Process::start(limited);
    host.says("2 occasions, which is all that its limit on open files allows").await;
    assert!(tab.gets("beside", 6).await.lines().all(|count| ["1", "2"].contains(&count)));
}
