//! What goes over the store's channel. Any message can be lost, so nothing depends on one.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::words;
use crate::domain::{Name, OnceId, TokenId};

words! {
    /// A message's first byte.
    Hint { Gossip, Turn, Finished, HoldersChanged, Paused, Wanted, Triggered, PrefixPaused }
}

pub enum Message {
    Wake(Wake),
    /// A request waits for something of this lock to be restored.
    Wanted(Name),
    Gossip(Gossip),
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
    /// A recovery pause has ended.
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
    Look {
        from: u64,
    },
    /// Changes to keep, for one server or for all: each time a ticket, a bucket, its epoch and
    /// its clock's offset.
    Keep {
        from: u64,
        to: Option<u64>,
        parcels: Vec<(u64, usize, u64, i64, ByteBuf)>,
    },
    Kept {
        from: u64,
        to: u64,
        tickets: Vec<u64>,
    },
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
            Hint::Wanted | Hint::Gossip | Hint::PrefixPaused => return Some(Self::Wanted(name)),
        }))
    }
}
