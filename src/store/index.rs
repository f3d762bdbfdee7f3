//! The per-bucket index of names: listing from it, and sweeping it.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};

use super::{Result, Store, layout::BUCKETS, reply::malformed, scripts};
use crate::lock::{LockStatus, Name};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SWEEP_BATCH: usize = 16;
const SWEEP_BATCH_WHEN_STALE: usize = 256;
/// Reads of every bucket that one page may spend on a prefix. Only expired names use them up.
const LIST_ROUNDS: usize = 20;

pub struct Page {
    pub locks: Vec<LockStatus>,
    /// The next page starts after this name. None on the last page.
    pub last: Option<Name>,
}

impl Store {
    /// Locks that are held or waited for, in byte order. `prefixes` must be sorted, and none may
    /// start with another.
    pub async fn list(
        &self,
        prefixes: &[&str],
        mut after: Option<Name>,
        limit: usize,
    ) -> Result<Page> {
        let mut locks: Vec<LockStatus> = Vec::new();
        for prefix in prefixes {
            for round in 1.. {
                let (names, more) = self.merged_names(prefix, after.as_ref(), limit).await?;
                let mut unread = &names[..];
                while !unread.is_empty() {
                    // One more than a page shows whether there is a next one.
                    let wanted = (limit + 1 - locks.len()).max(16).min(unread.len());
                    let batch;
                    (batch, unread) = unread.split_at(wanted);
                    let found = try_join_all(batch.iter().map(|name| self.status(name))).await?;
                    locks.extend(found.into_iter().filter(|lock| lock.held || lock.waiting > 0));
                    if locks.len() > limit {
                        locks.truncate(limit);
                        let last = locks.last().and_then(|lock| lock.name.parse().ok());
                        return Ok(Page { locks, last });
                    }
                }
                after = names.into_iter().next_back().or(after);
                if !more {
                    break;
                } else if round == LIST_ROUNDS {
                    return Ok(Page { locks, last: after });
                }
            }
        }
        Ok(Page { locks, last: None })
    }

    /// The next names over all buckets, with none missing in between, and whether more follow.
    async fn merged_names(
        &self,
        prefix: &str,
        after: Option<&Name>,
        limit: usize,
    ) -> Result<(Vec<Name>, bool)> {
        let each = 2 * limit / BUCKETS + 8;
        let reads = (0..BUCKETS).map(|bucket| self.names(bucket, prefix, after, each));
        let buckets = try_join_all(reads).await?;
        // Past the end of a full read, that bucket may hold names that were not read.
        let frontier = buckets.iter().filter_map(|names| names.get(each - 1)).min().cloned();
        let mut names: Vec<Name> = buckets.into_iter().flatten().collect();
        names.retain(|name| frontier.as_ref().is_none_or(|frontier| name <= frontier));
        names.sort_unstable();
        Ok((names, frontier.is_some()))
    }

    async fn names(
        &self,
        bucket: usize,
        prefix: &str,
        after: Option<&Name>,
        count: usize,
    ) -> Result<Vec<Name>> {
        let from = match after {
            Some(after) if after.as_str() >= prefix => format!("({after}"),
            _ => format!("[{prefix}"),
        };
        // No UTF-8 text holds the byte 0xFF.
        let to = [b"(", prefix.as_bytes(), b"\xff"].concat();
        let answer = self.on_bucket(&scripts::NAMES, bucket, std::iter::empty, (from, to, count));
        let names: Vec<String> = answer.await?.reply.fields.next()?;
        names.iter().map(|name| name.parse().map_err(|_| malformed())).collect()
    }

    /// Walks every index for the names of expired locks. Each call also checks its bucket's
    /// stamp, so a quiet bucket begins its recovery pause on time.
    pub(super) async fn sweep_forever(self: Arc<Self>) {
        join_all((0..BUCKETS).map(|bucket| {
            let store = &self;
            async move {
                let mut after = None;
                loop {
                    tokio::time::sleep(SWEEP_EVERY).await;
                    // The back end reports outages.
                    let _ = store.sweep(bucket, &mut after).await;
                }
            }
        }))
        .await;
    }

    /// Goes on for as long as a quarter of a batch has expired, as Redis does with its keys.
    pub(super) async fn sweep(&self, bucket: usize, after: &mut Option<Name>) -> Result<()> {
        let mut batch = SWEEP_BATCH;
        loop {
            let names = self.names(bucket, "", after.as_ref(), batch).await?;
            *after = names.get(batch - 1).cloned();
            if names.is_empty() {
                return Ok(());
            }
            let record = |name| self.layout.lock_keys(bucket, name).next().unwrap_or_default();
            let records: Vec<_> = names.iter().map(record).collect();
            let args: Vec<&str> = names.iter().map(Name::as_str).collect();
            let answer =
                self.on_bucket(&scripts::SWEEP, bucket, || records.clone().into_iter(), args);
            let swept: usize = answer.await?.reply.fields.next()?;
            if after.is_none() || swept * 4 < batch {
                return Ok(());
            }
            batch = SWEEP_BATCH_WHEN_STALE;
        }
    }
}
