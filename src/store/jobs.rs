//! One method for each thing that can be done to a job.

use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::{
    Page, Result, Store,
    list::Index,
    protocol::{self as op, Cancelled, Keys, Operation, Printed, Reviewed, Triggered},
};
use crate::domain::{
    Attended, DEFAULT_REMEMBER_MS, DoneMark, Host, Job, JobState, MAX_REMEMBER_MS, Name, News,
    NotTriggered, Note, Notice, OnceId, Output, Run, Schedule, TRIGGER, random_hex,
};

const OCCASIONS_AT_ONCE: usize = 16;

impl Store {
    /// Returns None if no once ID is given and no run is going. If the occasion was closed already,
    /// the mark is the earlier one.
    pub async fn cancel(
        &self,
        name: &Name,
        once: Option<&OnceId>,
        note: Option<&Note>,
    ) -> Result<Option<DoneMark>> {
        self.need_room().await?;
        let remember =
            (DEFAULT_REMEMBER_MS + once.and_then(ms_until).unwrap_or(0)).min(MAX_REMEMBER_MS);
        Ok(match self.confirmed(name, op::Cancel { once, note, remember }).await? {
            Cancelled::Closed(mark) => Some(mark),
            Cancelled::NotRunning => None,
        })
    }

    pub async fn pause_job(
        &self,
        name: &Name,
        length: Option<u64>,
        note: Option<&Note>,
        key: Option<&Name>,
    ) -> Result<Job> {
        self.need_room().await?;
        self.confirmed(name, op::PauseJob { length, note, key }).await
    }

    pub async fn resume_job(&self, name: &Name) -> Result<Job> {
        self.on_lock(name, op::ResumeJob {}).await
    }

    pub async fn retire_job(&self, name: &Name) -> Result<()> {
        self.on_lock(name, op::RetireJob {}).await.map(drop)
    }

    pub async fn job(&self, name: &Name) -> Result<Job> {
        self.on_lock(name, op::GetJob {}).await
    }

    pub async fn output(
        &self,
        name: &Name,
        failed: bool,
        fence: Option<u64>,
    ) -> Result<Option<Output>> {
        Ok(match self.on_lock(name, op::GetOutput { failed, fence }).await? {
            Printed::Kept(output) => Some(output),
            Printed::Nothing => None,
        })
    }

    /// Lists the host as attending the job, for `stay` milliseconds.
    pub async fn attend(&self, host: &Host, job: &Attended, stay: u64) -> Result<News> {
        let (schedule, now) = (&job.schedule, Timestamp::now());
        let due = schedule.due_after(now).duration_since(now).as_millis() as u64;
        let attend = op::Attend {
            id: &hex::encode(host.id),
            owner: &host.owner,
            schedule: schedule.expression.as_str(),
            tz: schedule.zone_name(),
            digest: job.digest.as_ref(),
            source: job.source.as_ref(),
            command: job.command.as_deref(),
            stay,
            may_add: stay > 0 && self.recovery.no_room_for_lasting().is_none(),
            retire: host.retires,
            due: schedule.expression.fires().then_some(due.min(MAX_REMEMBER_MS)),
            remember: DEFAULT_REMEMBER_MS,
            after: job.after,
        };
        self.on_lock(&job.name, attend).await
    }

    pub async fn trigger(
        &self,
        name: &Name,
        note: Option<&Note>,
    ) -> Result<std::result::Result<OnceId, NotTriggered>> {
        self.need_room().await?;
        let once = format!("{TRIGGER}{:.0}-{}", Timestamp::now(), random_hex::<3>());
        let once = once.parse().expect("it is a valid once ID");
        Ok(match self.confirmed(name, op::Trigger { once: &once, note }).await? {
            Triggered::Pending => Ok(once),
            Triggered::NoHosts => Err(NotTriggered::NoHosts),
            Triggered::Paused(pause) => Err(NotTriggered::Paused(pause)),
            Triggered::TooMany => Err(NotTriggered::TooMany),
        })
    }

    pub async fn runs(&self, name: &Name, limit: u64) -> Result<Vec<Run>> {
        self.on_lock(name, op::Runs { limit }).await
    }

