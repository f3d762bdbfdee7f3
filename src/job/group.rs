//! The command's process group.

use std::{
    fs::File,
    io::{self, PipeWriter, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
};

use nix::{
    errno::Errno,
    libc,
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, getpid},
};

use super::terminal;

pub struct Group {
    /// Also the command's process ID.
    pub id: Pid,
    /// The command's exit status, or 128 plus its signal, once it has ended.
    pub status: Option<u8>,
}

impl Group {
    /// The child itself tells the watchdog its ID, so that it is never unwatched.
    pub fn start(
        mut command: Command,
        watchdog: PipeWriter,
        terminal: Option<File>,
    ) -> io::Result<Self> {
        // Orphans come to this process, so that none stays a zombie in the group where there is no init.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let announce = move || {
            if let Some(terminal) = &terminal {
                terminal::give(terminal, getpid());
            }
            (&watchdog).write_all(&getpid().as_raw().to_be_bytes())
        };
        // SAFETY: `announce` makes only async-signal-safe system calls, and allocates nothing.
        let child = unsafe { command.process_group(0).pre_exec(announce) }.spawn()?;
        Ok(Self::of(Pid::from_raw(child.id() as i32)))
    }

    pub fn of(id: Pid) -> Self {
        Self { id, status: None }
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(self.id, signal);
    }

    /// A stopped process hears TERM only when it goes on.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
    }

    /// USR1 and USR2 are messages for the command, and would kill its children.
    pub fn forward(&self, signal: Signal) {
        match signal {
            Signal::SIGUSR1 | Signal::SIGUSR2 if self.status.is_none() => _ = kill(self.id, signal),
            _ => self.signal(signal),
        }
    }

    /// Collects every child that has ended. Returns the signal that stopped the command, if one did.
    pub fn reap(&mut self) -> Option<Signal> {
        let (mut stopped_by, mut raw) = (None, 0);
        loop {
            // nix's `waitpid` loses the status of a process that a real-time signal ended.
            // SAFETY: `raw` is a valid place for the status.
            let id = unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG | libc::WUNTRACED) };
            if id <= 0 {
                return stopped_by;
            } else if id == self.id.as_raw() {
                let status = ExitStatus::from_raw(raw);
                self.status = status
                    .code()
                    .or(status.signal().map(|signal| 128 + signal))
                    .map(|code| code as u8);
                stopped_by = status.stopped_signal().and_then(|signal| signal.try_into().ok());
            }
        }
    }

    pub fn is_gone(&self) -> bool {
        killpg(self.id, None) == Err(Errno::ESRCH)
    }
}
