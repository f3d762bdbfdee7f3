//! `leasehold cron` with the files that people have.

use std::{fs, os::unix::fs::PermissionsExt};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid},
};

use super::{
    are_gone,
    tab::{Tab, attended, stop},
};
use crate::support::*;

const NO_SERVER: &str = "http://127.0.0.1:1";

#[tokio::test]
async fn a_folder_is_followed_and_a_bad_file_holds_up_no_other() {
    let (server, tab) = (Server::start("").await, Tab::of(""));
    let folder = tab.0.path().join("cron.d");
    let write = |file: &str, name: &str| {
        fs::write(folder.join(file), format!("# leasehold: name={name}\n@yearly true")).unwrap()
    };
    fs::create_dir(&folder).unwrap();
    write("one", "kept");
    write("two", "removed");
    write("two.dpkg-old", "leftover");
    let host = Process::start(tab.cron(&server.url, &folder.display().to_string()));
    host.says("two.dpkg-old is skipped").await;
    attended(&server, "removed", 1).await;
    Process::run(server.cli("trigger --wait removed")).await.with(0);

    write("one", "kept timout=1h");
    write("three", "added");
    fs::remove_file(folder.join("two")).unwrap();
    host.says("one: line 1: \"timout\" is no option").await;
    attended(&server, "added", 1).await;
    attended(&server, "kept", 1).await;
    eventually("it retires", async || server.job("removed").await.is_null()).await;
    assert_eq!(server.runs("removed", "outcome").await, json!(["done"]));
    assert!(server.job("leftover").await.is_null());
}

#[tokio::test]
async fn a_line_retires_when_the_last_host_has_lost_it_but_not_when_its_hosts_stop() {
    let server = Server::start("").await;
    let tab = Tab::of("# leasehold: name=old\n@yearly true");
    let other = Tab::of("# leasehold: name=other\n@yearly true");
    let [first, second, stranger] =
        [&tab, &tab, &other].map(|tab| Process::start(tab.cron(&server.url, "")));
    attended(&server, "old", 2).await;
    attended(&server, "other", 1).await;
    for host in [first, second, stranger] {
        stop(host).await;
    }
    assert!(server.job("old").await["due_at"].is_string());

    let body = {
        let source = server.job("old").await["scheduled"]["source"].take();
        let jobs = json!([{"name": "old", "schedule": "@yearly", "tz": "UTC", "source": source}]);
        json!({"token": token(), "owner": "not yet deployed", "jobs": jobs})
    };
    server.call("/v1/attendance", body).await.ok();
    tab.write("# leasehold: name=new\n@yearly true");
    let _host = Process::start(tab.cron(&server.url, ""));
    attended(&server, "new", 1).await;
    let is_retired = async || {
        let job = server.job("old").await;
        assert!(job.is_null() || job["due_at"].is_string());
        job.is_null()
    };
    eventually("it retires", is_retired).await;
    assert!(server.job("other").await["due_at"].is_string());
}

#[tokio::test]
async fn hosts_whose_variables_differ_are_shown_and_say_so() {
    let server = Server::start("").await;
    let tabs =
        ["staging", "production"].map(|stage| Tab::of(&format!("STAGE={stage}\n@yearly sync")));
    let hosts = [0, 0, 1].map(|at| Process::start(tabs[at].cron(&server.url, "--poll 200ms")));
    for host in &hosts {
        host.says("disagree on its schedule, command or variables").await;
    }
    assert!(Process::run(server.cli("jobs")).await.with(0).contains("3, who disagree"));
}

#[tokio::test]
async fn a_daemon_or_a_background_command_is_left_alone_and_holds_up_no_occasion() {
    let server = Server::start("").await;
    let tab =
        Tab::of("/1 sleep 60 & echo $! >> background\n/1 setsid sleep 60 & echo $! >> daemons");
    let host = Process::start(tab.cron(&server.url, "--timeout 2s --keep-output"));
    tab.gets("background", 4).await;
    tab.gets("daemons", 4).await;
    stop(host).await;
    for id in (tab.read("background") + &tab.read("daemons")).lines() {
        let id = Pid::from_raw(id.parse().unwrap());
        assert!(!are_gone(&[id]));
        kill(id, Signal::SIGKILL).unwrap();
    }
}

