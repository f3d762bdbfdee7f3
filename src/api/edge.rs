//! What surrounds every request: its ID, the browser checks, the log line and the count.

use std::{convert::Infallible, net::IpAddr, time::Instant};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, Method, header},
    response::{IntoResponse, Response},
};
use tower::{Service, ServiceBuilder};
use tower_http::{
    catch_panic::CatchPanicLayer,
    csrf::CsrfLayer,
    request_id::{MakeRequestId, PropagateRequestIdLayer, RequestId, SetRequestIdLayer},
};

use super::{
    App, console,
    problems::{self, Failure},
    routes::{self, Operation},
};
use crate::{
    domain::random_hex,
    metrics::Answered,
    wire::{Code, Problem},
};

const MAX_HEADER_BYTES: usize = 16 * 1024;

/// The address that a request came from, for the log.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

#[derive(Clone)]
struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &axum::http::Request<B>) -> Option<RequestId> {
        HeaderValue::try_from(random_hex::<8>()).ok().map(RequestId::new)
    }
}

/// Whatever answers a connection's requests. It is always ready, so it is called without a poll.
pub trait Answerer:
    Service<Request, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> Answerer for S where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// The layers go around the router, because those inside it are boxed again for each request.
pub fn answerer(app: &'static App) -> impl Answerer {
    for Operation(operation) in routes::operations() {
        // A series must exist before its first event for a rate to show that event.
        for outcome in ["ok", Code::UNAVAILABLE.name, Code::OVERLOADED.name, Code::LEASE_LOST.name]
        {
            let _ = app.metrics.requests.get_or_create(&Answered { operation, outcome });
        }
    }
    let cross_site = |_| {
        let detail = "Another site's page sent this change. Use the console, or a client that is not a browser.";
        Problem::new(Code::FORBIDDEN, detail).into_response()
    };
    let panicked = |_| {
        let detail = "The server hit a bug, which its log names. Retry with the same token.";
        Problem::new(Code::INTERNAL, detail).into_response()
    };
    let router = Router::from(routes::documented())
        .merge(routes::undocumented())
        .merge(console::router())
        .fallback(problems::not_found)
        .method_not_allowed_fallback(problems::method_not_allowed)
        .with_state(app);
    let guarded = ServiceBuilder::new()
        .map_response(IntoResponse::into_response)
        .layer(CatchPanicLayer::custom(panicked))
        .layer(CsrfLayer::new().with_rejection_response(cross_site))
        .service(router);
    ServiceBuilder::new()
        .layer(SetRequestIdLayer::x_request_id(RandomId))
        .layer(PropagateRequestIdLayer::x_request_id())
        .service_fn(move |request| observe(app, request, guarded.clone()))
}

async fn observe(
    app: &App,
    request: Request,
    mut inner: impl Answerer,
) -> Result<Response, Infallible> {
    // The path is copied, because a waiter that kept the URI would keep a whole read buffer.
    let (started, method, path) =
        (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    let id = request.extensions().get::<RequestId>().cloned();
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0);
    let forwarded_for = request.headers().get("x-forwarded-for");
    let forwarded_for = forwarded_for
        .map(|sent| String::from_utf8_lossy(&sent.as_bytes()[..sent.len().min(100)]).into_owned());
    let mut response = match screen(app, &request) {
        Ok(()) => inner.call(request).await?,
        Err(problem) => problem.into_response(),
    };
    if matches!(method, Method::GET | Method::HEAD) {
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }

    let failure = response.extensions().get::<Failure>();
    let outcome = failure.map_or("ok", |failure| failure.code.name);
    if let Some(&Operation(operation)) = response.extensions().get() {
        app.metrics.count(operation, outcome);
    }
    // The query string is left out, because a token may have been put there by mistake.
    macro_rules! log {
        ($level:ident, $left_out:expr) => {
            tracing::$level!(
                request_id = id.as_ref().and_then(|id| id.header_value().to_str().ok()),
                peer = peer.map(tracing::field::display),
                forwarded_for,
                method = method.as_str(),
                path,
                status = response.status().as_u16(),
                outcome,
                detail = failure.map(|failure| failure.detail.as_str()),
                took_ms = started.elapsed().as_millis() as u64,
                like_it_left_out = $left_out,
                "answered"
            )
        };
    }
    // `leasehold health` and the console ask these over and over, with whatever key they have.
    let is_a_probe = matches!(&*path, "/v1/servers" | "/readyz");
    match failure.filter(|_| !is_a_probe).and_then(|failure| app.request_log.admit(failure.code)) {
        Some(left_out) => log!(info, (left_out > 0).then_some(left_out)),
        None => log!(debug, None::<u64>),
    }
    Ok(response)
}

fn screen(app: &App, request: &Request) -> Result<(), Problem> {
    let (uri, headers) = (request.uri(), request.headers());
    let bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if bytes + uri.path().len() + uri.query().map_or(0, str::len) > MAX_HEADER_BYTES {
        let detail = "The URL and headers must be at most 16 KiB together.";
        return Err(Problem::new(Code::HEADERS_TOO_LARGE, detail));
    }
    // Probes come under any name, and show no locks.
    match uri.path() {
        "/healthz" | "/readyz" | "/metrics" => Ok(()),
        _ => app.access.check_host(headers),
    }
}
