//! Dots and version vectors. Their bytes are stored format, and `lua/lib/vector.lua` reads them too.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;

use super::Arg;

/// The random ID of an epoch, which is a bucket's life between two losses.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
pub struct Epoch(pub u64);

/// Names one change: its epoch, and its position in the log.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
pub struct Dot {
    pub epoch: Epoch,
    pub position: u64,
}

/// The highest position seen in each epoch. A copy that has seen a dot, and does not hold it,
/// knows that this version of the thing has ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Vector(BTreeMap<Epoch, u64>);

/// An entry has 6 bytes for the epoch and 8 for the position.
const ENTRY: usize = 14;

impl Vector {
    pub fn position(&self, epoch: Epoch) -> u64 {
        self.0.get(&epoch).copied().unwrap_or(0)
    }

    pub fn has_seen(&self, dot: Dot) -> bool {
        self.position(dot.epoch) >= dot.position
    }

    pub fn has_seen_all(&self, other: &Self) -> bool {
        other.dots().all(|dot| self.has_seen(dot))
    }

    pub fn see(&mut self, dot: Dot) {
        if !self.has_seen(dot) {
            self.0.insert(dot.epoch, dot.position);
        }
    }

    /// The last dot of each epoch.
    pub fn dots(&self) -> impl Iterator<Item = Dot> {
        self.0.iter().map(|(epoch, position)| Dot { epoch: *epoch, position: *position })
    }
}

impl Arg for Epoch {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }
}

impl Arg for Vector {
    fn write(&self, out: &mut Vec<u8>) {
        let mut bytes = Vec::new();
        for Dot { epoch, position } in self.dots() {
            bytes.extend(&epoch.0.to_be_bytes()[2..]);
            bytes.extend((position as f64).to_be_bytes());
        }
        bytes[..].write(out);
    }
}

impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let entry = |&[a, b, c, d, e, f, ref position @ ..]: &[u8; ENTRY]| {
            let epoch = Epoch(u64::from_be_bytes([0, 0, a, b, c, d, e, f]));
            (epoch, f64::from_be_bytes(*position) as u64)
        };
        Ok(Self(ByteBuf::deserialize(from)?.as_chunks().0.iter().map(entry).collect()))
    }
}
