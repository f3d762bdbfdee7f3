//! Query strings.

use serde::Serialize;
use utoipa::IntoParams;

use super::{Fields, Problem};
use crate::domain::{JobState, MAX_WAIT_MS, Name};

const DEFAULT_PAGE: u64 = 100;
const MAX_PAGE: u64 = 1_000;

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WatchQuery {
    /// A `version` that you have seen. With `wait_ms`, the reply comes when the version differs.
    #[param(min_length = 1)]
    pub after: Option<String>,
    /// With `after`: how long to wait for a change. The reply is 200 either way.
    #[param(maximum = 3600000)]
    pub wait_ms: Option<u64>,
}

impl WatchQuery {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["after", "wait_ms"])?;
        // A version is opaque, but never longer than a name.
        let after = fields.text::<Name>("after")?.map(|version| version.to_string());
        let wait_ms = fields.whole("wait_ms", 0..=MAX_WAIT_MS)?;
        if after.is_none() && wait_ms > Some(0) {
            return Err(Problem::invalid(
                "wait_ms",
                "needs `after`, the version that you last saw",
            ));
        }
        Ok(Self { after, wait_ms })
    }
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only names that start with this text. It is not a pattern.
    #[param(example = "billing:")]
    pub prefix: Option<String>,
    /// Entries on a page. Default 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u64>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl ListQuery {
    /// An empty `prefix` or `cursor` has a plain meaning: everything, and the first page.
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["prefix", "limit", "cursor"])?;
        Self::among(fields)
    }

    pub(super) fn among(fields: &Fields) -> Result<Self, Problem> {
        let text = |name| {
            Ok::<_, Problem>(
                fields.maybe_empty(name)?.filter(|text| !text.is_empty()).map(String::from),
            )
        };
        let prefix = text("prefix")?;
        if prefix.as_ref().is_some_and(|prefix| prefix.len() > 256) {
            return Err(Problem::invalid("prefix", "must be at most 256 bytes, as names are"));
        }
        Ok(Self { prefix, limit: fields.whole("limit", 1..=MAX_PAGE)?, cursor: text("cursor")? })
    }

    pub fn page_size(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE) as usize
    }

    /// The name that this page starts after.
    pub fn after(&self) -> Result<Option<Name>, Problem> {
        let decode = |cursor: &str| String::from_utf8(hex::decode(cursor).ok()?).ok()?.parse().ok();
        let invalid = || Problem::invalid("cursor", "must be the `next_cursor` of an earlier page");
        self.cursor.as_deref().map(|cursor| decode(cursor).ok_or_else(invalid)).transpose()
    }
}

pub fn cursor_of(last: &Name) -> String {
    hex::encode(last.as_str())
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateQuery {
    /// Only jobs that are `paused`, `overdue`, `running`, `failed` or `ok`.
    #[param(example = "overdue")]
    pub state: Option<String>,
}

impl StateQuery {
    pub fn read(fields: &Fields) -> Result<(ListQuery, Option<JobState>), Problem> {
        fields.expect(&["prefix", "state", "limit", "cursor"])?;
        let is_given = fields.maybe_empty("state")?.is_some_and(|state| !state.is_empty());
        Ok((ListQuery::among(fields)?, if is_given { fields.text("state")? } else { None }))
    }
}

#[derive(Debug, Default, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunsQuery {
    /// The most runs to give. Default 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u64>,
}

impl RunsQuery {
    pub fn read_limit(fields: &Fields) -> Result<u64, Problem> {
        fields.expect(&["limit"])?;
        Ok(fields.whole("limit", 1..=MAX_PAGE)?.unwrap_or(DEFAULT_PAGE))
    }
}
