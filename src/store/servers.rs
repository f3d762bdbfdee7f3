//! How this server is, and which others there are.

use futures_util::future::select_ok;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Result, Store, StoreError,
    error::{Outage, Pause},
    protocol::{self as op, Keys, timing::PATIENCE},
};

/// What `/readyz` tells of a store that answers.
pub struct Health {
    pub kind: &'static str,
    pub pause: Pause,
    /// What stops grants, or some of them.
    pub warnings: Vec<String>,
}

/// A server on the list.
pub struct Member {
    pub id: String,
    pub host: String,
    pub version: String,
    pub seen_at: Timestamp,
}

impl Store {
    /// None until this server has first served.
    pub fn id(&self) -> Option<String> {
        self.recovery.store_id().map(|id| format!("{id:012x}"))
    }

    pub async fn has_served(&self) {
        self.recovery.has_served().await;
    }

    pub fn has_company(&self) -> bool {
        self.recovery.has_company()
    }

    /// Succeeds once a new server may report and has its copy, but for shards that are down.
    pub async fn introduced(&self) -> Result<()> {
        let until = Instant::now() + PATIENCE;
        for bucket in self.layout().buckets() {
            if let Err(
                why @ (StoreError::Paused(_)
                | StoreError::Outage(Outage::Copying | Outage::Unseen | Outage::Migrating)),
            ) = self.recovery.introduced(bucket, until).await
            {
                return Err(why);
            }
        }
        Ok(())
    }

    /// Succeeds if a renewal could. One primary is enough: the locks of the others keep working.
    pub async fn health(&self) -> Result<Health> {
        let (backend, recovery) = (self.backend(), &self.recovery);
        recovery.measure();
        let mut buckets: Vec<_> =
            self.layout().buckets().map(|bucket| (backend.primary(bucket).ok(), bucket)).collect();
        buckets.sort_unstable();
        buckets.dedup_by_key(|(node, _)| *node);
        select_ok(buckets.into_iter().map(|(_, bucket)| Box::pin(self.probe(bucket)))).await?;
        let mut warnings = backend.warnings();
        let full = recovery.check_room_for_lasting().await.or(recovery.no_room_for_short());
        warnings.extend(full.map(|why| why.to_string()));
        Ok(Health { kind: backend.kind(), pause: recovery.pause(), warnings })
    }

    async fn probe(&self, bucket: usize) -> Result<()> {
        let backend = self.backend();
        backend.connection(backend.next_primary(bucket).await?).await?.may_renew()?;
        self.run(bucket, Keys::Bucket, &op::Probe {}, true).await?.confirmed
    }

    /// The servers that a recovery would await.
    pub async fn servers(&self) -> Result<Vec<Member>> {
        let member = |(id, about, seen_ms): (String, String, u64)| {
            let (version, host) = about.split_once(' ').unwrap_or(("unknown", "unknown"));
            let seen_at = Timestamp::from_millisecond(seen_ms as i64).unwrap_or_default();
            Member { id, host: host.into(), version: version.into(), seen_at }
        };
        Ok(self.on_bucket(0, op::Servers {}).await?.into_iter().map(member).collect())
    }
}
