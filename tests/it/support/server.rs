use std::{fs, ops::Deref, path::PathBuf, process::Command};

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use super::{
    Api, Host, Process, eventually,
    process::{reserve_port, state_home},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_leasehold");

/// Release 3, which `scripts/install tests` builds.
pub const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/release-3/leasehold");

/// The binary, with arguments that are split at spaces.
pub fn leasehold(args: &str) -> Command {
    let mut command = Host::local().command(BINARY);
    command.args(args.split_whitespace());
    command
}

/// Servers that know of each other.
pub async fn servers<const N: usize>(url: &str, flags: &str) -> [Server; N] {
    join_all((0..N).map(|_| Server::on_redis(url, flags))).await.try_into().ok().unwrap()
}

/// A real server process.
pub struct Server {
    pub process: Process,
    pub host: Host,
    pub address: String,
    pub api: Api,
}

impl Server {
    pub async fn start(flags: &str) -> Self {
        Self::launch(Host::local(), Host::local().command(BINARY), flags).await
    }

    pub async fn on_redis(url: &str, flags: &str) -> Self {
        let server = Self::start(&format!("--redis-url {url} {flags}")).await;
        server.ready().await;
        server
    }

    pub async fn released_on_redis(url: &str, flags: &str) -> Self {
        let flags = format!("--redis-url {url} {flags}");
        let server = Self::launch(Host::local(), Host::local().command(RELEASED), &flags).await;
        server.ready().await;
        server
    }

    /// `command` runs the binary. Returns once the server listens.
    pub async fn launch(host: Host, mut command: Command, flags: &str) -> Self {
        let address = format!("{}:{}", host.ip, reserve_port());
        command.args(["serve", "--listen", &address]).args(flags.split_whitespace());
        let mut server = Self {
            process: Process::start(command),
            api: Api::new(&format!("http://{address}")),
            host,
            address,
        };
        server.listens().await;
        server
    }

    pub async fn restart(&mut self) {
        self.process.restart();
        self.listens().await;
    }

    pub async fn stop(&mut self) {
        self.process.signal(Signal::SIGTERM);
        self.process.ended().await.with(0);
    }

    /// Its default state folder.
    pub fn folder(&self) -> PathBuf {
        let folders = fs::read_dir(state_home().join("leasehold")).unwrap().flatten();
        let end = self.address.replace(':', "-");
        let mut own = folders.filter(|folder| folder.file_name().to_string_lossy().ends_with(&end));
        own.next().expect("it has a default folder").path()
    }

    /// Kills it, and takes its disk away.
    pub fn destroy(&mut self) {
        self.process.kill();
        fs::remove_dir_all(self.folder()).unwrap();
    }

    async fn listens(&mut self) {
        let listens = async || {
            assert!(self.process.is_running(), "the server exited");
            tokio::net::TcpStream::connect(&self.address).await.is_ok()
        };
        eventually("the server listens", listens).await;
    }

    pub async fn ready(&self) {
        eventually("the server is ready", async || self.get("/readyz").await.status == 200).await;
    }

    /// Waits until this server knows of so many that are in sync.
    pub async fn sees_in_sync(&self, count: usize) {
        let is_so = async || self.metric("leasehold_servers_in_sync").await == count as f64;
        eventually(&format!("{count} are in sync"), is_so).await;
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// A client command that calls this server.
    pub fn cli(&self, args: &str) -> Command {
        let mut command = leasehold(args);
        command.env("LEASEHOLD_URL", &self.url);
        command
    }
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
