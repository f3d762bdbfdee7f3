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

    /// When the client could count on each lease, by fence. Whatever is lost, that is for
    /// at least the grace.
    pub fn holds(&self, history: &History) -> impl Iterator<Item = (Range<u64>, u64)> {
        let released = self.release().map_or(u64::MAX, |release| release.sent);
        let holds = self.leases().map(move |(call, fence, until)| {
            let (until, graced) = (until.min(released), call.sent + history.grace);
            let is_long = history.grace > 0 && until > graced;
            let until = if is_long {
                until.min(history.last_copy_lost_at(self, call).max(graced))
            } else {
                until
            };
            (call.received..until, fence)
        });
        holds.filter(|(span, _)| !span.is_empty())
    }
}

/// What a fault may take from Redis.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Loss {
    Nothing,
    /// Its data stays, but grants may pause.
    Time,
    UnconfirmedWrites,
    Everything,
}

/// What a fault may do to the store's clock.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum ClockEffect {
    None,
    MayLoseTime,
    /// Some clock is wrong, so a lease may also end within its holder's margin.
    Wrong,
}

#[derive(Debug, Clone)]
pub struct Episode {
    pub fault: String,
    /// From the fault until Redis has healed.
    pub span: Range<u64>,
    pub loss: Loss,
    pub clock: ClockEffect,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Away {
    Unreachable,
    /// It has only what was in its state folder.
    Restarted,
}

/// A time in which a server could not reach Redis.
#[derive(Debug, Clone)]
pub struct Absence {
    pub server: usize,
    pub span: Range<u64>,
    pub away: Away,
}

/// A recovery that was allowed to lose some changes, by one of the documented cases.
#[derive(Debug, Clone)]
pub struct Wreck {
    /// From the first of those changes until the loss.
    pub span: Range<u64>,
    /// When each was made, and to which lock.
    pub changes: Vec<(u64, String)>,
    /// Every lock of the bucket.
    pub locks: Vec<String>,
    /// When the last change that survived was made. No copy need know of a later fence.
    pub last_kept: u64,
    /// The bucket's fence when grants resumed.
    pub fence: u64,
}

/// How long a server that is back may take to reach Redis.
const RECONNECTS: u64 = 2_500_000;
/// What `docs/clients.md` has the holder of a lease of one second leave.
const MARGIN: u64 = 100_000;
/// The most that one fault costs the clock, beyond the time that it lasts.
const FEW_SECONDS: u64 = 3_000_000;

#[derive(Default)]
pub struct History {
    pub turns: Vec<Turn>,
    pub episodes: Vec<Episode>,
    pub absences: Vec<Absence>,
    pub wrecks: Vec<Wreck>,
    pub grace: u64,
    /// Keys that outlived every lease, place and done mark.
    pub leftovers: Vec<String>,
    /// Some client was never granted anything after the faults had healed.
    pub stuck: bool,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start <= other.end && other.start <= one.end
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

    /// Takes the holder's margin off each lease during which a clock was wrong.
    pub fn with_margins(mut self) -> Self {
        let wrong: Vec<_> =
            self.episodes.iter().filter(|it| it.clock == ClockEffect::Wrong).collect();
        for call in self.turns.iter_mut().flat_map(|turn| &mut turn.calls) {
            if let Answer::Lease { until, .. } = &mut call.answer
                && wrong
                    .iter()
                    .any(|it| overlap(&it.span, &(call.sent.saturating_sub(FEW_SECONDS)..*until)))
            {
                *until -= MARGIN;
            }
        }
        self
    }

    /// The most time that the store's clock may have lost in this span.
    pub fn time_lost(&self, span: Range<u64>) -> u64 {
        let span = span.start.saturating_sub(FEW_SECONDS)..span.end;
        let episodes = self.episodes.iter().filter(|it| overlap(&it.span, &span));
        let was_away = self.absences.iter().any(|absence| overlap(&absence.span, &span));
        if episodes.clone().all(|it| it.clock == ClockEffect::None) {
            MARGIN
        } else if was_away && self.disturbed(span.clone(), Loss::UnconfirmedWrites) {
            // A copy is as old as its server's last reading, however long ago that was.
            u64::MAX / 2
        } else {
            episodes.map(|it| it.span.end - it.span.start + FEW_SECONDS).sum()
        }
    }

