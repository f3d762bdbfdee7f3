//! Opens connections, and words what goes wrong with them.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use redis::{
    AsyncConnectionConfig, ErrorKind, RedisConnectionInfo, RedisError, RedisResult,
    aio::{MultiplexedConnection, PubSub},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    tls::{self, Tls},
    url::Address,
};
use crate::store::StoreError;

/// The longest that connecting, or one call, may take.
pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Dialer {
    pub login: RedisConnectionInfo,
    /// Read again for each new connection, so that a rotated password needs no restart.
    pub password_file: Option<PathBuf>,
    pub tls: Option<Arc<Tls>>,
    /// How long a reply may take.
    pub patience: Duration,
}

/// A connection, which closes when this is dropped.
pub struct Dialled {
    pub commands: MultiplexedConnection,
    _driver: AbortOnDropHandle<()>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

impl Dialer {
    pub fn with_login(&self, login: RedisConnectionInfo) -> Self {
        Self { login, password_file: None, ..self.clone() }
    }

    fn login(&self) -> io::Result<RedisConnectionInfo> {
        let Some(file) = &self.password_file else { return Ok(self.login.clone()) };
        let unreadable =
            |error| io::Error::other(format!("cannot read --redis-password-file: {error}"));
        let text = std::fs::read_to_string(file).map_err(unreadable)?;
        let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        Ok(self.login.clone().set_password(password))
    }

    async fn open(&self, Address { host, port }: &Address) -> io::Result<Box<dyn Stream>> {
        if *port == 0 {
            return Ok(Box::new(UnixStream::connect(host).await?));
        }
        let stream = TcpStream::connect((host.as_str(), *port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(host, stream).await?),
            None => Box::new(stream),
        })
    }

    pub async fn connect(&self, address: &Address) -> RedisResult<Dialled> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(self.patience))
            .set_pipeline_buffer_size(1024);
        let login = self.login()?;
        let dial = async {
            MultiplexedConnection::new_with_config(&login, self.open(address).await?, config).await
        };
        let (commands, driver) = timeout(TIMEOUT, dial).await.map_err(io::Error::from)??;
        Ok(Dialled { commands, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
    }

    pub async fn subscriber(&self, address: &Address) -> RedisResult<PubSub> {
        PubSub::new(&self.login()?, self.open(address).await?).await
    }
}

pub fn explain(address: &Address, error: &RedisError) -> StoreError {
    let refused_login = error.kind() == ErrorKind::AuthenticationFailed;
    match error.code() {
        code if refused_login || matches!(code, Some("NOAUTH" | "WRONGPASS")) => {
            StoreError::Unfit(format!(
                "Redis at {address} refused the login: check the user and password in --redis-url or --redis-password-file"
            ))
        }
        Some("NOPERM") => StoreError::Unfit(format!(
            "the ACL of Redis at {address} must allow more (see docs/redis.md): {}",
            error.detail().unwrap_or_default()
        )),
        Some("OOM") => full(address),
        Some("MOVED" | "ASK" | "TRYAGAIN") => {
            StoreError::Failed(format!("the lock's slot is moving from Redis at {address}"))
        }
        _ if error.to_string().contains("DB index is out of range") => StoreError::Unfit(format!(
            "Redis at {address} has no such database: change the number in --redis-url"
        )),
        _ if let Some(cure) = tls::cure(&error.to_string(), address) => {
            StoreError::Unfit(format!("TLS with Redis at {address} failed: {error}. {cure}"))
        }
        _ if error.to_string().contains("UnknownIssuer") => StoreError::Failed(format!(
            "the certificate of Redis at {address} is from an unknown CA: give that CA's with --redis-ca"
        )),
        _ if error.is_timeout() => silent(address),
        _ => StoreError::Failed(format!("Redis at {address} failed: {error}")),
    }
}

pub fn silent(address: &Address) -> StoreError {
    StoreError::Failed(format!("Redis at {address} did not answer in time"))
}

pub fn full(address: &Address) -> StoreError {
    StoreError::Failed(format!(
        "Redis at {address} is out of memory, so it grants nothing: raise `maxmemory` or free some"
    ))
}
