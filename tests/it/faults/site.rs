//! The processes under test, and what is done to them.

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP, SIGTERM};
use rand::{RngExt, rngs::StdRng};

use super::{history::Loss, network};
use crate::support::{server::BINARY, *};

/// Long enough for a failover.
const LASTS_MS: u64 = 4_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setup {
    Single,
    Sentinel,
    /// Sentinel, with `--min-replicas` set to every replica.
    Confirmed,
    Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillServer,
    FreezeServer,
    RestartServer,
    RestartPrimary,
    KillPrimary,
    FreezePrimary,
    Wipe,
    RestartEmpty,
    KillReplica,
    LagThenKillPrimary,
    PlannedFailover,
    KillSentinel,
    FreezeSentinel,
    Reshard,
    CutServerOff,
    CutPrimaryFromPeers,
    SplitBrain,
}

impl Fault {
    pub fn all_for(setup: Setup) -> Vec<Self> {
        use Fault::*;
        let mut all = vec![
            KillServer,
            FreezeServer,
            RestartServer,
            RestartPrimary,
            KillPrimary,
            FreezePrimary,
            Wipe,
            CutServerOff,
        ];
        all.extend(match setup {
            Setup::Single => &[RestartEmpty][..],
            Setup::Sentinel | Setup::Confirmed => {
                &[KillReplica, LagThenKillPrimary, PlannedFailover, KillSentinel, FreezeSentinel]
            }
            Setup::Cluster => &[KillReplica, LagThenKillPrimary, PlannedFailover, Reshard],
        });
        if setup != Setup::Single {
            all.extend([CutPrimaryFromPeers, SplitBrain]);
        }
        all
    }

    pub fn loss(self, setup: Setup) -> Loss {
        use Fault::*;
        match self {
            Wipe | RestartEmpty => Loss::Everything,
            KillServer | FreezeServer | RestartServer | CutServerOff | KillReplica
            | KillSentinel | FreezeSentinel | Reshard => Loss::Nothing,
            // The append-only file outlives its process.
            _ if setup == Setup::Single => Loss::Nothing,
            _ => Loss::UnconfirmedWrites,
        }
    }
}

enum Store {
    Single(Vec<Redis>),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

pub struct Site {
    store: Store,
    pub servers: Vec<Server>,
}

impl Site {
    pub async fn start(setup: Setup, grace_ms: u64, mut host: impl FnMut() -> Host) -> Self {
        let config = "appendonly yes\nappendfsync no";
        let store = match setup {
            Setup::Single => Store::Single(vec![Redis::start_on(host(), config).await]),
            Setup::Sentinel | Setup::Confirmed => {
                Store::Sentinel(Sentinels::start_on(&mut host, 2, config).await)
            }
            Setup::Cluster => Store::Cluster(Cluster::start_on(&mut host, 1, config).await),
        };
        let url = match &store {
            Store::Single(nodes) => nodes[0].url(),
            Store::Sentinel(group) => group.url(),
            Store::Cluster(cluster) => cluster.url(),
        };
        let replicas = if setup == Setup::Confirmed { 2 } else { 0 };
        let flags = format!(
            "--no-auth --redis-url {url} --recovery-grace {grace_ms}ms --min-replicas {replicas}"
        );
        let mut servers = Vec::new();
        for host in [host(), host(), host()] {
            servers.push(Server::launch(host.clone(), host.command(BINARY), &flags).await);
        }
        let site = Self { store, servers };
        site.settle().await;
        site
    }

    pub async fn settle(&self) {
        match &self.store {
            Store::Single(_) => {}
            Store::Sentinel(group) => group.settle().await,
            Store::Cluster(cluster) => cluster.settle().await,
        }
        for server in &self.servers {
            server.ready().await;
        }
    }

    pub fn nodes(&mut self) -> &mut [Redis] {
        match &mut self.store {
            Store::Single(nodes)
            | Store::Sentinel(Sentinels { nodes, .. })
            | Store::Cluster(Cluster { nodes }) => nodes,
        }
    }

    fn sentinels(&mut self) -> &mut [Redis] {
        if let Store::Sentinel(group) = &mut self.store { &mut group.sentinels } else { &mut [] }
    }

