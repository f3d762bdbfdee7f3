//! The rows of a copy, and how edits are merged into them. All of this is stored format.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::{ByteBuf, Bytes};

use crate::store::{
    disk::{Disk, Swap},
    protocol::{Change, Kind},
};

pub const FORMAT: u8 = 3;

/// The first byte of each key.
pub const BUCKET: u8 = b'b';
pub const CHANGE: u8 = b'c';
pub const FORMAT_KEY: &[u8] = b"f";
pub const SERVER_KEY: &[u8] = b"s";
pub const WRITE_AHEAD: u8 = b'w';

pub type Key = Arc<[u8]>;

pub fn key_of(bucket: usize, key: &[u8]) -> Key {
    [CHANGE, bucket as u8].iter().chain(key).copied().collect()
}

/// Sets or removes a row, unless that holds a change from a later position than `rank`.
#[derive(Clone)]
pub struct Edit {
    pub rank: u64,
    pub value: Option<Arc<[u8]>>,
}

/// The server that a folder belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub id: u64,
    /// Its host and the file's inode. A copy of the folder is another server.
    pub place: String,
    pub key_prefix: String,
    pub on_redis: bool,
    /// It has stopped cleanly, or has never served.
    pub is_clean: bool,
    /// On the embedded store: no short lease has more than so many ms left.
    pub short_for: u64,
}

pub fn encode(record: &impl Serialize) -> Arc<[u8]> {
    rmp_serde::to_vec_named(record).expect("a Vec takes any bytes").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// What `--max-remembered` counts.
pub fn is_counted(change: &Change) -> bool {
    !change.has_ended() && matches!(change.kind(), Kind::Lease | Kind::Hold | Kind::Mark)
}

fn write_ahead_key(number: u64) -> Vec<u8> {
    [&[WRITE_AHEAD][..], &number.to_be_bytes()].concat()
}

/// Makes edits durable in one row, which is far less to sync than a page for each.
pub fn write_ahead(disk: &dyn Disk, number: u64, edits: &[(Key, Edit)]) -> io::Result<()> {
    let edits = edits
        .iter()
        .map(|(key, edit)| (Bytes::new(key), edit.rank, edit.value.as_deref().map(Bytes::new)));
    let row = encode(&edits.collect::<Vec<_>>());
    disk.write(&mut |swap| swap(&write_ahead_key(number), Some(&row)).map(drop))
}

pub fn read_written_ahead(row: &[u8]) -> io::Result<impl Iterator<Item = (Key, Edit)> + use<>> {
    let edits: Vec<(ByteBuf, u64, Option<ByteBuf>)> = decode(row)?;
    Ok(edits.into_iter().map(|(key, rank, value)| {
        (key[..].into(), Edit { rank, value: value.map(|value| value[..].into()) })
    }))
}

fn apply(swap: Swap, key: &[u8], edit: &Edit) -> io::Result<i64> {
    let before = swap(key, edit.value.as_deref())?;
    if key[0] != CHANGE {
        return Ok(0);
    }
    let [old, new] = [before.as_deref(), edit.value.as_deref()].map(|row| Change::read(row?));
    if old.as_ref().is_some_and(|old| old.position() > edit.rank) {
        return swap(key, before.as_deref()).map(|_| 0);
    }
    let count = |change: Option<Change>| i64::from(change.as_ref().is_some_and(is_counted));
    Ok(count(new) - count(old))
}

/// Applies the edits, and drops the first `written_ahead` rows. Returns the change in the count.
pub fn merge(disk: &dyn Disk, edits: &[(Key, Edit)], written_ahead: u64) -> io::Result<i64> {
    let mut added = 0;
    disk.write(&mut |swap| {
        for (key, edit) in edits {
            added += apply(swap, key, edit)?;
        }
        (0..written_ahead).try_for_each(|number| swap(&write_ahead_key(number), None).map(drop))
    })?;
    Ok(added)
}
