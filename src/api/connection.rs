//! One connection's requests, and the bounds on their time and memory. hyper has one timer for
//! idling and for slow headers, and no bound across connections, so the stream is metered here.

use std::{
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    http::{HeaderValue, Method, header::CONNECTION},
    response::{IntoResponse, Response},
};
use futures_util::TryFutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::edge::{Answerer, Peer};
use crate::wire::{Code, Problem};

/// A connection's clock. It sleeps this long, so that requests need no timer of their own.
const TICK: Duration = Duration::from_secs(5);
/// For a request's headers, and for a new connection's first byte.
const HEADER_TICKS: u32 = 2;
/// Eleven minutes, which is longer than load balancers and clients keep an idle connection.
const IDLE_TICKS: u32 = 132;
/// Past this, hyper answers 431 with no body.
const MAX_BUFFER: usize = 32 * 1024;
/// A message of this size fits the buffer that every connection has.
const SMALL: usize = 8 * 1024;
/// For all larger messages that are under way.
const BUDGET: usize = 64 << 20;

/// The bytes of `BUDGET` that are in use.
#[derive(Default)]
pub struct Budget(AtomicUsize);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Reading,
    Answering,
}

struct Meter<'a> {
    budget: &'a Budget,
    phase: Phase,
    /// How many this phase has lasted.
    ticks: u32,
    /// Since the last reply.
    bytes_read: usize,
    charged: usize,
    is_refused: bool,
}

impl Meter<'_> {
    fn enter(&mut self, phase: Phase) {
        (self.phase, self.ticks) = (phase, 0);
    }

    /// False if the budget has no room for a message of this size. A lone one always has room.
    fn charge(&mut self, size: usize) -> bool {
        let more = if size > SMALL { size.saturating_sub(self.charged) } else { 0 };
        self.charged += more;
        more == 0 || self.budget.0.fetch_add(more, Relaxed) < BUDGET
    }

    fn refund(&mut self) {
        if self.charged > 0 {
            self.budget.0.fetch_sub(std::mem::take(&mut self.charged), Relaxed);
        }
    }

    /// `may_refuse` if the request has changed nothing.
    fn answered(&mut self, mut response: Response, may_refuse: bool) -> Response {
        if !self.charge(response.body().size_hint().lower() as usize) && may_refuse {
            response = no_room().into_response();
        }
        // hyper never shrinks a buffer that a large request has grown.
        if std::mem::take(&mut self.bytes_read) > SMALL {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.enter(Phase::Idle);
        response
    }

    fn has_timed_out(&mut self) -> bool {
        self.ticks += 1;
        match self.phase {
            Phase::Idle => self.ticks > IDLE_TICKS,
            Phase::Reading => self.ticks > HEADER_TICKS,
            Phase::Answering => false,
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.refund();
    }
}

fn no_room() -> Problem {
    let detail =
        "This server has too many large requests and replies under way. Try again shortly.";
    Problem::new(Code::OVERLOADED, detail)
}

struct Metered<'a, 'b, S>(&'a mut S, &'a Mutex<Meter<'b>>);

impl<S: AsyncRead + Unpin> AsyncRead for Metered<'_, '_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut *self.0).poll_read(context, buffer))?;
        let mut meter = self.1.lock().unwrap();
        if meter.phase == Phase::Idle {
            meter.enter(Phase::Reading);
        }
        meter.bytes_read += buffer.filled().len();
        let size = meter.bytes_read;
        meter.is_refused |= !meter.charge(size);
        Poll::Ready(if meter.is_refused { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) })
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<'_, '_, S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.1.lock().unwrap().is_refused {
            return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
        }
        Pin::new(&mut *self.0).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut *self.0).poll_flush(context))?;
        let mut meter = self.1.lock().unwrap();
        if meter.phase == Phase::Idle {
            meter.refund();
        }
        Poll::Ready(Ok(()))
    }

    /// `serve` does it.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// hyper drops a request's future when its client hangs up, which is what frees a waiter's place.
pub async fn serve(
    budget: &Budget,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    answerer: impl Answerer,
    closing: CancellationToken,
) {
    let meter = Meter {
        budget,
        phase: Phase::Reading,
        ticks: 1,
        bytes_read: 0,
        charged: 0,
        is_refused: false,
    };
    let meter = Mutex::new(meter);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        let (meter, only_reads) = (&meter, request.method() == Method::GET);
        meter.lock().unwrap().enter(Phase::Answering);
        answerer.clone().call(request.map(Body::new)).map_ok(move |response| {
            let may_refuse = only_reads || response.status().is_client_error();
            meter.lock().unwrap().answered(response, may_refuse)
        })
    });
    let timed_out = async {
        loop {
            sleep(TICK).await;
            if meter.lock().unwrap().has_timed_out() {
                return;
            }
        }
    };
    {
        let mut builder = http1::Builder::new();
        let io = TokioIo::new(Metered(&mut stream, &meter));
        let mut connection = pin!(
            builder
                .header_read_timeout(None)
                .max_buf_size(MAX_BUFFER)
                .serve_connection(io, service)
        );
        tokio::select! {
            biased;
            _ = &mut connection => {}
            () = timed_out => return,
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    let is_refused = meter.into_inner().unwrap().is_refused;
    let _ = Box::pin(timeout(TICK, close(stream, is_refused, closing))).await;
}

/// Closing with bytes unread would reset the connection, and the client would miss its reply.
async fn close(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    is_refused: bool,
    closing: CancellationToken,
) -> io::Result<()> {
    if is_refused {
        let body = serde_json::to_string(&no_room())?;
        let head = "429 Too Many Requests\r\ncontent-type: application/problem+json\r\nretry-after: 1\r\nconnection: close";
        let reply = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(reply.as_bytes()).await?;
    }
    stream.shutdown().await?;
    closing.run_until_cancelled(tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    Ok(())
}
