//! Who may do what.

mod file;
mod identity;
mod issuer;
mod key;
mod keyring;
mod quota;
mod signatures;

use std::{net::IpAddr, sync::Arc};

use axum::http::{HeaderMap, header, uri::Authority};

pub use self::{
    file::KeyEntry,
    key::{Key, Prefix, Role},
    keyring::Keyring,
};
use crate::wire::{Code, Problem};

pub enum Access {
    /// Everyone is an admin, under the host names that a stranger cannot point at this server.
    Open {
        anyone: Arc<Key>,
        hosts: Vec<String>,
    },
    Keys(Keyring),
}

impl Access {
    pub fn open(hosts: Vec<String>) -> Self {
        Self::Open { anyone: Key::admin(true), hosts }
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<Arc<Key>, Problem> {
        let keyring = match self {
            Self::Open { anyone, .. } => return Ok(Arc::clone(anyone)),
            Self::Keys(keyring) => keyring,
        };
        let refuse = |detail| Problem::new(Code::UNAUTHENTICATED, detail);
        let sent = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        match sent {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
                keyring.find(secret.trim()).await.inspect(|key| _ = key.usage.requests.inc())
            }
            _ => Err(refuse("This server needs a key. Send `Authorization: Bearer KEY`.")),
        }
    }

    /// DNS rebinding lets a page reach a keyless server, but only under a public name.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let (Self::Open { hosts, .. }, Some(sent)) = (self, headers.get(header::HOST)) else {
            return Ok(());
        };
        let trusted = Authority::try_from(sent.as_bytes()).is_ok_and(|authority| {
            let host = authority.host();
            !host.contains('.')
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || host.ends_with(".localhost")
                || hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
        });
        let detail = "A server without keys refuses this `Host`, to stop DNS rebinding. Use its IP \
                      address, or start it with --allow-host NAME or with a key.";
        if trusted { Ok(()) } else { Err(Problem::new(Code::FORBIDDEN, detail)) }
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.keyring().map_or(Vec::new(), |keyring| keyring.callers().all().cloned().collect())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.keyring().map_or(Vec::new(), Keyring::warnings)
    }

    pub(super) async fn refresh_forever(&self) {
        match self.keyring() {
            Some(keyring) => keyring.refresh_forever().await,
            None => std::future::pending().await,
        }
    }

    /// None if there is no file, or no reason to read it again.
    pub(super) fn reload(&self, is_asked: bool) -> Option<Result<(), String>> {
        self.keyring()?.reload(is_asked)
    }

    fn keyring(&self) -> Option<&Keyring> {
        match self {
            Self::Open { .. } => None,
            Self::Keys(keyring) => Some(keyring),
        }
    }
}
