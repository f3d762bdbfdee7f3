//! The model's world, and what each action does to it.

use std::collections::BTreeSet;

use super::{
    Bounds, Rule,
    replica::{Entry, Key, Process, Replica},
};
use crate::store::protocol::{Dot, Epoch, Vector};

/// A server's place. Each start there is a new process.
pub type Slot = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Wipe,
    /// Redis's data is set aside, for `GoBack` or `Split`.
    Snapshot,
    Crash(Slot),
    NewDisk(Slot),
    /// This folder is copied, for `StartOnTheCopy`.
    CopyFolder(Slot),
    Force,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    Suffer(Fault),
    /// Redis goes back to the snapshot. With `true` it is a promoted replica, whose list is trusted.
    GoBack(bool),
    /// A replica with the snapshot is promoted, and the old primary runs on.
    Split,
    /// The server gets the copied folder: its own old one, or a clone of another's.
    StartOnTheCopy(Slot),
    /// Time passes, and the oldest versions expire.
    Tick,
    Write(Slot, u8),
    End(Slot, u8),
    GrantShort(Slot),
    Join(Slot),
    Drop(Slot, Process),
    Leave(Slot),
    // The rest is what servers do by themselves.
    /// It comes to the current primary, as a new process if it had stopped.
    Arrive(Slot),
    Merge(Slot),
    Copy(Slot),
    /// With whether the grace has passed.
    Resume(bool),
}

