//! The workload, for real servers and for the simulation alike.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::timeout};

use super::history::{Action, Answer, Call, Turn};

pub const TTL_MS: u64 = 1_000;
pub const KEEP_PLACE_MS: u64 = 2_000;
pub const ATTEMPTS: usize = 2;
const WAIT_MS: u64 = 500;
const TIMEOUT: Duration = Duration::from_millis(1_500);
/// How long every client has to be granted something, once all faults have healed. It allows for a
/// pause that a correction of the clock begins again.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A status and a body.
pub type Reply = (u16, Value);

/// Three servers.
pub trait Servers: Send + Sync + 'static {
    /// Microseconds on the history's clock.
    fn now(&self) -> u64;

    /// An empty `lock` means the routes for several.
    fn post(
        self: Arc<Self>,
        server: usize,
        lock: String,
        route: &'static str,
        body: Value,
    ) -> impl Future<Output = Option<Reply>> + Send;
}

/// What a worker does in one turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    Mutex,
    /// A short lease that is nearly always held, so that any loss finds one to lose.
    Slow,
    /// A short lease that runs out while others wait, so that one which ends early is taken at once.
    Abandoned,
    /// A lease far longer than the grace.
    Long,
    /// Long leases of one lock that follow each other quickly.
    Relay,
    /// A long lease of its own, which it goes on asking about after the release.
    Released,
    Writer,
    Reader,
    Pair,
    Pool,
    Job,
    Own,
}

use Work::*;

impl Work {
    pub const MIX: &[Self] = &[
        Mutex, Slow, Slow, Abandoned, Long, Long, Relay, Released, Writer, Reader, Pair, Pool,
        Pool, Job, Own,
    ];
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub workers: usize,
    pub mix: &'static [Work],
    /// Uncontended locks with a client each, whose gaps show how long grants stop.
    pub probes: &'static [&'static str],
    /// The longest rest between two turns.
    pub pace_ms: u64,
    /// The length of done marks, and of the leases that are not short.
    pub long_ms: u64,
    /// The longest that a long lease is held.
    pub long_hold_ms: u64,
}

struct Shared {
    stop: AtomicBool,
    /// When each client's last granted request was sent. One that does not wait in line is promised
    /// no turn, so it may also see that the lock has changed hands since then.
    granted_at: Vec<AtomicU64>,
}

pub struct Crowd<S> {
    servers: Arc<S>,
    shared: Arc<Shared>,
    clients: JoinSet<Vec<Turn>>,
}

