//! The embedded back end: the same script, run in process over the commands that it uses.

mod commands;
mod interpreter;
mod keyspace;
mod messagepack;
mod packing;

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex, OnceLock},
};

use futures_util::future::BoxFuture;

pub use self::{interpreter::Interpreter, keyspace::Keyspace};
use super::{Backend, Connection, NodeId, Refused, Replies};
use crate::store::{
    error::Result,
    protocol::{Call, Message, MessageSink, script},
};

#[derive(Clone)]
pub struct Embedded(Arc<Inner>);

struct Inner {
    state: Mutex<(Interpreter, Keyspace)>,
    messages: OnceLock<MessageSink>,
}

impl Embedded {
    pub fn open() -> Result<Self> {
        let state = Mutex::new((Interpreter::new(&script::program(None))?, Keyspace::default()));
        Ok(Self(Arc::new(Inner { state, messages: OnceLock::new() })))
    }
}

impl Inner {
    fn run(&self, call: &Call) -> Result<Vec<Vec<u8>>> {
        let (interpreter, keyspace) = &mut *self.state.lock().unwrap();
        keyspace.now_us = jiff::Timestamp::now().as_microsecond();
        let results = interpreter.run(keyspace, call);
        for message in keyspace.published.drain(..).filter_map(|bytes| Message::decode(&bytes)) {
            if let Some(deliver) = self.messages.get() {
                deliver(message);
            }
        }
        results
    }
}

impl Backend for Embedded {
    fn run(&self, messages: MessageSink) -> BoxFuture<'_, ()> {
        self.0.messages.get_or_init(|| messages);
        Box::pin(pending())
    }

    fn primary(&self, _: usize) -> Result<NodeId> {
        Ok(0)
    }

    fn connection(&self, _: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>> {
        Box::pin(ready(Ok(Arc::clone(&self.0) as _)))
    }

    fn kind(&self) -> &'static str {
        "memory"
    }
}

impl Connection for Inner {
    fn send(&self, calls: Vec<Call>, _: usize) -> BoxFuture<'_, Result<Replies>> {
        let calls = calls.iter().map(|call| self.run(call).map_err(Refused::Failed)).collect();
        Box::pin(async {
            // An operation that takes many calls must let other tasks use the thread.
            tokio::task::coop::consume_budget().await;
            Ok(Replies { calls, replicas: 0 })
        })
    }
}
