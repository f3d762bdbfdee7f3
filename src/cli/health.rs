use std::collections::BTreeMap;

use clap::Args;
use serde_json::json;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output,
};
use crate::wire::{Code, Readiness, ServerInfo};

/// Ask each server whether it is ready, and list the servers that share its store. Exits 69 if no
/// server is ready, and 1 if they use different stores
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold health --url http://lock-1:7420,http://lock-2:7420")]
pub struct Health {
    /// Print JSON, one line for each server
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Health {
    pub async fn execute(self) -> Result {
        let client = self.connect.client()?;
        let answers = client.readiness().await;
        let mut servers = None;
        for (url, answer) in &answers {
            // Only an admin's key may see the list.
            let listed = if answer.is_ok() { Some(client.servers(url).await) } else { None };
            let key_refused =
                matches!(&listed, Some(Err(error)) if error.is(Code::UNAUTHENTICATED));
            servers = listed.and_then(|listed| listed.ok()).map(|list| list.servers).or(servers);
            let (url, key) = (
                url.to_string(),
                if key_refused { "; your key is missing or refused" } else { "" },
            );
            match answer {
                Ok(ready) if self.json => output::json(
                    &json!({"url": url, "ready": true, "readiness": ready, "key_refused": key_refused, "servers": servers}),
                ),
                Err(why) if self.json => {
                    output::json(&json!({"url": url, "ready": false, "detail": why.to_string()}))
                }
                Ok(ready) => output::line(format!("{url}: {}{key}", describe(ready))),
                Err(why) => output::line(why),
            }?;
        }
        if let Some(servers) = servers.filter(|_| !self.json) {
            let row = |server: ServerInfo| {
                let in_sync = if server.in_sync { "yes" } else { "no" }.into();
                [server.id, server.host, server.version, format!("{:.0}", server.seen_at), in_sync]
            };
            output::table(
                ["SERVER", "HOST", "VERSION", "SEEN", "IN SYNC"],
                servers.into_iter().map(row),
            )?;
        }
        let stores: BTreeMap<_, _> = answers
            .iter()
            .filter_map(|(url, answer)| Some((answer.as_ref().ok()?.store_id.as_ref()?, url)))
            .collect();
        if stores.len() > 1 {
            let each: Vec<_> = stores.iter().map(|(id, url)| format!("{url} is on {id}")).collect();
            return Err(Exit::new(
                exit::FAILED,
                format!(
                    "these URLs lead to different stores, so a lock can be granted once in each: {}. \
                 Give every server the same --redis-url and --key-prefix",
                    each.join(", ")
                ),
            ));
        }
        match answers.iter().any(|(_, answer)| answer.is_ok()) {
            true => Ok(()),
            false => {
                let any_lives = client.is_any_alive().await;
                let advice = match any_lives {
                    true => {
                        "Mend the cause above. Do not restart a server for it, because that would forget its short leases"
                    }
                    false => "None has answered: check --url, or start one with `leasehold serve`",
                };
                Err(Exit::new(exit::UNAVAILABLE, format!("no server is ready. {advice}")))
            }
        }
    }
}

fn describe(ready: &Readiness) -> String {
    let notes = [format!("ready ({})", ready.store)].into_iter().chain(ready.warnings.clone());
    notes.collect::<Vec<_>>().join("; ")
}

/// Have a server send a test notification to its --notify-url
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold test-notify")]
pub struct TestNotify {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl TestNotify {
    pub async fn execute(self) -> Result {
        self.connect.client()?.test_notifications().await?;
        if self.json {
            output::json(&json!({"delivered": true}))
        } else {
            output::line("The receiver has taken it.")
        }
    }
}
