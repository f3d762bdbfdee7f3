//! Whether the disk works. Every job on it is watched, so that one which hangs is noticed.

use std::{collections::BTreeMap, io, time::Duration};

use tokio::time::Instant;

use super::Copy;
use crate::store::{disk::Disk, error::NoRoom, protocol::timing::HUNG};

/// A disk counts as slow once several writes in a row have taken this long, and until it has been
/// prompt for a while.
const SLOW: Duration = Duration::from_millis(400);
const SLOW_IN_A_ROW: u32 = 3;
const PROMPT_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Health {
    /// How long each running job has been watched. Time in which this process was frozen does not
    /// count.
    jobs: BTreeMap<u64, Duration>,
    last_job: u64,
    error: Option<String>,
    hangs: bool,
    slow_writes: u32,
    slow_at: Option<Instant>,
}

struct Watched<'a>(&'a Copy, u64);

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        self.0.health.lock().unwrap().jobs.remove(&self.1);
    }
}

impl Copy {
    pub(super) async fn offload<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Disk) -> io::Result<T> + Send + 'static,
    ) -> Result<T, NoRoom> {
        let _watched = {
            let health = &mut *self.health.lock().unwrap();
            health.last_job += 1;
            health.jobs.insert(health.last_job, Duration::ZERO);
            Watched(self, health.last_job)
        };
        let result = self.offload_unwatched(job).await;
        if let Err(NoRoom::Failed(why)) = &result {
            self.health.lock().unwrap().error = Some(why.clone());
        }
        result
    }

    /// Notes a write that has succeeded. `took` is None for a large write, which may well take
    /// long.
    pub(super) fn note_write(&self, took: Option<Duration>) {
        let health = &mut *self.health.lock().unwrap();
        health.error = None;
        health.slow_writes =
            took.map_or(
                health.slow_writes,
                |took| if took > SLOW { health.slow_writes + 1 } else { 0 },
            );
        if health.slow_writes >= SLOW_IN_A_ROW {
            health.slow_at = Some(Instant::now());
        }
    }

    pub fn is_slow(&self) -> bool {
        let health = self.health.lock().unwrap();
        health.slow_writes >= SLOW_IN_A_ROW
            || health.slow_at.is_some_and(|at| at.elapsed() < PROMPT_FOR)
    }

    /// Call this once in each `period`.
    pub fn watch(&self, period: Duration) {
        let has_failed = {
            let health = &mut *self.health.lock().unwrap();
            health.jobs.values_mut().for_each(|watched| *watched += period);
            health.hangs = health.jobs.values().any(|watched| *watched >= HUNG);
            health.error.is_some()
        };
        if has_failed {
            // Only a write can show that the disk works again.
            self.change_server(|_| {});
        }
    }

    /// Says how the disk has failed, if it has. A full disk has not failed.
    pub fn failure(&self) -> Option<String> {
        let health = self.health.lock().unwrap();
        health.error.clone().or(health.hangs.then(|| "it does not answer".into()))
    }
}
