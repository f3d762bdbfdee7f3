//! Lists locks from the buckets' indexes of names.

use futures_util::future::try_join_all;

use super::{Result, Store, op};
use crate::lock::{Name, Status};

/// Reads of every bucket that one page may spend on a prefix. Only expired names use them up.
const LIST_ROUNDS: usize = 20;

pub struct Page {
    pub locks: Vec<(Name, Status)>,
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
        let mut locks: Vec<(Name, Status)> = Vec::new();
        for prefix in prefixes {
            for round in 1.. {
                let (names, more) = self.merged_names(prefix, after.as_ref(), limit).await?;
                let mut unread = &names[..];
                while !unread.is_empty() {
                    // One more than a page shows whether there is a next one.
                    let wanted = (limit + 1 - locks.len()).max(16).min(unread.len());
                    let batch;
                    (batch, unread) = unread.split_at(wanted);
                    let found = try_join_all(batch.iter().map(|name| self.status(name, None)));
                    let found = batch.iter().cloned().zip(found.await?);
                    locks.extend(found.filter(|(_, lock)| lock.holding + lock.waiting > 0));
                    if locks.len() > limit {
                        locks.truncate(limit);
                        let last = locks.last().map(|(name, _)| name.clone());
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
        let each = 2 * limit / self.layout().buckets().len() + 8;
        let reads = self.layout().buckets().map(|bucket| self.names(bucket, prefix, after, each));
        let buckets = try_join_all(reads).await?;
        // Past the end of a full read, that bucket may hold names that were not read.
        let frontier = buckets.iter().filter_map(|names| names.get(each - 1)).min().cloned();
        let mut names: Vec<Name> = buckets.into_iter().flatten().collect();
        names.retain(|name| frontier.as_ref().is_none_or(|frontier| name <= frontier));
        names.sort_unstable();
        Ok((names, frontier.is_some()))
    }

    pub(super) async fn names(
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
        self.on_bucket(bucket, op::Names { from: &from, to: &to, count: count as u64 }).await
    }
}
