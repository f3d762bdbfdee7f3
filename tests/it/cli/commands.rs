use std::io::Write;

use super::served;
use crate::support::*;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test]
async fn a_lease_is_taken_renewed_and_released_by_hand() {
    let (_redis, server) = served().await;
    let name = "a/b?c#d%e订单";
    let with_token = |args: &str, token: &str| {
        let mut command = server.cli(&format!("{args} {name}"));
        command.env("LEASEHOLD_TOKEN", token);
        Process::run(command)
    };
    let token =
        with_token("acquire --ttl 1m --once x --owner me", "").await.with(0).trim().to_owned();
    server.post(name, "renew", json!({"token": token})).await.ok();
    with_token("acquire", &token).await.complains(75, "held by me");
    assert_eq!(
        parsed(with_token("renew --ttl 1h --json", &token).await.with(0))["ttl_ms"],
        3_600_000
    );
    with_token("release", &token).await.complains(2, "`outcome`");
    with_token("release", "").await.complains(2, "is empty");

    let (stdin, mut pipe) = std::io::pipe().unwrap();
    write!(pipe, "{token}\r\n").unwrap();
    let release = server.cli(&format!("release --token - --outcome done {name}"));
    assert!(Process::with_stdin(release, stdin).ended().await.with(0).starts_with("Released"));
    with_token("renew", &token).await.complains(76, "holds nothing");
    with_token("release", &token).await.complains(76, "holds nothing");

    with_token("acquire --once x", "").await.complains(73, "already done");
    assert!(
        Process::run(server.cli(&format!("forget {name} x")))
            .await
            .with(0)
            .contains("can run again")
    );
    assert!(
        Process::run(server.cli(&format!("forget {name} x")))
            .await
            .with(0)
            .contains("was not remembered")
    );
    assert_eq!(parsed(with_token("acquire --once x --json", "").await.with(0))["name"], name);
}

#[tokio::test]
async fn other_peoples_labels_never_reach_the_terminal_raw() {
    let (_redis, server) = served().await;
    let owner = "evil\x1b[2J\u{9b}\r\n\u{202e}";
    server.take("job", json!({"owner": owner})).await;
    let _waiter = server.join("job", json!({"owner": owner})).await;
    for command in
        ["status job", "status --json job", "list", "list --json", "acquire job", "revoke job"]
    {
        let ended = Process::run(server.cli(command)).await;
        let output = ended.stdout + &ended.stderr;
        assert!(
            output.contains("evil\\u001b")
                && !output.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']),
            "{output:?}"
        );
    }
    assert_eq!(
        parsed(Process::run(server.cli("status --json job")).await.with(0))["next"][0]["owner"],
        owner
    );
}

#[tokio::test]
async fn list_reads_every_page_and_revoke_names_a_missing_fence() {
    let (_redis, server) = served().await;
    for n in 0..520 {
        server.take(&format!("a:{n}"), json!({"ttl_ms": 600_000})).await;
    }
    server.take("b:1", json!({})).await;
    assert_eq!(Process::run(server.cli("list a:")).await.with(0).lines().count(), 521);
    assert_eq!(
        parsed(Process::run(server.cli("list --json --prefix b:")).await.with(0))["locks"][0]["name"],
        "b:1"
    );
    Process::run(server.cli("revoke --fence 1 b:1")).await.complains(1, "No holder");
    assert_eq!(
        Process::run(server.cli("revoke --force b:1")).await.with(0),
        "b:1: free, 0 waiting\n"
    );
}

#[tokio::test]
async fn a_watch_prints_each_change_and_outlives_a_restart() {
    let (_redis, mut server) = served().await;
    let watch = Process::start(server.cli("status --watch leader"));
    watch.says("free").await;
    server.restart().await;
    server.take("leader", json!({"owner": "web-1"})).await;
    watch.says("web-1").await;
    assert_eq!(watch.stdout().matches("leader:").count(), 2);
}

#[tokio::test]
async fn urls_are_tried_in_turn_and_health_reports_each() {
    let (_redis, server) = served().await;
    let dead = format!("127.0.0.1:{}", process::reserve_port());
    let both = format!("--url {dead},{}/", server.url);
    Process::run(leasehold(&format!("acquire {both} job"))).await.with(0);
    let health = Process::run(leasehold(&format!("health {both}"))).await;
    assert!(health.with(0).contains("refused") && health.stdout.contains("ready (redis)"));
    Process::run(leasehold(&format!("health --json --url {dead}")))
        .await
        .complains(69, "no server is ready");
    Process::run(leasehold(&format!("status --url {dead} job"))).await.complains(69, "--url");
    Process::run(leasehold("status --url ftp://x job")).await.complains(2, "--url");
}

#[tokio::test]
async fn a_lost_reply_is_retried_with_the_same_token() {
    let (_redis, server) = served().await;
    let proxy = Proxy::to(&server.address).await;
    proxy.set(|rules| rules.cut_reply_to = Some("/acquire"));
    let urls = format!("--url {},{}", proxy.url(), server.url);
    let token =
        Process::run(leasehold(&format!("acquire {urls} job"))).await.with(0).trim().to_owned();
    proxy.set(|rules| rules.cut_reply_to = Some("/release"));
    assert!(
        Process::run(leasehold(&format!("release {urls} --token {token} job")))
            .await
            .with(0)
            .contains("no longer holds")
    );
}

#[tokio::test]
async fn every_command_has_an_example_and_completions() {
    let completions = Process::run(leasehold("completions bash")).await;
    for command in
        "serve run acquire renew release status list revoke forget health keygen openapi".split(' ')
    {
        assert!(
            Process::run(leasehold(&format!("{command} --help"))).await.with(0).contains("Example")
        );
        assert!(completions.with(0).contains(&format!("leasehold,{command})")));
    }
}
