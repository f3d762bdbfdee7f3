//! `--repeat`, and each line of a crontab: one occasion after another.
//!
//! A host asks for an occasion when it is triggered, or when its instant comes. Later than that, it
//! asks only if the job had this schedule then and no pause has ended since. The server grants it
//! unless it is done, cancelled, paused or has failed.

use std::time::Duration;

use jiff::Timestamp;

use super::{Host, Performer, Post, Runner};
use crate::{
    cli::{
        claim::Claim,
        exit::{self, Exit, Result},
        output,
    },
    client::{ClientError, Moment},
    domain::{Occasion, Schedule},
    runner::until,
    wire::{Job, Scheduled},
};

/// An occasion that only an outage kept from running is still run if it is no older than this.
const MADE_UP_FOR: Duration = Duration::from_secs(60);
/// A host that starts joins an occasion that is no older than this.
const JOINED_FOR: Duration = Duration::from_secs(3600);
/// A host that comes to an occasion later than this has missed its instant.
const ON_TIME: Duration = Duration::from_secs(2);

impl Runner<'_> {
    /// Returns only when it is stopped, or on a refusal that every occasion would get.
    pub async fn repeat(&self, performer: &mut impl Performer, host: &Host, post: &Post) -> Result {
        let (schedule, flags, mut behind) = (&post.schedule, &self.flags.claim.occasion, false);
        let mut occasion = tokio::select! {
            _ = performer.stopped() => return Ok(()),
            first = self.first_occasion(host, schedule) => first,
        };
        loop {
            // The clock may have been set back.
            let upcoming = schedule.after(Timestamp::now());
            if upcoming.at <= occasion.at {
                (occasion, behind) = (upcoming, false);
                self.say(format!("the next occasion is {}", occasion.at));
            }
            let trigger = tokio::select! {
                biased;
                _ = performer.stopped() => return Ok(()),
                trigger = post.next_trigger() => Some(trigger),
                is_due = host.clock.reach(occasion.at) => if is_due { None } else { continue },
            };
            let _place = tokio::select! {
                biased;
                _ = performer.stopped() => return Ok(()),
                place = host.place() => place,
            };
            if let Some(trigger) = trigger {
                let terms = flags.triggered(trigger, occasion);
                let mut claim = Claim { until: Moment::NEVER, ..self.claim(&terms) };
                Box::pin(self.attend(performer, &mut claim)).await?;
                continue;
            }
            occasion = self.first_still_wanted(schedule, occasion, behind);
            let is_passed_over = tokio::select! {
                biased;
                _ = performer.stopped() => return Ok(()),
                was_paused = self.was_paused(host, occasion) => was_paused,
            };
            if is_passed_over {
                self.say(format!("{} fell before the end of a pause", occasion.at));
                occasion = schedule.after(occasion.at);
                continue;
            }
            let terms = flags.scheduled(occasion);
            let mut claim = self.claim(&terms);
            let usual = if behind { occasion.gap().min(MADE_UP_FOR) } else { Duration::ZERO };
            claim.until = Moment::now() + self.window(occasion).max(usual);
            claim.in_outage_until = Moment::now() + until(occasion.at + MADE_UP_FOR);
            let status = Box::pin(self.attend(performer, &mut claim)).await?;
            behind = behind && status != exit::HELD || claim.met_outage;
            occasion = schedule.after(occasion.at);
        }
    }

    /// The latest one, if a deploy or a restart may have left it undone, and otherwise the next.
    async fn first_occasion(&self, host: &Host, schedule: &Schedule) -> Occasion {
        let (latest, catch_up) =
            (schedule.latest(Timestamp::now()), self.flags.claim.occasion.catch_up);
        let is_young = || latest.at + catch_up.unwrap_or(JOINED_FOR) >= Timestamp::now();
        while schedule.expression.fires() && is_young() && Timestamp::now() < latest.next {
            let _turn = host.questions.acquire().await;
            match self.client.job(&self.names[0]).await {
                Ok(job) if was_scheduled(job.as_ref(), schedule, latest, catch_up.is_some()) => {
                    return latest;
                }
                Err(ClientError::Unanswered { .. }) => {}
                _ => break,
            }
        }
        schedule.after(latest.at)
    }

    /// Whether a pause has ended since an instant that this host has missed. A run that was cut
    /// short is still taken over.
    async fn was_paused(&self, host: &Host, occasion: Occasion) -> bool {
        while occasion.at + ON_TIME < Timestamp::now() {
            let _turn = host.questions.acquire().await;
            match self.client.job(&self.names[0]).await {
                Ok(Some(job)) => {
                    let resumed_at = job.scheduled.as_ref().and_then(|known| known.resumed_at);
                    return resumed_at > Some(occasion.at) && !has_begun(&job, occasion);
                }
                Err(ClientError::Unanswered { .. }) => {}
                _ => break,
            }
        }
        false
    }

    /// Gives the occasion's status, or the exit if there is to be no other.
    async fn attend<P: Performer>(&self, performer: &mut P, claim: &mut Claim<'_>) -> Result<u8> {
        let Exit { status, message } =
            self.occasion(performer, claim).await.err().unwrap_or(Exit::silent(0));
        // Only the server's own refusals have a message, and the command's statuses have none.
        let is_hopeless = message.is_some() && matches!(status, exit::USAGE | exit::DENIED);
        if !P::OUTLIVES_REFUSALS && (performer.is_stopping() || is_hopeless) {
            return Err(Exit { status, message });
        } else if let Some(once) =
            claim.terms.once.as_ref().filter(|_| status != 0 && !claim.was_left)
        {
            let why = message.unwrap_or(format!("exit status {status}"));
            output::warn(format!("{once} of {}: {why}", self.names[0]));
        }
        Ok(status)
    }

    /// How much longer a host waits in line for this occasion.
    fn window(&self, occasion: Occasion) -> Duration {
        let age = Timestamp::now().duration_since(occasion.at).try_into().unwrap_or_default();
        self.flags.claim.wait.unwrap_or(occasion.gap()).saturating_sub(age)
    }

    /// Passes over what a long run, a long wait or a suspended host has let go by.
    fn first_still_wanted(
        &self,
        schedule: &Schedule,
        occasion: Occasion,
        behind: bool,
    ) -> Occasion {
        let now = Timestamp::now();
        if now < occasion.next {
            return occasion;
        }
        let waited = self.flags.claim.wait.unwrap_or_default().min(Duration::from_secs(86_400));
        let oldest =
            schedule.after(now - waited.max(if behind { MADE_UP_FOR } else { Duration::ZERO }));
        let first = std::cmp::min_by_key(oldest, schedule.latest(now), |occasion| occasion.at);
        if first.at <= occasion.at {
            return occasion;
        }
        self.say(format!("too late for the occasions from {} until {}", occasion.at, first.at));
        first
    }
}

fn has_begun(job: &Job, occasion: Occasion) -> bool {
    job.last_run.as_ref().is_some_and(|run| run.once == Some(occasion.at.to_string()))
}

/// Whether the job had this schedule at the occasion's instant. With `covers_a_new_job`, its first
/// schedule counts for the time before it too.
fn was_scheduled(
    job: Option<&Job>,
    schedule: &Schedule,
    occasion: Occasion,
    covers_a_new_job: bool,
) -> bool {
    let fits = |known: &Scheduled| {
        (&*known.schedule, &*known.tz) == (schedule.expression.as_str(), schedule.zone_name())
            && (known.since <= occasion.at || covers_a_new_job && !known.is_changed)
            && known.resumed_at <= Some(occasion.at)
    };
    job.is_some_and(|job| has_begun(job, occasion))
        || job.and_then(|job| job.scheduled.as_ref()).map_or(covers_a_new_job, fits)
}
