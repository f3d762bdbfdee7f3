//! A back end runs a script, delivers wake-ups and reports its health. It knows no rules.

use std::{sync::Arc, time::Duration};

use ::redis::Value;

use super::{Result, call::Call, embedded::Embedded, recovery::History, redis};

pub enum Backend {
    Redis(Arc<redis::Redis>),
    Embedded(Embedded),
}

/// A way to one bucket's primary. Every call in a session reaches the same Redis process.
pub enum Session<'a> {
    Redis(redis::Session<'a>),
    Embedded(&'a Embedded),
}

impl Backend {
    pub async fn session(&self, bucket: usize) -> Result<Session<'_>> {
        match self {
            Self::Redis(redis) => redis.session(bucket).await.map(Session::Redis),
            Self::Embedded(embedded) => Ok(Session::Embedded(embedded)),
        }
    }

    /// Succeeds if some primary answers, with what is known to be wrong.
    pub async fn check(&self) -> Result<Vec<String>> {
        match self {
            Self::Redis(redis) => redis.check().await,
            Self::Embedded(_) => Ok(Vec::new()),
        }
    }

    /// How long a primary that has been replaced may still be used by some server.
    pub fn overlap(&self) -> Duration {
        match self {
            Self::Redis(redis) => redis.overlap(),
            Self::Embedded(_) => Duration::ZERO,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Redis(redis) => redis.kind(),
            Self::Embedded(_) => "memory",
        }
    }
}

impl Session<'_> {
    pub fn history(&self) -> History {
        match self {
            Self::Redis(session) => session.history(),
            Self::Embedded(_) => History::default(),
        }
    }

    /// Fails if this primary is unfit to make new grants.
    pub fn may_grant(&self) -> Result<()> {
        match self {
            Self::Redis(session) => session.may_grant(),
            Self::Embedded(_) => Ok(()),
        }
    }

    pub async fn run(&self, call: &Call) -> Result<Value> {
        match self {
            Self::Redis(session) => session.run(call).await,
            Self::Embedded(embedded) => embedded.run(call),
        }
    }

    /// Runs a call that writes, and waits until `replicas` have that write.
    pub async fn run_confirmed(&self, call: &Call, replicas: usize) -> Result<Value> {
        match self {
            Self::Redis(session) => session.run_confirmed(call, replicas).await,
            Self::Embedded(embedded) => embedded.run(call),
        }
    }
}
