//! Requests that arrive together share one script call. There is no timer: a lone request goes at
//! once, and others gather only while earlier calls are out.

mod queue;
mod worker;

use std::sync::{Arc, Mutex, RwLock};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::Instant,
};

use self::worker::Worker;
use super::{
    backend::{Backend, NodeId},
    error::{Outage, Result},
    protocol::{Epoch, Layout, Monotonic, Operation, Request},
};

/// Hears of every change that a reply tells of, in the order in which the operations ran.
pub trait Observer: Sync {
    /// Fails if the reply must not be used.
    fn note(&self, bucket: usize, epoch: Epoch, changes: &[u8]) -> Result<Owed>;
}

/// What must be on disk before a client may be given a reply.
#[derive(Default)]
pub struct Owed {
    /// The write to this server's own disk that the reply waits for.
    pub ticket: Option<u64>,
    /// The position in the log that every server in sync must have.
    pub position: Option<u64>,
}

/// How a request is to be treated.
#[derive(Default, Clone, Copy)]
pub struct Terms {
    /// How many replicas must confirm what the request saw or wrote.
    pub replicas: usize,
    /// After this time the request may be refused, if the queue is long.
    pub shed_after: Option<Instant>,
}

pub enum Answer {
    Ran(Ran),
    /// Redis may have lost writes since the request's stamp was checked. Nothing has changed.
    Unchecked,
    /// The request cannot be answered until the bucket's recovery has ended.
    Recovering,
}

pub struct Ran {
    reply: Vec<u8>,
    /// Whether enough replicas hold everything that the operation saw or wrote.
    pub confirmed: std::result::Result<(), Outage>,
    pub owed: Owed,
    /// The request turned out to need more keys than it first declared.
    pub widened: bool,
}

impl Ran {
    pub fn read<Op: Operation>(&self) -> Result<Op::Reply> {
        rmp_serde::from_slice(&self.reply).map_err(|_| Outage::Unreadable.into())
    }
}

struct Pending {
    request: Request,
    terms: Terms,
    widened: bool,
    /// The request must go in a call that declares its keys, so that Redis says where its slot is.
    stays_in_slot: bool,
    caller: oneshot::Sender<Result<Answer>>,
}

impl Pending {
    /// A bucket is made in a call of its own, so that a proxy which routes a script by its first
    /// key can never make it on the wrong shard.
    fn may_join_other_buckets(&self) -> bool {
        self.request.stamp.epoch.is_some() && !self.stays_in_slot
    }

    fn answer(self, answer: Result<Answer>) {
        let _ = self.caller.send(answer);
    }
}

/// What each call says of this server.
pub struct Sender {
    pub server: u64,
    pub id: String,
    pub grace_ms: u64,
    pub min_pause_ms: Option<u64>,
    pub force_after_ms: Option<u64>,
    pub alone: bool,
    pub first_start: bool,
    pub copies: bool,
    pub notifies: bool,
    pub monotonic: Monotonic,
}

/// Keeps one worker for each node, and hands each request to the right one.
pub struct Batcher {
    pub backend: Arc<dyn Backend>,
    pub layout: Layout,
    pub sender: Sender,
    inboxes: RwLock<Vec<mpsc::UnboundedSender<Pending>>>,
    unserved: Mutex<Vec<(NodeId, mpsc::UnboundedReceiver<Pending>)>>,
    has_new_node: Notify,
}

impl Batcher {
    pub fn new(backend: Arc<dyn Backend>, layout: Layout, sender: Sender) -> Self {
        let (inboxes, unserved, has_new_node) = Default::default();
        Self { backend, layout, sender, inboxes, unserved, has_new_node }
    }

    /// Runs the workers. It never returns.
    pub async fn work(&self, observer: &dyn Observer) {
        let mut workers = FuturesUnordered::new();
        loop {
            for (node, inbox) in std::mem::take(&mut *self.unserved.lock().unwrap()) {
                workers.push(Worker::new(self, observer, node, inbox).run());
            }
            tokio::select! {
                biased;
                Some(()) = workers.next() => unreachable!("a worker's inbox stays open"),
                () = self.has_new_node.notified() => {}
            }
        }
    }

    /// A request whose caller has gone before it is sent never runs.
    pub async fn run(&self, request: Request, terms: Terms) -> Result<Answer> {
        let node = match self.backend.primary(request.bucket) {
            Ok(node) => node,
            Err(_) => self.backend.next_primary(request.bucket).await?,
        };
        let (caller, answer) = oneshot::channel();
        self.enqueue(
            node,
            Pending { request, terms, widened: false, stays_in_slot: false, caller },
        );
        answer.await.unwrap_or(Err(Outage::Stopping.into()))
    }

    fn enqueue(&self, node: NodeId, pending: Pending) {
        if self.inboxes.read().unwrap().len() <= node {
            let mut inboxes = self.inboxes.write().unwrap();
            for node in inboxes.len()..=node {
                let (sender, inbox) = mpsc::unbounded_channel();
                self.unserved.lock().unwrap().push((node, inbox));
                inboxes.push(sender);
            }
            self.has_new_node.notify_one();
        }
        let _ = self.inboxes.read().unwrap()[node].send(pending);
    }
}
