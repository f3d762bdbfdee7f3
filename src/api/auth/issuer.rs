//! An issuer's signing keys. Their address comes from the keys file alone, never from a token.

use std::{
    path::PathBuf,
    sync::{Arc, RwLock},
    time::Duration,
};

use jsonwebtoken::{
    DecodingKey,
    jwk::{AlgorithmParameters, Jwk, PublicKeyUse},
};
use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::api::outbound;

/// However many unknown key IDs come, the issuer is asked no more often than this.
const ASK_AT_MOST_EVERY: Duration = Duration::from_secs(5);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// How long a caller waits for a refresh. It is less than a client's patience.
const WAIT_AT_MOST: Duration = Duration::from_secs(4);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Each with its ID, if it has one.
pub type SigningKeys = Arc<Vec<(Option<String>, DecodingKey)>>;

pub struct Issuer {
    pub url: String,
    pub file: Option<PathBuf>,
    keys: RwLock<SigningKeys>,
    /// It is locked during a refresh.
    asked: Arc<Mutex<Asked>>,
    failure: RwLock<Option<String>>,
}

#[derive(Default)]
struct Asked {
    at: Option<Instant>,
    /// From the discovery document, for as long as it works.
    jwks_uri: Option<String>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<serde_json::Value>,
}

/// Keys that came over plain HTTP could be anyone's.
pub fn safe_url(text: &str) -> Option<Url> {
    let is_safe =
        |url: &Url| url.scheme() == "https" || url.scheme() == "http" && outbound::is_loopback(url);
    Url::parse(text).ok().filter(is_safe)
}

impl Issuer {
    /// A file is read at once, so that a bad one is found with the keys file.
    pub fn new(url: String, file: Option<PathBuf>) -> Result<Self, String> {
        let keys = file.as_ref().map(read_file).transpose()?.unwrap_or_default();
        let (asked, failure) = Default::default();
        Ok(Self { url, file, keys: RwLock::new(keys), asked, failure })
    }

    pub fn keys(&self) -> SigningKeys {
        Arc::clone(&self.keys.read().unwrap())
    }

    pub fn failure(&self) -> Option<String> {
        let failure = self.failure.read().unwrap();
        failure.as_ref().map(|why| format!("cannot get the signing keys of {}: {why}", self.url))
    }

    /// If that fails, the known keys stay. False if it is still under way, and goes on by itself.
    pub async fn refresh(self: Arc<Self>) -> bool {
        if let Ok(mut asked) = Arc::clone(&self.asked).try_lock_owned()
            && asked.at.is_none_or(|at| at.elapsed() >= ASK_AT_MOST_EVERY)
        {
            let issuer = Arc::clone(&self);
            tokio::spawn(async move { issuer.ask(&mut asked).await });
        }
        timeout(WAIT_AT_MOST, self.asked.lock()).await.is_ok()
    }

    async fn ask(&self, asked: &mut Asked) {
        let found = match &self.file {
            Some(file) => read_file(file),
            None => self.fetch(&mut asked.jwks_uri).await,
        };
        asked.at = Some(Instant::now());
        let failure = found.map(|keys| *self.keys.write().unwrap() = keys).err();
        let before = std::mem::replace(&mut *self.failure.write().unwrap(), failure);
        if let Some(failure) = self.failure().filter(|_| before.is_none()) {
            tracing::warn!("{failure}");
        }
    }

    async fn fetch(&self, known: &mut Option<String>) -> Result<SigningKeys, String> {
        let address = match known.take() {
            Some(address) => address,
            None => self.discover().await?,
        };
        usable(get(&address).await?).inspect(|_| *known = Some(address))
    }

    async fn discover(&self) -> Result<String, String> {
        let address =
            format!("{}/.well-known/openid-configuration", self.url.trim_end_matches('/'));
        let Discovery { issuer, jwks_uri } = get(&address).await?;
        if issuer != self.url {
            return Err(format!("its discovery document names the issuer {issuer:?}"));
        }
        Ok(jwks_uri)
    }
}

async fn get<T: DeserializeOwned>(address: &str) -> Result<T, String> {
    let url = safe_url(address).ok_or(format!("{address:?} is not HTTPS"))?;
    let sent = outbound::client(&url, ANSWER_WITHIN)?.get(url).send().await;
    let (mut reply, mut body) = (sent.map_err(outbound::cause)?, Vec::new());
    if !reply.status().is_success() {
        return Err(format!(
            "it answered {}. If it needs a login, use `jwks_file`",
            reply.status()
        ));
    }
    while let Some(chunk) = reply.chunk().await.map_err(outbound::cause)? {
        body.extend(chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err("its document is over 1 MiB".into());
        }
    }
    serde_json::from_slice(&body).map_err(|error| format!("its document is unreadable: {error}"))
}

fn read_file(file: &PathBuf) -> Result<SigningKeys, String> {
    let failed = |why: &dyn std::fmt::Display| format!("cannot read `jwks_file` {file:?}: {why}");
    let text = std::fs::read_to_string(file).map_err(|error| failed(&error))?;
    let set = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    usable(set.map_err(|error| failed(&error))?).map_err(|why| failed(&why))
}

/// A key of an unknown kind does not spoil the others.
fn usable(set: KeySet) -> Result<SigningKeys, String> {
    let read = |key| {
        let key: Jwk = serde_json::from_value(key).ok()?;
        let is_public = matches!(
            key.algorithm,
            AlgorithmParameters::RSA(_) | AlgorithmParameters::EllipticCurve(_)
        );
        let signs = is_public && key.common.public_key_use != Some(PublicKeyUse::Encryption);
        Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok().filter(|_| signs)?))
    };
    let keys: Vec<_> = set.keys.into_iter().filter_map(read).collect();
    if keys.is_empty() {
        Err("it has no RSA or EC key for signatures".into())
    } else {
        Ok(keys.into())
    }
}
