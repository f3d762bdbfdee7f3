//! The flags and the wait that `run` and `acquire` share.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use clap::Args;

use super::{
    exit::{self, Exit},
    occasion::{OccasionFlags, Terms},
    output,
    values::{duration, duration_from, millis},
};
use crate::{
    client::{Client, ClientError, Grant, Moment, Wait},
    domain::{
        DEFAULT_TTL_MS, MAX_LIMIT, MAX_REMEMBER_MS, MIN_TTL_MS, Mode, Name, Note, Owner, Token,
    },
    runner::{Marks, until},
    wire::{AcquireRequest, Code, Holder, MAX_NAMES, Problem, Reason},
};

/// A shorter outage, as when a server is replaced, is not worth a line.
pub const HICCUP: Duration = Duration::from_millis(1_500);

/// After a long run, the next occasion has this long to start.
const BETWEEN_RUNS_MS: u64 = 5_000;

#[derive(Args)]
pub struct ClaimFlags {
    /// The lock
    pub name: Name,
    /// Hold this lock too: all of them or none. Repeat it for more
    #[arg(long, value_name = "NAME", conflicts_with_all = ["occasion", "limit", "min_hold"])]
    also: Vec<Name>,
    /// Take this lock instead, if those before it are not free. Repeat it for more
    #[arg(long, value_name = "NAME", conflicts_with_all = ["also", "occasion", "shared", "limit", "min_hold"])]
    pub or: Vec<Name>,
    /// How long to wait in line, or `forever`. The default is 0 for a plain lock. It is forever
    /// with --once, one period with --once-per, and until the next instant with --schedule
    #[arg(long, value_name = "D|forever", value_parser = wait)]
    pub wait: Option<Duration>,
    /// Hold the lock together with other shared leases
    #[arg(long)]
    pub shared: bool,
    /// Be one of at most N holders
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_LIMIT))]
    pub limit: Option<u64>,
    /// After a success, keep the lock until this long after the grant
    #[arg(long, value_name = "D", value_parser = duration, conflicts_with_all = ["shared", "limit"])]
    min_hold: Option<Duration>,
    /// Take the lock even if it is paused, as for a hotfix. It needs an admin's key, is logged, and
    /// shows in `leasehold runs`
    #[arg(long, conflicts_with_all = ["also", "or"])]
    override_pause: bool,
    /// A label that others see. Default: host:pid
    #[arg(long, value_name = "S")]
    pub owner: Option<Owner>,
    /// What others see of the work, such as a reason or a leader's address
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    /// The longest that one request waits. Keep it below any proxy's time-out
    #[arg(long, value_name = "D", env = "LEASEHOLD_POLL", default_value = "5s",
          value_parser = duration_from(Duration::from_millis(100)))]
    pub poll: Duration,
    /// The exit status when someone else holds the lock. With 0, nothing is printed either
    #[arg(short = 'E', long, value_name = "CODE", default_value_t = exit::HELD)]
    conflict_exit_code: u8,
    #[command(flatten)]
    pub occasion: OccasionFlags,
}

fn wait(text: &str) -> Result<Duration, String> {
    if text.eq_ignore_ascii_case("forever") { Ok(Duration::MAX) } else { duration(text) }
}

pub fn this_process() -> Owner {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let host: String = host.to_string_lossy().chars().take(60).collect();
    format!("{host}:{}", std::process::id()).parse().expect("it is short enough")
}

/// The first, and then the others, each once.
pub fn distinct(first: &Name, others: &[Name]) -> exit::Result<Vec<Name>> {
    let mut names = vec![first.clone()];
    for name in others {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    let too_many = || Exit::usage(format!("--also and --or allow {MAX_NAMES} locks in all"));
    (names.len() <= MAX_NAMES).then_some(names).ok_or_else(too_many)
}

/// How long a run with a time-out keeps its job from being overdue, from each renewal on.
pub fn due_while_running(ttl: Option<Duration>) -> u64 {
    (ttl.map_or(DEFAULT_TTL_MS, millis) + BETWEEN_RUNS_MS).min(MAX_REMEMBER_MS)
}

/// The leases that whoever started this process holds.
#[derive(Default)]
pub struct Caller {
    pub token: Option<Token>,
    pub marks: Marks,
}

/// One acquisition. Every try of it carries the same token and the same once ID.
pub struct Claim<'a> {
    pub flags: &'a ClaimFlags,
    pub names: &'a [Name],
    pub terms: &'a Terms,
    pub token: Token,
    pub ttl: Option<Duration>,
    pub until: Moment,
    pub in_outage_until: Moment,
    pub caller: &'a Caller,
    pub verbose: bool,
    /// Some of the wait was for a server, not a holder.
    pub met_outage: bool,
    /// It was told to stop while it waited.
    pub was_left: bool,
    /// How long the job's runs may take.
    pub timeout: Option<Duration>,
}

