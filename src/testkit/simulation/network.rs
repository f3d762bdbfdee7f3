//! A server's way to the simulated Redis: calls and replies are delayed, held up by cuts, lost,
//! and run long after their sender gave up on them.

use std::sync::{
    Arc, Mutex, OnceLock, Weak,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{wait, world::World};
use crate::store::{
    Result, StoreError,
    backend::{Backend, Connection, NodeId, Refused, Replies, routes::Routes},
    error::Outage,
    protocol::{
        Call, Message, MessageSink, Monotonic, Tick,
        timing::{CALL_TIMEOUT, CONFIRM_WITHIN},
    },
};

/// What is wrong with one server. Each count is of the faults that cause it now.
#[derive(Default)]
pub struct Troubles {
    pub dead: AtomicBool,
    pub frozen: AtomicUsize,
    pub cut_from_redis: AtomicUsize,
    pub cut_from_sentinels: AtomicUsize,
    pub slow: AtomicUsize,
    pub monotonic: Monotonic,
}

impl Troubles {
    pub fn is_frozen(&self) -> bool {
        self.frozen.load(SeqCst) > 0
    }

    pub fn are_none(&self) -> bool {
        !(self.dead.load(SeqCst) || self.blocks_redis() || self.blocks(&self.cut_from_sentinels))
    }

    fn blocks(&self, cut: &AtomicUsize) -> bool {
        self.is_frozen() || cut.load(SeqCst) > 0
    }

    fn blocks_redis(&self) -> bool {
        self.blocks(&self.cut_from_redis)
    }
}

pub struct Network {
    world: Arc<World>,
    troubles: Arc<Troubles>,
    routes: Routes,
    link: Mutex<Option<Arc<Link>>>,
    /// The sink owns the store, which owns this, so a strong reference would leak each seed's world.
    messages: OnceLock<Weak<dyn Fn(Message) + Send + Sync>>,
}

fn failed(why: &str) -> StoreError {
    Outage::Failed { address: "redis".into(), why: why.into() }.into()
}

impl Network {
    pub fn new(world: &Arc<World>, troubles: &Arc<Troubles>) -> Arc<Self> {
        let (world, troubles) = (Arc::clone(world), Arc::clone(troubles));
        let routes = Routes::new(failed("nobody has been asked"), troubles.monotonic.clone());
        Arc::new(Self {
            world,
            troubles,
            routes,
            link: Mutex::default(),
            messages: OnceLock::new(),
        })
    }

    async fn ask_sentinels_forever(&self) {
        loop {
            let named = if self.world.twist.proxied { 0 } else { self.world.state().primary };
            let is_cut_off = self.troubles.blocks(&self.troubles.cut_from_sentinels);
            let cause = Outage::NoMajority("the Sentinels").into();
            self.routes.update(
                [(!is_cut_off).then_some(named); 2],
                self.routes.monotonic.now(),
                cause,
            );
            wait(240..260).await;
        }
    }

    /// For a message that was published on this node.
    pub fn deliver(&self, node: NodeId, message: Message) {
        let listens =
            self.world.twist.proxied || self.routes.primary(0).is_ok_and(|own| own == node);
        let Some(deliver) = self.messages.get().filter(|_| listens).cloned() else { return };
        let troubles = Arc::clone(&self.troubles);
        tokio::spawn(async move {
            wait(0..2).await;
            let is_heard = !troubles.blocks_redis() && !troubles.dead.load(SeqCst);
            if let Some(deliver) = deliver.upgrade().filter(|_| is_heard) {
                deliver(message);
            }
        });
    }

    async fn dial(&self, node: NodeId) -> Result<Arc<Link>> {
        let reachable = self.world.until(|_| !self.troubles.blocks_redis());
        timeout(CALL_TIMEOUT, reachable).await.map_err(|_| failed("no answer"))?;
        // Now and then the first packet is lost.
        wait(if fastrand::u8(..4) == 0 { 500..1_000 } else { 1..3 }).await;
        let process = self.world.state().nodes[node].process;
        let (sender, calls) = mpsc::unbounded_channel();
        let (world, troubles) = (Arc::clone(&self.world), Arc::clone(&self.troubles));
        let wire = Wire { world, troubles, node, process };
        wire.far_end().ok_or_else(|| failed("refused"))?;
        tokio::spawn(wire.carry(calls));
        Ok(Arc::new(Link { node, sender, broken: AtomicBool::new(false) }))
    }
}

impl Backend for Network {
    fn run(&self, messages: MessageSink) -> BoxFuture<'_, ()> {
        self.messages.get_or_init(|| Arc::downgrade(&messages));
        Box::pin(async move {
            let _messages = messages;
            self.ask_sentinels_forever().await
        })
    }

    fn next_primary(&self, bucket: usize) -> BoxFuture<'_, Result<NodeId>> {
        Box::pin(self.routes.next_primary(bucket))
    }

    fn primary(&self, bucket: usize) -> Result<NodeId> {
        self.routes.primary(bucket)
    }

    fn was_named_since(&self, bucket: usize, tick: Tick) -> bool {
        self.routes.was_named_since(bucket, tick)
    }

    fn connection(&self, node: NodeId) -> BoxFuture<'_, Result<Arc<dyn Connection>>> {
        Box::pin(async move {
            let open = self.link.lock().unwrap().clone();
            let link = match open.filter(|link| link.node == node && !link.is_broken()) {
                Some(link) => link,
                None => self.dial(node).await?,
            };
            *self.link.lock().unwrap() = Some(Arc::clone(&link));
            Ok(link as _)
        })
    }

    fn kind(&self) -> &'static str {
        "sentinel"
    }
}

