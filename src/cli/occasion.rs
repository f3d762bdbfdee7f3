//! The flags that name an occasion of a job.

use std::time::Duration;

use clap::{ArgGroup, Args, value_parser};
use jiff::{Timestamp, tz::TimeZone};

use super::{
    exit::{Exit, Result},
    output,
    values::{duration, millis},
};
use crate::{
    domain::{
        DEFAULT_REMEMBER_MS, Expression, MAX_ATTEMPTS, MAX_REMEMBER_MS, Note, Occasion, OnceId,
        Schedule,
    },
    runner::{Period, until},
    wire::PendingTrigger,
};

/// Enough for a row of runs in the console.
const GAPS_REMEMBERED: u32 = 10;
/// A start that is later than this is more likely a mistake than a late timer.
const OLDEST: Duration = Duration::from_secs(86_400);

#[derive(Args)]
#[command(
    group(ArgGroup::new("occasion").multiple(true).args(["once", "once_per", "schedule"]).conflicts_with_all(["shared", "limit"])),
    group(ArgGroup::new("clock").args(["once_per", "schedule"])),
)]
pub struct OccasionFlags {
    /// Run once for each instant of this cron expression, such as '0 3 * * *'. The occasion is the
    /// latest instant that has come
    #[arg(long, value_name = "CRON", help_heading = "Run once")]
    schedule: Option<Expression>,
    /// The zone of --schedule and --once-per, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", value_parser = zone, requires = "clock", help_heading = "Run once")]
    pub tz: Option<TimeZone>,
    /// Give this occasion an ID of your own. Once it is done, it does not run again
    #[arg(long, value_name = "ID", conflicts_with = "once_per", help_heading = "Run once")]
    once: Option<OnceId>,
    /// Run once in each period of this length, such as 1d or 15m, by this host's clock
    #[arg(long, value_name = "D", value_parser = period, help_heading = "Run once")]
    once_per: Option<Period>,
    /// How long an occasion and its runs are remembered. The default is two periods of --once-per
    /// or ten gaps of --schedule, and at least 24h. For a plain lock, this puts the lease on record
    /// for `leasehold runs`
    #[arg(long, value_name = "D", value_parser = duration, help_heading = "Run once")]
    remember: Option<Duration>,
    /// At start, run the latest occasion of --schedule if it is not done and no older than this.
    /// The default is 1d. With --repeat it is 1h, and applies only if the job already had this
    /// schedule
    #[arg(long, value_name = "D", value_parser = duration, requires = "schedule", help_heading = "Run once")]
    pub catch_up: Option<Duration>,
    /// How often an occasion may be started, on all hosts together. With 1 it never starts twice.
    /// By default, a scheduled run that fails is not repeated, and one whose host dies is taken
    /// over
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_ATTEMPTS), requires = "occasion", help_heading = "Run once")]
    pub attempts: Option<u64>,
    /// How long after a failed run the next may start
    #[arg(long, value_name = "D", value_parser = duration, requires = "occasion", help_heading = "Run once")]
    pub retry_delay: Option<Duration>,
}

fn period(text: &str) -> std::result::Result<Period, String> {
    duration(text)?.try_into().map_err(|rule| format!("it {rule}"))
}

pub fn zone(text: &str) -> std::result::Result<TimeZone, &'static str> {
    TimeZone::get(text.trim())
        .map_err(|_| "no such zone is known: write it like Europe/Berlin or UTC")
}

/// A host that sets no zone is in UTC.
fn host_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var("TZ")) {
        (Ok(zone), _) => Ok(zone),
        (Err(_), Ok(name)) => Err(Exit::usage(format!(
            "TZ is {name:?}, which is no known zone. Correct it, or give --tz"
        ))),
        (Err(_), Err(_)) => Ok(TimeZone::UTC),
    }
}

fn is_utc(zone: &TimeZone) -> bool {
    let now = Timestamp::now();
    zone.to_offset(now).is_zero()
        && zone.following(now).take(4).all(|change| change.offset().is_zero())
}

