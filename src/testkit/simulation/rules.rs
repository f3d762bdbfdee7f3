//! The simulation can fail: with one rule of recovery switched off, it finds a broken promise.

use super::{
    EVERYTHING, Fault, Fault::*, Rule, Scenario, Schedule, Twist, WORKLOAD, Work, Work::*,
    Workload, faults::STRUCK_OFF_MS, search, setting,
};

fn bursts(faults: &'static [Fault], gap_ms: u64, mix: &'static [Work]) -> Scenario<'static> {
    Scenario {
        schedule: Schedule::Bursts(faults, gap_ms),
        workload: Workload { workers: 12, mix, pace_ms: 400, ..WORKLOAD },
        twist: Some(Twist::default()),
        ..EVERYTHING
    }
}

fn briefly_held(scenario: Scenario) -> Scenario {
    Scenario { workload: Workload { long_hold_ms: 5_000, ..scenario.workload }, ..scenario }
}

fn crowded(scenario: Scenario) -> Scenario {
    let workload = Workload { workers: 60, long_hold_ms: 3_000, ..scenario.workload };
    Scenario { workload, ..scenario }
}

/// Its long leases last just the grace, so they are in no copy.
fn short(scenario: Scenario) -> Scenario {
    briefly_held(lasting(10_000, scenario))
}

/// So few clients that a server may hear nothing between two heartbeats.
fn quiet(scenario: Scenario) -> Scenario {
    let workload = Workload { workers: 3, probes: &[], ..scenario.workload };
    Scenario { workload, twist: Some(Twist { proxied: true, ..Twist::default() }), ..scenario }
}

/// A new server is alone for a while. Then it is cut off, Redis is wiped, and the others return.
const fn newcomer_alone(ms: u64) -> [Fault; 8] {
    let others = Isolate(ms + 500);
    [RetireServer, Pass(150), others, Pass(0), others, Pass(ms), Isolate(5_000), Wipe]
}

/// A server is cut off and crashes, so that its copy falls behind. Then it meets an empty Redis alone.
const STALE_ONE_ALONE: &[Fault] = &[
    Pass(6_000),
    Isolate(5_000),
    Pass(4_500),
    Isolate(20_000),
    CrashServer,
    Isolate(20_000),
    Wipe,
];

fn lasting(long_ms: u64, scenario: Scenario) -> Scenario {
    Scenario { workload: Workload { long_ms, ..scenario.workload }, ..scenario }
}

/// The search starts at a seed that is known to do, and goes on if a change has spoilt that.
fn breaks_a_promise(rule: Rule, seed: u64, scenario: Scenario) {
    let without = Scenario { switched_off: Some(rule), ..scenario };
    let first_in = |seeds| search(without, seeds, 1).broken.into_iter().min();
    let found =
        first_in(seed..seed + 1).or_else(|| first_in(0..setting("SIMULATION_PATIENCE", 300)));
    let (seed, promise, _) = found.expect("some promise is broken");
    assert_eq!(
        search(scenario, seed..seed + setting("SIMULATION_SEEDS", 2), 1).broken,
        [],
        "it holds with the rule"
    );
    println!("without {rule:?}, seed {seed} breaks {promise}");
}

macro_rules! rules {
    ($($test:ident: $rule:ident, $seed:literal, $scenario:expr;)*) => {
        $(
            #[test]
            fn $test() {
                breaks_a_promise(Rule::$rule, $seed, $scenario);
            }
        )*

        #[test]
        fn every_rule_has_a_scenario() {
            let tested = [$(Rule::$rule,)* Rule::TakeShortcuts];
            assert!(Rule::ALL.iter().all(|(_, rule)| tested.contains(rule)));
        }
    };
}

