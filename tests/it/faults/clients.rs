//! The workload.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;

use super::history::{Action, Answer, Call, Turn};
use crate::support::{api::lock_path, *};

pub const TTL_MS: u64 = 1_000;
pub const KEEP_PLACE_MS: u64 = 2_000;
pub const REMEMBER_MS: u64 = 4_000;
const WAIT_MS: u64 = 500;
const TIMEOUT: Duration = Duration::from_millis(1_500);

/// Uncontended locks, one on each shard, whose gaps show how long grants stop.
pub const PROBES: [&str; 3] = ["probe-0", "probe-2", "probe-12"];
pub const CLIENTS: usize = 10 + PROBES.len();

pub struct Shared {
    pub servers: Vec<Api>,
    pub started: Instant,
    pub stop: AtomicBool,
    /// When each client's last granted request was sent.
    pub granted_at: [AtomicU64; CLIENTS],
}

impl Shared {
    pub fn now(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}

struct Client {
    number: usize,
    shared: Arc<Shared>,
    random: StdRng,
    /// Counts unanswered calls. A probe moves to the next server after each.
    misses: usize,
    token: String,
    turn: Turn,
}

pub async fn run(number: usize, seed: u64, shared: Arc<Shared>) -> Vec<Turn> {
    let random = StdRng::seed_from_u64(seed * 100 + number as u64);
    let mut client =
        Client { number, shared, random, misses: 0, token: String::new(), turn: Turn::default() };
    let mut turns = Vec::new();
    while !client.shared.stop.load(SeqCst) {
        client.token = token();
        match PROBES.get(number) {
            Some(lock) => client.probe(lock).await,
            None => client.work().await,
        }
        turns.push(std::mem::take(&mut client.turn));
    }
    turns
}

impl Client {
    async fn probe(&mut self, lock: &str) {
        self.turn.lock = lock.into();
        self.call(Action::Acquire { keeps_place: false }, json!({"ttl_ms": 100})).await;
        pause(20).await;
        self.call(Action::Release { done: false }, json!({})).await;
    }

    async fn work(&mut self) {
        let mut terms = json!({"ttl_ms": TTL_MS});
        let (mut hold_ms, mut waits) =
            (self.random.random_range(0..5), self.random.random_bool(0.6));
        let lock = match self.random.random_range(0..8) {
            0 => "mutex",
            1 => {
                // Nearly always held, so that any loss finds a lease to lose.
                (hold_ms, waits) = (800, false);
                "slow"
            }
            2 => "table",
            3 => {
                (self.turn.seats, terms["mode"]) = (Some(usize::MAX), json!("shared"));
                "table"
            }
            4 | 5 => {
                (self.turn.seats, terms["limit"], hold_ms) = (Some(2), json!(2), 4 * hold_ms);
                "pool"
            }
            6 => {
                // Some IDs are old, so that a lost done mark is asked about.
                let tick =
                    (self.shared.now() / 100_000).saturating_sub(self.random.random_range(0..20));
                self.turn.once = Some(tick.to_string());
                (terms["once"], terms["remember_ms"]) = (json!(self.turn.once), json!(REMEMBER_MS));
                "job"
            }
            _ => &format!("own-{}", self.token),
        };
        self.turn.lock = lock.into();

        if self.random.random_bool(0.02) {
            let forgery =
                if self.random.random() { Action::Renew } else { Action::Release { done: false } };
            self.call(forgery, json!({})).await;
        } else if self.acquire(&terms, waits).await {
            self.hold(terms, hold_ms).await;
        }
    }

    /// A waiter first parks, which proves when it was in line.
    async fn acquire(&mut self, terms: &Value, waits: bool) -> bool {
        for tried in 0..3 {
            let (mut body, keeps_place) = (terms.clone(), waits && tried < 2);
            body["keep_place_ms"] = json!(if keeps_place { KEEP_PLACE_MS } else { 0 });
            body["wait_ms"] = json!(if waits && tried > 0 { WAIT_MS } else { 0 });
            match self.call(Action::Acquire { keeps_place }, body).await {
                Answer::Lease { .. } => return true,
                Answer::Held if waits => {}
                Answer::Unknown => pause(50).await,
                _ => return false,
            }
        }
        false
    }

    async fn hold(&mut self, terms: Value, hold_ms: u64) {
        pause(hold_ms).await;
        match self.random.random_range(0..1000) {
            // It dies with the lease.
            0 => return,
            1..200 => _ = self.call(Action::Acquire { keeps_place: false }, terms).await,
            200..400 => _ = self.call(Action::Renew, json!({})).await,
            _ => {}
        }
        let done = self.random.random_bool(0.8);
        if self.call(Action::Release { done }, json!({})).await == Answer::Released
            && self.random.random_bool(0.1)
        {
            self.call(Action::Renew, json!({})).await;
        }
    }

    async fn call(&mut self, action: Action, mut body: Value) -> Answer {
        body["token"] = json!(self.token);
        let route = match action {
            Action::Acquire { .. } => "acquire",
            Action::Renew => "renew",
            Action::Release { done } => {
                body["outcome"] = json!(if done { "done" } else { "failed" });
                "release"
            }
        };
        let spread =
            if self.number < PROBES.len() { self.number } else { self.random.random_range(0..3) };
        let server = &self.shared.servers[(spread + self.misses) % self.shared.servers.len()];
        let request =
            server.request(Method::POST, &format!("{}/{route}", lock_path(&self.turn.lock)));
        let sent = self.shared.now();
        let Reply { status, json, text, .. } =
            Reply::to(request.json(&body).timeout(TIMEOUT)).await;
        let answer = match (status, json["code"].as_str()) {
            (200, _) if route == "release" => Answer::Released,
            (200, _) if json["token"] == self.token => {
                self.shared.granted_at[self.number].store(sent, SeqCst);
                let until = sent + 1000 * (number(&json["waited_ms"]) + number(&json["ttl_ms"]));
                Answer::Lease { fence: number(&json["fence"]), until }
            }
            (409, Some("held")) => Answer::Held,
            (409, Some("already_done")) => Answer::AlreadyDone,
            (410, _) => Answer::Lost,
            (0 | 503, _) => Answer::Unknown,
            _ => Answer::Unexpected(text),
        };
        self.misses += usize::from(answer == Answer::Unknown);
        self.turn.calls.push(Call {
            action,
            sent,
            received: self.shared.now(),
            answer: answer.clone(),
        });
        answer
    }
}
