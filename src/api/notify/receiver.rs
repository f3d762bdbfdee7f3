//! One webhook's URL, and the pace at which this server sends to it.
//!
//! While its last answer was a recent success, many messages go at once. Otherwise one goes first to
//! find out. After a failure nothing goes for a while, and after a 429 they go one a second.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    Response, StatusCode, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use ring::hmac;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout_at},
};

use super::message::{Format, Message};
use crate::{api::outbound, metrics::Metrics, store::protocol::timing::NOTICE};

const TURN_WITHIN: Duration = Duration::from_secs(4);
const SEND_WITHIN: Duration = Duration::from_secs(5);
/// Another server takes a notice over only when this one has had time to send it.
const _: () = assert!(TURN_WITHIN.as_millis() + SEND_WITHIN.as_millis() < NOTICE.as_millis());
const AT_ONCE: u32 = 64;
const RECENT: Duration = Duration::from_secs(5);
/// Chat programs take about one message a second.
const SLOW_GAP: Duration = Duration::from_secs(1);
const SLOW_FOR: Duration = Duration::from_secs(300);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3_600);
/// Another server may have delivered since.
const WARN_FOR: Duration = Duration::from_secs(300);
const LOG_EVERY: Duration = Duration::from_secs(60);

pub struct Receiver {
    /// The start of the names whose notices it gets.
    pub prefix: String,
    endpoint: Arc<Endpoint>,
}

struct Endpoint {
    /// It may be a secret, so no message shows it.
    url: Url,
    format: Format,
    key: Option<hmac::Key>,
    http: reqwest::Client,
    /// Only the message at the head of this queue asks for slots.
    queue: tokio::sync::Mutex<()>,
    slots: Semaphore,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    closed_until: Option<Instant>,
    succeeded_at: Option<Instant>,
    throttled_at: Option<Instant>,
    logged_at: Option<Instant>,
    /// Since the last success: when and why the last try failed, and how often it has backed off.
    failure: Option<(Instant, String, u32)>,
}

struct Failure {
    why: String,
    is_throttled: bool,
    retry_after: Option<Duration>,
}

fn is_within(time: Option<Instant>, length: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() < length)
}

impl Pace {
    fn is_open_wide(&self) -> bool {
        is_within(self.succeeded_at, RECENT)
            && !is_within(self.throttled_at, SLOW_FOR)
            && self.failure.is_none()
    }

    fn closed_for(&self) -> Duration {
        self.closed_until.map_or(Duration::ZERO, |until| until - Instant::now())
    }

    fn note(&mut self, sent: &Result<(), Failure>) {
        let now = Instant::now();
        let wait = match sent {
            Ok(()) => {
                (self.succeeded_at, self.failure) = (Some(now), None);
                if is_within(self.throttled_at, SLOW_FOR) { SLOW_GAP } else { Duration::ZERO }
            }
            Err(Failure { why, is_throttled, retry_after }) => {
                // Messages that were in flight together count as one try.
                let is_new = self.closed_for().is_zero();
                let tries = self.failure.as_ref().map_or(0, |it| it.2 + u32::from(is_new));
                self.failure = Some((now, why.clone(), tries));
                self.throttled_at = is_throttled.then_some(now).or(self.throttled_at);
                retry_after.unwrap_or((SLOW_GAP * (1 << tries.min(5))).min(LONGEST_BACK_OFF))
            }
        };
        self.closed_until = self.closed_until.max(Some(now + wait));
    }
}

/// The header has a number of seconds, or a date.
fn retry_after(reply: &Response) -> Option<Duration> {
    let text = reply.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    };
    let wait = text.parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(wait.clamp(SLOW_GAP, LONGEST_RETRY_AFTER))
}

