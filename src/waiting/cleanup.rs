use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{Service, acquire::Pool};
use crate::domain::Acquire;

const TRIES: usize = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Unless disarmed, frees the request's place when dropped, as it is when the caller hangs up.
///
/// It also takes back a grant whose token the server made. With the caller's own token it must
/// not: a retry may just have been told that it holds the lock.
pub struct Cleanup<'a> {
    pub service: &'a Arc<Service>,
    pub request: &'a Acquire,
    pub number: u64,
    /// How long the place stays.
    pub stay_ms: u64,
    pub armed: bool,
    pub pool: Option<&'a Pool>,
}

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        if !self.armed || self.pool.is_some_and(|pool| pool.leaves_the_lines.load(Relaxed)) {
            return;
        }
        let (service, claim) = (Arc::clone(self.service), &self.request.claim);
        let (name, token, take_back) =
            (claim.name.clone(), claim.token.id(), !self.request.caller_knows_token);
        let (number, stay_ms) = (self.number, self.stay_ms);
        self.service.cleanups.spawn(async move {
            // If every try fails, the place lapses and the lease runs out.
            for _ in 0..TRIES {
                let abandon = || service.store.abandon(&name, token, number, stay_ms, take_back);
                if service.through_turnstile(&name, abandon).await.is_ok() {
                    return;
                }
                tokio::time::sleep(RETRY_AFTER).await;
            }
        });
    }
}
