//! What `lua/lib/changes.lua` tells: that a thing is there, or that it has ended. The state folder
//! stores these bytes too, so they are stored format: see `docs/storage.md`.

use std::sync::Arc;

use super::{Arg, words};
use crate::domain::Name;

words! {
    /// Things are restored in this order.
    Kind {
        Lease,
        /// A minimum hold is a thing of its own, which begins as its lease ends.
        Hold,
        /// A done mark, or one of the other things that `marks.lua` names.
        Mark,
        Job,
        /// One of a job's earlier runs.
        Run,
    }
}

words! {
    /// How far a change must get.
    Reach {
        /// This server's memory. Its position is only the bucket's counter when it was made.
        Journal,
        /// Every server's copy, in time.
        Log,
        /// The same, and it is not reported before it is on disk and on one more machine.
        Disk,
    }
}

/// Its reach (1) and position (8), then a key and a value, each after its length (2). The key is
/// the kind (1), the lock's name, a zero and an ID. The value is whether it has ended (1), a
/// fence (8), when it ends (6), and its record.
#[derive(Debug, Clone, PartialEq)]
pub struct Change(Arc<[u8]>);

const KEY: usize = 11;
const RECORD: usize = 15;

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

fn double(bytes: &[u8]) -> u64 {
    f64::from_be_bytes(*bytes.first_chunk().expect("`take` checked the length")) as u64
}

impl Change {
    /// Takes one from the front.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let value_at = KEY + length_at(bytes, KEY - 2)? + 2;
        let length = length_at(bytes, value_at - 2).filter(|length| *length >= RECORD)?;
        Reach::of_number(bytes[0]).and(Kind::of_number(bytes[KEY]))?;
        Some(Self(bytes.split_off(..value_at + length)?.into()))
    }

    /// Something lasting that is there. `value` is its fence, its end and its record.
    pub fn new(position: u64, key: &[u8], (fence, ends, record): (u64, u64, &[u8])) -> Self {
        let length = |length: usize| (length as u16).to_be_bytes();
        let parts: [&[u8]; _] = [
            &[Reach::Log as u8],
            &(position as f64).to_be_bytes(),
            &length(key.len()),
            key,
            &length(RECORD + record.len()),
            &[0],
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

    /// What the keys of one lock's things of a kind start with.
    pub fn prefix(kind: Kind, name: &Name) -> Vec<u8> {
        [&[kind as u8], name.as_str().as_bytes(), &[0]].concat()
    }

    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.0
    }

    pub fn reach(&self) -> Reach {
        Reach::of_number(self.0[0]).expect("`take` checked it")
    }

    pub fn position(&self) -> u64 {
        double(&self.0[1..])
    }

    pub fn key(&self) -> &[u8] {
        &self.0[KEY..KEY + usize::from(u16::from_be_bytes([self.0[KEY - 2], self.0[KEY - 1]]))]
    }

    fn value_at(&self) -> usize {
        KEY + self.key().len() + 2
    }

    pub fn kind(&self) -> Kind {
        Kind::of_number(self.0[KEY]).expect("`take` checked it")
    }

    pub fn is_lease(&self) -> bool {
        matches!(self.kind(), Kind::Lease | Kind::Hold)
    }

    /// A done mark, or a tally of attempts, whose ID starts with the byte 1.
    pub fn is_of_an_occasion(&self) -> bool {
        self.kind() == Kind::Mark && matches!(self.key()[self.name().len() + 2], 1 | b' '..)
    }

    pub fn name(&self) -> &[u8] {
        self.key()[1..].split(|byte| *byte == 0).next().unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        self.0[self.value_at()] == 1
    }

    pub fn fence(&self) -> u64 {
        double(&self.0[self.value_at() + 1..])
    }

    /// When the thing ends, or would have, by the store's clock.
    pub fn ends(&self) -> u64 {
        let at = self.value_at() + 9;
        self.0[at..at + 6].iter().fold(0, |time, byte| time << 8 | u64::from(*byte))
    }

    pub fn record(&self) -> &[u8] {
        &self.0[self.value_at() + RECORD..]
    }

    /// The same change by a clock that is so far ahead. `lib/shift.lua` moves its other times.
    pub fn shifted(&self, by: i64) -> Self {
        if by == 0 {
            return self.clone();
        }
        let (mut bytes, at) = (self.0.to_vec(), self.value_at() + 9);
        bytes[at..at + 6]
            .copy_from_slice(&self.ends().saturating_add_signed(by).to_be_bytes()[2..]);
        Self(bytes.into())
    }

    /// The ending of this thing, at a position.
    pub fn ending(&self, position: u64) -> Self {
        let at = self.value_at();
        let mut bytes = self.0[..at + RECORD].to_vec();
        bytes[1..9].copy_from_slice(&(position as f64).to_be_bytes());
        bytes[at - 2..=at].copy_from_slice(&[0, RECORD as u8, 1]);
        Self(bytes.into())
    }
}

impl Arg for Change {
    fn write(&self, out: &mut Vec<u8>) {
        self.0[..].write(out);
    }
}
