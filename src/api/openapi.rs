//! The OpenAPI document, and the explorer that shows it.

use std::sync::Arc;

use axum::{
    Router,
    http::{Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use serde_json::{Value, json};
use utoipa::{
    Modify, OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

use super::{App, problems};
use crate::wire::{Code, Problem};

#[derive(OpenApi)]
#[openapi(
    servers((url = "/")),
    security(("bearer" = [])),
    modifiers(&Bearer),
    components(schemas(Problem)),
    tags(
        (name = "locks", description = "Take, renew, release and see locks."),
        (name = "jobs", description = "See, trigger, cancel and pause the runs of locks with once IDs."),
        (name = "pauses", description = "Refuse new grants of every name under a prefix."),
        (name = "server", description = "Probes, which need no key, and the servers themselves."),
    ),
)]
struct Frame;

struct Bearer;

impl Modify for Bearer {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("bearer", scheme);
    }
}

const ABOUT: &str = "A lock service. A **lock** is a name. A **lease** is one holder's grant of it, for a \
    time. The **token** is the secret that proves a lease is yours. The **fence** is a public number \
    that grows with every grant.\n\nReplies may gain fields and codes. Every error is a `Problem` \
    with a stable `code`.";

/// The errors that any lock route can give; the last two need a body.
const COMMON_ERRORS: [(Code, &str); 10] = [
    (
        Code::INVALID_REQUEST,
        "`invalid_request`: `detail` names the field and what it accepts. Nothing has changed.",
    ),
    (
        Code::UNAUTHENTICATED,
        "`unauthenticated`: the API key is missing, unknown or expired, or the identity token is refused.",
    ),
    (
        Code::FORBIDDEN,
        "`forbidden`: the key lacks the role or the prefix, or another site's page sent this.",
    ),
    (Code::NOT_FOUND, "`not_found`: the name is empty, or has a `/` that is not percent-encoded."),
    (
        Code::OVERLOADED,
        "`overloaded`: a limit on waiters, connections, one lock's holders or what servers remember is reached.",
    ),
    (Code::HEADERS_TOO_LARGE, "`headers_too_large`: the URL and headers are over 16 KiB."),
    (Code::INTERNAL, "`internal`: a bug in the server. Treat it as `unavailable`."),
    (
        Code::UNAVAILABLE,
        "`unavailable`: the store failed, or the server is stopping. A change may have taken effect, so \
         retry with the same token. `recovering`: Redis may have lost data. Until the servers have \
         restored it, no lock is granted or said to be free.",
    ),
    (Code::TOO_SLOW, "`too_slow`: the body took over 10 seconds to arrive."),
    (
        Code::TOO_LARGE,
        "`too_large`: the body is over 16 KiB, or 64 KiB for a release, a batch, renewals or attendance.",
    ),
];

pub(super) fn document(routes: OpenApiRouter<&'static App>) -> String {
    let document = OpenApiRouter::with_openapi(Frame::openapi()).merge(routes).into_openapi();
    let mut document = json!(document);
    document["info"] =
        json!({"title": "Leasehold", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT});
    for (path, methods) in entries(&mut document["paths"]) {
        for (method, operation) in entries(methods) {
            let count = match (path.starts_with("/v1/"), method == "post") {
                (false, _) => 0,
                (true, has_body) => COMMON_ERRORS.len() - if has_body { 0 } else { 2 },
            };
            describe_errors(&mut operation["responses"], &COMMON_ERRORS[..count]);
            if let Some(schema) =
                operation.pointer_mut("/requestBody/content/application~1json/schema")
            {
                drop_null_choice(schema);
            }
        }
    }
    for (_, schema) in entries(&mut document["components"]["schemas"]) {
        for (_, property) in schema.get_mut("properties").into_iter().flat_map(entries) {
            if property.get("oneOf").is_some() {
                // Generators understand a nullable reference only in this form.
                *property = json!({"anyOf": property["oneOf"].take()});
            }
        }
    }
    format!("{document:#}\n")
}

fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn describe_errors(responses: &mut Value, common: &[(Code, &str)]) {
    for (code, description) in common {
        let response = &mut responses[code.status.to_string()];
        if response.is_null() {
            *response = json!({"description": description});
        }
    }
    for (status, response) in entries(responses) {
        let Some(code) = Code::ALL.iter().find(|code| code.status.to_string() == *status) else {
            continue;
        };
        response["content"] = json!({"application/problem+json": {
            "schema": {"$ref": "#/components/schemas/Problem"},
            "example": example_of(*code),
        }});
        if matches!(code.status, 429 | 503) {
            let header = json!({"description": "Seconds to wait.", "schema": {"type": "integer"}});
            response["headers"] = json!({"Retry-After": header});
        }
    }
}

fn example_of(code: Code) -> Problem {
    match code {
        Code::INVALID_REQUEST => {
            Problem::invalid("ttl_ms", "must be a whole number from 100 to 86400000")
        }
        Code::HELD => crate::domain::Refusal::Held {
            holders: vec![],
            waiting: 2,
            retry_after_ms: 100,
            delayed: false,
        }
        .into(),
        Code::LEASE_LOST => Problem::lease_lost(),
        _ => Problem::new(code, "The cause and the cure."),
    }
}

/// An optional body comes out as a choice of null or a reference, which trips SDK generators.
fn drop_null_choice(schema: &mut Value) {
    let mut choices = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    if let Some(reference) = choices.find(|choice| choice.get("$ref").is_some()) {
        *schema = reference.clone();
    }
}

/// Addresses are relative, so that the explorer also works behind a proxy's path prefix.
pub(super) fn router(document: fn() -> &'static str) -> Router<&'static App> {
    Router::new()
        .route(
            "/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, "application/json")], document())),
        )
        .route("/docs", get(async || Redirect::to("docs/")))
        .route("/docs/", get(explorer))
        .route("/docs/{file}", get(explorer))
}

async fn explorer(uri: Uri) -> Response {
    const POLICY: &str = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";
    let config =
        utoipa_swagger_ui::Config::from("../openapi.json").validator_url("none").use_base_layout();
    let file = utoipa_swagger_ui::serve(uri.path().trim_start_matches("/docs/"), Arc::new(config))
        .ok()
        .flatten();
    match file {
        Some(file) => {
            let headers = [
                (header::CONTENT_TYPE, file.content_type),
                (header::CONTENT_SECURITY_POLICY, POLICY.into()),
            ];
            (headers, file.bytes).into_response()
        }
        None => problems::not_found(uri.clone()).await.into_response(),
    }
}
