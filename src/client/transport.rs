//! Sends a call to one server after another, with a time-out on each.

use std::{
    error::Error,
    fmt,
    str::FromStr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::{Certificate, Method, Proxy, Url, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Github, Moment, Result, proxy};
use crate::{
    domain::{Invalid, Name},
    wire::{Code, Problem, Reason},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than a server takes to give up on its store, so that its reason is heard.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// An outage is retried for this long at least.
pub(super) const PERSISTENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// A server said no.
    #[error("{}", .0.detail)]
    Refused(Problem),
    /// No server said yes or no, so a change may have taken effect.
    #[error("{why}")]
    Unanswered { why: String, is_stopping: bool },
}

impl ClientError {
    pub fn is(&self, code: Code) -> bool {
        matches!(self, Self::Refused(problem) if problem.is(code))
    }
}

#[derive(Debug, Clone)]
pub struct ServerUrl(Url);

impl FromStr for ServerUrl {
    type Err = Invalid;

    /// As for curl, no scheme means `http`.
    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", text.trim())).ok();
        match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
            Some(url)
                if url.username().is_empty()
                    && url.password().is_none()
                    && url.query().is_none() =>
            {
                Ok(Self(url))
            }
            Some(_) => Err(Invalid("takes no login or query: give the key with --api-key")),
            None => {
                Err(Invalid("must be a Leasehold server's address, such as http://127.0.0.1:7420"))
            }
        }
    }
}

impl ServerUrl {
    fn is_plain(&self) -> bool {
        let proxy = proxy::for_url(&self.0);
        self.0.scheme() == "http" && proxy.is_none_or(|(address, _)| address.scheme() == "http")
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

pub(super) struct Call<'a> {
    method: Method,
    path: Vec<&'a str>,
    query: Option<Value>,
    body: Option<Value>,
    pub timeout: Duration,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, path: &[&'a str]) -> Self {
        Self { method, path: path.into(), query: None, body: None, timeout: REPLY_TIMEOUT }
    }

    pub fn on_lock(method: Method, name: &'a Name, rest: &[&'a str]) -> Self {
        Self::new(method, &[&["v1", "locks", name.as_str()], rest].concat())
    }

    pub fn on_job(method: Method, name: &'a Name, rest: &[&'a str]) -> Self {
        Self::new(method, &[&["v1", "jobs", name.as_str()], rest].concat())
    }

    pub fn query(self, fields: impl Serialize) -> Self {
        Self { query: Some(present(fields)), ..self }
    }

    pub fn body(self, fields: impl Serialize) -> Self {
        Self { body: Some(present(fields)), ..self }
    }

    pub fn waiting(self, wait_ms: Option<u64>) -> Self {
        Self { timeout: self.timeout + Duration::from_millis(wait_ms.unwrap_or(0)), ..self }
    }
}

