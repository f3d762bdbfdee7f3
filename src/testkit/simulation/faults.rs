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
    clocks::{self, some_step},
    history::{Away, ClockEffect, Loss},
    servers::{Stop, replace},
    wait,
    world::{Copies, GRACE, Node, SERVERS, State, World},
};
use crate::{
    store::{backend::embedded::Keyspace, protocol::Stage},
    testkit::disk::MemoryDisk,
};

const GRACE_MS: u64 = GRACE.as_millis() as u64;
/// A server that has been silent for this long has been struck off.
pub const STRUCK_OFF_MS: u64 = GRACE_MS + 6_500;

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
    /// For a while its disk gives errors, or does not answer.
    DiskFails,
    DiskHangs,
    /// It is killed, and comes back with its disk as that was a while ago, or with another's.
    DiskGoesBack,
    DiskIsCloned,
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
    /// Redis's clock runs 8% fast or slow for a while, or a server's runs slow.
    ClockSlews,
    ServerDrifts,
    /// A server's machine is suspended.
    Suspend,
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
    SuspendFor(u64),
    /// Every disk can be read, but syncs nothing for so many ms.
    SyncsHang(u64),
    /// A server stays with the old primary for longer than the grace.
    SplitForLong,
    /// While a server is suspended, the others leave its primary. It does not hear of that.
    SuspendAndSplit,
    /// A server is frozen until it has been struck off, runs for a moment, and is isolated.
    Flicker,
    /// A server gets an empty disk, and Redis is wiped. The others' merges hang once their leases are
    /// in, so the new server copies renewals only. Then Redis goes back to before the wipe.
    GoBackMidMerge,
}

use Fault::*;

impl Fault {
    pub const ALL: [Self; 27] = [
        CrashServer,
        ReplaceServer,
        RestartServer,
        RetireServer,
        Deploy,
        PowerCut,
        DiskFails,
        DiskHangs,
        DiskGoesBack,
        DiskIsCloned,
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
        ClockSlews,
        ServerDrifts,
        Suspend,
    ];

