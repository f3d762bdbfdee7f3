//! Runs everything in `examples/` against two servers on a real Redis.

use std::fs;

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::*;

struct Site {
    redis: Redis,
    servers: [Server; 2],
    folder: TempDir,
}

/// Stays in its section until the file `go` exists.
const LINGER: &str = "echo in >> log; until [ -e go ]; do sleep 0.05; done; echo out >> log";

impl Site {
    async fn start() -> Self {
        let redis = Redis::start("").await;
        let servers =
            [Server::on_redis(&redis.url(), "").await, Server::on_redis(&redis.url(), "").await];
        Self { redis, servers, folder: TempDir::new().unwrap() }
    }

    fn launch(&self, host: usize, program: &str, args: &[&str]) -> Process {
        let mut command = Host::local().command(program);
        command
            .args(args)
            .env("LEASEHOLD_URL", &self.servers[host % 2].url)
            .current_dir(&self.folder);
        Process::start(command)
    }

    /// `examples/curl/RECIPE sh -c WORK`, where `recipe` includes its own arguments.
    fn recipe(&self, host: usize, recipe: &str, work: &str) -> Process {
        let mut words: Vec<_> = recipe.split(' ').chain(["sh", "-c", work]).collect();
        self.launch(host, &project_file(&format!("examples/curl/{}", words.remove(0))), &words)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default().replace('\n', " ")
    }

    fn go(&self) {
        fs::write(self.folder.path().join("go"), "").unwrap();
    }
}

async fn all_succeed(mut processes: Vec<Process>) -> String {
    let ended = join_all(processes.iter_mut().map(Process::ended)).await;
    ended.iter().map(|ended| ended.with(0)).collect()
}

#[tokio::test]
async fn the_scheduled_job_runs_once_a_tick_and_an_outage_is_no_skip() {
    let mut site = Site::start().await;
    for tick in ["03:00", "03:01"] {
        let mut hosts = Vec::new();
        for host in 0..3 {
            hosts.push(site.recipe(
                host,
                &format!("scheduled-job.sh {tick}"),
                &format!("echo {tick} >> log"),
            ));
            pause(300).await;
        }
        assert_eq!(all_succeed(hosts).await.matches("skipped").count(), 2);
    }
    site.redis.process.kill();
    site.servers[1].process.kill();
    for (host, recipe) in
        [(0, "scheduled-job.sh x"), (1, "scheduled-job.sh x"), (0, "shard-switch.sh 7")]
    {
        site.recipe(host, recipe, "echo outage >> log").ended().await.complains(69, "unavailable");
    }
    assert_eq!(site.log(), "03:00 03:01 ");
}

#[tokio::test]
async fn one_of_four_switches_the_shard_and_a_latecomer_does_not() {
    let site = Site::start().await;
    let mut servers: Vec<_> =
        (0..4).map(|host| site.recipe(host, "shard-switch.sh 7", LINGER)).collect();
    eventually("three have left", async || {
        servers.iter_mut().filter_map(|one| one.is_running().then_some(())).count() == 1
    })
    .await;
    site.go();
    assert_eq!(all_succeed(servers).await.matches("is switching").count(), 3);
    assert!(
        site.recipe(1, "shard-switch.sh 7", LINGER).ended().await.with(0).contains("has switched")
    );
    assert_eq!(site.log(), "in out ");
}

#[tokio::test]
async fn the_mutex_admits_one_at_a_time() {
    let site = Site::start().await;
    all_succeed(
        (0..3)
            .map(|host| site.recipe(host, "mutex.sh", "echo in >> log; sleep 0.2; echo out >> log"))
            .collect(),
    )
    .await;
    assert_eq!(site.log(), "in out ".repeat(3));
}

