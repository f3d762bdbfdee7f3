//! The checks can fail: each rejects a history made to break it, and no other check does.

use super::{
    checks::broken,
    history::{Action::*, Answer::*, *},
};

const TAKE: Action = Acquire { keeps_place: false };
const DONE: Action = Release { done: true };

/// Each call is sent at its time and answered one microsecond later.
fn turn<const N: usize>(calls: [(u64, Action, Answer); N]) -> Turn {
    let calls = calls.map(|(sent, action, answer)| Call {
        action,
        server: 0,
        sent,
        received: sent + 1,
        answer,
    });
    Turn { lock: "job".into(), calls: calls.into(), ..Turn::default() }
}

fn lease(fence: u64, until: u64) -> Answer {
    Lease { fence, until }
}

fn verdict(history: &History) -> Vec<&'static str> {
    broken(history).into_iter().map(|(promise, _)| promise).collect()
}

fn of<const N: usize>(turns: [Turn; N]) -> History {
    History { turns: turns.into(), grace: 10_000_000, ..History::default() }
}

fn after_a_failover(history: History) -> History {
    let episode = Episode {
        fault: "failover".into(),
        span: 0..1_000,
        loss: Loss::UnconfirmedWrites,
        clock: ClockEffect::MayLoseTime,
    };
    History { episodes: vec![episode], ..history }
}

#[test]
fn exclusion() {
    let (first, second) = (turn([(0, TAKE, lease(1, 100))]), turn([(50, TAKE, lease(2, 150))]));
    assert_eq!(verdict(&after_a_failover(of([first.clone(), second.clone()]))), ["Exclusion"]);
    let with = |max_holders, turn: &Turn| Turn { max_holders: Some(max_holders), ..turn.clone() };
    assert_eq!(verdict(&of([first.clone(), with(9, &second)])), ["Exclusion"]);
    assert_eq!(verdict(&of([with(1, &first), with(1, &second)])), ["Exclusion"]);
    assert_eq!(verdict(&of([with(2, &first), with(2, &second)])), [""; 0]);
    // A release that failed counts as possibly applied.
    assert_eq!(
        verdict(&of([turn([(0, TAKE, lease(1, 100)), (40, DONE, Unknown)]), second])),
        [""; 0]
    );
}

#[test]
fn fence() {
    for second in [1, 2] {
        assert_eq!(
            verdict(&of([turn([(0, TAKE, lease(2, 10))]), turn([(50, TAKE, lease(second, 60))])])),
            ["Fence"]
        );
    }
}

#[test]
fn ownership() {
    assert_eq!(verdict(&of([turn([(0, Renew, lease(1, 10))])])), ["Ownership"]);
}

fn wrecked(until: u64, history: History) -> History {
    let changes = history
        .turns
        .iter()
        .flat_map(|turn| turn.calls.iter().map(|call| (call.sent, turn.lock.clone())))
        .collect();
    let locks = history.turns.iter().map(|turn| turn.lock.clone()).collect();
    History {
        wrecks: vec![Wreck { span: 0..until, changes, locks, last_kept: 0, fence: 0 }],
        ..history
    }
}

#[test]
fn memory() {
    const LONG: u64 = 1 << 30;
    let released = turn([(0, TAKE, lease(1, LONG)), (2, DONE, Released)]);
    let histories: [&dyn Fn() -> History; 2] =
        [&|| of([turn([(0, TAKE, lease(1, LONG)), (20, Renew, Lost)])]), &|| {
            of([released.clone(), turn([(20, TAKE, Held(vec![1]))])])
        }];
    for history in histories {
        assert_eq!(verdict(&after_a_failover(history())), ["Memory"]);
        assert_eq!(verdict(&wrecked(30, history())), ["Memory"]);
        let mut excused = wrecked(15, history());
        assert_eq!(verdict(&excused), [""; 0]);
        excused.wrecks[0].locks = vec!["in-another-bucket".into()];
        assert_eq!(verdict(&excused), ["Memory"]);
    }
    let renewed = turn([(0, TAKE, lease(1, 100)), (2, DONE, Released), (20, Renew, lease(1, 120))]);
    assert_eq!(verdict(&of([renewed])), ["Memory"]);
}

