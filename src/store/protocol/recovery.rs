//! The operations of recovery. Times are milliseconds by the store's clock. A list of servers is
//! their IDs in hex, each followed by a comma.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Change, Done, Survey, operations, replies};

/// Each adds its heartbeats to Redis's idle load.
pub const MAX_SERVERS: usize = 128;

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
        /// When it last had the whole log.
        caught_up_at: u64,
    } -> Pulse;

    "check_in", Urgent, Server, CheckIn<'a> {
        version: u64,
        caught_up_at: u64,
        /// The one that the server is in, or 0.
        epoch: u64,
        /// Names the epoch that this call may begin, and the store if that is new.
        nonce: u64,
        /// The highest fence that it has seen, and what no earlier one can have passed.
        high: u64,
        ceiling: u64,
        /// The store that its copy is of, and the last recovery that the copy has followed.
        origin: Option<u64>,
        lineage: u64,
        /// How far its copy has read the log, and since where it knows every ending.
        position: u64,
        floor: u64,
        /// The members that it remembers. It last knew of no others at this fence and this time.
        names: &'a str,
        names_at: u64,
        heard_at: u64,
        /// How long ago that was.
        away: u64,
        /// It may report, as far as it knows.
        is_member: bool,
        /// It has served since it started, so it has kept time by its own clock.
        is_senior: bool,
        /// It is in some bucket's epoch, so another store does not turn it away.
        is_running: bool,
        /// As a newcomer: it has waited its longest, and replicas have its name.
        has_waited: bool,
        is_confirmed: bool,
        /// No other server can use this store.
        alone: bool,
        first_start: bool,
        min_pause: u64,
        /// How long the short leases that it has forgotten may last.
        forgotten_for: Option<u64>,
        /// What it has done in this epoch. `donated` is the term in which it was the donor.
        donated: Option<u64>,
        restored: bool,
        /// Its version and host.
        about: Option<&'a str>,
    } -> CheckedIn;

    "restore", Ordinary, Server, Restore<'a> {
        /// Of one lock.
        changes: &'a [Change],
        /// The donor's.
        term: Option<u64>,
        /// The pause has ended without this server.
        is_late: bool,
    } -> Vec<Restored>;

    "read_log", Ordinary, Server, ReadLog { after: u64, as_donor: bool } -> LogPage;

    "adopt", Ordinary, Server, Adopt { from: u64 } -> Adopted;

    /// Replies with how many members have been silent since a time, or since now, and with now.
    "leave", Urgent, Server, Leave { since: Option<u64> } -> (usize, u64);

    "publish", Urgent, Server, Publish<'a> { message: &'a [u8] } -> Done;

    /// Replies with each member's ID, its version and host, and its last heartbeat.
    "servers", Ordinary, Server, Servers {} -> Vec<(String, String, u64)>;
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

    #[derive(PartialEq)]
    enum Restored {
        #[expect(clippy::enum_variant_names, reason = "no other word says it")]
        Restored,
        Unchanged,
        /// The lock had been granted again before the lease came.
        Conflict,
        /// It is not this server's turn.
        NotYet,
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
    pub log_last: u64,
    pub floor: u64,
    /// Their record, or nothing.
    pub job_counts: ByteBuf,
    /// For the one server whose turn it is.
    #[serde(default)]
    pub survey: Option<Survey>,
}

#[derive(Debug, Deserialize)]
pub struct Listed {
    pub beat: Beat,
    pub epoch: u64,
    pub origin: u64,
    /// The position at which the last recovery ended, the same for the one before it, and how far
    /// the copy had read that the last one restored.
    pub completed: u64,
    pub previous: u64,
    pub recovered: u64,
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
    /// Redis has every change from before this position, and all that is logged up to `complete`.
    pub survived: u64,
    pub complete: u64,
    /// Redis had nothing of the bucket.
    pub empty: bool,
    pub has_donor: bool,
    /// If this server is the donor.
    pub term: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct LogPage {
    pub changes: ByteBuf,
    pub reached: u64,
    pub has_more: bool,
    pub fence: u64,
    pub floor: u64,
    pub now: u64,
}
