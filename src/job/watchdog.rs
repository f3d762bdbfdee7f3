//! A second process that stops the command if `run` is killed or frozen.
//!
//! It reads a pipe: a first order, the group's ID, then further orders. An order is the moments
//! for TERM and KILL. The end of the pipe means that `run` is gone.

use std::{
    io::{self, PipeWriter, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{SigSet, Signal},
    unistd::Pid,
};

use super::{group::Group, schedule::Schedule};
use crate::client::Moment;

/// Not `leasehold`, so that `killall -9 leasehold` leaves it to do its work.
pub const WATCHDOG_NAME: &str = "lease-watchdog";
const GLANCE: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
struct Order {
    /// None if `run` has sent TERM itself.
    term_at: Option<Moment>,
    kill_at: Moment,
}

pub struct Watchdog {
    process: Child,
    pub pipe: PipeWriter,
}

impl Watchdog {
    pub fn start(schedule: &Schedule) -> io::Result<Self> {
        let (orders, pipe) = io::pipe()?;
        // On Linux this path survives an upgrade that replaces the file during a long wait.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        command.arg0(WATCHDOG_NAME).process_group(0);
        let process = command.stdin(orders).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let watchdog = Self { process, pipe };
        watchdog.follow(schedule);
        Ok(watchdog)
    }

    /// Its TERM comes a little after that of `run`, so that the command gets only one.
    pub fn follow(&self, schedule: &Schedule) {
        let slack = schedule.kill_at.0.saturating_sub(schedule.term_at.0) / 3;
        self.send(Order { term_at: Some(schedule.term_at + slack), kill_at: schedule.kill_at });
    }

    pub fn only_kill(&self, kill_at: Moment) {
        self.send(Order { term_at: None, kill_at });
    }

    /// If the watchdog has died, `run` still keeps the deadline itself.
    fn send(&self, order: Order) {
        let micros = |at: Moment| (at.0.as_micros() as u64).to_be_bytes();
        let message = [order.term_at.map_or([0; 8], micros), micros(order.kill_at)];
        let _ = (&self.pipe).write_all(message.as_flattened());
    }

    /// Closing the pipe instead would have it signal a group ID that may be reused.
    pub fn dismiss(mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

fn read<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    io::stdin().read_exact(&mut bytes).map(|()| bytes)
}

fn read_order() -> io::Result<Order> {
    let moment = || read().map(|bytes| Moment(Duration::from_micros(u64::from_be_bytes(bytes))));
    Ok(Order { term_at: Some(moment()?).filter(|at| !at.0.is_zero()), kill_at: moment()? })
}

/// The watchdog's whole life. Only KILL ends it early.
pub fn watch() -> io::Result<()> {
    SigSet::all().thread_block()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(&std::ffi::CString::new(WATCHDOG_NAME)?)?;
    let mut order = read_order()?;
    let group = Group::of(Pid::from_raw(i32::from_be_bytes(read()?)));
    let (sender, orders) = mpsc::channel();
    thread::spawn(move || while read_order().is_ok_and(|order| sender.send(order).is_ok()) {});

    while let Some(term_at) = order.term_at {
        match orders.recv_timeout(term_at.left().min(LONGEST_SLEEP)) {
            Ok(next) => order = next,
            Err(RecvTimeoutError::Timeout) if !term_at.has_passed() => {}
            Err(_) => {
                let schedule = Schedule { renew_at: term_at, term_at, kill_at: order.kill_at };
                order = Order { term_at: None, kill_at: schedule.kill_after_term_now() };
                group.terminate();
            }
        }
    }
    while !group.is_gone() {
        if order.kill_at.has_passed() {
            group.signal(Signal::SIGKILL);
            break;
        }
        thread::sleep(order.kill_at.left().min(GLANCE));
    }
    Ok(())
}
