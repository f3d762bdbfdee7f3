//! A server's disk, which a test can make fail, hang or slow down.

use std::{os::unix::fs::FileExt, sync::LazyLock};

use tempfile::NamedTempFile;

use super::{Host, Server, process::build_library, server::BINARY};

static LIBRARY: LazyLock<String> = LazyLock::new(|| build_library("disk"));

#[derive(Clone, Copy)]
pub enum DiskState {
    Works,
    Fails,
    Hangs,
    IsSlow,
}

pub struct Disk(NamedTempFile);

impl Disk {
    pub async fn with_server(flags: &str) -> (Self, Server) {
        let (disk, mut command) =
            (Self(NamedTempFile::new().unwrap()), Host::local().command(BINARY));
        disk.set(DiskState::Works);
        command.env("LD_PRELOAD", &*LIBRARY).env("DISK_STATE", disk.0.path());
        let server = Server::launch(Host::local(), command, flags).await;
        server.ready().await;
        (disk, server)
    }

    pub fn set(&self, state: DiskState) {
        self.0.as_file().write_all_at(&[state as u8], 0).unwrap();
    }
}
