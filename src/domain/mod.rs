//! What a lock is: validated names and tokens, requests, and their outcomes.

mod host;
mod job;
mod name;
mod outcome;
mod recovery;
mod request;
mod schedule;
mod token;

pub use host::*;
pub use job::*;
pub use name::{Name, NamePrefix, Note, OnceId, Owner};
pub use outcome::*;
pub use recovery::*;
pub use request::*;
pub use schedule::{EARLIEST_FIRING, Expression, Occasion, Schedule};
pub use token::{Token, TokenId, random_hex};

/// A value that breaks a rule. The text completes a sentence that starts with the field's name.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub &'static str);
