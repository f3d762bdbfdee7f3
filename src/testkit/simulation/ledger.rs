//! Finds out, by looking at Redis and the disks, which reports a recovery was allowed to lose.
//! Those are the three cases that `docs/safety.md` lists. Any other loss breaks a promise.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use serde::Deserialize;

use super::history::{Answer, Turn, Wreck};
use crate::{
    store::{
        Layout,
        backend::embedded::Keyspace,
        protocol::{Dot, Epoch, FORMAT, Segment, Stage, Vector, double},
    },
    testkit::disk::MemoryDisk,
};

/// A bucket's record, as `docs/storage.md` has it.
pub struct Record {
    fence: u64,
    end: Dot,
    pub stage: Stage,
    pub in_sync: String,
}

impl Record {
    pub fn read(keyspace: &Keyspace, key: &str) -> Option<Self> {
        let bytes = keyspace.get(key.as_bytes())?.text.as_ref()?;
        let end = Dot { epoch: Epoch(double(&bytes[29..])), position: double(&bytes[15..]) };
        let in_sync = String::from_utf8_lossy(&bytes[118..]).into();
        (end.epoch > Epoch(0)).then_some(Self {
            fence: double(&bytes[1..]),
            end,
            stage: Stage::of_number(bytes[69] % 4)?,
            in_sync,
        })
    }
}

#[derive(Deserialize)]
struct Roll {
    seen: Vector,
    recovery: Option<Recovery>,
}

#[derive(Clone, Default, Deserialize)]
struct Recovery {
    answered: String,
    stand_ins: String,
    #[serde(default)]
    is_forced: bool,
}

/// What one operation logged.
struct Written {
    at: u64,
    bucket: usize,
    dot: Dot,
    locks: BTreeSet<String>,
    /// The processes that were in sync, each with the dot of its joining.
    in_sync: Vec<(String, Dot)>,
}

/// A bucket whose recovery was allowed to lose something.
struct Wrecked {
    bucket: usize,
    wreck: Wreck,
    has_served_since: bool,
}

#[derive(Default)]
pub struct Ledger {
    written: Vec<Written>,
    joined: HashMap<(usize, String), Dot>,
    /// Every process's disk, whether or not that is still there.
    disks: HashMap<String, Arc<MemoryDisk>>,
    /// Each epoch is judged once. When a snapshot brings one back, a recovery has yet to follow.
    judged: HashSet<(usize, Epoch)>,
    /// By bucket: the recovery as it was last seen.
    recoveries: HashMap<usize, Recovery>,
    /// Every process that this recovery has listed as in sync.
    listed: HashMap<(usize, Epoch), BTreeSet<String>>,
    wrecked: Vec<Wrecked>,
}

impl Ledger {
    pub fn note_process(&mut self, process: &str, disk: &Arc<MemoryDisk>) {
        self.disks.insert(process.into(), Arc::clone(disk));
    }

    pub fn note_segment(&mut self, at: u64, segment: &Segment, in_sync: &str) {
        let bucket = segment.bucket;
        for change in segment.changes.iter().filter(|change| !change.has_ended()) {
            if let Some(process) = change.member() {
                self.joined.insert((bucket, process.into()), change.dot());
            }
        }
        let joining = |id: &str| Some((id.into(), *self.joined.get(&(bucket, id.into()))?));
        let in_sync = in_sync.split(',').filter_map(joining).collect();
        let dot = Dot { epoch: segment.epoch, position: segment.to.position };
        let locks = segment.changes.iter().map(|it| String::from_utf8_lossy(it.name()).into());
        self.written.push(Written { at, bucket, dot, locks: locks.collect(), in_sync });
    }

    /// Call it after each script on the primary. `in_use` are the disks that servers have now.
    pub fn judge(
        &mut self,
        now: u64,
        bucket: usize,
        (keyspace, key): (&Keyspace, &str),
        in_use: &[Arc<MemoryDisk>],
    ) {
        let wreck = self.find_wreck(now, bucket, (keyspace, key), in_use);
        self.wrecked.extend(wreck.map(|wreck| Wrecked { bucket, wreck, has_served_since: false }));
        // Servers raise the fence until the recovery ends, so only the last one can excuse anything.
        for it in self.wrecked.iter_mut().filter(|it| it.bucket == bucket && !it.has_served_since) {
            if let Some(record) = Record::read(keyspace, key) {
                (it.wreck.fence, it.has_served_since) =
                    (record.fence, record.stage == Stage::Serving);
            }
        }
    }

