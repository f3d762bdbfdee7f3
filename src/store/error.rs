//! Why the store could not do something. The text is for whoever runs the server.

use std::path::PathBuf;

use crate::domain::Pause;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The operation may have taken effect.
    #[error(transparent)]
    Outage(#[from] Outage),
    /// If this is found at start-up, the server exits.
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    /// The operation raised an error, as it does on a key that something else has written.
    #[error("the store's script failed: {0}")]
    Script(String),
    #[error("{}. {}", .0.cause(), .0)]
    Recovering(Pause),
    /// The operation did not run.
    #[error("this server has more work than its store can do in time")]
    Overloaded,
}

impl StoreError {
    /// The cause, and the next step where the cause does not give one.
    pub fn with_next_step(&self) -> String {
        match self {
            Self::Outage(Outage::Silent(_) | Outage::Failed { .. } | Outage::NoMajority(_)) => {
                format!("{self}. Check that Redis is running, and that this server can reach it")
            }
            _ => self.to_string(),
        }
    }
}

/// A failure that may pass by itself. Where a variant has only a `String`, that is a Redis node's
/// address.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Outage {
    #[error("it answered later than for the other locks in this request")]
    Straggled,
    #[error("Redis at {0} did not answer in time")]
    Silent(String),
    #[error("Redis at {address} failed: {why}")]
    Failed { address: String, why: String },
    #[error("Redis at {0} is out of memory, so it grants nothing: raise `maxmemory` or free some")]
    OutOfMemory(String),
    #[error("Redis at {0} takes no more connections: raise `maxclients`, or close some")]
    TooManyClients(String),
    #[error("Redis at {0} is a replica, not the primary")]
    IsReplica(String),
    #[error("the lock's slot is moving from Redis at {0}")]
    SlotMoving(String),
    #[error(
        "the certificate of Redis at {0} is from an unknown CA: give that CA's with --redis-ca"
    )]
    UnknownCa(String),
    #[error("no majority of {0} has named a primary lately")]
    NoMajority(&'static str),
    #[error("the Redis primary has just changed")]
    PrimaryChanged,
    #[error("Redis has just lost data")]
    JustLost,
    #[error("Redis is slow, keeps losing data, or has a clock that keeps stepping")]
    Unsettled,
    #[error(
        "{confirmed} of the {wanted} replicas that --min-replicas asks for confirmed the write in time"
    )]
    Unconfirmed { confirmed: usize, wanted: usize },
    #[error(
        "no replica has confirmed the call, and on this Redis nothing else can show that the node is still the primary"
    )]
    Unwitnessed,
    #[error("this server is new, and waits for the others to learn of it")]
    Unseen,
    #[error("this server is still copying the store")]
    Copying,
    #[error("the store is being migrated from an earlier release's format")]
    Migrating,
    #[error("the servers in sync did not confirm the change in time")]
    NotInSync,
    #[error(
        "the disk of this server's state folder {folder:?} has failed ({why}), so the other servers treat it as dead. Repair the disk, or start the server with another --state-dir"
    )]
    Disk { folder: PathBuf, why: String },
    #[error("this server is stopping")]
    Stopping,
    #[error("Redis does not keep a hash tag's keys together")]
    SplitHashTag,
    #[error("the store sent a reply that this server cannot read")]
    Unreadable,
    #[error("the embedded store failed: {0}")]
    Embedded(String),
}

/// A failure that needs a change of settings. Where a variant has only a `String`, that is a Redis
/// node's address.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unfit {
    #[error(
        "Redis at {0} refused the login: check the user and password in --redis-url or --redis-password-file"
    )]
    Login(String),
    #[error("the ACL of Redis at {address} must allow more (see docs/redis.md): {detail}")]
    Acl { address: String, detail: String },
    #[error("the ACL of Redis at {address} denies {} on this server's keys or channel: allow them with ACL SETUSER (see docs/redis.md)", .commands.join(", "))]
    Denies { address: String, commands: Vec<String> },
    #[error("Redis at {0} has no such database: change the number in --redis-url")]
    NoDatabase(String),
    #[error(
        "Redis at {address} can evict locks, because its maxmemory-policy is `{policy}`: set `maxmemory-policy` to `noeviction` or a `volatile-*` one, or give --allow-eviction, and each eviction will start a recovery"
    )]
    Evicts { address: String, policy: String },
    #[error(
        "Redis at {0} shows neither whether it can evict locks nor when it has. Turn eviction off in its settings, and then give --allow-eviction"
    )]
    HidesEviction(String),
    #[error(
        "Redis at {0} does not show which process answers, and no replica confirms its writes by WAIT, so a failover could go unnoticed and a lock be granted twice. Use a Redis that offers one of the two, or accept that risk with --allow-hidden-failover"
    )]
    HidesFailover(String),
    #[error("Redis at {0} refuses WAIT, so --min-replicas cannot be used with it")]
    RefusesWait(String),
    #[error(
        "Redis at {0} refuses SCAN, which is needed once, to migrate what an earlier release stored. Nothing has changed. Add `+scan` to its ACL, and start this server again"
    )]
    RefusesScan(String),
    #[error("Redis at {address} cannot run Leasehold's scripts: {why}")]
    NoScripts { address: String, why: String },
    #[error("Redis at {address} is version {version}: upgrade to Redis 7.0 or later, or Valkey")]
    TooOld { address: String, version: String },
    #[error(
        "Redis at {0} is Dragonfly, which runs scripts in Lua 5.4 and under rules of its own. Leasehold's need those of Redis 7 or Valkey"
    )]
    IsDragonfly(String),
    #[error("Redis at {0} is a Sentinel: use redis+sentinel:// in --redis-url")]
    IsSentinel(String),
    #[error("Redis at {0} is part of a Cluster: use redis+cluster:// in --redis-url")]
    IsClusterNode(String),
    #[error("Redis at {0} is not of the kind that the scheme of --redis-url names")]
    WrongScheme(String),
    #[error("no Sentinel knows the primary's name in --redis-url: see SENTINEL MASTERS")]
    UnknownPrimary,
    #[error(
        "the Sentinels do not let this server count them, so a minority could pass for a majority. Allow it SENTINEL SENTINELS and SENTINEL MYID, or list all of them, and at least three, in --redis-url"
    )]
    UncountedSentinels,
    #[error("TLS with Redis at {address} failed: {why}. {cure}")]
    Tls { address: String, why: String, cure: String },
    /// What is wrong with a flag for TLS, or with its file.
    #[error("{0}")]
    TlsFlags(String),
    #[error(
        "Redis holds stored format {0}, which is newer than this server: upgrade Leasehold, or use another --key-prefix"
    )]
    NewerFormat(u8),
    #[error(
        "the state folder {0:?} belongs to another store than the one in this Redis. Check --redis-url and --key-prefix. To join this store all the same, move the folder away or give another --state-dir"
    )]
    OtherStore(PathBuf),
    #[error("this store has {0} servers, which is the limit: stop some, or use another Redis")]
    Crowded(usize),
}

/// Why nothing more can be remembered.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoRoom {
    #[error(
        "this server remembers {0} leases, done marks and runs, which is its --max-remembered: raise that, or wait for some to end"
    )]
    Count(usize),
    #[error("the disk of the state folder is full: free some space")]
    Disk,
    #[error("the state folder cannot be written ({0}): repair its disk")]
    Failed(String),
}
