//! What Redis and a state folder both are, and the one merge between them.

use std::collections::BTreeMap;

use super::Rule;
use crate::store::protocol::{Dot, Epoch, Vector};

pub type Process = u8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A process is in sync. Each joining is a thing of its own.
    Member(Process, Dot),
    Thing(u8),
}

/// One version of a thing, or its ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub dot: Dot,
    pub has_ended: bool,
    /// When it expires.
    pub ends: u8,
    /// It replaced a version that the vector did not cover.
    pub shadows: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Replica {
    pub seen: Vector,
    pub entries: BTreeMap<Key, Entry>,
}

impl Replica {
    pub fn live(&self) -> impl Iterator<Item = (Key, Entry)> {
        self.entries.iter().filter(|(_, it)| !it.has_ended).map(|(key, entry)| (*key, *entry))
    }

    pub fn members(&self) -> impl Iterator<Item = (Process, Dot)> {
        self.live().filter_map(|(key, _)| match key {
            Key::Member(process, dot) => Some((process, dot)),
            Key::Thing(_) => None,
        })
    }

    /// Whether it lists the process, and has everything up to its joining.
    pub fn shows_in_sync(&self, process: Process) -> bool {
        self.members().any(|(member, dot)| member == process && self.seen.has_seen(dot))
    }

    /// An ending is kept only while a vector might not show it.
    pub fn put(&mut self, key: Key, entry: Entry) {
        match entry.has_ended && !entry.shadows {
            true => self.entries.remove(&key),
            false => self.entries.insert(key, entry),
        };
    }

    /// The first half of a merge: drops this version if the other has seen it, and lacks it.
    pub fn drop_if_ended_in(&mut self, other: &Self, key: Key, off: Option<Rule>) {
        let Some(own) = self.entries.get(&key).filter(|own| !own.has_ended) else { return };
        let has_seen = other.seen.has_seen(own.dot) || off == Some(Rule::DropOnlyWhatWasSeen);
        if has_seen && other.entries.get(&key).is_none_or(|theirs| theirs.dot != own.dot) {
            self.entries.remove(&key);
        }
    }

    /// The second half: takes the other's version if it is news. Of two, the later stays.
    pub fn take_if_unseen(&mut self, other: &Self, key: Key, off: Option<Rule>) {
        let Some(theirs) = other.entries.get(&key) else { return };
        let is_news = !self.seen.has_seen(theirs.dot) || off == Some(Rule::TakeOnlyTheUnseen);
        if is_news && self.entries.get(&key).is_none_or(|own| own.dot < theirs.dot) {
            self.put(key, *theirs);
        }
    }

    pub fn merge_key(&mut self, other: &Self, key: Key, off: Option<Rule>) {
        self.drop_if_ended_in(other, key, off);
        self.take_if_unseen(other, key, off);
    }

    /// The same from Redis to a copy, which takes any news and does not compare it with what it has.
    pub fn copy_key(&mut self, redis: &Self, key: Key) {
        self.drop_if_ended_in(redis, key, None);
        if let Some(news) = self.news_in(redis, key) {
            self.put(key, news);
        }
    }

    fn news_in(&self, other: &Self, key: Key) -> Option<Entry> {
        other.entries.get(&key).filter(|theirs| !self.seen.has_seen(theirs.dot)).copied()
    }

    /// Whether copying would replace a version that Redis, now in `epoch`, has yet to see, with one
    /// that may be earlier.
    pub fn must_merge_first(&self, redis: &Self, epoch: Epoch, key: Key) -> bool {
        self.entries.get(&key).zip(self.news_in(redis, key)).is_some_and(|(own, news)| {
            let is_unmerged = self.seen.has_seen(own.dot) && !redis.seen.has_seen(own.dot);
            is_unmerged && ![epoch, own.dot.epoch].contains(&news.dot.epoch)
        })
    }

    pub fn keys_with(&self, other: &Self) -> Vec<Key> {
        let mut keys: Vec<_> = self.entries.keys().chain(other.entries.keys()).copied().collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    pub fn see_all_of(&mut self, seen: &Vector) {
        seen.dots().for_each(|dot| self.seen.see(dot));
    }
}