rules! {
    checking_who_answers: CheckWhoAnswers, 0, quiet(bursts(&[Demotion, Pass(2_500), Demotion, Pass(2_500), Demotion], 1, &[Slow]));
    noticing_eviction: NoticeEviction, 0, bursts(&[Evict], 1, &[Long, Released]);
    noticing_going_back: NoticeGoingBack, 0, bursts(&[Rewind], 1, &[Long, Released]);
    expiring_by_the_earlier: ExpireByTheEarlier, 0, bursts(&[ClockGlitch], 1, &[Long, Slow]);
    expiring_by_the_earlier_after_a_small_step: ExpireByTheEarlier, 0, bursts(&[ClockNudge(900)], 1, &[Slow]);
    starting_by_the_later: StartByTheLater, 0, quiet(bursts(&[SuspendFor(900), ServerDrifts], 1, &[Abandoned]));
    never_falling_below_the_agreed: NeverFallBelowAgreed, 0, bursts(&[ClockNudge(-20_000)], 1, &[Slow]);
    keeping_the_tighter_count: KeepTheTighterCount, 0, bursts(&[ClockNudge(900)], 1, &[Abandoned, Slow]);
    counting_from_the_agreed: CountFromTheAgreed, 0,
        bursts(&[Isolate(5_000), Isolate(5_000), CrashServer, ClockNudge(60_000)], 1, &[Long, Own]);
    heeding_lost_time: HeedLostTime, 0, lasting(4_000, bursts(&[
        Isolate(8_000), CrashServer, CrashServer, Pass(6_000), Isolate(5_000), Isolate(5_000), ClockNudge(60_000),
    ], 1, &[Long]));
    shifting_restored_ends: ShiftRestoredEnds, 0,
        bursts(&[ClockNudge(60_000), Pass(3_000), Isolate(5_000), Isolate(5_000), ReplaceServer, Wipe], 1, &[Long, Own]);
    doubting_after_a_suspend: DoubtAfterASuspend, 0, bursts(&[SuspendAndSplit], 1, &[Slow, Mutex]);
    needing_a_witness_for_trust: TrustNeedsAWitness, 1, short(bursts(&[SplitBrain], 1, &[Slow, Long]));
    keeping_quiet: KeepQuiet, 1, bursts(&[SplitBrain], 1, &[Slow, Long, Own]);
    beating_before_reporting: BeatBeforeReporting, 0,
        short(bursts(&[Flicker, Pass(STRUCK_OFF_MS + 100), Wipe], 1, &[Long, Long, Released]));
    waiting_to_be_seen: WaitToBeSeen, 0, short(bursts(&const { newcomer_alone(3_300) }, 1, &[Released]));
    remembering_members: RememberMembers, 1,
        short(bursts(&[Isolate(2_000), Pass(3_500), Pass(0), Isolate(5_000), Wipe], 1, &[Long, Long, Job]));
    awaiting_every_member: AwaitEveryMember, 0, short(bursts(&[FreezeServer, Wipe], 300, &[Long, Released]));
    needing_a_complete_list: NeedACompleteList, 0, short(bursts(&const { newcomer_alone(13_000) }, 1, &[Released]));
    doubting_an_empty_redis: DoubtAnEmptyRedis, 0,
        bursts(&[IsolateAll(6_000), Wipe, ReplaceServer], 1, &[Long, Released]);
    outwaiting_short_leases: OutwaitShortLeases, 0,
        lasting(10_000, bursts(&[Isolate(7_500), Pass(5_500), Wipe], 1, &[Long, Long, Own]));
    outwaiting_forgotten_leases: OutwaitForgottenLeases, 1,
        short(bursts(&[CrashServer, Pass(1_000), Wipe], 1, &[Long, Released]));
    handing_over: HandOver, 0, short(bursts(&[RetireServer, Pass(500), Wipe], 1, &[Long, Released]));
    restoring_the_journal: RestoreTheJournal, 0, short(bursts(&[Wipe], 1, &[Long, Released]));
    dropping_what_has_ended: DropWhatHasEnded, 0, bursts(&[RestoreSnapshot], 1, &[Relay, Released]);
    sparing_the_unmerged: SpareTheUnmerged, 12, bursts(&[GoBackMidMerge], 1, &[Long]);
    waiting_for_all_in_sync: WaitForAllInSync, 0, bursts(&[
        Pass(6_000), Isolate(2_000), Isolate(2_000), Pass(900), Pass(0), Pass(0), ReplaceServer, Wipe,
    ], 1, &[Job]);
    syncing_before_confirming: SyncBeforeConfirming, 0, bursts(&[SyncsHang(2_500), Pass(1_200), PowerCut], 1, &[Job]);
    waiting_for_the_missing: WaitForTheMissing, 0, bursts(STALE_ONE_ALONE, 1, &[Long, Job]);
    standing_in_only_if_sure: StandInOnlyIfSure, 0, bursts(STALE_ONE_ALONE, 1, &[Long, Job]);
    changing_only_what_is_whole: ChangeOnlyWhatIsWhole, 32,
        crowded(bursts(&[LaggingFailover, DiskHangs, DiskHangs, DiskHangs], 1, &[Released]));
    dropping_only_with_a_witness: DropNeedsAWitness, 0, bursts(&[Pass(6_000), SplitForLong], 1, &[Job, Released]);
    syncing_a_fence_that_jumps: SyncAFenceThatJumps, 0, bursts(&[
        ClockNudge(3_600_000), Pass(4_000), SyncsHang(2_500), Wipe, Pass(1_200), ClockNudge(-3_600_000), PowerCut,
    ], 1, &[Mutex]);
    logging_endings: LogEndings, 1, bursts(&[Wipe], 1, &[Released]);
    heeding_the_log: HeedTheLog, 1, short(bursts(&[Isolate(3_000), Pass(2_000), Wipe], 1, &[Released, Relay]));
    waiting_on_what_is_absent: WaitOnWhatIsAbsent, 0, short(bursts(&[FreezeServer, Wipe], 300, &[Released]));
}

/// A lease that ends a tenth of a second late breaks a promise here, since nothing excuses that.
#[test]
fn ten_calm_minutes_with_a_slow_link_lose_no_time() {
    let calm = [SlowDown(100_000), FreezeServer, CutServerOff, Pass(100_000)];
    let scenario =
        Scenario { schedule: Schedule::Bursts(&calm, 1), ..bursts(&[], 1, &[Abandoned]) };
    let history = super::simulate(
        0,
        Scenario { workload: Workload { workers: 3, ..scenario.workload }, ..scenario },
    );
    assert_eq!(super::checks::broken(&history), []);
}
