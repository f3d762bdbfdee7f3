//! `leasehold cron`.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal;

use super::tab::{Tab, attended};
use crate::support::{clock::Clock, receiver::Receiver, server::BINARY, *};

#[tokio::test]
async fn three_hosts_miss_and_double_nothing_through_deploys_and_a_wipe() {
    let (redis, receiver) = (Redis::start("").await, Receiver::start().await);
    let mut servers: [_; 2] =
        servers(&redis.url(), &format!("--notify-url {}", receiver.url)).await;
    let tab = Tab::of(
        "MAILTO=\"\"\nGREETING = 'hello there'\n\
         # leasehold: name=dump wait=1m\n/2 echo $LEASEHOLD_ONCE >> first && echo $GREETING | tr a-z A-Z >> second\n\
         # leasehold: name=broken\n/3 cat; echo oops >&2; exit 3%from the line",
    );
    let urls = format!("{},{}", servers[0].url, servers[1].url);
    let host = || Process::start(tab.cron(&urls, "--keep-output"));
    let mut hosts = [host(), host(), host()];
    attended(&servers[0], "dump", 3).await;
    let goes_on = async || _ = tab.gets("first", tab.read("first").lines().count() + 1).await;
    for old in &mut hosts {
        goes_on().await;
        old.signal(Signal::SIGTERM);
        old.ended().await.with(0);
        *old = host();
    }
    for server in &mut servers {
        server.stop().await;
        server.restart().await;
        server.ready().await;
        goes_on().await;
    }
    redis.tell("FLUSHALL");
    goes_on().await;
    goes_on().await;
    attended(&servers[0], "dump", 3).await;
    let output = Process::run(servers[1].cli("output --failed broken")).await;
    assert_eq!(
        output.with(0).lines().filter(|line| ["from the line", "oops"].contains(line)).count(),
        2
    );
    for host in &mut hosts {
        host.signal(Signal::SIGTERM);
        host.ended().await.with(0);
    }

    let first = tab.read("first");
    let mut seconds: Vec<_> =
        first.lines().map(|once| once.parse::<jiff::Timestamp>().unwrap().as_second()).collect();
    seconds.sort_unstable();
    assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] == 2), "{first}");
    assert_eq!(tab.read("second"), "HELLO THERE\n".repeat(seconds.len()));
    let failures: Vec<_> =
        receiver.messages().into_iter().filter(|it| it.body["type"] == "job.failed").collect();
    assert_eq!((failures.len(), &failures[0].body["data"]["name"]), (1, &json!("broken")));
}

#[tokio::test]
async fn a_trigger_runs_once_and_tells_how_it_went() {
    let server = Server::start("").await;
    let tab = Tab::of(
        "# leasehold: name=job attempts=2\n@yearly echo $LEASEHOLD_ONCE >> ran; printf 'a\\tb\\033[2J'; test -e works",
    );
    let cli = async |args| Process::run(server.cli(args)).await;
    cli("trigger job").await.complains(1, "No host attends");
    let hosts = [0, 1].map(|_| Process::start(tab.cron(&server.url, "--keep-output")));
    attended(&server, "job", 2).await;
    assert!(cli("jobs").await.with(0).contains("@yearly UTC"));
    cli("trigger --wait --note why job")
        .await
        .complains(1, "Attempt 2: failed (why; exit status 1)");
    fs::write(tab.0.path().join("works"), "").unwrap();
    assert!(cli("trigger --wait job").await.with(0).ends_with("It is done.\n"));
    assert_eq!(tab.read("ran").lines().count(), 3);
    assert_eq!(cli("output job").await.with(0), "a\tb\\u001b[2J\n");
    assert_eq!(hosts.iter().map(|host| host.stdout().matches("a\tb").count()).sum::<usize>(), 3);
}

#[tokio::test]
async fn hup_reloads_and_term_lets_commands_finish_until_a_second_comes() {
    let (server, slow) =
        (Server::start("").await, "# leasehold: name=slow\n/1 echo >> began; sleep 600");
    let tab = Tab::of(&format!("{slow}\n# leasehold: name=old\n@yearly true"));
    let mut host = Process::start(tab.cron(&server.url, ""));
    tab.gets("began", 1).await;
    tab.write("@boot true");
    host.signal(Signal::SIGHUP);
    host.says("keeping the old crontab").await;
    attended(&server, "old", 1).await;

    tab.write(&format!("# leasehold: name=new\n/1 echo >> new\n{slow}"));
    host.signal(Signal::SIGHUP);
    tab.gets("new", 1).await;
    eventually("it retires", async || server.job("old").await.is_null()).await;
    host.signal(Signal::SIGTERM);
    attended(&server, "slow", 0).await;
    assert_eq!(
        (host.is_running(), server.runs("slow", "outcome").await),
        (true, json!(["running"]))
    );
    host.signal(Signal::SIGTERM);
    host.ended().await.with(0);
    assert_eq!(server.runs("slow", "outcome").await, json!(["failed"]));
}

