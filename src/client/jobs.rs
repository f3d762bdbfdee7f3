//! What operators and hosts ask of jobs.

use reqwest::Method;
use serde_json::json;

use super::{Client, Result, transport::Call};
use crate::{
    domain::{JobState, Name},
    wire::{
        AttendRequest, CancelRequest, Code, DoneMark, Job, JobList, ListQuery, OutputQuery, Run,
        RunList, RunOutput, RunPage, RunsQuery, SearchQuery, TriggerList, TriggerRequest,
        Triggered,
    },
};

impl Client {
    pub async fn jobs(&self, query: &ListQuery, state: Option<JobState>) -> Result<JobList> {
        let mut query = json!(query);
        query["state"] = json!(state.map(JobState::as_str));
        self.persist(&Call::new(Method::GET, &["v1", "jobs"]).query(query)).await
    }

    /// With every page.
    pub async fn all_jobs(
        &self,
        prefix: Option<String>,
        state: Option<JobState>,
    ) -> Result<Vec<Job>> {
        let (mut query, mut jobs) =
            (ListQuery { prefix, limit: Some(500), cursor: None }, Vec::new());
        loop {
            let page = self.jobs(&query, state).await?;
            jobs.extend(page.jobs);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    pub async fn runs(&self, name: &Name, limit: u64) -> Result<RunList> {
        let query = RunsQuery { limit: Some(limit) };
        self.persist(&Call::on_lock(Method::GET, name, &["runs"]).query(query)).await
    }

    /// Reads pages until it has `limit` runs, or there are no more.
    pub async fn search_runs(
        &self,
        prefix: Option<String>,
        search: &SearchQuery,
        limit: usize,
    ) -> Result<Vec<Run>> {
        let (mut query, mut runs) = (json!(search), Vec::new());
        query["prefix"] = json!(prefix);
        loop {
            query["limit"] = json!((limit - runs.len()).min(1_000));
            let page: RunPage =
                self.persist(&Call::new(Method::GET, &["v1", "runs"]).query(&query)).await?;
            runs.extend(page.runs);
            query["cursor"] = json!(page.next_cursor);
            if page.next_cursor.is_none() || runs.len() >= limit {
                return Ok(runs);
            }
        }
    }

    /// The running occasion is looked up first, because a second try could hit the next one.
    pub async fn cancel(&self, name: &Name, mut request: CancelRequest) -> Result<DoneMark> {
        if request.once.is_none() {
            let holders = self.status(name, &Default::default()).await?.holders;
            let running = holders.into_iter().find(|holder| holder.state != "min_hold");
            request.once = running.and_then(|holder| holder.once?.parse().ok());
        }
        self.persist(&Call::on_job(Method::POST, name, &["cancel"]).body(request)).await
    }

    pub async fn job(&self, name: &Name) -> Result<Option<Job>> {
        match self.persist(&Call::on_job(Method::GET, name, &[])).await {
            Err(error) if error.is(Code::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn output(&self, name: &Name, query: &OutputQuery) -> Result<RunOutput> {
        self.persist(&Call::on_job(Method::GET, name, &["output"]).query(query)).await
    }

    /// It is sent once, to a server that has just answered, because a second try could run it twice.
    pub async fn trigger(&self, name: &Name, request: &TriggerRequest) -> Result<Triggered> {
        self.job(name).await?;
        self.send(&Call::on_job(Method::POST, name, &["trigger"]).body(request)).await
    }

    /// One try on each server at most.
    pub async fn attend(&self, request: &AttendRequest) -> Result<TriggerList> {
        let call = Call::new(Method::POST, &["v1", "attendance"]).waiting(request.wait_ms);
        self.send_to_each(&call.body(request)).await
    }

    pub async fn retire(&self, name: &Name) -> Result<()> {
        self.persist(&Call::on_job(Method::DELETE, name, &[])).await
    }
}
