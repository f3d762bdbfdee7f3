use std::collections::HashMap;

use super::{Host, Redis, eventually};

pub const SENTINELS: usize = 3;

/// A primary, its replicas and three Sentinels, set to fail over within seconds.
pub struct Sentinels {
    pub nodes: Vec<Redis>,
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    pub async fn start(replicas: usize) -> Self {
        Self::start_on(Host::local, replicas, "").await
    }

    pub async fn start_on(
        mut host: impl FnMut() -> Host,
        replicas: usize,
        node_config: &str,
    ) -> Self {
        let mut nodes = vec![Redis::start_on(host(), node_config).await];
        let primary = format!("{} {}", nodes[0].host.ip, nodes[0].port);
        for _ in 0..replicas {
            nodes.push(
                Redis::start_on(host(), &format!("{node_config}\nreplicaof {primary}")).await,
            );
        }
        let config = format!(
            "sentinel monitor main {primary} 2\nsentinel down-after-milliseconds main 1000\n\
             sentinel failover-timeout main 3000\nsentinel parallel-syncs main 2"
        );
        let mut sentinels = Vec::new();
        for _ in 0..SENTINELS {
            sentinels.push(Redis::start_on(host(), &config).await);
        }
        let group = Self { nodes, sentinels };
        group.settle().await;
        group
    }

    pub fn url(&self) -> String {
        let addresses: Vec<_> = self.sentinels.iter().map(Redis::address).collect();
        format!("redis+sentinel://{}/main", addresses.join(","))
    }

    /// The node that most Sentinels name.
    pub fn primary(&self) -> Option<usize> {
        let named = |sentinel: &Redis| {
            sentinel.try_call::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"])
        };
        let ports: Vec<_> = self.sentinels.iter().flat_map(named).map(|(_, port)| port).collect();
        self.nodes
            .iter()
            .position(|node| ports.iter().filter(|port| **port == node.port).count() >= 2)
    }

    /// Waits until everyone agrees, and a failover could succeed.
    pub async fn settle(&self) {
        let replicas = self.nodes.len() - 1;
        let content = |sentinel: &Redis, primary: &Redis| {
            sentinel.tell("SENTINEL DEBUG INFO-PERIOD 500 PUBLISH-PERIOD 300 TILT-PERIOD 2000");
            let master: HashMap<String, String> = sentinel.ask("SENTINEL MASTER main");
            let known: Vec<HashMap<String, String>> = sentinel.ask("SENTINEL REPLICAS main");
            let fit = |known: &&HashMap<String, String>| {
                known["flags"] == "slave" && known["master-link-status"] == "ok"
            };
            (master["flags"] == "master" && master["port"] == primary.port.to_string())
                && (master["num-other-sentinels"] == "2" && sentinel.info("sentinel_tilt") == "0")
                && known.iter().filter(fit).count() == replicas
        };
        let settled = async || {
            self.primary().map(|at| &self.nodes[at]).is_some_and(|primary| {
                let contented =
                    self.sentinels.iter().filter(|sentinel| content(sentinel, primary)).count();
                contented == SENTINELS && primary.is_primary() && primary.has_replicas(replicas)
            })
        };
        eventually("the Sentinels settle", settled).await;
    }
}
