use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use clap::{Args, ValueEnum, builder::BoolishValueParser, value_parser};
use tokio::runtime::{Builder, Runtime};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{
    environment,
    exit::{self, Exit, Result},
    values::{self, duration, duration_from},
};
use crate::{
    lock::MIN_TTL_MS,
    server::{self, Access, Keyring, ServerOptions, Tls},
    service::ServiceOptions,
    store::{KeyPrefix, Layout, RecoveryOptions, RedisOptions, StoreOptions},
};

/// Connections beyond `--max-waiters`, so that renewals and releases always find room.
const SPARE_CONNECTIONS: u32 = 10_000;

/// Larger batches leave the server and Redis waiting for each other in turn.
const REQUESTS_PER_BATCH: usize = 8;

const HELP: &str = "\
Examples:
  leasehold serve
  leasehold serve --redis-url redis://127.0.0.1:6379
  leasehold serve --listen 0.0.0.0:7420 --keys-file keys.toml --min-replicas 1 \\
      --redis-url redis+sentinel://s1:26379,s2:26379,s3:26379/mymaster";

/// Run the server
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Serve {
    /// The address and port. Off loopback, a store and a kind of access must be chosen
    #[arg(long, env = "LEASEHOLD_LISTEN", default_value = "127.0.0.1:7420", value_name = "ADDRESS", value_parser = address)]
    listen: SocketAddr,

    /// redis://[user:password@]host:port[/db], redis+sentinel://host:port,host:port/primary-name
    /// or redis+cluster://host:port,host:port. Write rediss for TLS
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Store"
    )]
    redis_url: Option<String>,
    /// PEM certificates to trust for Redis, in place of the system's
    #[arg(
        long,
        env = "LEASEHOLD_REDIS_CA",
        value_name = "FILE",
        requires = "redis_url",
        help_heading = "Store"
    )]
    redis_ca: Option<PathBuf>,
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

    /// One key that may do everything. Prefer the variable, which does not show in `ps`
    #[arg(
        long,
        env = "LEASEHOLD_ADMIN_KEY",
        hide_env_values = true,
        value_name = "KEY",
        help_heading = "Access"
    )]
    admin_key: Option<String>,
    /// A TOML file of scoped keys, from `leasehold keygen`. SIGHUP reads it again
    #[arg(long, env = "LEASEHOLD_KEYS_FILE", value_name = "FILE", help_heading = "Access")]
    keys_file: Option<PathBuf>,
    /// Let anyone who can connect do everything. The default on loopback
    #[arg(long, env = "LEASEHOLD_NO_AUTH", value_parser = BoolishValueParser::new(), help_heading = "Access")]
    no_auth: bool,
    /// Without keys: DNS names that clients may use, besides IP addresses and names with no dot
    #[arg(long, env = "LEASEHOLD_ALLOW_HOST", value_name = "NAME", value_delimiter = ',', value_parser = host, help_heading = "Access")]
    allow_host: Vec<String>,
    /// A PEM certificate chain, to serve HTTPS. SIGHUP reads it again
    #[arg(
        long,
        env = "LEASEHOLD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key",
        help_heading = "Access"
    )]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(
        long,
        env = "LEASEHOLD_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert",
        help_heading = "Access"
    )]
    tls_key: Option<PathBuf>,

    /// The longest lease and minimum hold
    #[arg(long, env = "LEASEHOLD_MAX_TTL", default_value = "24h", value_name = "D",
          value_parser = duration_from(Duration::from_millis(MIN_TTL_MS)), help_heading = "Limits")]
    max_ttl: Duration,
    /// Leases and done marks that this server remembers, to put them back if Redis loses them
    #[arg(
        long,
        env = "LEASEHOLD_MAX_REMEMBERED",
        default_value_t = 2_000_000,
        value_name = "N",
        help_heading = "Limits"
    )]
    max_remembered: usize,
    /// Waiters and watchers on this server
    #[arg(long, env = "LEASEHOLD_MAX_WAITERS", default_value_t = 50_000, value_name = "N",
          value_parser = value_parser!(u32).range(..=10_000_000), help_heading = "Limits")]
    max_waiters: u32,
    /// Open connections. Default: 10,000 more than --max-waiters
    #[arg(long, env = "LEASEHOLD_MAX_CONNECTIONS", value_name = "N", help_heading = "Limits")]
    max_connections: Option<u32>,

    /// Threads that serve requests. Default: one for every four cores, since one Redis keeps
    /// only one or two busy
    #[arg(long, env = "LEASEHOLD_THREADS", value_name = "N", value_parser = value_parser!(u8).range(1..))]
    threads: Option<u8>,
    /// After SIGTERM, how long to go on serving while /readyz says 503
    #[arg(long, env = "LEASEHOLD_STOP_DELAY", default_value = "0s", value_name = "D", value_parser = duration)]
    stop_delay: Duration,
    /// How log lines are written to standard error
    #[arg(
        long,
        env = "LEASEHOLD_LOG_FORMAT",
        default_value = "text",
        ignore_case = true,
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    /// error, warn, info, or debug for a line on every request
    #[arg(long, env = "LEASEHOLD_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let found =
        text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write it like 127.0.0.1:7420, 0.0.0.0:7420 or [::1]:7420")
}

