//! Asks a Cluster's nodes who the primaries are, and believes only a majority of the primaries.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use redis::{FromRedisValue, Value};

use super::{
    dial::Dialer,
    pool::Pool,
    url::Address,
    voting::{self, Verdict},
};
use crate::store::{
    error::Result,
    protocol::{BUCKETS, slot},
};

pub struct Cluster {
    dialer: Dialer,
    seeds: Vec<Address>,
    nodes: BTreeMap<Address, Pool>,
    /// The most replicas that a lone shard has been seen with.
    most_replicas: usize,
}

impl Cluster {
    pub fn new(dialer: Dialer, seeds: Vec<Address>) -> Self {
        let nodes = seeds.iter().map(|seed| (seed.clone(), Pool::new(&dialer, seed))).collect();
        Self { dialer, seeds, nodes, most_replicas: 0 }
    }

    /// Fails only if no node gives a usable answer.
    pub async fn poll(&mut self) -> Result<Verdict> {
        let answers = join_all(self.nodes.iter().map(|(address, pool)| {
            voting::ask(address, pool, async |mut node| {
                redis::cmd("CLUSTER").arg("SLOTS").query_async::<Vec<Vec<Value>>>(&mut node).await
            })
        }));
        let read = |(asked, rows): (Address, Vec<Vec<Value>>)| {
            let shards = rows.iter().filter_map(|row| Shard::read(row, &asked)).collect();
            (asked, shards)
        };
        let views: BTreeMap<Address, Vec<Shard>> =
            voting::answered(answers.await)?.into_iter().map(read).collect();

        // As in the Cluster's own elections, the primaries vote. Each does so under the address
        // that it announces, because a seed may be a second address of a node.
        let voting =
            |(at, view): &(&Address, &Vec<Shard>)| view.iter().any(|shard| shard.nodes[0] == **at);
        let votes: Vec<_> = views.iter().filter(voting).map(|(_, view)| view).collect();
        let voters: BTreeSet<_> = votes.iter().copied().flatten().map(|it| &it.nodes[0]).collect();
        let elect = |slot| {
            let owners = votes
                .iter()
                .filter_map(|view| view.iter().find(|shard| shard.slots.contains(&slot)));
            voting::majority(owners.map(|shard| &shard.nodes[0]).collect(), voters.len()).cloned()
        };
        let primaries: Vec<_> = (0..BUCKETS).map(slot).map(elect).collect();
        let witnesses = match votes.first() {
            Some(view) if voters.len() == 1 => self.witnesses_of(&view[0]).await?,
            _ => 0,
        };

        let members = views.values().flatten().flat_map(|shard| &shard.nodes);
        let wanted: BTreeSet<_> = self.seeds.iter().chain(members).collect();
        self.nodes.retain(|address, _| wanted.contains(address));
        for address in wanted {
            self.nodes.entry(address.clone()).or_insert_with(|| Pool::new(&self.dialer, address));
        }
        if primaries.contains(&None) {
            // The host names in the URL may have new addresses by now.
            self.seeds.iter().for_each(|seed| self.nodes[seed].hang_up());
        }
        Ok(Verdict { primaries, witnesses })
    }

    /// Returns how many replicas must confirm each call in a Cluster of one shard. Its primary
    /// alone would be a majority of the primaries, so it must form a majority of all nodes with its
    /// replicas. Of two nodes, one that has been promoted may go on alone, because the old primary
    /// cannot go on without it.
    async fn witnesses_of(&mut self, shard: &Shard) -> Result<usize> {
        let primary = &shard.nodes[0];
        // Unlike `CLUSTER SLOTS`, this lists the replicas that are cut off.
        let (_, listing) = voting::ask(primary, &self.nodes[primary], async |mut node| {
            match redis::cmd("CLUSTER").arg("NODES").query_async::<String>(&mut node).await {
                Err(error) if error.is_io_error() => Err(error),
                listing => Ok(listing),
            }
        })
        .await?;
        self.most_replicas = self.most_replicas.max(shard.nodes.len() - 1);
        Ok(match listing {
            Ok(listing) => {
                let flags: Vec<_> =
                    listing.lines().filter_map(|row| row.split(' ').nth(2)).collect();
                let has_replica = flags.iter().any(|flags| flags.contains("slave"));
                if flags.len() == 2 { has_replica.into() } else { flags.len() / 2 }
            }
            Err(error) => {
                let may_hide_one = error.code() == Some("NOPERM");
                self.most_replicas.max(may_hide_one.into()).div_ceil(2)
            }
        })
    }
}

/// A row of `CLUSTER SLOTS`.
struct Shard {
    slots: std::ops::RangeInclusive<usize>,
    /// The primary comes first, so this is never empty.
    nodes: Vec<Address>,
}

impl Shard {
    fn read(row: &[Value], asked: &Address) -> Option<Self> {
        fn read<T: FromRedisValue>(value: &Value) -> Option<T> {
            T::from_redis_value_ref(value).ok()
        }
        let node = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else { return None };
            // An empty host stands for the node that was asked.
            let host = read::<String>(host).filter(|host| !host.is_empty());
            Some(Address {
                host: host.unwrap_or(asked.host.clone()),
                port: read(port).filter(|port| *port > 0)?,
            })
        };
        let [first, last, primary, replicas @ ..] = row else { return None };
        let nodes = [node(primary)?].into_iter().chain(replicas.iter().filter_map(node)).collect();
        Some(Self { slots: read(first)?..=read(last)?, nodes })
    }
}
