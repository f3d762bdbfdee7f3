//! The command that lists the jobs.

use clap::Args;
use jiff::Timestamp;

use super::{
    connect::Connect,
    exit::Result,
    output::{self, label},
};
use crate::{
    domain::JobState,
    wire::{Job, JobList},
};

/// List the jobs: how each last ran, and when it is next due
#[derive(Args)]
#[command(after_help = "Examples:\n  leasehold jobs billing:\n  leasehold jobs --state overdue")]
pub struct Jobs {
    /// Only names that start with this
    prefix: Option<String>,
    /// The same as PREFIX
    #[arg(long = "prefix", value_name = "PREFIX", conflicts_with = "prefix")]
    prefix_flag: Option<String>,
    /// Only jobs that are paused, overdue, running, failed or ok
    #[arg(long)]
    state: Option<JobState>,
    /// Print JSON, with every page in one list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Jobs {
    pub async fn execute(self) -> Result {
        let (client, prefix) = (self.connect.client()?, self.prefix.or(self.prefix_flag));
        let jobs = client.all_jobs(prefix, self.state).await?;
        match self.json {
            true => output::json(&JobList { jobs, next_cursor: None }),
            false => output::table(
                [
                    "NAME",
                    "STATE",
                    "LAST RUN",
                    "OUTCOME",
                    "LAST DONE",
                    "DUE",
                    "SCHEDULE",
                    "NEXT",
                    "HOSTS",
                    "NOTE",
                ],
                jobs.into_iter().map(job_row),
            ),
        }
    }
}

fn time(at: Option<Timestamp>) -> String {
    label(&at.map(|at| format!("{at:.0}")))
}

fn job_row(job: Job) -> [String; 10] {
    let (once, outcome, note) =
        job.last_run.map_or_else(Default::default, |run| (run.once, Some(run.outcome), run.note));
    let schedule = job.schedule.zip(job.tz).map(|(schedule, tz)| format!("{schedule} {tz}"));
    let hosts =
        format!("{}{}", job.hosts.len(), if job.hosts_disagree { ", who disagree" } else { "" });
    [
        job.name,
        if job.pause.is_some() && job.state != "paused" {
            format!("{}, paused", job.state)
        } else {
            job.state
        },
        label(&once),
        label(&outcome),
        time(job.last_done_at),
        time(job.due_at),
        label(&schedule),
        time(job.next_at),
        hosts,
        label(&job.pause.map_or(note, |pause| pause.note)),
    ]
}
