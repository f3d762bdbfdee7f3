//! The flags for notifications.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use crate::{
    api::{Notifier, NotifyFormat, NotifyOptions},
    cli::{
        exit::{Exit, Result},
        values,
    },
};

#[derive(Args)]
#[command(next_help_heading = "Notifications")]
pub struct NotifyFlags {
    /// Where to POST when a job fails, is overdue or recovers. Repeat it as PREFIX=URL to give a team
    /// its own: the longest prefix of a job's name wins. A bare URL gets the rest, and the notices
    /// about the service. Give every server the same
    #[arg(
        long,
        env = "LEASEHOLD_NOTIFY_URL",
        hide_env_values = true,
        value_name = "[PREFIX=]URL",
        group = "notify"
    )]
    notify_url: Vec<String>,
    /// A file with a value of --notify-url on each line
    #[arg(long, env = "LEASEHOLD_NOTIFY_URL_FILE", value_name = "FILE", group = "notify")]
    notify_url_file: Option<PathBuf>,
    /// The shape of each notice
    #[arg(
        long,
        env = "LEASEHOLD_NOTIFY_FORMAT",
        default_value = "standard",
        ignore_case = true,
        value_name = "FORMAT"
    )]
    notify_format: NotifyFormat,
    /// A file that holds a secret in base64, to sign notices as Standard Webhooks do
    #[arg(long, env = "LEASEHOLD_NOTIFY_SECRET_FILE", value_name = "FILE", requires = "notify")]
    notify_secret_file: Option<PathBuf>,
    /// Where people open the console, so that each notice can link to it
    #[arg(long, env = "LEASEHOLD_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    public_url: Option<Url>,
}

fn public_url(text: &str) -> std::result::Result<Url, &'static str> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.authority().find('@').is_none()
            && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(text.trim()).ok().filter(is_plain);
    url.ok_or("write it like https://locks.example.com, with no login or query")
}

impl NotifyFlags {
    pub fn notifier(&self) -> Result<Option<Notifier>> {
        let text = match &self.notify_url_file {
            Some(file) => values::text_file("--notify-url-file", file)?,
            None if self.notify_url.is_empty() => return Ok(None),
            None if self.notify_url.iter().any(|url| url.trim().is_empty()) => {
                return Err(Exit::usage("--notify-url is empty, perhaps from an unset variable"));
            }
            None => self.notify_url.join("\n"),
        };
        let routes =
            text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let secret = self.notify_secret_file.as_deref();
        let secret =
            secret.map(|file| values::secret_file("--notify-secret-file", file)).transpose()?;
        let options = NotifyOptions {
            routes: routes.collect(),
            secret: secret.as_deref(),
            format: self.notify_format,
            public_url: self.public_url.clone(),
        };
        Notifier::new(options).map(Some).map_err(Exit::usage)
    }
}