async fn pause(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

impl<S: Servers> Crowd<S> {
    pub fn start(servers: Arc<S>, workload: Workload, seed: u64) -> Self {
        let count = workload.workers + workload.probes.len();
        let granted_at = (0..count).map(|_| AtomicU64::new(0)).collect();
        let shared = Arc::new(Shared { stop: false.into(), granted_at });
        let client = |number| Client {
            number,
            workload,
            servers: Arc::clone(&servers),
            shared: Arc::clone(&shared),
            random: Rng::with_seed(seed * 100 + number as u64),
            misses: 0,
            last_refusal: None,
            token: String::new(),
            turn: Turn::default(),
            also: None,
        };
        let clients = (0..count).map(|number| client(number).run()).collect();
        Self { servers, shared, clients }
    }

    /// Waits until the first `count` clients have each had a lease again. The probes come first.
    pub async fn are_granted_again(&self, count: usize) -> bool {
        let since = self.servers.now();
        let progress = async {
            while self
                .shared
                .granted_at
                .iter()
                .take(count)
                .any(|granted| granted.load(SeqCst) <= since)
            {
                pause(100).await;
            }
        };
        timeout(PATIENCE, progress).await.is_ok()
    }

    pub async fn stop(self) -> Vec<Turn> {
        self.shared.stop.store(true, SeqCst);
        self.clients.join_all().await.into_iter().flatten().collect()
    }
}

struct Client<S> {
    number: usize,
    workload: Workload,
    servers: Arc<S>,
    shared: Arc<Shared>,
    random: Rng,
    /// Counts unanswered calls. A probe moves to the next server after each.
    misses: usize,
    /// The lock, its newest holder's fence and the time, when it was last refused without waiting.
    last_refusal: Option<(String, Option<u64>, u64)>,
    token: String,
    turn: Turn,
    /// The second lock of a request for several.
    also: Option<Turn>,
}

impl<S: Servers> Client<S> {
    async fn run(mut self) -> Vec<Turn> {
        let mut turns = Vec::new();
        while !self.shared.stop.load(SeqCst) {
            self.token = format!("{:032x}", self.random.u128(..));
            match self.workload.probes.get(self.number) {
                Some(lock) => self.probe(lock).await,
                None => self.work().await,
            }
            turns.push(std::mem::take(&mut self.turn));
            turns.extend(self.also.take());
            pause(self.random.u64(..=self.workload.pace_ms)).await;
        }
        turns
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    async fn probe(&mut self, lock: &str) {
        self.turn.lock = lock.into();
        self.call(Action::Acquire { keeps_place: false }, json!({"ttl_ms": 100})).await;
        pause(20).await;
        self.call(Action::Release { done: false }, json!({})).await;
    }

    async fn work(&mut self) {
        let mut terms = json!({"ttl_ms": TTL_MS});
        let (mut hold_ms, mut waits) = (self.random.u64(..5), self.chance(60));
        let work = *self.random.choice(self.workload.mix).unwrap();
        let lock = match work {
            Mutex => "mutex",
            Slow => {
                (hold_ms, waits) = (self.random.u64(500..3_000), false);
                "slow"
            }
            Abandoned => {
                waits = true;
                "abandoned"
            }
            Long => {
                (hold_ms, waits) = (self.random.u64(500..self.workload.long_hold_ms), false);
                terms["ttl_ms"] = json!(self.workload.long_ms);
                if self.chance(30) {
                    (self.turn.max_holders, terms["limit"]) = (Some(2), json!(2));
                }
                // The name moves on, because a lease that nobody knows of blocks it for long.
                &format!("long-{}", self.servers.now() / 2_000 / self.workload.long_hold_ms)
            }
            Relay => {
                (hold_ms, terms["ttl_ms"]) = (self.random.u64(..800), json!(self.workload.long_ms));
                &format!("relay-{}", self.servers.now() / 5_000_000)
            }
            Released => {
                (hold_ms, terms["ttl_ms"]) =
                    (self.random.u64(..3_000), json!(self.workload.long_ms));
                &format!("own-{}", self.token)
            }
            Writer => "table",
            Pair => {
                // Each lock gets a turn of its own in the history.
                let mut names = ["mutex", "table", "pair"];
                self.random.shuffle(&mut names);
                self.also = Some(Turn { lock: names[1].into(), ..Turn::default() });
                names[0]
            }
            Reader => {
                (self.turn.max_holders, terms["mode"]) = (Some(usize::MAX), json!("shared"));
                "table"
            }
            Pool => {
                (self.turn.max_holders, terms["limit"], hold_ms) = (Some(2), json!(2), 4 * hold_ms);
                "pool"
            }
            Job => {
                // Some IDs are old, so that a lost done mark is asked about.
                let tick = self.servers.now() / 1000 / (100 + self.workload.pace_ms);
                self.turn.once = Some(tick.saturating_sub(self.random.u64(..40)).to_string());
                self.turn.remember_ms = self.workload.long_ms;
                terms["attempts"] = json!(ATTEMPTS);
                (terms["once"], terms["remember_ms"]) =
                    (json!(self.turn.once), json!(self.turn.remember_ms));
                "job"
            }
            Own => &format!("own-{}", self.token),
        };
        self.turn.lock = lock.into();

        if self.chance(2) {
            let forgery =
                if self.chance(50) { Action::Renew } else { Action::Release { done: false } };
            self.call(forgery, json!({})).await;
        } else if self.acquire(&terms, waits).await && work != Abandoned {
            self.hold(terms, hold_ms).await;
            if work == Released {
                pause(self.random.u64(..6_000)).await;
                self.call(Action::Renew, json!({})).await;
            }
        }
    }

    /// A waiter first parks, which proves when it was in line.
    async fn acquire(&mut self, terms: &Value, waits: bool) -> bool {
        for tried in 0..3 {
            let (mut body, keeps_place) =
                (terms.clone(), waits && tried < 2 && self.also.is_none());
            body["keep_place_ms"] = json!(if keeps_place { KEEP_PLACE_MS } else { 0 });
            body["wait_ms"] = json!(if waits && tried > 0 { WAIT_MS } else { 0 });
            match self.call(Action::Acquire { keeps_place }, body).await {
                Answer::Lease { .. } => return true,
                Answer::Held(_) if waits => {}
                Answer::Held(fences) => {
                    self.note_refusal(fences.into_iter().max());
                    return false;
                }
                Answer::Unknown => pause(50).await,
                _ => return false,
            }
        }
        false
    }

    fn note_refusal(&mut self, newest: Option<u64>) {
        let now = (self.turn.lock.clone(), newest, self.turn.calls.last().unwrap().sent);
        if let Some((lock, before, at)) = self.last_refusal.replace(now)
            && lock == self.turn.lock
            && before.is_some_and(|before| newest > Some(before))
        {
            self.shared.granted_at[self.number].fetch_max(at, SeqCst);
        }
    }

    async fn hold(&mut self, terms: Value, hold_ms: u64) {
        let is_long = terms["ttl_ms"] != TTL_MS && self.chance(70);
        let between_renewals = if is_long { self.workload.long_hold_ms / 2 } else { TTL_MS / 3 };
        for _ in 0..hold_ms / between_renewals {
            pause(between_renewals).await;
            if self.call(Action::Renew, json!({})).await == Answer::Lost {
                break;
            }
        }
        pause(hold_ms % between_renewals).await;
        match self.random.u32(..1000) {
            // It dies with the lease.
            0 => return,
            1..200 => _ = self.call(Action::Acquire { keeps_place: false }, terms).await,
            200..400 => _ = self.call(Action::Renew, json!({})).await,
            _ => {}
        }
        let done = self.chance(80);
        let mut answer = Answer::Unknown;
        for _ in 0..if is_long { 10 } else { 1 } {
            answer = self.call(Action::Release { done }, json!({})).await;
            if answer != Answer::Unknown {
                break;
            }
            pause(500).await;
        }
        if answer == Answer::Released && self.chance(10) {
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
        let is_probe = self.number < self.workload.probes.len();
        let spread = if is_probe { self.number } else { self.random.usize(..3) };
        let (server, sent) = ((spread + self.misses) % 3, self.servers.now());
        let mut lock = self.turn.lock.clone();
        if let Some(also) = &self.also {
            body["names"] = json!([std::mem::take(&mut lock), also.lock]);
            body.as_object_mut()
                .unwrap()
                .retain(|field, _| !["keep_place_ms", "outcome"].contains(&&**field));
        }
        let post = Arc::clone(&self.servers).post(server, lock, route, body);
        let reply = timeout(TIMEOUT, post).await.ok().flatten().unwrap_or_default();
        let received = self.servers.now();
        for turn in self.also.iter_mut().chain([&mut self.turn]) {
            let answer = read(&reply, &turn.lock, &self.token, sent);
            turn.calls.push(Call { action, server, sent, received, answer });
        }
        let answer = self.turn.calls.last().unwrap().answer.clone();
        if matches!(answer, Answer::Lease { .. }) {
            self.shared.granted_at[self.number].store(sent, SeqCst);
        }
        self.misses += usize::from(answer == Answer::Unknown);
        answer
    }
}

/// What a reply says of one lock.
fn read((status, json): &Reply, lock: &str, token: &str, sent: u64) -> Answer {
    let number = |json: &Value, field: &str| json[field].as_u64().unwrap();
    let among = |field: &str| json[field].as_array().into_iter().flatten();
    let is_about_another = json["name"].as_str().is_some_and(|name| name != lock);
    match (status, json["code"].as_str()) {
        (200, _) if among("lost").any(|name| name == lock) => Answer::Lost,
        (200, _) if json["held_ms"].is_u64() || json["released"].is_array() => Answer::Released,
        (200, _) if json["token"] == token => {
            let lease = among("leases").find(|lease| lease["name"] == lock).unwrap_or(json);
            let until = sent + 1000 * (number(json, "waited_ms") + number(json, "ttl_ms"));
            Answer::Lease { fence: number(lease, "fence"), until }
        }
        (409 | 410, _) if is_about_another => Answer::Unknown,
        (409, Some("held")) => {
            Answer::Held(among("holders").map(|holder| number(holder, "fence")).collect())
        }
        (409, Some("already_done")) => Answer::AlreadyDone,
        (409, Some("attempts_spent")) => Answer::Spent,
        (410, _) => Answer::Lost,
        (0 | 503, _) => Answer::Unknown,
        _ => Answer::Unexpected(json.to_string()),
    }
}
