//! What operators ask of jobs.

use jiff::Timestamp;

use super::{Page, Result, Service};
use crate::lock::{
    DEFAULT_REMEMBER_MS, DoneMark, Job, JobState, MAX_REMEMBER_MS, Name, Note, OnceId, Run,
};

impl Service {
    /// None if no once ID is given and none is running. The mark may be an earlier one.
    pub async fn cancel(
        &self,
        name: &Name,
        once: Option<&OnceId>,
        note: Option<&Note>,
    ) -> Result<Option<DoneMark>> {
        self.needs_every_server(name, Some("Cancel"))?;
        let remember_ms = DEFAULT_REMEMBER_MS + once.and_then(ms_until).unwrap_or(0);
        Ok(self.store.cancel(name, once, note, remember_ms.min(MAX_REMEMBER_MS)).await?)
    }

    pub async fn pause_job(
        &self,
        name: &Name,
        for_ms: Option<u64>,
        note: Option<&Note>,
    ) -> Result<Job> {
        self.needs_every_server(name, Some("Pause"))?;
        Ok(self.store.pause_job(name, for_ms, note).await?)
    }

    pub async fn resume_job(&self, name: &Name) -> Result<Job> {
        Ok(self.store.resume_job(name).await?)
    }

    pub async fn retire_job(&self, name: &Name) -> Result<()> {
        Ok(self.store.retire_job(name).await?)
    }

    pub async fn runs(&self, name: &Name, limit: u64) -> Result<Vec<Run>> {
        Ok(self.store.runs(name, limit).await?)
    }

    /// `prefixes` must be sorted, and none may start with another.
    pub async fn list_jobs(
        &self,
        prefixes: &[&str],
        state: Option<JobState>,
        after: Option<Name>,
        limit: usize,
    ) -> Result<Page<Job>> {
        self.in_turn(self.store.list_jobs(prefixes, state, after, limit)).await
    }

    pub fn job_counts(&self) -> impl Iterator<Item = (JobState, u64)> {
        JobState::ALL.into_iter().zip(self.store.job_counts())
    }
}

/// A cancel must outlast the occasion, where the once ID says when that is.
fn ms_until(once: &OnceId) -> Option<u64> {
    let as_date = || format!("{once}T23:59:59Z").parse();
    let at: Timestamp = once.as_str().parse().or_else(|_| as_date()).ok()?;
    at.duration_since(Timestamp::now()).as_millis().try_into().ok()
}
