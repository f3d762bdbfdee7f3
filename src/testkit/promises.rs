//! Drives the real scripts through random operations, waits and wipes, and checks each answer
//! against what the promises allow, given the answers so far.

use std::{collections::HashMap, sync::Arc, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::Instant;

use super::{disk::MemoryDisk, twins::Twins};
use crate::{
    domain::*,
    metrics::Metrics,
    store::{Attempt, Layout, RecoveryOptions, Store, StoreOptions, Tried},
    tasks::Tasks,
};

const LOCKS: usize = 2;
const BUCKETS: usize = 2;

#[derive(Debug, Clone)]
enum Step {
    Acquire { kind: Kind, ttl_ms: u64, stay_ms: u64 },
    Renew(Option<u64>),
    Release(Option<Outcome>),
    Revoke { only_this_caller: bool, force: bool },
    Forget(OnceId),
    Watch,
    Clock(u64),
    Heartbeat,
    Wipe,
}

fn step() -> impl Strategy<Value = Step> {
    // Round spans often land exactly on an end.
    let span = || prop::sample::select(vec![100, 101, 500, 1_000, 30_000, DAY_MS]);
    let id = || prop::sample::select(vec!["x", "y"]).prop_map(|id| id.parse::<OnceId>().unwrap());
    let once = prop::option::of((id(), span()).prop_map(|(id, remember_ms)| Once {
        id,
        remember_ms,
        attempts: None,
        retry_failed: true,
        retry_delay_ms: None,
        due_ms: None,
    }));
    let kind = prop_oneof![
        (once, prop_oneof![3 => Just(0), 1 => span()])
            .prop_map(|(once, min_hold_ms)| Kind::Exclusive { once, min_hold_ms }),
        prop::option::of(1..4_u64).prop_map(|limit| Kind::Shared { limit }),
    ];
    let stay = prop_oneof![Just(0), Just(500), Just(5_000)];
    prop_oneof![
        10 => (kind, span(), stay).prop_map(|(kind, ttl_ms, stay_ms)| Step::Acquire { kind, ttl_ms, stay_ms }),
        3 => prop::option::of(span()).prop_map(Step::Renew),
        6 => prop::option::of(prop_oneof![Just(Outcome::Done), Just(Outcome::Failed)]).prop_map(Step::Release),
        1 => any::<(bool, bool)>().prop_map(|(only_this_caller, force)| Step::Revoke { only_this_caller, force }),
        1 => id().prop_map(Step::Forget),
        1 => Just(Step::Watch),
        2 => Just(Step::Heartbeat),
        1 => Just(Step::Wipe),
        4 => prop_oneof![0..3_u64, span()].prop_map(Step::Clock),
    ]
}

struct Held {
    /// None in a minimum hold.
    claim: Option<Claim>,
    shared: bool,
    fence: u64,
    granted: u64,
    ends: u64,
    revoked: bool,
}

/// What callers have been told about one lock.
#[derive(Default)]
struct Told {
    leases: Vec<Held>,
    line: Vec<(Token, u64)>,
    done: HashMap<OnceId, u64>,
    last_fence: u64,
    has_runs: bool,
}

impl Told {
    fn expire(&mut self, now: u64) {
        self.leases.retain(|lease| lease.ends > now);
        self.line.retain(|(_, lapses)| *lapses > now);
        self.done.retain(|_, ends| *ends > now);
    }

    fn position_of(&self, token: &Token) -> Option<usize> {
        self.leases
            .iter()
            .position(|lease| lease.claim.as_ref().is_some_and(|claim| claim.token == *token))
    }

    fn admits(&self, kind: &Kind) -> bool {
        match kind {
            Kind::Exclusive { .. } => self.leases.is_empty(),
            Kind::Shared { limit } => {
                self.leases.iter().all(|lease| lease.shared)
                    && limit.is_none_or(|limit| (self.leases.len() as u64) < limit)
            }
        }
    }

    fn leave(&mut self, token: &Token) {
        self.line.retain(|(waiter, _)| waiter != token);
    }

    fn acquired(&mut self, claim: Claim, stay_ms: u64, tried: Tried, now: u64) {
        if let Some(at) = self.position_of(&claim.token) {
            return self.leases[at].retried(&claim, tried, now);
        }
        let done = claim.once().is_some_and(|once| self.done.contains_key(&once.id));
        let first = self.line.first().is_none_or(|(head, _)| *head == claim.token);
        match tried {
            Tried::Granted(lease) => {
                assert!(self.admits(&claim.kind), "Exclusion");
                assert!(first, "Order");
                assert!(!done, "Once");
                assert!(self.last_fence < lease.fence && lease.fence <= MAX_FENCE, "Fence");
                assert_eq!(lease.ttl_ms, claim.ttl_ms);
                self.leave(&claim.token);
                self.last_fence = lease.fence;
                self.has_runs |= claim.once().is_some();
                let (shared, ends) =
                    (matches!(claim.kind, Kind::Shared { .. }), now + 1 + claim.ttl_ms);
                self.leases.push(Held {
                    claim: Some(claim),
                    shared,
                    fence: lease.fence,
                    granted: now,
                    ends,
                    revoked: false,
                });
            }
            Tried::Refused(Refusal::AlreadyDone(_)) if done => self.leave(&claim.token),
            Tried::Refused(Refusal::Held { .. })
                if !(done || first && self.admits(&claim.kind)) =>
            {
                match self.line.iter_mut().find(|(waiter, _)| *waiter == claim.token) {
                    Some(place) => place.1 = now + stay_ms,
                    None => self.line.push((claim.token, now + stay_ms)),
                }
            }
            other => panic!("No guessing: nothing justifies {other:?}"),
        }
    }

    fn released(
        &mut self,
        token: &Token,
        outcome: Option<Outcome>,
        answer: Result<Released, NotReleased>,
        now: u64,
    ) {
        let Some(at) = self.position_of(token) else {
            self.leave(token);
            return assert_eq!(answer.unwrap_err(), NotReleased::Lost, "Ownership");
        };
        let claim = self.leases[at].claim.clone().unwrap();
        if claim.once().is_some() && outcome.is_none() {
            return assert_eq!(answer.unwrap_err(), NotReleased::OutcomeNeeded);
        }
        let lease = &mut self.leases[at];
        assert_eq!(answer.unwrap().fence, lease.fence, "Ownership");
        (lease.claim, lease.ends) = (None, now);
        if let (Kind::Exclusive { once, min_hold_ms }, None | Some(Outcome::Done)) =
            (claim.kind, outcome)
        {
            self.done.extend(once.map(|once| (once.id, now + 1 + once.remember_ms)));
            if min_hold_ms > 0 && !lease.revoked {
                lease.ends = lease.granted + 1 + min_hold_ms;
            }
        }
    }

    fn shown(&self, status: &Status) {
        let ends = |holder: &Holder| (holder.fence, holder.ends.as_millisecond() as u64);
        let told: Vec<_> = self.leases.iter().map(|lease| (lease.fence, lease.ends)).collect();
        assert_eq!(status.holders.iter().map(ends).collect::<Vec<_>>(), told, "Ownership");
        assert_eq!(status.waiting, self.line.len() as u64, "Order");
    }
}

impl Held {
    fn retried(&mut self, claim: &Claim, tried: Tried, now: u64) {
        let terms = |claim: &Claim| match &claim.kind {
            Kind::Exclusive { once, .. } => Ok(once.clone().map(|once| once.id)),
            Kind::Shared { limit } => Err(*limit),
        };
        let same = terms(claim) == terms(self.claim.as_ref().unwrap());
        match tried {
            Tried::Refused(Refusal::SharedToken) if !same => {}
            Tried::Refused(Refusal::Lost) if same => self.extended(None, claim.ttl_ms, now),
            Tried::Granted(lease) if same => self.extended(Some(lease), claim.ttl_ms, now),
            other => panic!("Safe retry: {other:?}"),
        }
    }

    fn extended(&mut self, answer: Option<Grant>, ttl_ms: u64, now: u64) {
        if !self.revoked {
            self.ends = self.ends.max(now + 1 + ttl_ms);
        }
        let due = (!self.revoked).then_some((self.fence, self.ends - now - 1));
        assert_eq!(answer.map(|lease| (lease.fence, lease.ttl_ms)), due, "Safe retry");
    }
}

struct World {
    store: Arc<Store>,
    twins: Twins,
    told: [Told; LOCKS],
    _tasks: Tasks,
}

impl World {
    async fn new() -> Self {
        // Calls then have keys enough for the twin that takes no shortcut.
        crate::store::protocol::Rule::switch_off(Some(crate::store::protocol::Rule::TakeShortcuts));
        let (twins, copy) = (Twins::new(), MemoryDisk::new(false).open());
        let options = StoreOptions {
            notifies: false,
            layout: Layout::new(&"t".parse().unwrap()).with_buckets(BUCKETS),
            recovery: RecoveryOptions {
                grace: Duration::from_secs(1),
                min_pause: Duration::ZERO,
                force_after: None,
                max_remembered: 1_000,
                server: 1,
                host: String::new(),
                alone: true,
                first_start: false,
                folder: Default::default(),
                monotonic: Default::default(),
            },
            min_replicas: 0,
            copy: Some(copy),
        };
        let store =
            Store::new(Arc::new(twins.clone()), options, Arc::new(drop), Metrics::default().store);
        let mut tasks = Tasks::default();
        tasks.spawn(store.tasks());
        store.introduced().await.unwrap();
        Self { store, twins, told: Default::default(), _tasks: tasks }
    }

    /// Everything but the lines comes back as it was.
    async fn wipe(&mut self) {
        let runs = async |store: &Store, lock| {
            let runs = store.runs(&format!("lock-{lock}").parse().unwrap(), 100).await.unwrap();
            runs.into_iter().map(|run| (run.fence, run.attempt)).collect::<Vec<_>>()
        };
        let before = [runs(&self.store, 0).await, runs(&self.store, 1).await];
        let wiped_at = self.twins.now();
        self.twins.wipe();
        self.store.list(&[""], None, 1).await.unwrap();
        if self.twins.now() == wiped_at {
            assert_eq!([runs(&self.store, 0).await, runs(&self.store, 1).await], before, "Memory");
        }
        self.told.iter_mut().for_each(|told| told.line.clear());
    }

    /// `look` also reads the status, which prunes, so both pruned and unpruned states are met.
    async fn take(&mut self, (lock, caller, step, look): (usize, u8, Step, bool)) {
        let (name, token): (Name, Token) =
            (format!("lock-{lock}").parse().unwrap(), format!("{caller:016}").parse().unwrap());
        let (store, now, told) = (&self.store, self.twins.now(), &mut self.told[lock]);
        told.expire(now);
        let own = told.position_of(&token);
        match step {
            Step::Clock(ms) => return tokio::time::advance(Duration::from_millis(ms)).await,
            Step::Heartbeat => return self.twins.ask_for_heartbeats(),
            Step::Wipe => return self.wipe().await,
            Step::Acquire { kind, ttl_ms, stay_ms } => {
                let claim = Claim {
                    history_ms: None,
                    name: name.clone(),
                    token,
                    ttl_ms,
                    owner: (caller == 1).then(|| "owner".parse().unwrap()),
                    kind,
                    note: (caller == 2).then(|| "note".parse().unwrap()),
                    key: (caller == 3).then(|| "key".parse().unwrap()),
                    first_ttl_ms: None,
                    overrides_pause: false,
                };
                let attempt = Attempt {
                    request: 1,
                    received: Instant::now(),
                    stay_ms,
                    waits: false,
                    joined: false,
                };
                let tried = store.acquire(&claim, attempt).await.unwrap();
                told.acquired(claim, stay_ms, tried, now);
            }
            Step::Renew(ttl_ms) => {
                match (
                    store
                        .renew(&name, &Renewal { ttl_ms, ..Renewal::of(token.clone()) })
                        .await
                        .unwrap(),
                    own,
                ) {
                    (answer, None) => assert!(answer.is_none(), "Ownership"),
                    (answer, Some(at)) => {
                        let lease = &mut told.leases[at];
                        lease.extended(
                            answer,
                            ttl_ms.unwrap_or(lease.claim.as_ref().unwrap().ttl_ms),
                            now,
                        );
                    }
                }
            }
            Step::Release(outcome) => {
                told.released(
                    &token,
                    outcome,
                    store
                        .release(&name, &Release { outcome, ..Release::of(token.clone()) })
                        .await
                        .unwrap(),
                    now,
                );
            }
            Step::Revoke { only_this_caller, force } => {
                let fence = only_this_caller.then(|| own.map_or(1, |at| told.leases[at].fence));
                assert_eq!(
                    store.revoke(&name, fence, force).await.unwrap().is_none(),
                    fence == Some(1)
                );
                for lease in told
                    .leases
                    .iter_mut()
                    .filter(|lease| fence.is_none_or(|fence| fence == lease.fence))
                {
                    (lease.revoked, lease.ends) = (true, if force { now } else { lease.ends });
                }
            }
            Step::Watch => told.shown(&store.status(&name, Some(1)).await.unwrap()),
            Step::Forget(id) => {
                assert_eq!(
                    store.get_once(&name, &id).await.unwrap().is_some(),
                    told.done.remove(&id).is_some(),
                    "Once"
                );
                store.forget_once(&name, &id).await.unwrap();
            }
        }
        if look {
            told.expire(now);
            told.shown(&store.status(&name, None).await.unwrap());
        }
    }

    /// Soon after the last end, every key of a name is gone, and the indexes are empty.
    async fn leaks_nothing(self) {
        let ends = self.told.iter().flat_map(|told| {
            let leases = told.leases.iter().map(|lease| lease.ends);
            leases.chain(told.line.iter().map(|place| place.1)).chain(told.done.values().copied())
        });
        // An attempt is remembered from when its lease would have ended.
        let remembered =
            if self.told.iter().any(|told| told.has_runs) { 2 * (DAY_MS + 1) } else { 0 };
        let now = self.twins.now();
        tokio::time::advance(Duration::from_millis(ends.fold(now, u64::max) - now + remembered))
            .await;
        tokio::time::sleep(Duration::from_secs(10)).await;
        let always = ["}", ":3:roll", ":3:heartbeats", ":3:log", ":3:log-values", ":3:log-ends"];
        let left = self
            .twins
            .keys()
            .into_iter()
            .filter(|key| !always.iter().any(|end| key.ends_with(end)));
        assert_eq!(left.collect::<Vec<_>>(), [""; 0], "No leaks");
    }
}

fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { 64 };
    // `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.
    let unset = matches!(config.rng_seed, RngSeed::Random);
    ProptestConfig {
        rng_seed: if unset { RngSeed::Fixed(7420) } else { config.rng_seed },
        cases,
        ..config
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_rules_keep_the_promises(steps in prop::collection::vec((0..LOCKS, 0..4_u8, step(), any::<bool>()), 1..300)) {
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
            let mut world = World::new().await;
            for step in steps {
                world.take(step).await;
            }
            world.leaks_nothing().await;
        });
    }
}
