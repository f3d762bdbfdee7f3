//! A small HTTP server, as a webhook's receiver or a token issuer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::http::{HeaderMap, StatusCode, Uri};
use tokio::net::TcpListener;

use super::{Value, eventually};

#[derive(Clone)]
pub struct Message {
    pub at: Instant,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

#[derive(Default)]
pub struct State {
    messages: Vec<Message>,
    /// By path.
    pub replies: HashMap<String, Value>,
    /// In place of 200. With 0, no reply ever comes.
    pub status: Option<u16>,
    pub location: String,
    pub retry_after: String,
    pub delay_ms: u64,
}

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<State>>::default());
        let receiver = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::clone(&state),
        };
        let answer = async move |uri: Uri, headers, text: String| {
            let (status, headers, reply, delay_ms) = {
                let mut state = state.lock().unwrap();
                let reply = state.replies.get(uri.path()).map(Value::to_string).unwrap_or_default();
                let body = serde_json::from_str(&text).unwrap_or_default();
                state.messages.push(Message { at: Instant::now(), uri, headers, text, body });
                let headers = [
                    ("location", state.location.clone()),
                    ("retry-after", state.retry_after.clone()),
                ];
                (state.status.unwrap_or(200), headers, reply, state.delay_ms)
            };
            super::pause(delay_ms).await;
            let Ok(status) = StatusCode::from_u16(status) else {
                return std::future::pending().await;
            };
            (status, headers, reply)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        receiver
    }

    pub fn set(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
    }

    pub fn reply(&self, path: &str, body: Value) {
        self.set(|state| _ = state.replies.insert(path.into(), body));
    }

    pub fn messages(&self) -> Vec<Message> {
        self.state.lock().unwrap().messages.clone()
    }

    /// Counted from 0.
    pub async fn message(&self, at: usize) -> Message {
        eventually(&format!("message {at} comes"), async || self.messages().len() > at).await;
        self.messages().remove(at)
    }
}