#[test]
fn a_lease_whose_copies_are_all_lost_still_excludes_for_the_grace() {
    for (second_at, expected) in [(9_000_000, &["Exclusion"][..]), (11_000_000, &[])] {
        let turns =
            [(0, 1), (second_at, 2)].map(|(at, fence)| turn([(at, TAKE, lease(fence, 1 << 30))]));
        assert_eq!(verdict(&after_a_failover(of(turns.clone()))), ["Exclusion"]);
        assert_eq!(verdict(&wrecked(6, of(turns))), expected);
    }
}

#[test]
fn a_wreck_may_forget_only_the_fences_after_the_last_change_that_it_kept() {
    for (last_kept, expected) in [(5, &[][..]), (50, &["Fence"])] {
        let turns =
            [(10, 9), (1_000, 2)].map(|(at, fence)| turn([(at, TAKE, lease(fence, at + 20))]));
        let mut history = wrecked(500, of(turns));
        (history.wrecks[0].span.start, history.wrecks[0].last_kept) = (100, last_kept);
        assert_eq!(verdict(&history), expected);
    }
}

#[test]
fn a_request_that_waits_through_a_wreck_may_get_a_fence_that_it_forgot() {
    for (received, expected) in [(600, &[][..]), (450, &["Fence"])] {
        let mut turns =
            [(10, 9), (400, 2)].map(|(at, fence)| turn([(at, TAKE, lease(fence, at + 300))]));
        turns[1].calls[0].received = received;
        assert_eq!(verdict(&wrecked(500, of(turns))), expected);
    }
}

#[test]
fn expiry() {
    let still_held = |at| of([turn([(0, TAKE, lease(1, 100))]), turn([(at, TAKE, Held(vec![1]))])]);
    assert_eq!(verdict(&still_held(1_000_000)), ["Expiry"]);
    assert_eq!(verdict(&after_a_failover(still_held(1_000_000))), [""; 0]);
    assert_eq!(verdict(&after_a_failover(still_held(60_000_000))), ["Expiry"]);
}

#[test]
fn safe_retry() {
    assert_eq!(
        verdict(&of([turn([(0, TAKE, lease(1, 100)), (10, TAKE, lease(2, 110))])])),
        ["Safe retry"]
    );
}

#[test]
fn order() {
    let waiter =
        turn([(0, Acquire { keeps_place: true }, Held(vec![])), (50, TAKE, lease(2, 100))]);
    assert_eq!(verdict(&of([waiter, turn([(10, TAKE, lease(1, 20))])])), ["Order"]);
}

#[test]
fn once() {
    let tick = |turn| Turn { once: Some("tick".into()), remember_ms: 1, ..turn };
    let twice = of([
        tick(turn([(0, TAKE, lease(1, 100)), (10, DONE, Released)])),
        tick(turn([(20, TAKE, lease(2, 120))])),
    ]);
    assert_eq!(verdict(&twice), ["Once"]);
    let lost = after_a_failover(twice);
    assert_eq!(verdict(&lost), ["Once"]);
    assert_eq!(verdict(&wrecked(15, lost)), [""; 0]);
}

#[test]
fn attempts() {
    let attempt = |n| Turn {
        once: Some("x".into()),
        remember_ms: 1,
        ..turn([(20 * n, TAKE, lease(n, 20 * n + 5))])
    };
    assert_eq!(verdict(&of([1, 2].map(attempt))), [""; 0]);
    assert_eq!(verdict(&of([1, 2, 3].map(attempt))), ["Attempts"]);
}

#[test]
fn no_guessing() {
    for answer in [Held(vec![]), AlreadyDone, Unexpected("204".into())] {
        assert_eq!(verdict(&of([turn([(0, TAKE, answer)])])), ["No guessing"]);
    }
}

#[test]
fn no_leaks() {
    assert_eq!(
        verdict(&History { leftovers: vec!["key".into()], ..History::default() }),
        ["No leaks"]
    );
}

#[test]
fn progress() {
    assert_eq!(verdict(&History { stuck: true, ..History::default() }), ["Progress"]);
}
