//! Migrates a state folder from format 2, in one write.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use super::records::convert;
use crate::store::{disk::Disk, protocol::Change};

#[derive(Deserialize)]
struct Anchor {
    store: u64,
    offset: i64,
}

/// A bucket's row. The anchor becomes the clock.
#[derive(Serialize, Deserialize)]
struct Bucket {
    epoch: u64,
    high: u64,
    origin: Option<u64>,
    lineage: u64,
    position: u64,
    names: String,
    names_at: u64,
    heard_at: u64,
    is_member: bool,
    #[serde(skip_serializing)]
    anchor: Anchor,
    #[serde(skip_deserializing)]
    clock: BTreeMap<&'static str, i64>,
    journal: Vec<ByteBuf>,
}

#[derive(Serialize, Deserialize)]
struct Server {
    id: u64,
    place: String,
    key_prefix: String,
    on_redis: bool,
    is_clean: bool,
    #[serde(rename(deserialize = "short_until"))]
    short_for: u64,
}

fn damaged(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn decode<T: DeserializeOwned>(row: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(row).map_err(damaged)
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(record).expect("a Vec takes any bytes")
}

fn convert_row(row: &[u8], offset: i64) -> io::Result<Vec<u8>> {
    let old = Change::read(row).ok_or_else(|| damaged("a change is cut short"))?;
    if old.has_ended() {
        return Ok(row.into());
    }
    let new = convert(old.position(), old.key(), old.record(), offset);
    let mut new = new.ok_or_else(|| damaged("a record is cut short"))?.bytes().to_vec();
    // It keeps its reach.
    new[0] = row[0];
    Ok(new)
}

/// The rows whose keys start with this byte.
fn rows(disk: &dyn Disk, first: u8) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut found = Vec::new();
    disk.scan(&[first], &mut |key, row| {
        found.extend((key[0] == first).then(|| (key.into(), row.into())));
        key[0] == first
    })?;
    Ok(found)
}

/// Applies the edits that were synced, and not yet merged into the rows.
fn replay(disk: &dyn Disk) -> io::Result<()> {
    let written_ahead = rows(disk, b'w')?;
    disk.write(&mut |swap| {
        for (number, row) in &written_ahead {
            for (key, rank, value) in decode::<Vec<(ByteBuf, u64, Option<ByteBuf>)>>(row)? {
                let before = swap(&key, value.as_ref().map(|value| &value[..]))?;
                let known = before.as_deref().filter(|_| key[0] == b'c').and_then(Change::read);
                if known.is_some_and(|known| known.position() > rank) {
                    swap(&key, before.as_deref())?;
                }
            }
            swap(number, None)?;
        }
        Ok(())
    })
}

/// Does nothing to a folder in another format.
pub fn migrate_folder(disk: &dyn Disk) -> io::Result<()> {
    if rows(disk, b'f')?.first().is_none_or(|(_, format)| format != &[2]) {
        return Ok(());
    }
    tracing::info!("migrating the state folder to format 3");
    replay(disk)?;
    let mut buckets = BTreeMap::new();
    for (key, row) in rows(disk, b'b')? {
        buckets.insert(key[1], decode::<Bucket>(&row)?);
    }
    let server = rows(disk, b's')?.first().map(|(_, row)| decode::<Server>(row)).transpose()?;
    let mut edits = vec![(b"f".to_vec(), vec![3])];
    if let Some(mut server) = server {
        let now = buckets.values().map(|bucket| bucket.anchor.store).max().unwrap_or(0);
        server.short_for = server.short_for.saturating_sub(now);
        edits.push((b"s".into(), encode(&server)));
    }
    for (number, bucket) in &mut buckets {
        let Anchor { store, offset } = bucket.anchor;
        bucket.clock =
            [("agreed", store as i64), ("offset", offset), ("lost", 0), ("shift", 0)].into();
        for lease in &mut bucket.journal {
            *lease = convert_row(lease, offset)?.into();
        }
        edits.push((vec![b'b', *number], encode(bucket)));
    }
    disk.write(&mut |swap| {
        let mut converted = Ok(());
        disk.scan(b"c", &mut |key, row| {
            if key[0] == b'c' {
                let offset = buckets.get(&key[1]).map_or(0, |bucket| bucket.anchor.offset);
                converted =
                    convert_row(row, offset).and_then(|row| swap(key, Some(&row)).map(drop));
            }
            key[0] == b'c' && converted.is_ok()
        })?;
        converted?;
        edits.iter().try_for_each(|(key, row)| swap(key, Some(row)).map(drop))
    })
}
