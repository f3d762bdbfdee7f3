//! What operations answer.

use jiff::{Timestamp, fmt::serde::timestamp::millisecond::required as millis};
use serde::{Deserialize, Deserializer};

use super::{JobPause, Mode, Run, RunOutcome};

/// A lease as its holder is told of it.
#[derive(Debug, Clone, Deserialize)]
pub struct Grant {
    pub fence: u64,
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
    #[serde(rename = "max_holders", deserialize_with = "mode")]
    pub mode: Mode,
    pub ttl_ms: u64,
    #[serde(with = "millis")]
    pub ends: Timestamp,
    /// 0 without a once ID.
    pub attempt: u64,
    /// From the receipt of the request until `ttl_ms` was measured.
    #[serde(skip)]
    pub waited_ms: u64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Released {
    pub fence: u64,
    pub held_ms: u64,
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "u8")]
pub enum LeaseState {
    Active,
    Revoked,
    MinHold,
}

impl TryFrom<u8> for LeaseState {
    type Error = &'static str;

    fn try_from(stored: u8) -> Result<Self, Self::Error> {
        let states = [Self::Active, Self::Revoked, Self::MinHold];
        states.get(usize::from(stored)).copied().ok_or("no such state of a lease")
    }
}

/// A lease as others see it.
#[derive(Debug, Clone, Deserialize)]
pub struct Holder {
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
    pub fence: u64,
    #[serde(rename = "max_holders", deserialize_with = "mode")]
    pub mode: Mode,
    pub state: LeaseState,
    #[serde(deserialize_with = "label")]
    pub once: Option<String>,
    #[serde(with = "millis")]
    pub granted: Timestamp,
    #[serde(with = "millis")]
    pub ends: Timestamp,
    #[serde(rename = "left")]
    pub ttl_ms: u64,
    #[serde(deserialize_with = "label")]
    pub note: Option<String>,
    #[serde(deserialize_with = "label")]
    pub key: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Waiter {
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
    #[serde(rename = "max_holders", deserialize_with = "mode")]
    pub mode: Mode,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Status {
    pub holding: u64,
    pub holders: Vec<Holder>,
    pub waiting: u64,
    pub next: Vec<Waiter>,
    pub version: String,
    pub pause: Option<JobPause>,
    /// The time until the first lease ends.
    #[serde(rename = "first_end")]
    pub first_end_ms: Option<u64>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct DoneMark {
    pub once: String,
    #[serde(deserialize_with = "label")]
    pub owner: Option<String>,
    pub fence: u64,
    #[serde(with = "millis")]
    pub finished: Timestamp,
    pub outcome: RunOutcome,
    #[serde(deserialize_with = "label")]
    pub note: Option<String>,
    #[serde(with = "millis")]
    pub ends: Timestamp,
}

/// Why acquire gave no lease.
#[derive(Debug, Clone)]
pub enum Refusal {
    Held {
        holders: Vec<Holder>,
        waiting: u64,
        retry_after_ms: u64,
        /// Its `retry_delay_ms` has not passed.
        delayed: bool,
    },
    AlreadyDone(DoneMark),
    AttemptsSpent(Run),
    JobPaused(JobPause),
    Recovering(super::Pause),
    /// The token's lease was revoked, or its place in line was released.
    Lost,
    /// The token holds a lease on other terms: two callers share it.
    SharedToken,
    TooManyHolders,
}

/// Why release ended no lease.
#[derive(Debug, Clone, PartialEq)]
pub enum NotReleased {
    Lost,
    /// A lease with a once ID must state its outcome.
    OutcomeNeeded,
}

/// An absent label is stored as empty text.
pub(super) fn label<'de, D: Deserializer<'de>>(stored: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(stored)?).filter(|text| !text.is_empty()))
}

fn mode<'de, D: Deserializer<'de>>(max_holders: D) -> Result<Mode, D::Error> {
    Ok(if u64::deserialize(max_holders)? == 0 { Mode::Exclusive } else { Mode::Shared })
}
