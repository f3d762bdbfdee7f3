//! What goes over the store's channel. Any message can be lost, so nothing depends on one.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Change, Dot, Epoch, double, six_bytes, words};
use crate::domain::{Name, OnceId, TokenId};

words! {
    /// A message's first byte.
    Hint { Gossip, Turn, Finished, HoldersChanged, Paused, Wanted, Triggered, PrefixPaused, Logged }
}

pub enum Message {
    Wake(Wake),
    /// A request waits for this lock's bucket to be merged.
    Wanted(Name),
    Gossip(Gossip),
    Logged(Vec<Segment>),
}

/// A place in a bucket's log: a position, and the random tag that it was given.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    pub position: u64,
    pub tag: u64,
}

/// What one operation added to a bucket's log. A position with no change in it is a barrier.
#[derive(Debug, Clone)]
pub struct Segment {
    pub bucket: usize,
    pub epoch: Epoch,
    pub from: Cursor,
    pub to: Cursor,
    /// The offset of the clock by which these changes end.
    pub offset: i64,
    pub changes: Vec<Change>,
}

impl Segment {
    /// Takes one segment from the front of the bytes, as `lib/log.lua` packs it.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let head = bytes.split_off(..47)?;
        let cursor =
            |at: usize| Cursor { position: double(&head[at..]), tag: six_bytes(&head[at + 8..]) };
        let length = u32::from_be_bytes(*head.last_chunk()?) as usize;
        let changes = Change::read_all(bytes.split_off(..length)?).collect();
        let (bucket, epoch) = (head[0].into(), Epoch(six_bytes(&head[1..])));
        let offset = f64::from_be_bytes(*head[35..].first_chunk()?) as i64;
        Some(Self { bucket, epoch, from: cursor(7), to: cursor(21), offset, changes })
    }
}

/// A hint for sleeping requests that trying again is worthwhile.
#[derive(Debug, Clone, PartialEq)]
pub enum Wake {
    /// This token is at the head of the line, or has just lost its place.
    Turn {
        name: Name,
        token: TokenId,
        after: Duration,
    },
    /// This token's turn comes with the next release.
    Next {
        name: Name,
        token: TokenId,
    },
    Finished {
        name: Name,
        once: OnceId,
    },
    HoldersChanged {
        name: Name,
    },
    Paused {
        name: Name,
    },
    PrefixPaused {
        start: String,
    },
    Triggered {
        name: Name,
    },
    /// A recovery has ended.
    Resumed {
        bucket: usize,
    },
    /// Hints may have been missed.
    Everyone,
}

/// From one server to the others.
#[derive(Debug, Serialize, Deserialize)]
pub enum Gossip {
    /// Something has changed, so the next heartbeats should not wait.
    Look { from: u64 },
    /// How far the sender's disk has the log, in some buckets.
    Synced { from: String, buckets: Vec<(usize, Dot)> },
    /// A reply waits for the servers in sync, and has not heard from all.
    Ask { bucket: usize },
}

pub type WakeSink = Arc<dyn Fn(Wake) + Send + Sync>;
pub type MessageSink = Arc<dyn Fn(Message) + Send + Sync>;

impl Gossip {
    pub fn encode(&self) -> Vec<u8> {
        let mut message = vec![Hint::Gossip as u8];
        rmp_serde::encode::write(&mut message, self).expect("a Vec takes any bytes");
        message
    }
}

impl Wake {
    pub fn encode_prefix_paused(start: &str) -> Vec<u8> {
        [&[Hint::PrefixPaused as u8], start.as_bytes()].concat()
    }
}

impl Message {
    /// Reads what `wake.lua` published.
    pub fn decode(message: &[u8]) -> Option<Self> {
        let (hint, rest) = message.split_first()?;
        let hint = Hint::of_number(*hint)?;
        if hint == Hint::Gossip {
            return rmp_serde::from_slice(rest).ok().map(Self::Gossip);
        } else if hint == Hint::Logged {
            let mut rest = rest;
            return Some(Self::Logged(std::iter::from_fn(|| Segment::take(&mut rest)).collect()));
        } else if hint == Hint::PrefixPaused {
            return Some(Self::Wake(Wake::PrefixPaused {
                start: str::from_utf8(rest).ok()?.into(),
            }));
        }
        let (&[d0, d1, d2, d3, d4, d5, n0, n1], rest) = rest.split_first_chunk()?;
        let after = Duration::from_millis(u64::from_be_bytes([0, 0, d0, d1, d2, d3, d4, d5]));
        let (subject, name) = rest.split_at_checked(u16::from_be_bytes([n0, n1]).into())?;
        let name = str::from_utf8(name).ok()?.parse().ok()?;
        Some(Self::Wake(match hint {
            Hint::Turn => Wake::Turn { name, token: subject.try_into().ok()?, after },
            Hint::Finished => {
                Wake::Finished { name, once: str::from_utf8(subject).ok()?.parse().ok()? }
            }
            Hint::HoldersChanged => Wake::HoldersChanged { name },
            Hint::Paused => Wake::Paused { name },
            Hint::Triggered => Wake::Triggered { name },
            Hint::Wanted | Hint::Gossip | Hint::PrefixPaused | Hint::Logged => {
                return Some(Self::Wanted(name));
            }
        }))
    }
}
