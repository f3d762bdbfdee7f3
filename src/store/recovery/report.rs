//! What operators see of recovery: log lines, metrics and the pause.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{Recovery, bucket::BucketPause, membership::ids};
use crate::{
    domain::Name,
    metrics::PutBack,
    store::{
        error::Pause,
        protocol::{Cause, Change, Kind, timing::SILENCE},
    },
};

const LOOK_EVERY: Duration = Duration::from_millis(250);

impl From<&BucketPause> for Pause {
    fn from(pause: &BucketPause) -> Self {
        let left = (pause.ends - Instant::now()).max(Duration::from_millis(1));
        Self { left, awaited: ids(&pause.told.awaited).count() }
    }
}

/// One loss, over all the buckets that it touched.
struct Episode {
    began: Instant,
    /// It is the start of a store, or of the embedded one's server.
    is_routine: bool,
    /// The servers last logged as awaited.
    awaited: Option<BTreeSet<String>>,
    leases: u64,
    marks: u64,
    endings: u64,
}

#[derive(Default)]
pub struct Report {
    episode: Option<Episode>,
    /// Each member's version and host.
    hosts: BTreeMap<String, String>,
}

impl Recovery {
    /// The longest pause of any bucket, everyone who is awaited in any, and whether all are brief.
    fn pauses(&self) -> (Duration, BTreeSet<String>, bool) {
        let (mut left, mut awaited, mut is_brief) = (Duration::ZERO, BTreeSet::new(), true);
        for bucket in 0..self.buckets.len() {
            if let Some(pause) = self.bucket(bucket).pause() {
                (left, is_brief) =
                    (left.max(Pause::from(pause).left), is_brief && pause.told.brief);
                awaited.extend(ids(&pause.told.awaited).map(String::from));
            }
        }
        (left, awaited, is_brief)
    }

    pub fn pause(&self) -> Pause {
        let (left, awaited, _) = self.pauses();
        Pause { left, awaited: awaited.len() }
    }

    /// Brings the gauges up to date.
    pub fn measure(&self) {
        let (metrics, copied) =
            (&self.metrics, self.copy.as_ref().map_or(0, |copy| copy.count().0));
        metrics.awaited.set(self.pause().awaited as i64);
        metrics.remembered.set((copied + self.short_leases.load(Relaxed)) as i64);
        metrics.max_remembered.set(self.options.max_remembered as i64);
        let forgotten = (0..self.buckets.len()).map(|bucket| self.bucket(bucket).journal.forgotten);
        metrics.forgotten_releases.inner().store(forgotten.sum(), Relaxed);
    }

    /// A wipe takes the hosts of the awaited with it, so during a pause they are only added to.
    pub(super) fn note_hosts(
        &self,
        bucket: usize,
        hosts: BTreeMap<String, String>,
        is_paused: bool,
    ) {
        if bucket == 0 {
            let known = &mut self.report.lock().unwrap().hosts;
            known.retain(|_, _| is_paused);
            known.extend(hosts);
        }
    }

    /// True if this is news, and not one more bucket of a known loss.
    pub(super) fn report_loss(&self, cause: Cause, has_a_past: bool) -> bool {
        let episode = &mut self.report.lock().unwrap().episode;
        if episode.is_some() {
            return false;
        }
        let is_routine = self.options.alone || !has_a_past && cause == Cause::Empty;
        let began = Instant::now();
        *episode =
            Some(Episode { began, is_routine, awaited: None, leases: 0, marks: 0, endings: 0 });
        let noticed = match cause {
            _ if is_routine => return true,
            Cause::Empty | Cause::Replaced => "its data was wiped or replaced",
            Cause::Moved => "the primary restarted, failed over, moved or took over a slot",
            Cause::Evicted => "it has evicted keys",
        };
        self.metrics.pauses.inc();
        tracing::warn!(
            "Redis may have lost leases: {noticed}. New grants pause while the \
             servers restore what they know"
        );
        true
    }

    pub(super) fn report_restored(&self, change: &Change) {
        let mut report = self.report.lock().unwrap();
        let Some(Episode { leases, marks, endings, .. }) = &mut report.episode else { return };
        let (kind, count) = match change.kind() {
            _ if change.has_ended() => ("ending", endings),
            Kind::Lease | Kind::Hold => ("lease", leases),
            Kind::Mark | Kind::Job | Kind::Run => ("done_mark", marks),
        };
        *count += 1;
        self.metrics.put_back.get_or_create(&PutBack { kind }).inc();
    }

    pub(super) fn report_conflict(&self, name: &Name, lease: &Change) {
        self.metrics.conflicts.inc();
        tracing::error!(
            lock = name.as_str(),
            fence = lease.fence(),
            "conflict: this server came after the grace with the only copy of a lease, and the lock \
             had been granted again. The holder of this fence may have overlapped with the present one"
        );
    }

    pub(super) async fn report_forever(&self) {
        let mut was_full = false;
        loop {
            sleep(LOOK_EVERY).await;
            self.report_progress();
            let full = self.no_room_for_lasting().or(self.no_room_for_short());
            if let Some(why) = full.as_ref().filter(|_| !was_full) {
                tracing::warn!("{why}. Whatever would add to them is refused");
            }
            was_full = full.is_some();
        }
    }

    fn report_progress(&self) {
        if self.report.lock().unwrap().episode.is_none() {
            return;
        }
        let (left, awaited, is_brief) = self.pauses();
        let Report { episode, hosts } = &mut *self.report.lock().unwrap();
        if let Some(Episode { began, leases, marks, endings, is_routine, .. }) =
            episode.take_if(|_| left.is_zero())
        {
            if !is_routine || leases + marks > 0 {
                let ms = began.elapsed().as_millis();
                tracing::info!(
                    leases,
                    done_marks = marks,
                    endings,
                    "grants resumed after {ms} ms. This server restored"
                );
            }
        } else if let Some(episode) =
            episode.as_mut().filter(|it| !is_brief && it.began.elapsed() > SILENCE)
            && episode.awaited.replace(awaited.clone()).as_ref() != Some(&awaited)
        {
            let name_of = |id: &String| match hosts.get(id).and_then(|about| about.split_once(' '))
            {
                Some((_, host)) => format!("{id} on {}", host.escape_debug()),
                None => id.clone(),
            };
            let why = match awaited.iter().map(name_of).collect::<Vec<_>>().join(", ") {
                names if !names.is_empty() => format!("the recovery awaits {names}"),
                _ if self.options.alone => {
                    "short leases from before the crash may still be held".into()
                }
                _ if episode.is_routine => {
                    "Redis is empty, and may have been wiped under servers that \
                     are out of reach. If this store is new, --first-start spares this wait"
                        .into()
                }
                _ => "leases may be held that no running server knows of".into(),
            };
            tracing::warn!("{why}. New grants resume in {} ms at the latest", left.as_millis());
        }
    }
}
