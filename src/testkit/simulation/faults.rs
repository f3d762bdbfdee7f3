//! What is done to the world. Each fault undoes itself, and any number may overlap.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures_util::future::join_all;

use super::{
    history::{Away, Loss},
    servers::{Stop, replace},
    wait,
    world::{GRACE, Node, SERVERS, State, World},
};
use crate::store::backend::embedded::Keyspace;

const GRACE_MS: u64 = GRACE.as_millis() as u64;
/// A server that has been silent for this long has been struck off.
pub const STRUCK_OFF_MS: u64 = GRACE_MS + 5_500;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// It is killed, and comes back with its disk or without.
    CrashServer,
    ReplaceServer,
    /// It stops cleanly, and likewise.
    RestartServer,
    RetireServer,
    /// Each server in turn stops cleanly, and one with an empty disk gets ready in its place.
    Deploy,
    /// Every server and Redis die at once, and Redis loses its latest writes or all.
    PowerCut,
    FreezeServer,
    CutServerOff,
    Storm,
    Wipe,
    Restart,
    RestartEmpty,
    RestoreSnapshot,
    Failover,
    LaggingFailover,
    /// The old primary runs on, and one server does not hear of the new one.
    SplitBrain,
    /// The primary follows a lagging replica for a moment, and keeps its connections.
    Demotion,
    Evict,
    ClockForward,
    ClockBack,
    // The rest set up what one rule is for, and chance would seldom bring about.
    /// Nothing happens for so many ms.
    Pass(u64),
    /// Redis's clock is a minute ahead for a moment, or steps this many ms forward for good.
    ClockGlitch,
    ClockNudge(i64),
    /// The primary's data goes back by some writes, and nothing else shows that.
    Rewind,
    /// One server, or every one, is cut off for so many ms.
    Isolate(u64),
    IsolateAll(u64),
    /// One server's calls are slow for so many ms, so that it knows the time less exactly.
    SlowDown(u64),
    /// A server is frozen until it has been struck off, runs for a moment, and is isolated.
    Flicker,
}

use Fault::*;

impl Fault {
    pub const ALL: [Self; 20] = [
        CrashServer,
        ReplaceServer,
        RestartServer,
        RetireServer,
        Deploy,
        PowerCut,
        FreezeServer,
        CutServerOff,
        Storm,
        Wipe,
        Restart,
        RestartEmpty,
        RestoreSnapshot,
        Failover,
        LaggingFailover,
        SplitBrain,
        Demotion,
        Evict,
        ClockForward,
        ClockBack,
    ];

