//! Clocks that go wrong. The promises allow for one at a time: each waits until every server has
//! had the time to notice the last.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use super::{
    history::{ClockEffect, Loss},
    wait,
    world::{State, World},
};

/// More than two heartbeats.
const NOTICED_WITHIN_MS: u64 = 2_500;

/// In microseconds: anything from a millisecond to two days.
pub fn some_step() -> i64 {
    let longest_ms = fastrand::choice([200, 5_000, 90_000, 172_800_000]).unwrap();
    1_000 * fastrand::i64(1..longest_ms)
}

/// Whether a clock may go wrong now. If so, no other may until this one has been noticed.
pub fn take_turn(state: &mut State) -> bool {
    !std::mem::replace(&mut state.clock_is_unsettled, true)
}

pub async fn settle_forever(world: Arc<World>) {
    let mut calm_ms = 0;
    loop {
        world.until(|state| state.clock_is_unsettled).await;
        let upsets = world.state().upsets;
        wait(50..51).await;
        world.change(|state| {
            let is_calm = state.wrong_clocks + state.storms == 0
                && state.upsets == upsets
                && state.nodes[state.primary].is_up
                && state.servers.iter().all(|server| server.troubles.are_none());
            calm_ms = if is_calm { (calm_ms + 50) % NOTICED_WITHIN_MS } else { 0 };
            state.clock_is_unsettled = !is_calm || calm_ms > 0;
        });
    }
}

async fn goes_wrong(world: &World, fault: impl Future<Output = ()>) {
    while !world.change(take_turn) {
        world.until(|state| !state.clock_is_unsettled).await;
    }
    let began = world.now();
    world.change(|state| state.wrong_clocks += 1);
    fault.await;
    world.change(|state| state.wrong_clocks -= 1);
    world.record("a clock goes wrong".into(), began, Loss::Nothing, ClockEffect::Wrong);
}

fn move_redis(world: &World, by_us: i64) {
    world.change(|state| state.nodes[state.primary].clock_offset_us += by_us);
}

pub async fn step(world: &World, by_us: i64) {
    goes_wrong(world, async { move_redis(world, by_us) }).await;
}

/// Redis's clock is a minute ahead for a moment.
pub async fn glitch(world: &World) {
    let there_and_back = async {
        move_redis(world, 60_000_000);
        wait(0..50).await;
        move_redis(world, -60_000_000);
    };
    goes_wrong(world, there_and_back).await;
}

/// For some seconds, Redis's clock gains so many microseconds in each tenth of one.
pub async fn slew(world: &World, by_us: i64) {
    let slew = async {
        for _ in 0..fastrand::u8(10..100) {
            move_redis(world, by_us);
            wait(100..101).await;
        }
    };
    goes_wrong(world, slew).await;
}

/// Likewise a server's monotonic clock loses a twentieth.
pub async fn drift(world: &World, slot: usize) {
    let drift = async {
        for _ in 0..fastrand::u8(10..100) {
            wait(100..101).await;
            world.server(slot).troubles.monotonic.behind.fetch_add(5_000, SeqCst);
        }
    };
    goes_wrong(world, drift).await;
}

/// A server is frozen while `sleep` lasts, and its monotonic clock stands still.
pub async fn suspend(world: &World, slot: usize, sleep: impl Future<Output = ()>) {
    let suspend = async {
        let (server, began) = (world.server(slot), world.now());
        world.change(|_| server.troubles.frozen.fetch_add(1, SeqCst));
        sleep.await;
        server.troubles.monotonic.behind.fetch_add(world.now() - began, SeqCst);
        world.change(|_| server.troubles.frozen.fetch_sub(1, SeqCst));
        world.record_absence(slot, began, super::history::Away::Unreachable);
    };
    goes_wrong(world, suspend).await;
}
