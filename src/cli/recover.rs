use std::{
    io::Write,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::json;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output,
};
use crate::wire::{MissingServer, Recovery};

/// Show which servers a recovery is waiting for, or give up on them
#[derive(Args)]
#[command(after_help = "Examples:\n  leasehold recover\n  leasehold recover --force")]
pub struct Recover {
    /// Give up on the missing servers. Locks that only they knew of can be granted again, and jobs
    /// that only they knew to be done can run again
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Recover {
    pub async fn execute(self) -> Result {
        let client = self.connect.client()?;
        let mut recovery = client.recovery().await?;
        if self.force {
            let awaited = std::mem::replace(&mut recovery, client.force_recovery().await?).missing;
            for MissingServer { id, host, .. } in awaited.iter().filter(|_| !self.json) {
                output::line(format!("Gave up on {id} on {}.", host.escape_debug()))?;
            }
        }
        if self.json {
            return output::json(&recovery);
        }
        let Recovery { paused, missing, needs_operator } = recovery;
        output::line(match (paused, needs_operator) {
            (false, _) => "There is no recovery, and no server is awaited.",
            (true, false) => "Grants wait for a recovery, and will resume by themselves.",
            (true, true) => {
                "Grants and renewals wait for the servers below. Start them with their state folders, or give up \
                 on what only they had with `leasehold recover --force`."
            }
        })?;
        if missing.is_empty() {
            return Ok(());
        }
        let row = |MissingServer { id, host, last_seen_at }| {
            [id, host, last_seen_at.map_or("unknown".into(), |at| format!("{at:.0}"))]
        };
        output::table(["SERVER", "HOST", "LAST SEEN"], missing.into_iter().map(row))
    }
}

/// Save a backup from a running server. To restore the store, put the file into an empty state
/// folder as copy.redb
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold backup /var/backups/leasehold.redb")]
pub struct Backup {
    /// Where to save it. An existing file is replaced only when the backup is complete
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Backup {
    pub async fn execute(self) -> Result {
        let (client, file) = (self.connect.client()?, &self.file);
        let unwritable = |error| Exit::new(exit::FAILED, format!("cannot write {file:?}: {error}"));
        let cut =
            |error| Exit::new(exit::UNAVAILABLE, format!("the backup was cut short: {error}"));
        let folder = file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        let (mut response, mut bytes) = (client.backup().await?, 0);
        while let Some(chunk) = response.chunk().await.map_err(cut)? {
            draft.write_all(&chunk).map_err(unwritable)?;
            bytes += chunk.len();
        }
        draft.as_file().sync_all().map_err(unwritable)?;
        draft.persist(file).map_err(|failed| unwritable(failed.error))?;
        match self.json {
            true => output::json(&json!({"file": file.to_string_lossy(), "bytes": bytes})),
            false => output::line(format!("Saved {bytes} bytes to {file:?}.")),
        }
    }
}
