//! The choices that other crons make at random. Here they follow from the job's name, so that
//! hosts agree.

use sha2::{Digest, Sha256};

/// What a `~` with no bounds chooses from, in the five fields. Every month has such a day.
const RANGES: [(u32, u32); 5] = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)];

/// In seconds, for `RANDOM_DELAY`.
pub fn delay(name: &str, most_minutes: u32) -> u32 {
    choose(name, RANGES.len(), (most_minutes * 60).max(1))
}

/// A number below `count`. Each `purpose` chooses independently.
fn choose(name: &str, purpose: usize, count: u32) -> u32 {
    let digest = Sha256::digest(format!("{purpose} {name}"));
    u32::from_be_bytes(*digest.first_chunk().expect("a digest is long enough")) % count
}

/// Replaces `A~B` by one value of that range, and `A~B/N` by the range from one of its first N
/// values. What is malformed stays, for the parser to refuse.
pub fn settle_tildes(schedule: &str, name: &str) -> String {
    let settle = |at: usize, part: &str| {
        let (range, step) =
            part.split_once('/').map_or((part, None), |(it, step)| (it, Some(step)));
        let ((from, to), (least, most)) = (range.split_once('~')?, *RANGES.get(at)?);
        let bound = |text: &str, usual| match text {
            "" => Some(usual),
            _ => text.parse::<u8>().ok().map(u32::from),
        };
        let (from, to) = (bound(from, least)?, bound(to, most)?);
        let count = to.checked_sub(from)? + 1;
        Some(match step.map(|step| step.parse::<std::num::NonZeroU32>()).transpose().ok()? {
            Some(step) => format!("{}-{to}/{step}", from + choose(name, at, count.min(step.get()))),
            None => (from + choose(name, at, count)).to_string(),
        })
    };
    let field = |(at, field): (usize, &str)| {
        let parts = field.split(',').map(|part| settle(at, part).unwrap_or(part.into()));
        parts.collect::<Vec<_>>().join(",")
    };
    schedule.split_whitespace().enumerate().map(field).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_are_spread_over_the_whole_range_and_no_further() {
        let all = |schedule| {
            (0..200).map(|name| settle_tildes(schedule, &name.to_string())).collect::<BTreeSet<_>>()
        };
        assert_eq!(Vec::from_iter(all("10~12 3")), ["10 3", "11 3", "12 3"]);
        assert_eq!(Vec::from_iter(all("~/2 3")), ["0-59/2 3", "1-59/2 3"]);
        assert_eq!(all("0 ~").len(), 24);
        assert_eq!(Vec::from_iter(all("9~3 ~/0")), ["9~3 ~/0"]);
    }
}
