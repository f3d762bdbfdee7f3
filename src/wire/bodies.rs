//! Request bodies: their schemas, how the client writes them and how the server reads them.
//!
//! Schemas state no `default`, because generated clients would send it.

use serde::Serialize;
use utoipa::{
    ToSchema,
    openapi::{ObjectBuilder, Type},
};

use super::{Fields, Problem};
use crate::domain::*;

/// Every field is optional.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
#[schema(examples(json!({"ttl_ms": 30000, "owner": "web-1"})))]
pub struct AcquireRequest {
    /// The lease's length, counted from the grant. Default 30,000; at most the server's `--max-ttl`.
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
    /// How long to wait in line. Default 0.
    #[schema(maximum = 3600000)]
    pub wait_ms: Option<u64>,
    /// Your own random value, fresh for each acquisition: printable ASCII with no space. It makes
    /// retries safe. Without it the server makes one.
    #[schema(value_type = Option<String>, min_length = 16, max_length = 128)]
    pub token: Option<Token>,
    /// How long you keep your place in line after `wait_ms` has run out, so that you can ask again.
    /// It needs `token`. Default 0.
    #[schema(maximum = 10000)]
    pub keep_place_ms: Option<u64>,
    /// A label that others see. Up to 256 bytes.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub owner: Option<Owner>,
    /// `exclusive` (the default) or `shared`. Shared leases coexist with each other.
    #[schema(value_type = Option<String>)]
    pub mode: Option<Mode>,
    /// Makes the lease shared, and admits it only while there are fewer holders than this.
    #[schema(minimum = 1, maximum = 2147483647)]
    pub limit: Option<u64>,
    /// Names one occasion of a job, such as `2026-12-25`. After that occasion is released as done,
    /// every acquire of it is refused. Only an exclusive lease can have one.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub once: Option<OnceId>,
    /// How long the lease stays on record after it ends, up to 400 days. With `once`, it is also
    /// how long the occasion stays done, and the default is 24 hours. Without `once`, the default
    /// is not to record the lease.
    #[schema(minimum = 1)]
    pub remember_ms: Option<u64>,
    /// If the lease is released as done, the lock stays taken until this long after the grant. It
    /// is for exclusive leases, and at most the server's `--max-ttl`.
    pub min_hold_ms: Option<u64>,
    /// Up to 256 bytes that others see, such as progress or a result. It replaces an earlier note.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
    /// With `once`: refuse the occasion if it has been granted this many times already. With 1, it
    /// never starts twice.
    #[schema(minimum = 1, maximum = 1000)]
    pub attempts: Option<u64>,
    /// With `once`: if this is false, an occasion whose last run failed is refused, unless that run
    /// was `interrupted`. Default true.
    pub retry_failed: Option<bool>,
    /// With `once`: if the occasion's last run ended without being done, wait this long before
    /// granting it again.
    pub retry_delay_ms: Option<u64>,
    /// With `once`: the job is overdue if its next run has not started this long from now. Up to
    /// 400 days.
    pub due_ms: Option<u64>,
    /// Lets this one grant through a pause, as for a hotfix. It needs the role `admin`. The lease goes
    /// on record, for 30 days unless `remember_ms` or `once` says otherwise.
    pub override_pause: Option<bool>,
}

impl AcquireRequest {
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<Self, Problem> {
        fields.expect(&[
            "ttl_ms",
            "wait_ms",
            "token",
            "keep_place_ms",
            "owner",
            "mode",
            "limit",
            "once",
            "remember_ms",
            "min_hold_ms",
            "note",
            "attempts",
            "retry_failed",
            "retry_delay_ms",
            "due_ms",
            "override_pause",
        ])?;
        Self::among(fields, max_ttl_ms)
    }

