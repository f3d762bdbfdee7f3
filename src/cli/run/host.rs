//! A process that stays: it tells the servers which jobs it attends, and hears of their triggers.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, VecDeque},
    convert::Infallible,
    fmt::Debug,
    rc::Rc,
    time::Duration,
};

use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{sleep, timeout},
};

use crate::{
    cli::{claim::this_process, output, values::millis},
    client::{Client, ClientError, Moment},
    domain::{MAX_COMMAND_BYTES, Name, Owner, Schedule, Token},
    runner::{MOST_COMMANDS, WallClock},
    wire::{AttendRequest, AttendedJob, MAX_ATTENDED, PendingTrigger},
};

/// A server closes a connection after a request of over 8 KiB.
const REQUEST_BYTES: usize = 7_000;
const RETRY_AFTER: Duration = Duration::from_millis(500);
const QUIET_OUTAGE: Duration = Duration::from_secs(10);
const LEAVE_WITHIN: Duration = Duration::from_secs(1);
const QUIET_STEP: Duration = Duration::from_secs(30);
const QUESTIONS_AT_ONCE: usize = 8;
/// A connection and the pipes for its output, with some to spare.
const FILES_PER_OCCASION: u64 = 6;

pub struct Host {
    pub client: Client,
    pub clock: WallClock,
    /// For what each job asks at its start.
    pub(super) questions: Semaphore,
    places: Semaphore,
    place_count: usize,
    has_said_full: Cell<bool>,
    token: Token,
    owner: Owner,
    poll: Duration,
    has_warned: Cell<bool>,
}

/// One job that a host attends.
pub struct Post {
    pub name: Name,
    pub schedule: Schedule,
    pub digest: String,
    source: Option<String>,
    command: Option<String>,
    is_disputed: Cell<bool>,
    last_seen: Cell<Option<u64>>,
    triggers: RefCell<VecDeque<PendingTrigger>>,
    arrived: Notify,
}

/// A short text that is the same on every host for the same value.
pub fn digest(value: impl Debug) -> String {
    hex::encode(&Sha256::digest(format!("{value:?}"))[..8])
}

impl Post {
    /// `digest` stands for its command and variables, and `source` for its crontab. `command` is
    /// given only if the server may show it.
    pub fn new(
        name: &Name,
        schedule: &Schedule,
        digest: String,
        source: Option<String>,
        command: Option<String>,
    ) -> Rc<Self> {
        let (is_disputed, last_seen, triggers, arrived) = Default::default();
        Rc::new(Self {
            name: name.clone(),
            schedule: schedule.clone(),
            digest,
            source,
            command: command.map(|text| text[..text.floor_char_boundary(MAX_COMMAND_BYTES)].into()),
            is_disputed,
            last_seen,
            triggers,
            arrived,
        })
    }

    pub(super) async fn next_trigger(&self) -> PendingTrigger {
        loop {
            if let Some(trigger) = self.triggers.borrow_mut().pop_front() {
                return trigger;
            }
            self.arrived.notified().await;
        }
    }

    fn as_attended(&self) -> AttendedJob {
        let (schedule, tz) =
            (self.schedule.expression.as_str().into(), self.schedule.zone_name().into());
        let (digest, source) = (Some(self.digest.clone()), self.source.clone());
        AttendedJob {
            name: self.name.clone(),
            schedule,
            tz,
            digest,
            source,
            command: self.command.clone(),
            after: self.last_seen.get(),
        }
    }
}

fn in_requests(posts: &[Rc<Post>]) -> impl Iterator<Item = &[Rc<Post>]> {
    let size =
        |post: &Rc<Post>| serde_json::to_string(&post.as_attended()).map_or(0, |it| it.len());
    let largest = posts.iter().map(size).max().unwrap_or(1);
    posts.chunks((REQUEST_BYTES / largest).clamp(1, MAX_ATTENDED))
}

impl Host {
    pub fn new(client: Client, owner: Option<Owner>, poll: Duration) -> Self {
        let (token, owner) = (Token::random(), owner.unwrap_or_else(this_process));
        let (questions, (clock, has_warned, has_said_full)) =
            (Semaphore::new(QUESTIONS_AT_ONCE), Default::default());
        let files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
        let place_count =
            (files.saturating_sub(64) / FILES_PER_OCCASION).clamp(1, MOST_COMMANDS as u64) as usize;
        let places = Semaphore::new(place_count);
        Self {
            client,
            clock,
            questions,
            places,
            place_count,
            has_said_full,
            token,
            owner,
            poll,
            has_warned,
        }
    }

