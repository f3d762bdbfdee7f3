use super::{Host, Redis, eventually, process::reserve_port};

pub const SHARDS: usize = 3;

/// Three even shards. Node `n` starts in shard `n % 3`, and the first three start as primaries.
pub struct Cluster {
    pub nodes: Vec<Redis>,
}

impl Cluster {
    pub async fn start(replicas: usize) -> Self {
        Self::start_on(Host::local, replicas, "").await
    }

    pub async fn start_on(mut host: impl FnMut() -> Host, replicas: usize, config: &str) -> Self {
        let mut nodes: Vec<Redis> = Vec::new();
        for at in 0..SHARDS * (1 + replicas) {
            let bus = reserve_port();
            let config = format!(
                "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 1500\n\
                 cluster-require-full-coverage no\ncluster-replica-validity-factor 0\n\
                 cluster-allow-replica-migration no\n{config}"
            );
            let node = Redis::start_on(host(), &config).await;
            node.tell(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            if at < SHARDS {
                node.tell(&format!(
                    "CLUSTER ADDSLOTSRANGE {} {}",
                    at * 16_384 / SHARDS,
                    (at + 1) * 16_384 / SHARDS - 1
                ));
            }
            for earlier in &nodes {
                earlier.tell(&format!("CLUSTER MEET {} {} {bus}", node.host.ip, node.port));
            }
            nodes.push(node);
        }
        for (at, replica) in nodes.iter().enumerate().skip(SHARDS) {
            let id: String = nodes[at % SHARDS].ask("CLUSTER MYID");
            let follows = async || replica.try_call::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok();
            eventually("a replica knows its primary", follows).await;
        }
        let cluster = Self { nodes };
        cluster.settle().await;
        cluster
    }

    pub fn url(&self) -> String {
        let seeds: Vec<_> = self.nodes[..SHARDS].iter().map(Redis::address).collect();
        format!("redis+cluster://{}", seeds.join(","))
    }

    pub fn primaries(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|at| self.nodes[*at].is_primary()).collect()
    }

    /// The primary that stores a lock which is held now, and the lock's slot.
    pub fn home_of(&self, name: &str) -> Option<(usize, u16)> {
        self.primaries().into_iter().find_map(|at| {
            let keys: Vec<String> = self.nodes[at].ask(&format!("KEYS *:l:{name}"));
            Some((at, self.nodes[at].ask(&format!("CLUSTER KEYSLOT {}", keys.first()?))))
        })
    }

    /// The steps of `redis-cli --cluster reshard`, for one slot.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize) {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        let (source_id, target_id): (String, String) =
            (source.ask("CLUSTER MYID"), target.ask("CLUSTER MYID"));
        target.tell(&format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}"));
        source.tell(&format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}"));
        while let keys @ [_, ..] =
            &source.ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 2"))[..]
        {
            source.tell(&format!(
                "MIGRATE {} {}  0 5000 REPLACE KEYS {}",
                target.host.ip,
                target.port,
                keys.join(" ")
            ));
        }
        for node in [to, from].into_iter().chain(self.primaries()) {
            self.nodes[node].tell(&format!("CLUSTER SETSLOT {slot} NODE {target_id}"));
        }
    }

    /// Waits until every node sees the same healthy Cluster.
    pub async fn settle(&self) {
        let replicas = self.nodes.len() / SHARDS - 1;
        let view = |node: &Redis| {
            let text = node.try_call::<String>(&["CLUSTER", "NODES"]).ok()?;
            let healthy =
                node.try_call::<String>(&["CLUSTER", "INFO"]).ok()?.contains("cluster_state:ok");
            let lines = text.lines().map(|line| line.split(' ').collect::<Vec<_>>());
            let mut roles: Vec<_> = lines
                .map(|words| [&words[..1], &words[3..4], &words[8..]].concat().join(" "))
                .collect();
            roles.sort();
            let whole = roles.len() == self.nodes.len()
                && !text.contains("fail,")
                && !text.contains(",fail");
            (healthy && whole && !text.contains("handshake")).then_some(roles)
        };
        let settled = async || {
            let (views, primaries): (Vec<_>, _) =
                (self.nodes.iter().map(view).collect(), self.primaries());
            views.iter().all(|view| view.is_some() && *view == views[0])
                && primaries.len() == SHARDS
                && primaries.iter().all(|at| self.nodes[*at].has_replicas(replicas))
        };
        eventually("the Cluster settles", settled).await;
    }
}
