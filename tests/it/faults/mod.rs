//! The fault harness: clients work while things break, and then their history is checked.
//!
//! Its faults always spare a copy, so the checks excuse nothing.
//!
//! The seed fixes the faults, their targets and the clients' choices, but not the timing.

mod bad_histories;
mod checks;
mod clients;
mod history;
mod kinds;
mod memory;
mod network;
mod report;
mod site;
mod store;

use std::{sync::Arc, time::Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use self::{
    clients::{Crowd, Servers, Work, Workload},
    history::{Absence, Away, ClockEffect, Episode, History, Loss},
    kinds::{
        RedisFault::{self, *},
        ServerFault::{self, *},
        Setup,
    },
    network::Network,
    site::Site,
};
use crate::support::*;

/// One on each shard of a Cluster.
const PROBES: &[&str] = &["probe-0", "probe-2", "probe-12"];
const DEFAULT_GRACE_MS: u64 = 30_000;
const LONG_MS: u64 = 600_000;

/// A fault of Redis, and one of a server that overlaps with it.
type Trouble = (RedisFault, Option<ServerFault>);

struct OverHttp {
    apis: Vec<Api>,
    started: Instant,
}

impl Servers for OverHttp {
    fn now(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    async fn post(
        self: Arc<Self>,
        server: usize,
        lock: String,
        route: &'static str,
        body: Value,
    ) -> Option<clients::Reply> {
        let api = &self.apis[server];
        let reply = if lock.is_empty() {
            api.multi(route, body).await
        } else {
            api.post(&lock, route, body).await
        };
        Some((reply.status, reply.json))
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

async fn record(
    setup: Setup,
    grace_ms: u64,
    mut troubles: Vec<Trouble>,
    host: impl FnMut() -> Host,
) -> History {
    let seed = setting("FAULT_SEED", 7420);
    let mut random = StdRng::seed_from_u64(seed);
    troubles.shuffle(&mut random);
    let flags = (grace_ms != DEFAULT_GRACE_MS).then(|| format!("--recovery-grace {grace_ms}ms"));
    let mut site = Site::start(setup, &flags.unwrap_or_default(), host).await;
    let apis = site.servers.iter().map(|server| server.api.clone()).collect();
    let servers = Arc::new(OverHttp { apis, started: Instant::now() });
    let long_hold_ms = 1_000 + grace_ms * 3 / 2;
    let workload = Workload {
        workers: 16,
        mix: Work::MIX,
        probes: PROBES,
        pace_ms: 100,
        long_ms: LONG_MS,
        long_hold_ms,
    };
    let crowd = Crowd::start(Arc::clone(&servers), workload, seed);

    let mut history = History { grace: 1_000 * grace_ms, ..History::default() };
    for (fault, beside) in troubles {
        pause(random.random_range(500..1_500)).await;
        let (choice, server) = (random.random_range(0..3), random.random_range(0..3));
        let beside = beside.filter(|_| !matches!(fault, DeployThenWipe | PowerCut));
        for server in (0..3).filter(|_| fault == DeployThenWipe) {
            let began = servers.now();
            site.deploy(server).await;
            history.absences.push(Absence { server, span: began..began, away: Away::Restarted });
        }
        if fault == PowerCut {
            site.servers.iter_mut().for_each(|server| server.process.kill());
        }
        let (began, hosts, store_hosts) = (servers.now(), site.server_hosts(), site.store.hosts());
        let of_redis = async {
            site.store.prepare(fault, choice);
            pause(900).await;
            let began = servers.now();
            site.store.suffer(fault, choice, &hosts).await;
            // The server on the old primary's side cannot reach the new one.
            let span = began..servers.now();
            (fault == SplitBrain).then_some(Absence {
                server: choice,
                span,
                away: Away::Unreachable,
            })
        };
        let of_a_server = async {
            let beside = beside?;
            pause(random.random_range(0..3_000)).await;
            let began = servers.now();
            site::afflict(&mut site.servers[server], beside, &store_hosts).await;
            let away = match beside {
                ReplaceServer | KillServer | RestartServer => Away::Restarted,
                FreezeServer | CutServerOff => Away::Unreachable,
            };
            Some((beside, Absence { server, span: began..servers.now(), away }))
        };
        let (cut_off, absence) = tokio::join!(of_redis, of_a_server);
        history.absences.extend(cut_off);
        for (server, process) in site.servers.iter_mut().enumerate().filter(|_| fault == PowerCut) {
            process.restart().await;
            history.absences.push(Absence {
                server,
                span: began..servers.now(),
                away: Away::Restarted,
            });
        }
        site.settle().await;
        let span = began..servers.now();
        history.episodes.push(Episode {
            fault: format!("{fault:?}"),
            span,
            loss: fault.loss(setup),
            clock: match fault {
                ClockForward | ClockBack => ClockEffect::Wrong,
                _ => ClockEffect::MayLoseTime,
            },
        });
        if let Some((fault, absence)) = absence {
            let span = absence.span.clone();
            history.episodes.push(Episode {
                fault: format!("{fault:?}"),
                span,
                loss: Loss::Nothing,
                clock: ClockEffect::MayLoseTime,
            });
            history.absences.push(absence);
        }
        assert!(crowd.are_granted_again(PROBES.len()).await, "no grants after {fault:?}");
    }
    history.stuck = !crowd.are_granted_again(usize::MAX).await;
    history.turns = crowd.stop().await;
    for node in site.store.nodes().iter().filter(|node| node.is_primary()) {
        // An eviction can take a key's entry in the index of ends, and leave the key to the next.
        if !history.episodes.iter().any(|episode| episode.fault == "Evict") {
            history.leftovers.extend(node.beyond_the_sweep());
        }
    }
    println!("{setup:?}, seed {seed}: {}", report::summary(&history));
    history.with_margins()
}

async fn keeps_every_promise(
    setup: Setup,
    grace_ms: u64,
    troubles: Vec<Trouble>,
    host: impl FnMut() -> Host,
) {
    let history = record(setup, grace_ms, troubles, host).await;
    assert_eq!(checks::broken(&history), [], "{:?} {:?}", history.episodes, history.absences);
    assert!(report::grants(&history) > 100);
}

/// Needs neither root nor Docker. The grace is short, to keep the runs short.
mod short {
    use super::*;

    const GRACE_MS: u64 = 8_000;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn single() {
        let troubles = vec![
            (Wipe, Some(KillServer)),
            (RestartEmpty, Some(FreezeServer)),
            (RestoreSnapshot, None),
            (DeployThenWipe, None),
            (PowerCut, None),
        ];
        keeps_every_promise(Setup::Single, GRACE_MS, troubles, Host::local).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn sentinel() {
        let troubles = vec![
            (LagThenKillPrimary, Some(ReplaceServer)),
            (FreezePrimary, None),
            (PlannedFailover, None),
        ];
        keeps_every_promise(Setup::Sentinel, GRACE_MS, troubles, Host::local).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn proxied() {
        let troubles = vec![
            (HiddenFailover, Some(RestartServer)),
            (Demotion, None),
            (Evict, None),
            (ClockForward, Some(FreezeServer)),
            (ClockBack, None),
        ];
        keeps_every_promise(Setup::Proxied, GRACE_MS, troubles, Host::local).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn cluster() {
        let troubles =
            vec![(LagThenKillPrimary, None), (Reshard, Some(FreezeServer)), (Wipe, None)];
        keeps_every_promise(Setup::Cluster, GRACE_MS, troubles, Host::local).await;
    }
}

/// Default flags and real partitions.
mod long {
    use super::*;

    const BESIDE: [Option<ServerFault>; 7] = [
        Some(FreezeServer),
        Some(CutServerOff),
        None,
        Some(KillServer),
        Some(FreezeServer),
        Some(RestartServer),
        Some(ReplaceServer),
    ];

    macro_rules! every_fault {
        ($($test:ident $setup:ident),*) => {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            #[ignore = "run by scripts/faults"]
            async fn $test() {
                let faults = RedisFault::all_for(Setup::$setup).into_iter().cycle();
                // The proxy is on loopback, where nothing can be cut.
                let is_local = Setup::$setup == Setup::Proxied;
                let beside = BESIDE.map(|fault| fault.filter(|it| !is_local || *it != CutServerOff));
                let troubles = faults.zip(beside.into_iter().cycle()).take(setting("FAULT_ROUNDS", 36) as usize);
                let mut network = Network::create();
                keeps_every_promise(Setup::$setup, DEFAULT_GRACE_MS, troubles.collect(), || if is_local { Host::local() } else { network.add_host() }).await;
            }
        )*};
    }

    every_fault!(single Single, sentinel Sentinel, confirmed Confirmed, cluster Cluster, proxied Proxied);
}