#[tokio::test]
async fn a_standby_takes_over_from_a_failure() {
    let site = Site::start().await;
    let mut failing = site.recipe(0, "takeover.sh x", &format!("{LINGER}; exit 3"));
    site.servers[0].until("close-books", "holding", 1).await;
    let standbys =
        (0..2).map(|host| site.recipe(host, "takeover.sh x", "echo again >> log")).collect();
    site.servers[0].until("close-books", "waiting", 2).await;
    site.go();
    failing.ended().await.with(3);
    assert!(all_succeed(standbys).await.starts_with("done by"));
    assert_eq!(site.log(), "in out again ");
}

#[tokio::test]
async fn readers_overlap_and_the_writer_waits() {
    let site = Site::start().await;
    let mut all: Vec<_> =
        (0..2).map(|host| site.recipe(host, "read-write.sh read", LINGER)).collect();
    eventually("both read", async || site.log() == "in in ").await;
    all.push(site.recipe(0, "read-write.sh write", "echo write >> log"));
    site.servers[0].until("catalogue", "waiting", 1).await;
    site.go();
    all_succeed(all).await;
    assert_eq!(site.log(), "in in out out write ");
}

#[tokio::test]
async fn the_semaphore_admits_its_limit() {
    let site = Site::start().await;
    let all = (0..5).map(|host| site.recipe(host, "semaphore.sh 2", LINGER)).collect();
    site.servers[0].until("encoders", "waiting", 3).await;
    eventually("two work", async || site.log() == "in in ").await;
    site.go();
    all_succeed(all).await;
    assert_eq!(site.log().matches("out").count(), 5);
}

#[tokio::test]
async fn followers_see_the_next_leader_when_one_dies() {
    let site = Site::start().await;
    let follower = site.recipe(0, "leader.sh follow", "");
    let mut leader = site.recipe(0, "leader.sh stand web-1", "");
    follower.says("the leader is web-1").await;
    let candidate = site.recipe(1, "leader.sh stand web-2", "");
    site.servers[0].until("leader", "waiting", 1).await;
    leader.kill();
    candidate.says("web-2 leads").await;
    follower.says("the leader is web-2").await;
}

#[tokio::test]
async fn the_database_refuses_a_holder_that_was_paused_past_its_lease() {
    let site = Site::start().await;
    let mut paused = site.recipe(0, "fencing.sh orders.db", LINGER);
    eventually("the first has read the shard", async || site.log() == "in ").await;
    paused.signal(Signal::SIGSTOP);
    site.go();
    for shard in [8, 9] {
        assert_eq!(
            site.recipe(1, "fencing.sh orders.db", "true").ended().await.with(0),
            format!("switched to shard {shard}\n")
        );
    }
    paused.signal(Signal::SIGCONT);
    paused.ended().await.complains(76, "the database refused");
    assert_eq!(
        site.launch(0, "sqlite3", &["orders.db", "SELECT shard FROM routing"])
            .ended()
            .await
            .with(0),
        "9\n"
    );
}

#[tokio::test]
async fn the_python_context_manager_renews_and_tells_its_body_of_a_loss() {
    let site = Site::start().await;
    let hold = |host, name, seconds| {
        site.launch(
            host,
            "python3",
            &[&project_file("examples/python/leasehold_lock.py"), name, seconds],
        )
    };
    let (mut finishes, mut revoked, mut cut_off) =
        (hold(0, "a/b 订单", "4"), hold(0, "revoked", "600"), hold(1, "cut-off", "600"));
    for holder in [&finishes, &revoked, &cut_off] {
        holder.says("holding").await;
    }
    site.servers[0].acquire("a/b 订单", json!({})).await.is("held");
    hold(0, "revoked", "0").ended().await.complains(1, "Refused");
    site.servers[0].post("revoked", "revoke", json!({})).await.ok();
    site.servers[1].process.signal(Signal::SIGSTOP);
    revoked.ended().await.complains(1, "LeaseLost");
    cut_off.ended().await.complains(1, "LeaseLost");
    finishes.ended().await.with(0);
    assert_eq!(site.servers[0].status("a/b 订单").await["held"], false);
}
