use std::str::FromStr;

use serde::Serialize;

use super::{Invalid, Name, Note, OnceId, Owner, Token};

pub const MIN_TTL_MS: u64 = 100;
pub const DEFAULT_TTL_MS: u64 = 30_000;
pub const MAX_WAIT_MS: u64 = 3_600_000;
pub const MAX_KEEP_PLACE_MS: u64 = 10_000;
pub const DAY_MS: u64 = 86_400_000;
pub const DEFAULT_REMEMBER_MS: u64 = DAY_MS;
/// For a plain lease that may override a pause, and does not say how long to stay on record.
pub const OVERRIDE_REMEMBER_MS: u64 = 30 * DAY_MS;
pub const MAX_REMEMBER_MS: u64 = 400 * DAY_MS;
pub const MAX_LIMIT: u64 = i32::MAX as u64;
/// Of one lock. `acquire.lua` enforces it.
pub const MAX_HOLDERS: u64 = 200_000;
pub const MAX_FENCE: u64 = (1 << 53) - 1;

/// The lease that a caller asks for.
#[derive(Debug, Clone)]
pub struct Claim {
    pub name: Name,
    pub token: Token,
    pub ttl_ms: u64,
    pub owner: Option<Owner>,
    pub kind: Kind,
    pub note: Option<Note>,
    /// The name of the API key that asks.
    pub key: Option<Name>,
    /// How long a lease with no once ID stays on record.
    pub history_ms: Option<u64>,
    /// The lease's length until it is first renewed, if that is not `ttl_ms`.
    pub first_ttl_ms: Option<u64>,
    /// No pause refuses it. Such a lease is always on record.
    pub overrides_pause: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Exclusive { once: Option<Once>, min_hold_ms: u64 },
    Shared { limit: Option<u64> },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Once {
    pub id: OnceId,
    pub remember_ms: u64,
    pub attempts: Option<u64>,
    pub retry_failed: bool,
    pub retry_delay_ms: Option<u64>,
    /// From the receipt of the request.
    pub due_ms: Option<u64>,
}

impl Claim {
    /// The longest that the lease or its minimum hold can last without a renewal.
    pub fn longest_ms(&self) -> u64 {
        match self.kind {
            Kind::Exclusive { min_hold_ms, .. } => self.ttl_ms.max(min_hold_ms),
            Kind::Shared { .. } => self.ttl_ms,
        }
    }

    /// How long the lease stays on record, as a run or not.
    pub fn remember_ms(&self) -> Option<u64> {
        self.once().map(|once| once.remember_ms).or(self.history_ms)
    }

    pub fn once(&self) -> Option<&Once> {
        match &self.kind {
            Kind::Exclusive { once, .. } => once.as_ref(),
            Kind::Shared { .. } => None,
        }
    }
}

/// A claim, and how its caller waits for it.
#[derive(Debug, Clone)]
pub struct Acquire {
    pub claim: Claim,
    pub wait_ms: u64,
    pub keep_place_ms: u64,
    /// False when the server made the token, so that only a reply can tell the caller.
    pub caller_knows_token: bool,
}

#[derive(Debug, Clone)]
pub struct Renewal {
    pub token: Token,
    /// None for the length asked for at acquire.
    pub ttl_ms: Option<u64>,
    pub note: Option<Note>,
    /// The lease's job is not overdue for so long.
    pub due_ms: Option<u64>,
    /// A release that states no outcome is to count as failed.
    pub failed: bool,
}

impl Renewal {
    pub fn of(token: Token) -> Self {
        Self { token, ttl_ms: None, note: None, due_ms: None, failed: false }
    }
}

#[derive(Debug, Clone)]
pub struct Release {
    pub token: Token,
    pub outcome: Option<Outcome>,
    pub note: Option<Note>,
    pub output: Option<String>,
    /// The work was cut short, and did not fail by itself.
    pub interrupted: bool,
}

impl Release {
    pub fn of(token: Token) -> Self {
        Self { token, outcome: None, note: None, output: None, interrupted: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Exclusive,
    Shared,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
        }
    }
}

impl FromStr for Mode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_ascii_lowercase().as_str() {
            "exclusive" => Ok(Self::Exclusive),
            "shared" => Ok(Self::Shared),
            _ => Err(Invalid("must be `exclusive` or `shared`")),
        }
    }
}

/// How the work under a lease went.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Failed,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

impl FromStr for Outcome {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_ascii_lowercase().as_str() {
            "done" => Ok(Self::Done),
            "failed" => Ok(Self::Failed),
            _ => Err(Invalid("must be `done` or `failed`")),
        }
    }
}
