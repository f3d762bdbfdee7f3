//! The records of formats 1 and 2. Those had every time by the store's clock, and showed it less
//! the clock's offset. Format 3 has the times that users read by the wall clock.

use crate::store::protocol::{Change, Dot, Kind};

/// The first byte of the IDs of those marks that are not done marks.
const TALLY: u8 = 1;
const PAUSE: u8 = 2;
const PREFIX: u8 = 7;

/// Reads an earlier record from the front, while it writes the new one.
struct Rewrite<'a> {
    old: &'a [u8],
    new: Vec<u8>,
    offset: i64,
}

impl<'a> Rewrite<'a> {
    fn keep(&mut self, length: usize) -> Option<&'a [u8]> {
        self.old.split_off(..length).inspect(|bytes| self.new.extend(*bytes))
    }

    fn keep_fence(&mut self) -> Option<u64> {
        Some(f64::from_be_bytes(self.keep(8)?.try_into().ok()?) as u64)
    }

    fn keep_text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(self.keep(2)?.try_into().ok()?);
        self.keep(length.into())
    }

    fn take<const N: usize>(&mut self) -> Option<[u64; N]> {
        let bytes = self.old.split_off(..6 * N)?.as_chunks::<6>().0;
        Some(std::array::from_fn(|at| bytes[at].iter().fold(0, |sum, it| sum << 8 | *it as u64)))
    }

    fn write<const N: usize>(&mut self, times: [u64; N]) {
        times.iter().for_each(|time| self.new.extend(&time.to_be_bytes()[2..]));
    }

    /// A time of 0 means none.
    fn wall(&self, time: u64) -> u64 {
        if time == 0 { 0 } else { time.saturating_add_signed(-self.offset) }
    }

    /// This method and the next three return the thing's fence and its end.
    fn lease(&mut self) -> Option<(u64, u64)> {
        let fence = self.keep(18).and_then(|_| self.keep_fence())?;
        let [granted, ends, ttl, min_hold] = self.take()?;
        let hold_until = if min_hold > 0 { granted + 1 + min_hold } else { 0 };
        self.write([self.wall(granted), ends, ttl, hold_until]);
        self.keep(10).and_then(|_| self.keep_text()).and_then(|_| self.keep_text())?;
        if self.old.is_empty() {
            // Release 1 did not note the server that reported it.
            self.write([0]);
        }
        Some((fence, ends))
    }

    fn run(&mut self) -> Option<(u64, u64)> {
        let fence = self.keep_fence()?;
        let [started, finished, remember] = self.keep(5).and_then(|_| self.take())?;
        self.write([self.wall(started), self.wall(finished), finished, remember]);
        Some((fence, finished + 1 + remember))
    }

    fn mark(&mut self, tag: u8) -> Option<(u64, u64)> {
        let (fence, [order, ends]) = (self.keep_fence()?, self.take()?);
        let is_dated = matches!(tag, PAUSE | PREFIX | b' '..);
        self.write([if is_dated { self.wall(order) } else { order }, ends]);
        if tag == TALLY {
            self.keep(4).and_then(|_| self.run())?;
        } else if tag >= b' ' && self.keep_text().is_some() && self.old.is_empty() {
            // Release 1 noted only the owner. The outcome is "done", and the note is empty.
            self.new.extend([1, 0, 0]);
        }
        Some((fence, ends))
    }

    fn job(&mut self) -> Option<(u64, u64)> {
        let [due, last_done, remember, kept, paused_until] = self.take()?;
        let mut run = Rewrite { new: Vec::new(), ..*self };
        let run_ends = if run.old.is_empty() { 0 } else { run.run()?.1 };
        let ends =
            kept.max(run_ends).max(paused_until).max(if due > 0 { due + remember } else { 0 });
        self.write([ends, self.wall(due), due, self.wall(last_done), remember, kept, paused_until]);
        // No occasion has been checked.
        self.write([0, 0]);
        self.new.extend(run.new);
        self.old = run.old;
        Some((0, ends))
    }
}

/// Converts one record. `key` is its change's key, and `offset` is the earlier clock's offset. It
/// returns None if the record is cut short.
pub fn convert(dot: Dot, key: &[u8], record: &[u8], offset: i64) -> Option<Change> {
    let mut rewrite = Rewrite { old: record, new: Vec::new(), offset };
    let id = &key[key[1..].iter().position(|byte| *byte == 0)? + 2..];
    let (fence, ends) = match Kind::of_number(key[0])? {
        Kind::Lease | Kind::Hold => rewrite.lease(),
        Kind::Mark => rewrite.mark(*id.first()?),
        Kind::Job => rewrite.job(),
        Kind::Run => rewrite.run(),
        Kind::Member => None,
    }?;
    Some(Change::new(dot, key, (fence, ends, &[&rewrite.new, rewrite.old].concat())))
}
