//! What people are told of a recovery.

use std::{fmt, time::Duration};

use jiff::Timestamp;

/// What a server says of itself.
pub struct About {
    /// The name of its state folder, or else the ID of its process.
    pub id: String,
    pub version: String,
    pub host: String,
}

impl About {
    pub fn read(process: &str, text: Option<&String>) -> Self {
        let mut words =
            text.into_iter().flat_map(|text| text.splitn(3, ' ')).filter(|it| !it.is_empty());
        let [id, version, host] =
            [process, "unknown", "unknown"].map(|or| words.next().unwrap_or(or).into());
        Self { id, version, host }
    }
}

/// A server that a recovery awaits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Missing {
    pub id: String,
    pub host: String,
    /// None if the server that tells of it has never served.
    pub last_seen_at: Option<Timestamp>,
}

/// The wait for a recovery. Its text says who is awaited, since when, and what to do.
#[derive(Debug, Clone, Default)]
pub struct Pause {
    /// When to look again. It is zero if there is no recovery.
    pub left: Duration,
    /// It waits for leases to run out, and `left` says until when. Nobody knows how long a restore takes.
    pub outwaits: bool,
    /// The store is inside the server, so there is no Redis to blame.
    pub is_embedded: bool,
    pub missing: Vec<Missing>,
    pub needs_operator: bool,
}

impl Pause {
    /// A sentence without its full stop.
    pub fn cause(&self) -> &'static str {
        match self.is_embedded {
            true => "The server has restarted, and leases from before may still be held",
            false => "Redis may have lost leases",
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (at, Missing { id, host, .. }) in self.missing.iter().enumerate() {
            let before = if at == 0 { "The recovery awaits " } else { ", " };
            write!(out, "{before}{id} on {}", host.escape_debug())?;
        }
        match self.missing.first().map(|missing| missing.last_seen_at) {
            Some(Some(seen)) => write!(out, ", last seen at {seen:.0}. ")?,
            Some(None) => write!(out, ". ")?,
            None => {}
        }
        match self.needs_operator {
            true => write!(
                out,
                "No running server is known to have everything, so grants and renewals wait. Start \
                 the missing servers with their state folders, or give up on them with \
                 `leasehold recover --force`"
            ),
            false if self.outwaits => write!(
                out,
                "New grants resume by themselves in about {} s, when such leases have run out",
                self.left.as_secs() + 1
            ),
            false => write!(out, "New grants resume by themselves, once everything is restored"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_for_leases_to_run_out_has_an_estimate() {
        let restoring = Pause { left: Duration::from_millis(1_547), ..Pause::default() };
        assert!(!restoring.to_string().contains(char::is_numeric));
        let outwaiting = Pause { left: Duration::from_millis(26_500), outwaits: true, ..restoring };
        assert!(outwaiting.to_string().contains("in about 27 s"));
    }
}
