use std::time::Duration;

use clap::Args;

use super::{
    claim::ClaimFlags,
    connect::Connect,
    exit::{self, Exit, Result},
    output, values,
};
use crate::{job::Signals, lock::Token};

const HELP: &str = "\
Example:
  T=$(leasehold acquire --ttl 5m --wait 1m deploy) || exit
  ./deploy.sh
  LEASEHOLD_TOKEN=$T leasehold release deploy

Nothing renews the lease for you: `leasehold run` does.
Exit status: 0 granted, 73 already done, 75 held, 69 no answer, 77 key refused, 2 bad usage.";

/// Take a lock, and print the lease's token
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Acquire {
    /// The lease's length. Default: 30s
    #[arg(long, value_name = "D", value_parser = values::duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    flags: ClaimFlags,
    // It has no variable: inside `leasehold run`, that holds another lease's token.
    /// Your own token in place of a random one, or `-` to read it from standard input
    #[arg(long, allow_hyphen_values = true)]
    token: Option<String>,
    /// Print the whole lease as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Acquire {
    pub async fn execute(self) -> Result {
        let client = self.connect.client()?;
        let token = self.token.as_deref().map_or_else(|| Ok(Token::random()), values::token)?;
        let grant =
            self.flags.claim(token, self.ttl).acquire(&client, &mut Signals::catch()?).await?;
        let done = || {
            Exit::new(
                exit::ALREADY_DONE,
                "this once ID is already done. To run it again, use `leasehold forget`",
            )
        };
        let lease = grant.ok_or_else(done)?.lease;
        let printed =
            if self.json { output::json(&lease) } else { output::line(lease.token.expose()) };
        if printed.is_err() {
            client.withdraw(&self.flags.name, &lease.token).await;
        }
        printed
    }
}
