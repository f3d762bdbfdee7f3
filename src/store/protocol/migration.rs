//! The operations that migrate a bucket from formats 1 and 2, and the keys that those had.

use serde_bytes::ByteBuf;

use super::{Change, Done, Epoch, operations, replies};

/// This byte stands in front of a bucket's earlier record while it is migrated. Every release
/// refuses such a record.
pub const MIGRATING: u8 = 0x83;
/// The entries that one operation moves.
pub const PAGE: u64 = 100;

/// Each earlier key's name in Lua, and what followed the bucket in Redis. The lock's name followed
/// those that end in a colon.
pub const OLD_KEYS: [(&str, &str); 17] = [
    ("BUCKET", ""),
    ("MEMBERS", ":roll"),
    ("LOG", ":log"),
    ("LOG_VALUES", ":log-values"),
    ("LOG_ENDS", ":log-ends"),
    ("HEARTBEATS", ":heartbeats"),
    ("RECORD", ":l:"),
    ("HOLDERS", ":h:"),
    ("HOLDERS_ENDS", ":he:"),
    ("MARKS", ":d:"),
    ("MARKS_ENDS", ":de:"),
    ("RUNS", ":r:"),
    ("JOB", ":j:"),
    ("LINE", ":w:"),
    ("LINE_ENDS", ":we:"),
    ("LINE_RANKS", ":wr:"),
    ("HOSTS", ":a:"),
];

operations! {
    "migration/format", Ordinary, Server, ReadFormat {} -> u8;

    "migration/begin", Ordinary, Server, Begin {} -> Begun;

    /// `part` is a position in `OLD_KEYS`.
    "migration/export", Ordinary, Server, Export<'a> { name: &'a str, part: u64, from: u64 }
        -> Vec<(u8, ByteBuf, u64, ByteBuf)>;

    "migration/import", Ordinary, Server, Import<'a> { epoch: u64, changes: &'a [Change] } -> Done;

    "migration/carry", Ordinary, Server, Carry { epoch: u64, part: u64, from: u64 } -> u64;

    "migration/finish", Ordinary, Server, Finish { epoch: u64 } -> Done;

    "migration/discard", Ordinary, Server, Discard { count: u64 } -> Done;
}

replies! {
    enum Begun {
        /// The fields are the draft's epoch, the offset of the earlier clock, and the store's ID.
        Draft(u64, i64, Epoch),
        /// The bucket is in no earlier format.
        Nothing,
    }
}
