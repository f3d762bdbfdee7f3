//! The flags and the wait that `run` and `acquire` share.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use clap::{ArgGroup, Args};

use super::{
    exit::{self, Exit, Result},
    output,
    values::{duration, duration_from, millis},
};
use crate::{
    client::{Client, ClientError, Grant, Moment, Wait},
    job::{Period, Signals},
    lock::{MAX_LIMIT, Mode, Name, OnceId, Owner, Token},
    wire::{AcquireRequest, Code, Problem},
};

#[derive(Args)]
#[command(group(ArgGroup::new("occasion").args(["once", "once_per"]).conflicts_with_all(["shared", "limit"])))]
pub struct ClaimFlags {
    /// The lock
    pub name: Name,
    /// How long to wait in line, or `forever`. Default: 0; with --once, forever; with --once-per,
    /// the period
    #[arg(long, value_name = "D|forever", value_parser = wait)]
    wait: Option<Duration>,
    /// Hold the lock together with other shared leases
    #[arg(long)]
    shared: bool,
    /// Be one of at most N holders
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_LIMIT))]
    limit: Option<u64>,
    /// Name this occasion. Once it is done, it does not run again
    #[arg(long, value_name = "ID")]
    once: Option<OnceId>,
    /// Name the occasion after the period that this host's clock is in, such as 1d or 15m
    #[arg(long, value_name = "D", value_parser = period)]
    once_per: Option<Period>,
    /// How long a done occasion is remembered. Default: 24h, or two periods if that is longer
    #[arg(long, value_name = "D", value_parser = duration, requires = "occasion")]
    remember: Option<Duration>,
    /// After a success, keep the lock until this long after the grant
    #[arg(long, value_name = "D", value_parser = duration, conflicts_with_all = ["shared", "limit"])]
    min_hold: Option<Duration>,
    /// A label that others see. Default: host:pid
    #[arg(long, value_name = "S")]
    owner: Option<Owner>,
    /// The longest that one request waits. Keep it below any proxy's time-out
    #[arg(long, value_name = "D", env = "LEASEHOLD_POLL", default_value = "5s",
          value_parser = duration_from(Duration::from_millis(100)))]
    poll: Duration,
    /// The exit status when someone else holds the lock. With 0, nothing is printed either
    #[arg(short = 'E', long, value_name = "CODE", default_value_t = exit::HELD)]
    conflict_exit_code: u8,
}

fn wait(text: &str) -> std::result::Result<Duration, String> {
    if text.eq_ignore_ascii_case("forever") { Ok(Duration::MAX) } else { duration(text) }
}

fn period(text: &str) -> std::result::Result<Period, String> {
    duration(text)?.try_into().map_err(|rule| format!("it {rule}"))
}

/// One acquisition. Every try of it carries the same token and the same once ID.
pub struct Claim<'a> {
    flags: &'a ClaimFlags,
    token: Token,
    pub request: AcquireRequest,
    wait: Wait,
}

impl ClaimFlags {
    pub fn claim(&self, token: Token, ttl: Option<Duration>) -> Claim<'_> {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let request = AcquireRequest {
            ttl_ms: ttl.map(millis),
            token: Some(token.clone()),
            owner: self
                .owner
                .clone()
                .or(format!("{}:{}", host.display(), std::process::id()).parse().ok()),
            mode: self.shared.then_some(Mode::Shared),
            limit: self.limit,
            once: self
                .once
                .clone()
                .or(self.once_per.map(|period| period.once_id(&jiff::ZonedDateTime::now()))),
            remember_ms: self.remember.map(millis).or(self.once_per.map(Period::remember_ms)),
            min_hold_ms: self.min_hold.map(millis),
            ..AcquireRequest::default()
        };
        let standby =
            self.once_per.map(Period::length).or(self.once.as_ref().map(|_| Duration::MAX));
        let until = Moment::now() + self.wait.or(standby).unwrap_or_default();
        Claim { flags: self, token, request, wait: Wait { until, poll: self.poll } }
    }
}

impl Claim<'_> {
    /// None if the once ID is already done. A signal leaves the line and exits.
    pub async fn acquire(&self, client: &Client, signals: &mut Signals) -> Result<Option<Grant>> {
        let name = &self.flags.name;
        let mut shown = String::new();
        let show = |delay: &ClientError| {
            let news = match delay {
                ClientError::Refused(held) => format!("waiting: {}", obstacle(name, held)),
                ClientError::Unanswered(_) => "retrying: no server can say yes or no".into(),
            };
            if io::stderr().is_terminal() && news != shown {
                output::warn(&news);
            }
            shown = news;
        };
        let answer = tokio::select! {
            biased;
            signal = signals.next() => Err(signal),
            answer = client.acquire(name, &self.request, self.wait, show) => Ok(answer),
        };
        let exit = match answer {
            Ok(Ok(grant)) => return Ok(Some(grant)),
            Ok(Err(done)) if done.is(Code::ALREADY_DONE) => return Ok(None),
            Ok(Err(ClientError::Refused(held))) if held.is(Code::HELD) => {
                let status = self.flags.conflict_exit_code;
                let message = format!("{}. To wait longer, use --wait", obstacle(name, &held));
                return Err(Exit { status, message: (status != 0).then_some(message) });
            }
            Ok(Err(refused @ ClientError::Refused(_))) => return Err(refused.into()),
            Ok(Err(unanswered)) => unanswered.into(),
            Err(signal) => Exit::silent(128 + signal as u8),
        };
        // A try that went unanswered may have won a place, or the lock.
        client.withdraw(name, &self.token).await;
        Err(exit)
    }
}

fn obstacle(name: &Name, held: &Problem) -> String {
    let owner = |holder: &crate::wire::Holder| holder.owner.clone().unwrap_or("someone".into());
    match held.holders.as_deref().unwrap_or_default() {
        [] => format!("others are in line for {name}"),
        [only] => format!("{name} is held by {}", owner(only)),
        [first, ..] => format!("{name} is held by {} and others", owner(first)),
    }
}
