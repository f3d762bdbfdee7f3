//! The commands that show runs and their output.

use clap::{Args, value_parser};
use jiff::Timestamp;

use super::{
    connect::Connect,
    exit::Result,
    output::{self, label},
    values,
};
use crate::{
    domain::{MAX_FENCE, Name, RunOutcome},
    wire::{OutputQuery, Run, RunList, SearchQuery},
};

const HELP: &str = "\
Examples:
  leasehold runs --since 12h --failed    # what went wrong last night, and why
  leasehold runs --prefix billing:
  leasehold runs nightly-report";

/// Show what ran, newest first, for everything or for one job or lock. A plain lock shows only if
/// it was taken with --remember
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Runs {
    /// The job or lock. Default: all of them
    name: Option<Name>,
    /// Only names that start with this
    #[arg(long, conflicts_with = "name")]
    prefix: Option<String>,
    /// Only runs that started this long ago at most, such as 12h, or since this time
    #[arg(long, value_name = "D|TIME", value_parser = values::past)]
    since: Option<Timestamp>,
    /// Only runs that started before this
    #[arg(long, value_name = "D|TIME", value_parser = values::past)]
    until: Option<Timestamp>,
    /// Only runs that failed, expired or were revoked, and occasions that were missed
    #[arg(long)]
    failed: bool,
    /// The most runs to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..=100_000))]
    limit: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Runs {
    pub async fn execute(self) -> Result {
        let (client, limit) = (self.connect.client()?, self.limit as usize);
        let trouble = RunOutcome::TROUBLE.map(RunOutcome::as_str);
        let mut runs = match &self.name {
            Some(name) => client.runs(name, 1_000).await?.runs,
            None => {
                let outcome = self.failed.then(|| trouble.join(","));
                let search = SearchQuery { since: self.since, until: self.until, outcome };
                client.search_runs(self.prefix.clone(), &search, limit + 1).await?
            }
        };
        runs.retain(|run| {
            self.since <= Some(run.started_at)
                && self.until.is_none_or(|until| run.started_at < until)
                && (!self.failed || trouble.contains(&&*run.outcome))
        });
        let has_more = runs.len() > limit;
        runs.truncate(limit);
        if self.json {
            return output::json(&RunList { runs });
        }
        self.show(runs)?;
        if has_more {
            output::warn(format!("these are the newest {limit}. To see more, raise --limit"));
        }
        Ok(())
    }

    fn show(&self, runs: Vec<Run>) -> Result {
        let is_narrowed =
            self.failed || self.since.or(self.until).is_some() || self.prefix.is_some();
        let header = ["NAME", "ONCE", "ATTEMPT", "OWNER", "STARTED", "TOOK", "OUTCOME", "NOTE"];
        fn without_name<T>([_, rest @ ..]: [T; 8]) -> [T; 7] {
            rest
        }
        match (&self.name, runs.is_empty()) {
            (_, true) if is_narrowed => output::line("No run that is remembered matches."),
            (Some(name), true) => output::line(format!("No run of {name} is remembered.")),
            (None, true) => output::line("No run is remembered."),
            (Some(_), _) => {
                output::table(without_name(header), runs.into_iter().map(row).map(without_name))
            }
            (None, _) => output::table(header, runs.into_iter().map(row)),
        }
    }
}

fn row(run: Run) -> [String; 8] {
    let has_started = run.attempt > 0;
    let length = |end: Timestamp| end.duration_since(run.started_at).as_millis().max(0) as u64;
    let took = run.finished_at.filter(|_| has_started).map(length).map(output::span);
    let streak = run.occasions.zip(run.first_at);
    let remarks = [
        run.note,
        run.overrode_pause.map(|_| "overrode a pause".into()),
        streak.map(|(count, first)| format!("{count} occasions since {first:.0}")),
        (run.outcome == "expired").then(|| "its holder stopped renewing".into()),
    ];
    let note = remarks.into_iter().flatten().reduce(|all, more| format!("{all}; {more}"));
    [
        label(&run.name),
        label(&run.once),
        label(&has_started.then(|| run.attempt.to_string())),
        label(&run.owner),
        format!("{:.0}", run.started_at),
        label(&took),
        run.outcome,
        label(&note),
    ]
}

/// Show the end of what a job's last run printed, if its host has --keep-output
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold output --failed nightly-report")]
pub struct Output {
    /// The job
    name: Name,
    /// Show the output of the last run that failed
    #[arg(long)]
    failed: bool,
    /// Show the output of the run with this fence, as `leasehold runs --json` gives it. The last
    /// ten runs that failed keep their output
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_FENCE))]
    fence: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Output {
    pub async fn execute(self) -> Result {
        let query = OutputQuery { failed: Some(self.failed), fence: self.fence };
        let run = self.connect.client()?.output(&self.name, &query).await?;
        if self.json {
            return output::json(&run);
        }
        output::warn(format!("attempt {} at {}: {}", run.attempt, label(&run.once), run.outcome));
        run.output.lines().try_for_each(|line| {
            output::print(line.split('\t').map(output::printable).collect::<Vec<_>>().join("\t"))
        })
    }
}
