//! Records the commands that a Redis runs.

use super::{Host, Process, Redis};

pub struct Monitor<'a> {
    redis: &'a Redis,
    process: Process,
}

impl<'a> Monitor<'a> {
    pub async fn start(redis: &'a Redis) -> Self {
        let mut command = Host::local().command("redis-cli");
        command.args(["-p", &redis.port.to_string(), "MONITOR"]);
        let process = Process::start(command);
        process.says("OK").await;
        Self { redis, process }
    }

    /// Returns what has run since the start, one command to a line.
    pub async fn commands(self) -> String {
        self.redis.tell("ECHO the-end");
        self.process.says("the-end").await;
        self.process.stdout()
    }

    /// Counts the script calls that name any of these locks. That leaves out the calls that a server
    /// makes for itself, such as a check-in for each bucket.
    pub async fn calls_about(self, names: &[String]) -> usize {
        let is_about_one =
            |line: &&str| line.contains("] \"EVAL") && names.iter().any(|name| line.contains(name));
        self.commands().await.lines().filter(is_about_one).count()
    }
}
