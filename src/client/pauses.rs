use reqwest::Method;

use super::{Client, Result, transport::Call};
use crate::{
    domain::{Name, NamePrefix},
    wire::{Job, ListQuery, Pause, PauseList, PausePrefixRequest, PauseRequest, ResumeQuery},
};

const PAUSES: [&str; 2] = ["v1", "pauses"];

impl Client {
    pub async fn pause(&self, name: &Name, request: &PauseRequest) -> Result<Job> {
        self.persist(&Call::on_job(Method::POST, name, &["pause"]).body(request)).await
    }

    pub async fn resume(&self, name: &Name) -> Result<Job> {
        self.persist(&Call::on_job(Method::POST, name, &["resume"])).await
    }

    pub async fn pause_prefix(&self, request: &PausePrefixRequest) -> Result<Pause> {
        self.persist(&Call::new(Method::POST, &PAUSES).body(request)).await
    }

    pub async fn resume_prefix(&self, prefix: &NamePrefix) -> Result<()> {
        let query = ResumeQuery { prefix: prefix.clone() };
        self.persist(&Call::new(Method::DELETE, &PAUSES).query(query)).await
    }

    /// Every pause of a name that starts so.
    pub async fn pauses(&self, start: &str) -> Result<Vec<Pause>> {
        let mut query = ListQuery { prefix: Some(start.into()), limit: Some(500), cursor: None };
        let mut pauses = Vec::new();
        loop {
            let page: PauseList =
                self.persist(&Call::new(Method::GET, &PAUSES).query(&query)).await?;
            pauses.extend(page.pauses);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(pauses);
            }
        }
    }
}
