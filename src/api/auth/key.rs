use std::{str::FromStr, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::quota::{Quota, Usage, Waiting};
use crate::{
    domain::{Name, NamePrefix},
    wire::{Code, Problem},
};

const WARN_AHEAD: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Each includes the one before.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Role {
    Read,
    Lock,
    Admin,
}

impl Role {
    const NAMES: [(Self, &str); 3] =
        [(Self::Read, "read"), (Self::Lock, "lock"), (Self::Admin, "admin")];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(role, _)| *role).ok_or("`role` must be read, lock or admin")
    }
}

impl TryFrom<String> for Role {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// `*`, or the start of a name up to a `:`, so that `team:` never covers `team-two:`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix(String);

impl Prefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn start(&self) -> &str {
        if self.0 == "*" { "" } else { &self.0 }
    }
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text == "*" || text.ends_with(':') && text.parse::<Name>().is_ok() {
            true => Ok(Self(text.into())),
            false => Err(
                "each of `prefixes` must be \"*\" or the start of a name that ends in `:`, such as \"billing:\"",
            ),
        }
    }
}

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Debug, Clone)]
pub struct Key {
    pub name: Name,
    pub role: Role,
    pub prefixes: Vec<Prefix>,
    pub is_anonymous: bool,
    pub quota: Quota,
    pub usage: Arc<Usage>,
    pub expires_at: Option<Timestamp>,
    /// That of the token, for an identity.
    pub subject: Option<String>,
}

impl Key {
    pub fn admin(is_anonymous: bool) -> Arc<Self> {
        let name = if is_anonymous { "anonymous" } else { "admin" };
        let name = name.parse().expect("it is a valid name");
        let (quota, usage) = Default::default();
        Arc::new(Self {
            quota,
            usage,
            name,
            role: Role::Admin,
            prefixes: vec![Prefix("*".into())],
            is_anonymous,
            expires_at: None,
            subject: None,
        })
    }

    /// What others see of it. None on a server without keys.
    pub fn label(&self) -> Option<Name> {
        (!self.is_anonymous).then(|| self.name.clone())
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Timestamp::now())
    }

    pub fn expires_soon(&self) -> bool {
        !self.has_expired() && self.expires_at.is_some_and(|at| at <= Timestamp::now() + WARN_AHEAD)
    }

    pub fn has_role(&self, needed: Role) -> Result<(), Problem> {
        if self.role >= needed {
            return Ok(());
        }
        Err(self.refusal(format!(
            "has the role `{}`, and this needs `{}`",
            self.role.name(),
            needed.name()
        )))
    }

    /// The answer depends on the name alone, so it tells nothing about the lock.
    pub fn permit(&self, needed: Role, lock: &Name) -> Result<(), Problem> {
        self.covers(needed, lock.as_str())
    }

    /// To take every one of them.
    pub fn permit_each<'a>(
        &self,
        locks: impl IntoIterator<Item = &'a Name>,
    ) -> Result<(), Problem> {
        let permit = |lock| self.permit(Role::Lock, lock).map_err(|problem| problem.about(lock));
        locks.into_iter().try_for_each(permit)
    }

    /// To pause or resume it.
    pub fn permit_prefix(&self, prefix: &NamePrefix) -> Result<(), Problem> {
        self.covers(Role::Admin, prefix.start())
    }

    /// To read everything that is stored.
    pub fn permit_all(&self) -> Result<(), Problem> {
        self.covers(Role::Admin, "")
    }

    fn covers(&self, needed: Role, start: &str) -> Result<(), Problem> {
        self.has_role(needed)?;
        if self.prefixes.iter().any(|prefix| start.starts_with(prefix.start())) {
            return Ok(());
        }
        let prefixes: Vec<_> = self.prefixes.iter().map(Prefix::start).collect();
        Err(self
            .refusal(format!("covers only names that start with `{}`", prefixes.join("` or `"))))
    }

    pub fn max_ttl_ms(&self, servers: u64) -> u64 {
        self.quota.max_ttl_ms.map_or(servers, |own| own.min(servers))
    }

    pub fn count_acquire(&self) -> Result<(), Problem> {
        let spent = self.quota.acquires_per_second.filter(|rate| !self.usage.may_acquire(*rate));
        spent.map_or(Ok(()), |rate| Err(self.at_limit("acquires_per_second", rate)))
    }

    pub fn wait(&self) -> Result<Waiting<'_>, Problem> {
        let most = self.quota.max_waiters.unwrap_or(u32::MAX);
        self.usage.wait(most).ok_or_else(|| self.at_limit("max_waiters", most))
    }

    fn at_limit(&self, field: &str, limit: u32) -> Problem {
        let detail = format!(
            "The key `{}` is at its `{field}` of {limit} on this server. Try again shortly.",
            self.name
        );
        Problem::new(Code::OVERLOADED, detail)
    }

    fn refusal(&self, cause: String) -> Problem {
        Problem::new(Code::FORBIDDEN, format!("The key `{}` {cause}. Use another key.", self.name))
    }

    /// The parts of `wanted` that this key may read: sorted, and none inside another.
    pub fn visible<'a>(&'a self, wanted: &'a str) -> Vec<&'a str> {
        let narrower = |own: &'a str| match (wanted.starts_with(own), own.starts_with(wanted)) {
            (true, _) => Some(wanted),
            (_, inside) => inside.then_some(own),
        };
        let mut visible: Vec<_> =
            self.prefixes.iter().map(Prefix::start).filter_map(narrower).collect();
        visible.sort_unstable();
        visible.dedup_by(|later, earlier| later.starts_with(*earlier));
        visible
    }
}
