//! The command line: the only reader of flags and the environment.

mod acquire;
mod claim;
mod connect;
mod cron;
mod environment;
mod exit;
mod forget;
mod health;
mod jobs;
mod keygen;
mod list;
mod occasion;
mod output;
mod pauses;
mod recover;
mod release;
mod renew;
mod revoke;
mod run;
mod runs;
mod serve;
mod status;
mod steer;
mod trigger;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::exit::{Exit, Result};

const EXAMPLES: &str = "\
Examples:
  leasehold serve
  leasehold run --schedule '0 3 * * *' --tz UTC nightly-report -- /usr/local/bin/report
  leasehold cron --tz UTC /etc/crontabs/app
  leasehold runs --since 12h --failed";

/// Locks over HTTP, in front of Redis
#[derive(Parser)]
#[command(name = "leasehold", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    Run(Box<run::Run>),
    Cron(cron::Cron),
    Jobs(jobs::Jobs),
    Runs(runs::Runs),
    Output(runs::Output),
    Trigger(trigger::Trigger),
    Cancel(steer::Cancel),
    Pause(pauses::Pause),
    Resume(pauses::Resume),
    Pauses(pauses::Pauses),
    Retire(steer::Retire),
    Acquire(acquire::Acquire),
    Renew(renew::Renew),
    Release(release::Release),
    Status(status::Status),
    List(list::List),
    Revoke(revoke::Revoke),
    Forget(forget::Forget),
    Health(health::Health),
    Recover(recover::Recover),
    Backup(recover::Backup),
    TestNotify(health::TestNotify),
    Keygen(keygen::Keygen),
    /// Print the OpenAPI document
    #[command(after_help = "Example:\n  leasehold openapi > openapi.json")]
    Openapi,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(leasehold completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the `leasehold` command with this process's arguments.
///
/// Call it from `main` and nothing else: `leasehold run` starts the same executable again.
pub fn main() -> ExitCode {
    // Not a subcommand, so that help and completions do not offer it.
    if std::env::args_os().eq([crate::runner::WATCHDOG_NAME]) {
        return crate::runner::watch().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    environment::tidy();
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match dispatch(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Exit { status, message }) => {
            message.inspect(|message| output::warn(message));
            status.into()
        }
    }
}

fn dispatch(Cli { command }: Cli) -> Result {
    match command {
        Command::Serve(serve) => serve.execute(),
        Command::Run(run) => block_on(run.execute()),
        Command::Cron(cron) => block_on(cron.execute()),
        Command::Output(output) => block_on(output.execute()),
        Command::Trigger(trigger) => block_on(trigger.execute()),
        Command::Pauses(pauses) => block_on(pauses.execute()),
        Command::TestNotify(test) => block_on(test.execute()),
        Command::Jobs(jobs) => block_on(jobs.execute()),
        Command::Runs(runs) => block_on(runs.execute()),
        Command::Cancel(cancel) => block_on(cancel.execute()),
        Command::Pause(pause) => block_on(pause.execute()),
        Command::Resume(resume) => block_on(resume.execute()),
        Command::Retire(retire) => block_on(retire.execute()),
        Command::Acquire(acquire) => block_on(acquire.execute()),
        Command::Renew(renew) => block_on(renew.execute()),
        Command::Release(release) => block_on(release.execute()),
        Command::Status(status) => block_on(status.execute()),
        Command::List(list) => block_on(list.execute()),
        Command::Revoke(revoke) => block_on(revoke.execute()),
        Command::Forget(forget) => block_on(forget.execute()),
        Command::Health(health) => block_on(health.execute()),
        Command::Recover(recover) => block_on(recover.execute()),
        Command::Backup(backup) => block_on(backup.execute()),
        Command::Keygen(keygen) => keygen.execute(),
        Command::Openapi => output::print(crate::api::document_text().trim_end()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "leasehold", &mut script);
            output::print(String::from_utf8_lossy(&script))
        }
    }
}

fn block_on(command: impl Future<Output = Result>) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    result
}
