use std::fs;

use super::{are_gone, processes_of, run, served};
use crate::support::{server::BINARY, *};

#[tokio::test]
async fn a_standby_takes_over_from_a_killed_wrapper_and_the_third_skips() {
    let (redis, a) = served().await;
    let b = Server::on_redis(&redis.url(), "").await;
    let mut first = Process::start(run(&a.url, "--ttl 4s --once tick job", super::STUBBORN));
    let processes = processes_of(&first).await;
    let mut second = Process::start(run(&b.url, "--once tick job", "echo started; sleep 1"));
    a.until("job", "waiting", 1).await;
    let mut third = Process::start(run(&a.url, "--once tick job", "echo started"));
    a.until("job", "waiting", 2).await;

    first.kill();
    second.says("started").await;
    assert!(are_gone(&processes));
    second.ended().await.with(0);
    let skipped = third.ended().await;
    assert_eq!((skipped.with(0), skipped.stderr.as_str()), ("", ""));
}

#[tokio::test]
async fn a_daily_job_in_new_york_runs_once_for_each_date_across_both_changes() {
    let (_redis, server) = served().await;
    let zone = jiff::tz::TimeZone::get("America/New_York").unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let dates =
        ["2026-03-07", "2026-03-08", "2026-03-09", "2026-10-31", "2026-11-01", "2026-11-02"];
    for time in ["01:30", "20:00"] {
        fs::write(&log, "").unwrap();
        for date in dates {
            // Two hosts fire. On the night when 01:30 comes twice, they fire an hour apart.
            let local = zone.to_ambiguous_timestamp(format!("{date}T{time}").parse().unwrap());
            for firing in [local.earlier().unwrap(), local.later().unwrap()] {
                let mut cron = with_clock(
                    &format!("{:+}", firing.as_second() - jiff::Timestamp::now().as_second()),
                    BINARY,
                );
                cron.args([
                    "run",
                    "--url",
                    &server.url,
                    "--once-per",
                    "1d",
                    time,
                    "--",
                    "sh",
                    "-c",
                ]);
                cron.arg(r#"echo "$LEASEHOLD_ONCE" >> "$0""#)
                    .arg(log.path())
                    .env("TZ", "America/New_York");
                Process::run(cron).await.with(0);
            }
        }
        assert_eq!(fs::read_to_string(&log).unwrap().lines().collect::<Vec<_>>(), dates);
    }
    let mark = server.get("/v1/locks/20:00/once/2026-11-02").await.ok();
    let at = |field: &str| mark[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(at("expires_at").duration_since(at("finished_at")).as_hours(), 48);
}
