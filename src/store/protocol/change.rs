//! A change says that a thing exists, or that it has ended. `lua/lib/changes.lua` makes them. The
//! state folder stores these bytes too, so they are part of the stored format: see
//! `docs/storage.md`.

use std::sync::Arc;

use super::{Arg, Dot, Epoch, words};
use crate::domain::Name;

words! {
    Kind {
        Lease,
        /// A minimum hold is a thing of its own, which begins as its lease ends.
        Hold,
        /// A done mark, or one of the other things that `marks.lua` names.
        Mark,
        Job,
        /// One of a job's earlier runs.
        Run,
        /// A server has joined the set that is in sync.
        Member,
    }
}

words! {
    /// How far a change must get.
    Reach {
        /// Only this server's memory. Such a change has no dot, and its position is the bucket's
        /// last fence.
        Journal,
        /// Every server's copy, though no reply waits for that.
        Log,
        /// Every server's copy. It is not reported before it is on the disk of every server in
        /// sync.
        Disk,
    }
}

/// Its reach (1), then a key and a value, each after its length (2). The key is the kind (1), the
/// lock's name, a zero and an ID. The value is two flags (1), its epoch (6) and position (8), a
/// fence (8), when it ends (6), and its record.
#[derive(Debug, Clone, PartialEq)]
pub struct Change(Arc<[u8]>);

const KEY: usize = 3;
const ENDS: usize = 23;
const RECORD: usize = 29;
const HAS_ENDED: u8 = 1;
const SHADOWS: u8 = 2;

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

pub fn double(bytes: &[u8]) -> u64 {
    f64::from_be_bytes(*bytes.first_chunk().expect("the caller has checked the length")) as u64
}

pub fn six_bytes(bytes: &[u8]) -> u64 {
    bytes[..6].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Change {
    /// Takes one change from the front of the bytes.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let value_at = KEY + length_at(bytes, KEY - 2)? + 2;
        let length = length_at(bytes, value_at - 2).filter(|length| *length >= RECORD)?;
        Reach::of_number(bytes[0]).and(Kind::of_number(bytes[KEY]))?;
        Some(Self(bytes.split_off(..value_at + length)?.into()))
    }

    /// Makes the change for a thing that exists, from its fence, its end and its record.
    pub fn new(dot: Dot, key: &[u8], (fence, ends, record): (u64, u64, &[u8])) -> Self {
        let length = |length: usize| (length as u16).to_be_bytes();
        let parts: [&[u8]; _] = [
            &[Reach::Log as u8],
            &length(key.len()),
            key,
            &length(RECORD + record.len()),
            &[0],
            &dot.epoch.0.to_be_bytes()[2..],
            &(dot.position as f64).to_be_bytes(),
            &(fence as f64).to_be_bytes(),
            &ends.to_be_bytes()[2..],
            record,
        ];
        Self(parts.concat().into())
    }

    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes)
    }

    pub fn read_all(mut bytes: &[u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::take(&mut bytes))
    }

    /// Returns the common start of the keys of one lock's things of one kind.
    pub fn prefix(kind: Kind, name: &Name) -> Vec<u8> {
        [&[kind as u8], name.as_str().as_bytes(), &[0]].concat()
    }

    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.0
    }

    pub fn reach(&self) -> Reach {
        Reach::of_number(self.0[0]).expect("`take` checked it")
    }

    pub fn key(&self) -> &[u8] {
        &self.0[KEY..KEY + usize::from(u16::from_be_bytes([self.0[KEY - 2], self.0[KEY - 1]]))]
    }

    fn value(&self) -> &[u8] {
        &self.0[KEY + self.key().len() + 2..]
    }

    pub fn kind(&self) -> Kind {
        Kind::of_number(self.0[KEY]).expect("`take` checked it")
    }

    pub fn name(&self) -> &[u8] {
        self.key()[1..].split(|byte| *byte == 0).next().unwrap_or_default()
    }

    /// The server that a `Kind::Member` is about.
    pub fn member(&self) -> Option<&str> {
        let id = self.key().get(3..self.key().len().checked_sub(8)?)?;
        str::from_utf8(id).ok().filter(|_| self.kind() == Kind::Member)
    }

    pub fn has_ended(&self) -> bool {
        self.value()[0] & HAS_ENDED > 0
    }

    /// Whether a copy stores this change. It stores an ending only if the vector might not show it.
    pub fn is_kept(&self) -> bool {
        self.value()[0] & (HAS_ENDED | SHADOWS) != HAS_ENDED
    }

    pub fn dot(&self) -> Dot {
        Dot { epoch: Epoch(six_bytes(&self.value()[1..])), position: double(&self.value()[7..]) }
    }

    pub fn fence(&self) -> u64 {
        double(&self.value()[15..])
    }

    /// When the thing ends, or would have, by the store's clock.
    pub fn ends(&self) -> u64 {
        six_bytes(&self.value()[ENDS..])
    }

    pub fn record(&self) -> &[u8] {
        &self.value()[RECORD..]
    }

    /// Returns the same change for a clock that is `by` milliseconds ahead. `lib/shift.lua` moves
    /// the times inside its record.
    pub fn shifted(&self, by: i64) -> Self {
        if by == 0 {
            return self.clone();
        }
        let (mut bytes, at) = (self.0.to_vec(), self.0.len() - self.value().len() + ENDS);
        bytes[at..at + 6]
            .copy_from_slice(&self.ends().saturating_add_signed(by).to_be_bytes()[2..]);
        Self(bytes.into())
    }
}

impl Arg for Change {
    fn write(&self, out: &mut Vec<u8>) {
        self.0[..].write(out);
    }
}
