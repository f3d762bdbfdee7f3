use std::time::{Duration, Instant};

use super::{Patience, SLOW_POLL, STAY_MS, WaitError, Waiting, hub::Topic};
use crate::lock::{LockStatus, Name};

impl Waiting {
    /// The status once its version differs from `seen`, or when `wait` has passed.
    pub async fn watch(
        &self,
        name: &Name,
        seen: String,
        wait: Duration,
    ) -> Result<LockStatus, WaitError> {
        let deadline = Instant::now() + wait;
        let _slot = self.slot()?;
        let seat = self.hub.seat(name, vec![Topic::Change(seen.clone())]);
        let mut patience = None;
        loop {
            seat.bell.reset();
            if self.is_stopping() {
                return Err(WaitError::Stopping);
            }
            let last = Instant::now() >= deadline;
            let again = match self.through_turnstile(name, || self.store.watch(name, STAY_MS)).await
            {
                Ok((status, _)) if last || status.version != seen => return Ok(status),
                Ok((_, first_end)) => {
                    patience = Some(Patience::default());
                    first_end.map_or(SLOW_POLL, |after| after.min(SLOW_POLL))
                }
                Err(error) => patience
                    .as_mut()
                    .and_then(Patience::retry_after)
                    .filter(|_| !last)
                    .ok_or(error)?,
            };
            seat.bell.sleep(deadline.min(Instant::now() + again)).await;
        }
    }
}
