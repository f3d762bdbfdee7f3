use std::{fs, time::Duration};

use redis::{FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use super::{Host, Process, clock::Clock, eventually, process::reserve_port};

/// A line of configuration that gives Redis a clock of its own, so many milliseconds ahead.
pub const OWN_CLOCK: &str = "# clock ";

/// One Redis process. `TEST_REDIS_SERVER` names another program to run, such as Valkey.
pub struct Redis {
    pub process: Process,
    pub host: Host,
    pub port: u16,
    pub folder: TempDir,
    password: Option<String>,
    clock: Option<Clock>,
}

impl Redis {
    pub async fn start(config: &str) -> Self {
        Self::start_on(Host::local(), config).await
    }

    pub async fn start_on(host: Host, config: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), reserve_port());
        let file = folder.path().join("redis.conf");
        let sentinel = config.contains("sentinel monitor");
        let data = if sentinel { "" } else { "save \"\"\nrepl-diskless-sync-delay 0" };
        let base = format!(
            "bind {}\nport {port}\nprotected-mode no\ndir {:?}\n{data}",
            host.ip,
            folder.path()
        );
        fs::write(&file, format!("{base}\n{config}\n")).unwrap();

        let mut command =
            host.command(std::env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into()));
        command.arg(file).args(sentinel.then_some("--sentinel"));
        let password =
            config.lines().find_map(|line| line.strip_prefix("requirepass ")).map(String::from);
        let offset = config.lines().find_map(|line| line.strip_prefix(OWN_CLOCK)?.parse().ok());
        let clock = offset.map(|ms| Clock::for_command(&mut command, folder.path(), ms));
        let redis = Self { process: Process::start(command), host, port, folder, password, clock };
        redis.answers().await;
        redis
    }

    pub async fn restart(&mut self) {
        self.process.restart();
        self.answers().await;
    }

    pub async fn with_own_clock() -> Self {
        Self::start(&format!("{OWN_CLOCK}0")).await
    }

    pub fn clock(&self) -> &Clock {
        self.clock.as_ref().expect("it was started with a clock of its own")
    }

    /// Returns when this replica has everything that its new primary has.
    pub async fn follow(&self, primary: &Self) {
        self.catch_up();
        self.tell(&format!("REPLICAOF {} {}", primary.host.ip, primary.port));
        self.is_in_step_with(primary).await;
    }

    /// Turns eviction on, has it take some keys, and turns it off, all in one write.
    pub fn evict(&self, policy: &str) {
        let (before, mut commands) = (self.info("evicted_keys"), redis::pipe());
        commands.cmd("CONFIG").arg(&["SET", "maxmemory-policy", policy, "maxmemory", "1"]);
        commands.cmd("PING").cmd("CONFIG").arg(&[
            "SET",
            "maxmemory",
            "0",
            "maxmemory-policy",
            "noeviction",
        ]);
        commands
            .exec(&mut redis::Client::open(self.url()).unwrap().get_connection().unwrap())
            .unwrap();
        assert_ne!(self.info("evicted_keys"), before);
    }

    async fn answers(&self) {
        eventually("Redis answers", async || self.try_call::<String>(&["PING"]).is_ok()).await;
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host.ip, self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn try_call<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let mut connection =
            redis::Client::open(self.url())?.get_connection_with_timeout(Duration::from_secs(2))?;
        connection.set_read_timeout(Some(Duration::from_secs(20)))?;
        if let Some(password) = &self.password {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_call(&command.split(' ').collect::<Vec<_>>()).unwrap()
    }

    #[track_caller]
    pub fn tell(&self, command: &str) {
        self.ask::<redis::Value>(command);
    }

    /// Empty if Redis is down.
    pub fn info(&self, field: &str) -> String {
        self.try_call::<InfoDict>(&["INFO", "ALL"])
            .ok()
            .and_then(|info| info.get(field))
            .unwrap_or_default()
    }

    /// Servers report the first bucket, which the others follow.
    pub async fn has_in_sync_everywhere(&self, count: usize) {
        let is_full =
            |key: &String| self.ask::<usize>(&format!("STRLEN {key}")) >= 118 + 13 * count;
        let is_so = async || self.ask::<Vec<String>>("KEYS *:{*}").iter().all(is_full);
        super::eventually("every bucket's record lists them", is_so).await;
    }

    pub fn is_primary(&self) -> bool {
        self.info("role") == "master"
    }

    /// A replica gets writes only after its first acknowledgement, which its offset shows.
    pub fn has_replicas(&self, count: usize) -> bool {
        let _ = self.try_call::<u64>(&["EVAL", "return redis.call('PUBLISH', 'probe', '')", "0"]);
        let mut states = (0..count).map(|replica| self.info(&format!("slave{replica}")));
        states.all(|state| state.contains("state=online") && !state.contains("offset=0,"))
    }

    /// Waits until this replica has everything that its primary has now.
    pub async fn is_in_step_with(&self, primary: &Self) {
        let offset = |node: &Self| node.info("master_repl_offset").parse::<u64>().unwrap();
        let now = offset(primary);
        let in_step = async || self.info("master_link_status") == "up" && offset(self) >= now;
        eventually("the replica is in step", in_step).await;
    }

    /// Makes this replica fall behind, by having its primary refuse it.
    pub fn lag(&self) {
        self.tell("CONFIG SET masterauth wrong");
        self.tell("CLIENT KILL TYPE master");
    }

    pub fn catch_up(&self) {
        self.tell("CONFIG SET masterauth ");
    }

    /// How often a command has run.
    pub fn calls(&self, command: &str) -> u64 {
        let stats = self.info(&format!("cmdstat_{command}"));
        stats.split(['=', ',']).nth(1).map_or(0, |calls| calls.parse().unwrap())
    }

    /// Every key but those that a bucket always has.
    pub fn leftovers(&self) -> Vec<String> {
        const ALWAYS: [&str; 6] =
            ["}", ":3:roll", ":3:heartbeats", ":3:log", ":3:log-values", ":3:log-ends"];
        let stays = |key: &String| ALWAYS.iter().any(|end| key.ends_with(end));
        self.ask::<Vec<String>>("KEYS *").into_iter().filter(|key| !stays(key)).collect()
    }

    /// The keys of locks that no index would lead the sweep to.
    pub fn beyond_the_sweep(&self) -> Vec<String> {
        let is_lost = |key: &String| {
            let Some((bucket, (kind, name))) = key
                .split_once(":3:")
                .and_then(|(bucket, rest)| Some((bucket, rest.split_once(':')?)))
            else {
                return false;
            };
            let (index, entry) = match &kind[..1] {
                "j" => ("jobs-change", name.into()),
                part @ ("d" | "r" | "a") => ("ends", format!("{name}\0{part}")),
                _ => ("ends", name.into()),
            };
            let score = self.try_call(&["ZSCORE", &format!("{bucket}:3:{index}"), &entry]);
            score == Ok(None::<f64>) && self.ask(&format!("EXISTS {key}"))
        };
        self.leftovers().into_iter().filter(is_lost).collect()
    }
}
