//! Runs the command while the lease is renewed, and stops it before the lease can end.

use std::{
    cell::Cell,
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, ExitStatus},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::{
    Marks, Role, Signals, Supervisor, Target, asks_to_stop, census::Member, group::Group,
    reaper::Child, terminal::Terminal, timing::Timing, watchdog::Order,
};
use crate::{
    client::{Client, ClientError, Grant, Moment},
    domain::Name,
};

/// No signal says that a group is empty, so it is polled during a stop, and once the command has ended.
const GLANCE: Duration = Duration::from_millis(20);
/// A process of another user, or one stuck in the kernel, can outlast KILL.
const PATIENCE_AFTER_KILL: Duration = Duration::from_secs(5);
pub const KILL_AFTER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long processes may outlive the command before they are named.
const QUIET_LINGERING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub kill_after: Option<Duration>,
    pub target: Target,
}

pub struct Job<'a> {
    pub supervisor: &'a Supervisor,
    pub client: &'a Client,
    pub names: &'a [Name],
    /// Its deadline moves with each renewal.
    pub grant: Grant,
    pub limits: Limits,
    /// Each renewal keeps the job from being overdue for so long.
    pub due_ms: Option<u64>,
    pub warn: fn(String),
}

pub enum Ending {
    /// The command ended while the lease lasted.
    Finished(ExitStatus),
    TimedOut,
    /// A renewal was refused, and the command was stopped.
    Revoked,
    /// The lease could not be renewed in time, and the command was stopped.
    Lapsed(Option<ClientError>),
    /// Something outlasted KILL, so the lock must not be released.
    Unstoppable,
    NotStarted(io::Error),
}

struct Running<'a> {
    supervisor: &'a Supervisor,
    child: Child,
    /// Once the command has ended.
    status: Option<ExitStatus>,
    group: Group,
    order: Order,
    terminal: Option<Terminal>,
    timing: Timing,
    warn: fn(String),
    /// Once a stop was asked for: when KILL follows, which may be never.
    kill_at: Option<Moment>,
    has_named_strangers: bool,
}

impl Job<'_> {
    /// `marks` are those that the command is given.
    pub async fn run(
        &mut self,
        command: Command,
        marks: &Marks,
        signals: &mut Signals,
    ) -> io::Result<Ending> {
        let (supervisor, timing) =
            (self.supervisor, Timing::before(self.grant.deadline, self.grant.ttl));
        let terminal = (supervisor.role == Role::Run).then(Terminal::open).flatten();
        if terminal.is_some() {
            signals.add(Signal::SIGTSTP)?;
        }
        let handed = terminal.as_ref().filter(|terminal| terminal.is_for_the_command());
        let copy = handed.map(|terminal| terminal.0.try_clone()).transpose()?;
        let (tag, target) = (marks.tags().last().expect("it has a lease"), self.limits.target);
        let dismissal = Order { tag, target, group: None, term_at: None, kill_at: None };
        let mut order = dismissal;
        order.follow(&timing);
        supervisor.give(order).inspect_err(|_| _ = supervisor.give(dismissal))?;
        let (child, group) = match supervisor.spawn_watched(command, order, copy) {
            Ok(started) => started,
            Err(error) => {
                let _ = supervisor.give(dismissal);
                handed.inspect(|terminal| terminal.take());
                return Ok(Ending::NotStarted(error));
            }
        };
        order.group = Some(child.id);
        let _ = supervisor.give(order);

        let mut running = Running {
            supervisor,
            child,
            status: None,
            group,
            order,
            terminal,
            timing,
            warn: self.warn,
            kill_at: None,
            has_named_strangers: false,
        };
        let ending = match self.supervise(&mut running, signals).await {
            Ok(finished) => finished,
            Err(ending) => running.stop(ending, self.limits.kill_after).await,
        };
        let _ = supervisor.give(dismissal);
        running.terminal.inspect(|terminal| terminal.take_back(running.group.id));
        Ok(ending)
    }

    /// An error is the ending that follows once whatever is left has been stopped.
    async fn supervise(
        &mut self,
        running: &mut Running<'_>,
        signals: &mut Signals,
    ) -> Result<Ending, Ending> {
        let (client, names, Grant { token, ttl, .. }) =
            (self.client, self.names, self.grant.clone());
        let (Limits { timeout, kill_after, .. }, last_failure) = (self.limits, Cell::new(None));
        let due_ms = self.due_ms;
        let renew = async |at: Moment| {
            at.reached().await;
            client
                .keep_alive(names, &token, ttl, due_ms, |failure| last_failure.set(Some(failure)))
                .await
        };
        let mut renewal = pin!(renew(running.timing.renew_at));
        let after =
            |span: Option<Duration>| span.map_or(Moment::NEVER, |span| Moment::now() + span);
        let (mut timeout_at, mut timed_out, mut linger_at) = (after(timeout), false, None);
        loop {
            let (term_at, kill_at) =
                (running.timing.term_at, running.kill_at.unwrap_or(Moment::NEVER));
            tokio::select! {
                () = term_at.min(kill_at).reached() => {}
                renewed = &mut renewal => {
                    let grant = renewed.ok_or(Ending::Revoked)?;
                    if !term_at.has_passed() {
                        self.grant.deadline = grant.deadline;
                        running.timing = Timing::before(grant.deadline, ttl);
                        running.order.follow(&running.timing);
                        let _ = self.supervisor.give(running.order);
                    }
                    renewal.set(renew(running.timing.renew_at));
                    last_failure.take();
                }
                () = timeout_at.reached() => {
                    (timeout_at, timed_out) = (Moment::NEVER, true);
                    running.kill_at = Some(kill_at.min(after(kill_after.or(Some(KILL_AFTER_TIMEOUT)))));
                }
                signal = signals.next() => {
                    running.group.forward(signal);
                    if asks_to_stop(signal) {
                        running.kill_at = Some(kill_at.min(after(kill_after)));
                    }
                }
                Some(status) = running.child.statuses.recv() => running.follow(status),
                () = sleep(GLANCE), if running.status.is_some() || timed_out => {}
            }
            let ending =
                |status| if timed_out { Ending::TimedOut } else { Ending::Finished(status) };
            // Checked against the old timing too: if this process was frozen just now, the
            // watchdog may have acted, and then an exit status of 0 proves nothing.
            if term_at.has_passed() {
                return Err(Ending::Lapsed(last_failure.take()));
            } else if kill_at.has_passed() {
                let killed = ExitStatus::from_raw(Signal::SIGKILL as i32);
                return Err(ending(running.status.unwrap_or(killed)));
            }
            let is_over = running.is_over(timed_out);
            if let Some(status) = running.status {
                if is_over {
                    return Ok(ending(status));
                } else if linger_at.get_or_insert(after(Some(QUIET_LINGERING))).has_passed()
                    && running.name_lingerers()
                {
                    linger_at = Some(Moment::NEVER);
                }
            }
        }
    }
}

