//! Callers that show a token from their own platform in place of a stored key.

use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
    time::Duration,
};

use jiff::Timestamp;
use jsonwebtoken::{Validation, dangerous::insecure_decode, decode, errors::ErrorKind};
use serde_json::Value;

use super::{
    Key,
    issuer::{Issuer, SigningKeys},
    signatures,
};
use crate::wire::{Code, Problem, Reason};

/// An issuer's clock may be this far ahead.
const LEEWAY: Duration = Duration::from_secs(60);
/// A signature is checked once for each token, and so many are remembered.
const REMEMBERED: usize = 10_000;

/// One `[[identity]]` of the keys file.
pub struct Identity {
    pub key: Key,
    pub issuer: Arc<Issuer>,
    pub audience: String,
    /// The path to each claim, and what it must be.
    pub claims: Vec<(Vec<String>, String)>,
}

/// It holds only while its issuer's keys are the same.
struct Proof {
    key: Arc<Key>,
    issuer: Arc<Issuer>,
    under: SigningKeys,
}

#[derive(Default)]
pub struct Identities {
    pub all: Vec<Identity>,
    /// By the token's hash.
    proven: RwLock<HashMap<[u8; 32], Proof>>,
}

fn refuse(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Code::UNAUTHENTICATED, format!("The token is refused: {cause}."))
        .because(Reason::REJECTED)
}

impl Identities {
    pub fn new(all: Vec<Identity>) -> Self {
        signatures::install();
        Self { all, proven: RwLock::default() }
    }

    pub fn known(&self, hash: &[u8; 32]) -> Option<Arc<Key>> {
        let proven = self.proven.read().unwrap();
        let Proof { key, issuer, under } = proven.get(hash)?;
        (!key.has_expired() && Arc::ptr_eq(under, &issuer.keys())).then(|| Arc::clone(key))
    }

    /// The first identity that the token proves.
    pub async fn prove(&self, token: &str, hash: [u8; 32]) -> Result<Arc<Key>, Problem> {
        let unchecked =
            insecure_decode::<Value>(token).map_err(|_| refuse("it is no signed JWT"))?;
        let (header, claims) = (unchecked.header, unchecked.claims);
        let is_its = |identity: &&Identity| claims["iss"] == *identity.issuer.url;
        let issuer =
            &self.all.iter().find(is_its).ok_or_else(|| refuse("its issuer is unknown"))?.issuer;
        if !signatures::ALGORITHMS.contains(&header.alg) {
            return Err(refuse("it is not signed with RSA or ECDSA"));
        }
        let is_named = |id: &Option<String>| header.kid.is_none() || *id == header.kid;
        if !issuer.keys().iter().any(|(id, _)| is_named(id)) && !Arc::clone(issuer).refresh().await
        {
            let detail =
                format!("This server waits for the signing keys of {}. Try again.", issuer.url);
            return Err(Problem::new(Code::UNAVAILABLE, detail));
        }
        let under = issuer.keys();
        if let Some(failure) = issuer.failure().filter(|_| under.is_empty()) {
            return Err(Problem::new(
                Code::UNAVAILABLE,
                format!("This server {failure}. Try again."),
            ));
        }

        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&issuer.url]);
        (validation.leeway, validation.validate_nbf) = (LEEWAY.as_secs(), true);
        // Each identity has an audience of its own.
        validation.validate_aud = false;
        let mut checked = Err(refuse("its signing key is unknown"));
        for (_, key) in under.iter().filter(|(id, _)| is_named(id)) {
            checked =
                checked.or_else(|_| decode::<Value>(token, key, &validation).map_err(explain));
        }
        let claims = checked?.claims;
        let expires_at =
            claims["exp"].as_f64().and_then(|at| Timestamp::from_second(at as i64).ok());
        let expires_at = expires_at.filter(|at| *at > Timestamp::now());
        let expires_at = expires_at.ok_or_else(|| refuse("it has expired"))?;

        let subject = claims["sub"].as_str().map(String::from);
        let mismatches: Vec<_> =
            self.all.iter().filter(is_its).map(|it| (it, it.mismatch(&claims))).collect();
        let Some((identity, _)) = mismatches.iter().find(|(_, wrong)| wrong.is_none()) else {
            let mut wrong: Vec<_> = mismatches.into_iter().filter_map(|(_, wrong)| wrong).collect();
            wrong.sort_unstable();
            wrong.dedup();
            tracing::info!(subject, "a token fits no identity");
            return Err(refuse(format!("no identity accepts its `{}`", wrong.join("` or `"))));
        };
        tracing::info!(key = identity.key.name.as_str(), subject, "accepted a token");
        let key = Arc::new(Key { subject, expires_at: Some(expires_at), ..identity.key.clone() });
        let mut proven = self.proven.write().unwrap();
        if proven.len() >= REMEMBERED {
            proven.clear();
        }
        proven.insert(hash, Proof { key: Arc::clone(&key), issuer: Arc::clone(issuer), under });
        Ok(key)
    }
}

fn explain(error: jsonwebtoken::errors::Error) -> Problem {
    match error.kind() {
        ErrorKind::ExpiredSignature => refuse("it has expired"),
        ErrorKind::ImmatureSignature => refuse("it is not valid yet"),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            refuse(format!("it has no valid `{claim}`"))
        }
        _ => refuse("its signature is wrong"),
    }
}

impl Identity {
    /// The first claim that does not fit.
    fn mismatch(&self, claims: &Value) -> Option<String> {
        if !any_text(&claims["aud"], &|audience| audience == self.audience) {
            return Some("aud".into());
        }
        let fits = |(path, wanted): &&(Vec<String>, String)| {
            any_text(path.iter().fold(claims, |claim, step| &claim[step]), &|found| {
                wanted.strip_suffix('*').map_or(found == wanted, |start| found.starts_with(start))
            })
        };
        self.claims.iter().find(|claim| !fits(claim)).map(|(path, _)| path.join("."))
    }
}

/// Platforms differ in whether they quote numbers and flags. A list fits if one of its items does.
fn any_text(claim: &Value, fits: &dyn Fn(&str) -> bool) -> bool {
    match claim {
        Value::String(text) => fits(text),
        Value::Number(_) | Value::Bool(_) => fits(&claim.to_string()),
        Value::Array(items) => items.iter().any(|item| any_text(item, fits)),
        Value::Null | Value::Object(_) => false,
    }
}