fn host(text: &str) -> std::result::Result<String, &'static str> {
    let name = url::Host::parse(text.trim()).ok().filter(|_| !text.contains('*'));
    name.map(|name| name.to_string()).ok_or("write a whole DNS name with no scheme or port")
}

fn is_empty(variable: &str) -> Exit {
    let flag = variable.trim_start_matches("LEASEHOLD_").replace('_', "-").to_lowercase();
    Exit::usage(format!(
        "--{flag} is empty, perhaps from an unset variable: give {variable} a value"
    ))
}

impl Serve {
    pub fn execute(self) -> Result {
        self.start_log();
        let options = self.options()?;
        if options.service.redis.is_none() {
            tracing::warn!(
                "using the embedded store: it is not shared with other servers, and a restart forgets \
                 every lease and done mark, so a lock can then be granted twice. For more, use --redis-url"
            );
        }
        let runtime = self.runtime()?;
        let served = runtime.block_on(server::serve(options));
        runtime.shutdown_background();
        served.map_err(|error| {
            tracing::error!("{error}");
            Exit::silent(exit::FAILED)
        })
    }

    /// With one thread, the simpler scheduler lets more requests share each write to Redis.
    fn runtime(&self) -> io::Result<Runtime> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.map_or(cores / 4, usize::from).max(1);
        let mut builder =
            if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        builder
            .worker_threads(threads)
            .max_io_events_per_tick(REQUESTS_PER_BATCH)
            .enable_all()
            .build()
    }

    fn options(&self) -> Result<ServerOptions> {
        let max_connections = self.max_connections.unwrap_or(self.max_waiters + SPARE_CONNECTIONS);
        if max_connections <= self.max_waiters {
            return Err(Exit::usage(
                "--max-connections must be above --max-waiters, to leave room for renewals",
            ));
        }
        let tls =
            self.tls_cert.clone().zip(self.tls_key.clone()).map(|(cert, key)| Tls::load(cert, key));
        Ok(ServerOptions {
            listen: self.listen,
            service: ServiceOptions {
                redis: self.redis()?,
                store: StoreOptions {
                    layout: Layout::new(&self.key_prefix),
                    recovery: self.recovery()?,
                    min_replicas: self.min_replicas.into(),
                },
                max_waiters: self.max_waiters as usize,
            },
            access: self.access()?,
            tls: tls.transpose().map_err(Exit::usage)?,
            max_ttl_ms: values::millis(self.max_ttl),
            max_connections: max_connections as usize,
            stop_delay: self.stop_delay,
        })
    }

    fn recovery(&self) -> Result<RecoveryOptions> {
        if self.recovery_grace.is_zero() && !self.min_pause.is_zero() {
            return Err(Exit::usage(
                "--min-pause needs a --recovery-grace above 0, which turns every pause off",
            ));
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        // The embedded store loses nothing while its server runs.
        let on_redis = self.redis_url.is_some();
        Ok(RecoveryOptions {
            grace: if on_redis { self.recovery_grace } else { Duration::ZERO },
            min_pause: self.min_pause,
            max_remembered: on_redis.then_some(self.max_remembered),
            server: rand::random_range(1..1 << 48),
            host: format!("{}:{}", host.display(), self.listen.port()),
        })
    }

    fn redis(&self) -> Result<Option<RedisOptions>> {
        let mistake = match &self.redis_url {
            Some(_) if self.memory => "give --redis-url or --memory, not both",
            Some(url) => {
                return Ok(Some(RedisOptions {
                    url: url.parse().map_err(|rule| Exit::usage(format!("--redis-url {rule}")))?,
                    ca: self
                        .redis_ca
                        .as_deref()
                        .map(|path| values::read_file("--redis-ca", path))
                        .transpose()?,
                    allow_eviction: self.allow_eviction,
                }));
            }
            None if !self.memory
                && let Some(name) = environment::first_empty(&environment::STORE) =>
            {
                return Err(is_empty(name));
            }
            None if self.min_replicas > 0 => "--min-replicas needs --redis-url",
            None if self.memory || self.listen.ip().is_loopback() => return Ok(None),
            None => {
                "off loopback, a store must be chosen: give --redis-url, or --memory for one server whose leases end with it"
            }
        };
        Err(Exit::usage(mistake))
    }

    fn access(&self) -> Result<Access> {
        match (&self.admin_key, &self.keys_file, self.no_auth) {
            (Some(key), None, false) => {
                Ok(Access::Keys(Keyring::of_admin(values::secret("--admin-key", key)?)))
            }
            (None, Some(file), false) => {
                Keyring::load(file.clone()).map(Access::Keys).map_err(Exit::usage)
            }
            (None, None, false)
                if let Some(name) = environment::first_empty(&environment::ACCESS) =>
            {
                Err(is_empty(name))
            }
            (None, None, asked) if asked || self.listen.ip().is_loopback() => {
                Ok(Access::open(self.allow_host.clone()))
            }
            (None, None, _) => Err(Exit::usage(
                "off loopback, access must be chosen: give --admin-key, --keys-file, or --no-auth to let in anyone who can connect",
            )),
            _ => Err(Exit::usage("give only one of --admin-key, --keys-file and --no-auth")),
        }
    }

    /// Libraries stay at `warn`, because their detail may quote requests.
    fn start_log(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        let levels = Targets::new()
            .with_target("leasehold", self.log_level)
            .with_default(self.log_level.min(Level::WARN));
        tracing_subscriber::registry().with(lines).with(levels).init();
    }
}
