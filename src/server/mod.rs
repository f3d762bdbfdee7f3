//! The HTTP server.

mod auth;
mod connection;
mod console;
mod edge;
mod extract;
mod listener;
mod openapi;
mod problems;
mod routes;
mod tls;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::signal::unix::{Signal, SignalKind, signal};

use self::listener::Listener;
pub use self::{
    auth::{Access, KeyEntry, Keyring, Prefix, Role},
    openapi::document_text,
    tls::Tls,
};
use crate::{
    metrics::Metrics,
    service::{Service, ServiceOptions, StoreError},
};

/// How long requests in flight get to finish once the server stops listening.
const DRAIN_DEADLINE: Duration = Duration::from_secs(8);

pub struct ServerOptions {
    pub listen: SocketAddr,
    pub service: ServiceOptions,
    pub access: Access,
    pub tls: Option<Tls>,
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
}

struct App {
    service: Arc<Service>,
    access: Access,
    tls: Option<Tls>,
    metrics: Metrics,
    max_ttl_ms: u64,
    log_leases: bool,
    large_messages: connection::Budget,
}

/// Serves until SIGTERM or SIGINT.
pub async fn serve(options: ServerOptions) -> Result<(), ServeError> {
    let ServerOptions { listen, access, tls, max_ttl_ms, log_leases, .. } = options;
    let (max_connections, max_waiters) =
        listener::fit_to_open_files(options.max_connections, options.service.max_waiters)?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangups = signal(SignalKind::hangup())?;

    let metrics = Metrics::default();
    let service = ServiceOptions { max_waiters, ..options.service };
    let service = Service::open(service, metrics.store.clone()).await?;
    tokio::spawn(Arc::clone(&service).keep_up());
    // In a rolling restart, the other may be stopped as soon as this one listens.
    if service.has_company() {
        service.introduced().await;
    }
    let listener = Listener::bind(listen, max_connections)
        .map_err(|error| ServeError::Listen(listen, error))?;
    metrics.max_waiters.set(max_waiters as i64);
    // It lasts as long as the process, so requests need no counted reference.
    let app: &'static App = Box::leak(Box::new(App {
        service,
        access,
        tls,
        metrics,
        max_ttl_ms,
        log_leases,
        large_messages: Default::default(),
    }));
    tokio::spawn(reload_forever(app, hangups));
    let scheme = if app.tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{}", listener.address()?);

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        app.service.stop();
        tokio::time::sleep(options.stop_delay).await;
    };
    let connections = listener.accept_until(app, edge::answerer(app), stop).await;
    let drained = async {
        connections.wait().await;
        app.service.cleaned_up().await;
    };
    if tokio::time::timeout(DRAIN_DEADLINE, drained).await.is_err() {
        tracing::warn!("stopped with {} connections unfinished", connections.len());
    }
    Ok(())
}

async fn reload_forever(app: &App, mut hangups: Signal) {
    while hangups.recv().await.is_some() {
        let reloads =
            [("keys", app.access.reload()), ("certificate", app.tls.as_ref().map(Tls::reload))];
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
