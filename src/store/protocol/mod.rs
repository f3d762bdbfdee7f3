//! What servers and the script say to each other. It is declared here once: `script.rs` writes the
//! words and numbers into the Lua, and refuses a script that uses one which is not declared.

mod arg;
mod call;
mod change;
mod clock;
mod jobs;
mod layout;
mod locks;
mod maintenance;
mod message;
pub mod migration;
mod pauses;
mod recovery;
mod rule;
pub mod script;
pub mod timing;
mod vector;

use serde::de::DeserializeOwned;

#[cfg(test)]
pub use self::recovery::Stage;
pub use self::{
    arg::Arg,
    call::*,
    change::*,
    clock::{Count, Monotonic, Tick},
    jobs::{
        Attend, Cancel, Cancelled, CheckOccasions, FindRuns, GetJob, GetOutput, Notified, PauseJob,
        Printed, ResumeJob, RetireJob, ReviewJob, Reviewed, Runs, SearchRuns, Trigger, Triggered,
        Unchecked,
    },
    layout::{BUCKETS, FORMAT, KeyPrefix, Keys, Layout, slot},
    locks::{
        Abandon, Acquire, Acquired, Ended, ForgetOnce, GetOnce, GetStatus, Holding, Holds, Looked,
        Refresh, Refreshed, Release, Renew, Renewed, Retract, Revoke, Revoked,
    },
    maintenance::{Done, FindEnded, Names, Probe, Survey, Sweep, SweepPlain, TakeSurvey},
    message::*,
    pauses::{Gated, PausePrefix, PausedPrefixes},
    recovery::{
        Adopt, Adopted, Beat, Cause, CheckIn, CheckedIn, DropServers, Force, Heartbeat, Join,
        Leave, Listed, LogPage, Logged, MAX_IN_SYNC, MAX_SERVERS, Merge, MergeTurn, Merged, Paused,
        Publish, Pulse, ReadClock, ReadLog, Reading, Restore, Servers, Timed, Turn,
    },
    rule::Rule,
    vector::{Dot, Epoch, Vector},
};

/// A struct of named arguments for one file in `lua/ops`.
pub trait Operation: Arg {
    type Reply: DeserializeOwned;
    const PATH: &'static str;
    const URGENCY: Urgency;
    const AUDIENCE: Audience;
}

/// Whom the reply is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Audience {
    /// The operation waits while this server may not report, and its reply waits until what it
    /// reveals is on disk.
    Client,
    Server,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Goes first when the queue is long, because a lease or a place depends on it.
    Urgent,
    Ordinary,
    /// Ordinary, and refused by a Redis that is full or unfit.
    Grant,
}

pub fn nonzero(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}

/// A file of the script.
pub struct Module {
    pub path: &'static str,
    pub lua: &'static str,
    /// This is None for a file in `lib/`.
    pub arguments: Option<&'static [&'static str]>,
}

/// The name of an enum, and its variants.
type Vocabulary = (&'static str, &'static [&'static str]);

/// Declares a struct that Lua receives as a table, without its `None` and `false` fields.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? { $($(#[$about:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        pub struct $name $(<$life>)? { $($(#[$about])* pub $field: $type),* }

        impl $(<$life>)? $crate::store::protocol::Arg for $name $(<$life>)? {
            fn write(&self, out: &mut Vec<u8>) {
                let count = 0 $(+ u32::from(self.$field.is_given()))*;
                rmp::encode::write_map_len(out, count).expect("a Vec takes any bytes");
                $(if self.$field.is_given() {
                    stringify!($field).write(out);
                    self.$field.write(out);
                })*
            }
        }
    };
}

/// Declares operations, and takes their files into the script.
macro_rules! operations {
    ($(
        $(#[$doc:meta])* $file:literal, $urgency:ident, $audience:ident,
        $name:ident $(<$life:lifetime>)? { $($(#[$about:meta])* $field:ident: $type:ty),* $(,)? } -> $reply:ty;
    )*) => {
        pub(super) const OPERATIONS: &[$crate::store::protocol::Module] = &[$($crate::store::protocol::Module {
            path: concat!("ops/", $file),
            lua: include_str!(concat!("../lua/ops/", $file, ".lua")),
            arguments: Some(&[$(stringify!($field)),*]),
        }),*];
        $(
            $crate::store::protocol::table!($(#[$doc])* $name $(<$life>)? { $($(#[$about])* $field: $type),* });

            impl $(<$life>)? $crate::store::protocol::Operation for $name $(<$life>)? {
                type Reply = $reply;
                const PATH: &'static str = concat!("ops/", $file);
                const URGENCY: $crate::store::protocol::Urgency = $crate::store::protocol::Urgency::$urgency;
                const AUDIENCE: $crate::store::protocol::Audience = $crate::store::protocol::Audience::$audience;
            }
        )*
    };
}

/// Declares replies. Lua gives one as `Enum.Variant`, or as `{ [Enum.Variant] = fields }`.
macro_rules! replies {
    ($(
        $(#[$doc:meta])* enum $name:ident {
            $($(#[$about:meta])* $variant:ident $(($($tuple:tt)*))? $({ $($named:tt)* })?),* $(,)?
        }
    )*) => {
        pub(super) const REPLIES: &[$crate::store::protocol::Vocabulary] =
            &[$((stringify!($name), &[$(stringify!($variant)),*])),*];
        $(
            $(#[$doc])*
            #[derive(Debug, serde::Deserialize)]
            pub enum $name { $($(#[$about])* $variant $(($($tuple)*))? $({ $($named)* })?),* }
        )*
    };
}

/// Declares an enum without fields. Lua has each variant as its number, or for `Status` as a word.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum $name { $($(#[$about])* $variant),* }

        #[allow(dead_code, reason = "each enum travels in only one of the two forms")]
        impl $name {
            pub const ALL: &[(&str, Self)] = &[$((stringify!($variant), Self::$variant)),*];

            pub fn of_number(number: u8) -> Option<Self> {
                Self::ALL.get(usize::from(number)).map(|(_, variant)| *variant)
            }

            fn of_word(word: &str) -> Option<Self> {
                let word = word.strip_prefix('!')?;
                Self::ALL.iter().find(|(name, _)| *name == word).map(|(_, variant)| *variant)
            }
        }
    };
}

use {operations, replies, table, words};
