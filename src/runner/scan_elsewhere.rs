//! Only Linux shows a command's descendants. Elsewhere, its process group is all that is followed.

use std::collections::HashMap;

use nix::unistd::Pid;

use super::{census::Member, mark::Tag};

pub fn adopt_orphans() -> nix::Result<()> {
    Ok(())
}

pub fn tag_this_process(_: Tag) {}

pub fn birth_of(_: Pid) -> Option<u64> {
    None
}

#[derive(Default)]
pub struct Scanner {}

impl Scanner {
    pub fn scan(&mut self, _: Option<(Tag, u64)>) -> HashMap<Tag, Vec<Member>> {
        HashMap::new()
    }
}
