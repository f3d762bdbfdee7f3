//! ZooKeeper with its defaults, through Curator's `InterProcessMutex` in `Curator.java`.

use std::{
    fs,
    io::{PipeWriter, Read, Write},
    net::TcpStream,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    load::run_length,
    support::{process::reserve_port, *},
};

const JARS: [&str; 6] =
    ["zookeeper", "curator-recipes", "curator-framework", "curator-client", "guava", "slf4j-nop"];
const WARM_UP_SECONDS: u64 = 20;

pub struct ZooKeeper {
    /// With their ports, the leader first.
    members: Vec<(Process, u16)>,
    clients: Process,
    orders: PipeWriter,
    _data: TempDir,
}

fn java() -> std::process::Command {
    let mut java = Host::local().command("java");
    java.args(["-cp", &JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":")]);
    java
}

/// Empty until it serves.
fn mode(port: u16) -> String {
    let mut status = String::new();
    let _ = TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
        // While it starts, it may take the question and never answer.
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.write_all(b"srvr")?;
        stream.read_to_string(&mut status)
    });
    status.lines().find_map(|line| line.strip_prefix("Mode: ")).unwrap_or_default().into()
}

impl ZooKeeper {
    pub async fn start(size: usize) -> Self {
        let data = TempDir::new().unwrap();
        let peer = |id| format!("server.{id}=127.0.0.1:{}:{}\n", reserve_port(), reserve_port());
        let peers: String = (1..=size).filter(|_| size > 1).map(peer).collect();
        let member = |id: usize| {
            let (folder, port) = (data.path().join(id.to_string()), reserve_port());
            let config = format!(
                "tickTime=2000\ninitLimit=10\nsyncLimit=5\nmaxClientCnxns=0\nadmin.enableServer=false\n\
                 clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir={}\n{peers}",
                folder.display()
            );
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("myid"), id.to_string()).unwrap();
            fs::write(folder.join("zoo.cfg"), config).unwrap();
            let mut server = java();
            server
                .arg("org.apache.zookeeper.server.quorum.QuorumPeerMain")
                .arg(folder.join("zoo.cfg"));
            (Process::start(server), port)
        };
        let mut members: Vec<_> = (1..=size).map(member).collect();
        eventually("ZooKeeper serves", async || {
            members.iter().all(|(_, port)| !mode(*port).is_empty())
        })
        .await;
        members.sort_by_key(|(_, port)| mode(*port) == "follower");
        let ((stdin, orders), mut curator) = (std::io::pipe().unwrap(), java());
        curator.arg(project_file("benches/Curator.java"));
        let this =
            Self { members, clients: Process::with_stdin(curator, stdin), orders, _data: data };
        this.ask(&format!("own 64 {WARM_UP_SECONDS}"), || {}).await;
        this
    }

    /// Cycles a second, with a lock each (`own`) or all on one (`hot`).
    pub async fn rate(&self, locks: &str, clients: usize) -> f64 {
        self.ask(&format!("{locks} {clients} {}", run_length().as_secs()), || {}).await[0]
    }

    pub async fn gap_when_the_leader_is_killed(&mut self) -> f64 {
        let (mut leader, port) = self.members.remove(0);
        let gap = self.ask("own 1 6", || leader.kill()).await[1];
        leader.restart();
        self.members.push((leader, port));
        eventually("it has rejoined", async || !mode(port).is_empty()).await;
        self.members.sort_by_key(|(_, port)| mode(*port) == "follower");
        gap
    }

    /// The rate and the longest gap. `meanwhile` runs once the clients are at work.
    async fn ask(&self, order: &str, meanwhile: impl FnOnce()) -> Vec<f64> {
        let lines = || self.clients.stdout().lines().count();
        let before = lines();
        writeln!(&self.orders, "127.0.0.1:{} {order}", self.members[0].1).unwrap();
        eventually("Curator has begun", async || lines() > before).await;
        meanwhile();
        while lines() < before + 2 {
            pause(200).await;
        }
        self.clients
            .stdout()
            .lines()
            .last()
            .unwrap()
            .split(' ')
            .map(|figure| figure.parse().unwrap())
            .collect()
    }
}
