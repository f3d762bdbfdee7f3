use std::time::Duration;

use clap::Args;

use super::{
    claim::distinct,
    connect::Connect,
    exit::{self, Exit, Result},
    output, values,
};
use crate::{
    domain::{Name, Note},
    wire::{Leases, RenewRequest},
};

/// Extend a lease. Exits 76 if it is lost
#[derive(Args)]
#[command(after_help = "Example:\n  LEASEHOLD_TOKEN=$T leasehold renew --ttl 5m deploy")]
pub struct Renew {
    /// The lock
    name: Name,
    /// The other locks that were taken with it
    #[arg(long, value_name = "NAME", conflicts_with = "note")]
    also: Vec<Name>,
    #[command(flatten)]
    token: values::HeldToken,
    /// How long from now the lease ends. Default: the length asked for at acquire
    #[arg(long, value_name = "D", value_parser = values::duration)]
    ttl: Option<Duration>,
    /// What others see of the work. It replaces an earlier note
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
    /// Print the lease as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Renew {
    pub async fn execute(self) -> Result {
        let request = RenewRequest {
            token: self.token.read()?,
            ttl_ms: self.ttl.map(values::millis),
            note: self.note,
            due_ms: None,
            failed: None,
        };
        let (client, names) = (self.connect.client()?, distinct(&self.name, &self.also)?);
        if names.len() > 1 {
            let renewed = client.held_by(&names, &request.token, request.ttl_ms).await?;
            let lost =
                || Exit::new(exit::LEASE_LOST, "the token does not hold them all. Stop the work");
            let all = Leases::of(request.token, renewed.ok_or_else(lost)?.leases);
            let line = format!("Renewed {} locks: {} left.", names.len(), output::span(all.ttl_ms));
            return if self.json { output::json(&all) } else { output::line(line) };
        }
        let lease = client.renew(&self.name, &request).await?;
        match self.json {
            true => output::json(&lease),
            false => {
                output::line(format!("Renewed {}: {} left.", self.name, output::span(lease.ttl_ms)))
            }
        }
    }
}
