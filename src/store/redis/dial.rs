//! Opens connections, and words what goes wrong with them.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, RedisResult, TlsCertificates, aio::MultiplexedConnection,
    io::tcp::TcpSettings,
};

use super::url::Address;
use crate::store::StoreError;

/// The longest that connecting, or one call, may take.
pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Dialer {
    pub login: RedisConnectionInfo,
    pub tls: bool,
    /// PEM. Without it, the system's roots.
    pub ca: Option<Vec<u8>>,
    /// How long a reply may take.
    pub patience: Duration,
}

impl Dialer {
    pub fn client(&self, Address { host, port }: &Address) -> RedisResult<Client> {
        let (host, port) = (host.clone(), *port);
        let address = match self.tls {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        let info = address
            .into_connection_info()?
            .set_redis_settings(self.login.clone())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        match self.ca.clone() {
            None => Client::open(info),
            root_cert => {
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
            }
        }
    }

    pub async fn connect(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(self.patience))
            .set_pipeline_buffer_size(1024);
        self.client(address)?.get_multiplexed_async_connection_with_config(&config).await
    }
}

pub fn explain(address: &Address, error: &RedisError) -> StoreError {
    let refused_login = error.kind() == ErrorKind::AuthenticationFailed;
    match error.code() {
        code if refused_login || matches!(code, Some("NOAUTH" | "WRONGPASS")) => {
            StoreError::Unfit(format!(
                "Redis at {address} refused the login: check the user and password in --redis-url"
            ))
        }
        Some("NOPERM") => StoreError::Unfit(format!(
            "the ACL of Redis at {address} must allow more (see docs/redis.md): {}",
            error.detail().unwrap_or_default()
        )),
        Some("OOM") => StoreError::Failed(format!(
            "Redis at {address} is out of memory: raise `maxmemory` or free some"
        )),
        Some("MOVED" | "ASK" | "TRYAGAIN") => {
            StoreError::Failed(format!("the lock's slot is moving from Redis at {address}"))
        }
        _ if error.to_string().contains("DB index is out of range") => StoreError::Unfit(format!(
            "Redis at {address} has no such database: change the number in --redis-url"
        )),
        _ if error.is_timeout() => silent(address),
        _ => StoreError::Failed(format!("Redis at {address} failed: {error}")),
    }
}

pub fn silent(address: &Address) -> StoreError {
    StoreError::Failed(format!("Redis at {address} did not answer in time"))
}
