//! The operations of recovery. Times are milliseconds by the store's clock. A list of servers is
//! their IDs in hex, each followed by a comma.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Change, Done, Epoch, Survey, Vector, operations, replies, words};

/// Each adds its heartbeats to Redis's idle load.
pub const MAX_SERVERS: usize = 128;
/// Each confirms every lasting change.
pub const MAX_IN_SYNC: usize = 5;

words! {
    /// How far a bucket is from serving.
    Stage {
        Serving,
        /// Redis has everything lasting. Some short leases may still be missing.
        Whole,
        /// It has every lasting lease, so holders can renew.
        HasLeases,
        Lacking,
    }
}

operations! {
    "read_clock", Urgent, Server, ReadClock {
        /// The bucket's, as the server last read them.
        offset: i64,
        lost: u64,
        agreed: Option<u64>,
        /// None if it has not read the clock since it started.
        latest: Option<u64>,
        /// Redis's clock is ahead of its count, or it has none.
        sets_back: bool,
    } -> Timed;

    "heartbeat", Urgent, Server, Heartbeat {
        /// Of the list of members, as the server last read it.
        version: u64,
        /// The agreed time at its last heartbeat.
        heard_at: u64,
    } -> Pulse;

    "check_in", Urgent, Server, CheckIn<'a> {
        version: u64,
        /// The one that the server is in, or 0.
        epoch: Epoch,
        /// The highest fence that it has seen.
        high: u64,
        has_crashed: bool,
        /// The log has other entries than it has read at the same positions.
        has_diverged: bool,
        /// The store that its copy is of, when that was begun, and when the copy last ran on it.
        origin: Option<u64>,
        born: u64,
        ran_at: u64,
        /// Its copy's vector, until it is in some bucket's epoch.
        seen: Option<&'a Vector>,
        /// The members that it remembers. It last knew of no others at this fence and this time,
        /// which is so long ago.
        names: &'a str,
        names_at: u64,
        heard_at: u64,
        away: u64,
        /// It may report, as far as it knows, and it has served since it started.
        is_member: bool,
        is_senior: bool,
        /// As a newcomer: it has waited its longest, replicas have its name, and the member that
        /// last ran on its folder.
        has_waited: bool,
        is_confirmed: bool,
        former: Option<&'a str>,
        /// On the embedded store: how long the short leases from before a crash may last.
        forgotten_for: Option<u64>,
        /// It has restored its journal and merged its copy, in this epoch.
        restored: bool,
        /// Its folder's name, its version and its host.
        about: Option<&'a str>,
    } -> CheckedIn;

    /// Short leases of one lock, or their endings.
    "restore", Ordinary, Server, Restore<'a> { changes: &'a [Change] } -> Vec<Merged>;

    "merge_turn", Urgent, Server, MergeTurn<'a> {
        /// None to begin.
        term: Option<u64>,
        /// Not only the leases are in.
        is_last: bool,
        /// The copy's vector and its `Kind::Member` entries, when the merge began.
        seen: &'a Vector,
        members: &'a [Change],
        /// The processes that ran on its folder before.
        formers: &'a str,
    } -> Turn;

    /// Of one lock. Replies for `gone`, and then for `changes`.
    "merge", Ordinary, Server, Merge<'a> { term: u64, gone: &'a [Change], changes: &'a [Change] } -> Vec<Merged>;

    /// With no position, it reads from the start of this epoch.
    "read_log", Ordinary, Server, ReadLog { after: Option<u64>, tag: Option<u64>, with_records: bool } -> Logged;

    "join", Urgent, Server, Join<'a> { about: &'a str, formers: &'a str } -> Done;

    "drop", Urgent, Server, DropServers<'a> { ids: &'a str } -> Done;

    "force", Urgent, Server, Force {} -> Done;

    "adopt", Ordinary, Server, Adopt { from: u64 } -> Adopted;

    /// Replies with how many members have been silent since a time, or since now, and with now.
    "leave", Urgent, Server, Leave { since: Option<u64> } -> (usize, u64);

    "publish", Urgent, Server, Publish<'a> { message: &'a [u8] } -> Done;

    /// Replies with each member's ID, what it says of itself, its last heartbeat, and whether it
    /// is silent and whether in sync.
    "servers", Ordinary, Server, Servers {} -> Vec<(String, String, u64, bool, bool)>;
}

