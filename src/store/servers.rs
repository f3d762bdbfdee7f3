//! How this server is, and which others there are.

use futures_util::future::{select_ok, try_join_all};
use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::{
    Result, Store, StoreError,
    error::Outage,
    protocol::{
        self as op, Keys, MAX_IN_SYNC,
        timing::{CONFIRM_WITHIN, PATIENCE},
    },
};
use crate::domain::{About, Pause};

/// What `/readyz` tells of a store that answers.
pub struct Health {
    pub kind: &'static str,
    pub pause: Pause,
    /// What stops grants, or some of them.
    pub warnings: Vec<String>,
    /// How many of those are about a primary.
    pub unfit: usize,
}

/// A server on the list.
pub struct Member {
    pub id: String,
    pub host: String,
    pub version: String,
    pub seen_at: Timestamp,
    pub in_sync: bool,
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
                why @ (StoreError::Recovering(_)
                | StoreError::Outage(
                    Outage::Copying | Outage::Unseen | Outage::Migrating | Outage::Disk { .. },
                )),
            ) = self.recovery.introduced(bucket, until).await
            {
                return Err(why);
            }
        }
        Ok(())
    }

    /// The name of this server's machine, and its port.
    pub fn host(&self) -> &str {
        self.recovery.host()
    }

    /// Succeeds if the store answers a renewal. One primary is enough: the locks of the others keep
    /// working. It gives the recovery's pause.
    pub async fn renews(&self) -> Result<Pause> {
        self.recovery.check_disk()?;
        let primary = |bucket| (self.backend().primary(bucket).ok(), bucket);
        let mut buckets: Vec<_> = self.layout().buckets().map(primary).collect();
        buckets.sort_unstable();
        buckets.dedup_by_key(|(node, _)| *node);
        select_ok(buckets.into_iter().map(|(_, bucket)| Box::pin(self.probe(bucket)))).await?;
        Ok(self.recovery.pause())
    }

    /// Succeeds if `renews` does.
    pub async fn health(&self) -> Result<Health> {
        let (backend, recovery) = (self.backend(), &self.recovery);
        recovery.measure();
        let pause = self.renews().await?;
        let mut warnings = backend.warnings();
        let unfit = warnings.len();
        let full = recovery.check_room_for_lasting().await.or(recovery.no_room_for_short());
        warnings.extend(full.map(|why| why.to_string()));
        match pause.left.is_zero() {
            true => warnings.extend(self.count_in_sync().await),
            false => warnings.push(StoreError::Recovering(pause.clone()).to_string()),
        }
        let is_on_disk = self.recovery.is_embedded() && recovery.copy.is_some();
        let kind = if is_on_disk { "embedded" } else { backend.kind() };
        Ok(Health { kind, pause, warnings, unfit })
    }

    async fn probe(&self, bucket: usize) -> Result<()> {
        let backend = self.backend();
        backend.connection(backend.next_primary(bucket).await?).await?.may_renew()?;
        self.run(bucket, Keys::Bucket, &op::Probe {}, true).await?.confirmed
    }

    /// Sets the gauges, and warns if fewer servers are in sync than could be.
    async fn count_in_sync(&self) -> Option<String> {
        self.recovery.copy.as_ref().filter(|_| self.backend().primary(0).is_ok())?;
        let servers = timeout(CONFIRM_WITHIN, self.servers()).await.ok()?.ok()?;
        let (count, most) =
            (servers.iter().filter(|it| it.in_sync).count(), servers.len().min(MAX_IN_SYNC));
        self.metrics.in_sync.set(count as i64);
        self.metrics.could_be_in_sync.set(most as i64);
        let out = servers.iter().filter(|server| !server.in_sync);
        let out: Vec<_> =
            out.map(|it| format!("{} on {}", it.id, it.host.escape_debug())).collect();
        (count < most).then(|| {
            format!(
                "only {count} of {most} servers are in sync, so what lasts has fewer copies: check {}",
                out.join(", ")
            )
        })
    }

    /// The servers that a recovery would await.
    pub async fn servers(&self) -> Result<Vec<Member>> {
        let mut listed = self.on_bucket(0, op::Servers {}).await?;
        let all = listed.clone();
        // A process that has died is not shown beside the one that has taken its place.
        listed.retain(|(_, about, seen_ms, is_silent, in_sync)| {
            let is_replaced = all.iter().any(|other| other.1 == *about && other.2 > *seen_ms);
            !is_replaced || about.is_empty() || *in_sync && !is_silent
        });
        let member = |(process, about, seen_ms, _, in_sync): &(String, String, u64, bool, bool)| {
            let About { id, version, host } = About::read(process, Some(about));
            let is_a_clone = listed.iter().filter(|other| other.1.starts_with(&id)).count() > 1;
            let seen_at = Timestamp::from_millisecond(*seen_ms as i64).unwrap_or_default();
            Member {
                id: if is_a_clone { process.clone() } else { id },
                host,
                version,
                seen_at,
                in_sync: *in_sync,
            }
        };
        let mut members: Vec<_> = listed.iter().map(member).collect();
        members.sort_by(|a, b| (&a.host, &a.id).cmp(&(&b.host, &b.id)));
        Ok(members)
    }

    #[cfg(test)]
    pub fn pause(&self) -> Pause {
        self.recovery.pause()
    }

    /// Fails if this server cannot tell, as when Redis is down.
    pub async fn recovery(&self) -> Result<Pause> {
        self.recovery.settle().await;
        self.health().await.map(|health| health.pause)
    }

    /// Gives up on the servers that the recovery awaits, if there is one.
    pub async fn force_recovery(&self) -> Result<()> {
        let force = self.layout().buckets().map(|bucket| self.on_bucket(bucket, op::Force {}));
        try_join_all(force).await.map(drop)
    }

    /// A state folder's file with all that has been reported. None if this server keeps nothing.
    pub async fn backup(&self) -> Result<Option<std::fs::File>> {
        let Some(copy) = &self.recovery.copy else { return Ok(None) };
        self.recovery.settle().await;
        try_join_all(self.layout().buckets().map(|bucket| self.recovery.has_all(bucket))).await?;
        copy.backup().await.map(Some)
    }
}
