//! One attempt: run the command under a lease, and report how that went.

use std::{
    ffi::OsString,
    fmt::Display,
    io::{self, ErrorKind},
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Attempt, Performer, Ran};
use crate::{
    cli::{
        claim::{HICCUP, due_while_running},
        exit::{self, Exit},
        output,
        values::millis,
    },
    client::{Client, ClientError, Moment},
    domain::{MIN_TTL_MS, Name, Note, OnceId, Outcome},
    runner::{Ending, Job, Launch, Limits, Marks, Signals, Supervisor, Tail, Target},
    wire::{Lease, ReleaseRequest, RenewRequest},
};

/// Whatever reads the output must not keep a release waiting.
const DRAIN_WITHIN: Duration = Duration::from_millis(200);

pub enum Program {
    Words(Vec<OsString>),
    Cron(Launch),
}

pub struct Plan {
    pub program: Program,
    pub timeout: Option<Duration>,
    pub kill_after: Option<Duration>,
    pub target: Target,
    pub verbose: bool,
    pub keep_output: bool,
}

pub struct Guard<'a> {
    pub supervisor: &'a Supervisor,
    pub client: &'a Client,
    pub plan: &'a Plan,
    /// Those of whoever started this process.
    pub marks: &'a Marks,
    pub signals: Signals,
    pub repeats: bool,
    /// The host has been told to stop, but lets its commands finish.
    pub closing: &'a CancellationToken,
}

struct Failure {
    why: String,
    /// The run was cut short or never began, so another host may take it over.
    is_interruption: bool,
}

impl Failure {
    fn own(why: String) -> Option<Self> {
        Some(Self { why, is_interruption: false })
    }

    fn interruption(why: impl Into<String>) -> Option<Self> {
        Some(Self { why: why.into(), is_interruption: true })
    }
}

/// The status as a shell gives it, and in words.
fn describe(status: ExitStatus) -> (u8, String) {
    match (status.code(), status.signal().unwrap_or(0)) {
        (Some(code), _) => (code as u8, format!("exit status {code}")),
        (None, number) => {
            let name = Signal::try_from(number).map(|name| format!(" ({name})"));
            (128 + number as u8, format!("killed by signal {number}{}", name.unwrap_or_default()))
        }
    }
}

/// In the order of the names.
fn leases(attempt: &Attempt) -> Vec<&Lease> {
    let of = |name: &Name| attempt.grant.leases.iter().find(|lease| lease.name == name.as_str());
    attempt.names.iter().filter_map(of).collect()
}

/// The lease's own note is cut short where both do not fit.
fn both(own: Option<String>, failure: &str) -> Option<Note> {
    let failure = &failure[..failure.floor_char_boundary(200)];
    let own = own.map(|own| format!("{}; ", &own[..own.floor_char_boundary(254 - failure.len())]));
    (own.unwrap_or_default() + failure).parse().ok()
}

impl Performer for Guard<'_> {
    const OUTLIVES_REFUSALS: bool = false;

    async fn stopped(&mut self) -> i32 {
        match self.repeats {
            true => self.signals.next_stop().await as i32,
            false => self.signals.next().await as i32,
        }
    }

    fn is_stopping(&self) -> bool {
        self.signals.stop.is_some()
    }

    async fn perform(&mut self, mut attempt: Attempt) -> Ran {
        let (started, mut tail) = (Moment::now(), None);
        let ending = self.run(&mut attempt, &mut tail).await;
        let (ran, failure) = match self.judge(&attempt, ending).await {
            Ok(judged) => judged,
            Err(exit) => return Ran { exit, may_retry: false },
        };
        let took = output::span(millis(started.elapsed()));
        let words = failure.as_ref().map(|it| format!("failed after {took}: {}", it.why));
        self.say(&attempt, words.unwrap_or(format!("done after {took}")));
        if let Some(tail) = &mut tail {
            let _ = timeout(DRAIN_WITHIN, tail.drained()).await;
        }
        if attempt.is_own && ran.exit.status == exit::LEASE_LOST && ran.exit.message.is_some() {
            self.client
                .withdraw(&attempt.names, &attempt.grant.token, tail.as_ref().map(Tail::text))
                .await;
        } else if attempt.is_own {
            self.release(&attempt, failure, tail.as_ref().map(Tail::text)).await;
        } else if let Some(failure) = failure {
            self.mark_as_failed(&attempt, &failure.why).await;
        }
        if let Some(tail) = &mut tail {
            tail.drained().await;
        }
        ran
    }
}

