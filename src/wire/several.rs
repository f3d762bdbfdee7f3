//! What crosses HTTP about several locks at once, or any one of several.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AcquireRequest, Fields, Lease, Problem, Released, bodies::required_token};
use crate::domain::{
    self, Grant, MIN_TTL_MS, Mode, Name, NotReleased, Note, Outcome, Owner, Release, Token,
};

pub const MAX_NAMES: usize = 32;

/// In the order given.
fn distinct_names(fields: &Fields) -> Result<Vec<Name>, Problem> {
    let names: Vec<Name> = fields.list("names")?;
    if !(1..=MAX_NAMES).contains(&names.len()) {
        Err(Problem::invalid("names", format!("must have 1 to {MAX_NAMES} names")))
    } else if (1..names.len()).any(|at| names[..at].contains(&names[at])) {
        Err(Problem::invalid("names", "has a name twice: give each once"))
    } else {
        Ok(names)
    }
}

/// In byte order.
fn names(fields: &Fields) -> Result<Vec<Name>, Problem> {
    let mut names = distinct_names(fields)?;
    names.sort_unstable();
    Ok(names)
}

const TERMS: [&str; 9] = [
    "names",
    "ttl_ms",
    "wait_ms",
    "token",
    "keep_place_ms",
    "owner",
    "note",
    "remember_ms",
    "mode",
];

/// The optional fields mean the same as for one lock.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"names": ["account:7", "account:9"], "wait_ms": 10000})))]
pub struct AcquireAllRequest {
    /// 1 to 32 distinct locks, in any order. In a form, repeat `names=`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub names: Vec<Name>,
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
    #[schema(maximum = 3600000)]
    pub wait_ms: Option<u64>,
    #[schema(value_type = Option<String>, min_length = 16, max_length = 128)]
    pub token: Option<Token>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub owner: Option<Owner>,
    /// `exclusive` (the default) or `shared`.
    #[schema(value_type = Option<String>)]
    pub mode: Option<Mode>,
    /// With `token`: how long the request keeps its place in line, and the locks that it has so
    /// far, after `wait_ms` has run out.
    #[schema(maximum = 10000)]
    pub keep_place_ms: Option<u64>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
    #[schema(minimum = 1)]
    pub remember_ms: Option<u64>,
}

impl AcquireAllRequest {
    /// The names in byte order, and the terms for each.
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<(Vec<Name>, AcquireRequest), Problem> {
        fields.expect(&TERMS)?;
        Ok((names(fields)?, AcquireRequest::among(fields, max_ttl_ms)?))
    }
}

/// The optional fields mean the same as for one lock.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"names": ["staging:1", "staging:2"], "wait_ms": 10000})))]
pub struct AcquireAnyRequest {
    /// 1 to 32 distinct locks, the most wanted first. In a form, repeat `names=`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub names: Vec<Name>,
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
    #[schema(maximum = 3600000)]
    pub wait_ms: Option<u64>,
    #[schema(value_type = Option<String>, min_length = 16, max_length = 128)]
    pub token: Option<Token>,
    #[schema(maximum = 10000)]
    pub keep_place_ms: Option<u64>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub owner: Option<Owner>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
    #[schema(minimum = 1)]
    pub remember_ms: Option<u64>,
}

impl AcquireAnyRequest {
    /// The names in the order given, and the terms for each.
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<(Vec<Name>, AcquireRequest), Problem> {
        fields.expect(&TERMS[..TERMS.len() - 1])?;
        Ok((distinct_names(fields)?, AcquireRequest::among(fields, max_ttl_ms)?))
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"names": ["account:7", "account:9"], "token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5"})))]
pub struct RenewAllRequest {
    /// 1 to 32 distinct locks, in any order. In a form, repeat `names=`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub names: Vec<Name>,
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    /// Default: the length asked for at acquire.
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
}

impl RenewAllRequest {
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<Self, Problem> {
        fields.expect(&["names", "token", "ttl_ms"])?;
        let ttl_ms = fields.length("ttl_ms", MIN_TTL_MS, max_ttl_ms)?;
        Ok(Self { names: names(fields)?, token: required_token(fields)?, ttl_ms })
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"names": ["account:7", "account:9"], "token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5"})))]
pub struct ReleaseAllRequest {
    /// 1 to 32 distinct locks, in any order. In a form, repeat `names=`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub names: Vec<Name>,
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    #[schema(schema_with = super::bodies::outcome_schema)]
    pub outcome: Option<Outcome>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl ReleaseAllRequest {
    pub fn read(fields: &Fields) -> Result<(Vec<Name>, Release), Problem> {
        fields.expect(&["names", "token", "outcome", "note"])?;
        let (outcome, note) = (fields.text("outcome")?, fields.text("note")?);
        Ok((names(fields)?, Release { outcome, note, ..Release::of(required_token(fields)?) }))
    }
}

/// Count on all of them until `the time you sent the request + waited_ms + ttl_ms`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Leases {
    #[schema(value_type = String, example = "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5")]
    pub token: Token,
    /// The time left of the lease that ends first.
    #[schema(example = 30000)]
    pub ttl_ms: u64,
    #[schema(example = 0)]
    pub waited_ms: u64,
    /// In byte order of their names.
    pub leases: Vec<Lease>,
}

impl Leases {
    pub fn new(token: Token, grants: Vec<(Name, Grant)>) -> Self {
        let lease = |(name, grant)| Lease::new(&name, token.clone(), grant);
        let leases = grants.into_iter().map(lease).collect();
        Self::of(token, leases)
    }

    pub fn of(token: Token, leases: Vec<Lease>) -> Self {
        let least = |of: fn(&Lease) -> u64| leases.iter().map(of).min().unwrap_or(0);
        Self {
            token,
            ttl_ms: least(|lease| lease.ttl_ms),
            waited_ms: least(|lease| lease.waited_ms),
            leases,
        }
    }
}

impl From<Lease> for Leases {
    fn from(lease: Lease) -> Self {
        let (token, ttl_ms, waited_ms) = (lease.token.clone(), lease.ttl_ms, lease.waited_ms);
        Self { token, ttl_ms, waited_ms, leases: vec![lease] }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReleasedAll {
    pub released: Vec<Released>,
    /// The locks that the token did not hold. That is to be expected if the release was sent twice.
    pub lost: Vec<String>,
}

impl ReleasedAll {
    /// Fails for a lease that has a once ID, if no outcome was stated.
    pub fn new(
        ended: Vec<(&Name, Result<domain::Released, NotReleased>)>,
    ) -> Result<Self, Problem> {
        let mut reply = Self::default();
        for (name, ended) in ended {
            match ended {
                Ok(released) => reply.released.push(Released::new(name, released)),
                Err(NotReleased::Lost) => reply.lost.push(name.to_string()),
                Err(has_once_id) => return Err(Problem::from(has_once_id).about(name)),
            }
        }
        Ok(reply)
    }
}