    pub(super) fn among(fields: &Fields, max_ttl_ms: u64) -> Result<Self, Problem> {
        Ok(Self {
            ttl_ms: fields.length("ttl_ms", MIN_TTL_MS, max_ttl_ms)?,
            wait_ms: fields.whole("wait_ms", 0..=MAX_WAIT_MS)?,
            token: fields.text("token")?,
            keep_place_ms: fields.whole("keep_place_ms", 0..=MAX_KEEP_PLACE_MS)?,
            owner: fields.text("owner")?,
            mode: fields.text("mode")?,
            limit: fields.whole("limit", 1..=MAX_LIMIT)?,
            once: fields.text("once")?,
            remember_ms: fields.whole("remember_ms", 1..=MAX_REMEMBER_MS)?,
            min_hold_ms: fields.length("min_hold_ms", 0, max_ttl_ms)?,
            note: fields.text("note")?,
            attempts: fields.whole("attempts", 1..=MAX_ATTEMPTS)?,
            retry_failed: fields.flag("retry_failed")?,
            retry_delay_ms: fields.whole("retry_delay_ms", 0..=MAX_REMEMBER_MS)?,
            due_ms: fields.whole("due_ms", 0..=MAX_REMEMBER_MS)?,
            override_pause: fields.flag("override_pause")?,
        })
    }

    /// Applies the defaults, and refuses fields that do not go together.
    pub fn settle(self, name: Name, max_ttl_ms: u64) -> Result<Acquire, Problem> {
        let shared = self.mode == Some(Mode::Shared) || self.limit.is_some();
        let (min_hold_ms, keep_place_ms) =
            (self.min_hold_ms.unwrap_or(0), self.keep_place_ms.unwrap_or(0));
        let exclusive_only = "is for exclusive leases: leave out `mode` and `limit`";
        let clashes = [
            (
                shared && self.mode == Some(Mode::Exclusive),
                "limit",
                "makes a lease shared: leave out `mode`",
            ),
            (shared && self.once.is_some(), "once", exclusive_only),
            (shared && min_hold_ms > 0, "min_hold_ms", exclusive_only),
            (self.attempts.is_some() && self.once.is_none(), "attempts", "needs `once`"),
            (
                self.retry_delay_ms.is_some() && self.once.is_none(),
                "retry_delay_ms",
                "needs `once`",
            ),
            (self.retry_failed.is_some() && self.once.is_none(), "retry_failed", "needs `once`"),
            (self.due_ms.is_some() && self.once.is_none(), "due_ms", "needs `once`"),
            (keep_place_ms > 0 && self.token.is_none(), "keep_place_ms", "needs your own `token`"),
        ];
        if let Some((_, field, rule)) = clashes.into_iter().find(|clash| clash.0) {
            return Err(Problem::invalid(field, rule));
        }

        let overrides_pause = self.override_pause == Some(true);
        let history_ms = self.remember_ms.or(overrides_pause.then_some(OVERRIDE_REMEMBER_MS));
        let history_ms = history_ms.filter(|_| self.once.is_none());
        let remember_ms = self.remember_ms.unwrap_or(DEFAULT_REMEMBER_MS);
        let Self { attempts, retry_delay_ms, due_ms, .. } = self;
        let retry_failed = self.retry_failed.unwrap_or(true);
        let once = self.once.map(|id| Once {
            id,
            remember_ms,
            attempts,
            retry_failed,
            retry_delay_ms,
            due_ms,
        });
        let kind = match shared {
            true => Kind::Shared { limit: self.limit },
            false => Kind::Exclusive { once, min_hold_ms },
        };
        let caller_knows_token = self.token.is_some();
        let token = self.token.unwrap_or_else(Token::random);
        let ttl_ms = self.ttl_ms.unwrap_or(DEFAULT_TTL_MS.min(max_ttl_ms));
        let Self { owner, note, .. } = self;
        let claim = Claim {
            name,
            token,
            ttl_ms,
            owner,
            kind,
            note,
            key: None,
            history_ms,
            first_ttl_ms: None,
            overrides_pause,
        };
        Ok(Acquire { claim, wait_ms: self.wait_ms.unwrap_or(0), keep_place_ms, caller_knows_token })
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5"})))]
pub struct RenewRequest {
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    /// The lease ends this long from now, or when it would have anyway if that is later. Default:
    /// the length asked for at acquire.
    #[schema(minimum = 100)]
    pub ttl_ms: Option<u64>,
    /// Up to 256 bytes that others see, such as progress or a result. It replaces an earlier note.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
    /// For a lease with a once ID: the job does not become overdue for at least this long.
    pub due_ms: Option<u64>,
    /// A step of the work has failed, so a release that states no outcome counts as `failed`.
    pub failed: Option<bool>,
}

impl RenewRequest {
    pub fn read(fields: &Fields, max_ttl_ms: u64) -> Result<Renewal, Problem> {
        fields.expect(&["token", "ttl_ms", "note", "due_ms", "failed"])?;
        Ok(Renewal {
            ttl_ms: fields.length("ttl_ms", MIN_TTL_MS, max_ttl_ms)?,
            token: required_token(fields)?,
            note: fields.text("note")?,
            due_ms: fields.whole("due_ms", 0..=MAX_REMEMBER_MS)?,
            failed: fields.flag("failed")? == Some(true),
        })
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"token": "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5", "outcome": "done"})))]
pub struct ReleaseRequest {
    #[schema(value_type = String, min_length = 16, max_length = 128)]
    pub token: Token,
    #[schema(schema_with = outcome_schema)]
    pub outcome: Option<Outcome>,
    /// Up to 256 bytes that others see, such as progress or a result. It replaces an earlier note.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub note: Option<Note>,
    /// The end of what the run printed, up to 8 KiB. It is kept only for a lease that is on record.
    #[schema(max_length = 8192)]
    pub output: Option<String>,
    /// With the outcome `failed`: says that the run was stopped from outside. The occasion can then
    /// be taken over even if `retry_failed` is false.
    pub interrupted: Option<bool>,
}

