//! Reply bodies. Modes and states are plain strings, so that a client survives new ones.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Pause;
use crate::domain::{self, Grant, LeaseState, Name, Token};

/// One holder's grant of a lock. Count on it until `the time you sent the request + waited_ms +
/// ttl_ms`, by your own monotonic clock.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    #[schema(example = "nightly-report")]
    pub name: String,
    /// The secret that renews and releases this lease.
    #[schema(value_type = String, example = "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5")]
    pub token: Token,
    /// Higher than the fence of every earlier grant of this lock. Below 2^53.
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    #[schema(example = "web-1")]
    pub owner: Option<String>,
    /// `exclusive` or `shared`.
    #[schema(example = "exclusive")]
    pub mode: String,
    /// The time left.
    #[schema(example = 30000)]
    pub ttl_ms: u64,
    /// When the lease is expected to end, by Redis's clock. It is for people to read, so do not
    /// compare it with your own clock.
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:30Z")]
    pub expires_at: Timestamp,
    /// The time from when the server received the request until it measured `ttl_ms`. It is 0 for a
    /// renewal.
    #[schema(example = 0)]
    pub waited_ms: u64,
    /// With a once ID: 1 for its first grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = 1)]
    pub attempt: Option<u64>,
}

/// A lease that has been given back.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Released {
    #[schema(example = "nightly-report")]
    pub name: String,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    /// The time from the grant to the release.
    #[schema(example = 1250)]
    pub held_ms: u64,
}

/// A lease as others see it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Holder {
    #[schema(example = "web-1")]
    pub owner: Option<String>,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    /// `exclusive` or `shared`.
    #[schema(example = "exclusive")]
    pub mode: String,
    /// `active`, `revoked` or `min_hold`.
    #[schema(example = "active")]
    pub state: String,
    #[schema(example = "2026-12-25")]
    pub once: Option<String>,
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub acquired_at: Timestamp,
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:30Z")]
    pub expires_at: Timestamp,
    /// The time left.
    #[schema(example = 28750)]
    pub ttl_ms: u64,
    #[schema(example = "3 of 12 tables")]
    pub note: Option<String>,
    /// The name of the API key that took the lease.
    #[schema(example = "billing")]
    pub key: Option<String>,
}

/// A place in line.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Waiter {
    #[schema(example = "web-2")]
    pub owner: Option<String>,
    /// `exclusive` or `shared`.
    #[schema(example = "exclusive")]
    pub mode: String,
}

/// Who holds a lock and who waits for it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LockStatus {
    #[schema(example = "nightly-report")]
    pub name: String,
    pub held: bool,
    /// The number of holders.
    #[schema(example = 1)]
    pub holding: u64,
    /// The first hundred holders, oldest grant first.
    pub holders: Vec<Holder>,
    /// The number of places in line.
    #[schema(example = 1)]
    pub waiting: u64,
    /// The first ten in line.
    pub next: Vec<Waiter>,
    /// An opaque text that changes when the holders or a note change, or on a revoke. Renewals and
    /// waiters do not change it.
    #[schema(example = "1798167600000123-1")]
    pub version: String,
    /// The pause that refuses new grants of it now, by its name or by a prefix.
    pub pause: Option<Pause>,
}

/// The record that a once ID is done.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DoneMark {
    #[schema(example = "2026-12-25")]
    pub id: String,
    #[schema(example = "web-1")]
    pub owner: Option<String>,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:01.25Z")]
    pub finished_at: Timestamp,
    /// When it is forgotten.
    #[schema(value_type = String, format = DateTime, example = "2026-12-26T03:00:01.25Z")]
    pub expires_at: Timestamp,
    /// `done` or `cancelled`.
    #[schema(nullable = false, example = "done")]
    pub outcome: Option<String>,
    #[schema(example = "412 invoices")]
    pub note: Option<String>,
}

/// A page of the locks that are held or waited for, in byte order of their names.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LockList {
    pub locks: Vec<LockStatus>,
    /// Pass it as `cursor` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

