//! The set-ups under test, and the faults that each can suffer.

use super::history::Loss;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setup {
    Single,
    Sentinel,
    /// Sentinel, with `--min-replicas` set to every replica.
    Confirmed,
    Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ServerFault {
    KillServer,
    FreezeServer,
    RestartServer,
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
}

impl RedisFault {
    pub fn all_for(setup: Setup) -> Vec<Self> {
        use RedisFault::*;
        let mut all =
            vec![RestartPrimary, KillPrimary, FreezePrimary, Wipe, RestartEmpty, RestoreSnapshot];
        if setup != Setup::Single {
            all.extend([
                KillReplica,
                LagThenKillPrimary,
                PlannedFailover,
                CutPrimaryFromPeers,
                SplitBrain,
            ]);
        }
        all.extend(match setup {
            Setup::Single => &[][..],
            Setup::Sentinel | Setup::Confirmed => &[KillSentinel, FreezeSentinel],
            Setup::Cluster => &[Reshard],
        });
        all
    }

    pub fn loss(self, setup: Setup) -> Loss {
        use RedisFault::*;
        match self {
            Wipe | RestartEmpty | RestoreSnapshot => Loss::Everything,
            KillReplica | KillSentinel | FreezeSentinel | Reshard => Loss::Nothing,
            // The append-only file outlives its process.
            _ if setup == Setup::Single => Loss::Nothing,
            _ => Loss::UnconfirmedWrites,
        }
    }
}
