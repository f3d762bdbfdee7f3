//! What crosses HTTP about unrelated leases that are renewed together.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Fields, Lease, Problem, bodies::required_token};
use crate::domain::{MIN_TTL_MS, Name, Note, Renewal, Token};

pub const MAX_RENEWALS: usize = 100;

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"leases": [{"name": "shard:7", "token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5"}]})))]
pub struct RenewEachRequest {
    /// 1 to 100 leases.
    #[schema(min_items = 1, max_items = 100)]
    pub leases: Vec<LeaseToRenew>,
}

/// The optional fields mean the same as for one lease.
#[derive(Debug, Serialize, ToSchema)]
pub struct LeaseToRenew {
    #[schema(value_type = String, min_length = 1, max_length = 256)]
    pub name: Name,
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl RenewEachRequest {
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<Vec<(Name, Renewal)>, Problem> {
        fields.expect(&["leases"])?;
        fields.objects("leases", MAX_RENEWALS, |lease| {
            lease.expect(&["name", "token", "ttl_ms", "note"])?;
            let renewal = Renewal {
                ttl_ms: lease.length("ttl_ms", MIN_TTL_MS, max_ttl_ms)?,
                note: lease.text("note")?,
                ..Renewal::of(required_token(lease)?)
            };
            Ok((lease.required("name")?, renewal))
        })
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Renewals {
    /// One for each lease, in the order of the request.
    pub results: Vec<RenewalResult>,
}

/// Exactly one of these fields is present.
#[derive(Debug, Serialize, ToSchema)]
pub struct RenewalResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lease: Option<Lease>,
    /// The error that renewing this lease alone would have got.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub problem: Option<Problem>,
}

impl From<Result<Lease, Problem>> for RenewalResult {
    fn from(result: Result<Lease, Problem>) -> Self {
        match result {
            Ok(lease) => Self { lease: Some(lease), problem: None },
            Err(problem) => Self { lease: None, problem: Some(problem) },
        }
    }
}
