//! The commands that pause and resume a name or a prefix, and list the pauses.

use std::time::Duration;

use clap::{ArgGroup, Args};
use jiff::Timestamp;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output::{self, label},
    values,
};
use crate::{
    client::Client,
    domain::{Name, NamePrefix, Note},
    wire::{self, Job, PauseList, PausePrefixRequest, PauseRequest},
};

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["name", "prefix"])))]
struct Target {
    /// The job or lock
    name: Option<Name>,
    /// Every name that starts with this, present or future. `*` is all of them
    #[arg(long, value_name = "P")]
    prefix: Option<NamePrefix>,
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Target {
    fn show(&self, reply: &impl serde::Serialize, line: String) -> Result {
        if self.json { output::json(reply) } else { output::line(line) }
    }

    fn name(&self) -> &Name {
        self.name.as_ref().expect("there is one without --prefix")
    }
}

/// A mistyped name must not look like a success.
async fn doubt(client: &Client, name: &Name, job: &Job) -> &'static str {
    let is_known = job.last_run.is_some()
        || job.due_at.is_some()
        || job.last_done_at.is_some()
        || client.runs(name, 1).await.is_ok_and(|list| !list.runs.is_empty());
    if is_known { "" } else { " No run of it is remembered, so check the name." }
}

fn until(pause: Option<&wire::Pause>) -> String {
    pause
        .and_then(|pause| pause.expires_at)
        .map_or("it is resumed".into(), |ends| format!("{ends:.0}"))
}

/// Refuse every new grant of a name, or of all names under a prefix. Leases that are already held
/// are not affected
#[derive(Args)]
#[command(
    after_help = "Examples:\n  leasehold pause --for 2d --note 'database move' nightly-report\n  \
    leasehold pause --prefix deploy: --from '2026-12-24 18:00' --for 9d --note 'year-end freeze'"
)]
pub struct Pause {
    /// With --prefix: begin at this time, such as '2026-12-24 18:00', or after this long. Default: now
    #[arg(long, value_name = "TIME|D", value_parser = values::future, requires = "prefix", conflicts_with = "name")]
    from: Option<Timestamp>,
    /// How long, from its beginning. Default: until it is resumed
    #[arg(long = "for", value_name = "D", value_parser = values::duration)]
    length: Option<Duration>,
    /// The reason
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    #[command(flatten)]
    target: Target,
}

impl Pause {
    pub async fn execute(self) -> Result {
        let Self { from, length, note, target } = self;
        let (client, for_ms) = (target.connect.client()?, length.map(values::millis));
        if let Some(prefix) = &target.prefix {
            let request =
                PausePrefixRequest { prefix: prefix.clone(), starts_at: from, for_ms, note };
            let pause = client.pause_prefix(&request).await?;
            let until = until(Some(&pause));
            let line = match pause.starts_at {
                Some(from) => {
                    format!("The prefix {prefix} will be paused from {from:.0} until {until}.")
                }
                None => format!("Paused the prefix {prefix} until {until}."),
            };
            return target.show(&pause, line);
        }
        let name = target.name();
        let job = client.pause(name, &PauseRequest { for_ms, note }).await?;
        let (until, doubt) = (until(job.pause.as_ref()), doubt(&client, name, &job).await);
        target.show(&job, format!("Paused {name} until {until}.{doubt}"))
    }
}

/// End a pause. A job runs again from its next occasion on
#[derive(Args)]
#[command(
    after_help = "Examples:\n  leasehold resume nightly-report\n  leasehold resume --prefix deploy:"
)]
pub struct Resume {
    #[command(flatten)]
    target: Target,
}

impl Resume {
    pub async fn execute(self) -> Result {
        let (target, client) = (&self.target, self.target.connect.client()?);
        if let Some(prefix) = &target.prefix {
            let listed = client.pauses(prefix.start()).await?;
            // Even so, because a pause or a resume that failed halfway is not listed.
            client.resume_prefix(prefix).await?;
            if !listed.iter().any(|pause| pause.prefix.as_deref() == Some(prefix.as_str())) {
                let why =
                    format!("the prefix {prefix} was not paused. `leasehold pauses` lists what is");
                return Err(Exit::new(exit::FAILED, why));
            }
            return target.show(&(), format!("Resumed the prefix {prefix}."));
        }
        let name = target.name();
        let job = client.resume(name).await?;
        let caveat = match &job.pause {
            Some(other) => format!(" But it {}.", other.describe()),
            None => doubt(&client, name, &job).await.into(),
        };
        target.show(&job, format!("Resumed {name}.{caveat}"))
    }
}

/// List the paused prefixes and names
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold pauses")]
pub struct Pauses {
    /// Print JSON, with every page in one list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Pauses {
    pub async fn execute(self) -> Result {
        let pauses = self.connect.client()?.pauses("").await?;
        let row = |pause: wire::Pause| {
            let (since, until) =
                (format!("{:.0}", pause.starts_at.unwrap_or(pause.paused_at)), until(Some(&pause)));
            [
                label(&pause.prefix),
                label(&pause.name),
                since,
                until,
                label(&pause.key),
                label(&pause.note),
            ]
        };
        match pauses.is_empty() {
            _ if self.json => output::json(&PauseList { pauses, next_cursor: None }),
            true => output::line("Nothing is paused."),
            false => output::table(
                ["PREFIX", "NAME", "FROM", "UNTIL", "BY", "NOTE"],
                pauses.into_iter().map(row),
            ),
        }
    }
}
