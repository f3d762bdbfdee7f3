//! Typed operations. Each is a struct of named arguments for one file in `lua/ops`, with a reply
//! type that refuses whatever it does not know.

mod arg;
mod jobs;
mod locks;
mod recovery;
mod upkeep;

use serde::{Deserialize, de::DeserializeOwned};

pub use self::{arg::Arg, jobs::*, locks::*, recovery::*, upkeep::*};

pub trait Operation: Arg {
    type Reply: DeserializeOwned;
    const PATH: &'static str;
    const URGENCY: Urgency;
    const AUDIENCE: Audience;
}

/// Whom the reply is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Audience {
    /// It waits while recovery lets this server report nothing.
    Client,
    Upkeep,
}

pub fn nonzero(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Goes first when the queue is long, because a lease or a place depends on it.
    Urgent,
    Ordinary,
    /// Ordinary, and refused by a Redis that is full or unfit.
    Grant,
}

/// The reply of an operation that has nothing to tell.
#[derive(Debug, Deserialize)]
pub enum Done {
    #[serde(rename = "ok")]
    Ok,
}

/// Declares a struct that Lua receives as a table, without its `None` and `false` fields.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? { $($(#[$about:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        pub struct $name $(<$life>)? { $($(#[$about])* pub $field: $type),* }

        impl $(<$life>)? $crate::store::op::Arg for $name $(<$life>)? {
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

macro_rules! operation {
    ($(#[$doc:meta])* $file:literal, $urgency:ident, $audience:ident, $name:ident $(<$life:lifetime>)? { $($fields:tt)* } -> $reply:ty) => {
        $crate::store::op::table!($(#[$doc])* $name $(<$life>)? { $($fields)* });

        impl $(<$life>)? $crate::store::op::Operation for $name $(<$life>)? {
            type Reply = $reply;
            const PATH: &'static str = concat!("ops/", $file);
            const URGENCY: $crate::store::op::Urgency = $crate::store::op::Urgency::$urgency;
            const AUDIENCE: $crate::store::op::Audience = $crate::store::op::Audience::$audience;
        }
    };
}

pub(super) use {operation, table};
