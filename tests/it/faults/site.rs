//! Three servers and their store.

use tokio::time::timeout;

use super::{
    clients::PATIENCE,
    kinds::{ServerFault, Setup},
    network,
    store::{LASTS_MS, Store, freeze},
};
use crate::support::{server::BINARY, *};

pub struct Site {
    pub store: Store,
    pub servers: Vec<Server>,
}

impl Site {
    pub async fn start(setup: Setup, flags: &str, mut host: impl FnMut() -> Host) -> Self {
        let store = Store::start(setup, &mut host).await;
        let replicas = if setup == Setup::Confirmed { 2 } else { 0 };
        let flags = format!(
            "--no-auth --first-start --redis-url {} --min-replicas {replicas} {flags}",
            store.url()
        );
        let mut servers = Vec::new();
        for host in [host(), host(), host()] {
            servers.push(Server::launch(host.clone(), host.command(BINARY), &flags).await);
        }
        let mut site = Self { store, servers };
        site.settle().await;
        site
    }

    pub async fn settle(&mut self) {
        self.store.settle().await;
        for server in &self.servers {
            ready(server).await;
        }
        // Otherwise the next fault could take the only disk that is in sync.
        self.servers[0].sees_in_sync(self.servers.len()).await;
        for node in self.store.nodes().iter().filter(|node| node.is_primary()) {
            node.has_in_sync_everywhere(self.servers.len()).await;
        }
    }

    /// Replaces a server by one with an empty disk, and returns when that is ready.
    pub async fn deploy(&mut self, server: usize) {
        let server = &mut self.servers[server];
        server.stop().await;
        server.destroy();
        server.restart().await;
        ready(server).await;
    }

    pub fn server_hosts(&self) -> Vec<Host> {
        self.servers.iter().map(|server| server.host.clone()).collect()
    }
}

/// One with no copy is not ready until the pause has ended.
async fn ready(server: &Server) {
    let is_ready = async {
        while server.get("/readyz").await.status != 200 {
            pause(100).await;
        }
    };
    timeout(PATIENCE, is_ready).await.expect("the server becomes ready");
}

/// Causes the fault, and undoes it.
pub async fn afflict(server: &mut Server, fault: ServerFault, store_hosts: &[Host]) {
    match fault {
        ServerFault::KillServer | ServerFault::RestartServer | ServerFault::ReplaceServer => {
            match fault {
                ServerFault::RestartServer => server.stop().await,
                ServerFault::ReplaceServer => server.destroy(),
                _ => server.process.kill(),
            }
            pause(500).await;
            server.restart().await;
        }
        ServerFault::FreezeServer => freeze(&server.process).await,
        ServerFault::CutServerOff => {
            let side = [server.host.clone()];
            network::cut(&side, store_hosts);
            pause(2 * LASTS_MS).await;
            network::mend(&[&side, store_hosts].concat());
        }
    }
}
