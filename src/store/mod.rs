//! The atomic operations on locks. The rules are in `lua/`, and run on any back end.

pub mod backend;
mod batch;
pub mod disk;
pub mod error;
mod jobs;
mod list;
mod locks;
mod maintenance;
pub mod migration;
mod pauses;
pub mod protocol;
pub mod recovery;
mod run;
mod search;
mod servers;

use std::sync::Arc;

use tokio::{
    sync::{Mutex, Semaphore, mpsc},
    time::Instant,
};

use self::{
    backend::Backend,
    batch::{Batcher, Sender},
    protocol::Message,
    recovery::{Recovery, Saved, copy::Copy},
    run::Contended,
};
pub use self::{
    error::{Result, StoreError},
    list::Page,
    locks::{Attempt, Tried},
    protocol::{Layout, Refreshed, Wake, WakeSink},
    recovery::RecoveryOptions,
    servers::Member,
};
use crate::{
    domain::{Name, Notice},
    metrics::StoreMetrics,
    tasks::Task,
};

/// If this queue is full, a notice is dropped, and the store hands it out again later.
const NOTICES_QUEUED: usize = 4_096;

type Notices = (mpsc::Sender<(Name, Notice)>, Mutex<mpsc::Receiver<(Name, Notice)>>);

pub struct StoreOptions {
    pub layout: Layout,
    pub recovery: RecoveryOptions,
    pub min_replicas: usize,
    /// Whether anything calls `next_notice`.
    pub notifies: bool,
    /// The copy from the state folder, or None if nothing is to outlive the server.
    pub copy: Option<(Copy, Vec<Saved>)>,
}

pub struct Store {
    recovery: Recovery,
    min_replicas: usize,
    contended: Contended,
    pages: Semaphore,
    notices: Notices,
    wakes: WakeSink,
    metrics: StoreMetrics,
}

impl Store {
    /// The store does nothing until its `tasks` run.
    pub fn new(
        backend: Arc<dyn Backend>,
        StoreOptions { layout, recovery, min_replicas, notifies, copy }: StoreOptions,
        wakes: WakeSink,
        metrics: StoreMetrics,
    ) -> Arc<Self> {
        let sender = Sender {
            server: recovery.server,
            id: format!("{:012x}", recovery.server),
            grace_ms: recovery.grace.as_millis() as u64,
            min_pause_ms: protocol::nonzero(recovery.min_pause.as_millis() as u64),
            force_after_ms: recovery.force_after.map(|after| after.as_millis() as u64),
            alone: recovery.alone,
            first_start: recovery.first_start
                && copy.iter().flat_map(|(_, saved)| saved).all(|it| it.origin.is_none()),
            copies: copy.is_some(),
            notifies,
            monotonic: recovery.monotonic.clone(),
        };
        let notices = mpsc::channel(NOTICES_QUEUED);
        let batcher = Batcher::new(backend, layout, sender);
        Arc::new(Self {
            recovery: Recovery::new(batcher, copy, recovery, Arc::clone(&wakes), metrics.clone()),
            min_replicas,
            contended: Contended::new(),
            pages: Semaphore::new(list::PAGES_AT_ONCE),
            notices: (notices.0, notices.1.into()),
            wakes,
            metrics,
        })
    }

    pub fn tasks(self: &Arc<Self>) -> Vec<Task> {
        let [backend, hearer, workers, driver, writer, sweeper] =
            [(); 6].map(|()| Arc::clone(self));
        let hear = Arc::new(move |message| hearer.hear(message));
        vec![
            Task::forever("the back end", async move { backend.backend().run(hear).await }),
            Task::forever("calls", async move {
                workers.recovery.batcher.work(&workers.recovery).await
            }),
            Task::until_it_fails("recovery", async move { driver.recovery.drive().await }),
            Task::forever("the state folder", async move {
                match &writer.recovery.copy {
                    Some(copy) => copy.write_forever().await,
                    None => std::future::pending().await,
                }
            }),
            Task::forever("maintenance", async move { sweeper.maintain_forever().await }),
        ]
    }

    fn hear(&self, message: Message) {
        match message {
            Message::Wake(wake) => {
                if wake == Wake::Everyone {
                    // The subscription has been made again, so Redis may have been down.
                    self.recovery.nudge_all();
                }
                (self.wakes)(wake);
            }
            Message::Wanted(name) => self.recovery.want(&name),
            Message::Logged(segments) => {
                segments.into_iter().for_each(|it| self.recovery.hear_segment(it))
            }
            Message::Gossip(gossip) => self.recovery.hear(gossip),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.recovery.batcher.layout
    }

    fn backend(&self) -> &dyn Backend {
        &*self.recovery.batcher.backend
    }

    /// Returns when every bucket has been tried. A Redis that is down is no error.
    pub async fn joined(&self) -> Result<()> {
        self.recovery.joined().await
    }

    /// Call it when no more requests are served. It gives up on Redis at `deadline`.
    pub async fn leave(&self, deadline: Instant) {
        self.recovery.leave(deadline).await;
    }
}