/// The zone of a schedule, on which all hosts must agree.
pub fn shared_zone(given: Option<TimeZone>) -> Result<TimeZone> {
    if let Some(given) = given {
        return Ok(given);
    }
    match host_zone()? {
        own if is_utc(&own) => Ok(TimeZone::UTC),
        own => Err(Exit::usage(format!(
            "this host's zone is not UTC, and other hosts may differ. Say which the schedule means: --tz {}, or --tz UTC",
            own.iana_name().unwrap_or("ZONE")
        ))),
    }
}

/// What an acquisition says of its occasion. All is empty for a plain lease.
#[derive(Default)]
pub struct Terms {
    pub once: Option<OnceId>,
    pub remember_ms: Option<u64>,
    pub due: Option<Timestamp>,
    /// How long a host stands by, unless --wait is given.
    pub standby: Duration,
    /// In place of --note.
    pub note: Option<Note>,
}

impl OccasionFlags {
    pub fn schedule(&self) -> Result<Option<Schedule>> {
        let Some(expression) = self.schedule.clone() else { return Ok(None) };
        Ok(Some(Schedule { expression, zone: shared_zone(self.tz.clone())? }))
    }

    /// Another occasion follows by itself.
    pub fn recurs(&self) -> bool {
        self.schedule.is_some() || self.once_per.is_some()
    }

    /// False if a failure closes the occasion.
    pub fn retries_failures(&self) -> bool {
        !self.recurs() || self.once.is_some() || self.attempts.is_some()
    }

    /// For a start at this moment.
    pub fn now(&self) -> Result<Terms> {
        let remember_ms = self.remember.map(millis);
        if let Some(schedule) = self.schedule()? {
            if !schedule.expression.fires() {
                return Err(Exit::usage("--schedule never fires, because no such day exists"));
            }
            let meant = schedule.meant_at(Timestamp::now());
            let oldest = self.catch_up.unwrap_or(OLDEST);
            if self.once.is_none() && meant.at + oldest < Timestamp::now() {
                return Err(Exit::usage(format!(
                    "the latest occasion, {}, is more than {} old. To run it anyway, give --once {0} or a longer --catch-up. To wait for the next, give --repeat",
                    meant.at,
                    output::span(millis(oldest))
                )));
            }
            return Ok(self.scheduled(meant));
        }
        let Some(period) = self.once_per else {
            let standby = self.once.as_ref().map_or(Duration::ZERO, |_| Duration::MAX);
            return Ok(Terms { once: self.once.clone(), remember_ms, standby, ..Terms::default() });
        };
        if let Some(meant) = period.calendar_schedule() {
            output::warn(format!(
                "--once-per counts months of 30.44 days, so it can skip a calendar month or year. Use --schedule {meant}"
            ));
        }
        let zone = match &self.tz {
            None if period.depends_on_the_zone() => host_zone()?,
            given => given.clone().unwrap_or(TimeZone::UTC),
        };
        let once = Some(period.once_id(&Timestamp::now().to_zoned_datetime(zone)));
        let remember_ms = remember_ms.or(Some(period.remember_ms()));
        Ok(Terms { once, remember_ms, standby: period.length(), ..Terms::default() })
    }

    pub fn scheduled(&self, occasion: Occasion) -> Terms {
        let named = occasion.at.to_string().parse().expect("a time is a valid once ID");
        let usual_ms =
            millis(occasion.gap() * GAPS_REMEMBERED).clamp(DEFAULT_REMEMBER_MS, MAX_REMEMBER_MS);
        Terms {
            once: Some(self.once.clone().unwrap_or(named)),
            remember_ms: Some(self.remember.map_or(usual_ms, millis)),
            due: Some(occasion.next_is_due()),
            standby: until(occasion.next),
            note: None,
        }
    }

    /// It is remembered as long as the schedule's own occasions, and leaves the due time alone.
    pub fn triggered(
        &self,
        PendingTrigger { once, note, .. }: PendingTrigger,
        next: Occasion,
    ) -> Terms {
        Terms { once: Some(once), note, due: None, ..self.scheduled(next) }
    }
}
