//! A Java or Go program that drives one client library.
//!
//! It reads orders of the form `ADDRESS own|hot THREADS CLIENTS SECONDS`. For each it prints `begun`
//! after a second of warm-up, and then the cycles a second. Java adds the longest gap between two.

use std::{
    io::{PipeWriter, Write},
    process::Command,
};

use crate::{load::run_length, support::*};

/// One client, with a lock for each of 64 threads.
pub const CYCLES: &str = "own 64 1";
/// Four clients, whose 32 threads all want one lock.
pub const HAND_OFFS: &str = "hot 32 4";
/// The JVM needs about this long to compile what it runs.
const JVM_WARM_UP_SECONDS: u64 = 20;

pub struct Program {
    process: Process,
    orders: PipeWriter,
}

pub fn java() -> Command {
    let mut java = Host::local().command("java");
    java.args(["-cp", &project_file("target/peers/jars/*")]);
    java
}

impl Program {
    fn start(command: Command) -> Self {
        let (stdin, orders) = std::io::pipe().unwrap();
        Self { process: Process::with_stdin(command, stdin), orders }
    }

    pub fn in_go(library: &str) -> Self {
        let mut program = Host::local().command(project_file("target/peers/contestants"));
        program.arg(library);
        Self::start(program)
    }

    /// It warms up with this work, on this address.
    pub async fn in_java(library: &str, address: &str, work: &str) -> Self {
        let mut java = java();
        java.args([&project_file("benches/java/Contestants.java"), library]);
        let program = Self::start(java);
        program.ask(&format!("{address} {work} {JVM_WARM_UP_SECONDS}"), || {}).await;
        program
    }

    pub async fn rate(&self, address: &str, work: &str) -> f64 {
        self.ask(&format!("{address} {work} {}", run_length().as_secs()), || {}).await[0]
    }

    /// `meanwhile` runs once the clients are at work.
    pub async fn ask(&self, order: &str, meanwhile: impl FnOnce()) -> Vec<f64> {
        let before = self.process.stdout().lines().count();
        let line = async |number| {
            for _ in 0..1_200 {
                if let Some(line) = self.process.stdout().split_inclusive('\n').nth(before + number)
                    && line.ends_with('\n')
                {
                    return line.to_owned();
                }
                pause(100).await;
            }
            panic!("no answer to {order}: {}", self.process.stderr())
        };
        writeln!(&self.orders, "{order}").unwrap();
        line(0).await;
        meanwhile();
        line(1).await.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
    }
}
