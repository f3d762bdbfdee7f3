//! The Redis nodes under test, and what is done to them.

use std::fs;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};

use super::{
    kinds::{RedisFault, Setup},
    network,
};
use crate::support::{
    hosted::{Hosted, Quirks},
    redis::OWN_CLOCK,
    *,
};

/// Long enough for a failover.
pub const LASTS_MS: u64 = 4_000;

pub enum Store {
    Single(Vec<Redis>),
    Sentinel(Sentinels),
    Cluster(Cluster),
    Proxied(Vec<Redis>, Hosted),
}

impl Store {
    pub async fn start(setup: Setup, mut host: impl FnMut() -> Host) -> Self {
        let config = &format!("appendonly yes\nappendfsync no\n{OWN_CLOCK}0");
        match setup {
            Setup::Single => Self::Single(vec![Redis::start_on(host(), config).await]),
            Setup::Sentinel | Setup::Confirmed => {
                Self::Sentinel(Sentinels::start_on(&mut host, 2, config).await)
            }
            Setup::Cluster => Self::Cluster(Cluster::start_on(&mut host, 1, config).await),
            Setup::Proxied => {
                let nodes = vec![Redis::start(config).await, Redis::start(config).await];
                nodes[1].follow(&nodes[0]).await;
                let proxy = Hosted::before(&nodes[0], Quirks::default()).await;
                Self::Proxied(nodes, proxy)
            }
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Single(nodes) => nodes[0].url(),
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
            Self::Proxied(_, proxy) => format!("redis://{}", proxy.address),
        }
    }

    pub async fn settle(&self) {
        match self {
            Self::Single(_) | Self::Proxied(..) => {}
            Self::Sentinel(group) => group.settle().await,
            Self::Cluster(cluster) => cluster.settle().await,
        }
    }

    pub fn hosts(&mut self) -> Vec<Host> {
        let hosts_of =
            |nodes: &mut [Redis]| nodes.iter().map(|node| node.host.clone()).collect::<Vec<_>>();
        [hosts_of(self.nodes()), hosts_of(self.sentinels())].concat()
    }

    /// What must come before the writes that the fault is to lose.
    pub fn prepare(&mut self, fault: RedisFault, choice: usize) {
        let (primary, replicas) = self.shard(choice);
        let nodes = self.nodes();
        if matches!(
            fault,
            RedisFault::LagThenKillPrimary | RedisFault::HiddenFailover | RedisFault::Demotion
        ) {
            replicas.iter().for_each(|at| nodes[*at].lag());
        } else if fault == RedisFault::RestoreSnapshot {
            let Redis { process, folder, host, .. } = &nodes[primary];
            let mut copy = host.command("cp");
            process.signal(SIGSTOP);
            assert!(
                copy.current_dir(folder)
                    .args(["-r", "appendonlydir", "snapshot"])
                    .status()
                    .unwrap()
                    .success()
            );
            process.signal(SIGCONT);
        }
    }

    /// A primary and its replicas.
    fn shard(&mut self, choice: usize) -> (usize, Vec<usize>) {
        let nodes = self.nodes();
        let primaries: Vec<_> = (0..nodes.len()).filter(|at| nodes[*at].is_primary()).collect();
        let primary = primaries[choice % primaries.len()];
        let port = nodes[primary].port.to_string();
        (primary, (0..nodes.len()).filter(|at| nodes[*at].info("master_port") == port).collect())
    }

    pub fn nodes(&mut self) -> &mut [Redis] {
        match self {
            Self::Single(nodes)
            | Self::Proxied(nodes, _)
            | Self::Sentinel(Sentinels { nodes, .. })
            | Self::Cluster(Cluster { nodes }) => nodes,
        }
    }

    fn sentinels(&mut self) -> &mut [Redis] {
        if let Self::Sentinel(group) = self { &mut group.sentinels } else { &mut [] }
    }

