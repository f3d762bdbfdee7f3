use std::path::PathBuf;

use clap::Args;

use super::{
    exit::{Exit, Result},
    values,
};
use crate::client::Client;

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct Connect {
    /// The server. Several, separated by commas, are tried in turn
    #[arg(
        long,
        env = "LEASEHOLD_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:7420"
    )]
    url: String,
    /// The key, if the server needs one. Prefer the variable, which does not show in `ps`
    #[arg(long, env = "LEASEHOLD_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// PEM certificates to trust for HTTPS, in place of the system's
    #[arg(long, env = "LEASEHOLD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
}

impl Connect {
    pub fn client(&self) -> Result<Client> {
        let urls = self.url.trim().trim_end_matches(',').split(',').map(str::parse);
        let urls = urls
            .collect::<std::result::Result<_, _>>()
            .map_err(|rule| Exit::usage(format!("--url {rule}")))?;
        // An empty key is no key: a server that needs one says so.
        let key = self.api_key.as_deref().filter(|key| !key.trim().is_empty());
        let key = key.map(|key| values::secret("--api-key", key)).transpose()?;
        let ca = self.ca.as_deref().map(|path| values::read_file("--ca", path)).transpose()?;
        Client::new(urls, key.map(Into::into), ca.as_deref()).map_err(Exit::usage)
    }
}
