//! Searches the runs of all locks, from the buckets' indexes by time.

use std::{cmp::Reverse, collections::BTreeMap};

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::{
    Result, Store,
    error::Outage,
    protocol::{self as op, Keys},
};
use crate::domain::{Name, Run, RunOutcome, RunSearch};

/// How often one page may read every bucket. Each round reads more than the one before.
const ROUNDS: u32 = 4;
const MOST_ENTRIES: usize = 128;
const LOCKS_AT_ONCE: usize = 128;
const TIME_BYTES: usize = 6;

/// A run's place in the order of the search: its start, its lock's name, a zero and its fence.
type Position = Vec<u8>;

pub struct FoundRuns {
    pub runs: Vec<(Name, Run)>,
    /// The next page starts below this position. It is None on the last page.
    pub last: Option<Position>,
}

fn position_at(time: Timestamp) -> Position {
    time.as_millisecond().max(0).to_be_bytes()[8 - TIME_BYTES..].into()
}

fn name_and_fence(position: &[u8]) -> Option<(Name, u64)> {
    let (rest, fence) = position.get(TIME_BYTES..)?.split_last_chunk()?;
    Some((Name::stored(rest.split_last()?.1)?, f64::from_be_bytes(*fence) as u64))
}

/// A cursor must not show a name that its key may not read. This moves such a position down to just
/// above the next name that is wanted, which changes no result.
fn without_a_hidden_name(position: Position, prefixes: &[&str]) -> Position {
    let (time, name) = position.split_at(TIME_BYTES);
    match prefixes.iter().map(|prefix| prefix.as_bytes()).filter(|prefix| *prefix <= name).max() {
        Some(prefix) if name.starts_with(prefix) => position,
        // No UTF-8 text holds the byte 0xFF.
        Some(prefix) => [time, prefix, b"\xff"].concat(),
        None => time.into(),
    }
}

impl Store {
    /// Newest first. A page may be short and still have a next one.
    pub async fn search_runs(&self, search: &RunSearch, prefixes: &[&str]) -> Result<FoundRuns> {
        let _turn = self.turn_for_a_page().await?;
        let until = position_at(search.until.unwrap_or(Timestamp::MAX));
        let mut before = search.after.clone().map_or(until.clone(), |after| after.min(until));
        let mut runs = Vec::new();
        for round in 0..ROUNDS {
            let usual = 2 * search.limit / self.layout().buckets().len() + 4;
            let each = (usual << (2 * round)).min(MOST_ENTRIES);
            let (mut positions, reached) = self.positions(search, prefixes, &before, each).await?;
            while !positions.is_empty() {
                let rest = positions.split_off((search.limit - runs.len()).min(positions.len()));
                let found = self.runs_at(&positions).await?;
                runs.extend(found.filter(|(_, run)| search.outcomes.contains(&run.outcome)));
                if runs.len() == search.limit {
                    let has_more = !rest.is_empty() || reached.is_some();
                    return Ok(FoundRuns { runs, last: positions.pop().filter(|_| has_more) });
                }
                positions = rest;
            }
            let Some(reached) = reached else { return Ok(FoundRuns { runs, last: None }) };
            before = reached;
        }
        Ok(FoundRuns { runs, last: Some(without_a_hidden_name(before, prefixes)) })
    }

    /// The next positions over all buckets, with none missing in between. If more may follow, it
    /// also gives the position down to which every bucket has been read.
    async fn positions(
        &self,
        search: &RunSearch,
        prefixes: &[&str],
        before: &[u8],
        each: usize,
    ) -> Result<(Vec<Position>, Option<Position>)> {
        let mut outcomes: Vec<_> = search.outcomes.iter().map(|it| *it as u64).collect();
        if search.outcomes.contains(&RunOutcome::Expired) {
            // Nothing is written when a lease runs out.
            outcomes.push(RunOutcome::Running as u64);
        }
        let (from, count) = (position_at(search.since.unwrap_or_default()), each as u64);
        let op = &op::SearchRuns { from: &from, before, prefixes, outcomes: &outcomes, count };
        let read = async |bucket| {
            self.run(bucket, Keys::All(Name::of_prefixes()), op, false).await?.confirmed_reply()
        };
        let buckets = try_join_all(self.layout().buckets().map(read)).await?;
        let reached = buckets.iter().flat_map(|it| &it.reached).max().map(|it| it.to_vec());
        let mut positions: Vec<_> =
            buckets.into_iter().flat_map(|it| it.positions).map(|it| it.into_vec()).collect();
        positions.retain(|position| reached.as_ref().is_none_or(|reached| position >= reached));
        positions.sort_unstable_by(|one, other| other.cmp(one));
        Ok((positions, reached))
    }

    async fn runs_at(
        &self,
        positions: &[Position],
    ) -> Result<impl Iterator<Item = (Name, Run)> + use<>> {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for position in positions {
            let (name, fence) = name_and_fence(position).ok_or(Outage::Unreadable)?;
            wanted.entry(name).or_default().push(fence);
        }
        let (wanted, mut runs) = (Vec::from_iter(wanted), Vec::new());
        for some in wanted.chunks(LOCKS_AT_ONCE) {
            let reads =
                some.iter().map(|(name, fences)| self.on_lock(name, op::FindRuns { fences }));
            for ((name, _), found) in some.iter().zip(try_join_all(reads).await?) {
                runs.extend(found.into_iter().map(|run| (name.clone(), run)));
            }
        }
        runs.sort_by_cached_key(|(name, run)| Reverse((run.started, name.clone(), run.fence)));
        Ok(runs.into_iter())
    }
}
