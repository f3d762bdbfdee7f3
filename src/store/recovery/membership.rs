//! Who else uses a bucket, and whether this server may report from it.

use tokio::time::Instant;

use crate::store::protocol::{Listed, timing::UNSEEN};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing {
    /// The server reports nothing, because a recovery might not await it.
    Newcomer {
        /// When its name was put on the list.
        listed: Option<Instant>,
        /// How many replicas must confirm its name, and whether they have.
        unconfirmed: Option<usize>,
        is_confirmed: bool,
    },
    Member,
    /// The server is a member, and has served outside a recovery since it started.
    Senior,
}

pub const NEWCOMER: Standing =
    Standing::Newcomer { listed: None, unconfirmed: None, is_confirmed: false };

pub struct Membership {
    pub standing: Standing,
    pub version: u64,
    /// The list as it was last read.
    pub names: String,
    /// The bucket's fence and the time when this server last knew that there were no others.
    pub names_at: u64,
    pub heard_at: u64,
}

pub fn ids(list: &str) -> impl Iterator<Item = &str> {
    list.split_terminator(',')
}

impl Membership {
    pub fn new(names: String, names_at: u64, heard_at: u64) -> Self {
        Self { standing: NEWCOMER, version: 0, names, names_at, heard_at }
    }

    pub fn is_member(&self) -> bool {
        matches!(self.standing, Standing::Member | Standing::Senior)
    }

    pub fn is_senior(&self) -> bool {
        self.standing == Standing::Senior
    }

    pub fn has_waited(&self, sent: Instant) -> bool {
        matches!(self.standing, Standing::Newcomer { listed: Some(at), .. } if at + UNSEEN <= sent)
    }

    /// Takes in the list. A newcomer's wait begins again in each epoch.
    pub fn read(&mut self, reply: &Listed, is_new_epoch: bool, was_confirmed: bool, now: Instant) {
        self.standing = match self.standing {
            _ if reply.is_seen && (self.is_senior() || reply.pause.is_none()) => Standing::Senior,
            _ if reply.is_seen => Standing::Member,
            Standing::Newcomer { listed: Some(at), is_confirmed, .. } if !is_new_epoch => {
                let (listed, unconfirmed) = (Some(at), reply.unconfirmed);
                Standing::Newcomer {
                    listed,
                    unconfirmed,
                    is_confirmed: is_confirmed || was_confirmed,
                }
            }
            _ => {
                let (listed, unconfirmed) = (Some(now), reply.unconfirmed);
                Standing::Newcomer { listed, unconfirmed, is_confirmed: false }
            }
        };
        self.names.clone_from(&reply.members);
        self.version = reply.version;
    }

    /// How many servers are on the list, this one included.
    pub fn count(&self) -> usize {
        ids(&self.names).count()
    }
}
