//! A `local` or `@reboot` line runs on every host, so it takes no lease and needs no server.

use std::{
    collections::VecDeque, fmt::Display, io, os::unix::process::ExitStatusExt, process::ExitStatus,
    time::Duration,
};

use jiff::Timestamp;
use nix::sys::signal::{Signal, killpg};
use tokio_util::sync::CancellationToken;

use super::{lines::Line, site::Site};
use crate::{cli::output, client::Moment, runner::KILL_AFTER_TIMEOUT};

/// So that a clock that is set back does not have them run again.
const OCCASIONS_REMEMBERED: usize = 16;

impl Site {
    pub(super) async fn run_locally(&self, line: &Line, withdrawn: &CancellationToken) {
        let mut ran = VecDeque::new();
        loop {
            let at = line.schedule.after(Timestamp::now()).at;
            match withdrawn.run_until_cancelled(self.host.clock.reach(at)).await {
                None => return,
                Some(is_due) if !is_due || ran.contains(&at) => continue,
                Some(_) => ran.push_front(at),
            }
            ran.truncate(OCCASIONS_REMEMBERED);
            self.run_and_report(line, at).await;
        }
    }

    /// A daemon may never end, so a host that stops does not wait for it.
    pub(super) async fn run_at_boot(&self, line: &Line) {
        self.closing.run_until_cancelled(self.run_and_report(line, "@reboot")).await;
    }

    async fn run_and_report(&self, line: &Line, occasion: impl Display) {
        let why = match self.run_once(line).await {
            Ok(status) if status.success() => return,
            Ok(status) => status.to_string(),
            Err(error) => format!("cannot run it: {error}"),
        };
        output::warn(format!("{occasion} of {}: {why}", line.name()));
    }

    async fn run_once(&self, line: &Line) -> io::Result<ExitStatus> {
        let (mut signals, flags) = (self.passed_on.subscribe(), &line.flags);
        let mut child = self.supervisor.spawn(&mut line.launch(self.open_files).command()?)?;
        let (mut patience, mut next) = (flags.timeout.unwrap_or(Duration::MAX), Signal::SIGTERM);
        let mut since = Moment::now();
        loop {
            let signal = tokio::select! {
                Some(status) = child.statuses.recv() => match status.stopped_signal() {
                    None => return Ok(status),
                    Some(_) => continue,
                },
                Ok(signal) = signals.recv() => signal,
                () = (since + patience).reached() => {
                    (since, patience) = (Moment::now(), flags.kill_after.unwrap_or(KILL_AFTER_TIMEOUT));
                    std::mem::replace(&mut next, Signal::SIGKILL)
                }
            };
            let _ = killpg(child.id, signal);
        }
    }
}
