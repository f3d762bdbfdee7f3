//! The attempts of one host at one occasion, or at a plain lock.

use std::{fmt::Display, time::Duration};

use super::{JobFlags, SHORTEST_TTL};
use crate::{
    cli::{
        claim::{Caller, Claim, Miss, why_closed},
        exit::{self, Exit, Result},
        occasion::Terms,
        output,
    },
    client::{Client, Grant, Moment},
    domain::{Name, OnceId, Token},
    wire::{Code, Problem},
};

/// Grants that may come too late to use before the network counts as down.
const LATE_GRANTS: usize = 3;
/// More than hosts' clocks usually differ by.
const EARLY: Duration = Duration::from_secs(60);

/// A lease to run the command under.
pub struct Attempt {
    /// Those of the grant. The first is the one that the command is told of.
    pub names: Vec<Name>,
    pub grant: Grant,
    pub once: Option<OnceId>,
    pub is_on_record: bool,
    /// A lease that is not stays held.
    pub is_own: bool,
}

pub struct Ran {
    pub exit: Exit,
    /// It failed in a way that another attempt on this host may not.
    pub may_retry: bool,
}

/// What runs the command, once there is a lease.
pub trait Performer {
    /// It has other jobs, so a refusal of one is no reason to end.
    const OUTLIVES_REFUSALS: bool;

    /// Returns a signal's number when no more is to be started.
    async fn stopped(&mut self) -> i32;

    fn is_stopping(&self) -> bool;

    async fn perform(&mut self, attempt: Attempt) -> Ran;
}

/// What all the occasions and attempts of one job share.
pub struct Runner<'a> {
    pub flags: &'a JobFlags,
    pub client: &'a Client,
    pub names: &'a [Name],
    pub caller: &'a Caller,
    pub repeats: bool,
}

impl<'a> Runner<'a> {
    pub(super) fn say(&self, line: impl Display) {
        if self.flags.verbose {
            output::warn(format!("{}: {line}", self.names[0]));
        }
    }

    pub(super) fn claim<'t>(&self, terms: &'t Terms) -> Claim<'t>
    where
        'a: 't,
    {
        let JobFlags { claim, ttl, timeout, verbose, .. } = self.flags;
        let claim = claim.claim(self.names, terms, self.caller, *ttl);
        Claim { verbose: *verbose, timeout: *timeout, ..claim }
    }

    /// Runs the command until it is done, or this host is to try no more.
    pub(super) async fn occasion(
        &self,
        performer: &mut impl Performer,
        claim: &mut Claim<'_>,
    ) -> Result {
        let (flags, once, mut last_exit) = (&self.flags.claim, claim.terms.once.as_ref(), None);
        once.inspect(|once| self.say(format!("the occasion is {once}")));
        loop {
            let grant = match self.acquire(performer, claim).await {
                Ok(grant) => grant,
                Err(Miss::Failed(exit)) => return Err(exit),
                Err(Miss::Held(exit)) => return Err(last_exit.unwrap_or(exit)),
                Err(Miss::Closed(problem)) => return self.closed(&problem, last_exit),
            };
            let is_granted = |name: &&Name| grant.leases.iter().any(|it| it.name == name.as_str());
            let names = self.names.iter().filter(is_granted).cloned().collect();
            let is_on_record = once.is_some() || claim.terms.remember_ms.is_some();
            let attempt = Attempt { names, grant, once: once.cloned(), is_on_record, is_own: true };
            let ran = performer.perform(attempt).await;
            if !ran.may_retry || flags.occasion.attempts.is_none() || performer.is_stopping() {
                return Err(ran.exit);
            }
            ran.exit.message.inspect(|message| output::warn(message));
            last_exit = Some(Exit::silent(ran.exit.status));
            let delay = flags.occasion.retry_delay;
            let delayed = delay.map(|delay| Moment::now() + delay + Duration::from_secs(1));
            (claim.token, claim.until) =
                (Token::random(), claim.until.max(delayed.unwrap_or(claim.until)));
        }
    }

    fn closed(&self, problem: &Problem, last_exit: Option<Exit>) -> Result {
        let why = why_closed(&self.names[0], problem);
        let is_early = problem.done.as_ref().is_some_and(|mark| {
            mark.outcome.as_deref() == Some("done")
                && mark.id.parse().is_ok_and(|at: jiff::Timestamp| mark.finished_at + EARLY < at)
        });
        match last_exit {
            None if problem.is(Code::ATTEMPTS_SPENT) => {
                return Err(Exit::new(exit::ATTEMPTS_SPENT, why));
            }
            // A schedule goes on by itself. Any other caller must learn that its work was not done.
            None if problem.is(Code::PAUSED) && !self.flags.claim.occasion.recurs() => {
                return Err(Exit::new(exit::HELD, why));
            }
            _ if is_early && self.repeats => {
                output::warn(format!("{why}, so some host's clock is or was ahead"))
            }
            _ => self.say(why),
        }
        last_exit.filter(|_| !problem.is(Code::ALREADY_DONE)).map_or(Ok(()), Err)
    }

    /// A grant with enough of its time left to start the command.
    async fn acquire(
        &self,
        performer: &mut impl Performer,
        claim: &mut Claim<'_>,
    ) -> std::result::Result<Grant, Miss> {
        let mut exit =
            Exit::new(exit::UNAVAILABLE, "replies take over half of the lease. Raise --ttl");
        for _ in 0..LATE_GRANTS {
            let grant = claim.acquire(self.client, performer.stopped()).await?;
            if grant.ttl < SHORTEST_TTL {
                exit =
                    Exit::usage("`run` needs a lease of 1s, which the server's --max-ttl forbids");
                break;
            } else if grant.deadline.left() >= grant.ttl / 2 {
                return Ok(grant);
            }
        }
        self.client.withdraw(self.names, &claim.token, None).await;
        Err(Miss::Failed(exit))
    }
}
