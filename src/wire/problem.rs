//! Errors as RFC 9457 problems.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DoneMark, Holder, Pause, Run};
use crate::domain::{MAX_HOLDERS, Name, NotReleased, Refusal};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Code {
    pub name: &'static str,
    pub status: u16,
    title: &'static str,
}

macro_rules! codes {
    ($($code:ident = $status:literal $name:literal $title:literal;)*) => {
        impl Code {
            $(pub const $code: Self = Self { name: $name, status: $status, title: $title };)*
            pub const ALL: &[Self] = &[$(Self::$code),*];
        }
    };
}

codes! {
    INVALID_REQUEST = 400 "invalid_request" "Bad Request";
    UNAUTHENTICATED = 401 "unauthenticated" "Unauthorized";
    FORBIDDEN = 403 "forbidden" "Forbidden";
    NOT_FOUND = 404 "not_found" "Not Found";
    METHOD_NOT_ALLOWED = 405 "method_not_allowed" "Method Not Allowed";
    TOO_SLOW = 408 "too_slow" "Request Timeout";
    HELD = 409 "held" "Conflict";
    ALREADY_DONE = 409 "already_done" "Conflict";
    ATTEMPTS_SPENT = 409 "attempts_spent" "Conflict";
    PAUSED = 409 "paused" "Conflict";
    NO_HOSTS = 409 "no_hosts" "Conflict";
    NOT_DELIVERED = 409 "not_delivered" "Conflict";
    LEASE_LOST = 410 "lease_lost" "Gone";
    TOO_LARGE = 413 "too_large" "Content Too Large";
    OVERLOADED = 429 "overloaded" "Too Many Requests";
    HEADERS_TOO_LARGE = 431 "headers_too_large" "Request Header Fields Too Large";
    INTERNAL = 500 "internal" "Internal Server Error";
    UNAVAILABLE = 503 "unavailable" "Service Unavailable";
    RECOVERING = 503 "recovering" "Service Unavailable";
}

