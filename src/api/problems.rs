//! Turns failures into responses, the router's own included.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

use crate::{
    store::StoreError,
    waiting::ServiceError,
    wire::{Code, Problem, Reason},
};

/// Left on a response for the log and the metrics.
#[derive(Clone)]
pub struct Failure {
    pub code: Code,
    pub detail: String,
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let code = self.known_code().unwrap_or(Code::INTERNAL);
        let status = StatusCode::from_u16(code.status).expect("codes have valid statuses");
        let mut response = (status, Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if matches!(code.status, 429 | 503) {
            let seconds = self.retry_after_ms.unwrap_or(1).div_ceil(1000).max(1);
            headers.insert(header::RETRY_AFTER, seconds.into());
        } else if code == Code::UNAUTHENTICATED {
            headers.insert(
                header::WWW_AUTHENTICATE,
                HeaderValue::from_static("Bearer realm=\"leasehold\""),
            );
        }
        response.extensions_mut().insert(Failure { code, detail: self.detail });
        response
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Overloaded => {
                Self::new(Code::OVERLOADED, format!("Refused: {error}. Try again shortly."))
            }
            StoreError::NoRoom(_) => Self::new(Code::OVERLOADED, format!("Refused: {error}.")),
            StoreError::Recovering(ref pause) => {
                let detail = format!(
                    "{error}. Until then this request has no sure answer. Try again, with the same token if there is one."
                );
                Self::recovering(pause, detail)
            }
            _ => {
                let cure = "Try again. If the request has a token, send the same one, because it may have taken effect.";
                Self::new(Code::UNAVAILABLE, format!("The store is unavailable: {error}. {cure}"))
            }
        }
    }
}

impl Problem {
    /// A holder is told to retry soon, however long the pause may last: its lease may be back at
    /// any moment.
    pub(super) fn for_a_holder(error: impl Into<Self>) -> Self {
        match error.into() {
            paused if paused.is(Code::RECOVERING) => Self::new(Code::UNAVAILABLE, paused.detail),
            other => other,
        }
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let detail = format!(
            "Cannot wait: {error}. Retry with the same token, on another server if there is one."
        );
        match error {
            ServiceError::Store(error) => error.into(),
            ServiceError::Full(_) => Self::new(Code::OVERLOADED, detail),
            ServiceError::Stopping => {
                Self::new(Code::UNAVAILABLE, detail).because(Reason::STOPPING)
            }
        }
    }
}

pub const EMPTY_NAME: &str = "The lock's name is empty, perhaps from an unset variable.";

/// What follows `/v1/locks/` or `/v1/jobs/`, and whether it is the latter.
fn segments(uri: &Uri) -> Option<(Vec<&str>, bool)> {
    let of_job = uri.path().strip_prefix("/v1/jobs/");
    let rest = of_job.or(uri.path().strip_prefix("/v1/locks/"))?;
    Some((rest.split('/').collect(), of_job.is_some()))
}

pub async fn not_found(uri: Uri) -> Problem {
    let found = segments(&uri);
    let hint = match found.as_ref().map(|(segments, of_job)| (&segments[..], *of_job)) {
        None => "Routes start with /v1/locks, /v1/jobs and a few more, and /docs lists them.",
        Some(([""], _)) => "The lock's name is empty. To list, leave out the last `/`.",
        Some((["", ..], _)) => EMPTY_NAME,
        Some(([_, "once"] | [_, "once", ""], _)) => {
            "The once ID is empty, perhaps from an unset variable."
        }
        Some(([.., ""], _)) => "Leave out the `/` at the end.",
        Some(([_, _], true)) => {
            "After a job's name comes trigger, cancel, pause, resume or output, and its runs are at /v1/locks/{name}/runs. Write a `/` in a name as %2F."
        }
        Some(([_, _], false)) => {
            "After the name comes acquire, renew, release, revoke, runs or once/{id}. Write a `/` in a name as %2F."
        }
        Some(_) => "Write a `/` in a name or a once ID as %2F.",
    };
    Problem::new(Code::NOT_FOUND, format!("There is no such route. {hint}"))
}

pub async fn method_not_allowed(method: Method, uri: Uri) -> Problem {
    let (post, found) = ("Use POST: with curl, add -X POST.", segments(&uri));
    let hint = match found.as_ref().map(|(segments, of_job)| (&segments[..], *of_job)) {
        Some(([_], true)) => "Use GET to see the job, or DELETE to retire it.",
        Some(([_], false)) => {
            "Use GET for the status, or POST to /acquire, /renew or /release after the name. Write \
             a `?` or `#` in a name as %3F or %23."
        }
        Some(([_, "runs" | "output"], _)) => "Use GET.",
        Some(([_, _], _)) => post,
        Some(_) => "Use GET or DELETE.",
        None if uri.path() == "/v1/pauses" => "Use GET, POST or DELETE.",
        None if method == Method::GET => post,
        None => "Use GET.",
    };
    Problem::new(Code::METHOD_NOT_ALLOWED, format!("This route does not take {method}. {hint}"))
}
