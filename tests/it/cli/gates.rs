//! Pools and freezes, and the page that shows them.

use std::fs;

use futures_util::future::join_all;

use super::run;
use crate::support::{
    issuer::{Issuer, SigningKey},
    receiver::Receiver,
    *,
};

#[tokio::test]
async fn twelve_pipelines_share_three_environments_until_a_freeze() {
    let (cluster, folder) = (Cluster::start(0).await, tempfile::tempdir().unwrap());
    let servers: [_; 2] = servers(&cluster.url(), "").await;
    // `mkdir` fails for a second one inside.
    let script =
        "mkdir $LEASEHOLD_NAME && sleep 0.3 && rmdir $LEASEHOLD_NAME && echo $LEASEHOLD_NAME";
    let pipeline = |n: usize| {
        let flags = format!(
            "--wait 1m --poll 200ms --remember 1d --owner p{n} env:a --or env:b --or env:c"
        );
        let mut command = run(&servers[n % 2].url, &flags, script);
        command.current_dir(&folder);
        Process::run(command)
    };
    let ended = join_all((0..12).map(pipeline)).await;
    for (n, ended) in ended.iter().enumerate() {
        let runs = Process::run(servers[0].cli(&format!("runs {}", ended.with(0)))).await;
        assert!(
            runs.with(0)
                .lines()
                .any(|run| run.contains(&format!(" p{n} ")) && run.contains("done"))
        );
    }
    let recorded =
        join_all(["env:a", "env:b", "env:c"].map(|name| servers[1].runs(name, "owner"))).await;
    assert_eq!(recorded.iter().map(|runs| runs.as_array().unwrap().len()).sum::<usize>(), 12);

    join_all(["env:a", "env:b", "env:c"].map(|name| servers[0].take(name, long()))).await;
    let freeze = async {
        servers[0].until("env:c", "waiting", 12).await;
        Process::run(servers[1].cli("pause --prefix env: --note year-end")).await.with(0);
    };
    for ended in tokio::join!(join_all((0..12).map(pipeline)), freeze).0 {
        ended.complains(75, "is paused with the prefix env: until it is resumed (year-end)");
    }
    for (flags, status) in
        [("", 75), ("--once abc123", 75), ("--once-per 1h", 0), ("--schedule @hourly --tz UTC", 0)]
    {
        assert_eq!(
            Process::run(run(&servers[0].url, &format!("{flags} env:d"), "echo ran"))
                .await
                .with(status),
            ""
        );
    }
    Process::run(servers[0].cli("resume --prefix env")).await.complains(1, "was not paused");
}

#[tokio::test]
async fn a_pool_keeps_nothing_for_a_server_that_died() {
    let redis = Redis::start("").await;
    let [mut dying, other] = servers(&redis.url(), "").await;
    let held = join_all(["a", "b"].map(|name| other.take(name, long()))).await;
    let _waiter = Process::start(dying.cli("acquire --wait 1h --ttl 1h a --or b"));
    other.until("b", "waiting", 1).await;
    dying.process.kill();
    join_all(held.iter().map(|lease| other.release(lease))).await;
    other.multi("acquire", json!({"names": ["a", "b"], "wait_ms": 30_000})).await.ok();
}

/// Each `leasehold` line of the page's blocks, in order, in one shell.
#[tokio::test]
#[ignore = "run by scripts/test-chart"]
async fn every_command_of_guarding_deploys_runs() {
    let (page, folder) = (
        fs::read_to_string(project_file("docs/deploys.md")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let blocks =
        |kind: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    let (key, github) = (SigningKey::new("1"), Receiver::start().await);
    let issuer = Issuer::start(&key).await;
    let mut gitlab = issuer.claims(300);
    (gitlab["project_id"], gitlab["ref_protected"], gitlab["ref"]) =
        (json!("4711"), json!("true"), json!("main"));
    github.reply("/", json!({"value": key.sign(&issuer.claims(300))}));
    let identities: String =
        blocks("toml\n").filter(|block| !block.contains("jwks_file")).collect();
    let identities = ["https://token.actions.githubusercontent.com", "https://gitlab.com"]
        .iter()
        .fold(identities, |text, real| text.replace(real, &issuer.site.url));
    let admin: Value =
        serde_json::from_str(Process::run(leasehold("keygen --role admin --json")).await.with(0))
            .unwrap();
    let keys = folder.path().join("keys.toml");
    fs::write(&keys, identities + admin["entry"].as_str().unwrap()).unwrap();
    let server = Server::start(&format!("--keys-file {}", keys.display())).await;

    let shell = |script: &str| {
        let stand_ins = "for s in deploy.sh migrate.sh test.sh; do printf '#!/bin/sh\\n' >$s; chmod +x $s; done\n\
             echo 'resource \"terraform_data\" \"x\" {}' >main.tf";
        let mut shell = shell(&format!("PATH=$TOFU:$PATH\n{stand_ins}\n{script}"));
        shell.current_dir(&folder).env("TOFU", project_file("target/opentofu/bin"));
        shell.env("LEASEHOLD_URL", &server.url).envs(
            ["GITHUB_SHA", "GITHUB_ACTOR", "CI_COMMIT_SHA", "GITLAB_USER_LOGIN"]
                .map(|name| (name, "x")),
        );
        shell
    };
    let of_console = |block: &str| {
        let lines: Vec<_> = block.lines().collect();
        let command = |at: usize| {
            let is_refused = lines
                .get(at + 1)
                .is_some_and(|next| next.starts_with("leasehold: ") && next.contains("paused"));
            Some(format!(
                "{}{}\n",
                lines[at].strip_prefix("$ ")?,
                if is_refused { " && exit 1 || test $? = 75" } else { "" }
            ))
        };
        (0..lines.len()).filter_map(command).collect::<String>()
    };
    for script in blocks("sh\n").map(String::from).chain(blocks("console\n").map(of_console)) {
        let mut shell = shell(&script);
        shell.env("LEASEHOLD_API_KEY", admin["secret"].as_str().unwrap());
        Process::run(shell).await.with(0);
    }
    for (workflow, is_github) in blocks("yaml\n").zip([true, false]) {
        let mut shell = shell(&workflow[workflow.find("leasehold run").unwrap()..]);
        match is_github {
            true => shell
                .env("ACTIONS_ID_TOKEN_REQUEST_URL", &github.url)
                .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "x"),
            false => shell.env("LEASEHOLD_API_KEY", key.sign(&gitlab)),
        };
        Process::run(shell).await.with(0);
    }
    assert!(folder.path().join("terraform.tfstate").exists());
}
