//! Release 1's own binary, beside this one. The behaviour suite runs on such a pair too.

use std::{
    fs,
    os::unix::fs::symlink,
    time::{Duration, Instant},
};

use futures_util::future::join_all;

use crate::support::{
    server::{BINARY, RELEASED},
    *,
};

/// The README's code block that has this text.
fn readme_block(text: &str) -> String {
    let readme = fs::read_to_string(project_file("README.md")).unwrap();
    let block = readme.split("```").skip(1).step_by(2).find(|block| block.contains(text));
    block.unwrap().split_once('\n').unwrap().1.into()
}

async fn shell(script: &str, url: &str, path: &str) -> process::Ended {
    let mut shell = Host::local().command("sh");
    shell
        .args(["-ec", script])
        .env("LEASEHOLD_URL", url)
        .env("PATH", format!("{path}:/usr/bin:/bin"));
    Process::run(shell).await
}

#[tokio::test]
async fn the_readmes_curl_lines_and_release_1s_crontab_line_work_across_both_releases() {
    let redis = Redis::start("").await;
    let servers = [
        Server::released_on_redis(&redis.url(), "").await,
        Server::on_redis(&redis.url(), "").await,
    ];
    for [takes, keeps] in [[0, 1], [1, 0]].map(|pair| pair.map(|at| &servers[at].url)) {
        let script = readme_block("$L/acquire")
            .replace("http://127.0.0.1:7420", takes)
            .replace("curl -d", &format!("L={keeps}/v1/locks/deploy; curl -d"));
        let ended = shell(&script, "", "").await;
        assert!(ended.with(0).contains("\"expires_at\"") && ended.stdout.contains("\"held_ms\""));
    }

    // Each release's client, through each release's server.
    let job = "leasehold run --once-per 1d nightly-report -- echo ran";
    let host = async |(binary, server): (&str, &Server)| {
        let folder = tempfile::tempdir().unwrap();
        symlink(binary, folder.path().join("leasehold")).unwrap();
        shell(job, &server.url, folder.path().to_str().unwrap()).await.with(0).to_owned()
    };
    let hosts = [BINARY, RELEASED]
        .into_iter()
        .flat_map(|binary| servers.iter().map(move |server| (binary, server)));
    assert_eq!(join_all(hosts.map(host)).await.concat(), "ran\n");
}

#[tokio::test]
async fn what_release_1_stored_opens_whole() {
    let redis = Redis::start("").await;
    let old = Server::released_on_redis(&redis.url(), "").await;
    let long = |mut terms: Value| {
        (terms["ttl_ms"], terms["owner"]) = (json!(600_000), json!("é"));
        terms
    };
    let leases = [
        old.take("alone", long(json!({"once": "x"}))).await,
        old.take("shared", long(json!({"mode": "shared"}))).await,
        old.take("shared", long(json!({"limit": 2}))).await,
    ];
    old.finish(
        &old.take("done", long(json!({"once": "x", "min_hold_ms": 600_000}))).await,
        Some("done"),
    )
    .await
    .ok();
    let revoked = old.take("revoked", long(json!({}))).await;
    old.post("revoked", "revoke", json!({})).await.ok();
    let everything = async |server: &Server| {
        let mut locks = server.get("/v1/locks").await.ok()["locks"].clone();
        let holders = locks
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .flat_map(|lock| lock["holders"].as_array_mut().unwrap());
        let comparable = |thing: &mut Value| {
            let fields = thing.as_object_mut().unwrap();
            fields.retain(|field, _| !["ttl_ms", "note", "key", "outcome"].contains(&&**field));
        };
        holders.for_each(comparable);
        let mut mark = server.get("/v1/locks/done/once/x").await.ok();
        comparable(&mut mark);
        (locks, mark)
    };
    let before = everything(&old).await;
    drop(old);

    let new = Server::on_redis(&redis.url(), "").await;
    assert_eq!(everything(&new).await, before);
    for lease in &leases {
        assert_eq!(new.renew(lease).await.ok()["fence"], lease["fence"]);
        new.finish(lease, Some("done")).await.ok();
    }
    new.renew(&revoked).await.is("lease_lost");
    assert!(number(&new.take("alone", json!({})).await["fence"]) > number(&leases[0]["fence"]));
}

#[tokio::test]
async fn a_failover_in_the_middle_of_an_upgrade_keeps_both_releases_promises() {
    const GRACE: &str = "--recovery-grace 8s";
    let mut group = Sentinels::start(1).await;
    let old = Server::released_on_redis(&group.url(), GRACE).await;
    let new = Server::on_redis(&group.url(), GRACE).await;
    let knows_of_it = async || new.metric("leasehold_release_1_present").await == 1.0;
    eventually("the new server knows of the old", knows_of_it).await;
    group.nodes[1].is_in_step_with(&group.nodes[0]).await;
    group.nodes[1].lag();
    let long = new.take("long", json!({"ttl_ms": 600_000})).await;
    let deadline = Instant::now() + Duration::from_secs(8);
    let short = old.take("short", json!({"ttl_ms": 8_000})).await;
    group.nodes[0].process.kill();

    let is_granted = async || {
        let replies = join_all([&old, &new].map(|server| server.acquire("short", json!({})))).await;
        replies.iter().any(|reply| reply.json["fence"].as_u64() > short["fence"].as_u64())
    };
    eventually("grants resume", is_granted).await;
    assert!(Instant::now() > deadline);
    assert_eq!(old.renew(&long).await.ok()["fence"], long["fence"]);

    // With the last old server gone, nothing has to be declared.
    drop(old);
    let has_left = async || new.metric("leasehold_release_1_present").await == 0.0;
    eventually("the old server has left the roll", has_left).await;
}

#[tokio::test]
async fn what_release_1_would_get_wrong_is_refused_until_it_has_gone() {
    let redis = Redis::start("").await;
    let old = Server::released_on_redis(&redis.url(), "").await;
    let new = Server::on_redis(&redis.url(), "").await;
    for (field, value) in [
        ("attempts", json!(1)),
        ("retry_delay_ms", json!(1)),
        ("due_ms", json!(1)),
        ("note", json!("x")),
    ] {
        new.acquire("job", json!({"once": "x", field: value}))
            .await
            .is("invalid_request")
            .says("release 1");
    }
    for action in ["cancel", "pause"] {
        new.steer("job", action, json!({})).await.is("invalid_request").says("release 1");
    }
    old.finish(&new.take("job", json!({"once": "x"})).await, Some("done")).await.ok();
    assert_eq!(new.runs("job", "outcome").await, json!(["done"]));
    Process::run(old.cli("run --once y job -- false")).await.with(1);
    assert_eq!(old.status("job").await["held"], false);

    drop(old);
    eventually("it is allowed", async || new.steer("job", "pause", json!({})).await.status == 200)
        .await;
}

#[tokio::test]
async fn the_readmes_crontab_line_works_under_crons_own_path() {
    let server = Server::start("").await;
    let line = readme_block("0 3 * * *  /");
    let job = line.lines().last().unwrap().splitn(6, ' ').last().unwrap();
    let job = job
        .replace("/usr/local/bin/report", "echo ran")
        .replace("/usr/local/bin/leasehold", BINARY);
    for expected in ["ran\n", ""] {
        assert_eq!(shell(&job, &server.url, "/bin").await.with(0), expected);
    }
}
