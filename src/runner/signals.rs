use std::{io, mem::MaybeUninit, ptr, task::Poll};

use nix::{libc, sys::signal::Signal};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::broadcast,
};

const FORWARDED: [Signal; 6] = [
    Signal::SIGTERM,
    Signal::SIGINT,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

pub fn asks_to_stop(signal: Signal) -> bool {
    matches!(signal, Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP | Signal::SIGQUIT)
}

/// The signals that would end this process, caught instead.
pub struct Signals {
    streams: Vec<(Signal, unix::Signal)>,
    /// In their place, for a command that hears only what its host passes on.
    relayed: Option<broadcast::Receiver<Signal>>,
    /// The first one that asked for a stop.
    pub stop: Option<Signal>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let mut signals = Self { streams: Vec::new(), relayed: None, stop: None };
        FORWARDED.into_iter().try_for_each(|signal| signals.add(signal))?;
        Ok(signals)
    }

    pub fn relayed(from: &broadcast::Sender<Signal>) -> Self {
        Self { streams: Vec::new(), relayed: Some(from.subscribe()), stop: None }
    }

    /// An ignored signal stays ignored, as under `nohup`, so that the command inherits that.
    pub(super) fn add(&mut self, signal: Signal) -> io::Result<()> {
        if !is_ignored(signal) && self.streams.iter().all(|(caught, _)| *caught != signal) {
            self.streams.push((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Signal {
        if let Some(relayed) = &mut self.relayed
            && let Ok(signal) = relayed.recv().await
        {
            self.stop = self.stop.or(Some(signal));
            return signal;
        }
        std::future::poll_fn(|context| {
            let mut streams = self.streams.iter_mut();
            let ready = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            self.stop = self.stop.or(ready.filter(|signal| asks_to_stop(*signal)));
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Passes over the signals that are messages for a command. Ctrl-Z suspends this process.
    pub async fn next_stop(&mut self) -> Signal {
        loop {
            match self.next().await {
                Signal::SIGTSTP => _ = nix::sys::signal::raise(Signal::SIGSTOP),
                signal if asks_to_stop(signal) => return signal,
                _ => {}
            }
        }
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action, `sigaction` only fills in the old one, and zeros are valid.
    unsafe {
        libc::sigaction(signal as i32, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
