//! The rows of a copy, and how edits are merged into them. All of this is stored format.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::{ByteBuf, Bytes};

use crate::store::{
    disk::{Disk, Swap},
    protocol::{Change, Cursor, Dot, Epoch, Kind},
};

pub const FORMAT: u8 = 3;

/// The first byte of a key says what kind of row it is.
pub const BUCKET: u8 = b'b';
pub const CHANGE: u8 = b'c';
pub const FORMAT_KEY: &[u8] = b"f";
/// This row exists only in a backup that has yet to be started.
pub const BACKUP_KEY: &[u8] = b"k";
pub const SERVER_KEY: &[u8] = b"s";
pub const VECTOR: u8 = b'v';
pub const WRITE_AHEAD: u8 = b'w';

pub type Key = Arc<[u8]>;

pub fn key_of(bucket: usize, key: &[u8]) -> Key {
    [CHANGE, bucket as u8].iter().chain(key).copied().collect()
}

/// A row's new value, or None to remove it.
pub type Edit = Option<Arc<[u8]>>;

/// Returns the row for one epoch of a bucket's vector.
pub fn vector_row(bucket: usize, epoch: Epoch, cursor: Cursor) -> (Key, Edit) {
    let key = [&[VECTOR, bucket as u8][..], &epoch.0.to_be_bytes()].concat();
    (key.into(), Some([cursor.position, cursor.tag].map(u64::to_be_bytes).as_flattened().into()))
}

/// Returns the row's bucket, its dot, and the tag of that position.
pub fn read_vector_row(key: &[u8], row: &[u8]) -> Option<(usize, Dot, u64)> {
    let (&[VECTOR, bucket], epoch) = key.split_first_chunk()? else { return None };
    let &[position, tag] = row.as_chunks().0 else { return None };
    let [epoch, position, tag] = [epoch.try_into().ok()?, position, tag].map(u64::from_be_bytes);
    Some((bucket.into(), Dot { epoch: Epoch(epoch), position }, tag))
}

/// The server that a folder belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    /// The name that people know the server by. Recovery itself uses only process IDs.
    pub name: u64,
    /// The host and the file's inode. If either changes, this is a copy of the folder, and gets a
    /// new name.
    pub place: String,
    pub key_prefix: String,
    pub on_redis: bool,
    /// The server has stopped cleanly, or has never served.
    pub is_clean: bool,
    /// On the embedded store: the most milliseconds that any short lease has left.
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
    !change.has_ended() && change.kind() != Kind::Member
}

fn write_ahead_key(number: u64) -> Vec<u8> {
    [&[WRITE_AHEAD][..], &number.to_be_bytes()].concat()
}

/// Makes edits durable in one row, which is far less to sync than a page for each.
pub fn write_ahead(disk: &dyn Disk, number: u64, edits: &[(Key, Edit)]) -> io::Result<()> {
    let edits = edits.iter().map(|(key, edit)| (Bytes::new(key), edit.as_deref().map(Bytes::new)));
    let row = encode(&edits.collect::<Vec<_>>());
    disk.write(&mut |swap| swap(&write_ahead_key(number), Some(&row)).map(drop))
}

pub fn read_written_ahead(row: &[u8]) -> io::Result<impl Iterator<Item = (Key, Edit)> + use<>> {
    let edits: Vec<(ByteBuf, Option<ByteBuf>)> = decode(row)?;
    Ok(edits.into_iter().map(|(key, value)| (key[..].into(), value.map(|value| value[..].into()))))
}

fn apply(swap: Swap, key: &[u8], edit: &Edit) -> io::Result<i64> {
    let before = swap(key, edit.as_deref())?;
    if key[0] != CHANGE {
        return Ok(0);
    }
    let [old, new] = [before.as_deref(), edit.as_deref()].map(|row| Change::read(row?));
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
