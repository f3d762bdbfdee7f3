//! The set-ups under test, and the faults that each can suffer.

use super::history::Loss;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setup {
    Single,
    Sentinel,
    /// Sentinel, with `--min-replicas` set to every replica.
    Confirmed,
    Cluster,
    /// A primary and a replica behind a proxy, which keeps connections open through a failover.
    Proxied,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ServerFault {
    KillServer,
    FreezeServer,
    RestartServer,
    /// It is killed, and its disk is lost.
    ReplaceServer,
    CutServerOff,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RedisFault {
    RestartPrimary,
    KillPrimary,
    FreezePrimary,
    Wipe,
    RestartEmpty,
    RestoreSnapshot,
    KillReplica,
    LagThenKillPrimary,
    PlannedFailover,
    KillSentinel,
    FreezeSentinel,
    Reshard,
    CutPrimaryFromPeers,
    SplitBrain,
    HiddenFailover,
    /// The primary follows its lagging replica for a moment.
    Demotion,
    Evict,
    ClockForward,
    ClockBack,
    /// Every server is replaced in turn, disk and all, and then Redis is wiped.
    DeployThenWipe,
    /// Every server and the primary are killed at once, and the primary comes back empty.
    PowerCut,
}

impl RedisFault {
    pub fn all_for(setup: Setup) -> Vec<Self> {
        use RedisFault::*;
        let mut all = vec![FreezePrimary, Wipe, Evict, DeployThenWipe];
        if setup != Setup::Proxied {
            all.extend([RestartPrimary, KillPrimary, RestartEmpty, RestoreSnapshot, PowerCut]);
        }
        if !matches!(setup, Setup::Single | Setup::Proxied) {
            all.extend([
                KillReplica,
                LagThenKillPrimary,
                PlannedFailover,
                CutPrimaryFromPeers,
                SplitBrain,
            ]);
        }
        // A Cluster's nodes would take a step for a silence, and fail over.
        all.extend(match setup {
            Setup::Single => &[ClockForward, ClockBack][..],
            Setup::Proxied => &[HiddenFailover, Demotion, ClockForward, ClockBack],
            Setup::Sentinel | Setup::Confirmed => {
                &[KillSentinel, FreezeSentinel, ClockForward, ClockBack]
            }
            Setup::Cluster => &[Reshard],
        });
        all
    }

    pub fn loss(self, setup: Setup) -> Loss {
        use RedisFault::*;
        match self {
            Wipe | RestartEmpty | RestoreSnapshot | Evict | DeployThenWipe | PowerCut => {
                Loss::Everything
            }
            KillReplica | KillSentinel | FreezeSentinel | ClockForward | ClockBack => Loss::Nothing,
            Reshard => Loss::Time,
            // The append-only file outlives its process.
            _ if setup == Setup::Single => Loss::Time,
            _ => Loss::UnconfirmedWrites,
        }
    }
}
