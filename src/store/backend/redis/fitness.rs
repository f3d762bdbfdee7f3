//! Whether a Redis can be trusted with locks. Nothing here needs `CONFIG`.

use std::sync::atomic::AtomicUsize;

use redis::{InfoDict, RedisResult, aio::MultiplexedConnection};

use super::{dial::explain, url::Address};
use crate::store::{
    error::{Outage, Result, Unfit},
    protocol::timing::{CONFIRM_WITHIN, ms},
};

const PROBE: &str = concat!("#!lua flags=no-writes\n", include_str!("probe.lua"));

/// What a primary must offer.
#[derive(Default)]
pub struct Demands {
    pub cluster: bool,
    pub allow_eviction: bool,
    pub allow_hidden_failover: bool,
    /// `--min-replicas` is given.
    pub confirms: bool,
    /// How many replicas must confirm each call in a Cluster of one shard.
    pub witnesses: AtomicUsize,
    pub sample_key: String,
    pub channel: String,
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub process: [u8; 16],
    /// Why this primary must make no new grants. Leases can still be renewed and released.
    pub unfit: Option<Unfit>,
    pub is_full: bool,
    /// A script cannot see which process runs it, so a replica must confirm each call.
    pub needs_a_witness: bool,
}

/// The commands that are denied, and whether a script sees who runs it and what was evicted.
type Probed = (Vec<String>, bool, bool);

impl Demands {
    /// Fails if this Redis cannot run even a renewal.
    pub async fn inspect(
        &self,
        connection: &mut MultiplexedConnection,
        address: &Address,
    ) -> Result<Facts> {
        let at = || address.to_string();
        let info = info(connection, None).await.map_err(|error| explain(address, &error))?;
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();
        let number = |name| info.get::<u64>(name).unwrap_or(0);
        self.check_kind(address, field)?;

        let has_replicas = number("connected_slaves") > 0;
        let probed = self.probe(connection, self.confirms || has_replicas).await;
        let (commands, sees_history, sees_evictions) =
            probed.map_err(|error| match error.code() {
                Some("ERR") => Unfit::NoScripts {
                    address: at(),
                    why: error.detail().unwrap_or_default().into(),
                }
                .into(),
                _ => explain(address, &error),
            })?;
        let policy = field("maxmemory_policy");
        let counted = number("used_memory").saturating_sub(number("mem_not_counted_for_evict"));
        let is_full = policy == "noeviction" && (1..counted).contains(&number("maxmemory"));
        let unfit = match &*policy {
            _ if !commands.is_empty() => Some(Unfit::Denies { address: at(), commands }),
            _ if self.allow_eviction => None,
            // The volatile policies evict only keys with an expiry, and no key here has one.
            _ if policy == "noeviction" || policy.starts_with("volatile-") => None,
            "" => (!sees_evictions).then(|| Unfit::HidesEviction(at())),
            _ => Some(Unfit::Evicts { address: at(), policy }),
        };
        let needs_a_witness = !sees_history && !self.allow_hidden_failover;
        Ok(Facts { process: process_in(&info), unfit, is_full, needs_a_witness })
    }

    /// A Cluster's node would refuse a key of another node, and some proxies a script with none.
    async fn probe(
        &self,
        connection: &mut MultiplexedConnection,
        waits: bool,
    ) -> RedisResult<Probed> {
        let mut ask = async |keys: &[&String]| {
            let mut check = redis::cmd("EVAL");
            check.arg(PROBE).arg(keys.len()).arg(keys);
            check.arg(&self.sample_key).arg(&self.channel).arg(waits).query_async(connection).await
        };
        match ask(&[]).await {
            Err(error) if error.code() == Some("ERR") => ask(&[&self.sample_key]).await,
            probed => probed,
        }
    }

    pub async fn try_waiting(
        &self,
        connection: &mut MultiplexedConnection,
        address: &Address,
        facts: &Facts,
    ) -> Result<()> {
        if !self.confirms && !facts.needs_a_witness {
            return Ok(());
        }
        let (mut wait, wanted) = (redis::cmd("WAIT"), usize::from(facts.needs_a_witness));
        let unfit = match wait.arg(wanted).arg(ms(CONFIRM_WITHIN)).query_async(connection).await {
            Ok(count) if wanted <= count => return Ok(()),
            Err(error) if error.code() != Some("ERR") => return Err(explain(address, &error)),
            Err(_) if self.confirms => Unfit::RefusesWait,
            _ => Unfit::HidesFailover,
        };
        Err(unfit(address.to_string()).into())
    }

    fn check_kind(&self, address: &Address, field: impl Fn(&str) -> String) -> Result<()> {
        let (address, version) = (address.to_string(), field("redis_version"));
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        // Valkey has its own name for the field.
        let mode = field("redis_mode") + &field("server_mode");
        Err(if !(field("dragonfly_version") + &field("df_version")).is_empty() {
            Unfit::IsDragonfly(address).into()
        } else if major.is_some_and(|major| major < 7) {
            Unfit::TooOld { address, version }.into()
        } else if mode.starts_with("sentinel") {
            Unfit::IsSentinel(address).into()
        } else if mode.starts_with("cluster") && !self.cluster {
            Unfit::IsClusterNode(address).into()
        } else if !matches!(&*field("role"), "master" | "") {
            Outage::IsReplica(address).into()
        } else {
            return Ok(());
        })
    }
}

/// The result is empty on a hosted service that has no `INFO` command.
async fn info(
    connection: &mut MultiplexedConnection,
    section: Option<&str>,
) -> RedisResult<InfoDict> {
    match redis::cmd("INFO").arg(section).query_async(connection).await {
        Err(error) if error.code() == Some("ERR") => Ok(InfoDict::new("")),
        info => info,
    }
}

pub async fn process(connection: &mut MultiplexedConnection) -> RedisResult<[u8; 16]> {
    Ok(process_in(&info(connection, Some("server")).await?))
}

fn process_in(info: &InfoDict) -> [u8; 16] {
    let id: String = info.get("run_id").unwrap_or_default();
    std::array::from_fn(|at| id.as_bytes().get(at).copied().unwrap_or(b'0'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::error::StoreError;

    #[test]
    fn a_redis_older_than_7_is_refused() {
        let demands = Demands::default();
        let check = |version: &str| {
            demands.check_kind(&Address { host: "redis".into(), port: 6379 }, |field| match field {
                "redis_version" => version.into(),
                "role" => "master".into(),
                _ => String::new(),
            })
        };
        assert!(matches!(check("6.2.14"), Err(StoreError::Unfit(Unfit::TooOld { .. }))));
        assert!(check("7.0.15").is_ok() && check("10.0.0").is_ok());
    }
}
