use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::{exit::Result, output, values::duration_from};
use crate::{
    api::{KeyEntry, Prefix, Role},
    domain::{MIN_TTL_MS, Name, random_hex},
};

const HELP: &str = "\
Example:
  leasehold keygen --name billing --role lock --prefix billing: >> keys.toml

The entry for --keys-file goes to standard output, and the secret to standard error.";

/// Make an API key
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Keygen {
    /// What logs call the key. Default: a random name
    #[arg(long)]
    name: Option<Name>,
    /// The key's role: read, lock or admin. Each role may do all that the one before it may
    #[arg(long, default_value = "lock")]
    role: Role,
    /// The start of the names that it covers, ending in `:`, or `*` for all. Repeat it for more
    #[arg(long = "prefix", value_name = "PREFIX", default_value = "*")]
    prefixes: Vec<Prefix>,
    /// The longest lease that the key may take
    #[arg(long, value_name = "D", value_parser = duration_from(Duration::from_millis(MIN_TTL_MS)))]
    max_ttl: Option<Duration>,
    /// How many requests the key may have waiting or watching on each server
    #[arg(long, value_name = "N")]
    max_waiters: Option<u32>,
    /// How many acquires the key may send to each server in a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    acquires_per_second: Option<u32>,
    /// How long until it stops working, such as 90d
    #[arg(long, value_name = "D", value_parser = duration_from(Duration::from_secs(1)))]
    expires: Option<Duration>,
    /// Print the secret and the entry as one JSON object
    #[arg(long)]
    json: bool,
}

impl Keygen {
    pub fn execute(self) -> Result {
        let secret = format!("lh_{}", random_hex::<32>());
        let name =
            self.name.map_or_else(|| format!("key-{}", random_hex::<4>()), |name| name.to_string());
        let entry = KeyEntry {
            max_ttl: self.max_ttl.map(|ttl| humantime::format_duration(ttl).to_string().into()),
            max_waiters: self.max_waiters,
            acquires_per_second: self.acquires_per_second,
            expires_at: self
                .expires
                .map(|left| format!("{:.0}", jiff::Timestamp::now() + left).into()),
            ..KeyEntry::new(name, &secret, self.role, self.prefixes)
        };
        if self.json {
            return output::json(&json!({"secret": secret, "entry": entry.to_toml()}));
        }
        // The blank line keeps the entry whole after a file that has no last line ending.
        output::print(format!("\n{}", entry.to_toml().trim_end()))?;
        output::warn(format!("the secret of {}, shown only now: {secret}", entry.name));
        Ok(())
    }
}
