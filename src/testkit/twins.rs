//! A back end for tests that runs each call twice, with `lib/plain.lua` and without, and insists
//! on the same replies, changes, wake-ups and stored bytes.

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex, OnceLock},
};

use futures_util::future::BoxFuture;
use rmp::{Marker, decode, encode};
use tokio::time::Instant;

use crate::store::{
    Result,
    backend::{
        Backend, Connection, NodeId, Refused, Replies,
        embedded::{Interpreter, Keyspace},
    },
    protocol::{Call, Gossip, Message, MessageSink, Output, Rule, script},
};

const START_MS: u64 = 1_800_000_000_000;

#[derive(Clone)]
pub struct Twins {
    both: Arc<Mutex<[(Interpreter, Keyspace); 2]>>,
    started: Instant,
    messages: Arc<OnceLock<MessageSink>>,
}

impl Twins {
    pub fn new() -> Self {
        let twin = |rule| (Interpreter::new(&script::program(rule)).unwrap(), Keyspace::default());
        let both = Arc::new(Mutex::new([None, Some(Rule::TakeShortcuts)].map(twin)));
        Self { both, started: Instant::now(), messages: Arc::default() }
    }

    /// In milliseconds. It follows tokio's paused clock.
    pub fn now(&self) -> u64 {
        START_MS + self.started.elapsed().as_millis() as u64
    }

    pub fn wipe(&self) {
        self.both
            .lock()
            .unwrap()
            .iter_mut()
            .for_each(|(_, keyspace)| *keyspace = Keyspace::default());
    }

    /// As another server would. A lone server's own heartbeats always find something due.
    pub fn ask_for_heartbeats(&self) {
        self.messages.get().unwrap()(Message::Gossip(Gossip::Look { from: 2 }));
    }

    pub fn keys(&self) -> Vec<String> {
        self.both.lock().unwrap()[0].1.keys()
    }

    fn run_twice(&self, call: &Call) -> Result<Vec<Vec<u8>>> {
        let [short, general] = &mut *self.both.lock().unwrap();
        (short.1.now_us, general.1.now_us) = (self.now() as i64 * 1000, self.now() as i64 * 1000);
        let results = short.0.run(&mut short.1, call)?;
        for (ours, theirs) in results.iter().zip(general.0.run(&mut general.1, call)?) {
            let [ours, theirs] = [ours, &theirs].map(|result| Output::read(result).unwrap());
            assert_eq!((ours.changes, ours.status), (theirs.changes, theirs.status));
            assert_eq!(narrowed(ours.rest), narrowed(theirs.rest));
        }
        assert_eq!(short.1, general.1);
        general.1.published.clear();
        let messages = short.1.published.drain(..).filter_map(|bytes| Message::decode(&bytes));
        messages.for_each(&**self.messages.get().unwrap());
        Ok(results)
    }
}

/// The shortcut packs its numbers and lengths at their full width.
fn narrowed(mut packed: &[u8]) -> Vec<u8> {
    let mut narrow = Vec::new();
    while let Some(&marker) = packed.first() {
        match Marker::from_u8(marker) {
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let length = decode::read_str_len(&mut packed).unwrap() as usize;
                encode::write_bin(&mut narrow, packed.split_off(..length).unwrap()).unwrap();
            }
            Marker::Array16 | Marker::Map16 => narrow.extend(packed.split_off(..3).unwrap()),
            Marker::FixArray(_)
            | Marker::FixMap(_)
            | Marker::Null
            | Marker::True
            | Marker::False => narrow.push(*packed.split_off_first().unwrap()),
            _ => _ = encode::write_sint(&mut narrow, decode::read_int(&mut packed).unwrap()),
        }
    }
    narrow
}

impl Backend for Twins {
    fn run(&self, messages: MessageSink) -> BoxFuture<'_, ()> {
        self.messages.get_or_init(|| messages);
        Box::pin(pending())
    }

    fn primary(&self, _: usize) -> Result<NodeId> {
        Ok(0)
    }

    fn connection(&self, _: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>> {
        Box::pin(ready(Ok(Arc::new(self.clone()) as _)))
    }

    fn kind(&self) -> &'static str {
        "memory"
    }
}

impl Connection for Twins {
    fn send(&self, calls: Vec<Call>, _: usize) -> BoxFuture<'_, Result<Replies>> {
        let calls =
            calls.iter().map(|call| self.run_twice(call).map_err(Refused::Failed)).collect();
        Box::pin(ready(Ok(Replies { calls, replicas: 0 })))
    }
}
