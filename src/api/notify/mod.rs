//! Tells webhooks' receivers of jobs that fail, are overdue and recover, and of the service's own
//! trouble. For a job, the store decides what is said and which server says it, in
//! `lua/lib/alerts.lua`.

mod message;
mod receiver;
mod service;

use std::{cmp::Reverse, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use reqwest::Url;
use ring::hmac;

pub use self::message::Format;
use self::{message::Message, receiver::Receiver};
use crate::{
    domain::{Name, NamePrefix, Notice},
    metrics::Metrics,
    store::Store,
};

/// Each waits only briefly for its turn, so a slow receiver cannot use these up for long.
const AT_ONCE: usize = 4_096;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

pub struct NotifyOptions<'a> {
    /// Each is `URL` or `PREFIX=URL`.
    pub routes: Vec<&'a str>,
    /// In base64, after an optional `whsec_`.
    pub secret: Option<&'a str>,
    pub format: Format,
    /// Where people open the console.
    pub public_url: Option<Url>,
}

pub struct Notifier {
    /// The longest prefix first.
    receivers: Vec<Receiver>,
    public_url: Option<Url>,
}

/// Errors leave the URL out, because it may be a secret.
fn route(text: &str) -> Result<(String, Url), String> {
    let is_url =
        |text: &str| ["http://", "https://"].iter().any(|it| text.to_lowercase().starts_with(it));
    let text = text.trim();
    let mut splits = text.match_indices('=').map(|(at, _)| (&text[..at], text[at + 1..].trim()));
    let (prefix, url) = match splits.find(|(_, url)| is_url(url)).filter(|_| !is_url(text)) {
        Some((prefix, url)) => {
            let prefix = prefix.trim().parse::<NamePrefix>();
            (
                prefix.map_err(|rule| format!("the prefix in --notify-url {rule}"))?.start().into(),
                url,
            )
        }
        None => (String::new(), text),
    };
    let url = Url::parse(url).ok().filter(|_| is_url(url) && !url.contains(char::is_whitespace));
    let rule =
        "--notify-url must be URL or PREFIX=URL, and the URL must start with https:// or http://";
    Ok((prefix, url.ok_or(rule)?))
}

fn signing_key(secret: &str) -> Result<hmac::Key, &'static str> {
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
    let bytes = bytes.ok().filter(|bytes| bytes.len() >= 16).ok_or(
        "--notify-secret-file must hold 16 bytes or more in base64, as `openssl rand -base64 32` prints",
    )?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

impl Notifier {
    pub fn new(options: NotifyOptions) -> Result<Self, String> {
        let NotifyOptions { routes, secret, format, public_url } = options;
        let (key, mut receivers) = (secret.map(signing_key).transpose()?, Vec::<Receiver>::new());
        for text in routes {
            let (prefix, url) = route(text)?;
            if receivers.iter().any(|other| other.prefix == prefix) {
                let names = receiver::names_under(&prefix);
                return Err(format!("--notify-url has two URLs for {names}: give one"));
            }
            let same = receivers.iter().find(|other| other.has_url(&url));
            receivers.push(match same {
                Some(same) => same.also_for(prefix),
                None => Receiver::new(prefix, url, format, key.clone())?,
            });
        }
        if receivers.is_empty() {
            return Err("--notify-url-file has no URL".into());
        }
        receivers.sort_by_key(|receiver| Reverse(receiver.prefix.len()));
        Ok(Self { receivers, public_url })
    }

    fn receiver_for(&self, name: &str) -> Option<&Receiver> {
        self.receivers.iter().find(|receiver| name.starts_with(&receiver.prefix))
    }

    pub(super) async fn deliver_forever(&self, store: &Store, metrics: &Metrics) {
        let deliver = |(name, notice): (Name, Notice)| async move {
            let message = Message::of_a_job(&name, &notice, self.public_url.as_ref());
            let retry = match self.receiver_for(name.as_str()) {
                Some(receiver) => receiver.send_in_turn(&message, metrics).await.err(),
                None => None,
            };
            let back_off = Duration::from_secs(1 << notice.tries.min(6)).min(LONGEST_BACK_OFF);
            // Unless the store hears of this, it has the notice sent again, under the same ID.
            let _ = store.notified(&name, notice.id, retry.map(|wait| wait.max(back_off))).await;
        };
        let notices = stream::repeat(()).then(|()| store.next_notice());
        let about_jobs = notices.for_each_concurrent(AT_ONCE, deliver).boxed();
        let about_the_service = async {
            if let Some(receiver) = self.receiver_for("") {
                service::watch_forever(receiver, store, self.public_url.as_ref(), metrics).await
            }
        };
        tokio::join!(about_jobs, about_the_service);
    }

    /// Sends one to each receiver, and gives the first failure.
    pub(super) async fn send_test(&self) -> Result<(), String> {
        let send = async |receiver: &Receiver| {
            receiver.send_now(&Message::test(&receiver.prefix, self.public_url.as_ref())).await
        };
        join_all(self.receivers.iter().map(send)).await.into_iter().collect()
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.receivers.iter().filter_map(Receiver::warning)
    }
}
