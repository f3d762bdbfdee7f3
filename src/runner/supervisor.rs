//! What all the commands of one process share: a reaper, a census and a watchdog.

use std::{cell::RefCell, fs::File, io, os::unix::process::CommandExt, process::Command};

use nix::unistd::{getpid, setsid};

use super::{
    census::Census,
    group::Group,
    reaper::{Child, Reaper},
    scan, terminal,
    watchdog::{Order, Watchdog},
};

/// The watchdog's pipe has room for an order for each.
pub const MOST_COMMANDS: usize = 2_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It runs one command at a time, which may have the terminal.
    Run,
    /// Each command has a session of its own, and what it leaves behind is not waited for.
    Cron,
}

pub struct Supervisor {
    pub(super) role: Role,
    reaper: Reaper,
    census: Census,
    watchdog: RefCell<Watchdog>,
}

impl Supervisor {
    pub fn start(role: Role) -> io::Result<Self> {
        scan::adopt_orphans()?;
        let (reaper, census) = (Reaper::start()?, Census::start());
        let watchdog = Watchdog::new(reaper.clone(), census.clone()).into();
        Ok(Self { role, reaper, census, watchdog })
    }

    /// In a process group of its own, and with no watchdog.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        match self.role {
            Role::Run => command.process_group(0),
            // SAFETY: `setsid` is async-signal-safe.
            Role::Cron => unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) },
        };
        self.reaper.spawn(command)
    }

    /// If the watchdog cannot be reached, this process still keeps the deadline itself.
    pub(super) fn give(&self, order: Order) -> io::Result<()> {
        self.watchdog.borrow_mut().give(order)
    }

    /// Call `give` first. The child itself tells the watchdog its ID, so that it is never unwatched.
    pub(super) fn spawn_watched(
        &self,
        mut command: Command,
        order: Order,
        terminal: Option<File>,
    ) -> io::Result<(Child, Group)> {
        let pipe = self.watchdog.borrow().pipe()?;
        let announce = move || {
            if let Some(terminal) = &terminal {
                terminal::give(terminal, getpid());
            }
            scan::tag_this_process(order.tag);
            Order { group: Some(getpid()), ..order }.write_to(&pipe)
        };
        // SAFETY: `announce` makes only async-signal-safe system calls, and allocates nothing.
        let child = self.spawn(unsafe { command.pre_exec(announce) })?;
        if self.role == Role::Run {
            self.census.give_orphans_to(order.tag, child.id);
        }
        let group = Group::new(child.id, order.tag, order.target, self.census.clone());
        Ok((child, group))
    }
}
