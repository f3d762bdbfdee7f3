//! A real service that can freeze and die, and what its routes would answer.

use std::{
    pin::pin,
    sync::{Arc, OnceLock, atomic::Ordering::SeqCst},
};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    clients::{Reply, Servers},
    network::{Network, Troubles},
    wait,
    world::World,
};
use crate::{
    lock::{DAY_MS, Name},
    metrics::Metrics,
    service::{Hub, Service},
    store::Store,
    wire::*,
};

pub struct Server {
    pub troubles: Arc<Troubles>,
    pub hub: Arc<Hub>,
    service: OnceLock<Arc<Service>>,
}

impl Server {
    pub fn start(world: &Arc<World>, slot: usize) -> Arc<Self> {
        let options = world.options(slot);
        let (troubles, hub) = (Arc::<Troubles>::default(), Hub::new(&options.layout));
        let network = Network::new(world, &troubles);
        let server = Arc::new(Self { troubles, hub, service: OnceLock::new() });
        let (world, this) = (Arc::clone(world), Arc::clone(&server));
        tokio::spawn(async move {
            let serve = async {
                let (backend, metrics) = (Arc::clone(&network), Metrics::default().store);
                let store = Store::open(backend, options, this.hub.sink(), metrics);
                let service = Service::new(store.await.unwrap(), Arc::clone(&this.hub), 100);
                Arc::clone(this.service.get_or_init(|| service)).keep_up().await;
            };
            let process = async { tokio::join!(biased; network.ask_sentinels_forever(), serve) };
            this.does(&world, process).await;
        });
        server
    }

    /// Works while the server runs. None if it dies first.
    async fn does<T>(&self, world: &World, work: impl Future<Output = T>) -> Option<T> {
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
    service: &Arc<Service>,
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
            let RenewRequest { token, ttl_ms, .. } = RenewRequest::read(&fields, DAY_MS)?;
            let grant = service.renew(&name, &token, ttl_ms, None).await?;
            json!(Lease::new(&name, token, grant.ok_or_else(Problem::lease_lost)?))
        }
        _ => {
            let ReleaseRequest { token, outcome, .. } = ReleaseRequest::read(&fields)?;
            json!(Released::new(&name, service.release(&name, &token, outcome, None).await??))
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
            let ReleaseAllRequest { names, token } = ReleaseAllRequest::read(&fields)?;
            json!(ReleasedAll::new(service.release_all(&names, &token).await?)?)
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
        let server = Arc::clone(&self.state().servers[server]);
        let service = server.service.get()?;
        let answer = async {
            match lock.parse() {
                Ok(name) => answer(service, route, name, &body).await,
                Err(_) => answer_for_several(service, route, &body).await,
            }
        };
        let answer = server.does(&self, answer).await?;
        wait(1..3).await;
        Some(answer.map_or_else(|problem| (problem.status, json!(problem)), |body| (200, body)))
    }
}