    /// Causes the fault, and undoes it. `choice` picks a shard, a Sentinel or a server.
    pub async fn suffer(&mut self, fault: RedisFault, choice: usize, servers: &[Host]) {
        let (primary, replicas) = self.shard(choice);
        let nodes = self.nodes();
        match fault {
            RedisFault::RestartPrimary => nodes[primary].restart().await,
            RedisFault::KillPrimary => kill(&mut nodes[primary]).await,
            RedisFault::FreezePrimary => freeze(&nodes[primary].process).await,
            RedisFault::Evict => nodes[primary].evict("allkeys-random"),
            RedisFault::ClockForward => nodes[primary].clock().step(40_000),
            RedisFault::ClockBack => nodes[primary].clock().step(-40_000),
            RedisFault::HiddenFailover | RedisFault::Demotion => {
                self.swap_roles(primary, fault).await
            }
            RedisFault::Wipe | RedisFault::DeployThenWipe => nodes[primary].tell("FLUSHALL"),
            RedisFault::RestartEmpty | RedisFault::RestoreSnapshot | RedisFault::PowerCut => {
                nodes[primary].process.kill();
                let [data, snapshot] = ["appendonlydir", "snapshot"]
                    .map(|name| nodes[primary].folder.path().join(name));
                fs::remove_dir_all(&data).unwrap();
                if fault == RedisFault::RestoreSnapshot {
                    fs::rename(snapshot, data).unwrap();
                }
                nodes[primary].restart().await;
            }
            RedisFault::KillReplica => kill(&mut nodes[replicas[0]]).await,
            RedisFault::LagThenKillPrimary => {
                nodes[primary].process.kill();
                replicas.iter().for_each(|at| nodes[*at].catch_up());
                self.promotion_among(&replicas).await;
                self.nodes()[primary].restart().await;
            }
            RedisFault::PlannedFailover => {
                let (node, order) = match &*self {
                    Self::Sentinel(group) => {
                        (&group.sentinels[choice], &["SENTINEL", "FAILOVER", "main"][..])
                    }
                    _ => (&self.nodes()[replicas[0]], &["CLUSTER", "FAILOVER"][..]),
                };
                eventually("the failover is accepted", async || node.try_call::<()>(order).is_ok())
                    .await;
                self.promotion_among(&replicas).await;
            }
            RedisFault::KillSentinel => kill(&mut self.sentinels()[choice]).await,
            RedisFault::FreezeSentinel => freeze(&self.sentinels()[choice].process).await,
            RedisFault::Reshard => self.reshard(primary).await,
            RedisFault::CutPrimaryFromPeers => self.partition(primary, &[], &[]).await,
            RedisFault::SplitBrain => {
                let mut others = servers.to_vec();
                self.partition(primary, &[others.remove(choice)], &others).await;
            }
        }
    }

    async fn swap_roles(&self, primary: usize, fault: RedisFault) {
        let Self::Proxied(nodes, proxy) = self else { unreachable!() };
        let (old, new) = (&nodes[primary], &nodes[1 - primary]);
        new.tell("REPLICAOF NO ONE");
        if fault == RedisFault::HiddenFailover {
            *proxy.upstream.lock().unwrap() = new.address();
        }
        old.follow(new).await;
        if fault == RedisFault::Demotion {
            old.tell("REPLICAOF NO ONE");
            new.follow(old).await;
        }
    }

    async fn promotion_among(&mut self, replicas: &[usize]) {
        let nodes = self.nodes();
        eventually("a replica is promoted", async || {
            replicas.iter().any(|at| nodes[*at].is_primary())
        })
        .await;
    }

    /// Moves some slots that hold locks away and back, so that each shard keeps its probe.
    async fn reshard(&self, from: usize) {
        let Self::Cluster(cluster) = self else { unreachable!() };
        let to = cluster.primaries().into_iter().find(|at| *at != from).unwrap();
        let mut keys: Vec<String> = Vec::new();
        let is_in_use = async || {
            keys = cluster.nodes[from].ask("KEYS *:l:*");
            !keys.is_empty()
        };
        eventually("a lock is in use", is_in_use).await;
        for key in keys.iter().take(3) {
            let slot = cluster.nodes[from].ask(&format!("CLUSTER KEYSLOT {key}"));
            cluster.move_slot(slot, from, to);
            pause(500).await;
            cluster.move_slot(slot, to, from);
        }
    }

    /// A primary with servers on its side goes on confirming writes, and a Sentinel naming it.
    async fn partition(&mut self, primary: usize, its_servers: &[Host], other_servers: &[Host]) {
        let mut other = self.hosts();
        let mut side = [&[other.remove(primary)], its_servers].concat();
        if !its_servers.is_empty() && !self.sentinels().is_empty() {
            side.extend(other.pop());
        }
        other.extend_from_slice(other_servers);
        network::cut(&side, &other);
        pause(2 * LASTS_MS).await;
        network::mend(&[side, other].concat());
    }
}

pub async fn freeze(process: &Process) {
    process.signal(SIGSTOP);
    pause(LASTS_MS).await;
    process.signal(SIGCONT);
}

async fn kill(node: &mut Redis) {
    node.process.kill();
    pause(LASTS_MS).await;
    node.restart().await;
}
