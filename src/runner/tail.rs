//! Passes a command's output on, and keeps its end.

use std::{
    collections::VecDeque,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::AsFd,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::oneshot;

use crate::domain::MAX_OUTPUT_BYTES;

/// What a pipe can hold when the command ends. Whatever comes after that is a daemon's.
const PIPE_BYTES: usize = 1 << 20;
const GLANCE_MS: u8 = 50;

struct Shared {
    end: Mutex<VecDeque<u8>>,
    /// It is closed when the command has ended.
    ending: PipeReader,
}

pub struct Tail {
    shared: Arc<Shared>,
    running: Option<PipeWriter>,
    /// Each closes when its stream has been passed on.
    drained: Vec<oneshot::Receiver<()>>,
}

impl Tail {
    pub fn of(command: &mut Command) -> io::Result<Self> {
        let ((out, to_out), (errors, to_errors)) = (io::pipe()?, io::pipe()?);
        command.stdout(to_out).stderr(to_errors);
        let (ending, running) = io::pipe()?;
        let shared = Arc::new(Shared { end: Mutex::default(), ending });
        let copy = |from, to: Box<dyn Write + Send>| {
            let (shared, (sender, drained)) = (Arc::clone(&shared), oneshot::channel());
            thread::Builder::new()
                .spawn(move || shared.copy(from, to, Some(sender)))
                .map(|_| drained)
        };
        let drained =
            vec![copy(out, Box::new(io::stdout()))?, copy(errors, Box::new(io::stderr()))?];
        Ok(Self { shared, running: Some(running), drained })
    }

    /// Returns when all that the command printed has been passed on. Call it once that has ended.
    pub async fn drained(&mut self) {
        self.running = None;
        while let Some(stream) = self.drained.last_mut() {
            let _ = stream.await;
            self.drained.pop();
        }
    }

    /// Both streams, in the order in which they were read.
    pub fn text(&self) -> String {
        let mut end = self.shared.end.lock().unwrap();
        let text = String::from_utf8_lossy(end.make_contiguous());
        text[text.ceil_char_boundary(text.len().saturating_sub(MAX_OUTPUT_BYTES))..].into()
    }
}

impl Shared {
    fn copy(
        &self,
        mut from: PipeReader,
        mut to: impl Write,
        mut draining: Option<oneshot::Sender<()>>,
    ) {
        let (mut buffer, mut since_the_end) = (vec![0; 16 * 1024], 0);
        loop {
            let mut pipes =
                [&from, &self.ending].map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN));
            if poll(&mut pipes, PollTimeout::NONE).is_err() {
                continue;
            }
            let has_ended = pipes[1].any() == Some(true);
            let is_idle = has_ended && poll(&mut pipes[..1], GLANCE_MS) == Ok(0);
            draining.take_if(|_| is_idle || since_the_end > PIPE_BYTES);
            let Ok(count @ 1..) = from.read(&mut buffer) else { return };
            // A daemon that never rests for long counts as one that prints much.
            since_the_end += if has_ended { count.max(PIPE_BYTES / 64) } else { 0 };
            self.keep(&buffer[..count]);
            // If nobody reads it, the command still goes on.
            let _ = to.write_all(&buffer[..count]).and_then(|()| to.flush());
        }
    }

    /// With room for the start of a character that the cut would split.
    fn keep(&self, bytes: &[u8]) {
        let mut end = self.end.lock().unwrap();
        end.extend(bytes);
        let excess = end.len().saturating_sub(MAX_OUTPUT_BYTES + 3);
        end.drain(..excess);
    }
}
