use std::time::Duration;

use clap::Args;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output,
};
use crate::{
    client::{Client, ClientError, Moment},
    domain::{Name, Note, OnceId},
    wire::TriggerRequest,
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A host that will try again is back in line within this time.
const SETTLE: Duration = Duration::from_secs(3);
/// Long enough for a host to be replaced.
const WITHOUT_HOSTS: Duration = Duration::from_secs(30);

/// Run a job now, on one of the hosts that attend it
#[derive(Args)]
#[command(
    after_help = "Example:\n  leasehold trigger --wait --note 'after the fix' nightly-report"
)]
pub struct Trigger {
    /// The job
    name: Name,
    /// The run's note
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    /// Wait until it has ended, and exit 0 only if it is done
    #[arg(long)]
    wait: bool,
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

enum Progress {
    Done,
    UnderWay,
    /// Why, and how long that must last before it is final.
    Stalled(String, Duration),
}

impl Trigger {
    pub async fn execute(self) -> Result {
        let (client, name) = (self.connect.client()?, &self.name);
        let reply = client.trigger(name, &TriggerRequest { note: self.note.clone() }).await?;
        let (once, mut stalled_since) = (&reply.once, None);
        if self.json {
            output::json(&reply)?
        } else {
            output::line(format!("Triggered {once} of {name}."))?
        }
        if !self.wait {
            return Ok(());
        }
        loop {
            match self.progress(&client, once).await {
                Ok(Progress::Done) if self.json => return Ok(()),
                Ok(Progress::Done) => return output::line("It is done."),
                Ok(Progress::Stalled(why, patience)) => {
                    if stalled_since.get_or_insert_with(Moment::now).elapsed() >= patience {
                        return Err(Exit::new(exit::FAILED, format!("{once} of {name} {why}")));
                    }
                }
                Ok(Progress::UnderWay) => stalled_since = None,
                Err(ClientError::Unanswered { why, .. }) => {
                    output::warn(format!("retrying: {why}"))
                }
                Err(refused) => return Err(refused.into()),
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn progress(
        &self,
        client: &Client,
        once: &OnceId,
    ) -> std::result::Result<Progress, ClientError> {
        match client.get_once(&self.name, once).await?.and_then(|mark| mark.outcome).as_deref() {
            Some("done") => return Ok(Progress::Done),
            Some(outcome) => {
                return Ok(Progress::Stalled(format!("was {outcome}"), Duration::ZERO));
            }
            None => {}
        }
        let mut runs = client.runs(&self.name, 100).await?.runs;
        runs.retain(|run| run.attempt > 0);
        let Some(at) = runs.iter().position(|run| run.once.as_deref() == Some(once.as_str()))
        else {
            let job = client.job(&self.name).await?;
            return Ok(match job.as_ref().and_then(|job| job.pause.as_ref()) {
                Some(pause) => {
                    Progress::Stalled(format!("has not run: it {}", pause.describe()), SETTLE)
                }
                None if job.as_ref().is_some_and(|job| !job.hosts.is_empty()) => Progress::UnderWay,
                None => Progress::Stalled("has not run: no host attends it".into(), WITHOUT_HOSTS),
            });
        };
        let (run, waiting) =
            (&runs[at], client.status(&self.name, &Default::default()).await?.waiting);
        if matches!(&*run.outcome, "running" | "done") || at == 0 && waiting > 0 {
            return Ok(Progress::UnderWay);
        }
        let note = run.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        Ok(Progress::Stalled(
            format!("is not done. Attempt {}: {}{note}", run.attempt, run.outcome),
            SETTLE,
        ))
    }
}