fn list<'a>(processes: impl Iterator<Item = &'a Member>) -> String {
    let names: Vec<_> = processes.take(10).map(|it| format!("{} ({})", it.name, it.id)).collect();
    names.join(", ")
}

impl Running<'_> {
    fn follow(&mut self, status: ExitStatus) {
        let Some(cause) = status.stopped_signal().and_then(|cause| cause.try_into().ok()) else {
            return self.status = Some(status);
        };
        if let Some(terminal) = self.terminal.as_ref().filter(|_| cause != Signal::SIGSTOP) {
            terminal.follow_stop(self.group.id, cause);
            if !self.timing.term_at.has_passed() {
                self.group.signal(Signal::SIGCONT);
            }
        }
    }

    /// What a command detaches is left alone if it ends by itself, but not if it was asked to stop.
    fn is_over(&mut self, timed_out: bool) -> bool {
        if timed_out {
            self.pursue(false)
        } else if self.status.is_none() {
            false
        } else if self.kill_at.is_none() {
            self.supervisor.role == Role::Cron || self.group.is_gone()
        } else {
            // The group has had the signal already, unless only the command got it.
            (self.order.target == Target::Command || self.group.is_gone()) && self.pursue(false)
        }
    }

    fn pursue(&mut self, kills: bool) -> bool {
        let are_gone = self.group.pursue(kills);
        if !self.has_named_strangers && self.group.out_of_reach().next().is_some() {
            self.has_named_strangers = true;
            let strangers = list(self.group.out_of_reach());
            (self.warn)(format!("cannot stop what belongs to another user: {strangers}"));
        }
        are_gone
    }

    /// False until a scan has found them.
    fn name_lingerers(&mut self) -> bool {
        if self.group.members.is_empty() && !self.group.has_looked() {
            return false;
        }
        let is_awaited = |member: &&Member| self.kill_at.is_some() || member.group == self.group.id;
        let left = list(self.group.members.iter().filter(is_awaited));
        (self.warn)(format!(
            "the command has ended, but the lock is kept for what it left running: {left}"
        ));
        true
    }

    async fn stop(&mut self, ending: Ending, kill_after: Option<Duration>) -> Ending {
        let usual = Moment::now() + kill_after.unwrap_or(self.timing.gap());
        let kill_at = usual.min(self.timing.kill_at).min(self.kill_at.unwrap_or(Moment::NEVER));
        self.group.terminate();
        let _ = self.supervisor.give(Order { term_at: None, kill_at: Some(kill_at), ..self.order });
        let give_up_at = kill_at.max(Moment::now()) + PATIENCE_AFTER_KILL;
        while !self.pursue(kill_at.has_passed()) {
            if give_up_at.has_passed() {
                (self.warn)(format!("KILL has not stopped {}", list(self.group.members.iter())));
                return Ending::Unstoppable;
            }
            sleep(GLANCE).await;
        }
        ending
    }
}
