use clap::Args;

use super::{claim::distinct, connect::Connect, exit::Result, output, values::HeldToken};
use crate::{
    client::Moment,
    domain::{Name, Note, Outcome},
    wire::ReleaseRequest,
};

/// Give a lease back. Exits 76 if the token holds nothing
#[derive(Args)]
#[command(after_help = "Examples:\n  LEASEHOLD_TOKEN=$T leasehold release deploy\n  \
    echo \"$T\" | leasehold release --token - --outcome done nightly-report")]
pub struct Release {
    /// The lock
    name: Name,
    /// The other names that `acquire` was given. Those that the token holds are released
    #[arg(long, visible_alias = "or", value_name = "NAME")]
    also: Vec<Name>,
    #[command(flatten)]
    token: HeldToken,
    /// How the work went. A lease with a once ID must state it. For any other, the default is done,
    /// or failed if a step under `run --reenter` has failed
    #[arg(long, value_name = "done|failed")]
    outcome: Option<Outcome>,
    /// What others see of the work. It replaces an earlier note
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    /// Print the reply as JSON. It is null if the first reply was lost, and the retry found the
    /// lease released
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Release {
    pub async fn execute(self) -> Result {
        let request = ReleaseRequest {
            token: self.token.read()?,
            outcome: self.outcome,
            note: self.note,
            output: None,
            interrupted: None,
        };
        match self
            .connect
            .client()?
            .release(&distinct(&self.name, &self.also)?, &request, Moment::now(), |_| {})
            .await?
        {
            released if self.json => output::json(&released),
            Some(released) => output::line(format!(
                "Released {}{} after {}.",
                released.name,
                if self.also.is_empty() { "" } else { ", and any others that the token held," },
                output::span(released.held_ms)
            )),
            None => output::line(format!("The token no longer holds {}.", self.name)),
        }
    }
}
