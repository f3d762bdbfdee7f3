//! `leasehold run`: its flags, and what it shares with `leasehold cron`.

mod attempts;
mod guard;
mod host;
mod repeat;

use std::{ffi::OsString, time::Duration};

use clap::Args;
use tokio_util::sync::CancellationToken;

pub use self::{
    attempts::{Attempt, Performer, Ran, Runner},
    guard::{Guard, Plan, Program},
    host::{Host, Post, digest},
};
use super::{
    claim::{Caller, ClaimFlags},
    connect::Connect,
    exit::{self, Exit, Result},
    values::{duration, duration_from},
};
use crate::{
    client::Grant,
    runner::{Marks, Role, Signals, Supervisor, Target},
};

const SHORTEST_TTL: Duration = Duration::from_secs(1);

const HELP: &str = "\
Examples:
  leasehold run --schedule '0 3 * * *' --tz Europe/Berlin nightly-report -- /usr/local/bin/report
  leasehold run --repeat --schedule @hourly --tz UTC --timeout 50m --attempts 2 sync -- ./sync
  leasehold run --wait 5m deploy -- ./deploy.sh
  leasehold run --wait 1h --remember 30d staging:1 --or staging:2 -- ./test.sh
  leasehold run --limit 3 --wait forever encoders -- ./encode movie.mkv

The command gets LEASEHOLD_NAME, LEASEHOLD_TOKEN, LEASEHOLD_FENCE, LEASEHOLD_ONCE and
LEASEHOLD_ATTEMPT.

Exit status:
  the command's, or 128 + its signal
  0    already done or cancelled, or paused under a schedule: nothing to run
  74   the occasion has failed on another host, and is not tried again
  75   held by someone else (see -E), or paused
  69   no server could say yes or no
  76   the lease was lost and the command was stopped
  77   the key is missing or not allowed
  124  the command was stopped by --timeout
  2, 126, 127   bad usage; cannot execute; not found";

/// Run a command under a lock, and stop it before its lease can end
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Run {
    #[command(flatten)]
    flags: JobFlags,
    /// If LEASEHOLD_TOKEN holds this lock, run under that lease and leave it held
    #[arg(long, conflicts_with_all = ["occasion", "or"])]
    reenter: bool,
    /// Keep running, and run each occasion of --schedule
    #[arg(long, requires = "schedule", conflicts_with = "once", help_heading = "Run once")]
    repeat: bool,
    /// The command and its arguments. No shell reads them: for a pipe or `&&`, write sh -c '…'
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Args)]
pub struct JobFlags {
    /// The lease's length, renewed while the command runs. At least 1s. Default: 30s
    #[arg(long, value_name = "D", value_parser = duration_from(SHORTEST_TTL))]
    ttl: Option<Duration>,
    #[command(flatten)]
    pub claim: ClaimFlags,
    /// Stop the command after this long. Its run has failed, and the status is 124
    #[arg(long, value_name = "D", value_parser = duration_from(Duration::from_millis(1)))]
    pub timeout: Option<Duration>,
    /// The time from TERM to KILL. By default it is 10s after --timeout, and a signal that is
    /// passed on is never followed by KILL
    #[arg(long, value_name = "D", value_parser = duration)]
    pub kill_after: Option<Duration>,
    /// Which processes get a signal to stop. `command` suits a wrapper that passes signals on: the
    /// rest of its group is signalled only when it has ended
    #[arg(long, value_name = "WHO", default_value = "group")]
    signal: Target,
    /// Print a line on standard error for each decision
    #[arg(short, long)]
    pub verbose: bool,
    /// Send the last 8 KiB of the command's output to the server, for `leasehold output`. With
    /// --repeat, the console shows the command too
    #[arg(long, requires = "occasion", help_heading = "Run once")]
    pub keep_output: bool,
}

impl JobFlags {
    pub fn plan(&self, program: Program) -> Plan {
        let Self { timeout, kill_after, signal: target, verbose, keep_output, .. } = *self;
        Plan { program, timeout, kill_after, target, verbose, keep_output }
    }
}

impl Run {
    pub async fn execute(self) -> Result {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let token = variable("LEASEHOLD_TOKEN").trim().parse().ok();
        let caller = &Caller { token, marks: Marks(variable(Marks::VARIABLE)) };
        let (flags, claim, repeats) = (&self.flags, &self.flags.claim, self.repeat);
        let host = Host::new(self.connect.client()?, claim.owner.clone(), claim.poll);
        let (client, names) = (&host.client, &claim.names()?);
        let runner = Runner { flags, client, names, caller, repeats };
        let (plan, signals) =
            (&flags.plan(Program::Words(self.command.clone())), Signals::catch()?);
        let (supervisor, closing) = (&Supervisor::start(Role::Run)?, &CancellationToken::new());
        let mut guard =
            Guard { supervisor, client, plan, marks: &caller.marks, signals, repeats, closing };
        match claim.occasion.schedule()? {
            Some(schedule) if repeats => {
                let words: Vec<_> =
                    self.command.iter().map(|word| word.to_string_lossy()).collect();
                let shown = shlex::try_join(words.iter().map(|word| &**word)).ok();
                let shown = shown.filter(|_| flags.keep_output);
                let posts = [Post::new(&claim.name, &schedule, digest(&self.command), None, shown)];
                let ended = tokio::select! {
                    never = host.watch_the_clock() => match never {},
                    never = host.attend(&posts) => match never {},
                    ended = runner.repeat(&mut guard, &host, &posts[0]) => ended,
                };
                host.leave(&posts).await;
                ended
            }
            _ if let Some(grant) = self.callers_lease(&runner).await? => {
                let (names, once) = (names.clone(), None);
                Err(guard
                    .perform(Attempt { names, grant, once, is_on_record: false, is_own: false })
                    .await
                    .exit)
            }
            _ => runner.occasion(&mut guard, &mut runner.claim(&claim.occasion.now()?)).await,
        }
    }

    /// With `--reenter`, the caller's lease if it has one.
    async fn callers_lease(&self, runner: &Runner<'_>) -> Result<Option<Grant>> {
        let Some(token) = runner.caller.token.as_ref().filter(|_| self.reenter) else {
            return Ok(None);
        };
        let is_exclusive = !self.flags.claim.shared && self.flags.claim.limit.is_none();
        match runner.client.held_by(runner.names, token, None).await? {
            Some(grant) if grant.leases[0].mode == "shared" && is_exclusive => {
                let why =
                    "the caller's lease is shared, so it cannot be reentered as an exclusive one";
                Err(Exit::new(exit::HELD, why))
            }
            Some(grant) if grant.ttl < SHORTEST_TTL => {
                Err(Exit::usage("--reenter needs a lease of 1s"))
            }
            grant => Ok(grant),
        }
    }
}