    pub async fn strike(self, world: Arc<World>, slot: usize) {
        let (began, server) = (world.now(), world.server(slot));
        let troubles = &server.troubles;
        if self.loss() != Loss::Nothing {
            world.change(|state| state.upsets += 1);
        }
        match self {
            CrashServer => replace(&world, slot, Stop::Crash, None).await,
            ReplaceServer => swap_disk(&world, slot, Stop::Crash, MemoryDisk::new(true)).await,
            RestartServer => replace(&world, slot, Stop::Clean, None).await,
            RetireServer => swap_disk(&world, slot, Stop::Clean, MemoryDisk::new(true)).await,
            DiskFails => for_a_while(&world, slot, &server.disk.failing).await,
            DiskHangs => for_a_while(&world, slot, &server.disk.hanging).await,
            DiskGoesBack | DiskIsCloned => {
                let copy = world
                    .server((slot + usize::from(self == DiskIsCloned)) % SERVERS)
                    .disk
                    .snapshot();
                wait(0..some_while()).await;
                swap_disk(&world, slot, Stop::Crash, copy).await;
            }
            Deploy => {
                for slot in 0..SERVERS {
                    swap_disk(&world, slot, Stop::Clean, MemoryDisk::new(true)).await;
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
            SyncsHang(ms) => {
                let hang = async |slot| {
                    suffer(&world, slot, &world.server(slot).disk.stalling, ms..ms + 1).await
                };
                join_all((0..SERVERS).map(hang)).await;
            }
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
            Wipe => world.change(wipe),
            GoBackMidMerge => go_back_mid_merge(&world, slot).await,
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
            Failover => fail_over(&world, false),
            LaggingFailover | SplitBrain | Demotion | Rewind => {
                world.change(lag);
                wait(0..fastrand::choice([10, 2_000]).unwrap()).await;
                self.lose_the_lag(&world, slot);
            }
            Evict => {
                world.change(evict);
                wait(2_000..2_001).await;
            }
            ClockForward => clocks::step(&world, some_step()).await,
            ClockBack => clocks::step(&world, -some_step()).await,
            ClockNudge(ms) => clocks::step(&world, 1_000 * ms).await,
            ClockGlitch => clocks::glitch(&world).await,
            ClockSlews => clocks::slew(&world, if fastrand::bool() { 8_000 } else { -8_000 }).await,
            ServerDrifts => clocks::drift(&world, slot).await,
            Suspend => clocks::suspend(&world, slot, wait(0..safe_while(&world, slot))).await,
            SuspendFor(ms) => clocks::suspend(&world, slot, wait(ms..ms + 1)).await,
            SplitForLong => {
                fail_over(&world, true);
                suffer(
                    &world,
                    slot,
                    &troubles.cut_from_sentinels,
                    STRUCK_OFF_MS..STRUCK_OFF_MS + 1,
                )
                .await;
            }
            SuspendAndSplit => {
                let split = async {
                    fail_over(&world, true);
                    wait(STRUCK_OFF_MS..STRUCK_OFF_MS + 1).await;
                    world.change(|_| troubles.cut_from_sentinels.fetch_add(1, SeqCst));
                };
                clocks::suspend(&world, slot, split).await;
                wait(3_000..3_001).await;
                world.change(|_| troubles.cut_from_sentinels.fetch_sub(1, SeqCst));
            }
        }
        wait(2_000..2_001).await;
        if self == Evict {
            tokio::spawn(stop_evicting(Arc::clone(&world)));
        }
        world.record(format!("{self:?} {slot}"), began, self.loss(), self.effect_on_the_clock());
    }

    fn loss(self) -> Loss {
        match self {
            CrashServer | ReplaceServer | RestartServer | RetireServer | Deploy | DiskFails
            | DiskHangs | DiskGoesBack | DiskIsCloned | FreezeServer | CutServerOff | Storm
            | Pass(_) | Isolate(_) | IsolateAll(_) | SlowDown(_) | Flicker | ClockForward
            | ClockBack | ClockGlitch | ClockNudge(_) | ClockSlews | ServerDrifts | Suspend
            | SuspendFor(_) | SyncsHang(_) => Loss::Nothing,
            Restart => Loss::Time,
            Failover | LaggingFailover | SplitBrain | Demotion | Rewind | SuspendAndSplit
            | SplitForLong => Loss::UnconfirmedWrites,
            PowerCut | Wipe | RestartEmpty | RestoreSnapshot | GoBackMidMerge | Evict => {
                Loss::Everything
            }
        }
    }

    fn effect_on_the_clock(self) -> ClockEffect {
        match self {
            FreezeServer | CutServerOff | Isolate(_) | IsolateAll(_) | SlowDown(_) | Flicker => {
                ClockEffect::None
            }
            _ => ClockEffect::MayLoseTime,
        }
    }

    fn lose_the_lag(self, world: &Arc<World>, slot: usize) {
        let is_split = self == SplitBrain && !world.twist.proxied;
        world.change(|state| state.upsets += 1);
        if !matches!(self, Demotion | Rewind) {
            fail_over(world, is_split);
        }
        world.change(|state| {
            if !matches!(self, Demotion | Rewind) {
                return;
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

/// A bound in milliseconds, which is mostly less than the grace.
fn some_while() -> u64 {
    fastrand::choice([1_000, 4_000, 4_000, 6_000, 2 * GRACE_MS]).unwrap()
}

/// Whether this server's copy may be lost, or stay away past the grace. Where copies are spared,
/// that is so for one server at a time, and only while the others are in sync.
fn may_risk(world: &Arc<World>, slot: usize, for_ms: u64) -> bool {
    if world.twist.copies != Copies::Spared {
        return true;
    } else if world.state().at_risk.is_some() || !(0..SERVERS).all(|slot| world.is_in_sync(slot)) {
        return false;
    }
    world.state().at_risk = Some(slot);
    let world = Arc::clone(world);
    tokio::spawn(async move {
        wait(for_ms..for_ms + 1).await;
        while !world.is_in_sync(slot) {
            wait(250..251).await;
        }
        world.state().at_risk = None;
    });
    true
}

/// Without leave to risk the copy, it is too short for the server to be dropped.
fn safe_while(world: &Arc<World>, slot: usize) -> u64 {
    Some(some_while()).filter(|ms| may_risk(world, slot, *ms)).unwrap_or(700)
}

async fn swap_disk(world: &Arc<World>, slot: usize, stop: Stop, disk: Arc<MemoryDisk>) {
    replace(world, slot, stop, may_risk(world, slot, 4_000).then_some(disk)).await;
}

async fn for_a_while(world: &Arc<World>, slot: usize, count: &AtomicUsize) {
    suffer(world, slot, count, 0..safe_while(world, slot)).await;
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

fn wipe(state: &mut State) {
    let node = &mut state.nodes[state.primary];
    (node.keyspace, node.was_flushed) = (Keyspace::default(), true);
}

async fn go_back_mid_merge(world: &Arc<World>, slot: usize) {
    swap_disk(world, slot, Stop::Clean, MemoryDisk::new(true)).await;
    let snapshot = world.change(|state| state.nodes[state.primary].keyspace.clone());
    world.change(wipe);
    while matches!(world.stage(), None | Some(Stage::Lacking)) {
        wait(1..2).await;
    }
    let hang = async |slot| suffer(world, slot, &world.server(slot).disk.hanging, 900..901).await;
    join_all((0..SERVERS).filter(|other| *other != slot).map(hang)).await;
    world.change(|state| {
        state.nodes[state.primary] = state.nodes[state.primary].followed_by(snapshot);
        state.upsets += 1;
    });
}

async fn power_cut(world: &Arc<World>) {
    let synced = world.change(|state| state.nodes[state.primary].keyspace.clone());
    wait(0..1_000).await;
    let left = if fastrand::bool() { synced } else { Keyspace::default() };
    let servers = join_all((0..SERVERS).map(|slot| replace(world, slot, Stop::Crash, None)));
    tokio::join!(biased; restart(world, |_, _| (left, true)), servers);
}

fn lag(state: &mut State) {
    let keyspace = &state.nodes[state.primary].keyspace;
    state.lagging_replica.get_or_insert_with(|| keyspace.clone());
}

fn is_watched(world: &World) -> bool {
    let state = world.state();
    state.nodes[state.primary].called_at + 20_000 > world.now()
}

/// Now and then the new primary's clock differs.
fn fail_over(world: &World, old_one_runs_on: bool) {
    let step = fastrand::choice([1, -1, 0, 0, 0, 0, 0, 0]).unwrap() * some_step();
    let steps = step != 0 && world.change(clocks::take_turn);
    world.change(|state| {
        let old = &mut state.nodes[state.primary];
        old.is_up &= old_one_runs_on;
        let keyspace = state.lagging_replica.take().unwrap_or_else(|| old.keyspace.clone());
        let mut new = Node { was_promoted: true, ..old.followed_by(keyspace) };
        new.clock_offset_us += if steps { step } else { 0 };
        state.primary = state.nodes.len();
        state.nodes.push(new);
    });
    if steps {
        world.record("a clock differs".into(), world.now(), Loss::Nothing, ClockEffect::Wrong);
    }
}

fn evict(state: &mut State) {
    let (node, one_in) = (&mut state.nodes[state.primary], fastrand::choice([2, 5, 30]).unwrap());
    for key in node.keyspace.keys().into_iter().filter(|_| fastrand::u8(..one_in) == 0) {
        node.keyspace.delete(key.as_bytes());
        node.evicted += 1;
    }
    (state.evictions, state.has_evicted) = (state.evictions + 1, true);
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
