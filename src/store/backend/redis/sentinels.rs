//! Asks Sentinels who the primary is, and believes only a majority of all that watch it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::join_all;
use redis::{RedisResult, aio::MultiplexedConnection};

use super::{
    dial::Dialer,
    pool::Pool,
    url::Address,
    voting::{self, Verdict},
};
use crate::store::{
    error::{Result, Unfit},
    protocol::BUCKETS,
};

/// The Sentinels are counted once in this many polls.
const COUNT_EVERY: u32 = 8;
/// If the Sentinels cannot be counted, the URL must list at least this many. A shorter list is
/// unlikely to have all of them.
const LEAST_UNCOUNTED: usize = 3;

/// What one Sentinel has said of itself and the others.
#[derive(Clone)]
enum Census {
    Counted { id: String, others: Vec<(String, Address)> },
    Denied,
}

struct Voter {
    pool: Pool,
    census: Option<Census>,
}

pub struct Sentinels {
    dialer: Dialer,
    primary_name: String,
    listed: Vec<Address>,
    voters: BTreeMap<Address, Voter>,
    /// The number of Sentinels. It falls only when a majority of them say that there are fewer.
    total: usize,
    polls: u32,
}

async fn count(sentinel: &mut MultiplexedConnection, name: &str) -> RedisResult<Census> {
    let mut questions = redis::pipe();
    questions.cmd("SENTINEL").arg("MYID").cmd("SENTINEL").arg("SENTINELS").arg(name);
    match questions.query_async::<(String, Vec<HashMap<String, String>>)>(sentinel).await {
        Ok((id, others)) => {
            let read = |mut other: HashMap<String, String>| {
                let (host, port) = (other.remove("ip")?, other.get("port")?.parse().ok()?);
                Some((other.remove("runid")?, Address { host, port }))
            };
            Ok(Census::Counted { id, others: others.into_iter().filter_map(read).collect() })
        }
        Err(error) if error.is_io_error() => Err(error),
        Err(_) => Ok(Census::Denied),
    }
}

impl Sentinels {
    pub fn new(dialer: Dialer, listed: Vec<Address>, primary_name: String) -> Self {
        let (voters, total) = (BTreeMap::new(), listed.len());
        let mut this = Self { dialer, primary_name, listed, voters, total, polls: 0 };
        this.ask_also(this.listed.clone());
        this
    }

    fn ask_also(&mut self, addresses: Vec<Address>) {
        for address in addresses {
            let voter = |at: &Address| Voter { pool: Pool::new(&self.dialer, at), census: None };
            self.voters.entry(address).or_insert_with_key(voter);
        }
    }

    /// Fails if no Sentinel gives a usable answer.
    pub async fn poll(&mut self) -> Result<Verdict> {
        let (name, recount) = (&self.primary_name, self.polls.is_multiple_of(COUNT_EVERY));
        self.polls += 1;
        let answers = join_all(self.voters.iter().map(|(address, voter)| {
            voting::ask(address, &voter.pool, async move |mut sentinel| {
                let mut question = redis::cmd("SENTINEL");
                question.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
                let named: Option<(String, u16)> = question.query_async(&mut sentinel).await?;
                let Some((host, port)) = named else { return Ok(None) };
                let census = match &voter.census {
                    Some(Census::Counted { others, .. }) if recount || others.is_empty() => None,
                    known => known.clone(),
                };
                let census = match census {
                    Some(census) => census,
                    None => count(&mut sentinel, name).await?,
                };
                Ok(Some((Address { host, port }, census)))
            })
        }))
        .await;

        // A Sentinel may be reached at two addresses, and votes once.
        let (mut votes, mut others, mut total) = (BTreeMap::new(), Vec::new(), self.listed.len());
        for (at, answer) in voting::answered(answers)? {
            let Some((primary, census)) = answer else { continue };
            match &census {
                Census::Counted { id, others: known } => {
                    total = total.max(known.len() + 1);
                    others.extend(known.iter().cloned());
                    votes.insert(id.clone(), primary)
                }
                Census::Denied if self.listed.len() < LEAST_UNCOUNTED => {
                    return Err(Unfit::UncountedSentinels.into());
                }
                Census::Denied if self.listed.contains(&at) => {
                    votes.insert(at.to_string(), primary)
                }
                Census::Denied => None,
            };
            self.voters.get_mut(&at).expect("it was asked").census = Some(census);
        }
        if votes.is_empty() {
            return Err(Unfit::UnknownPrimary.into());
        }
        self.learn(others, total, 2 * votes.len() > self.total);
        let primary = voting::majority(votes.values().collect(), self.total).cloned();
        Ok(Verdict { primaries: vec![primary; BUCKETS], witnesses: 0 })
    }

    fn learn(&mut self, mut others: Vec<(String, Address)>, total: usize, from_a_majority: bool) {
        let listed = self.listed.iter().filter_map(|at| match &self.voters[at].census {
            Some(Census::Counted { id, .. }) => Some(id.clone()),
            _ => None,
        });
        let listed: BTreeSet<_> = listed.collect();
        others.retain(|(id, _)| !listed.contains(id));
        let others: Vec<_> = others.into_iter().map(|(_, address)| address).collect();
        if from_a_majority {
            self.voters.retain(|at, _| self.listed.contains(at) || others.contains(at));
        }
        self.total = if from_a_majority { total } else { self.total.max(total) };
        self.ask_also(others);
    }
}
