//! The Spring Boot examples, run from their jars.

use std::{collections::HashSet, time::SystemTime};

use futures_util::future::join_all;

use super::{JAVA, in_project};
use crate::support::*;

fn start(example: &str, url: &str) -> Process {
    let mut java = in_project("java", &format!("{JAVA} -jar"));
    java.arg(project_file(&format!("examples/spring/{example}/target/{example}.jar")));
    java.arg(format!("--leasehold.url={url}"));
    Process::start(java)
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn three_jvms_run_each_occasion_once_and_take_over_from_one_that_is_killed() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "").await;
    let mut jvms: Vec<_> = (0..3).map(|_| start("report", &server.url)).collect();
    join_all(jvms.iter().map(|jvm| jvm.says("Started Report"))).await;
    server.until("report", "waiting", 2).await;
    let holder = server.status("report").await["holders"][0].clone();
    jvms.retain(|jvm| !holder["owner"].as_str().unwrap().starts_with(&format!("{}@", jvm.id())));
    assert_eq!(jvms.len(), 2);

    let mut runs = Vec::new();
    let has_gone_on = async || {
        runs = server.get("/v1/locks/report/runs").await.ok()["runs"].as_array().unwrap().clone();
        runs[0]["outcome"] == "done" && runs[0]["once"] != holder["once"]
    };
    eventually("the next occasion is done", has_gone_on).await;
    let of_the_killed = runs.iter().filter(|run| run["once"] == holder["once"]);
    assert_eq!(of_the_killed.map(|run| &run["outcome"]).collect::<Vec<_>>(), ["done", "expired"]);
    let done = runs.iter().filter(|run| run["outcome"] == "done");
    let done: Vec<_> = done.map(|run| run["once"].to_string()).collect();
    assert_eq!(done.iter().collect::<HashSet<_>>().len(), done.len());
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn one_of_four_jvms_switches_a_shard_and_the_others_give_up() {
    let server = Server::start("").await;
    let mut jvms: Vec<_> = (0..4).map(|_| start("shard-switch", &server.url)).collect();
    let ended = join_all(jvms.iter_mut().map(Process::ended)).await;
    let count = |text| ended.iter().filter(|jvm| jvm.with(0).contains(text)).count();
    assert_eq!((count("switching under fence"), count("another server")), (1, 3));
    assert_eq!(server.metric("leasehold_wait_seconds_count").await, 1.0);
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn three_copies_of_a_shedlock_application_run_each_job_once_through_a_failover() {
    const PERIOD: u64 = 10;
    let mut group = Sentinels::start(1).await;
    let fleet: [_; 2] = servers(&group.url(), "").await;
    let urls = format!("{},{}", fleet[0].url, fleet[1].url);
    let jvms: Vec<_> = (0..3).map(|_| start("shedlock", &urls)).collect();
    join_all(jvms.iter().map(|jvm| jvm.says("Started Billing"))).await;
    let occasions = || {
        let printed: String = jvms.iter().map(Process::stdout).collect();
        let times = printed.lines().filter_map(|line| line.strip_prefix("billing at "));
        let mut occasions: Vec<_> = times.map(|at| at.parse::<u64>().unwrap() / PERIOD).collect();
        occasions.sort_unstable();
        occasions
    };
    eventually("it has run", async || !occasions().is_empty()).await;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    eventually("it is nearly due", async || now() % PERIOD == PERIOD - 1).await;
    group.nodes[0].process.kill();
    let last = now() / PERIOD + 2;
    eventually("it has run twice more", async || occasions().last() >= Some(&last)).await;
    // A second run of the last occasion would come within this time.
    pause(3_000).await;
    let occasions = occasions();
    assert_eq!(occasions, (occasions[0]..).take(occasions.len()).collect::<Vec<_>>());
}
