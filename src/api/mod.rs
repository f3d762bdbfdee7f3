//! The HTTP server.

mod auth;
mod connection;
mod console;
mod edge;
mod extract;
mod listener;
mod notify;
mod openapi;
mod outbound;
mod problems;
mod request_log;
mod routes;
mod tls;
mod watched;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::Instant,
};

use self::listener::Listener;
pub use self::{
    auth::{Access, KeyEntry, Keyring, Prefix, Role},
    notify::{Format as NotifyFormat, Notifier, NotifyOptions},
    routes::document_text,
    tls::Tls,
};
use crate::{
    metrics::Metrics,
    store::{Store, StoreError, StoreOptions, backend::Backend},
    tasks::{Task, Tasks},
    waiting::{Registry, Service},
};

/// Once the server stops listening: until when requests in flight may finish, and until when it
/// tries to hand over to Redis.
const DRAIN_WITHIN: Duration = Duration::from_secs(6);
const LEAVE_WITHIN: Duration = Duration::from_secs(7);

const LOOK_AT_FILES_EVERY: Duration = Duration::from_secs(1);

pub struct ServerOptions {
    pub listen: SocketAddr,
    pub store: StoreOptions,
    /// Called once this server has served from the store.
    pub on_first_use: Box<dyn FnOnce() + Send>,
    pub max_waiters: usize,
    pub access: Access,
    pub tls: Option<Tls>,
    pub notifier: Option<Notifier>,
    pub max_ttl_ms: u64,
    pub log_leases: bool,
    pub max_connections: usize,
    /// How long the server goes on serving after it stops being ready.
    pub stop_delay: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {0}: {1}. Choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("stopping, because {0}")]
    TaskDied(String),
}

struct App {
    store: Arc<Store>,
    waiting: Arc<Service>,
    access: Access,
    tls: Option<Tls>,
    notifier: Option<Notifier>,
    metrics: Metrics,
    max_ttl_ms: u64,
    log_leases: bool,
    large_messages: connection::Budget,
    request_log: request_log::RequestLog,
}

/// Serves until SIGTERM or SIGINT, or until a background task dies.
pub async fn serve(backend: Arc<dyn Backend>, options: ServerOptions) -> Result<(), ServeError> {
    let ServerOptions { listen, access, tls, notifier, max_ttl_ms, log_leases, stop_delay, .. } =
        options;
    let (max_connections, max_waiters) =
        listener::fit_to_open_files(options.max_connections, options.max_waiters)?;
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let hangups = signal(SignalKind::hangup())?;

    let (metrics, registry) = (Metrics::default(), Registry::new(&options.store.layout));
    metrics.max_waiters.set(max_waiters as i64);
    let store = Store::new(backend, options.store, registry.sink(), metrics.store.clone());
    let waiting = Service::new(Arc::clone(&store), registry, max_waiters);
    // It lasts as long as the process, so requests need no counted reference.
    let app: &'static App = Box::leak(Box::new(App {
        store,
        waiting,
        access,
        tls,
        notifier,
        metrics,
        max_ttl_ms,
        log_leases,
        large_messages: Default::default(),
        request_log: Default::default(),
    }));
    let mut tasks = Tasks::default();
    tasks.spawn(app.store.tasks());
    tasks.spawn([app.waiting.task(), Task::forever("reloading", reload_forever(app, hangups))]);
    tasks.spawn([Task::forever("issuers' keys", app.access.refresh_forever())]);
    tasks.spawn(app.notifier.as_ref().map(|notifier| {
        Task::forever("notifications", notifier.deliver_forever(&app.store, &app.metrics))
    }));

    let work = async {
        let serve = answer_until_stopped(app, listen, max_connections, signals, stop_delay);
        let noted = async {
            app.store.has_served().await;
            (options.on_first_use)();
            std::future::pending().await
        };
        let served = tokio::select! { biased; never = noted => never, served = serve => served };
        let stopped = served.as_ref().map_or(Instant::now(), |stopped| *stopped);
        app.store.leave(stopped + LEAVE_WITHIN).await;
        served.map(drop)
    };
    tasks.beside(work).await.map_err(ServeError::TaskDied)?
}

/// Returns when it stopped listening.
async fn answer_until_stopped(
    app: &'static App,
    listen: SocketAddr,
    max_connections: usize,
    [mut terminate, mut interrupt]: [Signal; 2],
    stop_delay: Duration,
) -> Result<Instant, ServeError> {
    app.store.joined().await?;
    // In a rolling restart, the other may be stopped as soon as this one listens.
    if app.store.has_company() {
        let _ = app.store.introduced().await;
    }
    let listener = Listener::bind(listen, max_connections)
        .map_err(|error| ServeError::Listen(listen, error))?;
    let scheme = if app.tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{}", listener.address()?);

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        app.waiting.stop();
        tokio::time::sleep(stop_delay).await;
    };
    let connections = listener.accept_until(app, edge::answerer(app), stop).await;
    let stopped = Instant::now();
    let drained = async {
        connections.wait().await;
        app.waiting.cleaned_up().await;
    };
    if tokio::time::timeout(DRAIN_WITHIN, drained).await.is_err() {
        tracing::warn!("stopped with {} connections unfinished", connections.len());
    }
    Ok(stopped)
}

async fn reload_forever(app: &App, mut hangups: Signal) {
    loop {
        let is_asked = tokio::time::timeout(LOOK_AT_FILES_EVERY, hangups.recv()).await.is_ok();
        let certificate = app.tls.as_ref().and_then(|tls| tls.reload(is_asked));
        let reloads = [("keys", app.access.reload(is_asked)), ("certificate", certificate)];
        for (what, result) in reloads {
            match result {
                Some(Ok(())) => tracing::info!("reloaded the {what}"),
                Some(Err(error)) => {
                    app.metrics.failed_reloads.inc();
                    tracing::error!("keeping the old {what}: {error}");
                }
                None => {}
            }
        }
    }
}
