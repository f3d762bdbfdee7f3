//! Collects every child that ends, orphans included, as a container's first process must.

use std::{
    collections::HashMap,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    sync::{Arc, Mutex},
};

use nix::{libc, unistd::Pid};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
};

/// Nothing else in the process may wait for a child.
#[derive(Clone, Default)]
pub struct Reaper(Arc<Mutex<HashMap<i32, UnboundedSender<ExitStatus>>>>);

pub struct Child {
    pub id: Pid,
    /// Each time that it is stopped, and then its end.
    pub statuses: UnboundedReceiver<ExitStatus>,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let (reaper, mut children) = (Self::default(), signal(SignalKind::child())?);
        let same = reaper.clone();
        tokio::spawn(async move {
            loop {
                same.reap();
                children.recv().await;
            }
        });
        Ok(reaper)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let mut awaited = self.0.lock().unwrap();
        let (id, (sender, statuses)) = (command.spawn()?.id() as i32, mpsc::unbounded_channel());
        awaited.insert(id, sender);
        Ok(Child { id: Pid::from_raw(id), statuses })
    }

    fn reap(&self) {
        let (mut awaited, mut raw) = (self.0.lock().unwrap(), 0);
        // nix's `waitpid` loses the status of a process that a real-time signal ended.
        // SAFETY: `raw` is a valid place for the status.
        while let id @ 1.. = unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG | libc::WUNTRACED) }
        {
            let status = ExitStatus::from_raw(raw);
            awaited.get(&id).inspect(|sender| _ = sender.send(status));
            if status.stopped_signal().is_none() {
                awaited.remove(&id);
            }
        }
    }
}
