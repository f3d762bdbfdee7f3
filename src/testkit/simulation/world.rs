//! The simulated Redis nodes, and everything else that is true of the world.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use super::{
    clients::TTL_MS,
    clocks,
    history::{Absence, Away, ClockEffect, Copied, Episode, History, Loss},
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
        protocol::{Call, Message, Rule, script, timing::FRESH},
    },
    testkit::disk::MemoryDisk,
};

pub const SERVERS: usize = 3;
pub const GRACE: Duration = Duration::from_millis(10 * TTL_MS);
const EPOCH_US: i64 = 1_800_000_000_000_000;
/// Where a bucket's record says that it is paused.
const PAUSED_AT: usize = 63;

pub fn layout() -> &'static Layout {
    static LAYOUT: OnceLock<Layout> = OnceLock::new();
    LAYOUT.get_or_init(|| Layout::new(&"s".parse().unwrap()).with_buckets(1))
}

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
    pub history: History,
}

#[derive(Clone, Copy, Default)]
pub struct Twist {
    /// A replica must confirm each grant.
    pub confirms: bool,
    /// Servers reach Redis through a proxy, which keeps their connections through a failover.
    pub proxied: bool,
}

impl Twist {
    pub fn of(seed: u64) -> Self {
        Self { confirms: seed % 4 == 3, proxied: seed % 5 == 4 }
    }
}

pub struct World {
    state: Mutex<State>,
    changed: Notify,
    interpreter: Mutex<Interpreter>,
    pub started: Instant,
    pub twist: Twist,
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
        });
        for slot in 0..SERVERS {
            let server = Server::start(&world, slot, MemoryDisk::new(true), true);
            world.state().servers.push(server);
            tokio::spawn(Arc::clone(&world).note_calm_times(slot));
        }
        tokio::spawn(clocks::settle_forever(Arc::clone(&world)));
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

    pub fn record_copy(&self, server: usize, began: u64) {
        self.state().history.copies.push(Copied { server, span: began..self.now() });
    }

    /// A server that nothing has troubled for a while must have copied what came before.
    async fn note_calm_times(self: Arc<Self>, slot: usize) {
        let calm = |state: &State| {
            let (node, server) = (&state.nodes[state.primary], &state.servers[slot]);
            let record = node.keyspace.get(layout().key_of(0).as_bytes())?.text.as_ref()?;
            let serves = node.is_up && record[PAUSED_AT] == 0 && !state.redis_is_frozen;
            (serves && state.storms == 0 && server.troubles.are_none())
                .then_some((state.upsets, server.started))
        };
        loop {
            let (began, before) = (self.now(), calm(&self.state()));
            let disturbed = self.until(|state| calm(state) != before);
            if before.is_none() {
                wait(250..251).await;
            } else if tokio::time::timeout(2 * FRESH, disturbed).await.is_err() {
                self.record_copy(slot, began);
            }
        }
    }

    /// Runs a call on a node. Its messages reach the servers that listen there, but for some hints.
    pub fn execute(self: &Arc<Self>, at: NodeId, call: &Call) -> Result<Vec<Vec<u8>>> {
        let State { nodes, servers, evictions, storms, .. } = &mut *self.state();
        let node = &mut nodes[at];
        (node.keyspace.info, node.called_at) = (node.info(*evictions > 0), self.now());
        node.keyspace.now_us = self.time() + node.clock_offset_us;
        let results = self.interpreter.lock().unwrap().run(&mut node.keyspace, call);
        for bytes in node.keyspace.published.drain(..) {
            for server in servers.iter() {
                let message = Message::decode(&bytes).unwrap();
                let may_be_lost = *storms > 0 || matches!(message, Message::Wake(_));
                if !may_be_lost || fastrand::u8(..10) > 0 {
                    server.network.deliver(at, message);
                }
            }
        }
        results
    }

    /// Gives the sweep its time, stops the servers, and sees what is left of the locks.
    pub async fn end(&self) -> History {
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
        History { grace: GRACE.as_micros() as u64, leftovers, ..std::mem::take(&mut state.history) }
    }
}
