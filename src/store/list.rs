//! Lists locks and jobs from the buckets' indexes of names.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::{sync::SemaphorePermit, time::timeout};

use super::{Result, Store, StoreError, protocol as op};
use crate::domain::{JobState, Name, Status};

/// A page is hundreds of store calls, so few are made at once.
pub const PAGES_AT_ONCE: usize = 4;
const PAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often one page may read every bucket for one prefix. More than one round is needed only when
/// names have expired.
const LIST_ROUNDS: usize = 20;
const READS_AT_ONCE: usize = 128;
/// A page that shows more holders and waiters than this ends early, which bounds its size.
const MAX_PARTIES: usize = 5_000;

pub struct Page<T> {
    pub items: Vec<(Name, T)>,
    /// The next page starts after this name. None on the last page.
    pub last: Option<Name>,
}

#[derive(Clone, Copy)]
pub enum Index {
    Locks,
    Jobs(Option<JobState>),
}

impl Store {
    /// Locks that are held or waited for, in byte order. `prefixes` must be sorted, and none may
    /// start with another.
    pub async fn list(
        &self,
        prefixes: &[&str],
        after: Option<Name>,
        limit: usize,
    ) -> Result<Page<Status>> {
        let _turn = self.turn_for_a_page().await?;
        let read = async |name: Name| {
            let lock = self.status(&name, None).await?;
            Ok((lock.holding + lock.waiting > 0).then_some((name, lock)))
        };
        self.page(Index::Locks, prefixes, after, limit, read, |lock| {
            lock.holders.len() + lock.next.len()
        })
        .await
    }

    pub(super) async fn turn_for_a_page(&self) -> Result<SemaphorePermit<'_>> {
        let turn = timeout(PAGE_TIMEOUT, self.pages.acquire()).await;
        turn.ok().and_then(|turn| turn.ok()).ok_or(StoreError::Overloaded)
    }

    /// `read` gives None for a name that is left out, and `parties` counts the owners shown.
    pub(super) async fn page<T, Read: Future<Output = Result<Option<(Name, T)>>>>(
        &self,
        index: Index,
        prefixes: &[&str],
        mut after: Option<Name>,
        limit: usize,
        read: impl Fn(Name) -> Read,
        parties: fn(&T) -> usize,
    ) -> Result<Page<T>> {
        let mut items = Vec::new();
        for prefix in prefixes {
            for round in 1.. {
                let (names, more) = self.merged_names(index, prefix, after.as_ref(), limit).await?;
                let mut unread = &names[..];
                while !unread.is_empty() {
                    // One more than a page shows whether there is a next one.
                    let wanted =
                        (limit + 1 - items.len()).clamp(16, READS_AT_ONCE).min(unread.len());
                    let batch;
                    (batch, unread) = unread.split_at(wanted);
                    items.extend(
                        try_join_all(batch.iter().cloned().map(&read)).await?.into_iter().flatten(),
                    );
                    if items.len() > limit
                        || items.iter().map(|(_, item)| parties(item)).sum::<usize>() > MAX_PARTIES
                    {
                        items.truncate(limit);
                        let last = items.last().map(|(name, _)| name.clone());
                        return Ok(Page { items, last });
                    }
                }
                after = names.into_iter().next_back().or(after);
                if !more {
                    break;
                } else if round == LIST_ROUNDS {
                    return Ok(Page { items, last: after });
                }
            }
        }
        Ok(Page { items, last: None })
    }

    /// The next names over all buckets, with none missing in between, and whether more follow.
    async fn merged_names(
        &self,
        index: Index,
        prefix: &str,
        after: Option<&Name>,
        limit: usize,
    ) -> Result<(Vec<Name>, bool)> {
        let each = 2 * limit / self.layout().buckets().len() + 8;
        let reads =
            self.layout().buckets().map(|bucket| self.names(index, bucket, prefix, after, each));
        let buckets = try_join_all(reads).await?;
        // If a bucket gave as many names as were asked for, it may have more after its last one.
        let frontier = buckets.iter().filter_map(|names| names.get(each - 1)).min().cloned();
        let mut names: Vec<Name> = buckets.into_iter().flatten().collect();
        names.retain(|name| frontier.as_ref().is_none_or(|frontier| name <= frontier));
        names.sort_unstable();
        Ok((names, frontier.is_some()))
    }

    pub(super) async fn names(
        &self,
        index: Index,
        bucket: usize,
        prefix: &str,
        after: Option<&Name>,
        count: usize,
    ) -> Result<Vec<Name>> {
        let tag = match index {
            Index::Locks => String::new(),
            Index::Jobs(state) => state.map_or("*".into(), |state| (state as u8).to_string()),
        };
        let from = match after {
            Some(after) if after.as_str() >= prefix => format!("({tag}{after}"),
            _ => format!("[{tag}{prefix}"),
        };
        // No UTF-8 text holds the byte 0xFF.
        let to = [b"(", tag.as_bytes(), prefix.as_bytes(), b"\xff"].concat();
        let (count, of_jobs) = (count as u64, !tag.is_empty());
        self.on_bucket(bucket, op::Names { from: &from, to: &to, count, of_jobs }).await
    }
}
