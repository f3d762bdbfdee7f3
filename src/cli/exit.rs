//! Exit statuses. Programs depend on these.

use std::{fmt::Display, io};

use crate::{
    client::ClientError,
    wire::{Code, Reason},
};

pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
pub const UNAVAILABLE: u8 = 69;
pub const ALREADY_DONE: u8 = 73;
pub const ATTEMPTS_SPENT: u8 = 74;
pub const HELD: u8 = 75;
pub const LEASE_LOST: u8 = 76;
pub const DENIED: u8 = 77;
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub type Result<T = ()> = std::result::Result<T, Exit>;

/// Ends the command with a status, and perhaps a line on standard error.
pub struct Exit {
    pub status: u8,
    pub message: Option<String>,
}

impl Exit {
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE, message)
    }

    pub fn silent(status: u8) -> Self {
        Self { status, message: None }
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        Self::new(FAILED, error)
    }
}

impl From<ClientError> for Exit {
    fn from(error: ClientError) -> Self {
        let problem = match error {
            ClientError::Refused(problem) => problem,
            ClientError::Unanswered { why, .. } => {
                let advice = "Check --url (LEASEHOLD_URL) and run `leasehold health`";
                return Self::new(UNAVAILABLE, format!("no server could answer ({why}). {advice}"));
            }
        };
        match problem.known_code() {
            Some(Code::UNAUTHENTICATED) if problem.is_because(Reason::REJECTED) => {
                Self::new(DENIED, problem.detail)
            }
            Some(Code::UNAUTHENTICATED) => Self::new(
                DENIED,
                "the key is missing or unknown. Set LEASEHOLD_API_KEY or --api-key",
            ),
            Some(Code::FORBIDDEN) => Self::new(DENIED, problem.detail),
            Some(Code::INVALID_REQUEST) => Self::usage(problem.detail),
            Some(Code::HELD | Code::PAUSED) => Self::new(HELD, problem.detail),
            Some(Code::ALREADY_DONE) => Self::new(ALREADY_DONE, problem.detail),
            Some(Code::LEASE_LOST) => Self::new(LEASE_LOST, problem.detail),
            _ => Self::new(FAILED, problem.detail),
        }
    }
}
