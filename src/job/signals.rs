use std::{io, mem::MaybeUninit, ptr, task::Poll};

use nix::{libc, sys::signal::Signal};
use tokio::signal::unix::{self, SignalKind};

const FORWARDED: [Signal; 6] = [
    Signal::SIGTERM,
    Signal::SIGINT,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// The signals that would end this process, caught instead.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let mut signals = Self(Vec::new());
        FORWARDED.into_iter().try_for_each(|signal| signals.add(signal))?;
        Ok(signals)
    }

    /// An ignored signal stays ignored, as under `nohup`, so that the command inherits that.
    pub(super) fn add(&mut self, signal: Signal) -> io::Result<()> {
        if !is_ignored(signal) {
            self.0.push((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let ready = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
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
