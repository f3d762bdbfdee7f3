//! A second process that stops the commands if their supervisor is killed or frozen.
//!
//! It reads orders from a pipe. The end of the pipe means that the supervisor is gone.

use std::{
    collections::HashMap,
    io::{self, PipeWriter, Read, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    libc,
    sys::signal::{SigSet, Signal, kill},
    unistd::Pid,
};

use super::{
    census::Census,
    group::{Group, Target},
    mark::Tag,
    reaper::{Child, Reaper},
    timing::Timing,
};
use crate::client::Moment;

/// Not `leasehold`, so that `killall -9 leasehold` leaves it to do its work.
pub const WATCHDOG_NAME: &str = "lease-watchdog";
const GLANCE: Duration = Duration::from_millis(20);
/// Timers stand still while the host is suspended.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const PATIENCE_AFTER_KILL: Duration = Duration::from_secs(5);

/// When to stop one command. It takes the place of the earlier order with that tag.
#[derive(Clone, Copy)]
pub struct Order {
    pub tag: Tag,
    /// None until the command has started.
    pub group: Option<Pid>,
    pub target: Target,
    /// None if the supervisor has sent TERM itself.
    pub term_at: Option<Moment>,
    /// None once the command is no longer to be watched.
    pub kill_at: Option<Moment>,
}

impl Order {
    /// Its TERM comes a little after the supervisor's, so that the command gets only one.
    pub fn follow(&mut self, timing: &Timing) {
        (self.term_at, self.kill_at) =
            (Some(timing.term_at + timing.gap() / 3), Some(timing.kill_at));
    }

    /// A pipe takes so few bytes whole or not at all, and nothing is allocated.
    pub fn write_to(self, mut pipe: &PipeWriter) -> io::Result<()> {
        let micros = |at: Option<Moment>| at.map_or(0, |at| at.0.as_micros() as u64);
        let who = self.group.map_or(0, Pid::as_raw) as u64 * 2 + self.target as u64;
        let words = [self.tag, who, micros(self.term_at), micros(self.kill_at)];
        pipe.write_all(words.map(u64::to_be_bytes).as_flattened())
    }

    fn read() -> io::Result<Self> {
        let mut words = [[0; 8]; 4];
        io::stdin().read_exact(words.as_flattened_mut())?;
        let [tag, who, term_at, kill_at] = words.map(u64::from_be_bytes);
        let moment = |micros| (micros > 0).then(|| Moment(Duration::from_micros(micros)));
        let group = (who > 1).then(|| Pid::from_raw((who / 2) as i32));
        let target = [Target::Group, Target::Command][who as usize % 2];
        Ok(Self { tag, group, target, term_at: moment(term_at), kill_at: moment(kill_at) })
    }
}

/// The supervisor's side. The process is started when it is first needed.
pub struct Watchdog {
    reaper: Reaper,
    census: Census,
    process: Option<(Child, PipeWriter)>,
    orders: HashMap<Tag, Order>,
}

/// On Linux this path survives an upgrade that replaces the file during a long wait.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

impl Watchdog {
    pub fn new(reaper: Reaper, census: Census) -> Self {
        Self { reaper, census, process: None, orders: HashMap::new() }
    }

    /// One that has died or reads no more is replaced.
    pub fn give(&mut self, order: Order) -> io::Result<()> {
        match order.kill_at {
            Some(_) => self.orders.insert(order.tag, order),
            None => self.orders.remove(&order.tag),
        };
        if self.pipe().and_then(|pipe| order.write_to(&pipe)).is_ok() {
            return Ok(());
        }
        // It is killed before its pipe closes, or it would stop every command.
        if let Some((old, _pipe)) = self.process.take().filter(|it| !it.0.statuses.is_closed()) {
            let _ = kill(old.id, Signal::SIGKILL);
        }
        let (orders, pipe) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut command = Command::new(own_program()?);
        command.arg0(WATCHDOG_NAME).process_group(0);
        command.stdin(orders).stdout(Stdio::null()).stderr(Stdio::null());
        let (child, pipe) = self.process.insert((self.reaper.spawn(&mut command)?, pipe));
        self.census.leave_out(child.id);
        self.orders.values().try_for_each(|order| order.write_to(pipe))
    }

    pub fn pipe(&self) -> io::Result<PipeWriter> {
        self.process.as_ref().ok_or(io::ErrorKind::NotConnected)?.1.try_clone()
    }
}

struct Watched {
    group: Group,
    term_at: Moment,
    kill_at: Moment,
}

impl Watched {
    fn new(order: Order, census: &Census) -> Option<Self> {
        let (mut group, kill_at) =
            (Group::new(order.group?, order.tag, order.target, census.clone()), order.kill_at?);
        if order.term_at.is_none() {
            group.has_had_term();
        }
        Some(Self { group, term_at: order.term_at.unwrap_or(kill_at), kill_at })
    }

    /// With no supervisor, the stop begins now and leaves the usual gap.
    fn hurry(&mut self, now: Moment) {
        let early = self.term_at.0.saturating_sub(now.0);
        if self.term_at < self.kill_at {
            (self.term_at, self.kill_at) = (self.term_at.less(early), self.kill_at.less(early));
        }
    }

    fn goes_on(&mut self, now: Moment) -> bool {
        now < self.term_at
            || !self.group.pursue(self.kill_at <= now) && now < self.kill_at + PATIENCE_AFTER_KILL
    }
}

/// The watchdog's whole life. Only KILL ends it early.
pub fn watch() -> io::Result<()> {
    SigSet::all().thread_block()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(&std::ffi::CString::new(WATCHDOG_NAME)?)?;
    let (census, (sender, orders)) = (Census::start(), mpsc::channel());
    // Where it may, it goes before the commands on a busy host.
    // SAFETY: it takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
    thread::spawn(move || while Order::read().is_ok_and(|order| sender.send(order).is_ok()) {});
    let (mut watched, mut look_at) = (HashMap::<Tag, Watched>::new(), Moment::now());
    loop {
        match orders.recv_timeout(look_at.left()) {
            // An order that is waiting may put a stop off, so all are read first.
            Ok(order) => {
                match Watched::new(order, &census) {
                    Some(next) => watched.insert(order.tag, next),
                    None => watched.remove(&order.tag),
                };
                continue;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if watched.is_empty() => return Ok(()),
            Err(RecvTimeoutError::Disconnected) => {
                thread::sleep(GLANCE);
                watched.values_mut().for_each(|command| command.hurry(Moment::now()));
            }
        }
        let now = Moment::now();
        watched.retain(|_, command| command.goes_on(now));
        let next = watched.values().map(|command| command.term_at).min().unwrap_or(Moment::NEVER);
        look_at = next.clamp(now + GLANCE, now + LONGEST_SLEEP);
    }
}
