//! `--redis-url`. No error here repeats any part of the URL, which holds a password.

use std::{fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use redis::RedisConnectionInfo;
use url::{Host, Url};

use crate::domain::Invalid;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    /// If there is no port, this is the path of a Unix socket.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            _ if self.port == 0 => f.write_str(&self.host),
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[derive(Clone)]
pub enum Topology {
    Single,
    /// `login` is for Sentinels that ask for one, if it is not the nodes'.
    Sentinel {
        primary_name: String,
        login: Option<RedisConnectionInfo>,
    },
    Cluster,
}

#[derive(Clone)]
pub struct RedisUrl {
    pub(super) topology: Topology,
    pub(super) addresses: Vec<Address>,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: bool,
}

const SCHEMES: Invalid = Invalid(
    "must start with redis://, redis+sentinel://, redis+cluster:// or unix://, or rediss for TLS",
);
const HOSTS: Invalid = Invalid(
    "needs host:port after the scheme; in a password, percent-encode `/`, `?`, `#` and `%`",
);

impl FromStr for RedisUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase();
        if matches!(&*scheme, "unix" | "redis+unix") {
            return Self::of_socket(rest);
        }
        let (base, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        if !matches!(base, "redis" | "rediss") || !matches!(kind, "" | "sentinel" | "cluster") {
            return Err(SCHEMES);
        }

        // URL parsers take one host, so the list is cut out and each host is parsed alone.
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (user, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url = Url::parse(&format!("redis://{user}@host{tail}")).map_err(|_| HOSTS)?;
        if url.path().contains('@') || url.fragment().is_some() {
            return Err(HOSTS);
        }
        let default_port = if kind == "sentinel" { 26379 } else { 6379 };
        let addresses = hosts.split(',').map(|host| address(host.trim(), default_port));
        let mut addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        addresses.sort();
        addresses.dedup();

        let login = login(url.username(), url.password().unwrap_or(""));
        let path: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        let (topology, database) = match (kind, &path[..]) {
            ("sentinel", [name, database @ ..]) => {
                let login = sentinel_login(&url)?;
                (Topology::Sentinel { primary_name: decode(name), login }, database)
            }
            ("sentinel", []) => {
                return Err(Invalid(
                    "needs the primary's name after the Sentinels, as in /mymaster",
                ));
            }
            _ if url.query().is_some() => {
                return Err(Invalid("takes no `?` options; in a password, percent-encode `?`"));
            }
            ("cluster", [] | ["0"]) => (Topology::Cluster, &[][..]),
            ("cluster", _) => return Err(Invalid("takes no database number on Cluster")),
            _ if addresses.len() > 1 => {
                return Err(Invalid(
                    "takes several hosts only with redis+sentinel:// or redis+cluster://",
                ));
            }
            (_, database) => (Topology::Single, database),
        };
        let database = match database {
            [] => Some(0),
            [number] => number.parse::<u32>().ok(),
            _ => None,
        };
        let database = database.ok_or(Invalid("must end with a database number or nothing"))?;
        Ok(Self {
            topology,
            addresses,
            login: login.set_db(database.into()),
            tls: base == "rediss",
        })
    }
}

impl RedisUrl {
    fn of_socket(rest: &str) -> Result<Self, Invalid> {
        let form = || {
            Invalid("must be unix://[user:password@]/path/redis.sock[?db=N], with three slashes")
        };
        let (user, path) = rest.split_at(rest.find('/').ok_or_else(form)?);
        let url = Url::parse(&format!("redis://{user}host{path}")).ok();
        let url = url.filter(|url| url.host_str() == Some("host")).ok_or_else(form)?;
        let database =
            url.query().map_or(Some(0), |query| query.strip_prefix("db=")?.parse::<u32>().ok());
        let login = login(url.username(), url.password().unwrap_or(""))
            .set_db(database.ok_or_else(form)?.into());
        let addresses = vec![Address { host: decode(url.path()), port: 0 }];
        Ok(Self { topology: Topology::Single, addresses, login, tls: false })
    }

    /// Whether every node that it names is on this host.
    pub fn is_local(&self) -> bool {
        let is_loopback =
            |host: &str| host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        self.addresses
            .iter()
            .all(|at| at.port == 0 || at.host == "localhost" || is_loopback(&at.host))
    }

    /// Describes where the URL leads, and leaves out its login.
    pub fn place(&self) -> String {
        // All the names of this machine count as one.
        let name = |at: &Address| {
            if self.is_local() && at.port > 0 { at.port.to_string() } else { at.to_string() }
        };
        let addresses: Vec<_> = self.addresses.iter().map(name).collect();
        let primary = match &self.topology {
            Topology::Sentinel { primary_name, .. } => primary_name,
            Topology::Single | Topology::Cluster => "",
        };
        format!("{}/{primary}/{}", addresses.join(","), self.login.db())
    }

    pub fn has_password(&self) -> bool {
        self.login.password().is_some()
    }
}

fn address(text: &str, default_port: u16) -> Result<Address, Invalid> {
    let url = Url::parse(&format!("redis://{text}")).map_err(|_| HOSTS)?;
    let host = match url.host().ok_or(HOSTS)? {
        Host::Ipv6(address) => address.to_string(),
        other => other.to_string(),
    };
    Ok(Address {
        host,
        port: Some(url.port().unwrap_or(default_port)).filter(|port| *port > 0).ok_or(HOSTS)?,
    })
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn login(user: &str, password: &str) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if !user.is_empty() {
        login = login.set_username(decode(user));
    }
    if !password.is_empty() {
        login = login.set_password(decode(password));
    }
    login
}

fn sentinel_login(url: &Url) -> Result<Option<RedisConnectionInfo>, Invalid> {
    let Some(query) = url.query() else { return Ok(None) };
    let (mut user, mut password) = ("", "");
    for option in query.split('&') {
        match option.split_once('=') {
            Some(("sentinel_username", value)) => user = value,
            Some(("sentinel_password", value)) => password = value,
            _ => {
                return Err(Invalid(
                    "takes only the options sentinel_username and sentinel_password",
                ));
            }
        }
    }
    Ok(Some(login(user, password)))
}
