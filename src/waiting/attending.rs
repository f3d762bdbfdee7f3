//! A host says which jobs it attends, and waits for one of them to be triggered.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::{Result, Service, ServiceError};
use crate::{
    domain::{Attended, Host, Name, News},
    store::Wake,
};

/// How long a host stays listed after its request's wait, for the next to arrive.
const STAY_MS: u64 = 10_000;

impl Service {
    /// Returns at the first trigger that the host has not seen, or when `wait_ms` has passed.
    /// Without that, the host is leaving.
    pub async fn attend(
        &self,
        host: &Host,
        jobs: &[Attended],
        wait_ms: Option<u64>,
    ) -> Result<HashMap<Name, News>> {
        let deadline = Instant::now() + Duration::from_millis(wait_ms.unwrap_or(0));
        let (_slot, mut news) = (self.slot()?, self.registry.news());
        let mut asked: Vec<_> = jobs.iter().collect();
        let (mut is_first, mut told) = (true, HashMap::new());
        loop {
            let left_ms = (deadline - Instant::now()).as_millis() as u64;
            let stay_ms = wait_ms.map_or(0, |_| left_ms + STAY_MS);
            let answers = join_all(asked.iter().map(|job| self.store.attend(host, job, stay_ms)));
            let answers = answers.await;
            // One shard that is down must not keep the triggers of the others from the host.
            if let Some(Err(why)) = answers.first().filter(|_| is_first)
                && answers.iter().all(|answer| answer.is_err())
            {
                return Err(why.clone().into());
            }
            for (job, answer) in asked.iter().zip(answers) {
                told.extend(answer.map(|answer| (job.name.clone(), answer)));
            }
            (asked, is_first) = (Vec::new(), false);
            while asked.is_empty() {
                if told.values().any(|job| !job.triggers.is_empty()) {
                    return Ok(told);
                } else if self.is_stopping() {
                    return Err(ServiceError::Stopping);
                }
                let Ok(wake) = timeout_at(deadline, news.recv()).await else { return Ok(told) };
                let concerns = |job: &&Attended| match &wake {
                    Ok(Wake::Triggered { name }) => *name == job.name,
                    Ok(Wake::Resumed { bucket }) => {
                        *bucket == self.store.layout().bucket_of(&job.name)
                    }
                    _ => true,
                };
                asked = jobs.iter().filter(concerns).collect();
            }
        }
    }
}
