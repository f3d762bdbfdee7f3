//! A folder is merged wherever it has been, and takes nothing away that it has not seen end.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use futures_util::future::join_all;

use crate::support::*;

async fn in_folder(redis: &Redis, folder: &Path) -> Server {
    Server::start(&format!("--redis-url {} --state-dir {}", redis.url(), folder.display())).await
}

#[tokio::test]
async fn a_folder_that_comes_back_from_a_restore_drill_changes_nothing() {
    let (redis, empty) = (Redis::start("").await, Redis::start("").await);
    let [first, second, mut drilled] = servers(&redis.url(), "").await;
    let before = Everything::named("before", &first, &second).await;
    drilled.stop().await;
    let after = Everything::named("after", &first, &second).await;

    let mut drill = in_folder(&empty, &drilled.folder()).await;
    answered(async || drill.call("/v1/recovery/force", json!({})).await).await.ok();
    ask_for(&drill, "before-alone").await.is("held");
    drill.stop().await;

    drilled.restart().await;
    drilled.ready().await;
    first.sees_in_sync(3).await;
    before.is_known_to(&drilled).await;
    after.is_known_to(&first).await;
    assert_eq!(first.metric("leasehold_recovery_pauses_total").await, 0.0);
}

#[tokio::test]
async fn folders_are_merged_into_a_store_that_a_new_server_began_after_a_power_cut() {
    let mut redis = Redis::start("").await;
    let mut fleet: [_; 2] = servers(&redis.url(), "").await;
    let old = Everything::named("old", &fleet[0], &fleet[1]).await;
    let id = fleet[0].get("/readyz").await.ok()["store_id"].take();
    fleet.iter_mut().for_each(|server| server.process.kill());
    redis.restart().await;
    let [newcomer] = servers(&redis.url(), "").await;
    ask_for(&newcomer, "first").await.ok();
    let new = Everything::named("new", &newcomer, &newcomer).await;

    join_all(fleet.iter_mut().map(Server::restart)).await;
    join_all(fleet.iter().map(Server::ready)).await;
    old.is_known_to(&newcomer).await;
    new.is_known_to(&fleet[0]).await;
    for server in [&newcomer, &fleet[0], &fleet[1]] {
        let has_it = async || server.get("/readyz").await.json["store_id"] == id;
        eventually("it has the older store's ID", has_it).await;
    }
}

/// A file on a cloned volume keeps its inode, so this has the copy record its own as the original's.
fn clone_volume(from: &Path, to: &Path) {
    let [from, to] = [from, to].map(|folder| folder.join("copy.redb"));
    fs::copy(&from, &to).unwrap();
    let [old, new] = [&from, &to].map(|file| fs::metadata(file).unwrap().ino().to_string());
    let write = redb::Database::open(to).unwrap().begin_write().unwrap();
    let mut rows = write.open_table(redb::TableDefinition::<&[u8], &[u8]>::new("rows")).unwrap();
    let row = rows.remove(&b"s"[..]).unwrap().unwrap().value().to_vec();
    let mut server: Value = rmp_serde::from_slice(&row).unwrap();
    server["place"] = server["place"].as_str().unwrap().replace(&old, &new).into();
    rows.insert(&b"s"[..], &rmp_serde::to_vec(&server).unwrap()[..]).unwrap();
    drop(rows);
    write.commit().unwrap();
}

#[tokio::test]
async fn a_cloned_folder_makes_a_second_server() {
    let (redis, clone) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let [mut original] = servers(&redis.url(), "").await;
    original.stop().await;
    clone_volume(&original.folder(), clone.path());
    original.restart().await;
    let cloned = in_folder(&redis, clone.path()).await;
    tokio::join!(original.ready(), cloned.ready());
    original.sees_in_sync(2).await;
    assert_eq!(cloned.get("/v1/servers").await.ok()["servers"].as_array().unwrap().len(), 2);

    let everything = Everything::by(&original).await;
    original.take("short", json!({})).await;
    original.process.signal(nix::sys::signal::SIGSTOP);
    redis.tell("FLUSHALL");
    assert_eq!(cloned.acquire("short", json!({})).await.status, 503);
    original.process.signal(nix::sys::signal::SIGCONT);
    ask_for(&cloned, "short").await.is("held");
    everything.is_known_to(&cloned).await;
}

#[tokio::test]
async fn a_run_with_the_default_lease_is_done_though_its_server_dies_as_redis_is_wiped() {
    let redis = Redis::start("").await;
    let [mut doomed, other] = servers(&redis.url(), "").await;
    let run = doomed.take("job", json!({"once": "x"})).await;
    doomed.destroy();
    redis.tell("FLUSHALL");
    answered(async || other.finish(&run, Some("done")).await).await.ok();
    answered(async || other.acquire("job", json!({"once": "x"})).await).await.is("already_done");
}

#[tokio::test]
async fn a_folder_that_fills_a_new_redis_is_named_with_how_to_start_afresh() {
    let mut redis = Redis::start("").await;
    let [mut server] = servers(&redis.url(), "").await;
    server.stop().await;
    redis.restart().await;
    server.restart().await;
    server.process.says(&server.folder().display().to_string()).await;
    server.process.says("remove their state folders").await;
}

#[tokio::test]
async fn a_backup_that_is_started_beside_running_servers_brings_nothing_back() {
    let (redis, folder) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let [server] = servers(&redis.url(), "").await;
    let released = server.take("released", long()).await;
    Process::run(server.cli(&format!("backup {}/copy.redb", folder.path().display())))
        .await
        .with(0);
    server.release(&released).await.ok();
    let everything = Everything::by(&server).await;
    let restored = in_folder(&redis, folder.path()).await;
    restored.sees_in_sync(2).await;
    restored.take("released", json!({})).await;
    everything.is_known_to(&restored).await;
}
