//! The fault harness: clients work while things break, and then their history is checked.
//!
//! The seed fixes the faults, their targets and the clients' choices, but not the timing.

mod bad_histories;
mod checks;
mod clients;
mod history;
mod network;
mod report;
mod site;

use std::{sync::Arc, time::Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use self::{
    clients::{Crowd, Servers, TTL_MS, Workload},
    history::{Episode, History},
    network::Network,
    site::{Fault, Setup, Site},
};
use crate::support::*;

/// One on each shard of a Cluster.
const PROBES: &[&str] = &["probe-0", "probe-2", "probe-12"];
const WORKLOAD: Workload = Workload { workers: 10, probes: PROBES, pace_ms: 0, long_ms: TTL_MS };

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
        let reply = self.apis[server].post(&lock, route, body).await;
        Some((reply.status, reply.json))
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

async fn record(
    setup: Setup,
    grace_ms: u64,
    mut faults: Vec<Fault>,
    host: impl FnMut() -> Host,
) -> History {
    let seed = setting("FAULT_SEED", 7420);
    let mut random = StdRng::seed_from_u64(seed);
    faults.shuffle(&mut random);
    let mut site = Site::start(setup, grace_ms, host).await;
    let apis = site.servers.iter().map(|server| server.api.clone()).collect();
    let servers = Arc::new(OverHttp { apis, started: Instant::now() });
    let crowd = Crowd::start(Arc::clone(&servers), WORKLOAD, seed);

    let mut history = History { confirmed: setup == Setup::Confirmed, ..History::default() };
    for fault in faults {
        pause(random.random_range(1_000..2_000)).await;
        let began = servers.now();
        site.suffer(fault, &mut random).await;
        site.settle().await;
        assert!(crowd.all_are_granted_again().await, "a client got nothing after {fault:?}");
        let (span, loss) = (began..servers.now(), fault.loss(setup));
        history.episodes.push(Episode { fault: format!("{fault:?}"), span, loss });
    }
    history.turns = crowd.stop().await;
    // A place is what lasts longest.
    pause(5_500).await;
    history.leftovers =
        site.nodes().iter().filter(|node| node.is_primary()).flat_map(Redis::leftovers).collect();
    println!("{setup:?}, seed {seed}: {}", report::summary(&history));
    history
}

async fn keeps_every_promise(setup: Setup, faults: Vec<Fault>, host: impl FnMut() -> Host) {
    let history = record(setup, TTL_MS, faults, host).await;
    assert_eq!(checks::broken(&history), []);
    assert!(report::grants(&history) > 100);
}

/// Needs neither root nor Docker.
mod short {
    use super::{Fault::*, *};

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn single() {
        keeps_every_promise(
            Setup::Single,
            vec![KillServer, FreezeServer, RestartPrimary, Wipe, RestartEmpty],
            Host::local,
        )
        .await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn sentinel() {
        keeps_every_promise(
            Setup::Sentinel,
            vec![LagThenKillPrimary, FreezePrimary, PlannedFailover],
            Host::local,
        )
        .await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn cluster() {
        keeps_every_promise(Setup::Cluster, vec![LagThenKillPrimary, Reshard, Wipe], Host::local)
            .await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn with_no_grace_it_finds_a_real_double_grant() {
        let history = record(Setup::Single, 0, vec![Wipe; 10], Host::local).await;
        assert!(checks::broken(&history).iter().any(|(promise, _)| *promise == "Exclusion"));
    }
}

mod long {
    use super::*;

    macro_rules! every_fault {
        ($($test:ident $setup:ident),*) => {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            #[ignore = "run by scripts/faults"]
            async fn $test() {
                let faults = Fault::all_for(Setup::$setup).repeat(setting("FAULT_ROUNDS", 2) as usize);
                let mut network = Network::create();
                keeps_every_promise(Setup::$setup, faults, || network.add_host()).await;
            }
        )*};
    }

    every_fault!(single Single, sentinel Sentinel, confirmed Confirmed, cluster Cluster);
}
