//! One check for each promise. Only a wreck excuses a second grant, and only the simulation can
//! find one. A short lease's release is not lasting, so `memory` lets that lease show again.

use std::collections::HashMap;

use super::{
    clients::{ATTEMPTS, KEEP_PLACE_MS},
    history::{Action, Answer, Call, History, Loss, Turn},
};

type Verdict = Result<(), String>;
type Check = fn(&History) -> Verdict;

const CHECKS: [(&str, Check); 12] = [
    ("Exclusion", exclusion),
    ("Ownership", ownership),
    ("Fence", fence),
    ("Safe retry", safe_retry),
    ("Order", order),
    ("Once", once),
    ("Attempts", attempts),
    ("Memory", memory),
    ("Expiry", expiry),
    ("No guessing", no_guessing),
    ("No leaks", no_leaks),
    ("Progress", progress),
];

/// The promises that the history breaks, each with its first evidence.
pub fn broken(history: &History) -> Vec<(&'static str, String)> {
    CHECKS.iter().filter_map(|(promise, check)| Some((*promise, check(history).err()?))).collect()
}

fn exclusion(history: &History) -> Verdict {
    for turns in history.by_lock() {
        let mut holds: Vec<_> = turns
            .iter()
            .flat_map(|turn| turn.holds(history).map(move |(span, _)| (span, *turn)))
            .collect();
        holds.sort_by_key(|(span, _)| span.start);
        let mut active: Vec<(u64, &Turn)> = Vec::new();
        for (span, turn) in holds {
            active.retain(|(end, other)| *end > span.start && !std::ptr::eq(*other, turn));
            if active.len() >= turn.max_holders.unwrap_or(1)
                || active.iter().any(|(_, other)| other.max_holders.is_none())
            {
                return Err(format!("{turn:?} overlaps {active:?}"));
            }
            active.push((span.end, turn));
        }
    }
    Ok(())
}

fn fence(history: &History) -> Verdict {
    for turns in history.by_lock() {
        let mut grants: Vec<_> = turns
            .iter()
            .flat_map(|turn| turn.leases().map(move |(call, fence, _)| (fence, call, *turn)))
            .collect();
        grants.sort_by_key(|(fence, call, _)| (*fence, call.received));
        let is_kept = |turn: &Turn, fence: u64, at: u64| {
            turn.leases()
                .any(|(call, its, _)| its == fence && history.last_copy_lost_at(turn, call) > at)
        };
        // In fence order, no grant may be known before one with a lower fence was asked for.
        let mut asked_last: Option<&Turn> = None;
        for (at, (fence, call, turn)) in grants.iter().enumerate() {
            let repeated = grants[..at].last().is_some_and(|(same, earlier, other)| {
                same == fence
                    && !std::ptr::eq(*other, *turn)
                    && history.last_copy_lost_at(turn, earlier) > call.received
            });
            if repeated
                || *fence >= 1 << 53
                || asked_last.is_some_and(|lower| {
                    call.received < lower.began()
                        && is_kept(turn, *fence, lower.calls.last().unwrap().received)
                })
            {
                return Err(format!("{turn:?} against {asked_last:?}"));
            }
            asked_last = asked_last.filter(|lower| lower.began() > turn.began()).or(Some(turn));
        }
        let exclusive = turns.iter().filter(|turn| turn.max_holders.is_none());
        let mut holds: Vec<_> = exclusive
            .flat_map(|turn| turn.holds(history).map(|(span, fence)| (span.start, fence, *turn)))
            .collect();
        holds.sort_by_key(|(start, fence, _)| (*start, *fence));
        if let Some(pair) =
            holds.windows(2).find(|it| it[0].1 > it[1].1 && is_kept(it[0].2, it[0].1, it[1].0))
        {
            return Err(format!("holders of {} followed each other as {pair:?}", turns[0].lock));
        }
    }
    Ok(())
}

/// The fence of the lease that the client could still count on when this call was answered.
fn counted_on(history: &History, turn: &Turn, call: &Call) -> Option<u64> {
    let released = turn.release().is_some_and(|release| release.sent < call.sent);
    let earlier: Vec<_> =
        turn.leases().filter(|(earlier, ..)| earlier.received <= call.sent).collect();
    let mut live = earlier.into_iter().rev().filter(|(.., until)| *until > call.received);
    let remembered = live.find(|(earlier, _, until)| {
        *until <= earlier.received + history.grace
            || history.last_copy_lost_at(turn, earlier) > call.received
    });
    remembered.map(|(_, fence, _)| fence).filter(|_| !released)
}

