//! Finds each command's descendants, whatever group or session they have moved to.
//!
//! A process has the tags of its parent, those in its environment, and the one in its limit on file
//! locks. Linux ignores that limit, and a process inherits it even if it drops its environment.

use std::{collections::HashMap, ffi::OsStr};

use nix::unistd::Pid;
use procfs::process::{LimitValue, Process, Stat, all_processes};
use rlimit::Resource;

use super::{Marks, census::Member, mark::Tag};

/// Orphans come to this process, so that none stays a zombie where there is no init.
pub fn adopt_orphans() -> nix::Result<()> {
    nix::sys::prctl::set_child_subreaper(true)
}

/// Safe between `fork` and `exec`. Under a lower hard limit, the other signs must do.
pub fn tag_this_process(tag: Tag) {
    let _ = Resource::LOCKS.set(tag, rlimit::INFINITY);
}

/// In clock ticks since the boot.
pub fn birth_of(id: Pid) -> Option<u64> {
    Some(Process::new(id.as_raw()).ok()?.stat().ok()?.starttime)
}

fn own_tags(id: i32) -> Vec<Tag> {
    let Ok(process) = Process::new(id) else { return Vec::new() };
    let environment = process.environ().unwrap_or_default();
    let marks = environment.get(OsStr::new(Marks::VARIABLE)).and_then(|marks| marks.to_str());
    let mut tags: Vec<_> = Marks(marks.unwrap_or_default().into()).tags().collect();
    if let Ok(LimitValue::Value(tag)) = process.limits().map(|all| all.max_file_locks.soft_limit) {
        tags.push(tag);
    }
    tags
}

#[derive(Default)]
pub struct Scanner {
    /// By ID and time of birth, because IDs are used again.
    known: HashMap<(i32, u64), Vec<Tag>>,
}

impl Scanner {
    /// The processes that still run, by tag. An orphan of this process with no tag, that is no
    /// older than the time of birth in `heir`, gets the tag there.
    pub fn scan(&mut self, heir: Option<(Tag, u64)>) -> HashMap<Tag, Vec<Member>> {
        let all = all_processes().into_iter().flatten().flatten();
        let mut all: Vec<_> = all.flat_map(|process| process.stat()).collect();
        // Parents come first.
        all.sort_by_key(|process| (process.starttime, process.pid));
        let own_id = std::process::id() as i32;
        let younger = all.into_iter().skip_while(|process| process.pid != own_id);
        let (mut before, mut births) = (std::mem::take(&mut self.known), HashMap::new());
        let mut members = HashMap::<_, Vec<_>>::new();
        for Stat { pid, ppid, pgrp, starttime, state, num_threads, comm, .. } in younger.skip(1) {
            let tags = before.remove(&(pid, starttime)).unwrap_or_else(|| {
                let mut tags = own_tags(pid);
                let parent = births.get(&ppid).and_then(|born| self.known.get(&(ppid, *born)));
                tags.extend(parent.into_iter().flatten());
                let is_nobodys = tags.is_empty() && ppid == own_id;
                tags.extend(heir.filter(|heir| is_nobodys && starttime >= heir.1).map(|it| it.0));
                tags.sort_unstable();
                tags.dedup();
                tags
            });
            for tag in tags.iter().filter(|_| state != 'Z' || num_threads > 1) {
                let (id, group, name) = (Pid::from_raw(pid), Pid::from_raw(pgrp), comm.clone());
                members.entry(*tag).or_default().push(Member { id, group, name });
            }
            if !tags.is_empty() {
                births.insert(pid, starttime);
                self.known.insert((pid, starttime), tags);
            }
        }
        members
    }
}
