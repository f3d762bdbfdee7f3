//! Keys with Redis's types.

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub type Bytes = Vec<u8>;

/// A key is a string, a hash or a sorted set. The scripts never use one key as two types.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    pub text: Option<Bytes>,
    pub hash: HashMap<Bytes, Bytes>,
    pub sorted: SortedSet,
}

/// Every score that the scripts use is a whole number.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SortedSet {
    pub scores: HashMap<Bytes, i64>,
    pub order: BTreeSet<(i64, Bytes)>,
}

impl SortedSet {
    pub fn insert(&mut self, score: i64, member: &[u8]) {
        self.remove(member);
        self.scores.insert(member.to_vec(), score);
        self.order.insert((score, member.to_vec()));
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.scores
            .remove_entry(member)
            .is_some_and(|(member, score)| self.order.remove(&(score, member)))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Keyspace {
    /// The time that the `TIME` command gives.
    pub now_us: i64,
    /// The text that the `INFO` command gives.
    pub info: String,
    /// Messages that the last script published.
    pub published: Vec<Bytes>,
    entries: BTreeMap<Bytes, Entry>,
}

impl Keyspace {
    pub fn get(&self, key: &[u8]) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// Changes a key, creating it first and deleting it if it is left empty.
    pub fn change<T>(&mut self, key: &[u8], change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entries.entry(key.to_vec()).or_default();
        let result = change(entry);
        if entry.text.is_none() && entry.hash.is_empty() && entry.sorted.order.is_empty() {
            self.delete(key);
        }
        result
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.entries.remove(key);
    }

    #[cfg(test)]
    pub fn keys(&self) -> Vec<String> {
        self.entries.keys().map(|key| String::from_utf8_lossy(key).into_owned()).collect()
    }
}
