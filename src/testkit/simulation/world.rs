//! The simulated Redis nodes, and everything else that is true of the world.

use std::{
    sync::{Arc, Mutex, MutexGuard, atomic::Ordering::SeqCst},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use super::{
    clients::TTL_MS,
    clocks,
    history::{Absence, Away, ClockEffect, Episode, History, Loss, Turn},
    ledger::{Ledger, Record},
    servers::Server,
    wait,
};
use crate::{
    store::{
        Layout, Result,
        backend::{
            NodeId,
            embedded::{Interpreter, Keyspace},
        },
        protocol::{Call, Message, Rule, Stage, script},
    },
    testkit::disk::MemoryDisk,
};

pub const SERVERS: usize = 3;
pub const GRACE: Duration = Duration::from_millis(10 * TTL_MS);
const EPOCH_US: i64 = 1_800_000_000_000_000;

/// A Redis at one address.
#[derive(Clone, Default)]
pub struct Node {
    pub keyspace: Keyspace,
    pub process: u64,
    pub history: u64,
    pub is_up: bool,
    pub was_promoted: bool,
    /// It started from its append-only file, and not from a snapshot.
    pub has_log: bool,
    pub was_flushed: bool,
    pub evicted: u64,
    pub clock_offset_us: i64,
    /// When it last ran a call.
    pub called_at: u64,
}

impl Node {
    /// A new process on the same host, or one whose clock is the same.
    pub fn followed_by(&self, keyspace: Keyspace) -> Self {
        let (process, history) = (fastrand::u64(..), fastrand::u64(..));
        let clock_offset_us = self.clock_offset_us;
        Self { keyspace, process, history, is_up: true, clock_offset_us, ..Self::default() }
    }

    fn info(&self, may_evict: bool) -> String {
        let Self { process, history, evicted, .. } = self;
        let [promoted, log, flushes] =
            [self.was_promoted, self.has_log, self.was_flushed].map(u8::from);
        let policy = if may_evict { "allkeys-lru" } else { "noeviction" };
        format!(
            "run_id:{process:016x} master_replid:{history:016x} master_replid2:{promoted} \
             total_net_repl_input_bytes:{promoted} connected_slaves:1 evicted_keys:{evicted} \
             aof_enabled:{log} cmdstat_flushall:calls={flushes} maxmemory_policy:{policy}"
        )
    }
}

#[derive(Default)]
pub struct State {
    pub nodes: Vec<Node>,
    /// The node that the Sentinels name.
    pub primary: NodeId,
    /// What the primary's replica has, while it is not in step.
    pub lagging_replica: Option<Keyspace>,
    pub snapshot: Keyspace,
    /// The latest server behind each of the clients' URLs.
    pub servers: Vec<Arc<Server>>,
    /// How many faults make the network slow and lossy now, or let Redis evict.
    pub storms: usize,
    pub evictions: usize,
    pub redis_is_frozen: bool,
    pub has_evicted: bool,
    /// How many faults make a clock wrong now, and whether some server may not have seen the last.
    pub wrong_clocks: usize,
    pub clock_is_unsettled: bool,
    /// Counts the faults of Redis that have begun.
    pub upsets: u64,
    /// The server whose copy is at risk, while the faults spare the others.
    pub at_risk: Option<usize>,
    pub has_lost_a_disk: bool,
    pub ledger: Ledger,
    pub history: History,
}

#[derive(Clone, Copy, Default)]
pub struct Twist {
    /// A replica must confirm each grant.
    pub confirms: bool,
    /// Servers reach Redis through a proxy, which keeps their connections through a failover.
    pub proxied: bool,
    pub has_two_buckets: bool,
    pub copies: Copies,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Copies {
    /// The schedule itself leaves a copy, so nothing is excused.
    #[default]
    Left,
    /// A fault that might take the last copy is left out, so nothing is excused.
    Spared,
    AtRisk,
}

impl Twist {
    pub fn of(seed: u64) -> Self {
        Self {
            confirms: seed % 4 == 3,
            proxied: seed % 5 == 4,
            has_two_buckets: seed % 3 == 1,
            copies: if seed.is_multiple_of(2) { Copies::Spared } else { Copies::AtRisk },
        }
    }
}

pub struct World {
    state: Mutex<State>,
    changed: Notify,
    interpreter: Mutex<Interpreter>,
    pub started: Instant,
    pub twist: Twist,
    pub layout: Layout,
}

impl World {
    pub fn start(twist: Twist, switched_off: Option<Rule>) -> Arc<Self> {
        let nodes = vec![Node::default().followed_by(Keyspace::default())];
        let world = Arc::new(Self {
            state: Mutex::new(State { nodes, ..State::default() }),
            changed: Notify::new(),
            interpreter: Mutex::new(Interpreter::new(&script::program(switched_off)).unwrap()),
            started: Instant::now(),
            twist,
            layout: Layout::new(&"s".parse().unwrap())
                .with_buckets(1 + usize::from(twist.has_two_buckets)),
        });
        for slot in 0..SERVERS {
            let server = Server::start(&world, slot, MemoryDisk::new(true), true);
            world.state().servers.push(server);
        }
        tokio::spawn(clocks::settle_forever(Arc::clone(&world)));
        tokio::spawn(Arc::clone(&world).operate());
        world
    }

    pub fn now(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    /// What a clock that is right shows, in microseconds.
    pub fn time(&self) -> i64 {
        EPOCH_US + self.now() as i64
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn server(&self, slot: usize) -> Arc<Server> {
        Arc::clone(&self.state().servers[slot])
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_waiters();
        result
    }

    pub async fn until(&self, is_so: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if is_so(&self.state()) {
                return;
            }
            changed.await;
        }
    }

    pub fn record(&self, fault: String, began: u64, loss: Loss, clock: ClockEffect) {
        self.state().history.episodes.push(Episode { fault, span: began..self.now(), loss, clock });
    }

    pub fn record_absence(&self, server: usize, began: u64, away: Away) {
        self.state().history.absences.push(Absence { server, span: began..self.now(), away });
    }

    /// Whether the primary serves, and lists the server as in sync.
    pub fn is_in_sync(&self, slot: usize) -> bool {
        let state = self.state();
        let (node, server) = (&state.nodes[state.primary], &state.servers[slot]);
        let lists_it = |bucket| {
            let record = Record::read(&node.keyspace, self.layout.key_of(bucket));
            record.is_some_and(|it| {
                it.stage == Stage::Serving && it.in_sync.contains(&server.process)
            })
        };
        node.is_up
            && server.troubles.are_none()
            && server.disk.works()
            && self.layout.buckets().all(lists_it)
    }

    /// How far the first bucket's recovery has come on the primary.
    pub fn stage(&self) -> Option<Stage> {
        let state = self.state();
        Record::read(&state.nodes[state.primary].keyspace, self.layout.key_of(0)).map(|it| it.stage)
    }

    /// The operator gives up on missing servers only if a disk was lost, and all that are left run.
    async fn operate(self: Arc<Self>) {
        let mut waited = 0;
        loop {
            wait(1_000..1_001).await;
            let servers = self.state().servers.clone();
            for (_, server) in servers.iter().enumerate().filter(|(slot, _)| self.is_in_sync(*slot))
            {
                server.disk.is_old_copy.store(false, SeqCst);
            }
            let is_stuck = |it: &Arc<Server>| {
                it.troubles.are_none() && it.disk.works() && it.store.pause().needs_operator
            };
            waited = if servers.iter().all(is_stuck) && self.state().has_lost_a_disk {
                waited + 1
            } else {
                0
            };
            if waited > 3 {
                servers[0].does(&self, servers[0].store.force_recovery()).await;
            }
        }
    }

    /// Runs a call on a node. Its messages reach the servers that listen there, but for some hints.
    pub fn execute(self: &Arc<Self>, at: NodeId, call: &Call) -> Result<Vec<Vec<u8>>> {
        let State { nodes, primary, servers, evictions, storms, ledger, .. } = &mut *self.state();
        let node = &mut nodes[at];
        (node.keyspace.info, node.called_at) = (node.info(*evictions > 0), self.now());
        node.keyspace.now_us = self.time() + node.clock_offset_us;
        let results = self.interpreter.lock().unwrap().run(&mut node.keyspace, call);
        for bytes in std::mem::take(&mut node.keyspace.published) {
            if let Some(Message::Logged(segments)) = Message::decode(&bytes) {
                for segment in &segments {
                    let record = Record::read(&node.keyspace, self.layout.key_of(segment.bucket));
                    let in_sync = record.map(|it| it.in_sync).unwrap_or_default();
                    ledger.note_segment(self.now(), segment, &in_sync);
                }
            }
            for server in servers.iter() {
                let message = Message::decode(&bytes).unwrap();
                let may_be_lost = *storms > 0 || matches!(message, Message::Wake(_));
                if !may_be_lost || fastrand::u8(..10) > 0 {
                    server.network.deliver(at, message);
                }
            }
        }
        if at == *primary && self.twist.copies == Copies::AtRisk {
            let disks: Vec<_> = servers.iter().map(|server| Arc::clone(&server.disk)).collect();
            for bucket in self.layout.buckets() {
                let stored = (&node.keyspace, self.layout.key_of(bucket));
                ledger.judge(self.now(), bucket, stored, &disks);
            }
        }
        results
    }

    /// Gives the sweep its time, stops the servers, and sees what is left of the locks.
    pub async fn end(&self, turns: Vec<Turn>) -> History {
        let leftovers = || {
            let state = self.state();
            let keys = state.nodes[state.primary].keyspace.keys();
            // An eviction can take a key's entry in the index of ends, and leave the key to the next.
            let is_a_locks = |key: &String| key.matches(':').count() > 3 && !state.has_evicted;
            keys.into_iter().filter(is_a_locks).collect::<Vec<_>>()
        };
        for _ in 0..100 {
            if !leftovers().is_empty() {
                wait(10_000..10_001).await;
            }
        }
        let (leftovers, mut state) = (leftovers(), self.state());
        state.servers.clear();
        let wrecks = std::mem::take(&mut state.ledger).into_wrecks(&turns, &self.layout);
        let grace = GRACE.as_micros() as u64;
        History { turns, wrecks, grace, leftovers, ..std::mem::take(&mut state.history) }
    }
}
