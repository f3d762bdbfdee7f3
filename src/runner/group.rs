//! Stops a command's processes: its group at once, and then the descendants that have left it.

use clap::ValueEnum;
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use super::{
    census::{Census, Member},
    mark::Tag,
};
use crate::client::Moment;

/// Who first hears of a stop.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Target {
    Group,
    Command,
}

pub struct Group {
    /// Also the command's process ID.
    pub id: Pid,
    tag: Tag,
    target: Target,
    census: Census,
    stop: Stop,
    /// Those that the last scan found.
    pub members: Vec<Member>,
    /// Only a scan that begins after this tells anything new.
    looked_at: Moment,
    was_gone_then: bool,
}

/// Who has had TERM.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Nobody,
    Command,
    Group,
    All,
}

/// A stopped process hears TERM only when it goes on.
const TERMINATE: [Signal; 2] = [Signal::SIGTERM, Signal::SIGCONT];

impl Group {
    pub fn new(id: Pid, tag: Tag, target: Target, census: Census) -> Self {
        let (stop, members, looked_at) = (Stop::Nobody, Vec::new(), Moment::now());
        Self { id, tag, target, census, stop, members, looked_at, was_gone_then: false }
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(self.id, signal);
    }

    /// USR1 and USR2 are messages for the command, and would kill its children.
    pub fn forward(&self, signal: Signal) {
        let is_for_the_command = match signal {
            Signal::SIGUSR1 | Signal::SIGUSR2 => true,
            Signal::SIGTSTP => false,
            _ => self.target == Target::Command,
        };
        if !is_for_the_command || kill(self.id, signal).is_err() {
            self.signal(signal);
        }
    }

    /// Each process gets one TERM, however often this is called. Call `pursue` until all are gone.
    pub fn terminate(&mut self) {
        let spares_the_rest = self.target == Target::Command && kill(self.id, None).is_ok();
        match self.stop {
            Stop::Nobody if spares_the_rest => {
                TERMINATE.iter().for_each(|signal| _ = kill(self.id, *signal));
                self.stop = Stop::Command;
            }
            Stop::Nobody | Stop::Command if !spares_the_rest => {
                TERMINATE.iter().for_each(|signal| self.signal(*signal));
                self.stop = Stop::Group;
                self.look_again();
            }
            _ => {}
        }
    }

    /// Another process has sent it.
    pub fn has_had_term(&mut self) {
        self.stop = Stop::All;
    }

    pub fn is_gone(&self) -> bool {
        killpg(self.id, None) == Err(Errno::ESRCH)
    }

    pub fn look_again(&mut self) {
        (self.was_gone_then, self.looked_at) = (self.is_gone(), Moment::now());
    }

    /// True if a scan since `look_again` has renewed `members`.
    pub fn has_looked(&mut self) -> bool {
        let found = self.census.members_since(self.looked_at, self.tag);
        found.map(|members| self.members = members).is_some()
    }

    /// The next step of a stop. KILL is repeated, because a process may have forked as it was sent.
    /// True once all are gone.
    pub fn pursue(&mut self, kills: bool) -> bool {
        self.terminate();
        if kills {
            self.signal(Signal::SIGKILL);
        }
        if !self.has_looked() {
            return false;
        }
        let signals: &[_] = match self.stop {
            _ if kills => &[Signal::SIGKILL],
            Stop::Group => &TERMINATE,
            _ => &[],
        };
        for stray in self.members.iter().filter(|member| member.group != self.id) {
            signals.iter().for_each(|signal| _ = kill(stray.id, *signal));
        }
        self.stop = if self.stop == Stop::Group { Stop::All } else { self.stop };
        let are_gone = self.was_gone_then && self.members.is_empty();
        self.look_again();
        are_gone
    }

    /// Those that belong to another user.
    pub fn out_of_reach(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| kill(member.id, None) == Err(Errno::EPERM))
    }
}
