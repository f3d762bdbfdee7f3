//! A plain HTTP client, which shares no code with the product's own.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use tokio::task::JoinHandle;

use super::{PATIENCE, Value, eventually, json, number};

pub fn token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

pub fn lock_path(name: &str) -> String {
    format!("/v1/locks/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    http: reqwest::Client,
    key: Option<String>,
}

/// Status 0 means that no reply came.
#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Api {
    pub fn new(url: &str) -> Self {
        #[expect(deprecated, reason = "the same provider as the product's")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(2 * PATIENCE);
        Self { url: url.into(), http: http.build().unwrap(), key: None }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, name: &str, action: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, &format!("{}/{action}", lock_path(name))).json(&body))
            .await
    }

    pub async fn call(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn multi(&self, action: &str, body: Value) -> Reply {
        self.call(&format!("/v1/multi/{action}"), body).await
    }

    pub async fn steer(&self, job: &str, action: &str, body: Value) -> Reply {
        self.call(&format!("/v1/jobs/{job}/{action}"), body).await
    }

    pub async fn delete(&self, path: &str) {
        assert_eq!(Reply::to(self.request(Method::DELETE, path)).await.status, 204);
    }

    /// One field of each run, newest first.
    pub async fn runs(&self, job: &str, field: &str) -> Value {
        let list = self.get(&format!("{}/runs", lock_path(job))).await.ok();
        list["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
    }

    /// Null if it is not listed.
    pub async fn job(&self, name: &str) -> Value {
        self.get(&format!("/v1/jobs?prefix={name}")).await.ok()["jobs"][0].clone()
    }

    pub async fn acquire(&self, name: &str, body: Value) -> Reply {
        self.post(name, "acquire", body).await
    }

    /// Acquires, and expects a lease.
    pub async fn take(&self, name: &str, body: Value) -> Value {
        self.acquire(name, body).await.ok()
    }

    pub async fn renew(&self, lease: &Value) -> Reply {
        self.post(lease["name"].as_str().unwrap(), "renew", json!({"token": lease["token"]})).await
    }

    pub async fn release(&self, lease: &Value) -> Reply {
        self.finish(lease, None).await
    }

    pub async fn finish(&self, lease: &Value, outcome: Option<&str>) -> Reply {
        let body = json!({"token": lease["token"], "outcome": outcome});
        self.post(lease["name"].as_str().unwrap(), "release", body).await
    }

    pub async fn status(&self, name: &str) -> Value {
        self.get(&lock_path(name)).await.ok()
    }

    pub async fn until(&self, name: &str, field: &str, count: u64) {
        let what = format!("{name} has {count} {field}");
        eventually(&what, async || self.get(&lock_path(name)).await.json[field] == count).await;
    }

    /// Waits until the clock of this lock's bucket has run for so long, and leaves the lock alone.
    /// A sleep would not do, because on a busy machine that clock loses time.
    pub async fn outlast(&self, name: &str, ms: u64) {
        let bucket = |name: &str| crc32fast::hash(name.as_bytes()) % 128;
        let timer = std::iter::repeat_with(token).find(|it| bucket(it) == bucket(name)).unwrap();
        self.take(&timer, json!({"ttl_ms": ms})).await;
        self.release(&self.take(&timer, json!({"wait_ms": 30_000})).await).await.ok();
    }

    /// Starts to wait, and returns once the request is in line. Aborting the task hangs up.
    pub async fn join(&self, name: &str, mut body: Value) -> JoinHandle<Reply> {
        let before = number(&self.status(name).await["waiting"]);
        body.as_object_mut().unwrap().entry("wait_ms").or_insert(60_000.into());
        let (api, lock) = (self.clone(), name.to_owned());
        let waiter = tokio::spawn(async move { api.acquire(&lock, body).await });
        self.until(name, "waiting", before + 1).await;
        waiter
    }

    /// Waits until so many requests to an operation have been answered, whatever the outcome.
    pub async fn has_answered(&self, operation: &str, count: u64) {
        let series = format!("leasehold_requests_total{{operation=\"{operation}\"");
        let answered = async || {
            let page = self.get("/metrics").await.text;
            let counts = page.lines().filter(|line| line.starts_with(&series));
            counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
                >= count
        };
        eventually(&format!("{count} {operation} requests are answered"), answered).await;
    }

    /// The value of one series, named with its labels.
    pub async fn metric(&self, series: &str) -> f64 {
        let page = self.get("/metrics").await.text;
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let exchange = async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let text = response.text().await?;
            Ok::<_, reqwest::Error>(Self {
                status,
                headers,
                json: serde_json::from_str(&text).unwrap_or_default(),
                text,
            })
        };
        exchange
            .await
            .unwrap_or_else(|error| Self { text: format!("{error:?}"), ..Self::default() })
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json
    }

    /// Checks everything that the contract says of an error with this code.
    #[track_caller]
    pub fn is(&self, code: &str) -> &Self {
        let status = match code {
            "invalid_request" => 400,
            "unauthenticated" => 401,
            "forbidden" => 403,
            "not_found" => 404,
            "method_not_allowed" => 405,
            "held" | "already_done" | "attempts_spent" | "paused" | "no_hosts" => 409,
            "lease_lost" => 410,
            "too_large" => 413,
            "overloaded" => 429,
            "headers_too_large" => 431,
            "unavailable" | "recovering" => 503,
            other => panic!("no such code: {other}"),
        };
        assert_eq!(
            (self.status, self.json["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert_eq!(self.json["status"], status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.json["detail"].as_str().is_some_and(|detail| detail.contains(text)),
            "no {text:?} in {}",
            self.text
        );
        self
    }
}