    pub async fn strike(self, world: Arc<World>, slot: usize) {
        let (began, server) = (world.now(), world.server(slot));
        let troubles = &server.troubles;
        if self.loss() != Loss::Nothing {
            world.change(|state| state.upsets += 1);
        }
        match self {
            CrashServer => replace(&world, slot, Stop::Crash, true).await,
            ReplaceServer => replace(&world, slot, Stop::Crash, false).await,
            RestartServer => replace(&world, slot, Stop::Clean, true).await,
            RetireServer => replace(&world, slot, Stop::Clean, false).await,
            Deploy => {
                for slot in 0..SERVERS {
                    replace(&world, slot, Stop::Clean, false).await;
                    world.server(slot).is_ready(&world).await;
                }
            }
            PowerCut => power_cut(&world).await,
            FreezeServer => for_a_while(&world, slot, &troubles.frozen).await,
            CutServerOff => for_a_while(&world, slot, &troubles.cut_from_redis).await,
            Pass(_) => return,
            Isolate(ms) => isolate(&world, slot, ms).await,
            IsolateAll(ms) => {
                _ = join_all((0..SERVERS).map(|slot| isolate(&world, slot, ms))).await
            }
            SlowDown(ms) => suffer(&world, slot, &troubles.slow, ms..ms + 1).await,
            Flicker => {
                suffer(&world, slot, &troubles.frozen, STRUCK_OFF_MS..STRUCK_OFF_MS + 1).await;
                wait(0..20).await;
                isolate(&world, slot, 5_000).await;
            }
            Storm => {
                world.change(|state| state.storms += 1);
                wait(0..3_000).await;
                world.change(|state| state.storms -= 1);
                (0..SERVERS)
                    .for_each(|server| world.record_absence(server, began, Away::Unreachable));
            }
            Wipe => world.change(|state| {
                let node = &mut state.nodes[state.primary];
                (node.keyspace, node.was_flushed) = (Keyspace::default(), true);
            }),
            Restart => restart(&world, |_, kept| (kept, true)).await,
            RestartEmpty => restart(&world, |_, _| (Keyspace::default(), fastrand::bool())).await,
            RestoreSnapshot => {
                if fastrand::bool() {
                    world.change(|state| {
                        state.snapshot = state.nodes[state.primary].keyspace.clone()
                    });
                    wait(0..5_000).await;
                }
                restart(&world, |state, kept| {
                    (std::mem::replace(&mut state.snapshot, kept), false)
                })
                .await;
            }
            Failover => world.change(|state| fail_over(state, false)),
            LaggingFailover | SplitBrain | Demotion | Rewind => {
                world.change(lag);
                wait(0..fastrand::choice([10, 2_000]).unwrap()).await;
                self.lose_the_lag(&world, slot);
            }
            Evict => {
                world.change(evict);
                wait(2_000..2_001).await;
            }
            ClockForward => step_clock(&world, some_step()).await,
            ClockBack => step_clock(&world, -some_step()).await,
            ClockNudge(ms) => step_clock(&world, 1_000 * ms).await,
            ClockGlitch => {
                step_clock(&world, 60_000_000).await;
                world.change(|state| state.nodes[state.primary].clock_offset_us -= 60_000_000);
            }
        }
        wait(2_000..2_001).await;
        if self == Evict {
            tokio::spawn(stop_evicting(Arc::clone(&world)));
        }
        world.record(format!("{self:?} {slot}"), began, self.loss());
    }

    fn loss(self) -> Loss {
        match self {
            CrashServer | ReplaceServer | RestartServer | RetireServer | Deploy | FreezeServer
            | CutServerOff | Storm | Pass(_) | Isolate(_) | IsolateAll(_) | SlowDown(_)
            | Flicker => Loss::Nothing,
            Restart | ClockBack => Loss::Time,
            Failover | LaggingFailover | SplitBrain | Demotion | Rewind => Loss::UnconfirmedWrites,
            PowerCut | Wipe | RestartEmpty | RestoreSnapshot | Evict | ClockForward
            | ClockGlitch | ClockNudge(_) => Loss::Everything,
        }
    }

    fn lose_the_lag(self, world: &Arc<World>, slot: usize) {
        let is_split = self == SplitBrain && !world.twist.proxied;
        world.change(|state| {
            state.upsets += 1;
            if !matches!(self, Demotion | Rewind) {
                return fail_over(state, is_split);
            }
            let node = &mut state.nodes[state.primary];
            node.keyspace = state.lagging_replica.take().unwrap_or_else(|| node.keyspace.clone());
            if self == Demotion {
                (node.history, node.was_promoted) = (fastrand::u64(..), true);
            }
        });
        if is_split {
            let (world, server) = (Arc::clone(world), world.server(slot));
            tokio::spawn(async move {
                for_a_while(&world, slot, &server.troubles.cut_from_sentinels).await
            });
        }
    }
}

/// Mostly for less than the grace.
async fn for_a_while(world: &World, slot: usize, count: &AtomicUsize) {
    let longest = fastrand::choice([1_000, 4_000, 4_000, 6_000, 2 * GRACE_MS]);
    suffer(world, slot, count, 0..longest.unwrap()).await;
}

async fn isolate(world: &World, slot: usize, ms: u64) {
    suffer(world, slot, &world.server(slot).troubles.cut_from_redis, ms..ms + 1).await;
}

