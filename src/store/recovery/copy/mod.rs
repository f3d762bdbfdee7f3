//! This server's copy of everything lasting. Edits gather in memory. They are synced in one small
//! write when a reply waits for them, or else within a second, and merged into the rows now and then.

mod folder;
mod health;
mod rows;
mod writer;

use std::{
    collections::BTreeMap,
    io,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, Semaphore, oneshot};

pub use self::{
    folder::{Folder, FolderError},
    rows::Server,
};
use self::{
    health::Health,
    rows::{Edit, Key},
};
use super::saved::Saved;
use crate::store::{
    disk::Disk,
    error::{NoRoom, Result},
    protocol::{BUCKETS, Change, Cursor, Dot, Epoch, Kind, Rule},
};

/// Every bucket reads at once in a recovery, and each thread that does so keeps a heap of its own.
const READS_AT_ONCE: usize = 2;

struct State {
    /// The edits that the rows do not have yet.
    pending: BTreeMap<Key, Edit>,
    /// The pending edits that are not on disk in any form.
    unsynced: Vec<(Key, Edit)>,
    /// The number of the next write. It is a ticket for every edit so far.
    next_write: u64,
    is_wanted: bool,
    wants_merge: bool,
    server: Server,
    /// `counted` is the number of things in the rows. The pending edits add at most `maybe_more`.
    counted: usize,
    maybe_more: usize,
    is_nearly_full: bool,
    /// For each bucket: how far the edits in memory have come, and how far those on disk.
    saved: Vec<Reached>,
    synced: Vec<Reached>,
    /// How far the store's clock is ahead of the one by which the bucket's rows end.
    shifts: Vec<i64>,
    /// For each bucket and kind of thing: the time before which there is nothing to sweep.
    soonest_end: Vec<[u64; Kind::ALL.len()]>,
}

#[derive(Clone, Copy, Default)]
struct Reached {
    /// The last position of the log that the copy has reached.
    dot: Dot,
    high: u64,
}

/// The last write that was tried, and the last that succeeded.
#[derive(Clone, Default)]
struct Written {
    tried: u64,
    synced: u64,
    failure: Option<NoRoom>,
}

pub struct Copy {
    disk: Arc<dyn Disk>,
    state: Mutex<State>,
    wanted: Notify,
    written: Mutex<Written>,
    /// This is not a `watch` channel, which wakes in random order, because a simulation must replay
    /// exactly.
    pub has_written: Notify,
    reads: Semaphore,
    health: Mutex<Health>,
}

impl State {
    fn edit(&mut self, key: Key, edit: Edit) {
        self.unsynced.push((Arc::clone(&key), edit.clone()));
        self.pending.insert(key, edit);
    }

    fn note_end(&mut self, bucket: usize, change: &Change) {
        let soonest = &mut self.soonest_end[bucket][change.kind() as usize];
        *soonest = change.ends().min(*soonest);
    }

    fn set(&mut self, key: &[u8], value: Arc<[u8]>) {
        self.edit(key.into(), Some(value));
    }
}

fn row(disk: &dyn Disk, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut found = None;
    disk.scan(key, &mut |at, value| {
        found = (at == key).then(|| value.to_vec());
        false
    })?;
    Ok(found)
}

/// Merges what was written ahead before a crash. Returns the record of the server.
fn replay(disk: &dyn Disk) -> std::result::Result<Option<Server>, FolderError> {
    if let Some(&format) = row(disk, rows::FORMAT_KEY)?.as_ref().and_then(|row| row.first())
        && format > rows::FORMAT
    {
        return Err(FolderError::Newer(format));
    }
    let mut written_ahead = Vec::new();
    disk.scan(&[rows::WRITE_AHEAD], &mut |_, row| {
        written_ahead.push(rows::read_written_ahead(row));
        true
    })?;
    let count = written_ahead.len() as u64;
    let edits = written_ahead.into_iter().collect::<io::Result<Vec<_>>>()?;
    let mut edits: Vec<_> = edits.into_iter().flatten().collect();
    edits.push((rows::FORMAT_KEY.into(), Some([rows::FORMAT].into())));
    rows::merge(disk, &edits, count)?;
    Ok(row(disk, rows::SERVER_KEY)?.map(|row| rows::decode(&row)).transpose()?)
}

