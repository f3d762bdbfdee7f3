//! What operations answer. Modes and states are plain strings, so that a client survives new ones.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Token;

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
    /// The end by the store's clock. For people: do not compare it with your own clock.
    #[schema(value_type = String, format = DateTime, example = "2026-12-25T03:00:30Z")]
    pub expires_at: Timestamp,
    /// From the receipt of the request until `ttl_ms` was measured. 0 on renew.
    #[schema(example = 0)]
    pub waited_ms: u64,
}

/// A lease that has been given back.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Released {
    #[schema(example = "nightly-report")]
    pub name: String,
    #[schema(example = 1798167600000123_i64)]
    pub fence: u64,
    /// From the grant to the release.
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
    /// Opaque. It changes with the set of holders, not with renewals or waiters.
    #[schema(example = "1798167600000123-1")]
    pub version: String,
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
}

/// Why acquire gave no lease.
#[derive(Debug, Clone)]
pub enum Refusal {
    Held {
        holders: Vec<Holder>,
        waiting: u64,
        retry_after_ms: u64,
    },
    AlreadyDone(DoneMark),
    Recovering {
        retry_after_ms: u64,
    },
    /// The token's lease was revoked, or its place in line was released.
    Lost,
    /// The token holds a lease on other terms: two callers share it.
    SharedToken,
}

/// Why release ended no lease.
#[derive(Debug, Clone, PartialEq)]
pub enum NotReleased {
    Lost,
    /// A lease with a once ID must state its outcome.
    OutcomeNeeded,
}
