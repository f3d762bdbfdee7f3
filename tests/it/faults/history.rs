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
    /// With the fences of the holders that it shows.
    Held(Vec<u64>),
    AlreadyDone,
    Spent,
    Lost,
    /// An outage, a pause or no reply. It may have taken effect.
    Unknown,
    Unexpected(String),
}

#[derive(Debug, Clone)]
pub struct Call {
    pub action: Action,
    pub server: usize,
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
    pub remember_ms: u64,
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

    /// When the client could count on each lease, by fence. Whatever is forgotten, that is for
    /// at least the grace.
    pub fn holds(&self, history: &History) -> impl Iterator<Item = (Range<u64>, u64)> {
        let released = self.release().map_or(u64::MAX, |release| release.sent);
        let holds = self.leases().map(move |(call, fence, until)| {
            let (until, graced) = (until.min(released), call.sent + history.grace);
            let is_long = history.grace > 0 && until > graced;
            let until =
                if is_long { until.min(history.forgotten_at(call).max(graced)) } else { until };
            (call.received..until, fence)
        });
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
    /// From the fault until Redis has healed.
    pub span: Range<u64>,
    pub loss: Loss,
}

/// A time in which a server could not reach Redis.
#[derive(Debug, Clone)]
pub struct Absence {
    pub server: usize,
    pub span: Range<u64>,
    /// It died, or its journal was full.
    pub forgot: bool,
}

/// How long a server that is back may take to reach Redis.
const RECONNECTS: u64 = 2_500_000;

#[derive(Default)]
pub struct History {
    pub turns: Vec<Turn>,
    pub episodes: Vec<Episode>,
    pub absences: Vec<Absence>,
    pub grace: u64,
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

    /// From when what this call reported may be forgotten. The Memory promise ends only where a
    /// loss meets a server that has died, or that is away for about the grace.
    pub fn forgotten_at(&self, call: &Call) -> u64 {
        // Replicas never confirm a release.
        let confirmed = self.confirmed && matches!(call.answer, Answer::Lease { .. });
        let enough = if confirmed { Loss::Everything } else { Loss::UnconfirmedWrites };
        let losses = self.losses(enough).filter(|loss| loss.end >= call.sent);
        let forgets = |loss: &Range<u64>| {
            let mut absences = self.absences.iter().filter(|absence| absence.server == call.server);
            self.is_late(call.server, loss)
                || absences.any(|Absence { span, forgot, .. }| {
                    *forgot && span.end >= call.sent && span.start <= loss.end + self.grace
                })
        };
        losses.filter(forgets).map(|loss| loss.start).min().unwrap_or(u64::MAX)
    }

    /// Whether a loss came between the two calls, and the first's server is still away at the second.
    pub fn is_yet_to_put_back(&self, first: &Call, second: &Call) -> bool {
        let is_away = |Absence { server, span, .. }: &Absence| {
            *server == first.server
                && span.start <= second.received
                && second.sent <= span.end + RECONNECTS
        };
        self.disturbed(first.sent..second.received, Loss::UnconfirmedWrites)
            && self.absences.iter().any(is_away)
    }

    /// Whether some server may have put back, in this time, what it did not know had ended.
    pub fn has_latecomer(&self, span: Range<u64>) -> bool {
        let losses = self.losses(Loss::UnconfirmedWrites);
        let mut losses = losses.filter(|loss| loss.start <= span.end && loss.end >= span.start);
        losses.any(|loss| (0..3).any(|server| self.is_late(server, &loss)))
    }

    fn losses(&self, at_least: Loss) -> impl Iterator<Item = Range<u64>> {
        let losses = self.episodes.iter().filter(move |episode| episode.loss >= at_least);
        losses.map(|episode| episode.span.clone())
    }

    fn is_late(&self, server: usize, loss: &Range<u64>) -> bool {
        let absences = self.absences.iter().filter(|absence| absence.server == server);
        let mut spans: Vec<_> = absences.map(|absence| absence.span.clone()).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let joins = next.start <= span.end + RECONNECTS;
            span.end = if joins { span.end.max(next.end) } else { span.end };
            joins
        });
        spans.iter().any(|span| {
            let back = span.end + RECONNECTS;
            back - span.start >= self.grace
                && span.start <= loss.end + RECONNECTS
                && loss.start <= back
        })
    }
}
