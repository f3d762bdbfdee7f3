//! What the tests of `leasehold cron` share.

use std::{fs, process::Command};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::*;

/// A crontab in a folder that is its commands' home.
pub struct Tab(pub TempDir);

impl Tab {
    pub fn of(text: &str) -> Self {
        let tab = Self(TempDir::new().unwrap());
        tab.write(text);
        tab
    }

    /// A line that starts with `/N ` runs every so many seconds.
    pub fn write(&self, text: &str) {
        let expand = |line: &str| match line.strip_prefix('/').and_then(|rest| rest.split_once(' '))
        {
            Some((every, rest)) => {
                format!("# leasehold: schedule='*/{every} * * * * *'\n@hourly {rest}\n")
            }
            None => format!("{line}\n"),
        };
        fs::write(self.0.path().join("tab"), text.lines().map(expand).collect::<String>()).unwrap();
    }

    pub fn cron(&self, url: &str, flags: &str) -> Command {
        let mut command = leasehold(&format!("cron --tz UTC --url {url} {flags}"));
        command.arg(self.0.path().join("tab")).env("HOME", self.0.path());
        command
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap_or_default()
    }

    pub async fn gets(&self, file: &str, lines: usize) -> String {
        eventually(&format!("{file} has {lines} lines"), async || {
            self.read(file).lines().count() >= lines
        })
        .await;
        self.read(file)
    }
}

pub async fn attended(server: &Api, name: &str, hosts: usize) {
    let count = async || server.job(name).await["hosts"].as_array().map(Vec::len);
    eventually(&format!("{hosts} attend {name}"), async || count().await == Some(hosts)).await;
}

/// Lets its commands finish.
pub async fn stop(mut host: Process) {
    host.signal(Signal::SIGTERM);
    host.ended().await.with(0);
}

/// An instant so many seconds from now, and the daily schedule that has it.
pub fn daily_in(seconds: i64) -> (Timestamp, String) {
    let at = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
    (at, at.strftime("%S %M %H * * *").to_string())
}

pub async fn has_passed(at: Timestamp) {
    eventually("the instant has passed", async || Timestamp::now().as_second() > at.as_second())
        .await;
}
