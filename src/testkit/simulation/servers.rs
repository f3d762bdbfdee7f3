//! A real server that can freeze and die, and what its routes would answer.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::select_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    clients::{Reply, Servers},
    history::Away,
    network::{Network, Troubles},
    wait,
    world::{GRACE, World},
};
use crate::{
    domain::{DAY_MS, Name},
    metrics::Metrics,
    store::{RecoveryOptions, Store, StoreOptions},
    testkit::disk::MemoryDisk,
    waiting::{Registry, Service},
    wire::*,
};

pub struct Server {
    pub troubles: Arc<Troubles>,
    pub network: Arc<Network>,
    pub process: String,
    pub disk: Arc<MemoryDisk>,
    pub store: Arc<Store>,
    service: Arc<Service>,
    /// It takes no more requests.
    is_going: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Clean,
    Crash,
}

/// Stops a server, and starts another behind its URL, on the same disk unless one is given.
pub async fn replace(world: &Arc<World>, slot: usize, stop: Stop, disk: Option<Arc<MemoryDisk>>) {
    let (old, began) = (world.server(slot), world.now());
    world.state().has_lost_a_disk |= disk.is_some();
    if stop == Stop::Crash {
        world.change(|_| old.troubles.dead.store(true, SeqCst));
    }
    if old.is_going.swap(true, SeqCst) {
        return;
    }
    let leave = async {
        old.service.stop();
        wait(0..20).await;
        old.store.leave(Instant::now() + Duration::from_secs(7)).await;
    };
    old.does(world, leave).await;
    world.change(|_| old.troubles.dead.store(true, SeqCst));
    wait(1..3_000).await;
    let disk = disk.unwrap_or_else(|| Arc::clone(&old.disk));
    while !disk.works() {
        wait(100..101).await;
    }
    world.record_absence(slot, began, Away::Restarted);
    let new = Server::start(world, slot, disk, false);
    world.change(|state| state.servers[slot] = new);
}

impl Server {
    pub fn start(
        world: &Arc<World>,
        slot: usize,
        disk: Arc<MemoryDisk>,
        first_start: bool,
    ) -> Arc<Self> {
        let (copy, troubles) = (disk.open(), Arc::<Troubles>::default());
        let recovery = RecoveryOptions {
            grace: GRACE,
            min_pause: Duration::ZERO,
            max_remembered: 100_000,
            force_after: None,
            server: fastrand::u64(1..1 << 48),
            host: String::new(),
            alone: false,
            first_start,
            folder: Default::default(),
            monotonic: troubles.monotonic.clone(),
        };
        let (layout, min_replicas) = (world.layout.clone(), world.twist.confirms.into());
        let registry = Registry::new(&layout);
        let network = Network::new(world, &troubles);
        let process = format!("{:012x}", recovery.server);
        let options =
            StoreOptions { layout, recovery, min_replicas, notifies: false, copy: Some(copy) };
        let store = Store::new(
            Arc::clone(&network) as _,
            options,
            registry.sink(),
            Metrics::default().store,
        );
        let service = Service::new(Arc::clone(&store), registry, 100);
        let is_going = AtomicBool::new(false);
        world.state().ledger.note_process(&process, &disk);
        let server = Arc::new(Self { troubles, network, process, disk, store, service, is_going });
        tokio::spawn(Arc::clone(&server).run(Arc::clone(world), slot));
        server
    }

    async fn run(self: Arc<Self>, world: Arc<World>, slot: usize) {
        let tasks = self.store.tasks().into_iter().chain([self.service.task()]);
        let process = async { select_all(tasks.map(|task| task.work)).await.0 };
        if let Some(why) = self.does(&world, process).await {
            // The store was begun again while every folder was away. Its operator starts afresh.
            assert!(why.contains("another store"), "{why}");
            Box::pin(replace(&world, slot, Stop::Crash, Some(MemoryDisk::new(true)))).await;
        }
    }

