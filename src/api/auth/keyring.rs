//! The keys and identities that a server knows.

use std::{
    path::PathBuf,
    sync::{Arc, RwLock},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::{
    Key,
    file::{Callers, hash},
};
use crate::{
    api::watched::Watched,
    wire::{Code, Problem, Reason},
};

/// A signing key that its issuer has withdrawn is believed for no longer, unless the issuer is down.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
const RETRY_EVERY: Duration = Duration::from_secs(15);

pub struct Keyring {
    file: Option<(PathBuf, Watched)>,
    callers: RwLock<Arc<Callers>>,
}

impl Keyring {
    pub fn of_admin(secret: &str) -> Self {
        let callers =
            Callers { keys: [(hash(secret), Key::admin(false))].into(), ..Callers::default() };
        Self { file: None, callers: RwLock::new(callers.into()) }
    }

    pub fn load(file: PathBuf) -> Result<Self, String> {
        let watched = Watched::new(vec![file.clone()]);
        let callers = RwLock::new(Callers::read(&file, &Callers::default())?.into());
        Ok(Self { callers, file: Some((file, watched)) })
    }

    pub(super) fn callers(&self) -> Arc<Callers> {
        Arc::clone(&self.callers.read().unwrap())
    }

    pub(super) async fn find(&self, secret: &str) -> Result<Arc<Key>, Problem> {
        let (callers, hash) = (self.callers(), hash(secret));
        let refuse = |detail: String| Problem::new(Code::UNAUTHENTICATED, detail);
        let is_token = || !callers.identities.all.is_empty() && secret.contains('.');
        match callers.keys.get(&hash) {
            Some(key) if let Some(at) = key.expires_at.filter(|_| key.has_expired()) => {
                let detail =
                    format!("The key `{}` expired at {at:.0}. Ask for a new one.", key.name);
                Err(refuse(detail).because(Reason::REJECTED))
            }
            Some(key) => Ok(Arc::clone(key)),
            None if let Some(key) = callers.identities.known(&hash) => Ok(key),
            None if is_token() => Box::pin(callers.identities.prove(secret, hash)).await,
            None => {
                Err(refuse("This server does not know that key. Ask its operator for one.".into()))
            }
        }
    }

    pub(super) fn reload(&self, is_asked: bool) -> Option<Result<(), String>> {
        let (file, _) =
            self.file.as_ref().filter(|(_, watched)| watched.is_to_be_read(is_asked))?;
        let read = Callers::read(file, &self.callers());
        Some(read.map(|callers| *self.callers.write().unwrap() = callers.into()))
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let callers = self.callers();
        let expiring = callers.all().filter(|key| key.expires_soon()).filter_map(|key| {
            Some(format!("the key `{}` expires at {:.0}", key.name, key.expires_at?))
        });
        let failures = callers.identities.all.iter().filter_map(|it| it.issuer.failure());
        let mut warnings: Vec<_> = expiring.chain(failures).collect();
        warnings.sort_unstable();
        warnings.dedup();
        warnings
    }

    pub(super) async fn refresh_forever(&self) {
        let mut all_at = Instant::now();
        loop {
            let (callers, is_due) = (self.callers(), all_at <= Instant::now());
            all_at = if is_due { Instant::now() + REFRESH_EVERY } else { all_at };
            let issuers = callers.identities.all.iter().map(|identity| &identity.issuer);
            let due: Vec<_> =
                issuers.filter(|it| is_due || it.failure().is_some()).cloned().collect();
            join_all(due.into_iter().map(|issuer| issuer.refresh())).await;
            sleep(RETRY_EVERY).await;
        }
    }
}
