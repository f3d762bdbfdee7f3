//! What a deploy needs of `run`.

use std::fs;

use nix::sys::signal::Signal;

use super::run;
use crate::support::{
    issuer::{Issuer, SigningKey},
    process::reserve_port,
    server::BINARY,
    tls::Certificates,
    *,
};

#[tokio::test]
async fn a_step_that_fails_under_reenter_is_on_record_through_a_wipe() {
    let redis = Redis::start("").await;
    let [server] = servers(&redis.url(), "").await;
    for (stated, outcome) in [("", "failed"), ("--outcome done", "done")] {
        let token =
            Process::run(server.cli("acquire --ttl 5m --remember 1d --note v2 deploy")).await;
        let step = async |mut command: std::process::Command| {
            command.env("LEASEHOLD_TOKEN", token.with(0).trim());
            Process::run(command).await
        };
        step(run(&server.url, "--reenter deploy", "exit 3")).await.with(3);
        redis.tell("FLUSHALL");
        step(run(&server.url, "--reenter deploy", "true")).await.with(0);
        step(server.cli(&format!("release {stated} deploy"))).await.with(0);
        assert_eq!(server.runs("deploy", "outcome").await[0], outcome);
        assert_eq!(server.runs("deploy", "note").await[0], "v2; exit status 3");
    }
}

#[tokio::test]
async fn with_signal_command_a_wrappers_tool_gets_one_term() {
    let server = Server::start("").await;
    // The wrapper waits before it passes TERM on, so that two would not merge into one.
    let tool =
        "trap 'echo TERM' TERM; echo started; until test -e passed; do sleep 0.1; done; sleep 0.1";
    let wrapper =
        format!("trap 'sleep 1; kill $!; touch passed' TERM; sh -c \"{tool}\" & wait; wait");
    for (stop, flags, count) in
        [("signal", "", 2), ("signal", "--signal command", 1), ("revoke", "--signal command", 1)]
    {
        let (folder, flags) =
            (tempfile::tempdir().unwrap(), format!("--kill-after 9s {flags} job"));
        let mut command = run(&server.url, &flags, &wrapper);
        command.current_dir(&folder);
        let mut job = Process::start(command);
        job.says("started").await;
        match stop {
            "signal" => job.signal(Signal::SIGTERM),
            _ => _ = server.post("job", "revoke", json!({})).await.ok(),
        }
        assert_eq!(job.ended().await.stdout.matches("TERM").count(), count, "{stop} {flags}");
    }
}

/// GitHub cancels a step by signalling its shell alone.
#[tokio::test]
async fn the_documented_github_step_starts_nothing_once_it_is_cancelled() {
    let (server, folder) = (Server::start("").await, tempfile::tempdir().unwrap());
    let page = fs::read_to_string(project_file("docs/deploys.md")).unwrap();
    let step = page.lines().find_map(|line| line.trim().strip_prefix("- run: ")).unwrap();
    let step = step.replace("leasehold run --identity github", &format!("{BINARY} run"));
    fs::write(folder.path().join("step.sh"), step + "\n").unwrap();
    server.take("deploy:web", long()).await;
    let mut shell = Host::local().command("env");
    shell.args(["--default-signal", "bash", "-e", "step.sh"]).current_dir(&folder);
    shell.envs([("LEASEHOLD_URL", &*server.url), ("GITHUB_ACTOR", "x"), ("GITHUB_SHA", "x")]);
    let mut shell = Process::start(shell);
    server.until("deploy:web", "waiting", 1).await;
    shell.signal(Signal::SIGINT);
    shell.ended().await.with(130);
    server.until("deploy:web", "waiting", 0).await;
}

#[tokio::test]
async fn a_private_ca_for_the_servers_does_not_shut_github_out() {
    let (key, folder) = (SigningKey::new("1"), tempfile::tempdir().unwrap());
    let (issuer, private, public) =
        (Issuer::start(&key).await, Certificates::make(), Certificates::make());
    let (keys, port) = (folder.path().join("keys.toml"), reserve_port().to_string());
    fs::write(&keys, issuer.identity("deploy:")).unwrap();
    let reply = json!({"value": key.sign(&issuer.claims(300))}).to_string();
    let response = format!("HTTP/1.0 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len());
    fs::write(folder.path().join("token?audience=leasehold"), response).unwrap();
    let mut github = Host::local().command("openssl");
    github
        .args(["s_server", "-HTTP", "-accept", &format!("127.0.0.1:{port}")])
        .current_dir(&folder);
    github.args(["-cert", &public.cert, "-key", &public.key]);
    let _github = Process::start(github);

    let tls = format!("--tls-cert {} --tls-key {}", private.cert, private.key);
    let server = Server::start(&format!("--keys-file {} {tls}", keys.display())).await;
    let flags = format!("--identity github --ca {} --wait 1m deploy:web", private.ca);
    let mut step = run(&format!("https://{}", server.address), &flags, "echo deployed");
    step.env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("https://127.0.0.1:{port}/token"));
    step.env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner").env("SSL_CERT_FILE", &public.ca);
    assert_eq!(Process::run(step).await.with(0), "deployed\n");
}
