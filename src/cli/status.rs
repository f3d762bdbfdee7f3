use clap::Args;

use super::{
    connect::Connect,
    exit::Result,
    output::{self, label, span},
};
use crate::{client::ClientError, domain::Name, wire::LockStatus, wire::WatchQuery};

const POLL_MS: u64 = 5_000;

/// Show who holds a lock and who waits for it
#[derive(Args)]
#[command(
    after_help = "Examples:\n  leasehold status nightly-report\n  leasehold status --watch --json leader"
)]
pub struct Status {
    /// The lock
    name: Name,
    /// Print again whenever the holders change, through outages too
    #[arg(long)]
    watch: bool,
    /// Print JSON, one line for each status
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Status {
    pub async fn execute(self) -> Result {
        let (client, mut query) = (self.connect.client()?, WatchQuery::default());
        loop {
            match client.status(&self.name, &query).await {
                Ok(status) if query.after.as_ref() == Some(&status.version) => {}
                Ok(status) => {
                    show(&status, self.json)?;
                    query = WatchQuery { after: Some(status.version), wait_ms: Some(POLL_MS) };
                }
                Err(ClientError::Unanswered { why, .. }) if query.after.is_some() => {
                    output::warn(format!("retrying: {why}"))
                }
                Err(error) => return Err(error.into()),
            }
            if !self.watch {
                return Ok(());
            }
        }
    }
}

pub fn show(status: &LockStatus, json: bool) -> Result {
    if json {
        return output::json(status);
    }
    let state = match &status.pause {
        _ if status.held => format!("held by {}", status.holding),
        Some(_) => "paused".into(),
        None => "free".into(),
    };
    output::line(format!("{}: {state}, {} waiting", status.name, status.waiting))?;
    if let Some(pause) = &status.pause {
        output::line(format!("It {}. Until then, nobody new can take it.", pause.describe()))?;
    }
    if status.held {
        let rows = status.holders.iter().map(|holder| {
            let (mode, state) = (holder.mode.clone(), holder.state.clone());
            let since = format!("{:.0}", holder.acquired_at);
            [
                label(&holder.owner),
                holder.fence.to_string(),
                mode,
                state,
                label(&holder.once),
                since,
                span(holder.ttl_ms),
                label(&holder.key),
                label(&holder.note),
            ]
        });
        output::table(
            ["OWNER", "FENCE", "MODE", "STATE", "ONCE", "SINCE", "LEFT", "KEY", "NOTE"],
            rows,
        )?;
    }
    if status.waiting > 0 {
        let places = status.next.iter().zip(1..);
        let rows = places
            .map(|(waiter, place)| [format!("{place}"), label(&waiter.owner), waiter.mode.clone()]);
        output::table(["NEXT", "OWNER", "MODE"], rows)?;
    }
    Ok(())
}
