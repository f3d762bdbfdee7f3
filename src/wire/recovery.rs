use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Missing, Pause};

/// What a recovery is waiting for.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Recovery {
    /// True while new grants wait for a recovery, because Redis may have lost data.
    pub paused: bool,
    pub missing: Vec<MissingServer>,
    /// True if the recovery ends only when the missing servers return, or when someone gives up on
    /// them.
    pub needs_operator: bool,
}

/// A server that a recovery awaits.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MissingServer {
    #[schema(example = "5f0c9a31be42")]
    pub id: String,
    #[schema(example = "lock-1:7420")]
    pub host: String,
    /// When the server that answers last knew the missing one to be running. It is null if the
    /// server that answers is new.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-25T03:00:00Z")]
    pub last_seen_at: Option<Timestamp>,
}

impl From<Pause> for Recovery {
    fn from(Pause { left, missing, needs_operator, .. }: Pause) -> Self {
        let server = |Missing { id, host, last_seen_at }| MissingServer { id, host, last_seen_at };
        Self {
            paused: !left.is_zero(),
            missing: missing.into_iter().map(server).collect(),
            needs_operator,
        }
    }
}
