//! The operations on one lock. Lengths of time are in milliseconds.

use serde::Deserialize;
use serde_bytes::ByteArray;

use super::{Done, operations, replies};
use crate::domain::{
    DoneMark, Grant, Holder, JobPause, Name, Note, OnceId, Outcome, Owner, Released, Run, Status,
    TokenId,
};

operations! {
    "acquire", Grant, Client, Acquire<'a> {
        token: TokenId,
        ttl: u64,
        first_ttl: Option<u64>,
        note: Option<&'a Note>,
        key: Option<&'a Name>,
        owner: Option<&'a Owner>,
        /// This is None for an exclusive lease.
        max_holders: Option<u64>,
        min_hold: Option<u64>,
        once: Option<&'a OnceId>,
        remember: Option<u64>,
        attempts: Option<u64>,
        failure_is_final: bool,
        retry_delay: Option<u64>,
        due: Option<u64>,
        /// It can be set only together with `remember`.
        override_pause: bool,
        /// How long a refused caller keeps its place. With None it gives the place up.
        stay: Option<u64>,
        /// Tells apart the requests that share a token.
        request: Option<u64>,
        /// The request will try again.
        waits: bool,
        /// An earlier try of the request was put in line.
        joined: bool,
        /// The server has no room to remember a grant.
        no_room: bool,
    } -> Acquired;

    "renew", Urgent, Client, Renew<'a> {
        token: TokenId,
        /// With None, the lease gets the length that was asked for at acquire.
        ttl: Option<u64>,
        note: Option<&'a Note>,
        /// The job is not overdue for at least this long.
        due: Option<u64>,
        /// A release that states no outcome is to count as failed.
        failed: bool,
        /// This renewal is part of a grant that has yet to be reported.
        unreported: bool,
        /// The copy is full, so a short lease cannot become a lasting one.
        no_room: bool,
    } -> Renewed;

    "release", Urgent, Client, Release<'a> {
        token: TokenId,
        outcome: Option<Outcome>,
        note: Option<&'a Note>,
        output: Option<&'a str>,
        interrupted: bool,
    } -> Ended;

    "abandon", Urgent, Server, Abandon {
        token: TokenId,
        request: u64,
        /// How long the request's place stays. With None it is freed.
        stay: Option<u64>,
        /// No client knows the token, so its lease is removed too.
        take_back: bool,
    } -> Done;

    "retract", Urgent, Server, Retract { token: TokenId, fence: u64, stays: bool } -> Done;

    "holds", Ordinary, Client, Holds { token: TokenId, leave: bool } -> Holding;

    "revoke", Ordinary, Client, Revoke {
        lowest: u64,
        highest: u64,
        /// Frees the lock now.
        force: bool,
    } -> Revoked;

    "status", Ordinary, Client, GetStatus {
        /// How long changes of holders are published.
        watch: Option<u64>,
    } -> Status;

    "refresh", Urgent, Server, Refresh<'a> {
        tokens: &'a [TokenId],
        /// How long their places stay, and the watch if there is one.
        stay: u64,
        watched: bool,
    } -> Refreshed;

    "get_once", Ordinary, Client, GetOnce<'a> { once: &'a OnceId } -> Looked;

    "forget_once", Ordinary, Client, ForgetOnce<'a> { once: &'a OnceId } -> Done;
}

replies! {
    enum Acquired {
        Granted(Grant),
        /// The lease is granted. The second field is the token that is now at the head of the line.
        Handed(Grant, ByteArray<16>),
        Lost,
        SharedToken,
        AlreadyDone(DoneMark),
        AttemptsSpent(Run),
        JobPaused(JobPause),
        TooManyHolders,
        NoRoom,
        /// The caller is in line, and should try again after this long.
        AtHead(u64),
        Queued,
        Held {
            blocked: u64,
            delay: u64,
            holders: Vec<Holder>,
            waiting: u64,
        },
    }

    enum Renewed {
        Granted(Grant),
        Lost,
        NoRoom,
        Paused(JobPause),
    }

    enum Holding {
        Yes,
        No,
    }

    enum Ended {
        Released(Released),
        Lost,
        OutcomeNeeded,
    }

    enum Revoked {
        All { count: u64, status: Status },
        More { lowest: u64, highest: u64 },
    }

    enum Looked {
        Done(DoneMark),
        Unknown,
    }
}

#[derive(Debug, Deserialize)]
pub struct Refreshed {
    pub without_place: Vec<ByteArray<16>>,
    /// The token at the head of the line, and how long the holders keep it out.
    pub head: Option<(ByteArray<16>, u64)>,
    /// This is given only for a lock that is watched.
    pub version: Option<String>,
}
