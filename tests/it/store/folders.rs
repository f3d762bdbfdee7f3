//! A state folder in a bad state gets a clear message, and one that was killed always opens.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Mutex,
};

use futures_util::future::join_all;

use super::released::Fixture;
use crate::support::{server::BINARY, *};

async fn refuses(folder: &Path, flags: &str, cause: &str) {
    let serve = format!("serve --listen 127.0.0.1:0 --state-dir {} {flags}", folder.display());
    Process::run(leasehold(&serve)).await.complains(1, cause);
}

#[tokio::test]
async fn only_its_owner_reads_it_and_it_holds_no_secret() {
    let redis = Redis::start("requirepass hunter2").await;
    let [mut server] = servers(&format!("redis://:hunter2@{}", redis.address()), "").await;
    let leases = [server.take("long", long()).await, server.take("short", json!({})).await];
    server.stop().await;
    let file = server.folder().join("copy.redb");
    for path in [&server.folder(), &file] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }
    let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    let secrets = leases.iter().map(|lease| lease["token"].as_str().unwrap());
    assert!(
        text.contains("short") && secrets.chain(["hunter2"]).all(|secret| !text.contains(secret))
    );
}

/// Another user could not change either mode, and so could not start.
#[tokio::test]
async fn a_folder_or_a_file_that_was_there_keeps_its_mode() {
    let shared = tempfile::tempdir().unwrap();
    let modes = [(shared.path().into(), 0o1777), (shared.path().join("copy.redb"), 0o660)];
    let mut server = Server::start(&format!("--state-dir {}", shared.path().display())).await;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o7777;
    assert_eq!(mode(&modes[1].0), 0o600);
    server.stop().await;
    for (path, wanted) in &modes {
        fs::set_permissions(path, Permissions::from_mode(*wanted)).unwrap();
    }
    server.restart().await;
    server.take("job", long()).await;
    assert!(modes.iter().all(|(path, wanted)| mode(path) == *wanted));
}

#[tokio::test]
async fn a_bad_folder_stops_the_start_and_loses_nothing() {
    let (redis, other) = (Redis::start("").await, Redis::start("").await);
    let (url, other_url) = (redis.url(), other.url());
    let ([mut server], _stranger) = tokio::join!(servers(&url, ""), servers::<1>(&other_url, ""));
    let (everything, folder) = (Everything::by(&server).await, server.folder());
    let (flags, file) = (format!("--redis-url {url}"), folder.join("copy.redb"));
    refuses(&folder, &flags, "is in use by another server").await;
    server.stop().await;

    refuses(&folder, &format!("--redis-url {other_url}"), "belongs to another store").await;
    refuses(&folder, &format!("{flags} --key-prefix other"), "--key-prefix leasehold").await;
    refuses(&folder, "", "which is in Redis").await;
    refuses(&file.join("below"), &flags, "cannot be written").await;
    fs::set_permissions(&folder, Permissions::from_mode(0o500)).unwrap();
    refuses(&folder, &flags, "cannot be written").await;
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();

    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    for at in (0..whole.len() - 9).filter(|at| whole[*at..].starts_with(b"all-alone")) {
        flipped[at] ^= 1;
    }
    for damaged in [&whole[..0], &whole[..100], &whole[..whole.len() / 4], &flipped] {
        fs::write(&file, damaged).unwrap();
        refuses(&folder, &flags, "is damaged").await;
    }
    fs::write(&file, &whole).unwrap();
    let write = redb::Database::open(&file).unwrap().begin_write().unwrap();
    let rows = redb::TableDefinition::<&[u8], &[u8]>::new("rows");
    write.open_table(rows).unwrap().insert(&b"f"[..], &[4][..]).unwrap();
    write.commit().unwrap();
    refuses(&folder, &flags, "newer release").await;

    fs::write(&file, whole).unwrap();
    server.restart().await;
    server.ready().await;
    redis.tell("FLUSHALL");
    everything.is_known_to(&server).await;
}

/// It has a small disk of its own, in a mount namespace.
#[tokio::test]
async fn a_full_disk_refuses_what_is_lasting_and_loses_nothing() {
    let (redis, mount) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let mut command = Host::local().command("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=8m none "$0" && exec "$@""#,
    ]);
    command.arg(mount.path()).arg(BINARY);
    let flags = format!("--redis-url {} --state-dir {}/state", redis.url(), mount.path().display());
    let server = Server::launch(Host::local(), command, &flags).await;
    server.ready().await;
    let everything = Everything::by(&server).await;

    let ballast = format!("/proc/{}/root{}/ballast", server.process.id(), mount.path().display());
    assert!(fs::write(&ballast, vec![1; 9 << 20]).is_err());
    eventually("it is full", async || server.acquire(&token(), long()).await.status == 429).await;
    server.acquire("job", long()).await.is("overloaded").says("full");
    server.take("short", json!({})).await;
    assert!(Process::run(server.cli("health")).await.with(0).contains("full"));
    redis.tell("FLUSHALL");
    ask_for(&server, "short").await.is("held");

    fs::remove_file(ballast).unwrap();
    eventually("there is room", async || server.acquire("job", long()).await.status == 200).await;
    everything.is_known_to(&server).await;
}

fn kills() -> u64 {
    std::env::var("KILLS").map_or(5, |text| text.parse().unwrap())
}

#[tokio::test]
async fn a_server_killed_while_it_writes_keeps_all_that_it_reported() {
    let (mut server, mut random) = (Server::start("").await, fastrand::Rng::with_seed(7420));
    let reported = Mutex::new(Vec::new());
    for _ in 0..kills() {
        let api = server.api.clone();
        let first = ask_for(&api, &token()).await.ok();
        reported.lock().unwrap().push(first);
        let write = async |_| {
            loop {
                match api.acquire(&token(), long()).await {
                    Reply { status: 200, json, .. } => reported.lock().unwrap().push(json),
                    _ => return,
                }
            }
        };
        let kill = async {
            pause(random.u64(20..300)).await;
            server.process.kill();
        };
        tokio::join!(join_all((0..8).map(write)), kill);
        server.restart().await;
        server.ready().await;
    }
    let reported = reported.into_inner().unwrap();
    for lease in &reported {
        assert_eq!(
            answered(async || server.renew(lease).await).await.ok()["fence"],
            lease["fence"]
        );
    }
}

#[tokio::test]
async fn a_server_killed_while_it_migrates_and_copies_finishes_both() {
    let (fixture, mut random) =
        (Fixture::load("release-3", "").await, fastrand::Rng::with_seed(7420));
    let mut server =
        Server::start(&format!("--redis-url {} {}", fixture.redis.url(), fixture.flags)).await;
    for round in 0..2 * kills() {
        if round == kills() {
            server.ready().await;
            server.stop().await;
            server.destroy();
        }
        server.process.restart();
        pause(random.u64(..600)).await;
        assert!(server.process.is_running());
    }
    server.restart().await;
    server.ready().await;
    fixture.redis.tell("FLUSHALL");
    fixture.is_shown_by(&server).await;
}
