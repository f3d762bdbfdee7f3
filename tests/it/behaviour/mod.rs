//! One suite for every way of storing locks. `a` and `b` are two servers on one store; on the
//! embedded store they are the same server.

use crate::support::*;

/// Makes a test on each store from each `async fn(a, b)`.
macro_rules! on_every_store {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            on_every_store!(@ $name: memory Memory, redis Single, sentinel Sentinel, cluster Cluster);
        }
    )*};
    (@ $name:ident: $($test:ident $kind:ident),*) => {$(
        #[tokio::test]
        async fn $test() {
            let fleet = crate::behaviour::Fleet::start(crate::behaviour::Kind::$kind).await;
            super::$name(&fleet.servers[0], fleet.servers.last().unwrap()).await;
        }
    )*};
}

mod batch;
mod gates;
mod hosts;
mod jobs;
mod leases;
mod line;
mod once;
mod searching;
mod seeing;
mod several;
mod shared;

pub enum Kind {
    Memory,
    Single,
    Sentinel,
    Cluster,
}

pub struct Fleet {
    pub servers: Vec<Server>,
    _store: Box<dyn std::any::Any>,
}

impl Fleet {
    pub async fn start(kind: Kind) -> Self {
        let (url, flags, _store): (_, _, Box<dyn std::any::Any>) = match kind {
            Kind::Memory => {
                return Self { servers: vec![Server::start("").await], _store: Box::new(()) };
            }
            Kind::Single => {
                let redis = Redis::start("").await;
                (redis.url(), "", Box::new(redis))
            }
            Kind::Sentinel => {
                let group = Sentinels::start(1).await;
                (group.url(), "--min-replicas 1", Box::new(group))
            }
            Kind::Cluster => {
                let cluster = Cluster::start(0).await;
                (cluster.url(), "", Box::new(cluster))
            }
        };
        let threaded = format!("{flags} --threads 2");
        let (a, b) = tokio::join!(Server::on_redis(&url, flags), Server::on_redis(&url, &threaded));
        Self { servers: vec![a, b], _store }
    }
}
