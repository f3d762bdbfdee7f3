//! What takes more than one store call: waiting in line, watching, and taking back a grant.

mod acquire;
mod bell;
mod cleanup;
mod hub;
mod refresh;
mod watch;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use tokio_util::task::TaskTracker;

use self::hub::Hub;
use crate::{
    lock::Name,
    metrics::StoreMetrics,
    store::{self, BUCKETS, Store, StoreError, StoreOptions},
};

/// How long a place, or a watch, outlives its last refresh.
const STAY_MS: u64 = 5_000;
/// Catches whatever both the wake-ups and the refresh have missed.
const SLOW_POLL: Duration = Duration::from_secs(30);
/// Store calls that one bucket's waiters may have under way, so that a crowd of them cannot
/// delay a renewal, nor a dead shard's waiters a healthy one's.
const CALLS_PER_BUCKET: usize = 8;
const TURNSTILE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum WaitError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this server has {0} waiters and watchers, which is its --max-waiters")]
    Full(usize),
    #[error("this server is stopping")]
    Stopping,
}

pub struct Waiting {
    pub store: Arc<Store>,
    hub: Arc<Hub>,
    max_waiters: usize,
    slots: Semaphore,
    turnstiles: Vec<Semaphore>,
    cleanups: TaskTracker,
    stopping: AtomicBool,
}

impl Waiting {
    pub async fn open(
        options: StoreOptions,
        metrics: StoreMetrics,
        max_waiters: usize,
    ) -> store::Result<Arc<Self>> {
        let hub = Arc::new(Hub::default());
        let listener = Arc::clone(&hub);
        let store =
            Store::open(options, Arc::new(move |wake| listener.wake(wake)), metrics).await?;
        let waiting = Arc::new(Self {
            store,
            hub,
            max_waiters,
            slots: Semaphore::new(max_waiters),
            turnstiles: (0..BUCKETS).map(|_| Semaphore::new(CALLS_PER_BUCKET)).collect(),
            cleanups: TaskTracker::new(),
            stopping: AtomicBool::new(false),
        });
        tokio::spawn(Arc::clone(&waiting).refresh_forever());
        Ok(waiting)
    }

    pub fn waiters(&self) -> usize {
        self.max_waiters - self.slots.available_permits()
    }

    /// Ends every wait, now and from now on.
    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.hub.ring_everyone();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// Returns when the places of ended waits have been freed or parked.
    pub async fn cleaned_up(&self) {
        self.cleanups.close();
        self.cleanups.wait().await;
    }

    fn slot(&self) -> Result<SemaphorePermit<'_>, WaitError> {
        if self.is_stopping() {
            return Err(WaitError::Stopping);
        }
        self.slots.try_acquire().map_err(|_| WaitError::Full(self.max_waiters))
    }

    /// Admits calls in arrival order. The call is built only then, to keep sleeping waiters small.
    async fn through_turnstile<T, Call: Future<Output = store::Result<T>>>(
        &self,
        name: &Name,
        call: impl FnOnce() -> Call,
    ) -> store::Result<T> {
        let turnstile = &self.turnstiles[store::bucket_of(name)];
        match timeout(TURNSTILE_TIMEOUT, turnstile.acquire()).await {
            Ok(_permit) => Box::pin(call()).await,
            Err(_) => Err(StoreError::Failed("the store is too slow for this many waiters".into())),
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
        (since.elapsed() < Self::LASTS).then(|| Duration::from_millis(rand::random_range(250..750)))
    }
}
