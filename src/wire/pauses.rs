//! What crosses HTTP about pauses.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Fields, Problem};
use crate::domain::{JobPause, MAX_REMEMBER_MS, NamePrefix, Note};

/// Every field is optional.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"for_ms": 172800000, "note": "database move"})))]
pub struct PauseRequest {
    /// How long, up to 400 days. Default: until it is resumed.
    #[schema(minimum = 1)]
    pub for_ms: Option<u64>,
    /// The reason, in up to 256 bytes.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl PauseRequest {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["for_ms", "note"])?;
        Self::among(fields)
    }

    fn among(fields: &Fields) -> Result<Self, Problem> {
        let for_ms = fields.whole("for_ms", 1..=MAX_REMEMBER_MS)?;
        Ok(Self { for_ms, note: fields.text("note")? })
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"prefix": "deploy:", "for_ms": 3600000, "note": "year-end freeze"})))]
pub struct PausePrefixRequest {
    /// The start of the names, or `*` for all. It is not a pattern.
    #[schema(value_type = String, min_length = 1, max_length = 256)]
    pub prefix: NamePrefix,
    /// When it begins, up to 400 days ahead. Default: now.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub starts_at: Option<Timestamp>,
    /// How long from its beginning, up to 400 days. Default: until it is resumed.
    #[schema(minimum = 1)]
    pub for_ms: Option<u64>,
    /// The reason, in up to 256 bytes.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
}

impl PausePrefixRequest {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["prefix", "starts_at", "for_ms", "note"])?;
        let PauseRequest { for_ms, note } = PauseRequest::among(fields)?;
        let (starts_at, now) = (fields.instant("starts_at")?, Timestamp::now());
        if starts_at.is_some_and(|at| at > now + Duration::from_millis(MAX_REMEMBER_MS)) {
            return Err(Problem::invalid("starts_at", "must be at most 400 days ahead"));
        }
        // A pause whose start has passed begins now, and still ends when it would have.
        let late_ms = starts_at.map_or(0, |at| now.duration_since(at).as_millis().max(0) as u64);
        if for_ms.is_some_and(|for_ms| for_ms <= late_ms) {
            return Err(Problem::invalid(
                "starts_at",
                "is so long ago that the pause would be over",
            ));
        }
        let for_ms = for_ms.map(|for_ms| for_ms - late_ms);
        Ok(Self { prefix: fields.required("prefix")?, starts_at, for_ms, note })
    }
}

#[derive(Debug, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// The prefix, exactly as it was paused.
    #[param(value_type = String, example = "deploy:", min_length = 1, max_length = 256)]
    pub prefix: NamePrefix,
}

impl ResumeQuery {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["prefix"])?;
        Ok(Self { prefix: fields.required("prefix")? })
    }
}

/// Why and for how long new grants are refused.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    /// Present if the pause covers every name that starts with this. `*` covers all names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "deploy:")]
    pub prefix: Option<String>,
    /// Present in the list of pauses, if the pause covers just this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "nightly-report")]
    pub name: Option<String>,
    #[schema(value_type = String, format = DateTime, example = "2026-12-24T18:00:00Z")]
    pub paused_at: Timestamp,
    /// Null if it began when it was set.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-24T22:00:00Z")]
    pub starts_at: Option<Timestamp>,
    /// Null if it lasts until it is resumed.
    #[schema(value_type = Option<String>, format = DateTime, example = "2026-12-26T18:00:00Z")]
    pub expires_at: Option<Timestamp>,
    #[schema(example = "database move")]
    pub note: Option<String>,
    /// The name of the API key that set it. Null on a server without keys.
    #[schema(example = "release-manager")]
    pub key: Option<String>,
}

/// The paused prefixes come first, and all on the first page. The paused names follow. Both are in
/// byte order.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PauseList {
    pub pauses: Vec<Pause>,
    /// Pass it as `cursor` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

impl From<JobPause> for Pause {
    fn from(JobPause { since, ends, note, prefix, key, starts }: JobPause) -> Self {
        let prefix = prefix.map(|start| if start.is_empty() { "*".into() } else { start });
        Self {
            prefix,
            name: None,
            paused_at: since,
            starts_at: starts,
            expires_at: ends,
            note,
            key,
        }
    }
}

impl Pause {
    /// As in "is paused until 2026-12-26T18:00:00Z (database move)".
    pub fn describe(&self) -> String {
        let with = self.prefix.as_ref().map(|prefix| format!(" with the prefix {prefix}"));
        let until = self.expires_at.map_or("it is resumed".into(), |ends| format!("{ends:.0}"));
        let note = self.note.as_ref().map(|note| format!(" ({note})"));
        let by = self.key.as_ref().map(|key| format!(", by {key}"));
        let [with, note, by] = [with, note, by].map(Option::unwrap_or_default);
        format!("is paused{with} until {until}{note}{by}")
    }
}
