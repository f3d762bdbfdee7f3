//! What operators see of recovery: log lines, metrics, and whom it waits for.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Recovery, bucket::BucketPause, membership::ids};
use crate::{
    domain::{About, Missing, Name, Pause},
    metrics::PutBack,
    store::{
        error::StoreError,
        protocol::{Cause, Change, Kind, Merged, timing::SILENCE},
    },
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How often the log repeats that a recovery needs an operator.
const REMIND_EVERY: Duration = Duration::from_secs(60);

/// One loss, over all the buckets that it touched.
struct Episode {
    began: Instant,
    /// This is only the start of a new store, or of the embedded store's server.
    is_routine: bool,
    /// What was last logged as awaited, and when.
    told: Option<(Vec<Missing>, bool, Instant)>,
    leases: u64,
    marks: u64,
    endings: u64,
}

#[derive(Default)]
pub struct Report {
    episode: Option<Episode>,
    /// What each member says of itself.
    about: BTreeMap<String, String>,
    /// When this folder last served the store, which is about when the missing were last seen.
    served_at: u64,
}

impl Recovery {
    fn describe(&self, pause: &BucketPause) -> Pause {
        let report = self.report.lock().unwrap();
        let last_seen_at = Timestamp::from_millisecond(report.served_at as i64)
            .ok()
            .filter(|_| report.served_at > 0);
        let missing = |id: &str| {
            let About { id, host, .. } =
                About::read(id, pause.told.about.get(id).or(report.about.get(id)));
            Missing { id, host, last_seen_at }
        };
        let mut missing: Vec<_> = ids(&pause.told.awaited).map(missing).collect();
        // After a crash, the short leases of this server's own last process are waited out. No
        // operator need look for that process.
        missing.retain(|it| pause.told.needs_operator || !self.about.starts_with(&it.id));
        missing.sort_unstable();
        missing.dedup();
        let left = (pause.ends - Instant::now()).max(Duration::from_millis(1));
        let outwaits = Duration::from_millis(pause.told.left) > SILENCE;
        let (is_embedded, needs_operator) = (self.is_embedded(), pause.told.needs_operator);
        Pause { left, outwaits, is_embedded, missing, needs_operator }
    }

    pub fn host(&self) -> &str {
        &self.options.host
    }

    pub fn is_embedded(&self) -> bool {
        self.options.alone
    }

    pub(super) fn paused(&self, pause: &BucketPause) -> StoreError {
        StoreError::Recovering(self.describe(pause))
    }

    /// Sums up all the buckets' recoveries: the longest time left, and every server that is
    /// awaited. The flag says whether all of them are brief.
    fn pauses(&self) -> (Pause, bool) {
        let (mut all, mut is_brief) = (Pause::default(), true);
        for bucket in 0..self.buckets.len() {
            if let Some(pause) = self.bucket(bucket).pause() {
                let Pause { left, outwaits, is_embedded, missing, needs_operator } =
                    self.describe(pause);
                (all.outwaits, all.is_embedded) = (all.outwaits || outwaits, is_embedded);
                (all.left, is_brief) = (all.left.max(left), is_brief && pause.told.brief);
                all.needs_operator |= needs_operator;
                all.missing.extend(missing);
            }
        }
        all.missing.sort_unstable();
        all.missing.dedup();
        (all, is_brief)
    }

    pub fn pause(&self) -> Pause {
        self.pauses().0
    }

    /// Brings the gauges up to date.
    pub fn measure(&self) {
        let (metrics, pause) = (&self.metrics, self.pause());
        let copied = self.copy.as_ref().map_or(0, |copy| copy.count().0);
        metrics.awaited.set(pause.missing.len() as i64);
        metrics.needs_operator.set(pause.needs_operator.into());
        metrics.remembered.set((copied + self.short_leases.load(Relaxed)) as i64);
        metrics.max_remembered.set(self.options.max_remembered as i64);
        let forgotten = (0..self.buckets.len()).map(|bucket| self.bucket(bucket).journal.forgotten);
        metrics.forgotten_releases.inner().store(forgotten.sum(), Relaxed);
    }

    /// A wipe erases the hosts of the awaited servers from Redis, so during a recovery none is
    /// forgotten here.
    pub(super) fn note_hosts(
        &self,
        bucket: usize,
        about: BTreeMap<String, String>,
        is_paused: bool,
    ) {
        if bucket == 0 {
            let known = &mut self.report.lock().unwrap().about;
            known.retain(|_, _| is_paused);
            known.extend(about);
        }
    }

    /// Returns true for a new loss, and false for one more bucket of a loss that was logged
    /// already.
    pub(super) fn report_loss(&self, cause: Cause, served_at: u64) -> bool {
        let mut report = self.report.lock().unwrap();
        if report.episode.is_some() {
            return false;
        }
        let is_routine = self.options.alone || served_at == 0 && cause == Cause::Empty;
        let began = Instant::now();
        report.episode =
            Some(Episode { began, is_routine, told: None, leases: 0, marks: 0, endings: 0 });
        report.served_at = served_at;
        let noticed = match cause {
            _ if is_routine => return true,
            Cause::Empty | Cause::Replaced => "its data was wiped or replaced",
            Cause::Moved => "the primary restarted, failed over, moved or took over a slot",
            Cause::Evicted => "it has evicted keys",
        };
        self.metrics.pauses.inc();
        tracing::warn!(
            "Redis may have lost leases: {noticed}. New grants wait while the \
             servers restore what they know"
        );
        if cause == Cause::Empty {
            tracing::warn!(
                "the store is being restored from the state folder {:?}. If it was emptied on \
                 purpose, stop every server, remove their state folders and empty Redis again",
                self.options.folder
            );
        }
        true
    }

    pub(super) fn report_merged<'a>(
        &self,
        name: &Name,
        outcomes: impl Iterator<Item = (&'a Change, Merged)>,
    ) {
        let [mut leases, mut marks, mut endings] = [0; 3];
        for (change, outcome) in outcomes {
            match (outcome, change.kind()) {
                (Merged::Added, Kind::Lease | Kind::Hold) => leases += 1,
                (Merged::Added, _) => marks += 1,
                (Merged::Removed, _) => endings += 1,
                (Merged::Conflict, _) => self.report_conflict(name, change),
                (Merged::Unchanged | Merged::Beaten, _) => {}
            }
        }
        for (kind, count) in [("lease", leases), ("done_mark", marks), ("ending", endings)] {
            self.metrics.put_back.get_or_create(&PutBack { kind }).inc_by(count);
        }
        if let Some(episode) = &mut self.report.lock().unwrap().episode {
            (episode.leases, episode.marks) = (episode.leases + leases, episode.marks + marks);
            episode.endings += endings;
        }
    }

    fn report_conflict(&self, name: &Name, lease: &Change) {
        self.metrics.conflicts.inc();
        tracing::error!(
            lock = name.as_str(),
            fence = lease.fence(),
            "conflict: grants resumed without this server's copy, and a lock that it holds has \
             another holder. The holder of this fence may have overlapped with that one"
        );
    }

    pub(super) fn report_dropped<'a>(&self, dropped: impl Iterator<Item = &'a String>) {
        let known = &self.report.lock().unwrap().about;
        for id in dropped {
            let About { id, host, .. } = About::read(id, known.get(id));
            tracing::warn!(
                "the server {id} on {} did not confirm in time, and is no longer in sync. It joins \
                 again when it has caught up. Check its disk and its network",
                host.escape_debug()
            );
        }
    }

    pub(super) async fn report_forever(&self) {
        let (mut was_full, mut had_failed) = (false, false);
        loop {
            sleep(LOOK_EVERY).await;
            had_failed = self.watch_disk(had_failed);
            self.lower_short_for();
            self.report_progress();
            let full = self.no_room_for_lasting().or(self.no_room_for_short());
            if let Some(why) = full.as_ref().filter(|_| !was_full) {
                tracing::warn!("{why}. Until then, whatever would need room is refused");
            }
            was_full = full.is_some();
        }
    }

    /// Returns true if the disk has failed.
    fn watch_disk(&self, had_failed: bool) -> bool {
        let Some(copy) = &self.copy else { return false };
        copy.watch(LOOK_EVERY);
        let checked = self.check_disk();
        match (had_failed, &checked) {
            (false, Err(failure)) => tracing::error!("{failure}"),
            (true, Ok(())) => tracing::info!("the disk of the state folder works again"),
            _ => {}
        }
        // A disk that confirms just in time would slow every server for ever.
        let is_one_of_several = || {
            let in_sync = &self.bucket(0).in_sync;
            in_sync.has(&self.process.id) && in_sync.ids().count() > 1
        };
        if copy.is_slow() && is_one_of_several() {
            self.suspect(vec![self.process.id.clone()]);
        }
        checked.is_err()
    }

    fn report_progress(&self) {
        if self.report.lock().unwrap().episode.is_none() {
            return;
        }
        let (pause, is_brief) = self.pauses();
        let episode = &mut self.report.lock().unwrap().episode;
        if let Some(Episode { began, leases, marks, endings, is_routine, .. }) =
            episode.take_if(|_| pause.left.is_zero())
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
            return;
        }
        let Some(episode) = episode.as_mut().filter(|it| !is_brief && it.began.elapsed() > SILENCE)
        else {
            return;
        };
        let is_known = |(missing, needs_operator, at): &(Vec<Missing>, bool, Instant)| {
            *missing == pause.missing
                && *needs_operator == pause.needs_operator
                && at.elapsed() < REMIND_EVERY
        };
        if episode.told.as_ref().is_some_and(is_known) {
            return;
        }
        let why = match pause.missing.is_empty() {
            false => "",
            true if self.options.alone => {
                "the server did not stop cleanly, so short leases from before may still be held. "
            }
            true if episode.is_routine => {
                "Redis is empty, and may have been wiped under servers that are out of reach. If \
                 this store is new, --first-start spares this wait. "
            }
            true => "leases may be held that no running server knows of. ",
        };
        tracing::warn!("{why}{pause}");
        episode.told = Some((pause.missing, pause.needs_operator, Instant::now()));
    }
}