impl Endpoint {
    async fn turn(&self) -> SemaphorePermit<'_> {
        let (_head, is_open_wide) =
            (self.queue.lock().await, || self.pace.lock().unwrap().is_open_wide());
        if is_open_wide() {
            let slot = self.slots.acquire().await.expect("it is never closed");
            if is_open_wide() {
                return slot;
            }
        }
        let mut all = self.slots.acquire_many(AT_ONCE).await.expect("it is never closed");
        let closed_for = self.pace.lock().unwrap().closed_for();
        sleep_until(Instant::now() + closed_for).await;
        if is_open_wide() { all.split(1).expect("it has them all") } else { all }
    }

    async fn send(&self, message: &Message) -> Result<(), String> {
        let (id, body, now) =
            (&message.id, message.body(self.format), Timestamp::now().as_second());
        let mut request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            let signed = hmac::sign(key, format!("{id}.{now}.{body}").as_bytes());
            request = request
                .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signed)));
        }
        let request = request.header("webhook-id", id).header("webhook-timestamp", now).body(body);
        let sent = match request.send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => {
                let advice = match (reply.status(), self.format) {
                    (StatusCode::BAD_REQUEST, Format::Standard) => {
                        ". For Slack, Mattermost or Google Chat, give --notify-format text"
                    }
                    _ => "",
                };
                Err(Failure {
                    why: format!("the receiver answered {}{advice}", reply.status()),
                    is_throttled: reply.status() == StatusCode::TOO_MANY_REQUESTS,
                    retry_after: retry_after(&reply),
                })
            }
            Err(error) => {
                Err(Failure { why: outbound::cause(error), is_throttled: false, retry_after: None })
            }
        };
        self.pace.lock().unwrap().note(&sent);
        sent.map_err(|failure| failure.why)
    }
}

pub fn names_under(prefix: &str) -> String {
    if prefix.is_empty() { "all names".into() } else { format!("the prefix {prefix}") }
}

impl Receiver {
    pub fn new(
        prefix: String,
        url: Url,
        format: Format,
        key: Option<hmac::Key>,
    ) -> Result<Self, String> {
        let (http, slots) =
            (outbound::client(&url, SEND_WITHIN)?, Semaphore::new(AT_ONCE as usize));
        let (queue, pace) = Default::default();
        Ok(Self {
            prefix,
            endpoint: Endpoint { url, format, key, http, queue, slots, pace }.into(),
        })
    }

    pub fn has_url(&self, url: &Url) -> bool {
        self.endpoint.url == *url
    }

    /// The two share one pace.
    pub fn also_for(&self, prefix: String) -> Self {
        Self { prefix, endpoint: Arc::clone(&self.endpoint) }
    }

    /// If the message is not delivered, it gives the least time before the next try.
    pub async fn send_in_turn(&self, message: &Message, metrics: &Metrics) -> Result<(), Duration> {
        let closed_for = || self.endpoint.pace.lock().unwrap().closed_for();
        if closed_for() > TURN_WITHIN {
            return Err(closed_for());
        }
        let turn = timeout_at(Instant::now() + TURN_WITHIN, self.endpoint.turn()).await;
        let _turn = turn.map_err(|_| closed_for())?;
        let Err(why) = self.endpoint.send(message).await else { return Ok(()) };
        metrics.failed_notifications.inc();
        let mut pace = self.endpoint.pace.lock().unwrap();
        if !is_within(pace.logged_at, LOG_EVERY) {
            pace.logged_at = Some(Instant::now());
            let names = names_under(&self.prefix);
            tracing::warn!(
                "cannot deliver a notification for {names}: {why}. It is retried for a day"
            );
        }
        Err(pace.closed_for())
    }

    /// For a test that a person has asked for.
    pub async fn send_now(&self, message: &Message) -> Result<(), String> {
        self.endpoint.send(message).await.map_err(|why| match &*self.prefix {
            "" => why,
            prefix => format!("for the prefix {prefix}, {why}"),
        })
    }

    /// Anyone may read it, so it does not name the prefix.
    pub fn warning(&self) -> Option<String> {
        let pace = self.endpoint.pace.lock().unwrap();
        let (_, why, _) = pace.failure.as_ref().filter(|(at, ..)| at.elapsed() < WARN_FOR)?;
        Some(format!("notifications are not being delivered: {why}"))
    }
}
