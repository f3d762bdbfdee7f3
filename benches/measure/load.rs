//! Drives clients in closed loops, and sums up what they did.

use std::{
    cell::{Cell, RefCell},
    fmt,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    task::{JoinSet, LocalSet},
    time::sleep,
};

use crate::clients::{Client, Leasehold};

const WARM_UP: Duration = Duration::from_secs(1);

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub fn run_length() -> Duration {
    Duration::from_secs(setting("BENCH_SECONDS", 5))
}

pub struct Run {
    pub per_second: f64,
    /// Warm-up and drain included.
    pub all_cycles: u64,
    sorted_micros: Vec<f64>,
}

impl Run {
    pub fn latency_micros(&self, quantile: f64) -> f64 {
        self.sorted_micros[(self.sorted_micros.len() as f64 * quantile) as usize]
    }
}

pub async fn connect<C>(count: usize, open: impl AsyncFn(usize) -> C) -> Vec<C> {
    let mut clients = Vec::new();
    for number in 0..count {
        clients.push(open(number).await);
    }
    clients
}

#[derive(Default)]
struct Tally {
    stop: Cell<bool>,
    cycles: Cell<u64>,
    micros: RefCell<Option<Vec<f64>>>,
}

pub async fn drive(clients: Vec<impl Client>) -> Run {
    drive_after(clients, async {}).await
}

/// Measuring starts a warm-up after `prepared`. Every client finishes its last cycle.
pub async fn drive_after(clients: Vec<impl Client>, prepared: impl Future<Output = ()>) -> Run {
    let (tally, local, mut loops) = (Rc::<Tally>::default(), LocalSet::new(), JoinSet::new());
    for mut client in clients {
        let tally = Rc::clone(&tally);
        let work = async move {
            while !tally.stop.get() {
                let started = Instant::now();
                client.cycle().await;
                tally.cycles.update(|cycles| cycles + 1);
                if let Some(micros) = &mut *tally.micros.borrow_mut() {
                    micros.push(started.elapsed().as_secs_f64() * 1e6);
                }
            }
        };
        loops.spawn_local_on(work, &local);
    }
    let measure = async {
        prepared.await;
        sleep(WARM_UP).await;
        tally.micros.replace(Some(Vec::new()));
        let started = Instant::now();
        sleep(run_length()).await;
        tally.stop.set(true);
        (tally.micros.take().unwrap(), started.elapsed())
    };
    // `join_all` passes on a client's panic at once.
    let ((mut micros, took), _) =
        local.run_until(async { tokio::join!(measure, loops.join_all()) }).await;
    micros.sort_by(f64::total_cmp);
    Run {
        per_second: micros.len() as f64 / took.as_secs_f64(),
        all_cycles: tally.cycles.get(),
        sorted_micros: micros,
    }
}

/// One figure from each round. It prints as `median (least to most)`.
#[derive(Default, Clone)]
pub struct Rounds(pub Vec<f64>);

impl Rounds {
    pub fn count() -> u64 {
        setting("BENCH_ROUNDS", 5)
    }

    pub fn median(&self) -> f64 {
        self.sorted()[self.0.len() / 2]
    }

    /// Round by round, so that a slow spell of the machine falls on both.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect())
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl fmt::Display for Rounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sorted, digits) = (self.sorted(), f.precision().unwrap_or(0));
        write!(
            f,
            "{:.digits$} ({:.digits$} to {:.digits$})",
            self.median(),
            sorted[0],
            sorted[sorted.len() - 1]
        )
    }
}

/// Runs the contestants one after another, round after round.
pub async fn alternate<const N: usize>(round: impl AsyncFn() -> [f64; N]) -> [Rounds; N] {
    let mut all = std::array::from_fn(|_| Rounds::default());
    for _ in 0..Rounds::count() {
        all.iter_mut().zip(round().await).for_each(|(rounds, figure)| rounds.0.push(figure));
    }
    all
}

/// The longest time in seconds between two grants to a client that keeps asking, around a fault.
pub async fn longest_gap(is_granted: impl AsyncFn() -> bool, fault: impl FnOnce()) -> f64 {
    while !is_granted().await {}
    let (mut last, mut longest, mut grants) = (Instant::now(), Duration::ZERO, 0);
    fault();
    while grants < 200 {
        if is_granted().await {
            (last, longest, grants) = (Instant::now(), longest.max(last.elapsed()), grants + 1);
        } else {
            sleep(Duration::from_millis(20)).await;
        }
    }
    longest.as_secs_f64()
}

/// Loads a server that is already running, for a profiler or to compare two builds.
pub async fn against(address: &str, clients: usize) {
    let own = async |n| Leasehold::connect(address, &format!("own-{n}"), 0).await;
    let hot = async |_| Leasehold::connect(address, "hot", 600_000).await;
    let clients = if setting("BENCH_ONE_LOCK", 0) == 0 {
        connect(clients, own).await
    } else {
        connect(clients, hot).await
    };
    let run = drive(clients).await;
    println!(
        "{:.0} cycles/s, median {:.0} µs, {} in all",
        run.per_second,
        run.latency_micros(0.5),
        run.all_cycles
    );
}
