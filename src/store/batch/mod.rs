//! Requests that arrive together share one script call. There is no timer: a lone request goes at
//! once, and others gather only while earlier calls are out.

mod call;
mod lane;
mod queue;

use std::sync::{Arc, RwLock};

use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use self::lane::Lane;
pub use self::{call::Call, lane::MAX_IN_FLIGHT};
use super::{
    Result, StoreError,
    backend::{Backend, NodeId, Process},
    layout::{Keys, Layout},
    op::Urgency,
    recovery::{Recovery, Stamp},
};

/// One run of an operation.
pub struct Request {
    pub path: &'static str,
    pub urgency: Urgency,
    pub bucket: usize,
    pub keys: Keys,
    /// None for the operation that checks the stamp.
    pub stamp: Option<Stamp>,
    pub args: Vec<u8>,
    /// Its reply may tell a client of something that replicas must have first.
    pub needs_replicas: bool,
    /// After this it may be refused, if the queue is long.
    pub shed_after: Option<Instant>,
}

pub enum Answer {
    Ran(Ran),
    /// Redis may have lost writes since the request's stamp was checked. Nothing has changed.
    Unchecked,
    /// It cannot be answered until the recovery pause has ended.
    Paused,
}

pub struct Ran {
    pub reply: Vec<u8>,
    pub process: Process,
    /// Whether `--min-replicas` hold everything that the operation saw or wrote.
    pub confirmed: Result<()>,
    /// It turned out to need more keys than it declared.
    pub widened: bool,
}

struct Pending {
    request: Request,
    widened: bool,
    caller: oneshot::Sender<Result<Answer>>,
}

impl Pending {
    fn answer(self, answer: Result<Answer>) {
        let _ = self.caller.send(answer);
    }
}

/// What every call needs.
pub struct Context {
    pub backend: Arc<dyn Backend>,
    pub layout: Layout,
    pub recovery: Recovery,
    pub min_replicas: usize,
}

/// A lane for each node.
pub struct Batcher {
    context: Arc<Context>,
    lanes: RwLock<Vec<mpsc::UnboundedSender<Pending>>>,
}

impl Batcher {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, lanes: RwLock::default() }
    }

    /// A request whose caller has gone before it is sent never runs.
    pub async fn run(&self, request: Request) -> Result<Answer> {
        let node = self.context.backend.primary(request.bucket)?;
        let (caller, answer) = oneshot::channel();
        self.enqueue(node, Pending { request, widened: false, caller });
        answer.await.unwrap_or_else(|_| Err(StoreError::Failed("the server is stopping".into())))
    }

    fn enqueue(&self, node: NodeId, pending: Pending) {
        if self.lanes.read().unwrap().len() <= node {
            let mut lanes = self.lanes.write().unwrap();
            for node in lanes.len()..=node {
                let (sender, inbox) = mpsc::unbounded_channel();
                tokio::spawn(Lane::new(Arc::clone(&self.context), node, inbox).run());
                lanes.push(sender);
            }
        }
        let _ = self.lanes.read().unwrap()[node].send(pending);
    }
}
