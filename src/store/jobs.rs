//! One method for each thing that can be done to a job.

use futures_util::future::try_join_all;

use super::{
    Page, Result, Store,
    list::Index,
    op::{self, Cancelled, Operation},
};
use crate::lock::{DoneMark, Job, JobState, Name, Note, OnceId, Run};

impl Store {
    /// None if no once ID is given and none is running. The mark may be an earlier one.
    pub async fn cancel(
        &self,
        name: &Name,
        once: Option<&OnceId>,
        note: Option<&Note>,
        remember: u64,
    ) -> Result<Option<DoneMark>> {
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
    ) -> Result<Job> {
        self.confirmed(name, op::PauseJob { length, note }).await
    }

    pub async fn resume_job(&self, name: &Name) -> Result<Job> {
        self.on_lock(name, op::ResumeJob {}).await
    }

    pub async fn retire_job(&self, name: &Name) -> Result<()> {
        self.on_lock(name, op::RetireJob {}).await.map(drop)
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
        if state.is_some() {
            // The sweep may not yet have seen that a job has become overdue.
            try_join_all(self.layout().buckets().map(|bucket| self.refile_jobs(bucket))).await?;
        }
        let read = async |name: Name| {
            let job = self.on_lock(&name, op::GetJob { refile: false }).await?;
            let is_wanted = job.exists && state.is_none_or(|state| state == job.state);
            Ok(is_wanted.then_some((name, job)))
        };
        self.page(Index::Jobs(state), prefixes, after, limit, read, |_| 1).await
    }

    /// As the last signatures found them, in the order of `JobState::ALL`.
    pub fn job_counts(&self) -> [u64; 5] {
        let buckets =
            self.layout().buckets().map(|bucket| self.recovery().chores(bucket).job_counts);
        buckets
            .fold([0; 5], |sums, counts| std::array::from_fn(|state| sums[state] + counts[state]))
    }

    /// Moves the bucket's jobs whose state time has changed.
    pub(super) async fn refile_jobs(&self, bucket: usize) -> Result<()> {
        loop {
            let stale = self.on_bucket(bucket, op::FindChores {}).await?.stale_jobs;
            if stale.is_empty() {
                return Ok(());
            }
            try_join_all(stale.iter().map(|name| self.on_lock(name, op::GetJob { refile: true })))
                .await?;
        }
    }

    async fn confirmed<Op: Operation>(&self, name: &Name, operation: Op) -> Result<Op::Reply> {
        let ran = self.report(name, true, &operation).await?;
        ran.confirmed.map(|()| ran.reply)
    }
}
