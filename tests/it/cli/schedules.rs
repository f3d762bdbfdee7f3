//! Which occasion a start means.

use crate::support::{process::Ended, server::BINARY, *};

/// Starts on a host with this clock and zone. The command prints its once ID.
async fn start(server: &Server, at: &str, zone: &str, flags: &[&str]) -> Ended {
    let offset =
        at.parse::<jiff::Timestamp>().unwrap().as_second() - jiff::Timestamp::now().as_second();
    let mut cron = with_clock(&format!("{offset:+}"), BINARY);
    cron.args(["run", "--url", &server.url]).args(flags).env("TZ", zone);
    cron.args(["job", "--", "printenv", "LEASEHOLD_ONCE"]);
    Process::run(cron).await
}

#[tokio::test]
async fn late_starts_other_zones_and_calendar_months_each_run_once() {
    let server = Server::start("").await;
    let (late, tokyo) = (["--schedule", "58 23 * * *"], ["--once-per", "1d", "--tz", "Asia/Tokyo"]);
    let six_hourly = ["--schedule", "0 */6 * * *", "--tz", "America/New_York"];
    let starts: [(_, _, &[_], _); 11] = [
        ("2026-12-24T23:58Z", "UTC", &late, "2026-12-24T23:58:00Z"),
        ("2026-12-25T00:01Z", "UTC", &late, ""),
        ("2026-12-25T23:58Z", "", &late, "2026-12-25T23:58:00Z"),
        ("2026-03-08T05:00Z", "Asia/Tokyo", &six_hourly, "2026-03-08T05:00:00Z"),
        ("2026-03-08T10:00Z", "Europe/Berln", &six_hourly, "2026-03-08T10:00:00Z"),
        ("2026-02-01T00:00Z", "UTC", &["--schedule", "@monthly"], "2026-02-01T00:00:00Z"),
        ("2026-03-01T00:00Z", "UTC", &["--schedule", "@monthly"], "2026-03-01T00:00:00Z"),
        (
            "2026-04-09T00:00Z",
            "UTC",
            &["--schedule", "@monthly", "--catch-up", "9d"],
            "2026-04-01T00:00:00Z",
        ),
        ("2026-12-25T20:00Z", "Asia/Tokyo", &tokyo, "2026-12-26"),
        ("2026-12-25T20:00Z", "America/New_York", &tokyo, ""),
        ("2026-12-25T20:00Z", "UTC", &["--schedule", "@daily", "--once", "rerun"], "rerun"),
    ];
    for (at, zone, flags, once) in starts {
        let ended = start(&server, at, zone, flags).await;
        assert_eq!((ended.with(0).trim(), &*ended.stderr), (once, ""), "{at} {zone} {flags:?}");
    }
    assert!(server.job("job").await["due_at"].is_string());
    start(&server, "2026-12-25T20:00Z", "UTC", &["--once-per", "1month"])
        .await
        .complains(0, "--schedule @monthly");
}

#[tokio::test]
async fn a_bad_schedule_or_zone_is_refused_with_the_cause() {
    let server = Server::start("").await;
    let cases: [(_, &[_], _); 10] = [
        ("UTC", &["--schedule", "0 3 * *"], "five fields"),
        ("UTC", &["--schedule", "0 25 * * *"], "0 25 * * *"),
        ("UTC", &["--schedule", "0 0 31 4 *"], "never fires"),
        ("UTC", &["--schedule", "@daily", "--tz", "Europe/Berln"], "Europe/Berln"),
        ("Europe/London", &["--schedule", "@daily"], "--tz Europe/London"),
        ("Europe/Berln", &["--schedule", "@daily"], "Europe/Berln"),
        ("Europe/Berln", &["--once-per", "1d"], "Europe/Berln"),
        ("UTC", &["--schedule", "@yearly"], "2026-01-01T00:00:00Z, is more than 1day old"),
        ("UTC", &["--schedule", "@daily", "--catch-up", "6h"], "is more than 6h old"),
        ("UTC", &["--repeat"], "--schedule"),
    ];
    for (zone, flags, cause) in cases {
        start(&server, "2026-12-25T20:00Z", zone, flags).await.complains(2, cause);
    }
    assert_eq!(server.runs("job", "once").await, json!([]));
}
