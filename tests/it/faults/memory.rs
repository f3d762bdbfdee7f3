//! The Memory promise, with default flags: each fault in turn, on each set-up.

use futures_util::future::join_all;

use super::{
    kinds::{
        RedisFault::{self, *},
        Setup,
    },
    network::Network,
    site::Site,
};
use crate::support::*;

/// Enough names to reach every shard.
const LOCKS: usize = 12;

/// What one server has reported and another has ended, and what must not be lost.
struct Reported {
    leases: Vec<Value>,
    released: Value,
    revoked: Value,
    job: String,
}

impl Reported {
    async fn by(name: String, first: &Server, second: &Server) -> Self {
        let take = async |suffix: &str, mut terms: Value| {
            terms["ttl_ms"] = json!(600_000);
            first.take(&format!("{name}-{suffix}"), terms).await
        };
        let leases = vec![
            take("alone", json!({})).await,
            take("shared", json!({"limit": 2})).await,
            take("shared", json!({"limit": 2})).await,
        ];
        let (released, revoked) =
            (take("released", json!({})).await, take("revoked", json!({})).await);
        second.release(&released).await.ok();
        second.post(revoked["name"].as_str().unwrap(), "revoke", json!({})).await.ok();
        let job = format!("{name}-job");
        for once in ["done", "forgotten"] {
            first.finish(&take("job", json!({"once": once})).await, Some("done")).await.ok();
        }
        second.delete(&format!("/v1/locks/{job}/once/forgotten")).await;
        first.finish(&take("job", json!({"once": "failed"})).await, Some("failed")).await.ok();
        second.steer(&job, "cancel", json!({"once": "cancelled"})).await.ok();
        for state in ["paused", "resumed"] {
            first.steer(&format!("{job}-{state}"), "pause", json!({})).await.ok();
        }
        second.steer(&format!("{job}-resumed"), "resume", json!({})).await.ok();
        Self { leases, released, revoked, job }
    }

    async fn is_known_to(&self, server: &Server) {
        let acquire = async |lease: &Value| {
            answered(async || server.acquire(lease["name"].as_str().unwrap(), json!({})).await)
                .await
        };
        for lease in &self.leases {
            acquire(lease).await.is("held");
            assert_eq!(
                answered(async || server.renew(lease).await).await.ok()["fence"],
                lease["fence"]
            );
        }
        acquire(&self.revoked).await.is("held");
        answered(async || server.renew(&self.revoked).await).await.is("lease_lost");
        let next = acquire(&self.released).await.ok();
        assert!(number(&next["fence"]) > number(&self.released["fence"]));
        let run = async |suffix: &str, once: &str| {
            let (job, terms) =
                (format!("{}{suffix}", self.job), json!({"once": once, "attempts": 1}));
            answered(async || server.acquire(&job, terms.clone()).await).await
        };
        run("", "done").await.is("already_done");
        run("", "cancelled").await.is("already_done");
        run("", "failed").await.is("attempts_spent");
        run("", "forgotten").await.ok();
        run("-paused", "x").await.is("paused");
        run("-resumed", "x").await.ok();
    }
}

/// The first reply that is not a 503.
async fn answered(request: impl AsyncFn() -> Reply) -> Reply {
    let mut reply = Reply::default();
    let is_answered = async || {
        reply = request().await;
        reply.status != 503
    };
    eventually("it is answered", is_answered).await;
    reply
}

async fn loses_nothing(setup: Setup, faults: &[RedisFault], host: impl FnMut() -> Host) {
    let mut site = Site::start(setup, "", host).await;
    for fault in faults {
        println!("{fault:?}");
        site.store.prepare(*fault, 0);
        let [first, second, _] = &site.servers[..] else { unreachable!() };
        let reported =
            join_all((0..LOCKS).map(|n| Reported::by(format!("{fault:?}-{n}"), first, second)))
                .await;
        let hosts = site.server_hosts();
        site.store.suffer(*fault, 0, &hosts).await;
        site.settle().await;
        join_all(reported.iter().map(|reported| reported.is_known_to(&site.servers[2]))).await;
    }
    for server in &site.servers {
        assert_eq!(server.metric("leasehold_recovery_conflicts_total").await, 0.0);
    }
    assert!(site.servers[0].metric("leasehold_put_back_total{kind=\"lease\"}").await > 0.0);
}

const LOSSES: [RedisFault; 5] =
    [Wipe, RestartEmpty, RestoreSnapshot, LagThenKillPrimary, PlannedFailover];

#[tokio::test]
async fn single() {
    loses_nothing(Setup::Single, &LOSSES[..3], Host::local).await;
}

#[tokio::test]
async fn sentinel() {
    loses_nothing(Setup::Sentinel, &LOSSES, Host::local).await;
}

#[tokio::test]
async fn cluster() {
    loses_nothing(Setup::Cluster, &[&LOSSES[..], &[Reshard]].concat(), Host::local).await;
}

mod long {
    use super::*;

    #[tokio::test]
    #[ignore = "run by scripts/faults"]
    async fn partitions() {
        for setup in [Setup::Sentinel, Setup::Cluster] {
            let mut network = Network::create();
            loses_nothing(setup, &[Wipe, CutPrimaryFromPeers, SplitBrain], || network.add_host())
                .await;
        }
    }
}
