//! Accepts connections, and bounds how many there are and how slow they may be. `axum::serve`
//! can do neither, nor time out a TLS handshake.

use std::{io, net::SocketAddr, pin::pin, time::Duration};

use axum::{Router, http::header::CONNECTION, response::IntoResponse};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    App, connection,
    edge::{Answerer, Peer},
};
use crate::wire::{Code, Problem};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer that neither acknowledges nor reads for this long is gone, and so is its place in line.
const PEER_TIMEOUT: Duration = Duration::from_secs(30);
/// Connections past the limit that may be open to be told 429, and for how long.
const REFUSALS: usize = 256;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
const FILES_FOR_THE_REST: usize = REFUSALS + 256;

/// Raises the limit on open files. If that is not enough, lowers both bounds in proportion, so
/// that waiters can never use up the connections that renewals need.
pub fn fit_to_open_files(connections: usize, waiters: usize) -> io::Result<(usize, usize)> {
    let wanted = connections + FILES_FOR_THE_REST;
    let files = rlimit::increase_nofile_limit(wanted as u64)? as usize;
    if files >= wanted {
        return Ok((connections, waiters));
    }
    let fitting = files.saturating_sub(FILES_FOR_THE_REST).max(files / 4);
    let waiters = waiters * fitting / connections;
    tracing::info!(
        "only {files} files may be open, so this server takes {fitting} connections and {waiters} \
         waiters. For more, raise `ulimit -n` to {wanted}"
    );
    Ok((fitting, waiters))
}

pub struct Listener {
    socket: TcpListener,
    max_connections: usize,
}

impl Listener {
    /// `[::]` means every address: of both families, or of IPv4 where the kernel has no IPv6.
    pub fn bind(address: SocketAddr, max_connections: usize) -> io::Result<Self> {
        let socket = match address.is_ipv6().then(TcpSocket::new_v6) {
            None => TcpSocket::new_v4()?,
            Some(Err(_)) if address.ip().is_unspecified() => {
                return Self::bind(([0; 4], address.port()).into(), max_connections);
            }
            Some(socket) => {
                socket.and_then(|it| SockRef::from(&it).set_only_v6(false).map(|()| it))?
            }
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(4096)?, max_connections })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Returns the connections that are left, each of which closes after its present request.
    pub async fn accept_until(
        self,
        app: &'static App,
        answerer: impl Answerer,
        stop: impl Future<Output = ()>,
    ) -> TaskTracker {
        let (served, refused, closing) =
            (TaskTracker::new(), TaskTracker::new(), CancellationToken::new());
        let refusal = refusal(self.max_connections);
        let mut stop = pin!(stop);
        loop {
            let stream = tokio::select! {
                () = &mut stop => break,
                stream = self.accept() => stream,
            };
            if served.len() < self.max_connections {
                let connection = handshake(app, stream, answerer.clone(), closing.child_token());
                served.spawn(async move {
                    app.metrics.connections.inc();
                    connection.await;
                    app.metrics.connections.dec();
                });
            } else {
                app.metrics.refused_connections.inc();
                if refused.len() < REFUSALS {
                    let connection = handshake(app, stream, refusal.clone(), closing.child_token());
                    refused.spawn(timeout(REFUSAL_TIMEOUT, connection));
                }
            }
        }
        closing.cancel();
        served.close();
        served
    }

    async fn accept(&self) -> (TcpStream, Peer) {
        loop {
            match self.socket.accept().await {
                Ok((stream, from)) if tune(&stream).is_ok() => {
                    return (stream, Peer(from.ip().to_canonical()));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(PEER_TIMEOUT))?;
    let probes = TcpKeepalive::new().with_time(PEER_TIMEOUT / 2).with_interval(PEER_TIMEOUT / 6);
    socket.set_tcp_keepalive(&probes)?;
    socket.set_tcp_nodelay(true)
}

fn refusal(max_connections: usize) -> Router {
    Router::new().fallback(async move || {
        let detail = format!(
            "This server has {max_connections} connections, which is its --max-connections. Try \
             again shortly, or try another server."
        );
        ([(CONNECTION, "close")], Problem::new(Code::OVERLOADED, detail)).into_response()
    })
}

async fn handshake(
    app: &App,
    (stream, peer): (TcpStream, Peer),
    answerer: impl Answerer,
    closing: CancellationToken,
) {
    let Some(tls) = &app.tls else {
        return connection::serve(&app.large_messages, stream, peer, answerer, closing).await;
    };
    // Boxed, so that plain connections do not carry room for TLS.
    Box::pin(async {
        match timeout(HANDSHAKE_TIMEOUT, tls.acceptor().accept(stream)).await {
            Ok(Ok(stream)) => {
                connection::serve(&app.large_messages, Box::new(stream), peer, answerer, closing)
                    .await
            }
            Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
            Err(_) => {}
        }
    })
    .await;
}
