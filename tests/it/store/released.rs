//! What earlier releases stored and documented. The fixtures were written by their own binaries.

use std::fs;

use futures_util::future::join_all;

use crate::support::{
    redis::OWN_CLOCK,
    server::{BINARY, RELEASED},
    *,
};

/// The README's code block that has this text.
fn readme_block(text: &str) -> String {
    let readme = fs::read_to_string(project_file("README.md")).unwrap();
    let block = readme.split("```").skip(1).step_by(2).find(|block| block.contains(text));
    block.unwrap().split_once('\n').unwrap().1.into()
}

/// Runs the script with the path that cron gives.
async fn run(script: &str, url: &str) -> process::Ended {
    let mut shell = shell(script);
    shell.env("LEASEHOLD_URL", url).env("PATH", "/usr/bin:/bin");
    Process::run(shell).await
}

#[tokio::test]
async fn the_readmes_curl_lines_and_the_last_releases_command_line_work() {
    let server = Server::start("").await;
    let session = readme_block("$L/acquire").replace("http://127.0.0.1:7420", &server.url);
    let (commands, replies): (Vec<_>, Vec<_>) =
        session.lines().partition(|it| it.starts_with("$ "));
    let script: String = commands.iter().flat_map(|command| [&command[2..], "\n"]).collect();
    let without_numbers = |text: &str| text.trim().replace(char::is_numeric, "");
    let printed = run(&script, "").await;
    assert_eq!(without_numbers(printed.with(0)), without_numbers(&replies.join("\n")));

    let host = async |binary| {
        let job = format!("{binary} run --once-per 1d nightly-report -- echo ran");
        run(&job, &server.url).await.with(0).to_owned()
    };
    assert_eq!(join_all([RELEASED, RELEASED, BINARY].map(host)).await.concat(), "ran\n");
    for command in ["runs nightly-report", "jobs", "list", "health", "status nightly-report"] {
        run(&format!("{RELEASED} {command}"), &server.url).await.with(0);
    }
}

pub struct Fixture {
    pub redis: Redis,
    pub flags: String,
    recorded: Value,
}

impl Fixture {
    /// A Redis with the snapshot, whose clock shows the time when that was made.
    pub async fn load(release: &str, config: &str) -> Self {
        let file = |name: &str| project_file(&format!("tests/fixtures/{release}/{name}"));
        let recorded: Value =
            serde_json::from_slice(&fs::read(file("recorded.json")).unwrap()).unwrap();
        let offset_ms =
            number(&recorded["time_ms"]) as i64 - jiff::Timestamp::now().as_millisecond();
        let mut redis = Redis::start(&format!("{OWN_CLOCK}{offset_ms}\n{config}")).await;
        fs::copy(file("dump.rdb"), redis.folder.path().join("dump.rdb")).unwrap();
        redis.restart().await;
        // The snapshot is in another process than wrote it, which is a loss that nobody remembers.
        let flags = format!("--recovery-grace 4s --keys-file {}", file("keys.toml"));
        Self { redis, flags, recorded }
    }

    /// Puts the release's state folder there.
    pub fn unpack_folder(&self, release: &str, folder: &std::path::Path) {
        let packed = project_file(&format!("tests/fixtures/{release}/copy.redb.gz"));
        let unpacked = Host::local().command("gzip").args(["-dc", &packed]).output().unwrap();
        fs::write(folder.join("copy.redb"), unpacked.stdout).unwrap();
    }

    pub fn api(&self, server: &Server) -> Api {
        server.with_key(self.recorded["secret"].as_str().unwrap())
    }

    pub async fn is_shown_by(&self, server: &Server) {
        let api = self.api(server);
        for (path, before) in self.recorded["shown"].as_object().unwrap() {
            assert_contains(&answered(async || api.get(path).await).await.ok(), before, path);
        }
    }
}

