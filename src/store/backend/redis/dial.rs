//! Opens connections, and names what goes wrong with them.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use redis::{
    AsyncConnectionConfig, Cmd, RedisConnectionInfo, RedisError,
    aio::{MultiplexedConnection, PubSub},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixStream},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    tls::{self, Tls},
    url::Address,
};
use crate::store::{
    error::{Outage, Result, StoreError, Unfit},
    protocol::timing::CALL_TIMEOUT,
};

#[derive(Clone)]
pub struct Dialer {
    pub login: RedisConnectionInfo,
    /// The file is read again for each new connection, so that a rotated password needs no restart.
    pub password_file: Option<PathBuf>,
    pub tls: Option<Arc<Tls>>,
    /// How long a reply may take.
    pub patience: Duration,
    /// A Sentinel has no databases, and one with no password refuses a login.
    pub is_for_sentinels: bool,
}

/// A connection, which closes when this is dropped.
pub struct Dialled {
    pub commands: MultiplexedConnection,
    pub driver: AbortOnDropHandle<()>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// The crate's own login hides why it failed, so the first commands go straight over the stream.
/// Returns Redis's error, if it gives one.
async fn exchange(stream: &mut Box<dyn Stream>, command: &Cmd) -> io::Result<Option<RedisError>> {
    let (sent, mut line) = (stream.write_all(&command.get_packed_command()).await, Vec::new());
    // A Redis that refuses a connection says why before it closes.
    if BufReader::new(stream).read_until(b'\n', &mut line).await? == 0 {
        return sent.and(Err(io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(redis::parse_redis_value(&line).and_then(redis::Value::extract_error).err())
}

impl Dialer {
    fn auth(&self) -> io::Result<Option<Cmd>> {
        let unreadable =
            |error| io::Error::other(format!("cannot read --redis-password-file: {error}"));
        let filed = self.password_file.as_ref().map(std::fs::read_to_string).transpose();
        let filed = filed.map_err(unreadable)?;
        let filed = filed.as_ref().map(|text| text.trim_start_matches('\u{feff}'));
        let password = filed.map(|text| text.trim_end_matches(['\r', '\n']));
        let password = password.or(self.login.password());
        Ok(password
            .map(|password| redis::cmd("AUTH").arg(self.login.username()).arg(password).take()))
    }

    async fn log_in(&self, stream: &mut Box<dyn Stream>) -> io::Result<Option<RedisError>> {
        let auth = self.auth()?;
        if auth.is_none() || self.is_for_sentinels {
            match exchange(stream, &redis::cmd("PING")).await? {
                Some(error)
                    if matches!(error.code(), Some("NOAUTH" | "NOPERM")) && auth.is_some() => {}
                None if self.is_for_sentinels => return Ok(None),
                None => {}
                refused => return Ok(refused),
            }
        }
        let database = Some(self.login.db()).filter(|db| *db != 0 && !self.is_for_sentinels);
        for command in
            auth.into_iter().chain(database.map(|db| redis::cmd("SELECT").arg(db).take()))
        {
            if let Some(error) = exchange(stream, &command).await? {
                return Ok(Some(error));
            }
        }
        Ok(None)
    }

    async fn open(&self, address: &Address) -> Result<Box<dyn Stream>> {
        let Address { host, port } = address;
        let open = async {
            let mut stream: Box<dyn Stream> = if *port == 0 {
                Box::new(UnixStream::connect(host).await?)
            } else {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                match &self.tls {
                    Some(tls) => Box::new(tls.connect(host, stream).await?),
                    None => Box::new(stream),
                }
            };
            io::Result::Ok((self.log_in(&mut stream).await?, stream))
        };
        match timeout(CALL_TIMEOUT, open).await.map_err(|_| silent(address))? {
            Ok((None, stream)) => Ok(stream),
            Ok((Some(refusal), _)) => Err(explain_refusal(address, &refusal)),
            Err(error) => {
                Err(tls::explain(address, &error).unwrap_or_else(|| failed(address, error)))
            }
        }
    }

    pub async fn connect(&self, address: &Address) -> Result<Dialled> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(self.patience))
            .set_pipeline_buffer_size(1024);
        let (login, stream) = (logged_in(), self.open(address).await?);
        let opened = MultiplexedConnection::new_with_config(&login, stream, config).await;
        let (commands, driver) = opened.map_err(|error| explain(address, &error))?;
        Ok(Dialled { commands, driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
    }

    pub async fn subscriber(&self, address: &Address) -> Result<PubSub> {
        let stream = self.open(address).await?;
        PubSub::new(&logged_in(), stream).await.map_err(|error| explain(address, &error))
    }
}

/// Returns settings under which the `redis` crate sends no commands of its own.
fn logged_in() -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_skip_set_lib_name()
}

/// Redis gives these refusals no error codes, so they are recognised by their text.
fn explain_refusal(address: &Address, error: &RedisError) -> StoreError {
    let (at, detail) = (address.to_string(), error.detail().unwrap_or_default());
    match error.code() {
        Some("ERR") if detail.starts_with("max number of clients") => {
            Outage::TooManyClients(at).into()
        }
        Some("ERR") if detail.starts_with("DB index") => Unfit::NoDatabase(at).into(),
        Some("ERR") if detail.starts_with("AUTH") => Unfit::Login(at).into(),
        _ => explain(address, error),
    }
}

pub fn explain(address: &Address, error: &RedisError) -> StoreError {
    let at = address.to_string();
    match error.code() {
        Some("NOAUTH" | "WRONGPASS") => Unfit::Login(at).into(),
        Some("NOPERM") => {
            Unfit::Acl { address: at, detail: error.detail().unwrap_or_default().into() }.into()
        }
        Some("OOM") => Outage::OutOfMemory(at).into(),
        Some("MOVED" | "ASK" | "TRYAGAIN") => Outage::SlotMoving(at).into(),
        _ if error.is_timeout() => silent(address),
        _ => failed(address, error),
    }
}

fn failed(address: &Address, why: impl ToString) -> StoreError {
    Outage::Failed { address: address.to_string(), why: why.to_string() }.into()
}

pub fn silent(address: &Address) -> StoreError {
    Outage::Silent(address.to_string()).into()
}
