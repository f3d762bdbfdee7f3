//! A server that stops confirming holds up the others once, and one with a bad disk counts as dead.

use futures_util::future::join_all;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP, SIGTERM};

use crate::support::{
    disk::{Disk, DiskState},
    *,
};

const DROPPED: &str = "is no longer in sync";

async fn is_not_ready(server: &Server) {
    eventually("it is not ready", async || server.get("/readyz").await.status == 503).await;
}

async fn own_id(server: &Server) -> String {
    server.get("/v1/servers").await.ok()["servers"][0]["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_server_whose_disk_fails_as_redis_is_wiped_counts_as_dead_and_is_named() {
    let redis = Redis::start("").await;
    let (disk, failing) = Disk::with_server(&format!("--redis-url {}", redis.url())).await;
    let id = own_id(&failing).await;
    let others: [_; 2] = servers(&redis.url(), "").await;
    let everything = Everything::by(&others[0]).await;
    disk.set(DiskState::Fails);
    others.iter().for_each(|server| server.process.signal(SIGSTOP));
    redis.tell("FLUSHALL");
    failing.acquire("first-to-notice", long()).await;
    others.iter().for_each(|server| server.process.signal(SIGCONT));

    is_not_ready(&failing).await;
    failing.acquire("job", json!({})).await.is("unavailable").says("Input/output error");
    assert!(Process::run(failing.cli("health")).await.with(69).contains("disk"));
    others[0].process.says(&id).await;
    everything.is_known_to(&others[1]).await;

    disk.set(DiskState::Works);
    failing.ready().await;
    others[0].sees_in_sync(3).await;
}

#[tokio::test]
async fn jobs_outlive_a_wipe_under_many_leases_while_another_servers_disk_hangs() {
    let redis = Redis::start("").await;
    let (disk, hanging) = Disk::with_server(&format!("--redis-url {}", redis.url())).await;
    let others: [_; 2] = servers(&redis.url(), "").await;
    let take_some = async |worker| {
        for n in 0..40 {
            ask_for(&hanging, &format!("long-{worker}-{n}")).await.ok();
        }
    };
    join_all((0..50).map(take_some)).await;
    let finish = redis.folder.path().join("finish");
    let start = |n: usize| {
        let mut run = others[n % 2].cli(&format!("run --once x job-{n} -- sh -c"));
        run.arg(r#"echo started; until [ -e "$0" ]; do sleep 0.5; done"#).arg(&finish);
        Process::start(run)
    };
    let mut jobs: Vec<_> = (0..4).map(start).collect();
    join_all(jobs.iter().map(|job| job.says("started"))).await;
    disk.set(DiskState::Hangs);
    redis.tell("FLUSHALL");

    is_not_ready(&hanging).await;
    ask_for(&others[0], "long-0-0").await.is("held");
    ask_for(&others[1], "free").await.ok();
    std::fs::write(finish, "").unwrap();
    for job in &mut jobs {
        job.ended().await.with(0);
    }
}

#[tokio::test]
async fn a_lone_server_whose_disk_hangs_names_it_and_can_be_stopped() {
    let redis = Redis::start("").await;
    for flags in [format!("--redis-url {}", redis.url()), String::new()] {
        let (disk, mut server) = Disk::with_server(&flags).await;
        disk.set(DiskState::Hangs);
        let folder = server.folder().display().to_string();
        server.acquire("job", long()).await.is("unavailable").says("disk").says(&folder);
        is_not_ready(&server).await;
        server.process.signal(SIGTERM);
        assert!(server.process.ended().await.stderr.contains("was not saved"));
    }
}

#[tokio::test]
async fn a_server_whose_disk_stays_slow_leaves_the_set_until_it_is_prompt() {
    let redis = Redis::start("").await;
    let (disk, _slow) = Disk::with_server(&format!("--redis-url {}", redis.url())).await;
    let [server] = servers(&redis.url(), "").await;
    disk.set(DiskState::IsSlow);
    let in_sync_after_a_grant = async || {
        ask_for(&server, &token()).await.ok();
        server.metric("leasehold_servers_in_sync").await
    };
    eventually("it is dropped", async || in_sync_after_a_grant().await == 1.0).await;
    for _ in 0..16 {
        pause(500).await;
        assert_eq!(in_sync_after_a_grant().await, 1.0);
    }
    disk.set(DiskState::Works);
    server.sees_in_sync(2).await;
}

#[tokio::test]
async fn frozen_servers_are_dropped_once_with_a_warning_and_catch_up_later() {
    let redis = Redis::start("").await;
    let [first, second, mut last] = servers(&redis.url(), "").await;
    last.sees_in_sync(3).await;
    [&first, &second].iter().for_each(|server| server.process.signal(SIGSTOP));
    let everything = Everything::by(&last).await;
    assert_eq!(last.log().matches(DROPPED).count(), 2);
    let listed = last.get("/v1/servers").await.ok()["servers"].take();
    let in_sync = listed.as_array().unwrap().iter().filter(|it| it["in_sync"] == true);
    assert_eq!(in_sync.count(), 1);
    assert!(Process::run(last.cli("health")).await.with(0).contains("1 of 3"));
    assert_eq!(last.metric("leasehold_store_warnings").await, 0.0);

    [&first, &second].iter().for_each(|server| server.process.signal(SIGCONT));
    redis.has_in_sync_everywhere(3).await;
    last.sees_in_sync(3).await;
    last.destroy();
    redis.tell("FLUSHALL");
    everything.is_known_to(&first).await;
}

#[tokio::test]
async fn five_servers_are_in_sync_and_a_sixth_takes_the_place_of_one_that_stops() {
    let redis = Redis::start("").await;
    let mut five: [_; 5] = servers(&redis.url(), "").await;
    let [sixth] = servers(&redis.url(), "").await;
    let everything = Everything::by(&sixth).await;
    sixth.sees_in_sync(5).await;
    assert!(!Process::run(sixth.cli("health")).await.with(0).contains(" of "));
    join_all(five.iter_mut().map(Server::stop)).await;
    sixth.sees_in_sync(1).await;
    redis.tell("FLUSHALL");
    everything.is_known_to(&sixth).await;
}