/// Later releases may add fields, and time goes on.
fn assert_contains(now: &Value, before: &Value, path: &str) {
    match before {
        Value::Object(fields) => {
            for (field, value) in fields.iter().filter(|(field, _)| *field != "ttl_ms") {
                assert_contains(&now[field], value, &format!("{path}.{field}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(at, item)| assert_contains(&now[at], item, path));
        }
        // An end comes later by the time in which no server ran.
        Value::String(end) if path.ends_with(".expires_at") => {
            let [now, before] =
                [now.as_str().unwrap(), end].map(|it| it.parse::<jiff::Timestamp>().unwrap());
            assert!(
                (0..60_000).contains(&now.duration_since(before).as_millis()),
                "{path}: {now} {before}"
            );
        }
        _ => assert_eq!(now, before, "{path}"),
    }
}

async fn opens_whole_and_then_outlives_a_wipe(release: &str) {
    let fixture = Fixture::load(release, "").await;
    let server = Server::on_redis(&fixture.redis.url(), &fixture.flags).await;
    fixture.is_shown_by(&server).await;
    let is_clean = async || fixture.redis.info("db0").contains("expires=0,");
    eventually("the earlier keys are gone", is_clean).await;
    assert_eq!(fixture.redis.beyond_the_sweep(), [""; 0]);
    fixture.redis.tell("FLUSHALL");
    is_whole(&fixture, &server).await;
}

async fn is_whole(fixture: &Fixture, server: &Server) {
    fixture.is_shown_by(server).await;
    let api = fixture.api(server);
    for lease in fixture.recorded["held"].as_array().unwrap() {
        assert_eq!(api.renew(lease).await.ok()["fence"], lease["fence"]);
    }
    for once in 0..450 {
        api.get(&format!("/v1/locks/report/once/{once}")).await.ok();
    }
    let alone = &fixture.recorded["held"][0];
    api.release(alone).await.ok();
    assert!(number(&api.take("alone", json!({})).await["fence"]) > number(&alone["fence"]));
}

#[tokio::test]
async fn what_release_1_stored_opens_whole() {
    opens_whole_and_then_outlives_a_wipe("release-1").await;
}

#[tokio::test]
async fn what_release_2_stored_opens_whole() {
    opens_whole_and_then_outlives_a_wipe("release-2").await;
}

#[tokio::test]
async fn what_release_3_stored_opens_whole() {
    opens_whole_and_then_outlives_a_wipe("release-3").await;
}

#[tokio::test]
async fn release_3s_state_folder_opens_whole_beside_its_redis_and_alone() {
    let opens = async |is_alone| {
        let (fixture, folder) =
            (Fixture::load("release-3", "").await, tempfile::tempdir().unwrap());
        fixture.unpack_folder("release-3", folder.path());
        if is_alone {
            fixture.redis.tell("FLUSHALL");
        }
        let flags = format!("{} --state-dir {}", fixture.flags, folder.path().display());
        let server = Server::on_redis(&fixture.redis.url(), &flags).await;
        is_whole(&fixture, &server).await;
        let host = json!({"token": token(), "owner": "a", "jobs": [{"name": "nightly", "schedule": "0 3 1 1 *", "tz": "UTC"}]});
        let told = fixture.api(&server).call("/v1/attendance", host).await.ok();
        assert_eq!(told["triggers"][0]["note"], "by hand");
    };
    join_all([false, true].map(opens)).await;
}

#[tokio::test]
async fn under_the_least_acl_a_migration_asks_for_scan_and_changes_nothing_without_it() {
    let fixture = Fixture::load("release-3", &super::connecting::least_acl()).await;
    let url = format!("redis://{}{}", super::connecting::LOGIN, fixture.redis.address());
    let serve = format!("serve --listen 127.0.0.1:0 --redis-url {url} {}", fixture.flags);
    Process::run(leasehold(&serve)).await.complains(1, "+scan");
    assert_eq!(fixture.redis.ask::<Vec<u8>>("GET leasehold:{53}")[0], 2);
    fixture.redis.tell("ACL SETUSER leasehold +scan");
    is_whole(&fixture, &Server::on_redis(&url, &fixture.flags).await).await;
}

#[tokio::test]
async fn the_docs_crontabs_are_right_on_any_host() {
    let (server, folder) = (Server::start("").await, tempfile::tempdir().unwrap());
    let (page, folder) =
        (fs::read_to_string(project_file("docs/jobs.md")).unwrap(), folder.path().display());
    let blocks: Vec<_> = page.split("```").filter_map(|it| it.strip_prefix("crontab")).collect();
    for crontab in [&readme_block("0 3 * * *  /"), blocks[0]] {
        fs::write(format!("{folder}/tab"), crontab).unwrap();
        let check = format!("TZ=Asia/Tokyo {BINARY} cron --check {folder}/tab");
        assert!(run(&check, "").await.with(0).contains("03:00:00 (Europe/Berlin)"));
    }
    let job = blocks[1].lines().last().unwrap().splitn(6, ' ').last().unwrap();
    let job =
        job.replace("/usr/local/bin/report >", "echo ran >>").replace("/srv", &folder.to_string());
    for zone in ["UTC", "Asia/Tokyo"] {
        let job = format!("TZ={zone} {}", job.replace("/usr/local/bin/leasehold", BINARY));
        assert_eq!(run(&job, &server.url).await.with(0), "");
    }
    assert_eq!(fs::read_to_string(format!("{folder}/report.txt")).unwrap(), "ran\n");
}