/// The values of a problem's `reason`.
pub struct Reason(&'static str);

impl Reason {
    pub const RETRY_DELAY: Self = Self("retry_delay");
    /// It is no outage, so clients move on in silence.
    pub const STOPPING: Self = Self("stopping");
    /// A key has expired or a token is refused, and `detail` says more than that it is unknown.
    pub const REJECTED: Self = Self("rejected");
}

/// The body of every error. Branch on `code`, or on `status` if you do not know the code.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The HTTP status's phrase.
    pub title: String,
    #[schema(value_type = i32)]
    pub status: u16,
    /// A stable name for the error, such as `held`, `already_done` or `lease_lost`. New codes may
    /// be added.
    pub code: String,
    /// What went wrong and what to do, for people to read.
    pub detail: String,
    /// Says more about some codes. `held` has `retry_delay` if only that delay is in the way.
    /// `unavailable` has `stopping` if this server is shutting down. `unauthenticated` has
    /// `rejected` for an API key that has expired, or an identity token that is refused. New
    /// reasons may be added.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub reason: Option<String>,
    /// With `held`: the first hundred holders. It is empty if the lock is free but others are in
    /// line.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub holders: Option<Vec<Holder>>,
    /// With `held`: the number of places in line.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub waiting: Option<u64>,
    /// With `held`: the time until the lease that is in the way ends. With `recovering`: the time
    /// until grants are expected to resume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub retry_after_ms: Option<u64>,
    /// With `recovering`: how many servers have yet to restore what they know.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub awaited: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub done: Option<DoneMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub pause: Option<Pause>,
    /// In a request for several locks: the one that caused this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub name: Option<String>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self {
            title: code.title.into(),
            status: code.status,
            code: code.name.into(),
            detail: detail.into(),
            reason: None,
            holders: None,
            waiting: None,
            retry_after_ms: None,
            awaited: None,
            done: None,
            last_run: None,
            pause: None,
            name: None,
        }
    }

    /// `rule` completes a sentence that starts with the field's name.
    pub fn invalid(field: &str, rule: impl Display) -> Self {
        Self::new(Code::INVALID_REQUEST, format!("`{field}` {rule}."))
    }

    pub fn recovering(pause: &crate::domain::Pause, detail: String) -> Self {
        let (retry_after_ms, awaited) = (pause.left.as_millis() as u64, pause.missing.len() as u64);
        Self {
            retry_after_ms: Some(retry_after_ms),
            awaited: Some(awaited),
            ..Self::new(Code::RECOVERING, detail)
        }
    }

    pub fn lease_lost() -> Self {
        let detail = "This token holds nothing: its lease expired, was released or revoked, or the \
                      token is wrong. Stop the work, and acquire again with a new token.";
        Self::new(Code::LEASE_LOST, detail)
    }

    pub fn about(self, name: &Name) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    /// None for a code from a newer server.
    pub fn known_code(&self) -> Option<Code> {
        Code::ALL.iter().copied().find(|code| code.name == self.code)
    }

    pub fn because(self, reason: Reason) -> Self {
        Self { reason: Some(reason.0.into()), ..self }
    }

    pub fn is_because(&self, reason: Reason) -> bool {
        self.reason.as_deref() == Some(reason.0)
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.name
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Held { holders, waiting, retry_after_ms, delayed } => {
                let cause = match (holders.is_empty(), delayed) {
                    (false, _) => "The lock is taken",
                    (true, true) => "The last run failed less than `retry_delay_ms` ago",
                    (true, false) => "Others are in line",
                };
                let detail = format!("{cause}. Try again later, or wait in line with `wait_ms`.");
                Self {
                    reason: (holders.is_empty() && delayed).then(|| Reason::RETRY_DELAY.0.into()),
                    holders: Some(holders.into_iter().map(Holder::from).collect()),
                    waiting: Some(waiting),
                    retry_after_ms: Some(retry_after_ms),
                    ..Self::new(Code::HELD, detail)
                }
            }
            Refusal::AlreadyDone(done) => Self {
                done: Some(done.into()),
                ..Self::new(Code::ALREADY_DONE, "This once ID is done. There is nothing to run.")
            },
            Refusal::AttemptsSpent(run) => {
                let detail = "This once ID has used up its attempts. To run it again, have an admin forget it.";
                Self { last_run: Some(run.into()), ..Self::new(Code::ATTEMPTS_SPENT, detail) }
            }
            Refusal::JobPaused(pause) => {
                let pause = Pause::from(pause);
                let detail = format!("This lock {}. Try again after that.", pause.describe());
                Self { pause: Some(pause), ..Self::new(Code::PAUSED, detail) }
            }
            Refusal::Recovering(pause) => Self::recovering(
                &pause,
                format!("{}. {pause}. Try again, or wait with `wait_ms`.", pause.cause()),
            ),
            Refusal::TooManyHolders => Self::new(
                Code::OVERLOADED,
                format!(
                    "The lock has {MAX_HOLDERS} holders, which is the most that one lock can \
                     have. Try again when some have left."
                ),
            ),
            Refusal::Lost => Self::lease_lost(),
            Refusal::SharedToken => Self::invalid(
                "token",
                "already holds this lock with another `owner`, `mode`, `limit` or `once`, so two \
                 callers share it. Use a fresh random token for each acquisition",
            ),
        }
    }
}

impl From<NotReleased> for Problem {
    fn from(why: NotReleased) -> Self {
        match why {
            NotReleased::Lost => Self::new(
                Code::LEASE_LOST,
                "This token holds nothing now: its lease expired or was already released, or the \
                 token is wrong. That is to be expected if the release was sent twice.",
            ),
            NotReleased::OutcomeNeeded => Self::invalid(
                "outcome",
                "must be `done` or `failed`, because this lease has a once ID. It is still held",
            ),
        }
    }
}
