//! This server's sleeping requests, found by lock and by what they wait to hear.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::bell::Bell;
use crate::{
    lock::{Name, OnceId, TokenId},
    store::{Refreshed, Wake},
};

/// Refreshes of a lock that may fail in a row before its sleepers look for themselves.
const QUIET_FAILURES: u32 = 5;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Turn(TokenId),
    Finished(OnceId),
    /// Any version but this one. It sorts last, so that watchers are one range.
    Change(String),
}

#[derive(Default)]
struct Room {
    bells: BTreeMap<(Topic, u64), Arc<Bell>>,
    failures: u32,
}

impl Room {
    fn ring(&self, topic: Topic, after: Duration) {
        for (_, bell) in self.bells.range((topic.clone(), 0)..=(topic, u64::MAX)) {
            bell.ring(after);
        }
    }

    fn ring_all(&self) {
        self.bells.values().for_each(|bell| bell.ring(Duration::ZERO));
    }

    fn watchers(&self) -> impl Iterator<Item = (&Topic, &Arc<Bell>)> {
        let watchers = self.bells.range((Topic::Change(String::new()), 0)..);
        watchers.map(|((topic, _), bell)| (topic, bell))
    }
}

#[derive(Default)]
pub struct Hub {
    rooms: Mutex<HashMap<Name, Room>>,
    seats_given: AtomicU64,
}

/// A request's registration. It must be made before the first look at the store.
pub struct Seat<'a> {
    hub: &'a Hub,
    name: &'a Name,
    topics: Vec<Topic>,
    number: u64,
    pub bell: Arc<Bell>,
}

/// Who sleeps on one lock.
pub struct Sleepers {
    pub tokens: Vec<TokenId>,
    pub watched: bool,
}

impl Hub {
    pub fn seat<'a>(&'a self, name: &'a Name, topics: Vec<Topic>) -> Seat<'a> {
        let (number, bell) = (self.seats_given.fetch_add(1, Relaxed), Arc::<Bell>::default());
        let entries = topics.iter().map(|topic| ((topic.clone(), number), Arc::clone(&bell)));
        self.rooms.lock().unwrap().entry(name.clone()).or_default().bells.extend(entries);
        Seat { hub: self, name, topics, number, bell }
    }

    pub fn wake(&self, wake: Wake) {
        match wake {
            Wake::Turn { name, token, after } => {
                self.in_room(&name, |room| room.ring(Topic::Turn(token), after));
            }
            Wake::Finished { name, once } => {
                self.in_room(&name, |room| room.ring(Topic::Finished(once), Duration::ZERO));
            }
            Wake::HoldersChanged { name } => {
                self.in_room(&name, |room| {
                    room.watchers().for_each(|(_, bell)| bell.ring(Duration::ZERO))
                });
            }
            // The next refresh repeats every other kind of hint.
            Wake::Everyone => {
                let rooms = self.rooms.lock().unwrap();
                let bells = rooms.values().flat_map(|room| &room.bells);
                let for_once = bells.filter(|((topic, _), _)| matches!(topic, Topic::Finished(_)));
                for_once.for_each(|(_, bell)| bell.ring(Duration::ZERO));
            }
        }
    }

    pub fn ring_everyone(&self) {
        self.rooms.lock().unwrap().values().for_each(Room::ring_all);
    }

    pub fn names(&self) -> Vec<Name> {
        self.rooms.lock().unwrap().keys().cloned().collect()
    }

    pub fn sleepers(&self, name: &Name) -> Option<Sleepers> {
        self.in_room(name, |room| {
            let tokens = room.bells.keys().map_while(|(topic, _)| match topic {
                Topic::Turn(token) => Some(*token),
                _ => None,
            });
            Sleepers { tokens: tokens.collect(), watched: room.watchers().next().is_some() }
        })
    }

    /// Passes on what a refresh found.
    pub fn refreshed(&self, name: &Name, found: Refreshed) {
        self.in_room(name, |room| {
            room.failures = 0;
            let placeless = found.without_place.into_iter().map(|token| (token, Duration::ZERO));
            for (token, after) in placeless.chain(found.head) {
                room.ring(Topic::Turn(token), after);
            }
            let current = Topic::Change(found.version);
            for (_, bell) in room.watchers().filter(|(seen, _)| **seen != current) {
                bell.ring(Duration::ZERO);
            }
        });
    }

    pub fn refresh_failed(&self, name: &Name) {
        self.in_room(name, |room| {
            room.failures += 1;
            if room.failures.is_multiple_of(QUIET_FAILURES) {
                room.ring_all();
            }
        });
    }

    fn in_room<T>(&self, name: &Name, visit: impl FnOnce(&mut Room) -> T) -> Option<T> {
        self.rooms.lock().unwrap().get_mut(name).map(visit)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut rooms = self.hub.rooms.lock().unwrap();
        let Some(room) = rooms.get_mut(self.name) else { return };
        for topic in self.topics.drain(..) {
            room.bells.remove(&(topic, self.number));
        }
        if room.bells.is_empty() {
            rooms.remove(self.name);
        }
    }
}