/// Leaves out absent fields, which a query string cannot carry.
fn present(fields: impl Serialize) -> Value {
    let mut fields = json!(fields);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// Asked before each call, so that a long wait or job follows a rotated key.
pub enum Key {
    Given(Box<dyn Fn() -> Option<SecretString>>),
    Github(Github),
}

pub struct Client {
    http: reqwest::Client,
    to_github: reqwest::Client,
    urls: Vec<ServerUrl>,
    key: Key,
    /// Counts unanswered calls. Each moves on to the next server.
    misses: AtomicUsize,
}

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("leasehold/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(Duration::from_secs(50))
        .redirect(Policy::none())
        .proxy(Proxy::custom(|url| proxy::for_url(url).map(|(address, _)| address)))
}

fn build(builder: reqwest::ClientBuilder) -> std::result::Result<reqwest::Client, String> {
    builder.build().map_err(|error| format!("cannot set up HTTPS: {}", root_cause(&error)))
}

impl Client {
    /// `ca` is PEM, trusted in place of the system's roots. `urls` must not be empty.
    pub fn new(
        urls: Vec<ServerUrl>,
        key: Key,
        ca: Option<&[u8]>,
    ) -> std::result::Result<Self, String> {
        let read = |pem| Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
        let roots = ca.map(|pem| read(pem).ok_or("--ca must be a file of PEM certificates"));
        let roots = roots.transpose()?;
        // A host with no roots installed can still speak plain HTTP.
        let http = match &roots {
            None if !urls.iter().all(ServerUrl::is_plain) => build(builder())?,
            roots => build(builder().tls_certs_only(roots.clone().unwrap_or_default()))?,
        };
        // `ca` is for the servers, so it must not keep GitHub's own certificate out.
        let to_github = match &key {
            Key::Github(github) if github.url.scheme() == "https" => {
                build(builder().tls_certs_merge(roots.unwrap_or_default()))?
            }
            _ => http.clone(),
        };
        Ok(Self { http, to_github, urls, key, misses: AtomicUsize::new(0) })
    }

    pub(super) fn urls(&self) -> &[ServerUrl] {
        &self.urls
    }

    pub(super) fn misses(&self) -> usize {
        self.misses.load(Relaxed)
    }

    /// One try, on the server that last answered or the one after the last that did not.
    pub(super) async fn send<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T> {
        let misses = self.misses();
        let answer = self.send_to(&self.urls[misses % self.urls.len()], call).await;
        if let Err(ClientError::Unanswered { .. }) = answer {
            // Calls that fail together move on by one server, not one each.
            let _ = self.misses.compare_exchange(misses, misses + 1, Relaxed, Relaxed);
        }
        answer
    }

    /// One try on each server, until one answers.
    pub(super) async fn send_to_each<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T> {
        for _ in 1..self.urls.len() {
            match self.send(call).await {
                Err(ClientError::Unanswered { .. }) => {}
                answer => return answer,
            }
        }
        self.send(call).await
    }

    /// Tries every server, and goes on for a few seconds.
    pub(super) async fn persist<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T> {
        self.persist_until(call, Moment::now(), |_| {}).await
    }

    /// `on_outage` hears of each round in which no server answered.
    pub(super) async fn persist_until<T: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        until: Moment,
        mut on_outage: impl FnMut(&ClientError),
    ) -> Result<T> {
        let mut retries =
            self.retries(until.max(Moment::now() + PERSISTENCE), Duration::from_secs(1));
        loop {
            match self.send(call).await {
                Err(error @ ClientError::Unanswered { .. }) => {
                    if !retries.pause(|| on_outage(&error)).await {
                        return Err(error);
                    }
                }
                answer => return answer,
            }
        }
    }

    pub(super) fn retries(&self, until: Moment, longest_pause: Duration) -> Retries {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(longest_pause / 16)
            .with_max_delay(longest_pause / 2);
        let pauses = pauses.with_jitter().without_max_times().build();
        Retries { pauses, until, servers: self.urls.len(), failures: 0 }
    }

    pub(super) async fn send_to<T: DeserializeOwned>(
        &self,
        server: &ServerUrl,
        call: &Call<'_>,
    ) -> Result<T> {
        let response = self.open(server, call).await?;
        let status = response.status();
        let body =
            response.bytes().await.map_err(|error| server.failed(root_cause(&error), false))?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|_| server.is_foreign(status))
    }

    /// A successful response, whose body has yet to be read.
    pub(super) async fn open(
        &self,
        server: &ServerUrl,
        call: &Call<'_>,
    ) -> Result<reqwest::Response> {
        let unanswered = |why: &dyn fmt::Display| server.failed(why, false);
        let mut url = server.0.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(&call.path);
        let mut request = self.http.request(call.method.clone(), url).timeout(call.timeout);
        let key = match &self.key {
            Key::Given(key) => key(),
            Key::Github(github) => {
                Some(github.token(&self.to_github).await.map_err(|why| unanswered(&why))?)
            }
        };
        if let Some(key) = key {
            request = request.bearer_auth(key.expose_secret());
        }
        if let Some(query) = &call.query {
            request = request.query(query);
        }
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(|error| unanswered(root_cause(&error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|error| unanswered(root_cause(&error)))?;
        match serde_json::from_slice::<Problem>(&body).map_err(|_| server.is_foreign(status))? {
            problem if matches!(problem.status, 408 | 429 | 500..) => {
                Err(server.failed(&problem.detail, problem.is_because(Reason::STOPPING)))
            }
            problem => Err(ClientError::Refused(problem)),
        }
    }
}

impl ServerUrl {
    pub(super) fn failed(&self, why: &dyn fmt::Display, is_stopping: bool) -> ClientError {
        let through =
            proxy::for_url(&self.0).map(|(_, shown)| format!(", through the proxy {shown}"));
        let why = format!("{self}{}: {why}", through.unwrap_or_default());
        ClientError::Unanswered { why, is_stopping }
    }

    fn is_foreign(&self, status: reqwest::StatusCode) -> ClientError {
        self.failed(&format!("the reply ({status}) is not Leasehold's"), false)
    }
}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    error.source().map_or(error, root_cause)
}

/// Back-off with jitter. It pauses only after every server has had its turn.
pub(super) struct Retries {
    pauses: ExponentialBackoff,
    until: Moment,
    servers: usize,
    failures: usize,
}

impl Retries {
    /// After a failure. False when it is time to give up.
    pub async fn pause(&mut self, before_pausing: impl FnOnce()) -> bool {
        self.failures += 1;
        if self.failures >= self.servers && self.until.has_passed() {
            return false;
        } else if self.failures.is_multiple_of(self.servers) {
            before_pausing();
            tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
        }
        true
    }
}
