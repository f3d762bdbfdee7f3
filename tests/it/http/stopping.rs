use std::fs;

use nix::sys::signal::Signal;

use crate::support::{process::reserve_port, *};

#[tokio::test]
async fn sigterm_answers_waiters_and_leaves_leases_and_kept_places() {
    let redis = Redis::start("").await;
    let (mut stopping, other) = (
        Server::on_redis(&redis.url(), "--stop-delay 3s").await,
        Server::on_redis(&redis.url(), "").await,
    );
    let lease = stopping.take("job", json!({})).await;
    let plain = stopping.join("job", json!({})).await;
    let poller = stopping
        .join("job", json!({"token": token(), "keep_place_ms": 10_000, "owner": "poller"}))
        .await;

    stopping.process.signal(Signal::SIGTERM);
    plain.await.unwrap().is("unavailable").says("stopping");
    poller.await.unwrap().is("unavailable");
    stopping.get("/readyz").await.is("unavailable");
    stopping.renew(&lease).await.ok();
    stopping.process.ended().await.with(0);

    other.renew(&lease).await.ok();
    assert_eq!(
        other.status("job").await["next"],
        json!([{"owner": "poller", "mode": "exclusive"}])
    );
}

#[tokio::test]
async fn a_request_in_flight_is_finished() {
    let redis = Redis::start("").await;
    let proxy = Proxy::to(&redis.address()).await;
    let mut server = Server::on_redis(&format!("redis://{}", proxy.address), "").await;
    server.take("warm", json!({})).await;
    proxy.set(|rules| rules.delay = Some(("slow-job", std::time::Duration::from_millis(700))));
    let stop = async {
        eventually("the call is under way", async || proxy.rules.lock().unwrap().delay.is_none())
            .await;
        server.process.signal(Signal::SIGTERM);
    };
    tokio::join!(server.take("slow-job", json!({})), stop);
    server.process.ended().await.with(0);
}

#[tokio::test]
async fn a_rolling_restart_behind_nginx_interrupts_no_run() {
    let redis = Redis::start("").await;
    let mut servers =
        [Server::on_redis(&redis.url(), "").await, Server::on_redis(&redis.url(), "").await];
    let (folder, front) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", reserve_port()));
    let site = fs::read_to_string(project_file("deploy/nginx.conf"))
        .unwrap()
        .replace("127.0.0.1:7420", &front);
    let site = site
        .replace("127.0.0.1:7421", &servers[0].address)
        .replace("127.0.0.1:7422", &servers[1].address);
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {scratch}\n{site} }}"
    );
    fs::write(folder.path().join("nginx.conf"), config).unwrap();
    let mut nginx = Host::local().command("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
    let (_nginx, api) = (Process::start(nginx), Api::new(&format!("http://{front}")));
    eventually("nginx answers", async || api.get("/readyz").await.status == 200).await;

    let finish = folder.path().join("finish");
    let run = || {
        let mut run =
            leasehold(&format!("run --url {} --ttl 3s --wait forever a/b -- sh -c", api.url));
        run.arg(r#"until [ -e "$0" ]; do sleep 0.1; done"#).arg(&finish);
        Process::start(run)
    };
    let runs = [run(), run()];
    api.until("a/b", "waiting", 1).await;
    let holder = api.status("a/b").await["version"].clone();
    for server in &mut servers {
        server.process.signal(Signal::SIGTERM);
        server.process.ended().await.with(0);
        let end = async || api.status("a/b").await["holders"][0]["expires_at"].clone();
        let before = end().await;
        eventually("the other server renews the lease", async || end().await != before).await;
        server.restart().await;
    }
    assert_eq!(api.status("a/b").await["version"], holder);
    fs::write(finish, "").unwrap();
    for mut run in runs {
        let ended = run.ended().await;
        assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
    }
}
