//! A connection to a primary, and what that Redis said about itself.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use redis::{Cmd, RedisError, RedisResult, Value};
use tokio::time::Instant;

use super::{
    dial::{Dialer, Dialled, TIMEOUT, explain},
    fitness::{Demands, Facts},
    url::Address,
};
use crate::store::{
    Result, StoreError,
    backend::{Connection, Process, Refused, Replies},
    batch::{Call, MAX_IN_FLIGHT},
    script::Script,
    unreadable,
};

/// How long replicas have to confirm a write.
const CONFIRM_WITHIN: Duration = Duration::from_secs(1);

/// How long a reply may take. `WAIT` blocks the connection for the calls behind it.
pub fn patience(confirms: bool) -> Duration {
    TIMEOUT + CONFIRM_WITHIN * if confirms { MAX_IN_FLIGHT as u32 - 1 } else { 0 }
}

pub struct Link {
    connection: Dialled,
    facts: Mutex<Facts>,
    address: Address,
    broken: AtomicBool,
    /// For one node: until when its address is believed to lead here. A server that was frozen
    /// for longer dials again.
    trusted_until: Mutex<Option<Instant>>,
}

impl Link {
    pub async fn open(address: &Address, dialer: &Dialer, demands: &Demands) -> Result<Self> {
        let failed = |error: RedisError| explain(address, &error);
        let mut connection = dialer.connect(address).await.map_err(failed)?;
        let facts =
            Mutex::new(demands.inspect(&mut connection.commands, address).await.map_err(failed)??);
        demands.try_waiting(&mut connection.commands, address).await?;
        let (broken, trusted_until) = Default::default();
        Ok(Self { connection, facts, address: address.clone(), broken, trusted_until })
    }

    pub fn trust_until(&self, until: Instant) {
        *self.trusted_until.lock().unwrap() = Some(until);
    }

    pub fn retire(&self) {
        self.broken.store(true, Relaxed);
    }

    pub async fn ping(&self) -> Result<()> {
        self.checked(redis::cmd("PING").exec_async(&mut self.connection.commands.clone()).await)
    }

    pub async fn inspect(&self, demands: &Demands) -> Result<Facts> {
        let inspection =
            demands.inspect(&mut self.connection.commands.clone(), &self.address).await;
        let facts = self.checked(inspection).flatten().inspect_err(|_| self.retire())?;
        *self.facts.lock().unwrap() = facts.clone();
        Ok(facts)
    }

    fn checked<T>(&self, result: RedisResult<T>) -> Result<T> {
        result.map_err(|error| self.failed(&error))
    }

    /// Retires the link after any error that a new connection might cure, or that may mean a
    /// change of role.
    fn failed(&self, error: &RedisError) -> StoreError {
        if matches!(error.code(), None | Some("READONLY" | "MOVED" | "LOADING" | "NOAUTH")) {
            self.retire();
        }
        explain(&self.address, error)
    }

    fn results(&self, reply: Value) -> std::result::Result<Vec<Vec<u8>>, Refused> {
        let result = |value| match value {
            Value::BulkString(bytes) => Ok(bytes),
            _ => Err(Refused::Failed(unreadable())),
        };
        match reply {
            Value::Array(results) => results.into_iter().map(result).collect(),
            Value::ServerError(error) => Err(match error.code() {
                "NOSCRIPT" => Refused::UnknownScript,
                "CROSSSLOT" => Refused::CrossSlot,
                "OOM" => Refused::Full(self.failed(&error.into())),
                _ => Refused::Failed(self.failed(&error.into())),
            }),
            _ => Err(Refused::Failed(unreadable())),
        }
    }
}

fn command(Call { may_grant, with_source, keys, args }: &Call) -> Cmd {
    let script = Script::that(*may_grant);
    let (name, script) =
        if *with_source { ("EVAL", &script.source) } else { ("EVALSHA", &script.sha) };
    let mut command =
        Cmd::with_capacity(3 + keys.len() + args.len(), 64 + keys.size() + args.size());
    command.arg(name).arg(script).arg(keys.len());
    for word in keys.iter().chain(args.iter()) {
        command.arg(word);
    }
    command
}

impl Connection for Link {
    fn send(&self, calls: Vec<Call>, replicas: usize) -> BoxFuture<'_, Result<Replies>> {
        let mut pipeline = redis::Pipeline::with_capacity(calls.len() + 1);
        for call in &calls {
            pipeline.add_command(command(call));
        }
        if replicas > 0 {
            pipeline.cmd("WAIT").arg(replicas).arg(CONFIRM_WITHIN.as_millis() as u64);
        }
        Box::pin(async move {
            let mut connection = self.connection.commands.clone();
            let sent = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await;
            let mut replies = self.checked(sent)?;
            let replicas = match replies.pop_if(|_| replicas > 0) {
                Some(Value::Int(count)) => count as usize,
                _ => 0,
            };
            let calls = replies.into_iter().map(|reply| self.results(reply)).collect();
            Ok(Replies { calls, replicas })
        })
    }

    fn process(&self) -> Process {
        self.facts.lock().unwrap().process
    }

    fn may_grant(&self) -> Result<()> {
        self.facts.lock().unwrap().unfit.clone().map_or(Ok(()), |why| Err(StoreError::Unfit(why)))
    }

    fn may_renew(&self) -> Result<()> {
        let facts = self.facts.lock().unwrap();
        facts
            .unfit
            .clone()
            .filter(|_| facts.denies)
            .map_or(Ok(()), |why| Err(StoreError::Unfit(why)))
    }

    fn is_broken(&self) -> bool {
        let has_lapsed =
            self.trusted_until.lock().unwrap().is_some_and(|until| until < Instant::now());
        self.broken.load(Relaxed) || has_lapsed
    }
}
