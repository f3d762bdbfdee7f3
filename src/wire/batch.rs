//! What crosses HTTP about unrelated acquires and releases that are sent together.

use serde::Serialize;
use utoipa::ToSchema;

use super::{AcquireRequest, Fields, Lease, Problem, ReleaseRequest, Released};
use crate::domain::{Acquire, Name, Release};

const MAX_REQUESTS: usize = 100;

#[derive(ToSchema)]
#[schema(examples(json!({"requests": [{"name": "shard:7", "acquire": {"ttl_ms": 30000}}]})))]
#[expect(dead_code, reason = "only its schema is used")]
pub struct BatchRequest {
    /// 1 to 100 requests. They run side by side, in any order.
    #[schema(min_items = 1, max_items = 100)]
    requests: Vec<BatchItem>,
}

/// A lock's name, and the body of either an acquire or a release.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct BatchItem {
    #[schema(min_length = 1, max_length = 256)]
    name: String,
    #[schema(nullable = false)]
    acquire: Option<AcquireRequest>,
    #[schema(nullable = false)]
    release: Option<ReleaseRequest>,
}

pub enum Batched {
    Acquire(Acquire),
    Release(Name, Release),
}

impl BatchRequest {
    /// A request that is wrong gets its own problem, because the others may be other callers'.
    pub fn read(
        fields: &Fields,
        max_ttl_ms: u64,
    ) -> Result<Vec<Result<Batched, Problem>>, Problem> {
        fields.expect(&["requests"])?;
        fields.objects("requests", MAX_REQUESTS, |item| Ok(Batched::read(item, max_ttl_ms)))
    }
}

impl Batched {
    fn read(item: &Fields, max_ttl_ms: u64) -> Result<Self, Problem> {
        item.expect(&["name", "acquire", "release"])?;
        let name = item.required("name")?;
        match (item.object("acquire")?, item.object("release")?) {
            (Some(acquire), None) => {
                let acquire =
                    AcquireRequest::read(&acquire, max_ttl_ms)?.settle(name, max_ttl_ms)?;
                if acquire.wait_ms > 0 {
                    let rule = "must be 0 in a batch: send a request that waits by itself";
                    return Err(Problem::invalid("wait_ms", rule));
                }
                Ok(Self::Acquire(acquire))
            }
            (None, Some(release)) => Ok(Self::Release(name, ReleaseRequest::read(&release)?)),
            _ => Err(Problem::invalid("acquire", "or `release` is required, but not both")),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct BatchResults {
    /// One for each request, in their order.
    pub results: Vec<BatchResult>,
}

/// Exactly one of these fields is present.
#[derive(Default, Serialize, ToSchema)]
pub struct BatchResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lease: Option<Lease>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub released: Option<Released>,
    /// The error that this request would have got by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub problem: Option<Problem>,
}

impl From<Result<Self, Problem>> for BatchResult {
    fn from(result: Result<Self, Problem>) -> Self {
        result.unwrap_or_else(|problem| Self { problem: Some(problem), ..Self::default() })
    }
}
