//! The one task that writes a copy to its disk.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{Copy, rows};
use crate::store::error::NoRoom;

/// An edit that no reply waits for reaches the disk within this time.
const SYNC_WITHIN: Duration = Duration::from_secs(1);
/// Edits are merged into the rows when there are `MERGE_AT` of them, or after `MERGE_WITHIN`.
pub const MERGE_AT: usize = 12_000;
const MERGE_WITHIN: Duration = Duration::from_secs(3);
/// A write of more edits than this goes straight into the rows, so that they are not written twice.
const MOST_WRITTEN_AHEAD: usize = 4_000;

impl Copy {
    pub async fn write_forever(&self) {
        let (mut written_ahead, mut merged_at) = (0, Instant::now());
        loop {
            let is_due = timeout(SYNC_WITHIN, self.wanted.notified()).await.is_err();
            let (number, reached, edits, merges) = {
                let mut state = self.state();
                if is_due || merged_at.elapsed() >= MERGE_WITHIN {
                    state.is_nearly_full = self.disk.is_nearly_full();
                }
                let is_asked = std::mem::take(&mut state.is_wanted) | state.wants_merge;
                let merges = std::mem::take(&mut state.wants_merge)
                    || state.pending.len() >= MERGE_AT
                    || state.unsynced.len() > MOST_WRITTEN_AHEAD
                    || merged_at.elapsed() >= MERGE_WITHIN
                    || self.written.lock().unwrap().failure.is_some();
                if !(is_asked || is_due) {
                    continue;
                }
                let mut edits = std::mem::take(&mut state.unsynced);
                if merges {
                    let pending = state.pending.iter();
                    edits = pending.map(|(key, edit)| (Arc::clone(key), edit.clone())).collect();
                }
                state.next_write += 1;
                (state.next_write - 1, state.saved.clone(), Arc::new(edits), merges)
            };
            let (began, is_a_write) = (Instant::now(), !edits.is_empty());
            let is_small = edits.len() <= MOST_WRITTEN_AHEAD / 4;
            let result = match merges {
                _ if edits.is_empty() => Ok(()),
                true => self.merge_now(edits, written_ahead).await.inspect(|()| written_ahead = 0),
                false => {
                    let number = written_ahead;
                    written_ahead += 1;
                    self.offload(move |disk| rows::write_ahead(disk, number, &edits)).await
                }
            };
            if merges {
                merged_at = Instant::now();
            }
            if result.is_ok() {
                self.state().synced = reached;
            }
            if result.is_ok() && is_a_write {
                self.note_write(is_small.then(|| began.elapsed()));
            }
            let mut written = self.written.lock().unwrap();
            match (&result, &written.failure) {
                (Err(full @ NoRoom::Disk), None) => tracing::error!("{full}"),
                (Ok(()), Some(NoRoom::Disk)) => {
                    tracing::info!("the state folder can be written again")
                }
                _ => {}
            }
            written.synced = if result.is_ok() { number } else { written.synced };
            (written.tried, written.failure) = (number, result.err());
            self.has_written.notify_waiters();
        }
    }

    async fn merge_now(
        &self,
        edits: Arc<Vec<(rows::Key, rows::Edit)>>,
        written_ahead: u64,
    ) -> Result<(), NoRoom> {
        let (to_write, maybe_more) = (Arc::clone(&edits), self.state().maybe_more);
        let added = self.offload(move |disk| rows::merge(disk, &to_write, written_ahead)).await?;
        let mut state = self.state();
        state.counted = state.counted.saturating_add_signed(added as isize);
        state.maybe_more -= maybe_more;
        // What is unsynced now was edited while the merge ran.
        let newer = state.unsynced.iter().cloned().collect();
        state.pending = newer;
        Ok(())
    }
}