    pub fn disturbed(&self, span: Range<u64>, at_least: Loss) -> bool {
        self.losses(at_least).any(|loss| overlap(loss, &span))
    }

    /// When a recovery was allowed to lose what this call reported, if ever. `turn` names its lock.
    pub fn last_copy_lost_at(&self, turn: &Turn, call: &Call) -> u64 {
        let span = call.sent..call.received;
        // A lease that had run out before the loss needs no excuse, unless it counted as an attempt.
        let (fence, matters_until) = match call.answer {
            Answer::Lease { fence, until } if turn.once.is_none() => (fence, until),
            Answer::Lease { fence, until } => {
                (fence, until.max(call.sent + 1000 * turn.remember_ms))
            }
            _ => (0, u64::MAX),
        };
        let is_its_change =
            |(at, lock): &(u64, String)| overlap(&(*at..*at), &span) && *lock == turn.lock;
        let has_lost_it = |wreck: &&Wreck| {
            let since = wreck.last_kept.min(wreck.span.start);
            overlap(&(since..wreck.span.end), &span)
                && wreck.locks.contains(&turn.lock)
                && (fence > wreck.fence
                    || matters_until > wreck.span.end && wreck.changes.iter().any(is_its_change))
        };
        self.wrecks.iter().filter(has_lost_it).map(|it| it.span.end).min().unwrap_or(u64::MAX)
    }

    /// Whether its server has restarted or been late, when Redis lost what this call reported. A
    /// short lease is not lasting, so only that server knows of its release.
    pub fn outlived_its_server(&self, call: &Call, until: u64) -> bool {
        let mut losses =
            self.losses(Loss::UnconfirmedWrites).filter(|loss| overlap(loss, &(call.sent..until)));
        losses.any(|loss| {
            self.was(call.server, Away::Restarted, call.sent..until)
                || self.is_late(call.server, loss)
        })
    }

    /// How many replies reported a lease or a release, and how many of those are excused.
    pub fn count_reports(&self) -> (usize, usize) {
        let calls = self.turns.iter().flat_map(|turn| turn.calls.iter().map(move |it| (turn, it)));
        let reports = calls
            .filter(|(_, call)| matches!(call.answer, Answer::Lease { .. } | Answer::Released));
        let is_lost = |(turn, call): &(&Turn, &Call)| self.last_copy_lost_at(turn, call) < u64::MAX;
        (reports.clone().count(), reports.filter(is_lost).count())
    }

    /// Whether a recovery that began after `since` may still be under way at `time`.
    pub fn may_be_recovering(&self, since: u64, time: u64) -> bool {
        let losses =
            self.losses(Loss::UnconfirmedWrites).filter(|loss| overlap(loss, &(since..time)));
        let Some(last) = losses.map(|loss| loss.end).max() else { return false };
        let is_proof = |turn: &Turn| {
            turn.began() >= last
                && turn.leases().any(|(call, ..)| call.received + RECONNECTS < time)
        };
        !self.turns.iter().any(is_proof)
    }

    fn was(&self, server: usize, at_least: Away, span: Range<u64>) -> bool {
        let mut absences =
            self.absences.iter().filter(|it| it.server == server && it.away >= at_least);
        absences.any(|absence| overlap(&absence.span, &span))
    }

    fn losses(&self, at_least: Loss) -> impl Iterator<Item = &Range<u64>> {
        self.episodes.iter().filter(move |episode| episode.loss >= at_least).map(|it| &it.span)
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
                && overlap(&(span.start..back), &(loss.start..loss.end + RECONNECTS))
        })
    }
}
