//! Turns failures into responses, the router's own included.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

use crate::{
    service::{ServiceError, StoreError},
    wire::{Code, Problem},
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
            let seconds = self.retry_after_ms.unwrap_or(1).div_ceil(1000);
            headers.insert(header::RETRY_AFTER, seconds.into());
        } else if code == Code::UNAUTHENTICATED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(Failure { code, detail: self.detail });
        response
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let detail = format!(
            "The store is unavailable: {error}. A change may have taken effect: retry with the same token."
        );
        Self::new(Code::UNAVAILABLE, detail)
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
            ServiceError::Stopping => Self::new(Code::UNAVAILABLE, detail),
        }
    }
}

pub const EMPTY_NAME: &str = "The lock's name is empty, perhaps from an unset variable.";

pub async fn not_found(uri: Uri) -> Problem {
    let rest = uri.path().strip_prefix("/v1/locks/");
    let hint = match rest.map(|rest| rest.split('/').collect::<Vec<_>>()).as_deref() {
        None => "Routes start with /v1/locks, and /docs lists them.",
        Some([""]) => "The lock's name is empty. To list locks, leave out the last `/`.",
        Some(["", ..]) => EMPTY_NAME,
        Some([_, "once"] | [_, "once", ""]) => {
            "The once ID is empty, perhaps from an unset variable."
        }
        Some([.., ""]) => "Leave out the `/` at the end.",
        Some([_, _]) => {
            "After the name comes acquire, renew, release, revoke or once/{id}. Write a `/` in a name as %2F."
        }
        Some(_) => "Write a `/` in a name or a once ID as %2F.",
    };
    Problem::new(Code::NOT_FOUND, format!("There is no such route. {hint}"))
}

pub async fn method_not_allowed(method: Method, uri: Uri) -> Problem {
    let rest = uri.path().strip_prefix("/v1/locks/");
    let hint = match rest.map(|rest| rest.split('/').count()) {
        Some(1) => {
            "Use GET for the status, or POST to /acquire, /renew or /release after the name. Write \
             a `?` or `#` in a name as %3F or %23."
        }
        Some(2) => "Use POST: with curl, add -X POST.",
        Some(_) => "Use GET or DELETE.",
        None => "Use GET.",
    };
    Problem::new(Code::METHOD_NOT_ALLOWED, format!("This route does not take {method}. {hint}"))
}
