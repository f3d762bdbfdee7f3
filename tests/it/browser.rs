//! The console in a real browser. This sets up a day's worth of locks and jobs, and
//! `tests/browser/console.py` uses them.

use jiff::{SignedDuration, Timestamp};

use crate::{
    http::keys::keygen,
    support::{server::BINARY, *},
};

const REPORT: &str = "billing:nightly-report";
const HOUR_MS: i64 = 3_600_000;

async fn finish(api: &Api, lease: &Value, failure: Option<(&str, &str)>) {
    let (note, output) = failure.unzip();
    let outcome = if failure.is_some() { "failed" } else { "done" };
    let output = output.unwrap_or("Read 1,204 invoices\nWrote report.pdf\n");
    let release =
        json!({"token": lease["token"], "outcome": outcome, "note": note, "output": output});
    api.post(lease["name"].as_str().unwrap(), "release", release).await.ok();
}

/// Runs are dated by Redis's clock, which starts a day behind and catches up in steps.
async fn live_a_day(redis: &Redis, api: &Api) {
    let began = Timestamp::now() - SignedDuration::from_hours(24);
    redis.clock().step(-24 * HOUR_MS);
    for hour in (0..24).step_by(2) {
        let once = (began + SignedDuration::from_hours(hour)).strftime("%FT%H:00:00Z").to_string();
        let jobs = [
            ("search:reindex", true, (hour == 8).then_some(("exit status 137", "Killed\n"))),
            ("billing:sync", hour % 4 == 0, None),
            (
                "backup:db",
                hour % 6 == 0,
                (hour == 18).then_some(("exit status 1", "pg_dump: error: connection refused\n")),
            ),
            (REPORT, hour == 2, None),
        ];
        let mut leases = Vec::new();
        for (at, (name, _, failure)) in jobs.into_iter().filter(|job| job.1).enumerate() {
            let owner = ["web-1:2093", "web-2:3877"][(at + hour as usize / 2) % 2];
            let terms = json!({"once": once, "owner": owner, "token": token(), "ttl_ms": 600_000});
            leases.push((
                answered(async || api.acquire(name, terms.clone()).await).await.ok(),
                failure,
            ));
        }
        if hour % 10 == 4 {
            let terms = json!({"owner": "ci-7:20931", "note": format!("v1.4.{hour}"), "remember_ms": 24 * HOUR_MS});
            leases.push((api.take("deploy:web", terms).await, None));
        }
        let took_ms = (9 + hour * 7 % 16) * 60_000;
        redis.clock().step(took_ms);
        for (lease, failure) in &leases {
            finish(api, lease, *failure).await;
        }
        redis.clock().step(2 * HOUR_MS - took_ms);
    }
}

#[tokio::test]
async fn the_console_and_the_explorer_work_in_chromium_with_no_outside_network() {
    let redis = Redis::with_own_clock().await;
    let admin = keygen("--name operator --role admin --prefix * --expires 90d").await;
    let reader = keygen("--name viewer --role read --prefix *").await;
    let expiring = keygen("--name old-ci --expires 2d").await;
    let folder = tempfile::tempdir().unwrap();
    let [keys_file, crontab_file] = ["keys", "crontab"].map(|name| folder.path().join(name));
    std::fs::write(&keys_file, admin.1 + &reader.1 + &expiring.1).unwrap();
    let [server, _other] =
        servers(&redis.url(), &format!("--keys-file {}", keys_file.display())).await;
    let api = server.with_key(&admin.0);
    live_a_day(&redis, &api).await;

    let tonight = |owner| json!({"owner": owner, "once": "2026-12-25", "ttl_ms": 900_000, "wait_ms": 900_000});
    api.take(REPORT, tonight("web-1:2093")).await;
    let _line = [
        api.join(REPORT, tonight("web-2:5121")).await,
        api.join(REPORT, tonight("web-3:4410")).await,
    ];
    for owner in ["worker-4:812", "worker-7:655"] {
        api.take("billing:exports", json!({"owner": owner, "limit": 2, "ttl_ms": 900_000})).await;
    }
    finish(&api, &api.take("mail:digest", json!({"once": "x", "due_ms": 1})).await, None).await;
    finish(
        &api,
        &api.take("import:customers", json!({"once": "batch-7", "owner": "etl-1:88"})).await,
        None,
    )
    .await;
    api.call("/v1/pauses", json!({"prefix": "deploy:", "note": "year-end freeze"})).await.ok();

    let mut crontab = String::from("CRON_TZ=Europe/Berlin\n");
    let names = [REPORT, "backup:db", "billing:sync", "search:reindex"].map(String::from);
    for name in names.into_iter().chain((0..100).map(|n| format!("tenant:export-{n:03}"))) {
        // The day is far off, so nothing starts by itself during the test.
        let day = (Timestamp::now() + SignedDuration::from_hours(72)).strftime("%-d");
        crontab += &format!("# leasehold: name={name}\n0 3 {day} * * echo {name}\n");
    }
    std::fs::write(&crontab_file, crontab).unwrap();
    let mut cron = Host::local().command(BINARY);
    cron.args(["cron", "--keep-output", "--url", &server.url, "--api-key", &admin.0]);
    cron.args(["--owner", "web-1:2093"]).arg(crontab_file);
    let _host = Process::start(cron);

    let unused = Server::start("").await;
    let mut lost = Redis::start("").await;
    let cut_off = Server::on_redis(&lost.url(), "").await;
    lost.process.kill();

    let mut emptied = Redis::start("").await;
    let [mut recovering, mut missing] = servers(&emptied.url(), "").await;
    recovering.stop().await;
    missing.stop().await;
    emptied.restart().await;
    recovering.restart().await;

    let mut browser = Host::local().command(project_file("target/tools/bin/python"));
    browser.args([
        project_file("tests/browser/console.py"),
        project_file("target/axe/node_modules/axe-core/axe.min.js"),
    ]);
    browser.args([&server.url, &unused.url, &cut_off.url, &recovering.url, &admin.0, &reader.0]);
    browser.envs(std::env::var("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    let mut browser = Process::start(browser);
    // Each of its steps has a time limit of its own.
    while browser.is_running() {
        pause(200).await;
    }
    browser.ended().await.with(0);
    assert!(api.runs(REPORT, "outcome").await.as_array().unwrap().contains(&json!("cancelled")));
}
