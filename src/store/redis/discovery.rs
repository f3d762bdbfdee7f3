//! Asks Sentinels, or a Cluster's nodes, who the primaries are, and believes only a majority.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue, RedisConnectionInfo, RedisResult, Value};

use super::{
    dial::{Dialer, Dialled, explain, silent},
    url::Address,
};
use crate::store::{
    Result, StoreError,
    layout::{self, BUCKETS},
};

/// Short enough that a silent voter cannot use up the trust in a primary.
const PATIENCE: Duration = Duration::from_millis(600);

/// For each bucket, the primary that a majority names.
pub type Verdict = Vec<Option<Address>>;

pub struct Discovery {
    dialer: Dialer,
    /// Some for Sentinel.
    primary_name: Option<String>,
    seeds: Vec<Address>,
    /// How many a Cluster had at the last poll.
    pub shards: usize,
    connections: BTreeMap<Address, Option<Dialled>>,
}

impl Discovery {
    pub fn new(dialer: Dialer, seeds: Vec<Address>, primary_name: Option<String>) -> Self {
        let connections = seeds.iter().map(|seed| (seed.clone(), None)).collect();
        Self { dialer, primary_name, seeds, shards: 0, connections }
    }

    /// Fails only if no voter gives a usable answer.
    pub async fn poll(&mut self) -> Result<Verdict> {
        match self.primary_name.clone() {
            Some(name) => self.poll_sentinels(&name).await,
            None => self.poll_cluster().await,
        }
    }

    async fn poll_sentinels(&mut self, name: &str) -> Result<Verdict> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
        let answers = self.ask::<Option<(String, u16)>>(&question).await?;
        let named = answers.into_iter().filter_map(|(_, primary)| primary);
        let named: Vec<_> = named.map(|(host, port)| Address { host, port }).collect();
        if named.is_empty() {
            return Err(StoreError::Unfit(
                "no Sentinel knows the primary's name in --redis-url: see SENTINEL MASTERS".into(),
            ));
        }
        Ok(vec![majority(named.iter().collect(), self.seeds.len()).cloned(); BUCKETS])
    }

    async fn poll_cluster(&mut self) -> Result<Verdict> {
        let answers = self.ask::<Vec<Vec<Value>>>(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let read = |(asked, rows): (Address, Vec<Vec<Value>>)| {
            let shards = rows.iter().filter_map(|row| Shard::read(row, &asked)).collect();
            (asked, shards)
        };
        let views: BTreeMap<Address, Vec<Shard>> = answers.into_iter().map(read).collect();

        let members = views.values().flatten().flat_map(|shard| &shard.nodes);
        let mut before = std::mem::take(&mut self.connections);
        for address in self.seeds.iter().chain(members) {
            self.connections
                .entry(address.clone())
                .or_insert_with(|| before.remove(address).flatten());
        }

        // As in the Cluster's own elections, the primaries vote. Each does so under the address that it
        // announces, because a seed may be a second address of a node.
        let voting =
            |(at, view): &(&Address, &Vec<Shard>)| view.iter().any(|shard| shard.nodes[0] == **at);
        let votes: Vec<_> = views.iter().filter(voting).map(|(_, view)| view).collect();
        let mut voters: Vec<_> =
            votes.iter().copied().flatten().map(|shard| &shard.nodes[0]).collect();
        voters.sort();
        voters.dedup();
        self.shards = voters.len();
        let elect = |slot| {
            let owners = votes
                .iter()
                .filter_map(|view| view.iter().find(|shard| shard.slots.contains(&slot)));
            majority(owners.map(|shard| &shard.nodes[0]).collect(), voters.len()).cloned()
        };
        Ok((0..BUCKETS).map(layout::slot).map(elect).collect())
    }

    async fn ask<T: FromRedisValue>(&mut self, question: &Cmd) -> Result<Vec<(Address, T)>> {
        let (dialer, sentinel) = (&self.dialer, self.primary_name.is_some());
        let results = join_all(self.connections.iter_mut().map(|(address, kept)| async move {
            let exchange = async {
                let mut connection = match kept.take() {
                    Some(connection) => connection,
                    None if sentinel => connect_to_sentinel(dialer, address).await?,
                    None => dialer.connect(address).await?,
                };
                let answer = question.query_async(&mut connection.commands).await?;
                *kept = Some(connection);
                Ok((address.clone(), answer))
            };
            let answer =
                tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| silent(address))?;
            answer.map_err(|error| explain_voter(address, &error))
        }))
        .await;
        match results.first() {
            Some(Err(error)) if results.iter().all(Result::is_err) => Err(error.clone()),
            _ => Ok(results.into_iter().flatten().collect()),
        }
    }
}

/// A Sentinel with no password refuses a login, so one is sent only if it is asked for.
async fn connect_to_sentinel(dialer: &Dialer, address: &Address) -> RedisResult<Dialled> {
    let login = RedisConnectionInfo::default().set_skip_set_lib_name();
    let mut connection = dialer.with_login(login).connect(address).await?;
    match redis::cmd("PING").exec_async(&mut connection.commands).await {
        Err(error) if matches!(error.code(), Some("NOAUTH" | "NOPERM")) => {
            dialer.connect(address).await
        }
        other => other.map(|()| connection),
    }
}

fn explain_voter(address: &Address, error: &redis::RedisError) -> StoreError {
    let text = error.to_string();
    if text.contains("unknown command") || text.contains("cluster support disabled") {
        StoreError::Unfit(format!(
            "Redis at {address} is not of the kind that the scheme of --redis-url names"
        ))
    } else {
        explain(address, error)
    }
}

fn majority(votes: Vec<&Address>, voters: usize) -> Option<&Address> {
    votes
        .iter()
        .copied()
        .find(|named| votes.iter().filter(|vote| *vote == named).count() * 2 > voters)
}

/// A row of `CLUSTER SLOTS`.
struct Shard {
    slots: std::ops::RangeInclusive<usize>,
    /// The primary first. Never empty.
    nodes: Vec<Address>,
}

impl Shard {
    fn read(row: &[Value], asked: &Address) -> Option<Self> {
        fn read<T: FromRedisValue>(value: &Value) -> Option<T> {
            T::from_redis_value_ref(value).ok()
        }
        let node = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else { return None };
            // No host means the one that was asked.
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
