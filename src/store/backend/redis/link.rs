//! The ordered connection to a primary, and what that Redis said about itself.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use redis::{Cmd, RedisError, Value};

use super::{
    dial::{Dialer, Dialled, explain},
    fitness::{Demands, Facts},
    url::Address,
};
use crate::store::{
    backend::{Connection, MAX_IN_FLIGHT, Refused, Replies},
    error::{Outage, Result, StoreError, Unfit},
    protocol::{
        Call,
        script::Script,
        timing::{CALL_TIMEOUT, CONFIRM_WITHIN},
    },
};

/// How long a reply may take. `WAIT` blocks the connection for the calls behind it.
pub fn patience(confirms: bool) -> Duration {
    CALL_TIMEOUT + CONFIRM_WITHIN * if confirms { MAX_IN_FLIGHT as u32 - 1 } else { 0 }
}

pub struct Link {
    connection: Dialled,
    facts: Mutex<Facts>,
    address: Address,
    broken: AtomicBool,
    process: [u8; 16],
    spans_slots: bool,
    demands: Arc<Demands>,
}

impl Link {
    pub async fn open(address: &Address, dialer: &Dialer, demands: &Arc<Demands>) -> Result<Self> {
        let mut connection = dialer.connect(address).await?;
        let facts = demands.inspect(&mut connection.commands, address).await?;
        demands.try_waiting(&mut connection.commands, address, &facts).await?;
        // A hosted service that only speaks like a Cluster may hide `INFO`, or refuse this script.
        let spans_slots = demands.cluster && !facts.needs_a_witness && {
            let mut probe = redis::cmd("EVAL");
            probe.arg("#!lua flags=allow-oom,allow-cross-slot-keys\nreturn 1").arg(0);
            probe.exec_async(&mut connection.commands).await.is_ok()
        };
        Ok(Self {
            connection,
            spans_slots,
            process: facts.process,
            facts: Mutex::new(facts),
            address: address.clone(),
            broken: AtomicBool::new(false),
            demands: Arc::clone(demands),
        })
    }

    pub fn retire(&self) {
        self.broken.store(true, Relaxed);
    }

    pub fn go_by(&self, facts: Facts) {
        *self.facts.lock().unwrap() = facts;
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
            _ => Err(Refused::Failed(Outage::Unreadable.into())),
        };
        match reply {
            Value::Array(results) => results.into_iter().map(result).collect(),
            Value::ServerError(error) => Err(match error.code() {
                "NOSCRIPT" => Refused::UnknownScript,
                "CROSSSLOT" => Refused::CrossSlot,
                "OOM" => Refused::Full(self.failed(&error.into())),
                _ => Refused::Failed(self.failed(&error.into())),
            }),
            _ => Err(Refused::Failed(Outage::Unreadable.into())),
        }
    }
}

fn command(call @ Call { with_source, spans_slots, keys, args, .. }: &Call) -> Cmd {
    let script = Script::of(call);
    let (name, script) =
        if *with_source { ("EVAL", &script.source) } else { ("EVALSHA", &script.sha) };
    let mut command =
        Cmd::with_capacity(4 + keys.len() + args.len(), 64 + keys.size() + args.size());
    command.arg(name).arg(script).arg(if *spans_slots { 0 } else { keys.len() });
    for word in keys.iter().chain(args.iter()) {
        command.arg(word);
    }
    if *spans_slots {
        command.arg(keys.len());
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
            let mut replies = sent.map_err(|error| self.failed(&error))?;
            let replicas = match replies.pop_if(|_| replicas > 0) {
                Some(Value::Int(count)) => count as usize,
                _ => 0,
            };
            let calls = replies.into_iter().map(|reply| self.results(reply)).collect();
            Ok(Replies { calls, replicas })
        })
    }

    fn process(&self) -> [u8; 16] {
        self.process
    }

    fn witnesses(&self) -> usize {
        let is_blind = self.facts.lock().unwrap().needs_a_witness;
        self.demands.witnesses.load(Relaxed).max(is_blind.into())
    }

    fn spans_slots(&self) -> bool {
        self.spans_slots
    }

    fn may_grant(&self) -> Result<()> {
        self.facts.lock().unwrap().unfit.clone().map_or(Ok(()), |unfit| Err(unfit.into()))
    }

    fn may_renew(&self) -> Result<()> {
        match self.may_grant() {
            Err(StoreError::Unfit(Unfit::Denies { .. })) => self.may_grant(),
            _ => Ok(()),
        }
    }

    fn is_broken(&self) -> bool {
        self.broken.load(Relaxed) || self.connection.driver.is_finished()
    }
}
