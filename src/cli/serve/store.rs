//! The flags that choose a store.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, builder::BoolishValueParser};

use super::is_empty;
use crate::{
    cli::{
        environment,
        exit::{Exit, Result},
        values::{self, duration},
    },
    store::{KeyPrefix, Layout, RecoveryOptions, RedisOptions, RedisUrl, StoreOptions, TlsFiles},
};

#[derive(Args)]
#[command(group(ArgGroup::new("redis").args(["redis_url", "redis_url_file"])))]
pub struct StoreFlags {
    /// redis://[user:password@]host:port[/db], redis+sentinel://host:port,host:port/primary-name
    /// or redis+cluster://host:port,host:port, with rediss for TLS; or unix:///path/redis.sock
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Store"
    )]
    redis_url: Option<String>,
    /// A file that holds that URL
    #[arg(long, env = "LEASEHOLD_REDIS_URL_FILE", value_name = "FILE", help_heading = "Store")]
    redis_url_file: Option<PathBuf>,
    /// A file that holds Redis's password. It is read again for each new connection
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_PASSWORD_FILE",
        value_name = "FILE",
        requires = "redis",
        help_heading = "Store"
    )]
    redis_password_file: Option<PathBuf>,
    /// PEM certificates to trust for Redis, in place of the system's
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_CA",
        value_name = "FILE",
        requires = "redis",
        help_heading = "Store"
    )]
    redis_ca: Option<PathBuf>,
    /// A PEM client certificate for Redis and its Sentinels
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_CERT",
        value_name = "FILE",
        requires = "redis",
        requires = "redis_key",
        help_heading = "Store"
    )]
    redis_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_KEY",
        value_name = "FILE",
        requires = "redis_cert",
        help_heading = "Store"
    )]
    redis_key: Option<PathBuf>,
    /// Use the embedded store: one server, whose leases end with it. The default on loopback
    #[arg(long, env = "LEASEHOLD_MEMORY", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    memory: bool,
    /// The start of every key in Redis. Servers with different prefixes share nothing
    #[arg(
        long,
        env = "LEASEHOLD_KEY_PREFIX",
        default_value = "leasehold",
        value_name = "PREFIX",
        help_heading = "Store"
    )]
    key_prefix: KeyPrefix,
    /// After Redis may have lost writes, how long new grants pause for a server that stays
    /// silent. It protects that server's leases up to this long; 0 turns every pause off
    #[arg(long, env = "LEASEHOLD_RECOVERY_GRACE", default_value = "30s", value_name = "D", value_parser = duration, help_heading = "Store")]
    recovery_grace: Duration,
    /// The shortest pause after a loss, even when every server is present
    #[arg(long, env = "LEASEHOLD_MIN_PAUSE", default_value = "0s", value_name = "D", value_parser = duration, help_heading = "Store")]
    min_pause: Duration,
    /// Replicas that must confirm a grant, renewal or done mark before it is reported
    #[arg(
        long,
        env = "LEASEHOLD_MIN_REPLICAS",
        default_value_t = 0,
        value_name = "N",
        help_heading = "Store"
    )]
    min_replicas: u8,
    /// Accept a Redis that can evict keys, and so can grant a lock twice
    #[arg(long, env = "LEASEHOLD_ALLOW_EVICTION", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    allow_eviction: bool,

    /// Leases and done marks that this server remembers, to put them back if Redis loses them
    #[arg(
        long,
        env = "LEASEHOLD_MAX_REMEMBERED",
        default_value_t = 2_000_000,
        value_name = "N",
        help_heading = "Limits"
    )]
    max_remembered: usize,
}

impl StoreFlags {
    pub fn options(&self, listen: SocketAddr) -> Result<(Option<RedisOptions>, StoreOptions)> {
        let redis = self.redis(listen)?;
        let (layout, min_replicas) = (Layout::new(&self.key_prefix), self.min_replicas.into());
        let recovery = self.recovery(listen, redis.is_some())?;
        Ok((redis, StoreOptions { layout, recovery, min_replicas }))
    }

    fn recovery(&self, listen: SocketAddr, on_redis: bool) -> Result<RecoveryOptions> {
        if self.recovery_grace.is_zero() && !self.min_pause.is_zero() {
            return Err(Exit::usage(
                "--min-pause needs a --recovery-grace above 0, which turns every pause off",
            ));
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        // The embedded store loses nothing while its server runs.
        Ok(RecoveryOptions {
            grace: if on_redis { self.recovery_grace } else { Duration::ZERO },
            min_pause: self.min_pause,
            max_remembered: on_redis.then_some(self.max_remembered),
            server: rand::random_range(1..1 << 48),
            host: format!("{}:{}", host.display(), listen.port()),
        })
    }

    fn connecting(&self, url: &str) -> Result<RedisOptions> {
        let url: RedisUrl =
            url.parse().map_err(|rule| Exit::usage(format!("--redis-url {rule}")))?;
        if let Some(file) = &self.redis_password_file {
            if url.has_password() {
                return Err(Exit::usage(
                    "give the password in --redis-url or in --redis-password-file, not both",
                ));
            } else if values::read_file("--redis-password-file", file)?.trim_ascii().is_empty() {
                return Err(Exit::usage(format!("--redis-password-file {file:?} is empty")));
            }
        }
        let ca = self
            .redis_ca
            .as_deref()
            .map(|path| values::read_file("--redis-ca", path))
            .transpose()?;
        let tls = TlsFiles { ca, identity: self.redis_cert.clone().zip(self.redis_key.clone()) };
        Ok(RedisOptions {
            url,
            password_file: self.redis_password_file.clone(),
            tls,
            allow_eviction: self.allow_eviction,
        })
    }

    fn redis(&self, listen: SocketAddr) -> Result<Option<RedisOptions>> {
        let filed =
            self.redis_url_file.as_deref().map(|file| values::text_file("--redis-url-file", file));
        let mistake = match filed.transpose()?.or(self.redis_url.clone()) {
            Some(_) if self.memory => "give --redis-url or --memory, not both",
            Some(url) => return self.connecting(&url).map(Some),
            None if !self.memory
                && let Some(name) = environment::first_empty(&environment::STORE) =>
            {
                return Err(is_empty(name));
            }
            None if self.min_replicas > 0 => "--min-replicas needs --redis-url",
            None if self.memory || listen.ip().is_loopback() => return Ok(None),
            None => {
                "off loopback, a store must be chosen: give --redis-url, or --memory for one server whose leases end with it"
            }
        };
        Err(Exit::usage(mistake))
    }
}