#[tokio::test]
async fn a_local_line_runs_on_every_host_with_no_server() {
    let tab = Tab::of("# leasehold: local timeout=200ms\n/1 echo $PPID >> ran; sleep 600");
    let hosts = [0, 1].map(|_| Process::start(tab.cron("http://127.0.0.1:1", "")));
    let runs =
        |host: &Process| tab.read("ran").lines().filter(|id| *id == host.id().to_string()).count();
    eventually("each has run it twice", async || hosts.iter().all(|host| runs(host) >= 2)).await;
    for mut host in hosts {
        host.signal(Signal::SIGTERM);
        host.ended().await.complains(0, "SIGTERM");
    }
}

#[tokio::test]
async fn a_system_line_runs_as_its_user_and_without_the_hosts_key() {
    let server = Server::start("--admin-key sesame").await;
    let tab = Tab::of("/1 nobody echo \"$(id -un) $LOGNAME $LEASEHOLD_NAME <$LEASEHOLD_API_KEY>\"");
    fs::set_permissions(&tab.0, fs::Permissions::from_mode(0o755)).unwrap();
    let mut cron = tab.cron(&server.url, "--system --prefix team:");
    cron.env("LEASEHOLD_API_KEY", "sesame");
    let mut host = Process::start(cron);
    if nix::unistd::Uid::effective().is_root() {
        host.says("nobody nobody team:echo-").await;
        host.says("<>").await;
    } else {
        host.ended().await.complains(2, "only root can");
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_names_its_line_and_nothing_runs() {
    let cases = [
        ("* * * * * true\n\n@boot true".into(), "", "line 3: bad schedule"),
        ("# leasehold: timout=1h\n@daily true".into(), "", "line 1: \"timout\" is no option"),
        ("# leasehold: timeout=soon\n@daily true".into(), "", "line 1: invalid value 'soon'"),
        ("# leasehold: local attempts=2\n@daily true".into(), "", "A local line takes"),
        (
            "# leasehold: name=a\n@daily x\n# leasehold: name=a\n@daily y".into(),
            "",
            "line 3: an earlier job",
        ),
        ("@daily no-such-user true".into(), "--system", "line 1: there is no user"),
        ("#\n".repeat(10_001), "", "over 10,000 lines"),
        ("#".repeat(1_000_001), "", "over 1 MB"),
    ];
    for (text, flags, cause) in cases {
        Process::run(Tab::of(&text).cron("http://127.0.0.1:1", flags)).await.complains(2, cause);
    }
}

#[tokio::test]
async fn schedules_agree_with_an_independent_cron_through_daylight_saving() {
    let mut oracle = Host::local().command(project_file("target/tools/bin/python"));
    oracle.arg(project_file("tests/cron/oracle.py"));
    let cases: BTreeMap<String, Vec<(String, String, Value)>> =
        serde_json::from_str(Process::run(oracle).await.with(0)).unwrap();
    for (start, cases) in cases {
        let line = |(zone, schedule, _): &(_, _, _)| format!("CRON_TZ={zone}\n{schedule} true\n");
        let (tab, mut check) =
            (Tab::of(&cases.iter().map(line).collect::<String>()), with_clock(&start, BINARY));
        check.args(["cron", "--check", "--json"]).arg(tab.0.path().join("tab")).env("TZ", "UTC");
        let shown: Value = serde_json::from_str(Process::run(check).await.with(0)).unwrap();
        for (at, (zone, schedule, next)) in cases.iter().enumerate() {
            assert_eq!(&shown["jobs"][at]["next"], next, "{schedule} in {zone}, from {start}");
        }
    }
}

#[tokio::test]
async fn a_host_goes_on_at_once_when_its_clock_is_set_right() {
    let (server, tab) = (Server::start("").await, Tab::of("/1 echo $LEASEHOLD_ONCE >> ran"));
    let mut cron = tab.cron(&server.url, "");
    let clock = Clock::for_command(&mut cron, tab.0.path(), 0);
    let host = Process::start(cron);
    let runs_ahead_by = async |hours: i64| {
        let lead = |once: &str| {
            (once.parse::<jiff::Timestamp>().unwrap().as_second()
                - jiff::Timestamp::now().as_second()
                + 600)
                / 3600
        };
        eventually("it runs", async || tab.read("ran").lines().last().map(lead) == Some(hours))
            .await;
    };
    runs_ahead_by(0).await;
    for (step, hours, warning) in [(3, 3, "ahead"), (-3, 0, "gone back")] {
        clock.step(step * 3_600_000);
        runs_ahead_by(hours).await;
        host.says(warning).await;
    }
}
