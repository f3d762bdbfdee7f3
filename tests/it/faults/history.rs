//! What clients saw and what was done to them. Times are microseconds on one monotonic clock.

use std::{collections::BTreeMap, ops::Range};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Acquire { keeps_place: bool },
    Renew,
    Release { done: bool },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// `until` is the client's deadline.
    Lease {
        fence: u64,
        until: u64,
    },
    Released,
    Held,
    AlreadyDone,
    Lost,
    /// An outage, a pause or no reply. It may have taken effect.
    Unknown,
    Unexpected(String),
}

#[derive(Debug, Clone)]
pub struct Call {
    pub action: Action,
    pub sent: u64,
    pub received: u64,
    pub answer: Answer,
}

/// Everything done with one token, in order.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    pub lock: String,
    /// The most holders that it allows, itself included. None if it is exclusive.
    pub max_holders: Option<usize>,
    pub once: Option<String>,
    pub calls: Vec<Call>,
}

impl Turn {
    pub fn began(&self) -> u64 {
        self.calls[0].sent
    }

    /// The replies with a lease, with their fences and deadlines, up to the first release.
    pub fn leases(&self) -> impl Iterator<Item = (&Call, u64, u64)> {
        let before_release =
            self.calls.iter().take_while(|call| !matches!(call.action, Action::Release { .. }));
        before_release.filter_map(|call| match call.answer {
            Answer::Lease { fence, until } => Some((call, fence, until)),
            _ => None,
        })
    }

    pub fn release(&self) -> Option<&Call> {
        self.calls.iter().find(|call| matches!(call.action, Action::Release { .. }))
    }

    /// When the client counted on each lease, by fence.
    pub fn holds(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        let released = self.release().map_or(u64::MAX, |release| release.sent);
        let holds = self
            .leases()
            .map(move |(call, fence, until)| (call.received..until.min(released), fence));
        holds.filter(|(span, _)| !span.is_empty())
    }
}

/// What a fault may take from Redis.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Loss {
    Nothing,
    UnconfirmedWrites,
    Everything,
}

#[derive(Debug, Clone)]
pub struct Episode {
    pub fault: String,
    /// From the fault until every client has made progress again.
    pub span: Range<u64>,
    pub loss: Loss,
}

#[derive(Default)]
pub struct History {
    pub turns: Vec<Turn>,
    pub episodes: Vec<Episode>,
    /// Every replica confirms grants, renewals and done marks.
    pub confirmed: bool,
    /// Keys that outlived every lease, place and done mark.
    pub leftovers: Vec<String>,
    /// Some client was never granted anything after the faults had healed.
    pub stuck: bool,
}

impl History {
    pub fn by_lock(&self) -> impl Iterator<Item = Vec<&Turn>> {
        let mut locks: BTreeMap<&str, Vec<&Turn>> = BTreeMap::new();
        for turn in &self.turns {
            locks.entry(&turn.lock).or_default().push(turn);
        }
        locks.into_values().map(|mut turns| {
            turns.sort_by_key(|turn| turn.began());
            turns
        })
    }

    pub fn disturbed(&self, span: Range<u64>, at_least: Loss) -> bool {
        let overlaps = |other: &Range<u64>| other.start <= span.end && span.start <= other.end;
        self.episodes.iter().any(|episode| episode.loss >= at_least && overlaps(&episode.span))
    }

    /// Whether a reported grant, renewal or done mark may have been lost in this time.
    pub fn may_forget(&self, span: Range<u64>) -> bool {
        self.disturbed(
            span,
            if self.confirmed { Loss::Everything } else { Loss::UnconfirmedWrites },
        )
    }
}
