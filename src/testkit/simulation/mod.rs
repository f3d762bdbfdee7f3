//! A deterministic simulation: real servers over embedded keyspaces that lag, fork and are
//! wiped, on a paused clock. One seed fixes everything. The workload and the checks are those of
//! the fault harness.

#[path = "../../../tests/it/faults/checks.rs"]
mod checks;
#[path = "../../../tests/it/faults/clients.rs"]
mod clients;
mod clocks;
mod faults;
#[path = "../../../tests/it/faults/history.rs"]
#[allow(dead_code, reason = "the fault harness uses the rest")]
mod history;
mod ledger;
mod network;
mod rules;
mod servers;
mod world;

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{task::JoinSet, time::sleep};

use self::{
    clients::{Crowd, Work, Workload},
    faults::Fault,
    history::History,
    world::{SERVERS, Twist, World},
};
use crate::store::protocol::Rule;

const FAULTS_PER_SEED: u64 = 50;
const BURSTS_PER_SEED: usize = 6;
const WORKLOAD: Workload = Workload {
    workers: 7,
    mix: Work::MIX,
    probes: &["probe"],
    pace_ms: 800,
    long_ms: 60_000,
    long_hold_ms: 20_000,
};

#[derive(Clone, Copy)]
enum Schedule<'a> {
    /// Any of these, at any time.
    Random(&'a [Fault]),
    /// These in order, on different servers, at most this many ms apart. Then all heals, and so on.
    Bursts(&'a [Fault], u64),
}

#[derive(Clone, Copy)]
struct Scenario<'a> {
    schedule: Schedule<'a>,
    workload: Workload,
    /// Without one, the seed decides.
    twist: Option<Twist>,
    switched_off: Option<Rule>,
}

const EVERYTHING: Scenario = Scenario {
    schedule: Schedule::Random(&Fault::ALL),
    workload: WORKLOAD,
    twist: None,
    switched_off: None,
};

impl Schedule<'_> {
    async fn follow(self, world: &Arc<World>, crowd: &Crowd<World>) {
        let mut striking = JoinSet::new();
        match self {
            Self::Random(faults) => {
                for _ in 0..FAULTS_PER_SEED {
                    let fault = fastrand::choice(faults).unwrap();
                    striking.spawn(fault.strike(Arc::clone(world), fastrand::usize(..SERVERS)));
                    // Most faults overlap, and some have time to heal.
                    wait(0..fastrand::choice([50, 1_500, 5_000, 20_000]).unwrap()).await;
                }
                striking.join_all().await;
            }
            Self::Bursts(faults, gap_ms) => {
                for burst in 0..BURSTS_PER_SEED {
                    for (at, fault) in faults.iter().enumerate() {
                        striking.spawn(fault.strike(Arc::clone(world), (burst + at) % SERVERS));
                        wait(if let Fault::Pass(ms) = *fault { ms..ms + 1 } else { 0..gap_ms })
                            .await;
                    }
                    std::mem::take(&mut striking).join_all().await;
                    crowd.are_granted_again(1).await;
                    wait(1_000..4_000).await;
                }
            }
        }
    }
}

async fn wait(range_ms: Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(range_ms))).await;
}

fn simulate(seed: u64, scenario: Scenario) -> History {
    fastrand::seed(seed);
    Rule::switch_off(scenario.switched_off);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = World::start(scenario.twist.unwrap_or(Twist::of(seed)), scenario.switched_off);
        let crowd = Crowd::start(Arc::clone(&world), scenario.workload, seed);
        wait(3_000..5_000).await;
        scenario.schedule.follow(&world, &crowd).await;
        let progress = crowd.are_granted_again(usize::MAX).await;
        let turns = crowd.stop().await;
        History { stuck: !progress, ..world.end(turns).await }.with_margins()
    })
}

/// A seed, the promise that it breaks, and the evidence.
type Broken = (u64, &'static str, String);

#[derive(Debug, Default)]
struct Found {
    faults: usize,
    reports: usize,
    /// Reports that a recovery was allowed to lose.
    lost: usize,
    broken: Vec<Broken>,
}

/// Tries the seeds on every core, until `enough` of them have broken a promise.
fn search(scenario: Scenario, seeds: Range<u64>, enough: usize) -> Found {
    let (seeds, found) = (Mutex::new(seeds), Mutex::new(Found::default()));
    let next =
        || seeds.lock().unwrap().next().filter(|_| found.lock().unwrap().broken.len() < enough);
    let explore = || {
        while let Some(seed) = next() {
            let history = simulate(seed, scenario);
            let ((reports, lost), broken) = (history.count_reports(), checks::broken(&history));
            let mut found = found.lock().unwrap();
            found.faults += history.episodes.len();
            found.reports += reports;
            found.lost += lost;
            if let Some((promise, evidence)) = broken.into_iter().next() {
                println!("seed {seed} breaks {promise}");
                found.broken.push((seed, promise, evidence));
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(explore))));
    found.into_inner().unwrap()
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn a_seed_replays_exactly() {
    let story = || format!("{:?}", simulate(1, EVERYTHING).turns);
    assert_eq!(story(), story());
}

/// In the first two, Redis's clock steps back as it is wiped. In the third, a server is suspended
/// while a short lease of its own is released elsewhere. In the fourth, a replica that has lost its
/// log to an eviction takes over, and lacks a release.
#[test]
fn seeds_that_once_broke_a_promise_hold() {
    for seed in [102_029, 108_039, 111_006, 2_741] {
        assert_eq!(checks::broken(&simulate(seed, EVERYTHING)), [], "seed {seed}");
    }
}

/// `scripts/simulate` runs it for long.
#[test]
fn every_promise_holds() {
    let (first, faults) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_FAULTS", 100));
    let seeds = first..first + faults.div_ceil(FAULTS_PER_SEED);
    let Found { faults, reports, lost, broken } = search(EVERYTHING, seeds.clone(), 20);
    println!("{faults} faults in seeds {seeds:?}: {lost} of {reports} reports are excused");
    if let Some((seed, promise, evidence)) = broken.first() {
        let History { episodes, absences, wrecks, .. } = simulate(*seed, EVERYTHING);
        let wrecks: Vec<_> = wrecks.iter().map(|it| (it.last_kept, &it.span, it.fence)).collect();
        panic!("seed {seed} breaks {promise}: {evidence}\n{episodes:?}\n{absences:?}\n{wrecks:?}");
    }
    println!("no promise is broken");
}
