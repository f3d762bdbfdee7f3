//! The commands that show jobs, their runs and their output.

use clap::{Args, value_parser};
use jiff::Timestamp;

use super::{
    connect::Connect,
    exit::Result,
    output::{self, label},
};
use crate::{
    domain::{JobState, Name},
    wire::{Job, JobList, Run},
};

/// List the jobs: how each last ran, and when it is next due
#[derive(Args)]
#[command(after_help = "Examples:\n  leasehold jobs billing:\n  leasehold jobs --state overdue")]
pub struct Jobs {
    /// Only names that start with this
    prefix: Option<String>,
    /// The same, as a flag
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
        job.state,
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

/// Show a job's runs, or who has held a lock that was taken with --remember, newest first
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold runs nightly-report")]
pub struct Runs {
    /// The job
    name: Name,
    /// The most runs to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..=1000))]
    limit: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Runs {
    pub async fn execute(self) -> Result {
        match self.connect.client()?.runs(&self.name, self.limit).await? {
            list if self.json => output::json(&list),
            list if list.runs.is_empty() => {
                output::line(format!("No run of {} is remembered.", self.name))
            }
            list => output::table(
                ["ONCE", "ATTEMPT", "OWNER", "STARTED", "TOOK", "OUTCOME", "NOTE"],
                list.runs.into_iter().map(run_row),
            ),
        }
    }
}

fn run_row(run: Run) -> [String; 7] {
    let took = run
        .finished_at
        .map(|end| output::span(end.duration_since(run.started_at).as_millis().max(0) as u64));
    let (attempt, started) = (run.attempt.to_string(), time(Some(run.started_at)));
    [
        label(&run.once),
        attempt,
        label(&run.owner),
        started,
        label(&took),
        run.outcome,
        label(&run.note),
    ]
}

/// Show the end of what a job's last run printed, if its host has --keep-output
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold output --failed nightly-report")]
pub struct Output {
    /// The job
    name: Name,
    /// That of the last run that failed
    #[arg(long)]
    failed: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Output {
    pub async fn execute(self) -> Result {
        let run = self.connect.client()?.output(&self.name, self.failed).await?;
        if self.json {
            return output::json(&run);
        }
        output::warn(format!("attempt {} at {}: {}", run.attempt, label(&run.once), run.outcome));
        run.output.lines().try_for_each(|line| {
            output::print(line.split('\t').map(output::printable).collect::<Vec<_>>().join("\t"))
        })
    }
}
