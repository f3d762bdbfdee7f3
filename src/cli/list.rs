use clap::Args;

use super::{connect::Connect, exit::Result, output};
use crate::wire::{Holder, ListQuery, LockList, LockStatus};

/// List the locks that are held or waited for
#[derive(Args)]
#[command(
    after_help = "Examples:\n  leasehold list billing:\n  leasehold list --json | jq -r '.locks[].name'"
)]
pub struct List {
    /// Only names that start with this
    prefix: Option<String>,
    /// The same as PREFIX
    #[arg(long = "prefix", value_name = "PREFIX", conflicts_with = "prefix")]
    prefix_flag: Option<String>,
    /// Print JSON, with every page in one list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl List {
    pub async fn execute(self) -> Result {
        let client = self.connect.client()?;
        let mut query =
            ListQuery { prefix: self.prefix.or(self.prefix_flag), limit: Some(500), cursor: None };
        let mut locks = Vec::new();
        loop {
            let page = client.list(&query).await?;
            locks.extend(page.locks);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                break;
            }
        }
        match self.json {
            true => output::json(&LockList { locks, next_cursor: None }),
            false => output::table(
                ["NAME", "HOLDING", "WAITING", "OWNER", "LEFT", "HELD FOR", "PAUSED"],
                locks.into_iter().map(row),
            ),
        }
    }
}

fn row(lock: LockStatus) -> [String; 7] {
    let owner = output::label(&lock.holders.first().and_then(|holder| holder.owner.clone()));
    let left =
        output::label(&lock.holders.iter().map(|holder| holder.ttl_ms).max().map(output::span));
    // By the store's clock alone.
    let held_ms = |holder: &Holder| {
        (holder.expires_at.duration_since(holder.acquired_at).as_millis() as u64)
            .saturating_sub(holder.ttl_ms)
    };
    let held_for = output::label(&lock.holders.first().map(held_ms).map(output::span));
    let paused = output::label(&lock.pause.map(|pause| pause.note.unwrap_or("yes".into())));
    [lock.name, lock.holding.to_string(), lock.waiting.to_string(), owner, left, held_for, paused]
}
