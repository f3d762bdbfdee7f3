//! The changes that an operator makes while jobs run.

use std::fs;

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use crate::support::*;

#[tokio::test]
async fn servers_the_password_and_a_key_are_replaced_under_load_with_no_failed_job() {
    let redis = Redis::start("user locks on >first ~* &* +@all").await;
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let write = |name: &str, text: &str| {
        fs::write(path("next"), text).and_then(|()| fs::rename(path("next"), path(name))).unwrap();
    };
    let keygen = async |name| {
        let key: Value = serde_json::from_str(
            Process::run(leasehold(&format!("keygen --json --name {name}"))).await.with(0),
        )
        .unwrap();
        ["secret", "entry"].map(|field| key[field].as_str().unwrap().to_owned())
    };
    let (old, new) = (keygen("old").await, keygen("new").await);
    for (name, text) in [("password", "first\n"), ("keys", &old[1]), ("key", &old[0])] {
        write(name, text);
    }
    let url = format!("redis://locks@{}", redis.address());
    let flags = format!("--redis-password-file {} --keys-file {}", path("password"), path("keys"));
    let mut servers = join_all((0..2).map(|_| Server::on_redis(&url, &flags))).await;
    let run = format!(
        "{} run --url {},{} --api-key-file {} --ttl 5s --wait 1m",
        server::BINARY,
        servers[0].url,
        servers[1].url,
        path("key")
    );
    let going_on = format!("until [ -e {} ]; do", path("stop"));
    let host = |script: String| Process::start(shell(&script));
    let mut hosts =
        vec![host(format!("{run} long -- sh -c 'echo started; {going_on} sleep 0.1; done'"))];
    hosts.extend((0..3).map(|_| host(format!("{going_on} {run} busy -- sleep 0.05; done"))));
    hosts[0].says("started").await;

    redis.tell("ACL SETUSER locks >second");
    write("password", "second\n");
    redis.tell("ACL SETUSER locks <first");
    redis.tell("CLIENT KILL USER locks");
    for server in &mut servers {
        server.process.signal(Signal::SIGTERM);
        server.process.ended().await.with(0);
        server.restart().await;
        server.ready().await;
    }

    let reload = async |entries: &str, count| {
        write("keys", entries);
        for server in &servers {
            server.process.signal(Signal::SIGHUP);
            eventually("it reloads", async || {
                server.log().matches("reloaded the keys").count() == count
            })
            .await;
        }
    };
    let uses = async |key: &str| {
        let series = format!("leasehold_key_requests_total{{key=\"{key}\"}}");
        servers[0].metric(&series).await + servers[1].metric(&series).await
    };
    reload(&format!("{}\n{}", old[1], new[1]), 1).await;
    write("key", &new[0]);
    eventually("the new key is in use", async || uses("new").await > 20.0).await;
    reload(&new[1], 2).await;
    let api = servers[0].with_key(&new[0]);
    let ends = async || api.status("long").await["holders"][0]["expires_at"].clone();
    let before = ends().await;
    eventually("the long job renews with it", async || ends().await != before).await;

    write("stop", "");
    for host in &mut hosts {
        host.ended().await.with(0);
    }
}