/// Replies have open schemas, but a request may have only these.
pub(super) fn outcome_schema() -> ObjectBuilder {
    let outcomes = [Outcome::Done, Outcome::Failed].map(Outcome::as_str);
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(outcomes)).description(Some(
        "`done` or `failed`. Default `done`, but a lease with a once ID must state it.",
    ))
}

impl ReleaseRequest {
    pub fn read(fields: &Fields) -> Result<Release, Problem> {
        fields.expect(&["token", "outcome", "note", "output", "interrupted"])?;
        let output = fields.maybe_empty("output")?.map(String::from);
        if output.as_ref().is_some_and(|output| output.len() > MAX_OUTPUT_BYTES) {
            return Err(Problem::invalid("output", "must be at most 8 KiB: send its end"));
        }
        let (outcome, note) = (fields.text("outcome")?, fields.text("note")?);
        let interrupted = fields.flag("interrupted")? == Some(true);
        if interrupted && outcome != Some(Outcome::Failed) {
            return Err(Problem::invalid("interrupted", "needs the outcome `failed`"));
        }
        Ok(Release { token: required_token(fields)?, outcome, note, output, interrupted })
    }
}

pub(super) fn required_token(fields: &Fields) -> Result<Token, Problem> {
    let missing = || Problem::invalid("token", "is required: send the one from acquire");
    fields.text("token")?.ok_or_else(missing)
}

/// Every field is optional.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({"force": false})))]
pub struct RevokeRequest {
    /// Revokes only the holder with this fence.
    #[schema(minimum = 1)]
    pub fence: Option<u64>,
    /// Frees the lock now, though its holder may still be working. Default false.
    pub force: Option<bool>,
}

impl RevokeRequest {
    pub fn read(fields: &Fields) -> Result<Self, Problem> {
        fields.expect(&["fence", "force"])?;
        Ok(Self { fence: fields.whole("fence", 1..=MAX_FENCE)?, force: fields.flag("force")? })
    }
}
