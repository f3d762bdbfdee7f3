//! The flags that choose a store.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, builder::BoolishValueParser};

use super::{folder::Folders, is_empty};
use crate::{
    cli::{
        environment,
        exit::{Exit, Result},
        values::{self, duration},
    },
    store::{
        Layout, RecoveryOptions, StoreOptions,
        backend::redis::{RedisOptions, RedisUrl, TlsFiles},
        protocol::KeyPrefix,
    },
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
    /// A file that holds the URL, in place of --redis-url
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
    /// The PEM private key of --redis-cert
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_KEY",
        value_name = "FILE",
        requires = "redis_cert",
        help_heading = "Store"
    )]
    redis_key: Option<PathBuf>,
    /// Keep the locks in memory only, with no Redis and no state folder. They end with this server,
    /// so it suits tests
    #[arg(long, env = "LEASEHOLD_MEMORY", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    memory: bool,
    /// The folder in which this server keeps its copy of long leases, done marks and runs. Default:
    /// a folder under $XDG_STATE_HOME/leasehold or ~/.local/state/leasehold
    #[arg(long, env = "LEASEHOLD_STATE_DIR", value_name = "DIR", help_heading = "Store")]
    state_dir: Option<PathBuf>,
    /// Say that this store is new, so that grants on an empty Redis begin after 2 s and not after
    /// --recovery-grace. It is ignored once the state folder has been used. A new store on loopback
    /// does not need it
    #[arg(long, env = "LEASEHOLD_FIRST_START", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    first_start: bool,
    /// The start of every key in Redis. Servers with different prefixes share nothing
    #[arg(
        long,
        env = "LEASEHOLD_KEY_PREFIX",
        default_value = "leasehold",
        value_name = "PREFIX",
        help_heading = "Store"
    )]
    key_prefix: KeyPrefix,
    /// Leases up to this long are not written to disk. So if Redis loses data while a server is
    /// silent, new grants wait this long for that server's leases to run out. With 0 they do not
    /// wait, which can grant a lock twice
    #[arg(long, env = "LEASEHOLD_RECOVERY_GRACE", default_value = "30s", value_name = "D", value_parser = duration, help_heading = "Store")]
    recovery_grace: Duration,
    /// After Redis loses data, make new grants wait at least this long, even if every server is
    /// present
    #[arg(long, env = "LEASEHOLD_MIN_PAUSE", default_value = "0s", value_name = "D", value_parser = duration, help_heading = "Store")]
    min_pause: Duration,
    /// Give up on missing servers after a recovery has waited this long, and lose what only they
    /// knew. Use it where state folders do not outlive their servers. Default: never
    #[arg(long, env = "LEASEHOLD_FORCE_RECOVERY_AFTER", value_name = "D", value_parser = duration, help_heading = "Store")]
    force_recovery_after: Option<Duration>,
    /// How many Redis replicas must confirm a grant, a renewal or a done mark before the client is
    /// told of it
    #[arg(
        long,
        env = "LEASEHOLD_MIN_REPLICAS",
        default_value_t = 0,
        value_name = "N",
        help_heading = "Store"
    )]
    min_replicas: u8,
    /// Start even on a Redis with an allkeys-* policy. Each eviction then counts as lost data, and
    /// starts a recovery
    #[arg(long, env = "LEASEHOLD_ALLOW_EVICTION", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    allow_eviction: bool,
    /// Accept a Redis whose failovers this server cannot notice. A failover can then grant a lock
    /// twice
    #[arg(long, env = "LEASEHOLD_ALLOW_HIDDEN_FAILOVER", value_parser = BoolishValueParser::new(), help_heading = "Store")]
    allow_hidden_failover: bool,

    /// How many leases, done marks, jobs and runs this server may remember. A request that would
    /// add more gets 429
    #[arg(
        long,
        env = "LEASEHOLD_MAX_REMEMBERED",
        default_value_t = 3_000_000,
        value_name = "N",
        help_heading = "Limits"
    )]
    max_remembered: usize,
}

impl StoreFlags {
    /// With what to do when the store has first been used.
    pub fn options(
        &self,
        listen: SocketAddr,
        redis: Option<&RedisOptions>,
    ) -> Result<(StoreOptions, Box<dyn FnOnce() + Send>)> {
        if self.recovery_grace.is_zero() && !self.min_pause.is_zero() {
            return Err(Exit::usage("--min-pause needs a --recovery-grace above 0"));
        }
        let (url, host) =
            (redis.map(|redis| &redis.url), nix::unistd::gethostname().unwrap_or_default());
        let folders = Folders::new(url, &self.key_prefix);
        let is_local = listen.ip().is_loopback() && url.is_some_and(RedisUrl::is_local);
        let mut recovery = RecoveryOptions {
            grace: if self.memory { Duration::ZERO } else { self.recovery_grace },
            min_pause: if redis.is_some() { self.min_pause } else { Duration::ZERO },
            force_after: self.force_recovery_after,
            max_remembered: self.max_remembered,
            server: rand::random_range(1..1 << 48),
            host: format!("{}:{}", host.display(), listen.port()),
            alone: redis.is_none(),
            first_start: self.first_start || is_local && folders.is_store_new(),
            folder: PathBuf::new(),
            monotonic: Default::default(),
        };
        let copy = if self.memory {
            tracing::warn!(
                "--memory keeps nothing: a restart forgets every lease and done mark, so a lock can \
                 then be granted twice"
            );
            None
        } else {
            recovery.folder =
                self.state_dir.clone().map_or_else(|| folders.default_for(listen), Ok)?;
            Some(folders.open(&recovery, &host.to_string_lossy())?)
        };
        let (layout, min_replicas) = (Layout::new(&self.key_prefix), self.min_replicas.into());
        let on_first_use = move || {
            if is_local {
                folders.note_store_is_used()
            }
        };
        Ok((
            StoreOptions { layout, recovery, min_replicas, notifies: false, copy },
            Box::new(on_first_use),
        ))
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
            allow_hidden_failover: self.allow_hidden_failover,
        })
    }

    pub fn redis(&self, listen: SocketAddr) -> Result<Option<RedisOptions>> {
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
