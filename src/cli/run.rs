use std::{ffi::OsString, io::ErrorKind, process::Command, time::Duration};

use clap::Args;

use super::{
    claim::ClaimFlags,
    connect::Connect,
    exit::{self, Exit, Result},
    output,
    values::duration_from,
};
use crate::{
    client::Client,
    job::{Ending, Job, Signals},
    lock::{OnceId, Outcome, Token},
    wire::Lease,
    wire::ReleaseRequest,
};

const SHORTEST_TTL: Duration = Duration::from_secs(1);
/// Grants that may come too late to use before the network counts as down.
const LATE_GRANTS: usize = 3;

const HELP: &str = "\
Examples:
  leasehold run --once-per 1d nightly-report -- /usr/local/bin/report
  leasehold run --wait 5m deploy -- ./deploy.sh
  leasehold run --limit 3 --wait forever encoders -- ./encode movie.mkv

The command gets LEASEHOLD_NAME, LEASEHOLD_TOKEN, LEASEHOLD_FENCE and LEASEHOLD_ONCE.

Exit status:
  the command's, or 128 + its signal
  0    already done: nothing to run
  75   held by someone else (see -E)
  69   no server could say yes or no
  76   the lease was lost and the command was stopped
  77   the key is missing or not allowed
  2, 126, 127   bad usage; cannot execute; not found";

/// Run a command under a lock, and stop it before its lease can end
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Run {
    /// The lease's length, renewed while the command runs. At least 1s. Default: 30s
    #[arg(long, value_name = "D", value_parser = duration_from(SHORTEST_TTL))]
    ttl: Option<Duration>,
    #[command(flatten)]
    flags: ClaimFlags,
    /// The command and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    connect: Connect,
}

impl Run {
    pub async fn execute(self) -> Result {
        let (client, mut signals, name) =
            (self.connect.client()?, Signals::catch()?, &self.flags.name);
        let claim = self.flags.claim(Token::random(), self.ttl);
        let once = claim.request.once.as_ref();
        for tries in 1.. {
            let Some(grant) = claim.acquire(&client, &mut signals).await? else { break };
            let ttl = Duration::from_millis(grant.lease.ttl_ms);
            let job = Job { client: &client, name, ttl, grant };
            let lease = &job.grant.lease;
            let exit = if ttl < SHORTEST_TTL {
                Exit::usage("`run` needs a lease of 1s, which the server's --max-ttl forbids")
            } else if job.starts_late() && tries < LATE_GRANTS {
                continue;
            } else if job.starts_late() {
                Exit::new(exit::UNAVAILABLE, "replies take over half of the lease. Raise --ttl")
            } else {
                match job.run(self.command(lease, once), &mut signals).await {
                    Ok(Ending::Finished { status, signalled }) => {
                        let outcome =
                            if status == 0 && !signalled { Outcome::Done } else { Outcome::Failed };
                        self.release(&client, lease, once, outcome).await;
                        return Err(Exit::silent(status));
                    }
                    Ok(Ending::Unstoppable) => {
                        let message = format!(
                            "the lease on {name} is lost, and KILL has not stopped the command. Stop it by hand"
                        );
                        return Err(Exit::new(exit::LEASE_LOST, message));
                    }
                    Ok(Ending::Stopped { why }) => Exit::new(
                        exit::LEASE_LOST,
                        format!("stopped the command, because the lease on {name} {why}"),
                    ),
                    Ok(Ending::NotStarted(error)) => {
                        let status = if error.kind() == ErrorKind::NotFound {
                            exit::NOT_FOUND
                        } else {
                            exit::CANNOT_EXECUTE
                        };
                        Exit::new(
                            status,
                            format!("cannot run {}: {error}", self.command[0].display()),
                        )
                    }
                    Err(error) => Exit::new(
                        exit::CANNOT_EXECUTE,
                        format!("cannot start the watchdog: {error}"),
                    ),
                }
            };
            client.withdraw(name, &lease.token).await;
            return Err(exit);
        }
        Ok(())
    }

    fn command(&self, lease: &Lease, once: Option<&OnceId>) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("LEASEHOLD_NAME", &lease.name)
            .env("LEASEHOLD_TOKEN", lease.token.expose())
            .env("LEASEHOLD_FENCE", lease.fence.to_string())
            .env("LEASEHOLD_ONCE", once.map_or("", OnceId::as_str));
        command
    }

    /// A failure only warns: the command's status is what counts.
    async fn release(
        &self,
        client: &Client,
        lease: &Lease,
        once: Option<&OnceId>,
        outcome: Outcome,
    ) {
        let name = &self.flags.name;
        let request = ReleaseRequest { token: lease.token.clone(), outcome: Some(outcome) };
        let released = client.release(name, &request).await;
        match (released, once.filter(|_| outcome == Outcome::Done)) {
            (Ok(Some(_)), _) | (Ok(None), None) => {}
            (Err(error), None) => {
                output::warn(format!("could not release {name}, which frees by itself: {error}"))
            }
            (released, Some(once)) => {
                if !matches!(client.get_once(name, once).await, Ok(Some(_))) {
                    let why = released
                        .err()
                        .map_or("the lease had ended".into(), |error| error.to_string());
                    output::warn(format!(
                        "could not mark {once} of {name} as done, so it may run again: {why}"
                    ));
                }
            }
        }
    }
}