/// How far a server has merged its copy into Redis.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Merging {
    #[default]
    Due,
    /// With the copy's vector when it began.
    Dropping(Vector),
    /// And with how many keys it has offered.
    Offering(Vector, usize),
    Done,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Folder {
    pub copy: Replica,
    /// The processes that have run on it.
    pub answers_for: BTreeSet<Process>,
    /// It is an old copy of another folder. Only the checks know that.
    pub is_old_copy: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Server {
    pub process: Option<Process>,
    pub folder: Folder,
    /// Of the primary that it uses.
    pub epoch: Epoch,
    pub merging: Merging,
    /// A change that waits to be reported.
    pub pending: Option<(Key, Entry)>,
    pub has_short_lease: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Pause {
    pub answered: BTreeSet<Process>,
    /// Those that Redis still listed after a promotion.
    pub listed: BTreeSet<Process>,
    pub stand_ins: BTreeSet<Process>,
    /// The processes that have merged. Only the checks read this and the next.
    pub ran: BTreeSet<Process>,
    pub has_old_copy: bool,
    /// Redis has all that was reported, so clients may change lasting things.
    pub is_whole: bool,
    /// A process that may have had a short lease has not come.
    pub is_one_silent: bool,
    pub is_forced: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Primary {
    pub epoch: Epoch,
    pub data: Replica,
    /// Of an old primary: if it was paused when it was deposed, whether it was whole.
    pub stays_paused: Option<bool>,
}

/// What a client was told. Only the checks know it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Promise {
    pub key: Key,
    pub entry: Entry,
    /// The versions that it ended.
    pub ended: Vec<Dot>,
    pub in_sync: Vec<(Process, Dot)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub primary: Primary,
    pub old_primary: Option<Primary>,
    pub pause: Option<Pause>,
    pub snapshot: Option<Replica>,
    pub copied_folder: Option<Folder>,
    pub servers: Vec<Server>,
    pub time: u8,
    pub processes: Process,
    /// What is left of the bounds.
    pub faults: u8,
    pub changes: u8,
    pub promises: Vec<Promise>,
    /// Each ending that was asked for, with the version that it ended.
    pub endings: Vec<(Key, Dot, Dot)>,
    /// An old primary has dropped these, which excuses nothing.
    pub wrongly_dropped: BTreeSet<Process>,
    pub has_cut_a_short_lease: bool,
    /// A short lease is held that neither Redis nor a server that has come knows of.
    pub is_short_lease_lost: bool,
}

impl Primary {
    fn log(
        &mut self,
        key: impl Fn(Dot) -> Key,
        ends: Option<u8>,
        off: Option<Rule>,
    ) -> (Key, Entry) {
        let next = Dot { epoch: self.epoch, position: self.data.seen.position(self.epoch) + 1 };
        let (key, data) = (key(next), &mut self.data);
        let old = data.entries.get(&key).copied();
        let shadows = off != Some(Rule::KeepUnseenEndings)
            && old.is_some_and(|old| old.shadows || !data.seen.has_seen(old.dot));
        let renewed = old.filter(|old| !old.has_ended && ends.is_some());
        let dot =
            renewed.filter(|_| off == Some(Rule::NewDotForEachChange)).map_or(next, |old| old.dot);
        let has_ended = ends.is_none();
        let entry =
            Entry { dot, has_ended, ends: ends.or(old.map(|it| it.ends)).unwrap_or(0), shadows };
        data.put(key, entry);
        data.seen.see(next);
        (key, entry)
    }

    fn drop_members(&mut self, dropped: &[Process], off: Option<Rule>) {
        if self.data.members().any(|(process, _)| dropped.contains(&process)) {
            self.renew_members(dropped, off);
        }
    }

    /// All but the dropped join afresh.
    fn renew_members(&mut self, dropped: &[Process], off: Option<Rule>) {
        let members: Vec<_> = self.data.members().collect();
        let (gone, staying): (Vec<_>, _) =
            members.into_iter().partition(|it| dropped.contains(&it.0));
        let staying = if off == Some(Rule::RenewWhoStays) { Vec::new() } else { staying };
        for process in staying.iter().map(|(process, _)| *process).collect::<BTreeSet<_>>() {
            self.log(|dot| Key::Member(process, dot), Some(u8::MAX), off);
        }
        for (process, joined) in gone.into_iter().chain(staying) {
            self.log(|_| Key::Member(process, joined), None, off);
        }
    }
}

impl World {
    /// Every server is in sync, and has one lasting thing.
    pub fn new(bounds: &Bounds) -> Self {
        let mut world = Self { faults: bounds.faults, changes: bounds.changes, ..Self::default() };
        world.primary.epoch = Epoch(1);
        for process in 0..bounds.servers {
            world.primary.log(|dot| Key::Member(process, dot), Some(u8::MAX), None);
        }
        let (key, entry) = world.primary.log(|_| Key::Thing(0), Some(1), None);
        let in_sync = world.primary.data.members().collect();
        world.promises.push(Promise { key, entry, ended: Vec::new(), in_sync });
        world.processes = bounds.servers;
        let server = |process| Server {
            process: Some(process),
            folder: Folder {
                copy: world.primary.data.clone(),
                answers_for: [process].into(),
                is_old_copy: false,
            },
            epoch: Epoch(1),
            merging: Merging::Done,
            ..Server::default()
        };
        world.servers = (0..bounds.servers).map(server).collect();
        world
    }

    fn primary_of(&mut self, slot: Slot) -> Option<&mut Primary> {
        let server = &self.servers[slot];
        let mut both = self.old_primary.iter_mut().chain([&mut self.primary]);
        both.find(|primary| server.process.is_some() && primary.epoch == server.epoch)
    }

    fn is_current(&self, slot: Slot) -> bool {
        self.servers[slot].process.is_some() && self.servers[slot].epoch == self.primary.epoch
    }

    pub fn missing(&self, pause: &Pause) -> Vec<Process> {
        let members = self.primary.data.members().map(|(process, _)| process);
        members.filter(|process| !pause.answered.contains(process)).collect()
    }

    fn is_whole(&self) -> bool {
        self.pause.as_ref().is_none_or(|pause| pause.is_whole)
    }

    /// None if the action cannot happen now.
    pub fn after(mut self, action: Action, off: Option<Rule>) -> Option<Self> {
        use Action::*;
        if let Write(..) | End(..) | GrantShort(_) | Join(_) | Drop(..) | Leave(_) | Tick = action {
            self.changes = self.changes.checked_sub(1)?;
        }
        match action {
            Suffer(fault) => self.suffer(fault)?,
            GoBack(is_promoted) => {
                let data = self.snapshot.take()?;
                self.lose(data, is_promoted);
            }
            Split => {
                let data = self.snapshot.take()?;
                self.old_primary = Some(self.lose(data, true));
            }
            StartOnTheCopy(slot) => {
                self.servers[slot].folder = self.copied_folder.take()?;
                self.stop(slot);
            }
            Tick => self.tick(),
            Write(slot, thing) => self.change(slot, Key::Thing(thing), true, off)?,
            End(slot, thing) => self.change(slot, Key::Thing(thing), false, off)?,
            GrantShort(slot) => {
                (self.is_current(slot) && self.pause.is_none()).then_some(())?;
                self.servers[slot].has_short_lease = true;
            }
            Join(slot) => self.join(slot, off)?,
            Drop(slot, process) => self.drop_member(slot, process, off)?,
            Leave(slot) => self.leave(slot, off)?,
            Arrive(slot) => {
                let server =
                    Some(&mut self.servers[slot]).filter(|it| it.epoch != self.primary.epoch)?;
                if server.process.is_none() {
                    server.process = Some(self.processes);
                    server.folder.answers_for.insert(self.processes);
                    self.processes += 1;
                }
                (server.epoch, server.merging, server.pending) =
                    (self.primary.epoch, Merging::Due, None);
            }
            Merge(slot) => self.merge(slot, off)?,
            Copy(slot) => self.copy(slot, off)?,
            Resume(has_grace_passed) => self.resume(has_grace_passed, off)?,
        }
        // A report changes nothing but what is promised, so the soonest is the hardest to keep.
        (0..self.servers.len()).for_each(|slot| _ = self.report(slot, off));
        Some(self)
    }

    /// Returns the old primary.
    fn lose(&mut self, data: Replica, is_promoted: bool) -> Primary {
        let listed = data.members().map(|(process, _)| process).filter(|_| is_promoted).collect();
        let is_one_silent = self.is_short_lease_lost;
        let before = self.pause.replace(Pause { listed, is_one_silent, ..Pause::default() });
        self.primary.stays_paused = before.map(|pause| pause.is_whole);
        let epoch = Epoch(self.primary.epoch.0 + 1);
        std::mem::replace(&mut self.primary, Primary { epoch, data, stays_paused: None })
    }

    fn suffer(&mut self, fault: Fault) -> Option<()> {
        self.faults = self.faults.checked_sub(1)?;
        match fault {
            Fault::Wipe => _ = self.lose(Replica::default(), false),
            Fault::Snapshot if self.snapshot.is_some() => return None,
            Fault::Snapshot => self.snapshot = Some(self.primary.data.clone()),
            Fault::Force => self.pause.as_mut()?.is_forced = true,
            Fault::Crash(slot) => {
                self.servers[slot].process?;
                self.stop(slot);
            }
            Fault::NewDisk(slot) => {
                self.stop(slot);
                self.servers[slot].folder = Folder::default();
            }
            Fault::CopyFolder(_) if self.copied_folder.is_some() => return None,
            Fault::CopyFolder(slot) => {
                let folder = self.servers[slot].folder.clone();
                self.copied_folder = Some(Folder { is_old_copy: true, ..folder });
            }
        }
        Some(())
    }

    fn stop(&mut self, slot: Slot) {
        let server = &mut self.servers[slot];
        self.is_short_lease_lost |= server.has_short_lease;
        self.pause.iter_mut().for_each(|pause| pause.is_one_silent |= self.is_short_lease_lost);
        *server = Server { folder: std::mem::take(&mut server.folder), ..Server::default() };
    }

    fn tick(&mut self) {
        self.time += 1;
        let copies = self.servers.iter_mut().map(|server| &mut server.folder.copy);
        for replica in copies.chain([&mut self.primary.data]) {
            replica.entries.retain(|_, entry| entry.ends > self.time);
        }
        self.promises.retain(|promise| promise.entry.ends > self.time);
    }

    /// A grant, a renewal or a release.
    fn change(&mut self, slot: Slot, key: Key, lives: bool, off: Option<Rule>) -> Option<()> {
        let (own, ends) = (self.pause.as_ref().map(|pause| pause.is_whole), self.time + 2);
        let is_current = self.servers[slot].pending.is_none().then(|| self.is_current(slot))?;
        let primary = self.primary_of(slot)?;
        let pause = if is_current { own } else { primary.stays_paused };
        (pause != Some(false) || off == Some(Rule::ChangeOnlyWhatIsWhole)).then_some(())?;
        let old = primary.data.live().find(|(it, _)| *it == key).map(|(_, entry)| entry.dot);
        (old.is_some() || lives && pause.is_none()).then_some(())?;
        let (key, entry) = primary.log(|_| key, lives.then_some(ends), off);
        self.servers[slot].pending = Some((key, entry));
        if !lives {
            // Its holder no longer counts on it.
            self.promises.retain(|promise| promise.key != key || promise.entry.has_ended);
            self.endings.extend(old.map(|old| (key, entry.dot, old)));
        } else if let Some(old) = old {
            // To renew what has ended is to bring it back.
            let promises = self.promises.iter_mut().filter(|promise| promise.ended.contains(&old));
            promises.for_each(|promise| promise.ended.push(entry.dot));
        }
        Some(())
    }

    fn report(&mut self, slot: Slot, off: Option<Rule>) -> Option<()> {
        let (key, entry) = self.servers[slot].pending?;
        let primary = self.primary_of(slot)?;
        let in_sync: Vec<_> = primary.data.members().collect();
        let last =
            Dot { epoch: primary.epoch, position: primary.data.seen.position(primary.epoch) };
        let has_confirmed = |(process, _): &(Process, Dot)| {
            self.servers
                .iter()
                .any(|it| it.process == Some(*process) && it.folder.copy.seen.has_seen(last))
        };
        let is_safe = match off {
            Some(Rule::WaitForAllInSync) => in_sync.iter().any(has_confirmed),
            _ => !in_sync.is_empty() && in_sync.iter().all(has_confirmed),
        };
        is_safe.then_some(())?;
        self.servers[slot].pending = None;
        // A server may confirm in a pause though a folder that has yet to merge saw it dropped. That
        // folder is too old to know that it is in sync again, so its joining counts from this report.
        let was_dropped = |(process, joined): &(Process, Dot)| {
            let mut copies = self.servers.iter().map(|server| &server.folder.copy);
            self.pause.is_some()
                && !self.wrongly_dropped.contains(process)
                && copies.any(|copy| {
                    copy.seen.has_seen(*joined) && copy.members().all(|it| it.0 != *process)
                })
        };
        let since = |member| if was_dropped(&member) { (member.0, entry.dot) } else { member };
        let in_sync = in_sync.into_iter().map(since).collect();
        let ended =
            self.endings.iter().filter(|(_, by, _)| *by == entry.dot).map(|(.., it)| *it).collect();
        let is_being_ended = self.endings.iter().any(|(of, by, _)| *of == key && *by > entry.dot);
        if entry.ends > self.time && (entry.has_ended || !is_being_ended) {
            self.promises.push(Promise { key, entry, ended, in_sync });
        }
        Some(())
    }

    fn join(&mut self, slot: Slot, off: Option<Rule>) -> Option<()> {
        let process =
            self.servers[slot].process.filter(|_| self.is_whole() && self.is_current(slot))?;
        let (server, primary) = (&self.servers[slot], &mut self.primary);
        let is_caught_up = server.merging == Merging::Done
            && server.folder.copy.seen.has_seen_all(&primary.data.seen);
        (is_caught_up && !primary.data.members().any(|(it, _)| it == process)).then_some(())?;
        primary.log(|dot| Key::Member(process, dot), Some(u8::MAX), off);
        let formers = server.folder.answers_for.iter().copied().filter(|it| *it != process);
        primary.drop_members(&formers.collect::<Vec<_>>(), off);
        Some(())
    }

    /// Any member may be dropped, since one that runs can be cut off or slow.
    fn drop_member(&mut self, slot: Slot, dropped: Process, off: Option<Rule>) -> Option<()> {
        let own = self.servers[slot].process.filter(|own| *own != dropped)?;
        let may = match &self.pause {
            _ if !self.is_current(slot) => off == Some(Rule::DropNeedsAWitness),
            Some(pause) => pause.stand_ins.contains(&own) || off == Some(Rule::DropNeedsAStandIn),
            None => true,
        };
        let primary = self.primary_of(slot).filter(|_| may)?;
        primary.data.members().find(|(it, _)| *it == dropped)?;
        primary.drop_members(&[dropped], off);
        if !self.is_current(slot) {
            self.wrongly_dropped.insert(dropped);
        }
        Some(())
    }

    fn leave(&mut self, slot: Slot, off: Option<Rule>) -> Option<()> {
        let process =
            self.servers[slot].process.filter(|_| self.is_current(slot) && self.is_whole())?;
        (self.servers[slot].merging == Merging::Done && !self.servers[slot].has_short_lease)
            .then_some(())?;
        self.primary.drop_members(&[process], off);
        while self.copy(slot, off).is_some() {}
        self.stop(slot);
        Some(())
    }

    /// One page from Redis to the copy, or at the log's end the vector.
    fn copy(&mut self, slot: Slot, off: Option<Rule>) -> Option<()> {
        let Primary { epoch, data, .. } = self.primary_of(slot)?.clone();
        let copy = &mut self.servers[slot].folder.copy;
        (!copy.seen.has_seen_all(&data.seen)).then_some(())?;
        let (members, things): (Vec<_>, _) =
            copy.keys_with(&data).into_iter().partition(|key| matches!(key, Key::Member(..)));
        let pages = match off {
            Some(Rule::CopyMembersLast | Rule::AdvanceAtTheLogsEnd) => [members, things],
            _ => [things, members],
        };
        for page in pages {
            let must_wait = page.iter().any(|key| copy.must_merge_first(&data, epoch, *key));
            (!must_wait || off == Some(Rule::SpareTheUnmerged)).then_some(())?;
            let before = copy.clone();
            page.into_iter().for_each(|key| copy.copy_key(&data, key));
            if *copy != before {
                if off == Some(Rule::AdvanceAtTheLogsEnd) {
                    copy.see_all_of(&data.seen);
                }
                return Some(());
            }
        }
        copy.see_all_of(&data.seen);
        Some(())
    }

    /// One step from the copy to Redis.
    fn merge(&mut self, slot: Slot, off: Option<Rule>) -> Option<()> {
        let process = self.servers[slot].process.filter(|_| self.is_current(slot))?;
        let has_the_turn = |it: &Server| {
            it.epoch == self.primary.epoch
                && matches!(it.merging, Merging::Dropping(_) | Merging::Offering(..))
        };
        let is_turn_taken = self.servers.iter().any(has_the_turn) && off != Some(Rule::TakeTurns);
        let (server, data) = (&mut self.servers[slot], &mut self.primary.data);
        let as_it_was =
            |seen: &Vector| Replica { seen: seen.clone(), ..server.folder.copy.clone() };
        let is_member = |key: &Key| matches!(key, Key::Member(..));
        let is_covered = data.seen.has_seen_all(&server.folder.copy.seen);
        server.merging = match &server.merging {
            Merging::Done => return None,
            Merging::Due if is_covered && off != Some(Rule::TakeOnlyTheUnseen) => Merging::Done,
            Merging::Due if is_turn_taken => return None,
            Merging::Due => {
                let copy = &server.folder.copy;
                for key in data.keys_with(copy).into_iter().filter(is_member) {
                    data.take_if_unseen(copy, key, off);
                    if off == Some(Rule::DropMembersLast) {
                        data.drop_if_ended_in(copy, key, off);
                    }
                }
                Merging::Dropping(copy.seen.clone())
            }
            Merging::Dropping(seen) => {
                let copy = as_it_was(seen);
                for key in data.keys_with(&copy).into_iter().filter(|key| !is_member(key)) {
                    if !copy.entries.contains_key(&key) || off == Some(Rule::ReplaceInOneStep) {
                        data.drop_if_ended_in(&copy, key, off);
                    }
                }
                if off == Some(Rule::JoinVectorsLast) {
                    data.see_all_of(seen);
                }
                Merging::Offering(seen.clone(), 0)
            }
            Merging::Offering(seen, count) => {
                let copy = as_it_was(seen);
                let next = copy.entries.keys().filter(|key| !is_member(key)).nth(*count);
                next.inspect(|key| data.merge_key(&copy, **key, off));
                for key in
                    data.keys_with(&copy).into_iter().filter(|key| next.is_none() && is_member(key))
                {
                    data.drop_if_ended_in(&copy, key, off);
                }
                if next.is_none() {
                    data.see_all_of(seen);
                }
                next.map_or(Merging::Done, |_| Merging::Offering(seen.clone(), count + 1))
            }
        };
        if let Some(pause) = self.pause.as_mut().filter(|_| server.merging == Merging::Done) {
            let Folder { copy, answers_for, is_old_copy } = &server.folder;
            let was_surely_in_sync = |it: &&Process| {
                (**it == process
                    || pause.listed.contains(it)
                    || off == Some(Rule::StandInOnlyIfSure))
                    && copy.shows_in_sync(**it)
                    && data.members().any(|(member, _)| member == **it)
            };
            let stands_in_as: Vec<_> = answers_for.iter().filter(was_surely_in_sync).collect();
            pause.stand_ins.extend(stands_in_as);
            pause.answered.extend(answers_for);
            pause.ran.insert(process);
            pause.has_old_copy |= is_old_copy;
            let have_all_come = data.members().next().is_some()
                && data.members().all(|(it, _)| pause.answered.contains(&it));
            if !pause.is_whole && (have_all_come || !pause.stand_ins.is_empty()) {
                pause.is_whole = true;
                let pause = pause.clone();
                self.excuse(&pause);
            }
        }
        Some(())
    }

    fn resume(&mut self, has_grace_passed: bool, off: Option<Rule>) -> Option<()> {
        let pause = self.pause.clone()?;
        if has_grace_passed {
            // So has every server's trust in the old primary.
            (self.old_primary, self.is_short_lease_lost) = (None, false);
            self.servers.iter_mut().for_each(|server| server.has_short_lease = false);
        }
        let (missing, slots) = (self.missing(&pause), 0..self.servers.len());
        let is_at_work =
            |slot: &Slot| self.is_current(*slot) && self.servers[*slot].merging != Merging::Done;
        let has_come = |slot: Slot| self.is_current(slot) || self.servers[slot].process.is_none();
        let all_came =
            !pause.is_one_silent && slots.clone().all(has_come) && !pause.stand_ins.is_empty();
        let is_outwaited = all_came && missing.is_empty()
            || has_grace_passed
            || off == Some(Rule::OutwaitShortLeases);
        let has_all = missing.is_empty()
            || !pause.stand_ins.is_empty()
            || pause.is_forced
            || off == Some(Rule::WaitForTheMissing);
        let is_busy = pause.answered.is_empty()
            || slots.clone().any(|slot| is_at_work(&slot))
                && (pause.stand_ins.is_empty() || !has_grace_passed);
        (is_outwaited && has_all && !is_busy).then_some(())?;
        let is_unheard = |slot: Slot| self.servers[slot].has_short_lease && !self.is_current(slot);
        self.has_cut_a_short_lease |= self.is_short_lease_lost || slots.clone().any(is_unheard);
        self.excuse(&pause);
        match off {
            Some(Rule::RenewAfterARecovery) => self.primary.drop_members(&missing, off),
            _ => self.primary.renew_members(&missing, off),
        }
        self.pause = None;
        Some(())
    }

    /// Withdraws the promises that one of the three documented cases has ended.
    fn excuse(&mut self, pause: &Pause) {
        let data = &self.primary.data;
        self.promises.retain(|Promise { entry, in_sync, .. }| {
            let has_it = |server: &&Server| server.folder.copy.seen.has_seen(entry.dot);
            let keepers: Vec<_> = self.servers.iter().filter(has_it).collect();
            let is_a_keeper = |process: &Process| {
                keepers.iter().any(|it| it.folder.answers_for.contains(process))
            };
            let are_all_gone = keepers.is_empty() || pause.is_forced;
            let never_saw_them_join = pause.has_old_copy
                || !in_sync.iter().any(|(process, joined)| {
                    let is_known =
                        data.seen.has_seen(*joined) || data.members().any(|(it, _)| it == *process);
                    is_a_keeper(process) && is_known
                });
            // Only a server that never stopped, or that a promoted replica lists, can be so misled.
            let was_misled = |process: &Process| {
                let could_not_know = pause.listed.contains(process) || pause.ran.contains(process);
                could_not_know
                    && in_sync.iter().all(|(it, _)| it != process)
                    && !self.wrongly_dropped.contains(process)
            };
            let were_dropped =
                !pause.stand_ins.is_empty() && pause.stand_ins.iter().all(was_misled);
            data.seen.has_seen(entry.dot) || !(are_all_gone || never_saw_them_join || were_dropped)
        });
    }
}
