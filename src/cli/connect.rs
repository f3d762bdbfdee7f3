use std::{cell::RefCell, path::PathBuf};

use clap::Args;
use secrecy::SecretString;

use super::{
    exit::{Exit, Result},
    values,
};
use crate::client::{Client, Key};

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
    /// A file that holds the key. It is read again for each request
    #[arg(long, env = "LEASEHOLD_API_KEY_FILE", value_name = "FILE", conflicts_with = "api_key")]
    api_key_file: Option<PathBuf>,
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
        let ca = self.ca.as_deref().map(|path| values::read_file("--ca", path)).transpose()?;
        Client::new(urls, self.key()?, ca.as_deref()).map_err(Exit::usage)
    }

    fn key(&self) -> Result<Key> {
        let Some(file) = self.api_key_file.clone() else {
            // An empty key is no key: a server that needs one says so.
            let key = self.api_key.as_deref().filter(|key| !key.trim().is_empty());
            let key = key
                .map(|key| values::secret("--api-key", key))
                .transpose()?
                .map(SecretString::from);
            return Ok(Box::new(move || key.clone()));
        };
        let read = move || values::secret_file("--api-key-file", &file).map(SecretString::from);
        let last = RefCell::new(read()?);
        // While the file is being replaced, the last key serves.
        Ok(Box::new(move || {
            let _ = read().map(|key| last.replace(key));
            Some(last.borrow().clone())
        }))
    }
}
