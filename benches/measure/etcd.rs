//! etcd with its defaults, through its lock service over HTTP and through its Go client.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tempfile::TempDir;

use crate::{
    clients::Client,
    http::Connection,
    load::{Run, connect, drive, longest_gap},
    program::{CYCLES, Program},
    support::{process::reserve_port, *},
};

/// Start it afresh for each run, because etcd slows as its history grows.
pub struct Etcd {
    /// The leader first.
    members: Vec<(Process, String)>,
    _data: TempDir,
}

impl Etcd {
    pub async fn start(size: usize) -> Self {
        let (data, address) = (TempDir::new().unwrap(), || format!("127.0.0.1:{}", reserve_port()));
        let peers: Vec<_> = (0..size).map(|n| format!("m{n}=http://{}", address())).collect();
        let mut members = Vec::new();
        for peer in &peers {
            let ((name, url), address) = (peer.split_once('=').unwrap(), address());
            let mut etcd = Host::local().command(project_file("target/peers/etcd"));
            etcd.arg("--data-dir").arg(data.path().join(name));
            etcd.args(["--name", name, "--initial-cluster", &peers.join(",")]);
            etcd.args(["--listen-peer-urls", url, "--initial-advertise-peer-urls", url]);
            etcd.args(
                ["--listen-client-urls", "--advertise-client-urls"]
                    .map(|flag| format!("{flag}=http://{address}")),
            );
            members.push((Process::start(etcd), address));
        }
        for at in 0..size {
            let api = Api::new(&format!("http://{}", members[at].1));
            eventually("etcd is healthy", async || {
                api.get("/health").await.json["health"] == "true"
            })
            .await;
            if api.metric("etcd_server_is_leader").await == 1.0 {
                members.swap(0, at);
            }
        }
        Self { members, _data: data }
    }

    pub async fn over_http(self, clients: usize, lock: impl Fn(usize) -> String) -> Run {
        let client = async |n| {
            let mut connection = Connection::to(&self.members[0].1).await;
            let lease: Value = connection.post("/v3/lease/grant", r#"{"TTL":3600}"#).await;
            OverHttp { connection, body: lock_request(&lock(n), &lease).to_string() }
        };
        drive(connect(clients, client).await).await
    }

    /// Through its own Go client.
    pub async fn in_go(self) -> f64 {
        Program::in_go("etcd").rate(&self.members[0].1, CYCLES).await
    }

    pub async fn gap_when_the_leader_is_killed(mut self) -> f64 {
        let api = Api::new(&format!("http://{}", self.members[1].1));
        let post = |path, body: Value| {
            let request = api.request(reqwest::Method::POST, path).json(&body);
            Reply::to(request.timeout(Duration::from_millis(200)))
        };
        let lease = post("/v3/lease/grant", json!({"TTL": 3600})).await.ok();
        let granted =
            async || post("/v3/lock/lock", lock_request(&token(), &lease)).await.status == 200;
        longest_gap(granted, || self.members[0].0.kill()).await
    }
}

fn lock_request(name: &str, lease: &Value) -> Value {
    json!({"name": BASE64_STANDARD.encode(name), "lease": lease["ID"]})
}

struct OverHttp {
    connection: Connection,
    body: String,
}

impl Client for OverHttp {
    async fn cycle(&mut self) {
        #[derive(Deserialize)]
        struct Locked<'a> {
            key: &'a str,
        }
        let Locked { key } = self.connection.post("/v3/lock/lock", &self.body).await;
        let body = format!(r#"{{"key":"{key}"}}"#);
        self.connection.post::<serde::de::IgnoredAny>("/v3/lock/unlock", &body).await;
    }
}