async fn suffer(world: &World, slot: usize, count: &AtomicUsize, range_ms: Range<u64>) {
    let began = world.now();
    world.change(|_| count.fetch_add(1, SeqCst));
    wait(range_ms).await;
    world.change(|_| count.fetch_sub(1, SeqCst));
    world.record_absence(slot, began, Away::Unreachable);
}

/// `load` is given what the node had, and gives what it starts with, and whether from its log.
async fn restart(world: &World, load: impl FnOnce(&mut State, Keyspace) -> (Keyspace, bool)) {
    let at = world.change(|state| {
        (state.nodes[state.primary].is_up, state.upsets) = (false, state.upsets + 1);
        state.primary
    });
    wait(0..fastrand::choice([50, 2_000, 2 * GRACE_MS]).unwrap()).await;
    world.change(|state| {
        let kept = state.nodes[at].keyspace.clone();
        let (keyspace, has_log) = load(state, kept);
        state.nodes[at] = Node { has_log, ..state.nodes[at].followed_by(keyspace) };
        state.upsets += 1;
    });
}

async fn power_cut(world: &Arc<World>) {
    let synced = world.change(|state| state.nodes[state.primary].keyspace.clone());
    wait(0..1_000).await;
    let left = if fastrand::bool() { synced } else { Keyspace::default() };
    let servers = join_all((0..SERVERS).map(|slot| replace(world, slot, Stop::Crash, true)));
    tokio::join!(biased; restart(world, |_, _| (left, true)), servers);
}

fn lag(state: &mut State) {
    let keyspace = &state.nodes[state.primary].keyspace;
    state.lagging_replica.get_or_insert_with(|| keyspace.clone());
}

/// In microseconds: anything from a millisecond to two days.
fn some_step() -> i64 {
    let longest_ms = fastrand::choice([200, 5_000, 90_000, 172_800_000]).unwrap();
    1_000 * fastrand::i64(1..longest_ms)
}

/// A clock that goes forward and comes back while no server is looking leaves no trace, so a
/// step waits for servers to be there, and to see it. Redis expires keys at once.
async fn step_clock(world: &World, by_us: i64) {
    while world.state().storms > 0 || !is_watched(world) {
        wait(50..51).await;
    }
    world.change(|state| {
        let node = &mut state.nodes[state.primary];
        node.clock_offset_us += by_us;
        node.keyspace.advance_to(world.time() + node.clock_offset_us);
        state.upsets += 1;
    });
}

fn is_watched(world: &World) -> bool {
    let state = world.state();
    state.nodes[state.primary].called_at + 20_000 > world.now()
}

fn fail_over(state: &mut State, old_one_runs_on: bool) {
    let old = &mut state.nodes[state.primary];
    old.is_up &= old_one_runs_on;
    let keyspace = state.lagging_replica.take().unwrap_or_else(|| old.keyspace.clone());
    let mut new = Node { was_promoted: true, ..old.followed_by(keyspace) };
    new.clock_offset_us += match fastrand::u8(..8) {
        0 => some_step(),
        1 => -some_step(),
        _ => 0,
    };
    state.primary = state.nodes.len();
    state.nodes.push(new);
}

fn evict(state: &mut State) {
    let (node, one_in) = (&mut state.nodes[state.primary], fastrand::choice([2, 5, 30]).unwrap());
    for key in node.keyspace.keys().into_iter().filter(|_| fastrand::u8(..one_in) == 0) {
        node.keyspace.delete(key.as_bytes());
        node.evicted += 1;
    }
    state.evictions += 1;
}

/// The policy that allowed it stays until a server has looked.
async fn stop_evicting(world: Arc<World>) {
    for _ in 0..20 {
        while !is_watched(&world) {
            wait(50..51).await;
        }
        wait(500..501).await;
    }
    world.change(|state| state.evictions -= 1);
}