    /// False if it dies first.
    pub async fn is_ready(&self, world: &World) -> bool {
        let ready = async {
            while self.store.introduced().await.is_err()
                || self.store.health().await.is_err()
                || self.store.introduced().await.is_err()
            {
                wait(100..101).await;
            }
        };
        self.does(world, ready).await.is_some()
    }

    /// Works while the server runs. None if it dies first.
    pub async fn does<T>(&self, world: &World, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, troubles) = (pin!(work), &self.troubles);
        let is_dead = || troubles.dead.load(SeqCst);
        loop {
            world.until(|_| is_dead() || !troubles.is_frozen()).await;
            tokio::select! {
                biased;
                () = world.until(|_| is_dead() || troubles.is_frozen()) => if is_dead() { return None },
                result = &mut work => return Some(result),
            }
        }
    }
}

async fn answer(
    Server { store, service, .. }: &Server,
    route: &str,
    name: Name,
    body: &Value,
) -> Result<Value, Problem> {
    let body = body.to_string();
    let fields = Fields::from_body(body.as_bytes(), true)?;
    Ok(match route {
        "acquire" => {
            let request = AcquireRequest::read(&fields, DAY_MS)?.settle(name, DAY_MS)?;
            let grant = service.acquire(&request, Instant::now()).await??;
            json!(Lease::new(&request.claim.name, request.claim.token, grant))
        }
        "renew" => {
            let renewal = RenewRequest::read(&fields, DAY_MS)?;
            let grant = store.renew(&name, &renewal).await?;
            json!(Lease::new(&name, renewal.token, grant.ok_or_else(Problem::lease_lost)?))
        }
        _ => {
            let release = ReleaseRequest::read(&fields)?;
            json!(Released::new(&name, service.release(&name, &release).await??))
        }
    })
}

async fn answer_for_several(
    service: &Arc<Service>,
    route: &str,
    body: &Value,
) -> Result<Value, Problem> {
    let body = body.to_string();
    let fields = Fields::from_body(body.as_bytes(), true)?;
    let about = |(name, refusal)| Problem::from(refusal).about(&name);
    Ok(match route {
        "acquire" => {
            let (names, terms) = AcquireAllRequest::read(&fields, DAY_MS)?;
            let request = terms.settle(names[0].clone(), DAY_MS)?;
            let grants = service.acquire_all(&names, &request, Instant::now()).await?;
            json!(Leases::new(request.claim.token, grants.map_err(about)?))
        }
        "renew" => {
            let RenewAllRequest { names, token, ttl_ms } = RenewAllRequest::read(&fields, DAY_MS)?;
            let grants = service.renew_all(&names, &token, ttl_ms).await?;
            json!(Leases::new(token, grants.map_err(about)?))
        }
        _ => {
            let (names, release) = ReleaseAllRequest::read(&fields)?;
            json!(ReleasedAll::new(service.release_all(&names, &release).await?)?)
        }
    })
}

impl Servers for World {
    fn now(&self) -> u64 {
        self.now()
    }

    async fn post(
        self: Arc<Self>,
        server: usize,
        lock: String,
        route: &'static str,
        body: Value,
    ) -> Option<Reply> {
        if route == "acquire" && self.state().storms > 0 && fastrand::u8(..10) == 0 {
            // A proxy sends it to a second server too, and drops that one's reply.
            tokio::spawn(Arc::clone(&self).deliver(
                (server + 1) % 3,
                lock.clone(),
                route,
                body.clone(),
            ));
        }
        self.deliver(server, lock, route, body).await
    }
}

impl World {
    async fn deliver(
        self: Arc<Self>,
        server: usize,
        lock: String,
        route: &str,
        body: Value,
    ) -> Option<Reply> {
        wait(0..2).await;
        let server = Some(self.server(server)).filter(|server| !server.is_going.load(SeqCst))?;
        let answer = async {
            match lock.parse() {
                Ok(name) => answer(&server, route, name, &body).await,
                Err(_) => answer_for_several(&server.service, route, &body).await,
            }
        };
        let answer = server.does(&self, answer).await?;
        wait(1..3).await;
        Some(answer.map_or_else(|problem| (problem.status, json!(problem)), |body| (200, body)))
    }
}
