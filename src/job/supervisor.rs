//! Runs the command while the lease is renewed, and stops it before the lease can end.

use std::{cell::Cell, io, pin::pin, process::Command, time::Duration};

use nix::sys::signal::Signal;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{Signals, group::Group, schedule::Schedule, terminal::Terminal, watchdog::Watchdog};
use crate::{
    client::{Client, ClientError, Grant, Moment},
    lock::Name,
};

/// No signal says that a group is empty, so it is polled once the command has ended.
const GLANCE: Duration = Duration::from_millis(10);
/// A process of another user, or one stuck in the kernel, can outlast KILL.
const PATIENCE_AFTER_KILL: Duration = Duration::from_secs(5);

pub struct Job<'a> {
    pub client: &'a Client,
    pub name: &'a Name,
    pub ttl: Duration,
    pub grant: Grant,
}

pub enum Ending {
    /// The command and its group ended while the lease lasted.
    Finished {
        status: u8,
        signalled: bool,
    },
    /// The lease was lost, or could not be renewed in time, and the group was stopped.
    Stopped {
        why: String,
    },
    /// The group outlasted KILL, so the lock must not be released.
    Unstoppable,
    NotStarted(io::Error),
}

struct Running {
    group: Group,
    watchdog: Watchdog,
    terminal: Option<Terminal>,
    schedule: Schedule,
}

impl Job<'_> {
    /// True if the reply took so long that the lease must be renewed before the command starts.
    pub fn starts_late(&self) -> bool {
        self.grant.deadline.left() < self.ttl / 2
    }

    pub async fn run(&self, command: Command, signals: &mut Signals) -> io::Result<Ending> {
        let schedule = Schedule::before(self.grant.deadline, self.ttl);
        let (terminal, mut children) = (Terminal::open(), signal(SignalKind::child())?);
        if terminal.is_some() {
            signals.add(Signal::SIGTSTP)?;
        }
        let handed = terminal.as_ref().filter(|terminal| terminal.is_for_the_command());
        let watchdog = Watchdog::start(&schedule)?;
        let copies = (
            watchdog.pipe.try_clone()?,
            handed.map(|terminal| terminal.0.try_clone()).transpose()?,
        );
        let group = match Group::start(command, copies.0, copies.1) {
            Ok(group) => group,
            Err(error) => {
                watchdog.dismiss();
                handed.inspect(|terminal| terminal.take());
                return Ok(Ending::NotStarted(error));
            }
        };

        let mut running = Running { group, watchdog, terminal, schedule };
        let ending = match self.supervise(&mut running, signals, &mut children).await {
            Ok(finished) => finished,
            Err(why) => running.stop(why).await,
        };
        running.watchdog.dismiss();
        running.terminal.inspect(|terminal| terminal.take_back(running.group.id));
        Ok(ending)
    }

    /// An error says why the command must be stopped.
    async fn supervise(
        &self,
        running: &mut Running,
        signals: &mut Signals,
        children: &mut tokio::signal::unix::Signal,
    ) -> Result<Ending, String> {
        let last_failure = Cell::new(None::<ClientError>);
        let too_late = || match last_failure.take() {
            Some(failure) => format!("could not be renewed in time ({failure})"),
            None => "could not be renewed in time".to_owned(),
        };
        let renew = async |at: Moment| {
            at.reached().await;
            let note = |failure| last_failure.set(Some(failure));
            self.client.keep_alive(self.name, &self.grant.lease.token, self.ttl, note).await
        };
        let mut renewal = pin!(renew(running.schedule.renew_at));
        let mut signalled = false;
        loop {
            let term_at = running.schedule.term_at;
            tokio::select! {
                () = term_at.reached() => {}
                renewed = &mut renewal => {
                    let grant = renewed.ok_or("was revoked, or the store lost it")?;
                    if !term_at.has_passed() {
                        running.schedule = Schedule::before(grant.deadline, self.ttl);
                        running.watchdog.follow(&running.schedule);
                    }
                    renewal.set(renew(running.schedule.renew_at));
                    last_failure.take();
                }
                signal = signals.next() => {
                    signalled |= signal != Signal::SIGTSTP;
                    running.group.forward(signal);
                }
                _ = children.recv() => running.reap(),
                () = sleep(GLANCE), if running.group.status.is_some() => running.reap(),
            }
            // Checked against the old schedule too: if this process was frozen just now, the
            // watchdog may have acted, and then an exit status of 0 proves nothing.
            if term_at.has_passed() {
                return Err(too_late());
            } else if let Some(status) = running.group.status.filter(|_| running.group.is_gone()) {
                return Ok(Ending::Finished { status, signalled });
            }
        }
    }
}

impl Running {
    fn reap(&mut self) {
        if let (Some(cause), Some(terminal)) = (self.group.reap(), &self.terminal)
            && cause != Signal::SIGSTOP
        {
            terminal.follow_stop(self.group.id, cause);
            if !self.schedule.term_at.has_passed() {
                self.group.signal(Signal::SIGCONT);
            }
        }
    }

    async fn stop(&mut self, why: String) -> Ending {
        let kill_at = self.schedule.kill_after_term_now();
        self.group.terminate();
        self.watchdog.only_kill(kill_at);
        let give_up_at = kill_at.max(Moment::now()) + PATIENCE_AFTER_KILL;
        while !give_up_at.has_passed() {
            self.group.reap();
            if self.group.is_gone() {
                return Ending::Stopped { why };
            } else if kill_at.has_passed() {
                self.group.signal(Signal::SIGKILL);
            }
            sleep(GLANCE).await;
        }
        Ending::Unstoppable
    }
}