    /// `prefixes` must be sorted, and none may start with another.
    pub async fn list_jobs(
        &self,
        prefixes: &[&str],
        state: Option<JobState>,
        after: Option<Name>,
        limit: usize,
    ) -> Result<Page<Job>> {
        let _turn = self.turn_for_a_page().await?;
        if state.is_some() {
            // Maintenance may not yet have seen that a job has become overdue.
            try_join_all(self.layout().buckets().map(|bucket| self.refile_jobs(bucket))).await?;
        }
        let read = async |name: Name| {
            let job = self.job(&name).await?;
            let is_wanted = job.exists && state.is_none_or(|state| state == job.state);
            Ok(is_wanted.then_some((name, job)))
        };
        self.page(Index::Jobs(state), prefixes, after, limit, read, |_| 1).await
    }

    /// Returns the counts that the last heartbeats brought.
    pub fn job_counts(&self) -> impl Iterator<Item = (JobState, u64)> {
        let mut sums = [0; JobState::ALL.len()];
        for bucket in self.layout().buckets() {
            let record = &self.recovery.news(bucket).job_counts;
            for (sum, count) in sums.iter_mut().zip(record.as_chunks().0) {
                *sum += u64::from(u32::from_be_bytes(*count));
            }
        }
        JobState::ALL.into_iter().zip(sums)
    }

    /// Updates the index for the bucket's jobs whose state has changed just because time has
    /// passed.
    pub(super) async fn refile_jobs(&self, bucket: usize) -> Result<()> {
        loop {
            let stale = self.on_bucket(bucket, op::TakeSurvey {}).await?.stale_jobs;
            if stale.is_empty() {
                return Ok(());
            }
            try_join_all(stale.into_iter().map(|name| self.review_job(name))).await?;
        }
    }

    async fn review_job(&self, name: Name) -> Result<()> {
        match self.on_lock(&name, op::ReviewJob {}).await? {
            Reviewed::Send(notice) => _ = self.notices.0.try_send((name, notice)),
            Reviewed::Check(unchecked) => self.check_occasions(&name, unchecked).await?,
            Reviewed::Quiet => {}
        }
        Ok(())
    }

    /// Tells the store which occasions should have started by now, a bounded number at a time.
    async fn check_occasions(&self, name: &Name, unchecked: op::Unchecked) -> Result<()> {
        let op::Unchecked { schedule, tz, after, now } = unchecked;
        let (mut instants, mut onces, mut next_check) = (Vec::new(), Vec::new(), 0);
        let ms = |time: Timestamp| time.as_millisecond() as u64;
        if let Some(schedule) = Schedule::read(&schedule, &tz) {
            let mut last = Timestamp::from_millisecond(after as i64).unwrap_or_default();
            loop {
                let occasion = schedule.after(last);
                (last, next_check) = (occasion.at, ms(occasion.is_due()));
                if next_check > now || instants.len() == OCCASIONS_AT_ONCE {
                    break;
                }
                instants.push(ms(occasion.at));
                onces.push(occasion.at.to_string());
            }
        }
        let check = op::CheckOccasions { after, instants: &instants, onces: &onces, next_check };
        self.on_lock(name, check).await.map(drop)
    }

    /// Waits for a notice that this server should send. Call `notified` with the result.
    pub async fn next_notice(&self) -> (Name, Notice) {
        self.notices.1.lock().await.recv().await.expect("the store has the sender")
    }

    pub async fn notified(&self, name: &Name, id: u64, retry: Option<Duration>) -> Result<()> {
        let retry = retry.map(|after| after.as_millis() as u64);
        self.on_lock(name, op::Notified { id, retry }).await.map(drop)
    }

    pub(super) async fn need_room(&self) -> Result<()> {
        self.recovery
            .check_room_for_lasting()
            .await
            .map_or(Ok(()), |why| Err(self.refuse(Some(why))))
    }

    async fn confirmed<Op: Operation>(&self, name: &Name, operation: Op) -> Result<Op::Reply> {
        self.report(name, Keys::All, &operation).await?.confirmed_reply()
    }
}

/// If the once ID is an instant, returns how far off that is. A cancel must be remembered until
/// then.
fn ms_until(once: &OnceId) -> Option<u64> {
    let as_date = || format!("{once}T23:59:59Z").parse();
    let at: Timestamp = once.as_str().parse().or_else(|_| as_date()).ok()?;
    at.duration_since(Timestamp::now()).as_millis().try_into().ok()
}