    /// Gives each wreck the locks of its bucket.
    pub fn into_wrecks(self, turns: &[Turn], layout: &Layout) -> Vec<Wreck> {
        let locks: BTreeSet<_> = turns.iter().map(|turn| &turn.lock).collect();
        let complete = |Wrecked { bucket, mut wreck, .. }| {
            let is_in_it = |lock: &&&String| layout.bucket_of(&lock.parse().unwrap()) == bucket;
            wreck.locks = locks.iter().filter(is_in_it).map(|lock| lock.to_string()).collect();
            add_retries(&mut wreck, turns);
            wreck
        };
        self.wrecked.into_iter().map(complete).collect()
    }

    fn find_wreck(
        &mut self,
        now: u64,
        bucket: usize,
        (keyspace, key): (&Keyspace, &str),
        in_use: &[Arc<MemoryDisk>],
    ) -> Option<Wreck> {
        let record = Record::read(keyspace, key)
            .filter(|it| !self.judged.contains(&(bucket, it.end.epoch)))?;
        let roll = keyspace.get(format!("{key}{FORMAT}:roll").as_bytes())?.text.as_ref()?;
        let Roll { mut seen, recovery } = rmp_serde::from_slice(roll).unwrap();
        self.recoveries.extend(recovery.map(|recovery| (bucket, recovery)));
        let listed = self.listed.entry((bucket, record.end.epoch)).or_default();
        listed.extend(record.in_sync.split(',').map(String::from));
        if !matches!(record.stage, Stage::Serving | Stage::Whole) {
            return None;
        }
        self.judged.insert((bucket, record.end.epoch));
        seen.see(record.end);
        let recovery = self.recoveries.remove(&bucket).unwrap_or_default();
        let lost: Vec<_> = self
            .written
            .extract_if(.., |it| it.bucket == bucket && !seen.has_seen(it.dot))
            .collect();
        let disk_of = |process: &str| self.disks.get(process);
        let is_there = |process: &str| {
            in_use.iter().any(|disk| disk_of(process).is_some_and(|it| Arc::ptr_eq(it, disk)))
        };
        let came_with_an_old_copy =
            recovery.answered.split(',').filter_map(disk_of).any(|it| it.is_old_copy.load(SeqCst));
        let mut vectors = HashMap::new();
        let is_excused = |Written { dot, in_sync, .. }: &&Written| {
            let mut has_it = |process: &String| {
                vectors
                    .entry(process.clone())
                    .or_insert_with(|| self.disks[process].vector(bucket))
                    .has_seen(*dot)
            };
            let was_confirmed =
                !in_sync.is_empty() && in_sync.iter().all(|(process, _)| has_it(process));
            let mut keepers = in_sync.iter().filter(|(process, _)| is_there(process));
            // The first and the second case: its disks are gone, or nobody knew to wait for them.
            let none_was_known = keepers
                .all(|(process, joined)| !seen.has_seen(*joined) && !listed.contains(process));
            let was_in_sync = |process: &str| {
                let disk = disk_of(process);
                in_sync
                    .iter()
                    .any(|(it, _)| disk.zip(disk_of(it)).is_some_and(|(a, b)| Arc::ptr_eq(a, b)))
            };
            let were_dropped =
                !recovery.stand_ins.is_empty() && !recovery.stand_ins.split(',').any(was_in_sync);
            was_confirmed
                && (recovery.is_forced || none_was_known || came_with_an_old_copy || were_dropped)
        };
        let excused: Vec<_> = lost.iter().filter(is_excused).collect();
        let changes =
            excused.iter().flat_map(|it| it.locks.iter().map(|lock| (it.at, lock.clone())));
        let is_from_before =
            |it: &&Written| it.bucket == bucket && it.dot.epoch != record.end.epoch;
        Some(Wreck {
            last_kept: self.written.iter().rfind(is_from_before).map_or(0, |it| it.at),
            span: excused.first()?.at..now,
            changes: changes.collect(),
            locks: Vec::new(),
            fence: record.fence,
        })
    }
}

/// A retry can report the change that an unanswered call made, and so is lost with it.
fn add_retries(Wreck { span, changes, .. }: &mut Wreck, turns: &[Turn]) {
    for turn in turns {
        let retries = turn.calls.windows(2).filter(|pair| pair[0].answer == Answer::Unknown);
        let sent = retries.map(|pair| pair[1].sent).filter(|sent| span.contains(sent));
        changes.extend(sent.map(|sent| (sent, turn.lock.clone())));
    }
}
