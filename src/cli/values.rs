//! Parsers for flags' values.

use std::{fs, io, path::Path, time::Duration};

use clap::Args;
use jiff::{Timestamp, tz::TimeZone};

use super::exit::{Exit, Result};
use crate::domain::Token;

/// Far past any real use, and small enough that sums of milliseconds stay exact in the store.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

pub fn duration(text: &str) -> std::result::Result<Duration, String> {
    let advice = "write it like 500ms, 30s, 5m, 1h or 7d";
    match humantime::parse_duration(text.trim()) {
        _ if text.contains('M') => Err(format!("`M` could mean minutes or months: {advice}")),
        Ok(duration) if duration > LONGEST => Err("it must be at most 3650d".into()),
        Ok(duration) if !duration.subsec_nanos().is_multiple_of(1_000_000) => {
            Err("it must be whole milliseconds".into())
        }
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}: {advice}")),
    }
}

pub fn duration_from(
    least: Duration,
) -> impl Fn(&str) -> std::result::Result<Duration, String> + Clone {
    move |text| match duration(text)? {
        duration if duration < least => {
            Err(format!("it must be at least {}", humantime::format_duration(least)))
        }
        duration => Ok(duration),
    }
}

/// An instant with its offset, or else a date or a time of day on a date in this host's zone.
fn instant(text: &str) -> Option<Timestamp> {
    let in_this_zone = || TimeZone::system().to_timestamp(text.trim().parse().ok()?).ok();
    text.trim().parse().ok().or_else(in_this_zone)
}

/// A time, or a length that `from_now` turns into one.
fn time(
    text: &str,
    from_now: fn(Timestamp, Duration) -> Timestamp,
) -> std::result::Result<Timestamp, &'static str> {
    let by_length = || Some(from_now(Timestamp::now(), duration(text).ok()?));
    instant(text).or_else(by_length).ok_or(
        "write a length such as 30m or 12h, a time in this host's zone such as '2026-12-24 18:00', or an instant such as 2026-12-24T18:00:00Z",
    )
}

pub fn past(text: &str) -> std::result::Result<Timestamp, &'static str> {
    time(text, |now, length| now - length)
}

pub fn future(text: &str) -> std::result::Result<Timestamp, &'static str> {
    time(text, |now, length| now + length)
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

pub fn read_file(flag: &str, path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Exit::usage(format!("cannot read {flag} {path:?}: {error}")))
}

/// Secrets are checked here and not by clap, whose errors repeat the value.
pub fn secret<'a>(flag: &str, text: &'a str) -> Result<&'a str> {
    match text.trim() {
        "" => Err(Exit::usage(format!("{flag} is empty, perhaps from an unset variable"))),
        secret if secret.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(secret),
        _ => Err(Exit::usage(format!("{flag} must be printable ASCII with no space"))),
    }
}

/// Without an editor's byte order mark.
pub fn text_file(flag: &str, path: &Path) -> Result<String> {
    let text = fs::read_to_string(path)
        .map_err(|error| Exit::usage(format!("cannot read {flag} {path:?}: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn secret_file(flag: &str, path: &Path) -> Result<String> {
    secret(&format!("{flag} {path:?}"), &text_file(flag, path)?).map(String::from)
}

/// `-` reads it from standard input.
pub fn token(text: &str) -> Result<Token> {
    let text = if text == "-" {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    } else {
        text.into()
    };
    secret("the token", &text)?.parse().map_err(|rule| Exit::usage(format!("the token {rule}")))
}

#[derive(Args)]
pub struct HeldToken {
    /// The lease's token, or `-` to read it from standard input. Unlike this flag's value, the
    /// variable and standard input do not show in `ps`
    #[arg(long, env = "LEASEHOLD_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: String,
}

impl HeldToken {
    pub fn read(&self) -> Result<Token> {
        token(&self.token)
    }
}
