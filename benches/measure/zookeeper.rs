//! ZooKeeper with its defaults.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    program::{Program, java},
    support::{process::reserve_port, *},
};

pub struct ZooKeeper {
    /// With their ports, the leader first.
    members: Vec<(Process, u16)>,
    _data: TempDir,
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
        Self { members, _data: data }
    }

    pub fn leader(&self) -> String {
        format!("127.0.0.1:{}", self.members[0].1)
    }

    pub async fn gap_when_the_leader_is_killed(&mut self, curator: &Program) -> f64 {
        let (mut leader, port) = self.members.remove(0);
        let order = format!("127.0.0.1:{} own 1 1 6", self.members[0].1);
        let gap = curator.ask(&order, || leader.kill()).await[1];
        leader.restart();
        self.members.push((leader, port));
        eventually("it has rejoined", async || !mode(port).is_empty()).await;
        self.members.sort_by_key(|(_, port)| mode(*port) == "follower");
        gap
    }
}
