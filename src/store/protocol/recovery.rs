//! The operations of recovery. Times are milliseconds by the store's clock. A list of servers is
//! their IDs in hex, each followed by a comma.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Change, Done, Epoch, Survey, Vector, operations, replies, words};

/// The servers are limited because each adds its heartbeats to Redis's idle load.
pub const MAX_SERVERS: usize = 128;
/// The servers in sync are limited because each confirms every lasting change.
pub const MAX_IN_SYNC: usize = 5;

words! {
    /// How far a bucket is from serving.
    Stage {
        Serving,
        /// Redis has everything lasting. Some short leases may still be missing.
        Whole,
        /// Redis has every lasting lease, so holders can renew.
        HasLeases,
        Lacking,
    }
}

operations! {
    "read_clock", Urgent, Server, ReadClock {
        /// The clock's offset and lost time, as the server last read them.
        offset: i64,
        lost: u64,
        agreed: Option<u64>,
        /// The server's count, or None if it has not read the clock since it started.
        latest: Option<u64>,
        /// Asks for the clock to be set back, because it is ahead of the server's count or the
        /// server has no count.
        sets_back: bool,
    } -> Timed;

    "heartbeat", Urgent, Server, Heartbeat {
        /// The version of the list of members that the server last read.
        version: u64,
        /// The agreed time at the server's previous heartbeat.
        heard_at: u64,
    } -> Pulse;

    "check_in", Urgent, Server, CheckIn<'a> {
        version: u64,
        /// The epoch that the server is in, or 0.
        epoch: Epoch,
        /// The highest fence that the server has seen.
        high: u64,
        has_crashed: bool,
        /// The log has different entries from those that the server read at the same positions.
        has_diverged: bool,
        /// The ID of the store that its copy belongs to, when that store was begun, and when the
        /// copy last served it.
        origin: Option<u64>,
        born: u64,
        ran_at: u64,
        /// Its copy's vector. It is sent only until the server has joined some bucket.
        seen: Option<&'a Vector>,
        /// The members that the server remembers. The next three fields say when it last knew that
        /// there were no others: the fence then, the time then, and how long ago that is.
        names: &'a str,
        names_at: u64,
        heard_at: u64,
        away: u64,
        /// Whether the server believes that it may report, and whether it has served since it
        /// started.
        is_member: bool,
        is_senior: bool,
        /// These three are for a newcomer: whether it has waited the longest that it must, whether
        /// replicas have confirmed its name, and the member that last ran on its folder.
        has_waited: bool,
        is_confirmed: bool,
        former: Option<&'a str>,
        /// On the embedded store: how long the short leases from before a crash may last.
        forgotten_for: Option<u64>,
        /// The server has restored its journal and merged its copy in this epoch.
        restored: bool,
        /// Its folder's name, its version and its host.
        about: Option<&'a str>,
    } -> CheckedIn;

    /// Short leases of one lock, or their endings.
    "restore", Ordinary, Server, Restore<'a> { changes: &'a [Change] } -> Vec<Merged>;

    "merge_turn", Urgent, Server, MergeTurn<'a> {
        /// This is None in the call that begins a merge.
        term: Option<u64>,
        /// The whole copy is merged, and not only its leases.
        is_last: bool,
        /// The copy's vector and its `Kind::Member` entries, when the merge began.
        seen: &'a Vector,
        members: &'a [Change],
        /// The processes that ran on its folder before.
        formers: &'a str,
    } -> Turn;

    /// Merges changes of one lock. The replies are for `gone`, and then for `changes`.
    "merge", Ordinary, Server, Merge<'a> { term: u64, gone: &'a [Change], changes: &'a [Change] } -> Vec<Merged>;

    /// With no position, it reads from the start of this epoch.
    "read_log", Ordinary, Server, ReadLog { after: Option<u64>, tag: Option<u64>, with_records: bool } -> Logged;

    "join", Urgent, Server, Join<'a> { about: &'a str, formers: &'a str } -> Done;

    "drop", Urgent, Server, DropServers<'a> { ids: &'a str } -> Done;

    "force", Urgent, Server, Force {} -> Done;

    "adopt", Ordinary, Server, Adopt { from: u64 } -> Adopted;

    /// Replies with how many members have been silent since `since`, which is now by default, and
    /// with the time now.
    "leave", Urgent, Server, Leave { since: Option<u64> } -> (usize, u64);

    "publish", Urgent, Server, Publish<'a> { message: &'a [u8] } -> Done;

    /// Replies with each member's ID, what it says of itself, its last heartbeat, and whether it
    /// is silent and whether in sync.
    "servers", Ordinary, Server, Servers {} -> Vec<(String, String, u64, bool, bool)>;
}

replies! {
    enum Timed {
        Reading(Reading),
        /// The bucket is in another format. This is the first byte of its record.
        OtherFormat(u8),
    }

    enum Pulse {
        Beat(Beat),
        /// Something has changed, so the server must check in.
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
        /// The server has the turn. The fields are its term and Redis's vector.
        Yours(u64, Vector),
        Taken,
        Done,
    }

    enum Logged {
        Page(LogPage),
        /// The position that the caller has read has another tag.
        Diverged,
    }

    /// `More` has the fence to go on from.
    enum Adopted { More(u64), All }
}

/// The store's clock as Redis has it.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Reading {
    pub time: u64,
    pub offset: i64,
    /// How much time the clock has lost by being set back for servers whose counts had fallen
    /// behind.
    pub lost: u64,
}

impl Reading {
    /// Redis's own time.
    pub fn wall(self) -> i64 {
        self.time as i64 - self.offset
    }
}

#[derive(Debug, Deserialize)]
pub struct Beat {
    pub reading: Reading,
    /// The time that has surely come.
    pub agreed: u64,
    pub fence: u64,
    /// The position and the tag of the log's end.
    pub position: u64,
    pub tag: u64,
    /// The record of the counts of jobs, which is empty if there are none.
    pub job_counts: ByteBuf,
    /// This is given to one server a second, if there is maintenance to do.
    #[serde(default)]
    pub survey: Option<Survey>,
}

#[derive(Debug, Deserialize)]
pub struct Listed {
    pub beat: Beat,
    pub epoch: Epoch,
    /// This call began the epoch.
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
    /// How many replicas must confirm this newcomer's name.
    pub unconfirmed: Option<usize>,
    pub pause: Option<Paused>,
}

#[derive(Debug, Deserialize)]
pub struct Paused {
    pub cause: Cause,
    pub left: u64,
    /// For this long some server may still use the old primary, so nothing is reported.
    pub quiet: u64,
    pub awaited: String,
    /// The recovery may end soon, so requests should wait for it.
    pub brief: bool,
    /// The list of members is known to be complete.
    pub has_complete_list: bool,
    /// Redis still has every change that was made in the epoch `follows` before the fence
    /// `survived`.
    pub follows: Epoch,
    pub survived: u64,
    /// Redis had nothing of the bucket.
    pub empty: bool,
    /// Redis has everything lasting.
    pub is_whole: bool,
    /// Servers that were in sync are missing, and none that has come can stand in for them.
    pub needs_operator: bool,
    /// The name and host of each missing server.
    #[serde(default)]
    pub about: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub struct LogPage {
    pub changes: ByteBuf,
    /// The position to go on from, or None at the log's end.
    pub next: Option<u64>,
    /// Redis's vector for the earlier epochs, and the end of this one's log.
    pub seen: Vector,
    pub position: u64,
    pub tag: u64,
    /// Some entries after the position that was asked for have been trimmed.
    pub has_gap: bool,
}