type Sent = (Vec<Call>, usize, oneshot::Sender<Replies>);

struct Link {
    node: NodeId,
    sender: mpsc::UnboundedSender<Sent>,
    broken: AtomicBool,
}

impl Connection for Link {
    fn send(&self, calls: Vec<Call>, replicas: usize) -> BoxFuture<'_, Result<Replies>> {
        let (sender, replies) = oneshot::channel();
        let _ = self.sender.send((calls, replicas, sender));
        let replies = timeout(CALL_TIMEOUT, replies);
        Box::pin(async {
            let replies = replies.await.ok().and_then(std::result::Result::ok);
            self.broken.fetch_or(replies.is_none(), SeqCst);
            replies.ok_or_else(|| failed("no reply"))
        })
    }

    fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }
}

/// One TCP connection. It ends when it is reset, or when its Redis process is gone.
struct Wire {
    world: Arc<World>,
    troubles: Arc<Troubles>,
    node: NodeId,
    process: u64,
}

impl Wire {
    async fn carry(self, mut sent: mpsc::UnboundedReceiver<Sent>) -> Option<()> {
        loop {
            let (calls, wanted, caller) =
                sent.recv().await.filter(|_| !self.troubles.dead.load(SeqCst))?;
            if self.troubles.slow.load(SeqCst) > 0 {
                wait(80..81).await;
            }
            self.travel().await?;
            let node = self.far_end()?;
            let run = |call| self.world.execute(node, call).map_err(Refused::Failed);
            let calls = calls.iter().map(run).collect();
            let in_step = {
                let state = self.world.state();
                state.primary == node && state.lagging_replica.is_none()
            };
            if wanted > 0 && !in_step {
                sleep(CONFIRM_WITHIN).await;
            }
            self.travel().await?;
            let _ = caller.send(Replies { calls, replicas: in_step.into() });
        }
    }

    async fn travel(&self) -> Option<()> {
        let stormy = self.world.state().storms > 0;
        match fastrand::u8(..100) {
            0..2 if stormy => return None,
            2 if stormy => wait(1_500..6_000).await,
            3..15 if stormy => wait(0..300).await,
            _ => wait(0..2).await,
        }
        self.world.until(|state| !state.redis_is_frozen && !self.troubles.blocks_redis()).await;
        self.far_end().map(drop)
    }

    /// A proxy leads to whichever node is the primary now.
    fn far_end(&self) -> Option<NodeId> {
        let (state, proxied) = (self.world.state(), self.world.twist.proxied);
        let at = if proxied { state.primary } else { self.node };
        (state.nodes[at].is_up && (proxied || state.nodes[at].process == self.process))
            .then_some(at)
    }
}
