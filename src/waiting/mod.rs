//! Whatever takes several store calls: waiting in line, watching, several locks at once or any one of
//! them, and cleaning up after a caller that has gone.

mod acquire;
mod any;
mod attending;
mod cleanup;
mod ending;
mod refresh;
mod registry;
mod several;
mod side_by_side;
mod taken;
mod timer;
mod watch;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tokio_util::task::TaskTracker;

pub use self::{registry::Registry, side_by_side::side_by_side};
use crate::{
    domain::Name,
    store::{self, Store, StoreError},
    tasks::Task,
};

/// How long a place, or a watch, outlives its last refresh.
const STAY_MS: u64 = 5_000;
/// Store calls that one bucket's waiters may have under way, so that a crowd of them cannot
/// delay a renewal, nor a dead shard's waiters a healthy one's.
const CALLS_PER_BUCKET: usize = 8;
const TURNSTILE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this server has {0} waiters and watchers, which is its --max-waiters")]
    Full(usize),
    #[error("this server is stopping")]
    Stopping,
}

pub type Result<T> = std::result::Result<T, ServiceError>;

pub struct Service {
    store: Arc<Store>,
    registry: Arc<Registry>,
    max_waiters: usize,
    slots: Semaphore,
    turnstiles: Vec<Semaphore>,
    /// Work that must finish though its caller has gone.
    cleanups: TaskTracker,
    stopping: AtomicBool,
}

impl Service {
    /// `registry` must be given the store's wake-ups.
    pub fn new(store: Arc<Store>, registry: Arc<Registry>, max_waiters: usize) -> Arc<Self> {
        let turnstiles = store.layout().buckets().map(|_| Semaphore::new(CALLS_PER_BUCKET));
        Arc::new(Self {
            turnstiles: turnstiles.collect(),
            store,
            registry,
            max_waiters,
            slots: Semaphore::new(max_waiters),
            cleanups: TaskTracker::new(),
            stopping: AtomicBool::new(false),
        })
    }

    pub fn task(self: &Arc<Self>) -> Task {
        let service = Arc::clone(self);
        Task::forever("waiters' places", async move { service.refresh_forever().await })
    }

    pub fn waiters(&self) -> usize {
        self.max_waiters - self.slots.available_permits()
    }

    /// Ends every wait, now and from now on.
    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.registry.wake_everyone();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// Returns when the places of ended waits have been freed or parked.
    pub async fn cleaned_up(&self) {
        self.cleanups.close();
        self.cleanups.wait().await;
    }

    fn slot(&self) -> Result<SemaphorePermit<'_>> {
        if self.is_stopping() {
            return Err(ServiceError::Stopping);
        }
        self.slots.try_acquire().map_err(|_| ServiceError::Full(self.max_waiters))
    }

    /// Admits calls in arrival order. The call is built only then, to keep sleeping waiters small.
    async fn through_turnstile<T, Call: Future<Output = store::Result<T>>>(
        &self,
        name: &Name,
        call: impl FnOnce() -> Call,
    ) -> store::Result<T> {
        let turnstile = &self.turnstiles[self.store.layout().bucket_of(name)];
        match timeout(TURNSTILE_TIMEOUT, turnstile.acquire()).await {
            Ok(_permit) => Box::pin(call()).await,
            Err(_) => Err(StoreError::Overloaded),
        }
    }
}

/// Lets a wait that has begun ride out a short outage.
#[derive(Default)]
struct Patience {
    failing_since: Option<Instant>,
}

impl Patience {
    const LASTS: Duration = Duration::from_secs(5);

    /// After a failed call: when to try again, or None to give up.
    fn retry_after(&mut self) -> Option<Duration> {
        let since = self.failing_since.get_or_insert_with(Instant::now);
        (since.elapsed() < Self::LASTS).then(|| Duration::from_millis(fastrand::u64(250..750)))
    }
}
