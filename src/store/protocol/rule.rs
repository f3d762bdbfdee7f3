//! The rules that the simulation switches off, one at a time, to show that each is needed. Outside
//! tests every one holds, and costs nothing. Lua has them as `Rule.Name`.

use super::words;

words! {
    Rule {
        /// Each call compares Redis's replication ID with the bucket's.
        CheckWhoAnswers,
        /// Each call compares Redis's count of evicted keys with the bucket's.
        NoticeEviction,
        /// A bucket that lacks what a server has seen has lost writes.
        NoticeGoingBack,
        /// Things end by the earlier of Redis's time and the caller's count.
        ExpireByTheEarlier,
        /// New ends count from Redis's time.
        StartByTheLater,
        /// The clock never falls below the agreed time.
        NeverFallBelowAgreed,
        /// A server keeps the tighter of its old count and a new reading.
        KeepTheTighterCount,
        /// A server that has just started counts from the agreed time.
        CountFromTheAgreed,
        /// A server takes off its count the time that the clock has lost.
        HeedLostTime,
        /// A copy's ends are moved onto the clock of the bucket that they are restored to.
        ShiftRestoredEnds,
        /// A server that may have been suspended asks the witnesses again.
        DoubtAfterASuspend,
        /// Only a witness that answers renews the trust in a primary.
        TrustNeedsAWitness,
        /// Nothing is reported from a new epoch while a server may still believe the old one.
        KeepQuiet,
        /// A server reports nothing unless it has sent a heartbeat lately.
        BeatBeforeReporting,
        /// A newcomer reports nothing until a member has seen it.
        WaitToBeSeen,
        /// After a loss, each server adds the members that it remembers.
        RememberMembers,
        /// Grants resume early only when every member has checked in.
        AwaitEveryMember,
        /// Grants resume early only if the list of members is known to be complete.
        NeedACompleteList,
        /// An empty Redis is not taken for a new one without evidence.
        DoubtAnEmptyRedis,
        /// A silent server is struck off only when its short leases have run out.
        OutwaitShortLeases,
        /// Grants wait for the short leases that a crashed server has forgotten.
        OutwaitForgottenLeases,
        /// A server that stops hands over its short leases.
        HandOver,
        /// Servers restore their short leases.
        RestoreTheJournal,
        /// A merge drops what the copy has seen end.
        DropWhatHasEnded,
        /// A copy keeps a version that Redis has yet to see, rather than take one that may be earlier.
        SpareTheUnmerged,
        /// Something lasting is reported only when every server in sync has confirmed it.
        WaitForAllInSync,
        /// A server confirms a change only once that is on its own disk.
        SyncBeforeConfirming,
        /// A server that was in sync is awaited, unless another stands in for it.
        WaitForTheMissing,
        /// Only a server that was surely in sync at the loss stands in.
        StandInOnlyIfSure,
        /// Clients are told of nothing lasting until Redis has all of it.
        ChangeOnlyWhatIsWhole,
        /// A server is dropped only after the witnesses have named the primary afresh.
        DropNeedsAWitness,
        /// A fence far above the one on disk is not reported.
        SyncAFenceThatJumps,
        /// An ending that another server may need goes into the log.
        LogEndings,
        /// What the log says has ended is not restored.
        HeedTheLog,
        /// During a recovery, no client is told that something is absent.
        WaitOnWhatIsAbsent,
        /// This is not a rule of safety. The property test runs every call with `lib/plain.lua` and
        /// without.
        TakeShortcuts,
    }
}

#[cfg(test)]
thread_local! {
    static SWITCHED_OFF: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

impl Rule {
    pub fn holds(self) -> bool {
        #[cfg(test)]
        return SWITCHED_OFF.get() != Some(self);
        #[cfg(not(test))]
        true
    }

    #[cfg(test)]
    pub fn switch_off(rule: Option<Self>) {
        SWITCHED_OFF.set(rule);
    }
}