/// A server whose store answers.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Readiness {
    /// `redis`, `sentinel`, `cluster`, `embedded`, or `memory` for an embedded store that keeps nothing.
    #[schema(example = "redis")]
    pub store: String,
    /// The store's ID, which is made at its first start. Servers that show different IDs share no
    /// locks.
    #[schema(example = "9c41e07ab2d5")]
    pub store_id: Option<String>,
    /// Above 0 while new grants wait for a recovery. It says when to ask again.
    #[schema(example = 0)]
    pub recovering_ms: u64,
    /// How many servers the recovery is waiting for.
    #[schema(example = 0)]
    pub awaited: u64,
    /// What an operator should fix, such as a shard that is down.
    pub warnings: Vec<String>,
    /// How many of the warnings are about the store and its copies. Those come first.
    #[serde(default)]
    #[schema(required, example = 0)]
    pub store_warnings: u64,
}

/// A server that uses this store.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ServerInfo {
    /// The server's name, which lasts as long as its state folder.
    #[schema(example = "5f0c9a31be42")]
    pub id: String,
    #[schema(example = "lock-1:7420")]
    pub host: String,
    #[schema(example = "0.4.0")]
    pub version: String,
    /// Its last heartbeat. A running server sends one every second.
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub seen_at: Timestamp,
    /// True if no client is told of a long lease or a done mark before it is on this server's disk.
    /// Up to five servers are in sync.
    #[serde(default)]
    #[schema(required)]
    pub in_sync: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerList {
    pub servers: Vec<ServerInfo>,
}

/// An API key, or the identity that an identity token has proved.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyInfo {
    /// Null on a server without keys.
    #[schema(example = "billing")]
    pub name: Option<String>,
    /// `read`, `lock` or `admin`.
    #[schema(example = "lock")]
    pub role: String,
    /// The starts of the names that it covers. `*` covers all.
    pub prefixes: Vec<String>,
    #[schema(value_type = Option<String>, format = DateTime, example = "2027-03-25T00:00:00Z")]
    pub expires_at: Option<Timestamp>,
}

impl Lease {
    pub fn new(name: &Name, token: Token, grant: Grant) -> Self {
        let Grant { fence, owner, mode, ttl_ms, ends: expires_at, attempt, waited_ms } = grant;
        let attempt = (attempt > 0).then_some(attempt);
        let (name, mode) = (name.as_str().into(), mode.as_str().into());
        Self { name, token, fence, owner, mode, ttl_ms, expires_at, waited_ms, attempt }
    }
}

impl Released {
    pub fn new(name: &Name, released: domain::Released) -> Self {
        Self { name: name.as_str().into(), fence: released.fence, held_ms: released.held_ms }
    }
}

impl LockStatus {
    pub fn new(name: &Name, status: domain::Status) -> Self {
        let waiter =
            |next: domain::Waiter| Waiter { owner: next.owner, mode: next.mode.as_str().into() };
        Self {
            name: name.as_str().into(),
            held: status.holding > 0,
            holding: status.holding,
            holders: status.holders.into_iter().map(Holder::from).collect(),
            waiting: status.waiting,
            next: status.next.into_iter().map(waiter).collect(),
            version: status.version,
            pause: status.pause.map(Pause::from),
        }
    }
}

impl From<domain::Holder> for Holder {
    fn from(holder: domain::Holder) -> Self {
        let state = match holder.state {
            LeaseState::Active => "active",
            LeaseState::Revoked => "revoked",
            LeaseState::MinHold => "min_hold",
        };
        Self {
            owner: holder.owner,
            fence: holder.fence,
            mode: holder.mode.as_str().into(),
            state: state.into(),
            once: holder.once,
            acquired_at: holder.granted,
            expires_at: holder.ends,
            ttl_ms: holder.ttl_ms,
            note: holder.note,
            key: holder.key,
        }
    }
}

impl From<domain::DoneMark> for DoneMark {
    fn from(mark: domain::DoneMark) -> Self {
        let domain::DoneMark { once, owner, fence, finished, ends, outcome, note } = mark;
        let outcome = Some(outcome.as_str().into());
        Self { id: once, owner, fence, finished_at: finished, expires_at: ends, outcome, note }
    }
}
