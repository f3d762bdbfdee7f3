use std::{cell::RefCell, path::PathBuf};

use clap::{Args, ValueEnum};
use secrecy::SecretString;

use super::{
    exit::{self, Exit, Result},
    values,
};
use crate::client::{Client, Github, Key};

#[derive(Clone, Copy, ValueEnum)]
enum Platform {
    Github,
}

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
    /// In place of a key, fetch tokens from this platform, and refresh them
    #[arg(long, env = "LEASEHOLD_IDENTITY", value_name = "PLATFORM", ignore_case = true, conflicts_with_all = ["api_key", "api_key_file"])]
    identity: Option<Platform>,
    /// With --identity: the audience to ask for
    #[arg(long, env = "LEASEHOLD_AUDIENCE", value_name = "AUD", default_value = "leasehold")]
    audience: String,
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
        if let Some(Platform::Github) = self.identity {
            let variable = |end| std::env::var(format!("ACTIONS_ID_TOKEN_REQUEST_{end}")).ok();
            let found = variable("URL").and_then(|url| url.parse().ok()).zip(variable("TOKEN"));
            let cure = "--identity github works only in a job of GitHub Actions that has `permissions: id-token: write`";
            let (url, bearer) = found.ok_or_else(|| Exit::new(exit::DENIED, cure))?;
            return Ok(Key::Github(Github::new(url, bearer.into(), &self.audience)));
        }
        let Some(file) = self.api_key_file.clone() else {
            // An empty key is no key: a server that needs one says so.
            let key = self.api_key.as_deref().filter(|key| !key.trim().is_empty());
            let key = key
                .map(|key| values::secret("--api-key", key))
                .transpose()?
                .map(SecretString::from);
            return Ok(Key::Given(Box::new(move || key.clone())));
        };
        let read = move || values::secret_file("--api-key-file", &file).map(SecretString::from);
        let last = RefCell::new(read()?);
        // While the file is being replaced, the last key serves.
        Ok(Key::Given(Box::new(move || {
            let _ = read().map(|key| last.replace(key));
            Some(last.borrow().clone())
        })))
    }
}
