//! Where things live in Redis. All of this is stored format: see `docs/storage.md`.

use std::{str::FromStr, sync::LazyLock};

use crate::lock::{Invalid, Name};

pub const BUCKETS: usize = 128;
const SLOTS_PER_BUCKET: usize = 16_384 / BUCKETS;

/// What stands between the bucket and the name in a lock's keys, in the order of `KEYS[3...]`.
const LOCK_KINDS: [&str; 9] = [":l:", ":h:", ":he:", ":hr:", ":w:", ":we:", ":wr:", ":d:", ":de:"];

/// Each bucket's hash tag is the smallest number whose Cluster slot lies in the bucket's own
/// stripe of slots, so that even shards get even shares.
static TAGS: LazyLock<[u32; BUCKETS]> = LazyLock::new(|| {
    std::array::from_fn(|bucket| {
        (0..).find(|tag| slot_of(*tag) / SLOTS_PER_BUCKET == bucket).expect("every stripe is hit")
    })
});

fn slot_of(tag: u32) -> usize {
    usize::from(crc16::State::<crc16::XMODEM>::calculate(tag.to_string().as_bytes())) % 16_384
}

pub fn bucket_of(name: &Name) -> usize {
    crc32fast::hash(name.as_str().as_bytes()) as usize % BUCKETS
}

pub fn slot(bucket: usize) -> usize {
    slot_of(TAGS[bucket])
}

/// The start of every key. It has no braces, so one prefix's keys never collide with another's.
#[derive(Debug, Clone)]
pub struct KeyPrefix(String);

impl FromStr for KeyPrefix {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:/".contains(c);
        if (1..=64).contains(&text.len()) && text.chars().all(allowed) {
            Ok(Self(text.to_owned()))
        } else {
            Err(Invalid("must be 1 to 64 letters, digits or `-_.:/`"))
        }
    }
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// For each bucket, its record's key and its index's key.
    buckets: Vec<[String; 2]>,
    /// Scripts derive the same name from the bucket's key.
    pub channel: String,
}

impl Layout {
    pub fn new(KeyPrefix(prefix): &KeyPrefix) -> Self {
        let keys = |tag| [format!("{prefix}:{{{tag}}}"), format!("{prefix}:{{{tag}}}:i")];
        Self { buckets: TAGS.iter().map(keys).collect(), channel: format!("{prefix}:wake") }
    }

    pub fn bucket_keys(&self, bucket: usize) -> &[String; 2] {
        &self.buckets[bucket]
    }

    /// The lock's record first, then its rosters. Each key is the concatenation of its parts.
    pub fn lock_keys<'a>(
        &'a self,
        bucket: usize,
        name: &'a Name,
    ) -> impl ExactSizeIterator<Item = [&'a str; 3]> {
        LOCK_KINDS.iter().map(move |kind| [&self.buckets[bucket][0], *kind, name.as_str()])
    }
}
