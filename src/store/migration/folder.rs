//! Migrates a state folder from format 2, in one write. It cannot be known which endings such a copy
//! has seen, so its vector covers none of its things, and it only adds.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use super::records::convert;
use crate::store::{
    disk::Disk,
    protocol::{Change, Dot, Epoch, double},
};

#[derive(Deserialize)]
struct Anchor {
    store: u64,
    offset: i64,
}

/// A bucket's row, without what format 3 has no use for.
#[derive(Deserialize)]
struct Bucket {
    high: u64,
    origin: Option<u64>,
    names: String,
    anchor: Anchor,
    journal: Vec<ByteBuf>,
}

#[derive(Serialize)]
struct NewBucket<'a> {
    high: u64,
    origin: Option<u64>,
    ran_at: u64,
    names: &'a str,
    clock: BTreeMap<&'static str, i64>,
}

/// The position of a change, and its key, whether it has ended, and its record.
fn read_change(row: &[u8]) -> Option<(u64, &[u8], bool, &[u8])> {
    let (head, rest) = row.split_first_chunk::<11>()?;
    let (key, value) = rest.split_at_checked(u16::from_be_bytes([head[9], head[10]]).into())?;
    Some((double(&head[1..]), key, *value.get(2)? == 1, value.get(17..)?))
}

#[derive(Serialize, Deserialize)]
struct Server {
    #[serde(rename(serialize = "name"))]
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

/// Returns None for a row that records an ending.
fn convert_row(row: &[u8], bucket: Option<&Bucket>) -> io::Result<Option<Change>> {
    let cut_short = || damaged("a change is cut short");
    let (position, key, has_ended, record) = read_change(row).ok_or_else(cut_short)?;
    let (origin, offset) = bucket.map_or((None, 0), |it| (it.origin, it.anchor.offset));
    let dot = Dot { epoch: Epoch(origin.unwrap_or(1)), position };
    (!has_ended).then(|| convert(dot, key, record, offset).ok_or_else(cut_short)).transpose()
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
                let known = before.as_deref().filter(|_| key[0] == b'c').and_then(read_change);
                if known.is_some_and(|(position, ..)| position > rank) {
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
    let is_clean = server.as_ref().is_some_and(|server| server.is_clean);
    if let Some(mut server) = server {
        let now = buckets.values().map(|bucket| bucket.anchor.store).max().unwrap_or(0);
        server.short_for = server.short_for.saturating_sub(now);
        edits.push((b"s".into(), encode(&server)));
    }
    // The copy gets a dot that no Redis has seen, so that it is merged once.
    let unseen = (fastrand::u64(1..1 << 48).to_be_bytes(), [1_u64, 0].map(u64::to_be_bytes));
    for (number, bucket) in &buckets {
        let Bucket { high, origin, ref names, anchor: Anchor { store, offset }, .. } = *bucket;
        let clock =
            [("agreed", store as i64), ("offset", offset), ("lost", 0), ("shift", 0)].into();
        let ran_at = store.saturating_add_signed(-offset);
        edits
            .push((vec![b'b', *number], encode(&NewBucket { high, origin, ran_at, names, clock })));
        edits.push(([&[b'v', *number][..], &unseen.0].concat(), unseen.1.concat()));
        // Short leases that a clean stop could not hand over go into the copy.
        for lease in bucket.journal.iter().filter(|_| is_clean) {
            let lease = convert_row(lease, Some(bucket))?;
            edits.extend(
                lease.map(|it| ([&[b'c', *number], it.key()].concat(), it.bytes().to_vec())),
            );
        }
    }
    disk.write(&mut |swap| {
        let mut converted = Ok(());
        disk.scan(b"c", &mut |key, row| {
            if key[0] == b'c' {
                let new = convert_row(row, buckets.get(&key[1]));
                converted =
                    new.and_then(|new| swap(key, new.as_ref().map(|it| &it.bytes()[..])).map(drop));
            }
            key[0] == b'c' && converted.is_ok()
        })?;
        converted?;
        edits.iter().try_for_each(|(key, row)| swap(key, Some(row)).map(drop))
    })
}
