//! Whether a Redis can be trusted with locks. Nothing here needs `CONFIG`.

use redis::{InfoDict, RedisResult, aio::MultiplexedConnection};

use super::{dial::explain, url::Address};
use crate::store::{Result, StoreError, backend::Process};

const DENIED: &str = concat!("#!lua flags=no-writes\n", include_str!("denied.lua"));

/// What a primary must offer.
pub struct Demands {
    pub cluster: bool,
    pub allow_eviction: bool,
    /// `WAIT` is needed.
    pub confirms: bool,
    pub sample_key: String,
    pub channel: String,
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub process: Process,
    /// Why this primary must make no new grants. Leases can still be renewed and released.
    pub unfit: Option<String>,
    /// The cause is a denied command.
    pub denies: bool,
    pub is_full: bool,
    pub hazards: Vec<String>,
}

impl Demands {
    /// The outer error is the connection's; the inner one means that nothing can run here.
    pub async fn inspect(
        &self,
        connection: &mut MultiplexedConnection,
        address: &Address,
    ) -> RedisResult<Result<Facts>> {
        let info: InfoDict = redis::cmd("INFO").query_async(connection).await?;
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();
        if let Err(error) = self.check_kind(address, field) {
            return Ok(Err(error));
        }

        let denied = match self.denied(connection).await {
            Err(error) if error.code() == Some("ERR") => {
                let why = error.detail().unwrap_or_default();
                return Ok(Err(StoreError::Unfit(format!(
                    "Redis at {address} cannot run Leasehold's scripts: {why}"
                ))));
            }
            denied => denied?,
        };
        let policy = field("maxmemory_policy");
        let unfit = if !denied.is_empty() {
            Some(format!(
                "the ACL of Redis at {address} denies {} on this server's keys or channel: allow \
                 them with ACL SETUSER (see docs/redis.md)",
                denied.join(", ")
            ))
        } else if !matches!(&*policy, "noeviction" | "") && !self.allow_eviction {
            Some(format!(
                "Redis at {address} can evict locks, because its maxmemory-policy is `{policy}`: \
                 set `maxmemory-policy noeviction`, or accept the risk with --allow-eviction"
            ))
        } else {
            None
        };
        let bytes = |name| info.get::<u64>(name).unwrap_or(0);
        let counted = bytes("used_memory").saturating_sub(bytes("mem_not_counted_for_evict"));
        let is_full = policy == "noeviction" && (1..counted).contains(&bytes("maxmemory"));
        let (hazards, denies) = (self.hazards(address, field), !denied.is_empty());
        Ok(Ok(Facts { process: process(field), unfit, denies, is_full, hazards }))
    }

    /// A Cluster's node would refuse a key of another node, and some proxies a script with none.
    async fn denied(&self, connection: &mut MultiplexedConnection) -> RedisResult<Vec<String>> {
        let mut ask = async |keys: &[&String]| {
            let mut check = redis::cmd("EVAL");
            check.arg(DENIED).arg(keys.len()).arg(keys);
            check
                .arg(&self.sample_key)
                .arg(&self.channel)
                .arg(self.confirms)
                .query_async(connection)
                .await
        };
        match ask(&[]).await {
            Err(error) if error.code() == Some("ERR") => ask(&[&self.sample_key]).await,
            denied => denied,
        }
    }

    pub async fn try_waiting(
        &self,
        connection: &mut MultiplexedConnection,
        address: &Address,
    ) -> Result<()> {
        if !self.confirms {
            return Ok(());
        }
        redis::cmd("WAIT").arg(0).arg(1).exec_async(connection).await.map_err(|error| {
            match error.code() {
                Some("ERR") => StoreError::Unfit(format!(
                    "Redis at {address} refuses WAIT, so --min-replicas cannot be used with it"
                )),
                _ => explain(address, &error),
            }
        })
    }

    /// A proxy in front of Redis leaves these out of `INFO`, or makes them up.
    fn hazards(&self, address: &Address, field: impl Fn(&str) -> String) -> Vec<String> {
        let is_blank = |name| field(name).bytes().all(|digit| digit == b'0');
        let hides_failover =
            ["run_id", "master_replid", "role"].into_iter().any(is_blank) && !self.confirms;
        let failover = format!(
            "Redis at {address} does not show which process answers, so a failover could go \
             unnoticed and a lock be granted twice. Give --min-replicas 1 if it supports WAIT, or \
             use a Redis with no proxy in front"
        );
        let hides_eviction = field("maxmemory_policy").is_empty() && !self.allow_eviction;
        let eviction = format!(
            "Redis at {address} does not show whether it can evict locks. Turn eviction off in its \
             settings, and then give --allow-eviction to end this warning"
        );
        hides_failover
            .then_some(failover)
            .into_iter()
            .chain(hides_eviction.then_some(eviction))
            .collect()
    }

    fn check_kind(&self, address: &Address, field: impl Fn(&str) -> String) -> Result<()> {
        let version = field("redis_version");
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        // Valkey has its own name for the field.
        let mode = field("redis_mode") + &field("server_mode");
        let wrong = if !(field("dragonfly_version") + &field("df_version")).is_empty() {
            "is Dragonfly, which runs scripts in Lua 5.4 and under rules of its own. Leasehold's need those of Redis 7 or Valkey".into()
        } else if major.is_some_and(|major| major < 7) {
            format!("is version {version}: upgrade to Redis 7.0 or later, or Valkey")
        } else if mode.starts_with("sentinel") {
            "is a Sentinel: use redis+sentinel:// in --redis-url".into()
        } else if mode.starts_with("cluster") && !self.cluster {
            "is part of a Cluster: use redis+cluster:// in --redis-url".into()
        } else if !matches!(&*field("role"), "master" | "") {
            return Err(StoreError::Failed(format!(
                "Redis at {address} is a replica, not the primary"
            )));
        } else {
            return Ok(());
        };
        Err(StoreError::Unfit(format!("Redis at {address} {wrong}")))
    }
}

pub async fn process_id(connection: &mut MultiplexedConnection) -> RedisResult<[u8; 8]> {
    let info: InfoDict = redis::cmd("INFO").arg("server").query_async(connection).await?;
    Ok(process(|name| info.get(name).unwrap_or_default()).id)
}

/// `master_replid` also changes when the first replica attaches, but only a promotion leaves the
/// old one in `master_replid2`.
fn process(field: impl Fn(&str) -> String) -> Process {
    let digest = |text: String| {
        let digest = sha1_smol::Sha1::from(text).digest().bytes();
        std::array::from_fn(|i| digest[i])
    };
    let promoted = field("master_replid2").bytes().any(|digit| digit != b'0');
    Process {
        id: digest(field("run_id")),
        promotion: if promoted { digest(field("master_replid")) } else { [0; 8] },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redis_older_than_7_is_refused() {
        let demands = Demands {
            cluster: false,
            allow_eviction: true,
            confirms: false,
            sample_key: String::new(),
            channel: String::new(),
        };
        let check = |version: &str| {
            demands.check_kind(&Address { host: "redis".into(), port: 6379 }, |field| match field {
                "redis_version" => version.into(),
                "role" => "master".into(),
                _ => String::new(),
            })
        };
        assert!(
            matches!(check("6.2.14"), Err(StoreError::Unfit(why)) if why.contains("Redis 7.0"))
        );
        assert!(check("7.0.15").is_ok() && check("10.0.0").is_ok());
    }
}
