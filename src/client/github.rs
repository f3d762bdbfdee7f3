//! Tokens from GitHub Actions, which last a few minutes and can be fetched again.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use jsonwebtoken::dangerous::insecure_decode;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Moment, transport::root_cause};

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Github {
    pub(super) url: Url,
    bearer: SecretString,
    token: Arc<Mutex<Option<Token>>>,
}

struct Token {
    secret: SecretString,
    refresh_at: Moment,
    expires_at: Moment,
}

#[derive(Deserialize)]
struct Reply {
    value: String,
}

#[derive(Deserialize)]
struct Times {
    iat: u64,
    exp: u64,
}

impl Github {
    pub fn new(mut url: Url, bearer: SecretString, audience: &str) -> Self {
        url.query_pairs_mut().append_pair("audience", audience);
        Self { url, bearer, token: Arc::default() }
    }

    /// The next token is fetched while the last one serves, so that no renewal waits for GitHub.
    pub(super) async fn token(&self, http: &reqwest::Client) -> Result<SecretString, String> {
        let fetch = || {
            let request = http.get(self.url.clone()).bearer_auth(self.bearer.expose_secret());
            fetch_into(Arc::clone(&self.token), request)
        };
        if let Some(token) = self.token.lock().unwrap().as_mut()
            && !token.expires_at.has_passed()
        {
            if token.refresh_at.has_passed() {
                token.refresh_at = Moment::now() + RETRY_AFTER;
                tokio::spawn(fetch());
            }
            return Ok(token.secret.clone());
        }
        fetch().await.map_err(|why| format!("GitHub gave no token: {why}"))
    }
}

async fn fetch_into(
    kept: Arc<Mutex<Option<Token>>>,
    request: reqwest::RequestBuilder,
) -> Result<SecretString, String> {
    let asked = Moment::now();
    let exchange = async {
        request.timeout(ANSWER_WITHIN).send().await?.error_for_status()?.json::<Reply>().await
    };
    let failed = |error: reqwest::Error| root_cause(&error.without_url()).to_string();
    let text = exchange.await.map_err(failed)?.value;
    let Times { iat, exp } = insecure_decode(&text).map_err(|error| error.to_string())?.claims;
    let (secret, life) = (SecretString::from(text), Duration::from_secs(exp.saturating_sub(iat)));
    let (refresh_at, expires_at) = (asked + life / 3, asked + life * 9 / 10);
    *kept.lock().unwrap() = Some(Token { secret: secret.clone(), refresh_at, expires_at });
    Ok(secret)
}
