mod folder;
mod notify;
mod store;

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use clap::{Args, ValueEnum, builder::BoolishValueParser, value_parser};
use tokio::runtime::{Builder, Runtime};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use self::{notify::NotifyFlags, store::StoreFlags};
use super::{
    environment,
    exit::{self, Exit, Result},
    values::{self, duration, duration_from},
};
use crate::{
    api::{self, Access, Keyring, ServerOptions, Tls},
    domain::MIN_TTL_MS,
    store::{
        StoreError, StoreOptions,
        backend::{
            Backend,
            embedded::Embedded,
            redis::{Redis, RedisOptions},
        },
    },
};

/// Connections beyond `--max-waiters`, so that renewals and releases always find room.
const SPARE_CONNECTIONS: u32 = 10_000;

/// Larger batches leave the server and Redis waiting for each other in turn.
const REQUESTS_PER_BATCH: usize = 16;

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
    /// The address and port to listen on. For any address but loopback, also give --redis-url or
    /// --memory, and one of the flags under Access
    #[arg(long, env = "LEASEHOLD_LISTEN", default_value = "127.0.0.1:7420", value_name = "ADDRESS", value_parser = address)]
    listen: SocketAddr,

    #[command(flatten)]
    store: StoreFlags,

    /// One key that may do everything. Prefer the variable, which does not show in `ps`
    #[arg(
        long,
        env = "LEASEHOLD_ADMIN_KEY",
        hide_env_values = true,
        value_name = "KEY",
        help_heading = "Access"
    )]
    admin_key: Option<String>,
    /// A file that holds that key
    #[arg(
        long,
        env = "LEASEHOLD_ADMIN_KEY_FILE",
        value_name = "FILE",
        conflicts_with = "admin_key",
        help_heading = "Access"
    )]
    admin_key_file: Option<PathBuf>,
    /// A TOML file of scoped keys, from `leasehold keygen`, and of identities. It is read again when it changes
    #[arg(long, env = "LEASEHOLD_KEYS_FILE", value_name = "FILE", help_heading = "Access")]
    keys_file: Option<PathBuf>,
    /// Let anyone who can connect do everything. The default on loopback
    #[arg(long, env = "LEASEHOLD_NO_AUTH", value_parser = BoolishValueParser::new(), help_heading = "Access")]
    no_auth: bool,
    /// On a server without API keys, the DNS names by which clients may reach it. IP addresses and
    /// names with no dot are always allowed
    #[arg(long, env = "LEASEHOLD_ALLOW_HOST", value_name = "NAME", value_delimiter = ',', value_parser = host, help_heading = "Access")]
    allow_host: Vec<String>,
    /// A PEM certificate chain, to serve HTTPS. It is read again when it changes
    #[arg(
        long,
        env = "LEASEHOLD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key",
        help_heading = "Access"
    )]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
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
    /// How many requests may be waiting or watching on this server
    #[arg(long, env = "LEASEHOLD_MAX_WAITERS", default_value_t = 50_000, value_name = "N",
          value_parser = value_parser!(u32).range(..=10_000_000), help_heading = "Limits")]
    max_waiters: u32,
    /// How many connections may be open. Default: 10,000 more than --max-waiters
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
    /// Log each grant, release and revoke, with its name, owner, key and fence
    #[arg(long, env = "LEASEHOLD_LOG_LEASES", value_parser = BoolishValueParser::new())]
    log_leases: bool,

    #[command(flatten)]
    notify: NotifyFlags,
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

/// Fails only if Redis is unfit: one that is down is tried again in the background.
async fn connect(
    redis: Option<RedisOptions>,
    ServerOptions { store, .. }: &ServerOptions,
) -> std::result::Result<Arc<dyn Backend>, StoreError> {
    Ok(match redis {
        Some(redis) => Arc::new(Redis::open(redis, &store.layout, store.min_replicas > 0).await?),
        None => Arc::new(Embedded::open()?),
    })
}

impl Serve {
    pub fn execute(self) -> Result {
        self.start_log();
        let (redis, options) = self.options()?;
        // Huge pages make a waiter's unused buffers resident, at 11 KB more each and no more speed.
        // The allocator's own switch would pass this on to the commands of `run`.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_thp_disable(true);
        let runtime = self.runtime()?;
        let served = runtime.block_on(async {
            let backend = connect(redis, &options).await?;
            api::serve(backend, options).await
        });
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

    fn options(&self) -> Result<(Option<RedisOptions>, ServerOptions)> {
        let max_connections = self.max_connections.unwrap_or(self.max_waiters + SPARE_CONNECTIONS);
        if max_connections <= self.max_waiters {
            return Err(Exit::usage(
                "--max-connections must be above --max-waiters, to leave room for renewals",
            ));
        }
        let tls =
            self.tls_cert.clone().zip(self.tls_key.clone()).map(|(cert, key)| Tls::load(cert, key));
        let redis = self.store.redis(self.listen)?;
        let (access, tls) = (self.access()?, tls.transpose().map_err(Exit::usage)?);
        let notifier = self.notify.notifier()?;
        // Last, so that a mistake in another flag leaves no folder behind.
        let (store, on_first_use) = self.store.options(self.listen, redis.as_ref())?;
        let options = ServerOptions {
            listen: self.listen,
            store: StoreOptions { notifies: notifier.is_some(), ..store },
            notifier,
            on_first_use,
            max_waiters: self.max_waiters as usize,
            log_leases: self.log_leases,
            access,
            tls,
            max_ttl_ms: values::millis(self.max_ttl),
            max_connections: max_connections as usize,
            stop_delay: self.stop_delay,
        };
        Ok((redis, options))
    }

    fn access(&self) -> Result<Access> {
        let filed = self
            .admin_key_file
            .as_deref()
            .map(|file| values::secret_file("--admin-key-file", file));
        match (&filed.transpose()?.or(self.admin_key.clone()), &self.keys_file, self.no_auth) {
            (Some(key), ..)
                if key.starts_with("${") && key.ends_with('}')
                    || key.starts_with("$(") && key.ends_with(')') =>
            {
                Err(Exit::usage(
                    "--admin-key is a reference to a variable, which nothing has expanded",
                ))
            }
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