replies! {
    enum Timed {
        Reading(Reading),
        /// The first byte of the bucket's record.
        OtherFormat(u8),
    }

    enum Pulse {
        Beat(Beat),
        /// Something has changed.
        CheckIn,
    }

    enum CheckedIn {
        Listed(Box<Listed>),
        /// Redis holds another store.
        Foreign,
        /// The list of members is full.
        Crowded,
    }

    /// Why an epoch began.
    #[derive(Clone, Copy, PartialEq)]
    enum Cause { Empty, Moved, Replaced, Evicted }

    /// What became of one thing.
    #[derive(PartialEq)]
    enum Merged {
        Added,
        Removed,
        Unchanged,
        /// A later version is there.
        Beaten,
        /// The lock had been granted again before the lease came.
        Conflict,
    }

    enum Turn {
        /// With its term, and Redis's vector.
        Yours(u64, Vector),
        Taken,
        Done,
    }

    enum Logged {
        Page(LogPage),
        /// The position that the caller has read has another tag.
        Diverged,
    }

    /// Where to go on.
    enum Adopted { More(u64), All }
}

/// The store's clock as Redis has it.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Reading {
    pub time: u64,
    pub offset: i64,
    /// How much time the clock has lost to servers that had not kept time.
    pub lost: u64,
}

#[derive(Debug, Deserialize)]
pub struct Beat {
    pub reading: Reading,
    /// The time that has surely come.
    pub agreed: u64,
    pub fence: u64,
    /// The end of the log.
    pub position: u64,
    pub tag: u64,
    /// Their record, or nothing.
    pub job_counts: ByteBuf,
    /// For the one server whose turn it is.
    #[serde(default)]
    pub survey: Option<Survey>,
}

#[derive(Debug, Deserialize)]
pub struct Listed {
    pub beat: Beat,
    pub epoch: Epoch,
    /// This call began it.
    pub has_begun: bool,
    pub origin: u64,
    pub born: u64,
    /// The servers in sync, and the position that they must all have before anything is reported.
    pub in_sync: String,
    pub barrier: u64,
    pub version: u64,
    pub members: String,
    #[serde(default)]
    pub about: BTreeMap<String, String>,
    pub is_seen: bool,
    pub has_newcomers: bool,
    /// So many replicas must confirm this newcomer's name.
    pub unconfirmed: Option<usize>,
    pub pause: Option<Paused>,
}

#[derive(Debug, Deserialize)]
pub struct Paused {
    pub cause: Cause,
    pub left: u64,
    /// For so long some server may still use the old primary, and nothing is reported.
    pub quiet: u64,
    pub awaited: String,
    /// It may end soon, so requests wait for it.
    pub brief: bool,
    /// The list of members is known to be whole.
    pub witnessed: bool,
    /// Redis has every change that was made in this epoch before this fence.
    pub follows: Epoch,
    pub survived: u64,
    /// Redis had nothing of the bucket.
    pub empty: bool,
    /// Redis has everything lasting.
    pub is_whole: bool,
    /// Servers that were in sync are missing, and none that has come can stand in for them.
    pub needs_operator: bool,
    /// What each missing server said of itself.
    #[serde(default)]
    pub about: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub struct LogPage {
    pub changes: ByteBuf,
    /// Where to go on, unless this is the log's end.
    pub next: Option<u64>,
    /// Redis's vector for the earlier epochs, and the end of this one's log.
    pub seen: Vector,
    pub position: u64,
    pub tag: u64,
    /// Some entries after the position that was asked for have been trimmed.
    pub has_gap: bool,
}