    /// The right to run one occasion, or to stand by for it. It is taken before the lease, so that
    /// another host can run what this one has no room for.
    pub(super) async fn place(&self) -> SemaphorePermit<'_> {
        let is_full = self.places.available_permits() == 0;
        if !self.has_said_full.replace(is_full) && is_full {
            let limit = if self.place_count < MOST_COMMANDS {
                "its limit on open files allows"
            } else {
                "it can guard"
            };
            output::warn(format!(
                "this host runs or stands by for {} occasions, which is all that {limit}. More wait their turn",
                self.place_count
            ));
        }
        self.places.acquire().await.expect("it is never closed")
    }

    pub async fn watch_the_clock(&self) -> Infallible {
        let on_step = |step: jiff::SignedDuration| {
            let span = output::span(millis(step.unsigned_abs()));
            match step.is_negative() {
                _ if step.unsigned_abs() < QUIET_STEP => {}
                true => output::warn(format!(
                    "the clock has gone back by {span}. What is done is not run again"
                )),
                false => output::warn(format!(
                    "the clock has jumped {span} ahead, or the host was suspended. Of a job's occasions in between, only the last is run"
                )),
            }
        };
        self.clock.watch(on_step).await
    }

    pub async fn attend(&self, posts: &[Rc<Post>]) -> Infallible {
        join_all(in_requests(posts).map(|some| self.attend_some(some))).await;
        std::future::pending().await
    }

    /// If no server hears of it, the host drops off the lists by itself.
    pub async fn leave(&self, posts: &[Rc<Post>]) {
        self.depart(posts, None).await
    }

    /// For jobs that have gone from this host's crontab.
    pub async fn retire(&self, posts: &[Rc<Post>]) {
        self.depart(posts, Some(true)).await
    }

    async fn depart(&self, posts: &[Rc<Post>], retire: Option<bool>) {
        let leave = async |some| {
            let request =
                AttendRequest { leave: Some(true), retire, wait_ms: None, ..self.request(some) };
            self.client.attend(&request).await
        };
        let _ = timeout(LEAVE_WITHIN, join_all(in_requests(posts).map(leave))).await;
    }

    fn request(&self, posts: &[Rc<Post>]) -> AttendRequest {
        let (token, owner, wait_ms) =
            (self.token.clone(), self.owner.clone(), Some(millis(self.poll)));
        let jobs = posts.iter().map(|post| post.as_attended()).collect();
        AttendRequest { token, owner, jobs, wait_ms, leave: None, retire: None }
    }

    async fn attend_some(&self, posts: &[Rc<Post>]) -> Infallible {
        let by_name: HashMap<_, _> = posts.iter().map(|post| (&post.name, post)).collect();
        let mut failing_since = None;
        loop {
            match self.client.attend(&self.request(posts)).await {
                Ok(list) => {
                    failing_since.take().inspect(|_| self.has_warned.set(false));
                    for post in posts {
                        let is_disputed = list.disagreeing.contains(&post.name);
                        if !post.is_disputed.replace(is_disputed) && is_disputed {
                            output::warn(format!(
                                "the hosts of {} disagree on its schedule, command or variables, yet share its occasions. Unless an edit is being rolled out, give the jobs different names",
                                post.name
                            ));
                        }
                    }
                    for trigger in list.triggers {
                        let Some(post) = by_name.get(&trigger.name) else { continue };
                        post.last_seen.set(Some(trigger.number));
                        post.triggers.borrow_mut().push_back(trigger);
                        post.arrived.notify_one();
                    }
                }
                Err(error) => {
                    let is_refused = matches!(error, ClientError::Refused(_));
                    let lasts =
                        failing_since.get_or_insert_with(Moment::now).elapsed() > QUIET_OUTAGE;
                    if (is_refused || lasts) && !self.has_warned.replace(true) {
                        output::warn(format!("retrying: no server has listed this host ({error})"));
                    }
                    sleep(if is_refused { self.poll } else { RETRY_AFTER }).await;
                }
            }
        }
    }
}
