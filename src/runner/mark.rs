//! What shows which processes are a command's, and when a `run` would wait for its own caller.

use crate::wire::Lease;

/// A random number for one start of one command.
pub type Tag = u64;

/// A variable that a command and its descendants inherit, with a word for each lease of each `run`
/// above them.
#[derive(Debug, Clone, Default)]
pub struct Marks(pub String);

fn of_lease(name: &str, fence: u64) -> String {
    format!("{:08x}:{fence}:", crc32fast::hash(name.as_bytes()))
}

impl Marks {
    pub const VARIABLE: &str = "LEASEHOLD_INSIDE";

    /// For the command that this process is about to start.
    pub fn with(&self, leases: &[Lease]) -> Self {
        let tag: Tag = rand::random_range(1 << 61..1 << 62);
        let own = |lease: &Lease| format!(" {}{tag}", of_lease(&lease.name, lease.fence));
        Self((self.0.clone() + &leases.iter().map(own).collect::<String>()).trim().into())
    }

    pub fn has_lease(&self, name: &str, fence: u64) -> bool {
        self.0.split(' ').any(|mark| mark.starts_with(&of_lease(name, fence)))
    }

    /// The innermost command's is the last.
    pub(super) fn tags(&self) -> impl Iterator<Item = Tag> {
        self.0.split(' ').filter_map(|mark| mark.rsplit(':').next()?.parse().ok())
    }
}
