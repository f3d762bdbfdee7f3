//! The atomic operations on locks. The rules are in `lua/`, and run on either back end.

mod backend;
mod call;
mod embedded;
mod index;
mod layout;
mod operations;
#[cfg(test)]
mod promises;
mod recovery;
mod redis;
mod reply;
mod scripts;
mod wake;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ::redis::ToRedisArgs;

pub use self::redis::RedisOptions;
use self::{
    backend::{Backend, Session},
    call::Call,
    embedded::Embedded,
    layout::Layout,
    recovery::{Recovery, Stamp},
    reply::Reply,
    scripts::Script,
};
use crate::{lock::Name, metrics::StoreMetrics};
pub use layout::{BUCKETS, KeyPrefix, bucket_of};
pub use operations::{Attempt, Refreshed, Tried};
pub use wake::{Wake, WakeSink};

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// An outage. The operation may have taken effect.
    #[error("{0}")]
    Failed(String),
    /// A setting must change. Found at start, it stops the server.
    #[error("{0}")]
    Unfit(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct StoreOptions {
    /// None for the embedded store.
    pub redis: Option<RedisOptions>,
    pub prefix: KeyPrefix,
    pub recovery_grace: Duration,
    pub min_replicas: usize,
}

pub struct Store {
    backend: Backend,
    layout: Layout,
    recovery: Recovery,
    min_replicas: usize,
    metrics: StoreMetrics,
}

/// What `/readyz` tells of a store that answers.
pub struct Health {
    pub kind: &'static str,
    pub recovering: Duration,
    pub warnings: Vec<String>,
}

/// A reply, with what is needed to have replicas confirm it.
struct Answer<'a> {
    reply: Reply,
    session: Session<'a>,
    bucket: usize,
    stamp: Stamp,
}

impl Store {
    /// Fails only if Redis is unfit. One that is down is tried again in the background.
    pub async fn open(
        options: StoreOptions,
        wakes: WakeSink,
        metrics: StoreMetrics,
    ) -> Result<Arc<Self>> {
        let layout = Layout::new(&options.prefix);
        let backend = match options.redis {
            Some(redis) => {
                let confirms = options.min_replicas > 0;
                Backend::Redis(redis::Redis::open(redis, &layout, confirms, wakes).await?)
            }
            None => Backend::Embedded(Embedded::open(wakes)?),
        };
        let recovery = Recovery::new(options.recovery_grace);
        let min_replicas = options.min_replicas;
        let store = Arc::new(Self { backend, layout, recovery, min_replicas, metrics });
        store.tend_all().await?;
        tokio::spawn(Arc::clone(&store).sweep_forever());
        Ok(store)
    }

    pub async fn health(&self) -> Result<Health> {
        let warnings = self.backend.check().await?;
        // A server that has not yet seen a bucket's record would not notice its loss.
        self.tend_all().await?;
        Ok(Health { kind: self.backend.kind(), recovering: self.recovery.remaining(), warnings })
    }

    /// Runs a script on one lock. `args` start at `ARGV[3]`.
    async fn on_lock(
        &self,
        script: &'static Script,
        name: &Name,
        args: impl ToRedisArgs,
    ) -> Result<Answer<'_>> {
        let bucket = layout::bucket_of(name);
        let keys = || self.layout.lock_keys(bucket, name);
        self.on_bucket(script, bucket, keys, (name.as_str(), args)).await
    }

    /// Runs a script under the bucket's stamp. `args` start at `ARGV[2]`.
    async fn on_bucket<'k, Keys: ExactSizeIterator<Item = [&'k str; 3]>>(
        &self,
        script: &'static Script,
        bucket: usize,
        lock_keys: impl Fn() -> Keys,
        args: impl ToRedisArgs,
    ) -> Result<Answer<'_>> {
        let started = Instant::now();
        let answer = async {
            let session = self.backend.session(bucket).await?;
            if std::ptr::eq(script, &*scripts::ACQUIRE) {
                session.may_grant()?;
            }
            let mut known = self.recovery.stamp(bucket, session.history());
            for _ in 0..3 {
                let stamp = match known.take() {
                    Some(stamp) => stamp,
                    None => Box::pin(self.tend(&session, bucket)).await?,
                };
                let mut call = Call::new(script, self.layout.bucket_keys(bucket), lock_keys());
                call.command.arg(&stamp[..]).arg(&args);
                let reply = Reply::new(session.run(&call).await?)?;
                if reply.word != "unchecked" {
                    return Ok(Answer { reply, session, bucket, stamp });
                }
            }
            Err(StoreError::Failed("Redis keeps losing data".into()))
        }
        .await;
        self.metrics.record(started.elapsed(), answer.is_ok());
        answer
    }

    /// Waits until `--min-replicas` hold everything that the answer saw or wrote.
    async fn confirm(&self, answer: &Answer<'_>) -> Result<()> {
        if self.min_replicas == 0 {
            return Ok(());
        }
        let keys = self.layout.bucket_keys(answer.bucket);
        let mut call = Call::new(&scripts::TOUCH, keys, std::iter::empty());
        call.command.arg(&answer.stamp[..]);
        let touched = Box::pin(answer.session.run_confirmed(&call, self.min_replicas)).await;
        match touched.and_then(Reply::new) {
            Ok(reply) if reply.word == "ok" => Ok(()),
            Ok(_) => Err(StoreError::Failed("Redis lost data before replicas confirmed".into())),
            Err(error) => Err(error),
        }
        .inspect_err(|_| self.metrics.count_error())
    }
}
