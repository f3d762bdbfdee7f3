//! The simulation can fail: with any one rule of recovery switched off, it finds a broken promise.

use super::{Fault, Fault::*, PROGRAM, Rule, Scenario, search, setting};

enum Switch {
    Rust(Rule),
    /// Replaces the first text of the script by the second.
    Lua(&'static str, &'static str),
}

use Switch::*;

fn breaks_a_promise(rule: &str, switch: Switch, faults: &[Fault]) {
    let (program, switched_off) = match switch {
        Rust(rule) => (PROGRAM.into(), Some(rule)),
        Lua(rule, instead) => {
            assert_eq!(PROGRAM.matches(rule).count(), 1, "{rule}");
            (PROGRAM.replace(rule, instead), None)
        }
    };
    let seeds = 0..setting("SIMULATION_PATIENCE", 3_000);
    let found = search(Scenario { faults, program: &program, switched_off }, seeds);
    let (seed, promise, _) = found.expect("some promise is broken");
    println!("without {rule}, seed {seed} breaks {promise}");
}

macro_rules! rules {
    ($($(#[$attribute:meta])* $rule:ident: $switch:expr, $faults:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $rule() {
            breaks_a_promise(stringify!($rule), $switch, &$faults);
        }
    )*};
}

const LOSSES: [Fault; 4] = [Wipe, LaggingFailover, RestoreSnapshot, RestartEmpty];

rules! {
    noticing_another_process: Lua("if has_moved(stamp, batch) or", "if"), [LaggingFailover, ReplaceServer];
    noticing_a_wipe: Lua("or has_gone_back(bucket, roll, signer)", ""), [Wipe, FreezeServer];
    putting_back: Lua("if not sender_is_restoring(lock.bucket) then", "if true then"), [Wipe];
    logging_endings: Lua("require('lib/log').append(lock.bucket, Facts.ENDED, kind, fence)", ""), LOSSES;
    putting_back_endings: Lua("return end_again(lock, args)", "return 'unchanged'"), LOSSES;
    heeding_the_log: Lua("Log.has(lock.bucket, Facts.ENDED, args.kind, args.fence)", "false"), [Wipe, FreezeServer];
    waiting_on_what_is_absent: Lua("Bucket.paused_for(lock.bucket) > 0 and 'paused' or reply", "reply"), [Wipe, FreezeServer];
    keeping_quiet: Lua("quiet = math.min(", "quiet = 0 * math.min("), [SplitBrain];
    awaiting_everyone: Lua("and #silent == 0", ""), [Wipe, FreezeServer];
    remembering_names: Lua("RollCall.add_names(roll, args)", "roll.remembered = true"), [Wipe, FreezeServer];
    needing_one_who_remembers: Lua("roll.remembered and #silent", "#silent"), [RestoreSnapshot, ReplaceServer, FreezeServer];
    waiting_to_be_seen: Lua("seen = me.seen,", "seen = true,"), [RestartEmpty, ReplaceServer];
    not_ageing_in_an_outage: Lua("math.min(batch.now - roll.signed, SILENCE)", "batch.now - roll.signed"), [RestartEmpty, Restart, FreezeServer];
    not_checking_in_after_an_overflow: Lua("args.incomplete and Roll.INCOMPLETE", "false"), [Wipe];
    not_overriding_a_later_grant: Lua("if conflict or newest > lease.fence then", "if false then"), [Wipe, FreezeServer];
    putting_back_the_fence: Lua("math.max(bucket.fence, args.fence)", "bucket.fence"), [FailoverToSlowClock, Wipe];
    dropping_stale_replies: Rust(Rule::DropStaleReplies), [SplitBrain, Storm, FreezeServer];
    retracting_in_place: Rust(Rule::RetractInPlace), [SplitBrain, LaggingFailover];
    signing_before_reporting: Rust(Rule::SignBeforeReporting), [Wipe, FreezeServer, CutServerOff, LaggingFailover];
    following_clock_jumps: Rust(Rule::FollowClockJumps), [Failover];
}
