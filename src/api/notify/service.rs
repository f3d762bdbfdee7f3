//! Notices about the service itself. The store may be down, so the servers cannot agree who sends
//! one, and each speaks for itself.

use std::time::Duration;

use reqwest::Url;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{message::Message, receiver::Receiver};
use crate::{metrics::Metrics, store::Store};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A failover is over well within this time, and needs nobody.
const DOWN_AFTER: Duration = Duration::from_secs(15);
const MOST_QUEUED: usize = 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Working,
    Down,
    Waiting,
}

impl State {
    /// The type of the notice that tells of it, and what the server says of itself.
    fn notice(self) -> (&'static str, &'static str) {
        match self {
            Self::Working => ("store.recovered", "renews leases again"),
            Self::Down => (
                "store.down",
                "has not been able to renew any lease for 15 s, so running jobs are being stopped",
            ),
            Self::Waiting => (
                "recovery.waiting",
                "grants and renews nothing until an operator acts, because a recovery lacks some servers",
            ),
        }
    }
}

pub async fn watch_forever(
    receiver: &Receiver,
    store: &Store,
    public_url: Option<&Url>,
    metrics: &Metrics,
) {
    let (queue, mut queued) = mpsc::channel(MOST_QUEUED);
    let watch = async {
        let (mut told, mut worked_at) = (State::Working, Instant::now());
        loop {
            sleep(LOOK_EVERY).await;
            let (state, detail) = match store.renews().await {
                Ok(pause) if pause.needs_operator => (State::Waiting, Some(pause.to_string())),
                // A recovery that goes on by itself may yet turn out to need an operator.
                Ok(pause) if !pause.left.is_zero() => (told, None),
                Ok(_) => (State::Working, None),
                Err(_) if worked_at.elapsed() < DOWN_AFTER => continue,
                Err(why) => (State::Down, Some(why.with_next_step())),
            };
            if state != State::Down {
                worked_at = Instant::now();
            }
            if std::mem::replace(&mut told, state) != state {
                let (kind, says) = state.notice();
                let words = (store.host(), says, detail.as_deref());
                let _ = queue.try_send(Message::of_the_service(kind, words, public_url));
            }
        }
    };
    let send = async {
        while let Some(message) = queued.recv().await {
            let began = Instant::now();
            while let Err(wait) = receiver.send_in_turn(&message, metrics).await
                && began.elapsed() < GIVE_UP_AFTER
            {
                sleep(wait).await;
            }
        }
    };
    tokio::join!(watch, send);
}
