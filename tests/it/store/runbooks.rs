//! Each runbook of `docs/runbooks.md`, with its own commands where it has any.

use std::{fs, path::Path};

use futures_util::future::join_all;

use crate::support::*;

const GRACE: &str = "--recovery-grace 3s";

/// Runs the commands under a heading.
async fn follow(heading: &str, variables: &[(&str, &Path)]) {
    let page = fs::read_to_string(project_file("docs/runbooks.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let commands = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let mut shell = shell(commands);
    shell.envs(variables.iter().copied());
    Process::run(shell).await.with(0);
}

async fn in_folder(redis: &Redis, folder: &Path) -> Server {
    Server::start(&format!("--redis-url {} --state-dir {} {GRACE}", redis.url(), folder.display()))
        .await
}

#[tokio::test]
async fn upgrade_from_release_3_with_leases_held() {
    let mut redis = Redis::start("").await;
    let mut old =
        join_all([0, 1].map(async |_| Server::released_on_redis(&redis.url(), "").await)).await;
    let everything = Everything::named("all", &old[0], &old[1]).await;
    let short = old[0].take("short", json!({})).await;
    redis.tell("SAVE");
    join_all(old.iter_mut().map(Server::stop)).await;
    let new = join_all(old.iter().map(async |it| in_folder(&redis, &it.folder()).await)).await;
    assert_eq!(answered(async || new[1].renew(&short).await).await.ok()["fence"], short["fence"]);
    join_all(new.iter().map(Server::ready)).await;
    let later = Everything::named("later", &new[0], &new[1]).await;

    // The snapshot is from before the migration.
    redis.restart().await;
    everything.is_known_to(&new[0]).await;
    later.is_known_to(&new[1]).await;
}

#[tokio::test]
async fn a_server_of_release_3_that_is_left_running_grants_nothing() {
    let redis = Redis::start("").await;
    let old = Server::released_on_redis(&redis.url(), "").await;
    let (everything, short) = (Everything::by(&old).await, old.take("short", json!({})).await);
    let new = Server::on_redis(&redis.url(), "").await;
    new.take("at-once", json!({})).await;
    assert_eq!(new.renew(&short).await.ok()["fence"], short["fence"]);

    for name in ["short", "free"] {
        old.acquire(name, json!({})).await.is("unavailable").says("newer than this server");
    }
    // The old server may now write its own format first, which must then be migrated again.
    redis.tell("FLUSHALL");
    old.acquire("short", json!({})).await;
    drop(old);
    assert_eq!(answered(async || new.renew(&short).await).await.ok()["fence"], short["fence"]);
    everything.is_known_to(&new).await;
}

#[tokio::test]
async fn back_up_and_restore() {
    let (mut redis, disk) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let (state, backup) = (disk.path().join("state"), disk.path().join("backup.redb"));
    let mut fleet: [_; 2] = servers(&redis.url(), GRACE).await;
    let url = fleet[1].url.clone();
    let variables =
        [("STATE_DIR", &*state), ("BACKUP", &*backup), ("LEASEHOLD_URL", Path::new(&url))];
    let everything = Everything::by(&fleet[0]).await;
    let id = fleet[0].get("/readyz").await.ok()["store_id"].take();
    follow("Back up", &variables).await;

    fleet.iter_mut().for_each(Server::destroy);
    redis.restart().await;
    follow("Restore", &variables).await;
    let server = in_folder(&redis, &state).await;
    everything.is_known_to(&server).await;
    assert_eq!(server.get("/readyz").await.ok()["store_id"], id);
}

#[tokio::test]
async fn a_backup_can_be_tried_with_no_redis_and_one_that_fails_replaces_nothing() {
    let (redis, state) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let [mut server] = servers(&redis.url(), "").await;
    let everything = Everything::by(&server).await;
    let backup = format!("backup {}/copy.redb", state.path().display());
    Process::run(server.cli(&backup)).await.with(0);
    server.destroy();
    let forgetful = Server::start("--memory").await;
    Process::run(forgetful.cli(&backup)).await.complains(1, "--memory");
    Process::run(forgetful.cli("backup /no/such/file")).await.complains(1, "cannot write");
    let restored = Server::start(&format!("--state-dir {} {GRACE}", state.path().display())).await;
    everything.is_known_to(&restored).await;
}

#[tokio::test]
async fn give_up_on_a_missing_server() {
    let mut redis = Redis::start("").await;
    let [mut server, mut gone] = servers(&redis.url(), GRACE).await;
    let everything = Everything::by(&gone).await;
    server.process.kill();
    gone.destroy();
    redis.restart().await;
    server.restart().await;
    server.process.says("leasehold recover --force").await;
    follow("Grants wait", &[("LEASEHOLD_URL", Path::new(&server.url))]).await;
    everything.is_known_to(&server).await;
}

#[tokio::test]
async fn move_to_a_new_redis() {
    let (old, new) = (Redis::start("").await, Redis::start("").await);
    let folders = [0, 1].map(|_| tempfile::tempdir().unwrap());
    let mut before = join_all(folders.iter().map(|folder| in_folder(&old, folder.path()))).await;
    join_all(before.iter().map(Server::ready)).await;
    let everything = Everything::named("all", &before[0], &before[1]).await;
    join_all(before.iter_mut().map(Server::stop)).await;
    drop(old);
    let after = join_all(folders.iter().map(|folder| in_folder(&new, folder.path()))).await;
    everything.is_known_to(&after[1]).await;
}

#[tokio::test]
async fn replace_a_servers_disk() {
    let redis = Redis::start("").await;
    let [mut mended, mut other] = servers(&redis.url(), "").await;
    let everything = Everything::by(&mended).await;
    mended.stop().await;
    follow("Replace a server's disk", &[("STATE_DIR", &mended.folder())]).await;
    mended.restart().await;
    mended.ready().await;
    other.stop().await;
    redis.tell("FLUSHALL");
    everything.is_known_to(&mended).await;
}

#[tokio::test]
async fn start_afresh_on_purpose() {
    let redis = Redis::start("").await;
    let [mut server] = servers(&redis.url(), GRACE).await;
    server.take("job", long()).await;
    let id = server.get("/readyz").await.ok()["store_id"].take();
    server.stop().await;
    let url = redis.url();
    follow("Start afresh", &[("STATE_DIR", &server.folder()), ("REDIS_URL", Path::new(&url))])
        .await;
    server.restart().await;
    ask_for(&server, "job").await.ok();
    assert_ne!(server.get("/readyz").await.ok()["store_id"], id);
}
