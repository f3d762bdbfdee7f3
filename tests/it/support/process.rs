//! Child processes that end with their test, and the hosts and ports that they use.

use std::{
    ffi::OsStr,
    fs::{self, File},
    net::TcpListener,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::eventually;

/// Where a process runs: on loopback, or in a network namespace.
#[derive(Debug, Clone)]
pub struct Host {
    pub ip: String,
    pub namespace: Option<String>,
}

impl Host {
    pub fn local() -> Self {
        Self { ip: "127.0.0.1".into(), namespace: None }
    }

    /// The developer's own settings, proxies and state folders do not reach the command.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match &self.namespace {
            None => Command::new(program),
            Some(namespace) => {
                let mut command = Command::new("ip");
                command.args(["netns", "exec", namespace]).arg(program);
                command
            }
        };
        for (name, _) in std::env::vars() {
            if name.starts_with("LEASEHOLD_") || name.to_lowercase().ends_with("_proxy") {
                command.env_remove(name);
            }
        }
        command.env("XDG_STATE_HOME", state_home());
        command
    }
}

/// Each test has a thread, and so a host, of its own.
pub fn state_home() -> PathBuf {
    thread_local!(static HOME: TempDir = TempDir::new().unwrap());
    HOME.with(|home| home.path().into())
}

/// A port below the ephemeral range, reserved against other test processes by a file lock. It
/// stays free while its owner restarts.
pub fn reserve_port() -> u16 {
    static RESERVED: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("ports");
    fs::create_dir_all(&folder).unwrap();
    loop {
        let port = rand::random_range(10_000..26_000);
        let file = File::create(folder.join(format!("{port}"))).unwrap();
        if file.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            let mut reserved = RESERVED.lock().unwrap();
            // Old reservations go, to stay within a low limit on open files.
            if reserved.len() == 400 {
                reserved.remove(0);
            }
            reserved.push(file);
            return port;
        }
    }
}

/// Compiles one of the C files beside this one, for `LD_PRELOAD`.
pub fn build_library(name: &str) -> String {
    let library = format!("{}/{name}.so", env!("CARGO_TARGET_TMPDIR"));
    let draft = format!("{library}.{}", std::process::id());
    let mut build = Command::new("cc");
    build.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", &draft]);
    build.arg(super::project_file(&format!("tests/it/support/{name}.c")));
    assert!(build.status().unwrap().success());
    fs::rename(draft, &library).unwrap();
    library
}

/// Killed when dropped. Its output goes to files, which a failing test prints.
pub struct Process {
    command: Command,
    child: Child,
    output: TempDir,
}

pub struct Ended {
    /// 128 plus the signal, if one ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: Command) -> Self {
        Self::with_stdin(command, Stdio::null())
    }

    pub fn with_stdin(mut command: Command, stdin: impl Into<Stdio>) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| {
            File::options().create(true).append(true).open(output.path().join(name)).unwrap()
        };
        command.stdin(stdin).stdout(file("stdout")).stderr(file("stderr"));
        let child = command.spawn().unwrap_or_else(|error| {
            panic!(
                "cannot start {:?}: {error}. scripts/test installs what tests need",
                command.get_program()
            )
        });
        Self { command, child, output }
    }

    pub async fn run(command: Command) -> Ended {
        Self::start(command).ended().await
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(format!("/proc/{}/{folder}", self.id())).unwrap().flatten()
    }

    /// After `SIGSTOP`, threads run on until one of them takes it, so this waits for them all.
    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
        let is_running = |thread: fs::DirEntry| {
            let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            ["State:\tR", "State:\tS", "State:\tD"].iter().any(|state| status.contains(state))
        };
        let sent = std::time::Instant::now();
        while signal == Signal::SIGSTOP && self.entries("task").any(is_running) {
            assert!(sent.elapsed() < super::PATIENCE, "the process does not stop");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }

    pub fn threads_and_sockets(&self) -> (usize, usize) {
        let targets = self.entries("fd").filter_map(|entry| fs::read_link(entry.path()).ok());
        (
            self.entries("task").count(),
            targets.filter(|it| it.to_string_lossy().starts_with("socket:")).count(),
        )
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn ended(&mut self) -> Ended {
        eventually("the process ends", async || !self.is_running()).await;
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Ended { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Waits for the text on either stream.
    pub async fn says(&self, text: &str) {
        let said = async || self.stdout().contains(text) || self.stderr().contains(text);
        eventually(&format!("the process says {text:?}"), said).await;
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let tail: Vec<_> = output.lines().rev().take(12).collect();
            eprintln!("--- {:?}", self.command.get_program());
            tail.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}

impl Ended {
    /// Checks the status, and returns standard output.
    #[track_caller]
    pub fn with(&self, status: i32) -> &str {
        assert_eq!(self.status, status, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn complains(&self, status: i32, text: &str) {
        self.with(status);
        assert!(self.stderr.contains(text), "{text:?} is not in: {}", self.stderr);
    }
}