#[tokio::test]
async fn orphans_come_to_cron_and_leave_no_zombie() {
    let tab = Tab::of("@reboot sh -c 'until test -e go; do sleep 0.1; done' & echo $! > orphan");
    let host = Process::start(tab.cron(NO_SERVER, ""));
    let status = format!("/proc/{}/status", tab.gets("orphan", 1).await.trim());
    let is_adopted =
        async || fs::read_to_string(&status).unwrap().contains(&format!("PPid:\t{}\n", host.id()));
    eventually("it is adopted", is_adopted).await;
    fs::write(tab.0.path().join("go"), "").unwrap();
    eventually("it is collected", async || fs::metadata(&status).is_err()).await;
}

#[tokio::test]
async fn at_reboot_runs_once_for_each_boot_of_each_host() {
    let tab = Tab::of("@reboot echo >> booted\n# leasehold: local\n/1 echo >> ticks");
    let start = async |owner: &str, boots: usize| {
        let host = Process::start(tab.cron(NO_SERVER, &format!("--owner {owner}")));
        tab.gets("ticks", tab.read("ticks").lines().count() + 2).await;
        stop(host).await;
        assert_eq!(tab.read("booted").lines().count(), boots);
    };
    start("a", 1).await;
    start("a", 1).await;
    start("b", 2).await;
    for marker in fs::read_dir(process::state_home().join("leasehold")).unwrap() {
        fs::write(marker.unwrap().path(), "an earlier boot").unwrap();
    }
    start("a", 3).await;
}

#[tokio::test]
async fn a_schedule_that_never_comes_runs_only_when_it_is_triggered() {
    let server = Server::start("").await;
    let tab = Tab::of("# leasehold: name=job catch-up=1d\n-0 0 30 2 * -n echo >> ran");
    let _host = Process::start(tab.cron(&server.url, ""));
    attended(&server, "job", 1).await;
    Process::run(server.cli("trigger --wait job")).await.with(0);
    let job = server.job("job").await;
    assert!(job["due_at"].is_null() && job["next_at"].is_null(), "{job}");
    assert_eq!(tab.read("ran"), "\n");
}

#[tokio::test]
async fn check_warns_of_each_trap_and_of_nothing_else() {
    let check = async |text: &str| Process::run(Tab::of(text).cron(NO_SERVER, "--check")).await;
    let traps = [
        ("17 * * * * root cd / && run-parts /etc/cron.hourly", "give --system"),
        ("0 3 * * * report | gzip > report.gz", "a pipe hides"),
        ("0 3 * * * tar cf $(date +%F).tar .", "a % ends the command"),
        ("0 3 * * * report &", "no lock covers it"),
        ("* 3 * * * report", "every minute"),
        ("*/7 * * * * report", "uneven"),
        ("0 3 1 * mon report", "also on those weekdays"),
        ("0 0 30 2 * report", "only `leasehold trigger`"),
    ];
    for (line, warning) in traps {
        check(line).await.complains(0, warning);
    }
    let sound = "0 3 * * * a || b 2>&1\n*/5 9-17 * * 1-5 grep 'a|b' x\n@daily mail me%Hello\n\
                 10~40 3 * * * set -o pipefail; a | b\n@reboot daemon &\n@daily backup now";
    assert_eq!(check(sound).await.stderr, "");
}

#[tokio::test]
async fn root_refuses_a_system_file_that_others_can_write() {
    let tab = Tab::of("@yearly root true");
    fs::set_permissions(tab.0.path().join("tab"), fs::Permissions::from_mode(0o666)).unwrap();
    let cause = if Uid::effective().is_root() { "chmod go-w" } else { "only root can" };
    Process::run(tab.cron(NO_SERVER, "--system")).await.complains(2, cause);
}