impl Copy {
    /// `new` is the record that this server gets if the folder is new. This also returns what was
    /// saved of each bucket.
    pub fn open(
        disk: Arc<dyn Disk>,
        new: Server,
    ) -> std::result::Result<(Self, Vec<Saved>), FolderError> {
        let (found, is_a_backup) = (replay(&*disk)?, row(&*disk, rows::BACKUP_KEY)?.is_some());
        let server = match found {
            Some(old) if old.key_prefix != new.key_prefix => {
                return Err(FolderError::OtherStore(format!(
                    "with --key-prefix {}",
                    old.key_prefix
                )));
            }
            Some(old) if old.on_redis && !new.on_redis && !is_a_backup => {
                return Err(FolderError::OtherStore("which is in Redis".into()));
            }
            Some(old) if old.place == new.place => Server { on_redis: new.on_redis, ..old },
            Some(old) => Server { is_clean: old.is_clean, short_for: old.short_for, ..new },
            None => new,
        };
        let mut saved = Vec::new();
        for bucket in 0..BUCKETS {
            let row = row(&*disk, &[rows::BUCKET, bucket as u8])?;
            saved.push(row.map_or(Ok(Saved::default()), |row| rows::decode(&row))?);
        }
        disk.scan(&[rows::VECTOR], &mut |key, row| {
            let read = rows::read_vector_row(key, row);
            read.inspect(|(bucket, dot, tag)| saved[*bucket].note_seen(*dot, *tag)).is_some()
        })?;
        let mut counted = 0;
        disk.scan(&[rows::CHANGE], &mut |key, row| {
            let Some(change) = Change::read(row).filter(|_| key[0] == rows::CHANGE) else {
                return false;
            };
            counted += usize::from(rows::is_counted(&change));
            // A backup is restored when all its servers are gone, so it merges on their behalf.
            if let Some(member) = change.member().filter(|_| is_a_backup) {
                saved[usize::from(key[1])].answer_for(member);
            }
            true
        })?;
        let reached =
            saved.iter().map(|it| Reached { high: it.high_if_used(), ..Reached::default() });
        let reached: Vec<_> = reached.collect();
        let state = State {
            pending: BTreeMap::new(),
            unsynced: Vec::new(),
            next_write: 1,
            is_wanted: false,
            wants_merge: false,
            server,
            counted,
            maybe_more: 0,
            is_nearly_full: disk.is_nearly_full(),
            saved: reached.clone(),
            synced: reached,
            shifts: saved.iter().map(|saved| saved.clock.shift).collect(),
            soonest_end: vec![Default::default(); BUCKETS],
        };
        let (state, (wanted, written, has_written, health)) =
            (Mutex::new(state), Default::default());
        let reads = Semaphore::new(READS_AT_ONCE);
        let copy = Self { disk, state, wanted, written, has_written, reads, health };
        if is_a_backup {
            saved.iter().enumerate().for_each(|(bucket, saved)| copy.save(bucket, saved));
            copy.change_server(|server| (server.is_clean, server.short_for) = (false, u64::MAX));
            copy.state().edit(rows::BACKUP_KEY.into(), None);
        }
        Ok((copy, saved))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn server(&self) -> Server {
        self.state().server.clone()
    }

    pub fn change_server(&self, change: impl FnOnce(&mut Server)) {
        let mut state = self.state();
        change(&mut state.server);
        let record = rows::encode(&state.server);
        state.set(rows::SERVER_KEY, record);
    }

    pub fn save(&self, bucket: usize, saved: &Saved) {
        let mut state = self.state();
        state.saved[bucket].high = saved.high_if_used();
        if std::mem::replace(&mut state.shifts[bucket], saved.clock.shift) != saved.clock.shift {
            state.soonest_end[bucket].fill(0);
        }
        state.set(&[rows::BUCKET, bucket as u8], rows::encode(saved));
    }

    /// Takes in an entry of the log, in place of the thing's earlier one.
    pub fn apply(&self, bucket: usize, change: &Change) {
        if !change.is_kept() {
            return self.remove(bucket, change);
        }
        let mut state = self.state();
        state.maybe_more += usize::from(rows::is_counted(change));
        state.note_end(bucket, change);
        let row = change.shifted(-state.shifts[bucket]);
        state.edit(rows::key_of(bucket, change.key()), Some(Arc::clone(row.bytes())));
    }

    /// Drops what is kept under a change's key.
    pub fn remove(&self, bucket: usize, change: &Change) {
        self.state().edit(rows::key_of(bucket, change.key()), None);
    }

    /// Raises the bucket's vector. It reaches the disk with the edits before it, or after them.
    pub fn advance(&self, bucket: usize, epoch: Epoch, cursor: Cursor) {
        let (mut state, (key, edit)) = (self.state(), rows::vector_row(bucket, epoch, cursor));
        state.saved[bucket].dot = Dot { epoch, position: cursor.position };
        state.edit(key, edit);
        if !Rule::SyncBeforeConfirming.holds() {
            state.synced[bucket].dot = state.saved[bucket].dot;
            self.has_written.notify_waiters();
        }
    }

    /// For each bucket, the last dot that `advance` was given and that is on disk.
    pub fn synced_dots(&self) -> Vec<Dot> {
        self.state().synced.iter().map(|reached| reached.dot).collect()
    }

    /// The fence that a restart would find.
    pub fn synced_high(&self, bucket: usize) -> u64 {
        self.state().synced[bucket].high
    }

    /// Whether something may have ended by `now`. If so, the caller must sweep, and call `note_end`
    /// for all that stays.
    pub(super) fn take_soonest_end(&self, bucket: usize, kind: Kind, now: u64) -> bool {
        let soonest = &mut self.state().soonest_end[bucket][kind as usize];
        *soonest <= now && std::mem::replace(soonest, u64::MAX) <= now
    }

    pub(super) fn note_end(&self, bucket: usize, change: &Change) {
        self.state().note_end(bucket, change);
    }

    pub(super) fn note_ended(&self, bucket: usize) {
        self.state().soonest_end[bucket].fill(0);
    }

    /// Asks for every edit so far to be written now. Pass the ticket to `synced` to wait for that.
    pub fn demand(&self) -> u64 {
        let mut state = self.state();
        state.is_wanted = true;
        self.wanted.notify_one();
        state.next_write
    }

    pub async fn synced(&self, ticket: u64) -> Result<()> {
        loop {
            let has_written = self.has_written.notified();
            let Written { tried, synced, failure } = self.written.lock().unwrap().clone();
            if tried >= ticket {
                return failure.filter(|_| synced < ticket).map_or(Ok(()), |why| Err(why.into()));
            }
            has_written.await;
        }
    }

    pub async fn merge(&self) -> Result<()> {
        let ticket = {
            let mut state = self.state();
            state.wants_merge = true;
            self.wanted.notify_one();
            state.next_write
        };
        self.synced(ticket).await
    }

    /// Waits if too many edits are in memory. A caller that has many more to make uses it between
    /// pages.
    pub async fn has_caught_up(&self) -> Result<()> {
        let is_behind = self.state().pending.len() > 2 * writer::MERGE_AT;
        if is_behind { self.merge().await } else { Ok(()) }
    }

    /// The things in the rows, and how many more there may be.
    pub fn count(&self) -> (usize, usize) {
        let state = self.state();
        (state.counted, state.maybe_more)
    }

    /// Returns the reason if the disk is full.
    pub fn no_room(&self) -> Option<NoRoom> {
        let is_full = matches!(self.written.lock().unwrap().failure, Some(NoRoom::Disk));
        (is_full || self.state().is_nearly_full).then_some(NoRoom::Disk)
    }

    /// A consistent copy of the folder's file, which restores the store.
    pub async fn backup(&self) -> Result<std::fs::File> {
        self.synced(self.demand()).await?;
        Ok(self.offload_unwatched(|disk| disk.duplicate((rows::BACKUP_KEY, &[]))).await?)
    }

    async fn offload_unwatched<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Disk) -> io::Result<T> + Send + 'static,
    ) -> std::result::Result<T, NoRoom> {
        let (disk, (sender, result)) = (Arc::clone(&self.disk), oneshot::channel());
        self.disk.offload(Box::new(move || drop(sender.send(job(&*disk))))).await;
        result.await.unwrap_or(Err(io::ErrorKind::Interrupted.into())).map_err(|error| {
            match FolderError::from(error) {
                FolderError::Full => NoRoom::Disk,
                FolderError::Unwritable(error) => NoRoom::Failed(error.to_string()),
                other => NoRoom::Failed(other.to_string()),
            }
        })
    }

    async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Disk) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.reads.acquire().await;
        Ok(self.offload(job).await?)
    }

    pub async fn get(&self, bucket: usize, key: &[u8]) -> Result<Option<Change>> {
        let key = rows::key_of(bucket, key);
        let pending = self.state().pending.get(&key).cloned();
        let found = match pending {
            Some(edit) => edit.and_then(|row| Change::read(&row)),
            None => {
                self.read(move |disk| row(disk, &key)).await?.and_then(|row| Change::read(&row))
            }
        };
        Ok(found.map(|row| row.shifted(self.state().shifts[bucket])))
    }

    /// Some of the changes whose keys start with `prefix` and follow `after`, in the order of
    /// their keys, and the key to go on after if there may be more.
    pub async fn page(
        &self,
        bucket: usize,
        prefix: &[u8],
        after: &[u8],
        count: usize,
    ) -> Result<(Vec<Change>, Option<Vec<u8>>)> {
        let (prefix, after) =
            (rows::key_of(bucket, prefix), rows::key_of(bucket, after.max(prefix)));
        // Edits stay pending until the rows have them, so reading them first misses none.
        let edits: Vec<_> = {
            let state = self.state();
            let edits =
                state.pending.range::<[u8], _>((Bound::Excluded(&*after), Bound::Unbounded));
            let edits = edits.take_while(|(key, _)| key.starts_with(&prefix)).take(count);
            edits.map(|(key, edit)| (Arc::clone(key), edit.clone())).collect()
        };
        let read = move |disk: &dyn Disk| {
            let mut found = BTreeMap::<Key, Change>::new();
            disk.scan(&after, &mut |key, row| {
                if key.starts_with(&prefix) && key != &*after {
                    found.extend(Change::read(row).map(|change| (key.into(), change)));
                }
                key.starts_with(&prefix) && found.len() < count
            })?;
            Ok(found)
        };
        let mut found = self.read(read).await?;
        let cut_at = [found.keys().nth(count - 1), edits.get(count - 1).map(|(key, _)| key)];
        let last = cut_at.into_iter().flatten().min().cloned();
        for (key, edit) in edits {
            match edit.and_then(|value| Change::read(&value)) {
                Some(change) => found.insert(key, change),
                None => found.remove(&key),
            };
        }
        found.retain(|key, _| last.as_ref().is_none_or(|last| key <= last));
        let shift = self.state().shifts[bucket];
        Ok((
            found.values().map(|row| row.shifted(shift)).collect(),
            last.map(|last| last[2..].to_vec()),
        ))
    }
}