fn every_call(history: &History, is_wrong: impl Fn(&Turn, &Call) -> bool) -> Verdict {
    let wrong = history
        .turns
        .iter()
        .find_map(|turn| Some((turn, turn.calls.iter().find(|call| is_wrong(turn, call))?)));
    wrong.map_or(Ok(()), |(turn, call)| Err(format!("{call:?} in {turn:?}")))
}

fn ownership(history: &History) -> Verdict {
    every_call(history, |turn, call| {
        let forged = !matches!(turn.calls[0].action, Action::Acquire { .. });
        forged && matches!(call.answer, Answer::Lease { .. } | Answer::Released)
    })
}

/// A lease is not lost, and one that was released does not come back.
fn memory(history: &History) -> Verdict {
    let mut releases = HashMap::new();
    for turn in &history.turns {
        let released = turn.calls.iter().find(|call| call.answer == Answer::Released);
        if let (Some(release), Some((_, fence, _))) = (released, turn.leases().last()) {
            releases.insert((turn.lock.as_str(), fence), (turn, release));
        }
    }
    let came_back = |lock: &str, fence: u64, call: &Call| {
        releases.get(&(lock, fence)).is_some_and(|(turn, release)| {
            let is_lasting =
                turn.leases().any(|(.., until)| until > release.received + history.grace);
            // A renewal that was never reported is a version that no ending has seen.
            let may_be_renewed =
                turn.calls.iter().any(|it| it.answer == Answer::Unknown && it.sent < release.sent)
                    && !history.absences.is_empty()
                    && history.disturbed(turn.began()..call.received, Loss::UnconfirmedWrites);
            let is_kept = match is_lasting {
                true => history.last_copy_lost_at(turn, release) > call.received && !may_be_renewed,
                // Holders renew while journals are being restored, before every ending is back.
                false => {
                    !(history.outlived_its_server(release, call.received)
                        || matches!(call.answer, Answer::Lease { .. })
                            && history.may_be_recovering(release.sent, call.received))
                }
            };
            release.received <= call.sent && is_kept
        })
    };
    every_call(history, |turn, call| match &call.answer {
        Answer::Lost => counted_on(history, turn, call).is_some(),
        Answer::Lease { fence, .. } => came_back(&turn.lock, *fence, call),
        Answer::Held(fences) => fences.iter().any(|fence| came_back(&turn.lock, *fence, call)),
        _ => false,
    })
}

/// A lease is not lengthened without cause.
fn expiry(history: &History) -> Verdict {
    let mut spans = HashMap::new();
    let is_sure = |turn: &&Turn| turn.calls.iter().all(|call| call.answer != Answer::Unknown);
    for turn in history.turns.iter().filter(is_sure) {
        for (call, fence, until) in turn.leases() {
            let ends = call.received + until - call.sent;
            let span = spans.entry((turn.lock.as_str(), fence)).or_insert(call.sent..ends);
            span.end = span.end.max(ends);
        }
    }
    every_call(history, |turn, call| {
        let Answer::Held(fences) = &call.answer else { return false };
        let mut spans = fences.iter().filter_map(|fence| spans.get(&(turn.lock.as_str(), *fence)));
        spans.any(|it| {
            call.sent > it.end && call.sent > it.end + history.time_lost(it.start..call.sent)
        })
    })
}

fn safe_retry(history: &History) -> Verdict {
    every_call(history, |turn, call| {
        let is_retry =
            matches!(call.action, Action::Acquire { .. }) && call.answer != Answer::Unknown;
        let held = is_retry.then(|| counted_on(history, turn, call)).flatten();
        held.is_some_and(
            |held| !matches!(call.answer, Answer::Lease { fence, .. } if fence == held),
        )
    })
}

