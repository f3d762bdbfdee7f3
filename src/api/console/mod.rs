//! The console: static files that call the same API as any client. Every view has the same page,
//! whose script picks the view by the address.

use axum::{Router, http::header, routing::get};

use super::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const VIEWS: [&str; 7] = ["/", "/runs", "/jobs", "/job", "/locks", "/freezes", "/servers"];

macro_rules! scripts {
    ($($file:literal)*) => {
        [$((concat!("/console/", $file, ".js"), include_str!(concat!($file, ".js")))),*]
    };
}

pub(super) fn router() -> Router<&'static App> {
    let scripts = scripts![
        "app" "api" "dom" "time" "parts" "dialog" "timeline" "actions"
        "views/overview" "views/runs" "views/jobs" "views/name" "views/locks" "views/freezes"
        "views/servers"
    ];
    let scripts = scripts.map(|(path, text)| (path, "text/javascript; charset=utf-8", text));
    let pages = VIEWS.map(|path| (path, "text/html; charset=utf-8", include_str!("page.html")));
    let style = ("/console/style.css", "text/css; charset=utf-8", include_str!("style.css"));
    let files = pages.into_iter().chain(scripts).chain([style]);
    files.fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
        ];
        router.route(path, get(async move || (headers, text)))
    })
}