    /// Causes the fault, and undoes it.
    pub async fn suffer(&mut self, fault: Fault, random: &mut StdRng) {
        let (one_of_three, nodes) = (random.random_range(0..3), self.nodes());
        let primaries: Vec<_> = (0..nodes.len()).filter(|at| nodes[*at].is_primary()).collect();
        let primary = primaries[one_of_three % primaries.len()];
        let port = nodes[primary].port.to_string();
        let replicas: Vec<_> =
            (0..nodes.len()).filter(|at| nodes[*at].info("master_port") == port).collect();
        match fault {
            Fault::KillServer | Fault::RestartServer => {
                let server = &mut self.servers[one_of_three];
                if fault == Fault::RestartServer {
                    server.process.signal(SIGTERM);
                    server.process.ended().await.with(0);
                }
                server.process.kill();
                pause(500).await;
                server.restart().await;
            }
            Fault::FreezeServer => freeze(&self.servers[one_of_three].process).await,
            Fault::RestartPrimary => nodes[primary].restart().await,
            Fault::KillPrimary => kill(&mut nodes[primary]).await,
            Fault::FreezePrimary => freeze(&nodes[primary].process).await,
            Fault::Wipe => nodes[primary].tell("FLUSHALL"),
            Fault::RestartEmpty => {
                nodes[primary].process.kill();
                std::fs::remove_dir_all(nodes[primary].folder.path().join("appendonlydir"))
                    .unwrap();
                nodes[primary].restart().await;
            }
            Fault::KillReplica => kill(&mut nodes[replicas[0]]).await,
            Fault::LagThenKillPrimary => {
                replicas.iter().for_each(|at| nodes[*at].lag());
                pause(900).await;
                nodes[primary].process.kill();
                replicas.iter().for_each(|at| nodes[*at].catch_up());
                self.promotion_among(&replicas).await;
                self.nodes()[primary].restart().await;
            }
            Fault::PlannedFailover => {
                let (node, order) = match &self.store {
                    Store::Sentinel(group) => {
                        (&group.sentinels[one_of_three], &["SENTINEL", "FAILOVER", "main"][..])
                    }
                    _ => (&self.nodes()[replicas[0]], &["CLUSTER", "FAILOVER"][..]),
                };
                eventually("the failover is accepted", async || node.try_call::<()>(order).is_ok())
                    .await;
                self.promotion_among(&replicas).await;
            }
            Fault::KillSentinel => kill(&mut self.sentinels()[one_of_three]).await,
            Fault::FreezeSentinel => freeze(&self.sentinels()[one_of_three].process).await,
            Fault::Reshard => self.reshard(primaries).await,
            Fault::CutServerOff | Fault::CutPrimaryFromPeers | Fault::SplitBrain => {
                self.partition(fault, primary, one_of_three).await;
            }
        }
    }

    async fn promotion_among(&mut self, replicas: &[usize]) {
        let nodes = self.nodes();
        eventually("a replica is promoted", async || {
            replicas.iter().any(|at| nodes[*at].is_primary())
        })
        .await;
    }

    /// Moves the slots of busy locks away and back, so that each shard keeps its probe.
    async fn reshard(&self, primaries: Vec<usize>) {
        let Store::Cluster(cluster) = &self.store else { unreachable!() };
        for lock in ["slow", "pool", "job", "probe-*"] {
            let mut home = None;
            let is_held = async || {
                home = cluster.home_of(lock);
                home.is_some()
            };
            eventually("the lock is in use", is_held).await;
            let (from, slot) = home.unwrap();
            let to = *primaries.iter().find(|at| **at != from).unwrap();
            cluster.move_slot(slot, from, to);
            pause(500).await;
            cluster.move_slot(slot, to, from);
        }
    }

    async fn partition(&mut self, fault: Fault, primary: usize, server: usize) {
        let hosts_of =
            |nodes: &mut [Redis]| nodes.iter().map(|node| node.host.clone()).collect::<Vec<_>>();
        let (mut peers, sentinels) = (hosts_of(self.nodes()), hosts_of(self.sentinels()));
        let primary = peers.remove(primary);
        let mut servers: Vec<_> = self.servers.iter().map(|server| &server.host).collect();
        let server = servers.remove(server);
        let rest: Vec<_> = peers.iter().chain(&sentinels).collect();
        let (side, other) = match fault {
            Fault::CutServerOff => (vec![server], [rest, vec![&primary]].concat()),
            Fault::CutPrimaryFromPeers => (vec![&primary], rest),
            // The old primary goes on confirming writes, and a Sentinel goes on naming it.
            _ => {
                let (rest, loyal) = rest.split_at(rest.len() - sentinels.len().min(1));
                ([&[&primary, server], loyal].concat(), [rest, &servers].concat())
            }
        };
        network::cut(&side, &other);
        pause(2 * LASTS_MS).await;
        network::mend(&[side, other].concat());
    }
}

async fn freeze(process: &Process) {
    process.signal(SIGSTOP);
    pause(LASTS_MS).await;
    process.signal(SIGCONT);
}

async fn kill(node: &mut Redis) {
    node.process.kill();
    pause(LASTS_MS).await;
    node.restart().await;
}