/// Why a claim got no lease.
pub enum Miss {
    /// Done, cancelled, paused or spent: the occasion is not to be run.
    Closed(Problem),
    Held(Exit),
    Failed(Exit),
}

impl ClaimFlags {
    pub fn names(&self) -> exit::Result<Vec<Name>> {
        distinct(&self.name, &[&self.also[..], &self.or].concat())
    }

    pub fn claim<'a>(
        &'a self,
        names: &'a [Name],
        terms: &'a Terms,
        caller: &'a Caller,
        ttl: Option<Duration>,
    ) -> Claim<'a> {
        let (token, now) = (Token::random(), Moment::now());
        let until = now + self.wait.unwrap_or(terms.standby);
        Claim {
            flags: self,
            names,
            terms,
            token,
            ttl,
            until,
            in_outage_until: now,
            caller,
            verbose: false,
            met_outage: false,
            was_left: false,
            timeout: None,
        }
    }
}

impl Claim<'_> {
    fn request(&self) -> AcquireRequest {
        let (flags, least_due) =
            (self.flags, self.timeout.map_or(0, |_| due_while_running(self.ttl)));
        AcquireRequest {
            ttl_ms: self.ttl.map(millis),
            token: Some(self.token.clone()),
            owner: Some(flags.owner.clone().unwrap_or_else(this_process)),
            mode: flags.shared.then_some(Mode::Shared),
            limit: flags.limit,
            once: self.terms.once.clone(),
            remember_ms: self.terms.remember_ms,
            min_hold_ms: flags.min_hold.map(millis),
            note: self.terms.note.clone().or(flags.note.clone()),
            attempts: flags.occasion.attempts,
            retry_failed: (!flags.occasion.retries_failures()).then_some(false),
            retry_delay_ms: flags.occasion.retry_delay.map(millis),
            due_ms: self.terms.due.map(|due| millis(until(due)).clamp(least_due, MAX_REMEMBER_MS)),
            override_pause: flags.override_pause.then_some(true),
            ..AcquireRequest::default()
        }
    }

    /// `signalled` leaves the line, and gives the signal.
    pub async fn acquire(
        &mut self,
        client: &Client,
        signalled: impl Future<Output = i32>,
    ) -> Result<Grant, Miss> {
        let (mut shown, mut met_outage, mut is_nested) = (String::new(), false, None);
        let mut outage_began = None;
        let goes_on = async |delay: &ClientError| {
            // Only another holder is waited for in silence.
            let (news, is_usual) = match delay {
                ClientError::Refused(held) => {
                    outage_began = None;
                    if is_nested.is_none() && *is_nested.insert(self.is_callers(client, held).await)
                    {
                        return false;
                    }
                    (
                        format!("waiting: {}", self.obstacle(held)),
                        !held.is_because(Reason::RETRY_DELAY),
                    )
                }
                ClientError::Unanswered { why, is_stopping } => {
                    met_outage = true;
                    outage_began.take_if(|_| *is_stopping);
                    if outage_began.get_or_insert_with(Moment::now).elapsed() < HICCUP
                        || shown.starts_with("retrying")
                    {
                        return true;
                    }
                    (format!("retrying: no server can say yes or no ({why})"), false)
                }
            };
            if news != shown && (!is_usual || self.verbose || io::stderr().is_terminal()) {
                output::warn(&news);
            }
            shown = news;
            true
        };
        let wait = Wait {
            until: self.until,
            in_outage_until: self.in_outage_until,
            poll: self.flags.poll,
            for_any: !self.flags.or.is_empty(),
        };
        let (request, asked) = (self.request(), Moment::now());
        let answer = tokio::select! {
            biased;
            signal = signalled => Err(signal),
            answer = client.acquire(self.names, &request, wait, goes_on) => Ok(answer),
        };
        // A recovery holds a reply up without failing it.
        self.met_outage |= met_outage
            || self.until.max(asked).elapsed() > Duration::from_millis(250)
            || shown.is_empty() && asked.elapsed() > Duration::from_secs(1);
        let exit = match answer {
            Ok(Ok(grant)) => return Ok(grant),
            Ok(Err(ClientError::Refused(held))) if is_nested == Some(true) => Exit::new(
                exit::HELD,
                format!(
                    "{} is held by this command's own caller, so it would wait for ever. To run under that lease, use --reenter",
                    self.name_in(&held)
                ),
            ),
            Ok(Err(ClientError::Refused(problem))) => return Err(self.refused(problem)),
            Ok(Err(unanswered)) => unanswered.into(),
            Err(signal) => {
                self.was_left = true;
                Exit::silent(128 + signal as u8)
            }
        };
        // A try that went unanswered may have won a place, or the lock.
        client.withdraw(self.names, &self.token, None).await;
        Err(Miss::Failed(exit))
    }

    fn refused(&self, problem: Problem) -> Miss {
        match problem.known_code() {
            Some(Code::ALREADY_DONE | Code::PAUSED | Code::ATTEMPTS_SPENT) => Miss::Closed(problem),
            Some(Code::HELD) if self.is_a_timely_run(&problem) => Miss::Held(Exit::silent(0)),
            Some(Code::HELD) => {
                let status = self.flags.conflict_exit_code;
                let message = format!("{}. To wait longer, use --wait", self.obstacle(&problem));
                Miss::Held(Exit { status, message: (status != 0).then_some(message) })
            }
            _ => Miss::Failed(ClientError::Refused(problem).into()),
        }
    }

    /// A scheduled run that is within its time-out is no trouble, so a standby has nothing to say.
    fn is_a_timely_run(&self, held: &Problem) -> bool {
        let (Some(timeout), Some([holder])) = (self.timeout, held.holders.as_deref()) else {
            return false;
        };
        let now = holder.expires_at - Duration::from_millis(holder.ttl_ms);
        self.flags.occasion.recurs() && holder.once.is_some() && now < holder.acquired_at + timeout
    }

    /// Whether the lock cannot free before the caller, which waits for this process, lets it go.
    async fn is_callers(&self, client: &Client, held: &Problem) -> bool {
        let (name, holders) = (self.name_in(held), held.holders.as_deref().unwrap_or_default());
        let has_room =
            self.flags.limit > Some(1) && holders.iter().all(|holder| holder.mode == "shared");
        if has_room || holders.is_empty() || !self.flags.or.is_empty() {
            return false;
        } else if holders
            .iter()
            .any(|holder| self.caller.marks.has_lease(name.as_str(), holder.fence))
        {
            return true;
        }
        let Some(token) = &self.caller.token else { return false };
        matches!(client.held_by(&[name], token, Some(MIN_TTL_MS)).await, Ok(Some(_)))
    }

    fn name_in(&self, held: &Problem) -> Name {
        held.name.as_deref().and_then(|name| name.parse().ok()).unwrap_or(self.flags.name.clone())
    }

    fn obstacle(&self, held: &Problem) -> String {
        let (name, owner) = (self.name_in(held), |holder: &Holder| {
            holder.owner.clone().unwrap_or("someone".into())
        });
        let none = if self.flags.or.is_empty() {
            String::new()
        } else {
            format!("none of the {} is free: ", self.names.len())
        };
        none + &match held.holders.as_deref().unwrap_or_default() {
            [] if held.is_because(Reason::RETRY_DELAY) => {
                format!("the last run of {name} failed less than --retry-delay ago")
            }
            [] => format!("others are in line for {name}"),
            [only] => format!("{name} is held by {}", owner(only)),
            [first, ..] => format!("{name} is held by {} and others", owner(first)),
        }
    }
}

/// Why an occasion is not to be run, in a line.
pub fn why_closed(name: &Name, problem: &Problem) -> String {
    let because =
        |note: &Option<String>| note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    let by = |owner: &Option<String>| {
        owner.as_ref().map(|owner| format!(" by {owner}")).unwrap_or_default()
    };
    match (&problem.done, &problem.last_run, &problem.pause) {
        (Some(mark), ..) if mark.outcome.as_deref() == Some("cancelled") => {
            format!(
                "{} of {name} was cancelled at {:.0}{}",
                mark.id,
                mark.finished_at,
                because(&mark.note)
            )
        }
        (Some(mark), ..) => format!(
            "{} of {name} is already done{}, at {:.0}",
            mark.id,
            by(&mark.owner),
            mark.finished_at
        ),
        (_, Some(run), _) => format!(
            "the attempts at {} of {name} are spent. Attempt {}{}: {}{}",
            output::label(&run.once),
            run.attempt,
            by(&run.owner),
            run.outcome,
            because(&run.note)
        ),
        (.., Some(pause)) => {
            format!("{} {}", problem.name.as_deref().unwrap_or(name.as_str()), pause.describe())
        }
        _ => problem.detail.clone(),
    }
}
