//! The commands that cancel and retire a job.

use clap::Args;
use serde::Serialize;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output,
};
use crate::{
    client::Client,
    domain::{Name, Note, OnceId},
    wire::CancelRequest,
};

#[derive(Args)]
struct Target {
    /// The job
    name: Name,
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Target {
    /// A mistyped name must not look like a success.
    async fn client(&self) -> Result<Client> {
        let (client, name) = (self.connect.client()?, &self.name);
        if client.job(name).await?.is_none() && client.runs(name, 1).await?.runs.is_empty() {
            let why = format!("No such job: {name}. `leasehold jobs` lists those that are known");
            return Err(Exit::new(exit::FAILED, why));
        }
        Ok(client)
    }

    fn show(&self, reply: &impl Serialize, line: String) -> Result {
        if self.json { output::json(reply) } else { output::line(line) }
    }
}

/// Stop a job's running occasion, so that no host starts it again
#[derive(Args)]
#[command(after_help = "Examples:\n  leasehold cancel --note 'wrong input' nightly-report\n  \
    leasehold cancel --once 2026-12-27T02:00:00Z nightly-report")]
pub struct Cancel {
    /// Close this occasion, which need not have started
    #[arg(long, value_name = "ID")]
    once: Option<OnceId>,
    /// The reason
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    #[command(flatten)]
    job: Target,
}

impl Cancel {
    pub async fn execute(self) -> Result {
        let Self { once, note, job } = self;
        let mark = job.client().await?.cancel(&job.name, CancelRequest { once, note }).await?;
        job.show(&mark, format!("Cancelled {} of {}.", mark.id, job.name))
    }
}

/// Drop a job's runs and due time, so that it is no longer listed or overdue
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold retire nightly-report")]
pub struct Retire {
    #[command(flatten)]
    job: Target,
}

impl Retire {
    pub async fn execute(self) -> Result {
        let Self { job } = self;
        job.client().await?.retire(&job.name).await?;
        job.show(
            &(),
            format!(
                "Retired {}, and deleted its runs. A host that still runs it will list it again.",
                job.name
            ),
        )
    }
}