impl Guard<'_> {
    fn say(&self, attempt: &Attempt, line: impl Display) {
        if self.plan.verbose {
            output::warn(format!("{}: {line}", attempt.names[0]));
        }
    }

    fn command(&self, attempt: &Attempt, marks: &Marks) -> io::Result<Command> {
        let leases = leases(attempt);
        let number = leases[0].attempt.map(|number| number.to_string());
        let which = number.as_ref().map(|number| format!(", attempt {number}"));
        self.say(
            attempt,
            format!("running under fence {}{}", leases[0].fence, which.unwrap_or_default()),
        );
        let fences: Vec<_> = leases.iter().map(|lease| lease.fence.to_string()).collect();
        let mut command = match &self.plan.program {
            Program::Cron(launch) => launch.command()?,
            Program::Words(words) => {
                let mut command = Command::new(&words[0]);
                command.args(&words[1..]);
                command
            }
        };
        command
            .env("LEASEHOLD_NAME", &leases[0].name)
            .env("LEASEHOLD_TOKEN", attempt.grant.token.expose())
            .env("LEASEHOLD_FENCE", &fences[0])
            .env("LEASEHOLD_FENCES", fences.join(" "))
            .env("LEASEHOLD_ONCE", attempt.once.as_ref().map_or("", OnceId::as_str))
            .env("LEASEHOLD_ATTEMPT", number.unwrap_or_default())
            .env(Marks::VARIABLE, &marks.0);
        Ok(command)
    }

    /// The attempt's deadline moves with each renewal.
    async fn run(&mut self, attempt: &mut Attempt, tail: &mut Option<Tail>) -> io::Result<Ending> {
        let Plan { timeout, kill_after, target, .. } = *self.plan;
        let marks = self.marks.with(&attempt.grant.leases);
        if attempt.grant.deadline.left() < attempt.grant.ttl / 4 {
            return Ok(Ending::Lapsed(None));
        }
        let mut command = match self.command(attempt, &marks) {
            Ok(command) => command,
            Err(error) => return Ok(Ending::NotStarted(error)),
        };
        *tail = self.plan.keep_output.then(|| Tail::of(&mut command)).transpose()?;
        let mut job = Job {
            supervisor: self.supervisor,
            client: self.client,
            names: &attempt.names,
            grant: attempt.grant.clone(),
            limits: Limits { timeout, kill_after, target },
            due_ms: timeout
                .and(attempt.once.as_ref())
                .map(|_| due_while_running(Some(attempt.grant.ttl))),
            warn: output::warn,
        };
        let ending = job.run(command, &marks, &mut self.signals).await;
        attempt.grant = job.grant;
        ending
    }

    /// With why it failed, if it did. An error means that the lease must not be released.
    async fn judge(
        &self,
        attempt: &Attempt,
        ending: io::Result<Ending>,
    ) -> Result<(Ran, Option<Failure>), Exit> {
        let name = &attempt.names[0];
        let stopped = |why: &str| {
            Exit::new(
                exit::LEASE_LOST,
                format!("stopped the command, because the lease on {name} {why}"),
            )
        };
        let (exit, failure, may_retry) = match ending {
            Ok(Ending::Finished(status)) => {
                let (status, words) = describe(status);
                // A service manager may send TERM to the commands as well as to their host.
                let fell_with_its_host =
                    self.closing.is_cancelled() && status == 128 + Signal::SIGTERM as u8;
                let failure = match self.signals.stop {
                    Some(signal) => Failure::interruption(format!("stopped by {signal}: {words}")),
                    None if fell_with_its_host => Failure::interruption(words),
                    None => Failure::own(words).filter(|_| status != 0),
                };
                (Exit::silent(status), failure, status != 0)
            }
            Ok(Ending::TimedOut) => {
                let note = format!(
                    "timed out after {}",
                    output::span(self.plan.timeout.map_or(0, millis))
                );
                (
                    Exit::new(exit::TIMED_OUT, format!("stopped the command of {name}: it {note}")),
                    Failure::own(note),
                    true,
                )
            }
            Ok(Ending::Revoked) => (
                stopped(self.why_revoked(attempt).await),
                Failure::interruption("its lease was lost"),
                false,
            ),
            Ok(Ending::Lapsed(failure)) => {
                let cause = failure.map(|failure| format!(" ({failure})")).unwrap_or_default();
                let why = "could not be renewed in time";
                (
                    stopped(&format!("{why}{cause}")),
                    Failure::interruption(format!("its lease {why}")),
                    true,
                )
            }
            Ok(Ending::Unstoppable) => {
                let message = format!(
                    "the lease on {name} is lost, and KILL has not stopped the command. Stop it by hand"
                );
                return Err(Exit::new(exit::LEASE_LOST, message));
            }
            Ok(Ending::NotStarted(error)) => {
                let status = if error.kind() == ErrorKind::NotFound {
                    exit::NOT_FOUND
                } else {
                    exit::CANNOT_EXECUTE
                };
                let message = match &self.plan.program {
                    Program::Words(words) => format!("cannot run {}: {error}", words[0].display()),
                    Program::Cron(_) => format!("cannot run its SHELL: {error}"),
                };
                (
                    Exit::new(status, message),
                    Failure::interruption(format!("exit status {status}: {error}")),
                    false,
                )
            }
            Err(error) => {
                let message = format!("cannot start the watchdog: {error}");
                (Exit::new(exit::CANNOT_EXECUTE, &message), Failure::interruption(message), false)
            }
        };
        Ok((Ran { exit, may_retry }, failure))
    }

    async fn why_revoked(&self, Attempt { names, once, .. }: &Attempt) -> &'static str {
        match once {
            Some(once) if matches!(self.client.get_once(&names[0], once).await, Ok(Some(mark)) if mark.outcome.as_deref() == Some("cancelled")) => {
                "was revoked: its run is cancelled"
            }
            _ => "was revoked, or the store lost it",
        }
    }

    /// So that the caller's release is on record as failed.
    async fn mark_as_failed(&self, attempt: &Attempt, why: &str) {
        for (name, lease) in attempt.names.iter().zip(leases(attempt)) {
            let request = RenewRequest {
                token: attempt.grant.token.clone(),
                ttl_ms: Some(MIN_TTL_MS),
                note: both(self.client.note_of(name, lease.fence).await, why),
                due_ms: None,
                failed: Some(true),
            };
            if let Err(error) = self.client.renew(name, &request).await {
                output::warn(format!("could not mark the lease on {name} as failed: {error}"));
            }
        }
    }

    /// A failure only warns: the command's status is what counts.
    async fn release(
        &mut self,
        attempt: &Attempt,
        failure: Option<Failure>,
        output: Option<String>,
    ) {
        let (client, names, name) = (self.client, &attempt.names, &attempt.names[0]);
        let (grant, once) = (&attempt.grant, attempt.once.as_ref());
        let outcome = Some(if failure.is_some() { Outcome::Failed } else { Outcome::Done });
        let done = once.filter(|_| failure.is_none());
        let (ended, is_interruption) = match &failure {
            Some(failure) => ("has failed", failure.is_interruption),
            None => ("is done", false),
        };
        let note = match failure.filter(|_| attempt.is_on_record) {
            Some(it) => both(client.note_of(name, leases(attempt)[0].fence).await, &it.why),
            None => None,
        };
        let (token, interrupted) = (grant.token.clone(), is_interruption.then_some(true));
        let request = ReleaseRequest { token, outcome, note, output, interrupted };
        // Unless a server hears of a run's end while the lease lasts, another host takes it over.
        let must_tell = once.is_some() && !is_interruption;
        let (until, mut told) = (if must_tell { grant.deadline } else { Moment::now() }, false);
        let began = Moment::now();
        let mut on_outage = |why: &ClientError| {
            if must_tell && began.elapsed() > HICCUP && !std::mem::replace(&mut told, true) {
                output::warn(format!(
                    "retrying: the job {ended}, but no server has heard so yet ({why})"
                ));
            }
        };
        let released = tokio::select! {
            released = client.release(names, &request, until, &mut on_outage) => released,
            _ = self.signals.next_stop(), if must_tell => client.release(names, &request, Moment::now(), |_| {}).await,
        };
        match (released, done) {
            (Ok(Some(_)), _) | (Ok(None), None) => {}
            (Err(error), None) => {
                output::warn(format!("could not release {name}, which frees by itself: {error}"))
            }
            (released, Some(once)) => {
                if !matches!(client.get_once(name, once).await, Ok(Some(_))) {
                    let why = released
                        .err()
                        .map_or("the lease had ended".into(), |error| error.to_string());
                    output::warn(format!(
                        "could not mark {once} of {name} as done, so it may run again: {why}"
                    ));
                }
            }
        }
    }
}
