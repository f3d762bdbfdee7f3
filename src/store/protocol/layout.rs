//! Where things live in Redis. All of this is stored format: see `docs/storage.md`.

use std::{str::FromStr, sync::LazyLock};

use crate::domain::{Invalid, Name};

pub const BUCKETS: usize = 128;
const SLOTS_PER_BUCKET: usize = 16_384 / BUCKETS;

/// Each key's name in Lua, and the text that follows the bucket and `FORMAT` in Redis. Where that
/// text ends in a colon, the lock's name follows it. An operation declares the keys from the start
/// of this list, as many as it needs.
pub const KEYS: [(&str, &str); 27] = [
    ("BUCKET", ""),
    ("ENDS", ":ends"),
    ("INDEX", ":i"),
    ("RECORD", ":l:"),
    ("PAUSES", ":pauses"),
    ("LOG", ":log"),
    ("LOG_VALUES", ":log-values"),
    ("LOG_ENDS", ":log-ends"),
    ("MEMBERS", ":roll"),
    ("JOB_COUNTS", ":jobs-count"),
    ("HEARTBEATS", ":heartbeats"),
    ("JOBS", ":jobs"),
    ("JOBS_CHANGE", ":jobs-change"),
    ("JOBS_DUE", ":jobs-due"),
    ("HOLDERS", ":h:"),
    ("HOLDERS_ENDS", ":he:"),
    ("HOLDERS_RANKS", ":hr:"),
    ("LINE", ":w:"),
    ("LINE_ENDS", ":we:"),
    ("LINE_RANKS", ":wr:"),
    ("MARKS", ":d:"),
    ("MARKS_ENDS", ":de:"),
    ("JOB", ":j:"),
    ("RUNS", ":r:"),
    ("HOSTS", ":a:"),
    ("RUN_INDEX", ":runs"),
    // The marks of `Name::OF_PREFIXES`.
    ("PREFIX_MARKS", ":d:."),
];
const RECORD: usize = 3;
/// This is in every key but a bucket's record, so that a migration can write beside what it reads.
pub const FORMAT: &str = ":3";
pub const SHORTCUT: usize = 5;
pub const PLAIN: usize = 9;
pub const OF_BUCKET: usize = 14;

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

pub fn slot(bucket: usize) -> usize {
    slot_of(TAGS[bucket])
}

/// The start of every key. It has no braces, so one prefix's keys never collide with another's.
#[derive(Debug, Clone)]
pub struct KeyPrefix(String);

impl KeyPrefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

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

/// The keys that an operation declares. Redis pays for each, so the usual ones declare few.
#[derive(Debug, Clone)]
pub enum Keys {
    /// The bucket's record. The script makes the names of the bucket's other keys from that one.
    Record,
    Bucket,
    /// Enough for `lib/plain.lua` alone.
    Shortcut(Name),
    /// Enough for a lock with no shared holders, line, record of its lease or pause.
    Plain(Name),
    All(Name),
    /// The bucket's keys, then the records of these locks.
    Records(Vec<Name>),
    /// Exactly these keys, for a bucket or a lock.
    Exactly(Option<Name>, Vec<String>),
}

impl Keys {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Shortcut(name) | Self::Plain(name) | Self::All(name) => Some(name),
            Self::Exactly(name, _) => name.as_ref(),
            Self::Record | Self::Bucket | Self::Records(_) => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// The key of each bucket's record, with which its other keys start.
    buckets: Vec<String>,
    /// Scripts derive the same name from the bucket's key.
    pub channel: String,
}

impl Layout {
    pub fn new(KeyPrefix(prefix): &KeyPrefix) -> Self {
        let buckets = TAGS.iter().map(|tag| format!("{prefix}:{{{tag}}}")).collect();
        Self { buckets, channel: format!("{prefix}:wake") }
    }

    /// A simulation spends its time on faults, not on idle buckets.
    #[cfg(test)]
    pub fn with_buckets(mut self, count: usize) -> Self {
        self.buckets.truncate(count);
        self
    }

    pub fn buckets(&self) -> std::ops::Range<usize> {
        0..self.buckets.len()
    }

    pub fn bucket_of(&self, name: &Name) -> usize {
        crc32fast::hash(name.as_str().as_bytes()) as usize % self.buckets.len()
    }

    pub fn key_of(&self, bucket: usize) -> &str {
        &self.buckets[bucket]
    }

    /// Returns a pattern for the keys of every bucket. A key prefix has no character that is
    /// special in a pattern.
    pub fn any_key(&self) -> String {
        format!("{}{{*}}:*", self.channel.trim_end_matches("wake"))
    }

    /// Each key is the concatenation of its parts.
    pub fn for_each_key(&self, bucket: usize, keys: &Keys, mut visit: impl FnMut([&str; 4])) {
        let (count, records): (_, &[Name]) = match keys {
            Keys::Record => (1, &[]),
            Keys::Bucket => (OF_BUCKET, &[]),
            Keys::Shortcut(_) => (SHORTCUT, &[]),
            Keys::Plain(_) => (PLAIN, &[]),
            Keys::All(_) => (KEYS.len(), &[]),
            Keys::Records(names) => (OF_BUCKET, names),
            Keys::Exactly(_, keys) => return keys.iter().for_each(|key| visit([key, "", "", ""])),
        };
        let (bucket, name) = (&self.buckets[bucket], keys.name().map_or("", Name::as_str));
        visit([bucket, "", "", ""]);
        for (_, kind) in &KEYS[1..count] {
            visit([bucket, FORMAT, kind, if kind.ends_with(':') { name } else { "" }]);
        }
        records.iter().for_each(|name| visit([bucket, FORMAT, KEYS[RECORD].1, name.as_str()]));
    }
}