fn order(history: &History) -> Verdict {
    for turns in history.by_lock() {
        for (at, turn) in turns.iter().enumerate() {
            let Some((grant, fence, _)) = turn.leases().next() else { continue };
            let polls: Vec<_> =
                turn.calls.iter().take_while(|call| call.sent < grant.sent).collect();
            let kept = |poll: &&Call| {
                matches!(poll.answer, Answer::Held(_))
                    && poll.action == Action::Acquire { keeps_place: true }
            };
            let prompt = turn
                .calls
                .windows(2)
                .all(|pair| pair[1].received - pair[0].sent < KEEP_PLACE_MS * 1000);
            if polls.is_empty()
                || !prompt
                || !polls.iter().all(kept)
                || history.disturbed(turn.began()..grant.received, Loss::Nothing)
            {
                continue;
            }
            let meanwhile = turns[at..].iter().take_while(|other| other.began() < grant.received);
            let mut later = meanwhile.filter(|other| other.began() > polls[0].received);
            if let Some(other) =
                later.find(|other| other.leases().any(|(_, theirs, _)| theirs < fence))
            {
                return Err(format!("{other:?} overtook {turn:?}"));
            }
        }
    }
    Ok(())
}

fn occasions(history: &History) -> HashMap<(&str, &str), Vec<&Turn>> {
    let mut occasions: HashMap<_, Vec<_>> = HashMap::new();
    for turn in &history.turns {
        if let Some(once) = &turn.once {
            occasions.entry((turn.lock.as_str(), once.as_str())).or_default().push(turn);
        }
    }
    occasions
}

fn once(history: &History) -> Verdict {
    for turns in occasions(history).values() {
        for first in turns {
            let finished = |call: &&Call| {
                call.action == Action::Release { done: true } && call.answer == Answer::Released
            };
            let (Some(done), Some((_, fence, _))) =
                (first.release().filter(finished), first.leases().last())
            else {
                continue;
            };
            let again = |(call, later, _): (&Call, u64, u64)| {
                later > fence
                    && call.received >= first.began()
                    && call.received
                        < (done.sent + first.remember_ms * 1000)
                            .min(history.last_copy_lost_at(first, done))
            };
            if let Some(second) = turns.iter().find(|turn| turn.leases().any(again)) {
                return Err(format!("{second:?} ran after {first:?}"));
            }
        }
    }
    Ok(())
}

fn attempts(history: &History) -> Verdict {
    for turns in occasions(history).values() {
        let mut grants: Vec<_> =
            turns.iter().filter_map(|turn| Some((turn.leases().next()?, turn))).collect();
        grants.sort_by_key(|((_, fence, _), _)| *fence);
        for row in grants.windows(ATTEMPTS + 1) {
            let (earlier, ((last, ..), turn)) = (&row[..ATTEMPTS], row[ATTEMPTS]);
            // A done mark takes the place of the count, so it must be remembered too.
            let is_remembered = |call: &Call| {
                last.received
                    < history.last_copy_lost_at(turn, call).min(call.sent + 1000 * turn.remember_ms)
            };
            let counts =
                |turn: &Turn| turn.began() <= last.received && turn.calls.iter().all(is_remembered);
            if earlier.iter().all(|(_, turn)| counts(turn)) {
                return Err(format!("{row:?}"));
            }
        }
    }
    Ok(())
}

fn no_guessing(history: &History) -> Verdict {
    let occasions = occasions(history);
    let users: HashMap<&str, usize> =
        history.by_lock().map(|turns| (turns[0].lock.as_str(), turns.len())).collect();
    every_call(history, |turn, call| match call.answer {
        Answer::Unexpected(_) => true,
        Answer::Held(_) => users[turn.lock.as_str()] == 1,
        Answer::AlreadyDone => {
            let finishes = |other: &Call| {
                other.action == Action::Release { done: true } && other.sent < call.received
            };
            let mut rivals =
                turn.once.iter().flat_map(|once| &occasions[&(turn.lock.as_str(), once.as_str())]);
            !rivals.any(|rival| rival.calls.iter().any(finishes))
        }
        _ => false,
    })
}

fn no_leaks(history: &History) -> Verdict {
    history.leftovers.first().map_or(Ok(()), |key| Err(format!("{key} is still stored")))
}

fn progress(history: &History) -> Verdict {
    if history.stuck {
        Err("a client got nothing after the faults had healed".into())
    } else {
        Ok(())
    }
}
