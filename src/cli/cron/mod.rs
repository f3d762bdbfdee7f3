//! `leasehold cron`: every line of a crontab, as `run --repeat` would run it.

mod check;
mod files;
mod lines;
mod local;
mod retiring;
mod site;

use std::{collections::HashMap, io, path::PathBuf, rc::Rc, time::Duration};

use clap::{Args, value_parser};
use futures_util::StreamExt;
use jiff::tz::TimeZone;
use nix::sys::signal::Signal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::broadcast,
};
use tokio_util::sync::CancellationToken;

use self::{
    lines::{Line, Reading},
    retiring::retire_removed,
    site::{Site, Tasks},
};
use super::{
    connect::Connect,
    environment::state_home,
    exit::{Exit, Result},
    occasion::zone,
    output,
    run::{Host, digest},
    values::duration_from,
};
use crate::{
    domain::{MAX_ATTEMPTS, Owner},
    runner::{Role, Signals, Supervisor, is_first_since_boot},
};

const HELP: &str = "\
Examples:
  leasehold cron --check /etc/crontabs/app
  leasehold cron --tz Europe/Berlin --prefix billing: --keep-output /etc/crontabs/app
  leasehold cron --system --timeout 1h /etc/crontab /etc/cron.d

A comment above a line gives it the flags of `leasehold run`, and `local` runs it on every host:
  # leasehold: name=report timeout=1h attempts=2
  0 3 * * *  /usr/local/bin/report > /srv/report.txt

A change to a file takes effect within seconds, or at once on HUP.
TERM lets running commands finish, and a second one is passed on.";

/// Run a crontab on several hosts, each occasion on one of them
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Cron {
    /// The crontabs, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print each job's name, command and next three times, warn of common traps, and run nothing.
    /// It needs no server
    #[arg(long)]
    check: bool,
    /// With --check: print JSON
    #[arg(long, requires = "check")]
    json: bool,
    /// Expect a user's name before each command, as in /etc/cron.d
    #[arg(long)]
    system: bool,
    /// What every job's name starts with, such as billing:
    #[arg(long, value_name = "P", default_value = "", hide_default_value = true)]
    prefix: String,
    /// The zone of the lines that CRON_TZ does not cover, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    tz: Option<TimeZone>,
    /// How often an occasion may be started, for each line that does not set its own. By default, a
    /// run that fails is not repeated
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_ATTEMPTS))]
    attempts: Option<u64>,
    /// Stop a command after this long, for each line that does not set its own time-out
    #[arg(long, value_name = "D", value_parser = duration_from(Duration::from_millis(1)))]
    timeout: Option<Duration>,
    /// Send the last 8 KiB of each run's output to the server, for `leasehold output`
    #[arg(long)]
    keep_output: bool,
    /// What others see this host as. Default: host:pid
    #[arg(long, value_name = "TEXT")]
    owner: Option<Owner>,
    /// The longest that one request waits. Keep it below any proxy's time-out
    #[arg(long, value_name = "D", env = "LEASEHOLD_POLL", default_value = "5s",
          value_parser = duration_from(Duration::from_millis(100)))]
    poll: Duration,
    /// Print a line on standard error for each decision
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    connect: Connect,
}

fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

impl Cron {
    pub async fn execute(self) -> Result {
        let (mut version, Reading { mut lines, bad, .. }) =
            (files::version(&self.files), self.read(&[]));
        if !bad.is_empty() {
            return Err(Exit::usage(format!(
                "nothing is run, because of the errors in {}",
                listed(&bad)
            )));
        } else if self.check {
            return if self.json { check::as_json(&lines) } else { check::as_text(&lines) };
        }
        let (mut signals, mut hangups) = (Signals::catch()?, signal(SignalKind::hangup())?);
        let site = &self.site()?;
        let (mut active, mut tasks) = (HashMap::new(), Tasks::new());
        output::warn(format!("running {} jobs from {}", lines.len(), listed(&self.files)));
        for line in self.due_at_boot(&lines) {
            tasks.push(Box::pin(async move { site.run_at_boot(&line).await }));
        }
        let sources: Vec<_> = self.files.iter().map(|given| self.source(given)).collect();
        let mut clock = Box::pin(site.host.watch_the_clock());
        loop {
            site.put_in_force(lines.clone(), &mut active, &mut tasks);
            let posts: Vec<_> = active.values().filter_map(|line| line.post.clone()).collect();
            tokio::select! {
                biased;
                () = async { while signals.next_stop().await == Signal::SIGHUP {} } => break,
                _ = hangups.recv() => {}
                () = files::changed(&self.files, &version) => {}
                never = &mut clock => match never {},
                () = async { while tasks.next().await.is_some() {} std::future::pending().await } => {}
                never = site.host.attend(&posts) => match never {},
                never = retire_removed(&site.host, &self.prefix, &sources, &posts) => match never {},
            }
            version = files::version(&self.files);
            let reading = self.read(&lines);
            lines = reading.lines;
            output::warn(match &reading.bad[..] {
                [] => format!("read {} again: {} jobs", listed(&self.files), lines.len()),
                bad => {
                    format!("keeping the old crontab for {}, because of its errors", listed(bad))
                }
            });
        }
        site.closing.cancel();
        site.put_in_force(Vec::new(), &mut active, &mut tasks);
        loop {
            tokio::select! {
                ended = tasks.next() => if ended.is_none() { return Ok(()) },
                signal = signals.next_stop() => if signal != Signal::SIGHUP { _ = site.passed_on.send(signal) },
            }
        }
    }

    fn site(&self) -> Result<Site> {
        let open_files = rlimit::Resource::NOFILE.get()?;
        // Each line that stands by has a connection.
        rlimit::increase_nofile_limit(u64::MAX)?;
        Ok(Site {
            host: Host::new(self.connect.client()?, self.owner.clone(), self.poll),
            supervisor: Supervisor::start(Role::Cron)?,
            passed_on: broadcast::Sender::new(16),
            closing: CancellationToken::new(),
            open_files,
        })
    }

    /// The `@reboot` lines of the crontabs that have not been run since this host started.
    fn due_at_boot(&self, lines: &[Rc<Line>]) -> Vec<Rc<Line>> {
        let is_first = |source: &str| {
            let name =
                format!("boot-{}", digest((nix::unistd::gethostname(), &self.owner, source)));
            let home = state_home().ok_or(io::Error::other("this user has no home"));
            home.and_then(|home| is_first_since_boot(&home.join(name))).unwrap_or_else(|error| {
                output::warn(format!(
                    "cannot record this boot, so @reboot lines run at each start: {error}. Set XDG_STATE_HOME"
                ));
                true
            })
        };
        let mut known = HashMap::new();
        let at_boot = lines.iter().filter(|line| line.entry.is_at_boot);
        at_boot
            .filter(|it| *known.entry(&it.source).or_insert_with(|| is_first(&it.source)))
            .cloned()
            .collect()
    }
}
