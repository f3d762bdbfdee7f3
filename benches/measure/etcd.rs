//! etcd with its defaults, through its lock service over HTTP and over gRPC.

use std::time::Duration;

use axum::{body::Bytes, http::Request};
use base64::{Engine, prelude::BASE64_STANDARD};
use h2::client::SendRequest;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{
    clients::Client,
    http::Connection,
    load::{Run, connect, drive, longest_gap},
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
            let mut etcd = Host::local().command("etcd");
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

    /// With a lock each. The clients share one connection, as those of one Go program do.
    pub async fn over_grpc(self, clients: usize) -> Run {
        let stream = TcpStream::connect(&self.members[0].1).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (channel, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let client = async |n: usize| {
            // Small numbers and lengths take one byte in protobuf.
            let (lease, name) = (n as u8 + 1, format!("own-{n}"));
            let text = |text: &str| [&[0x0a, text.len() as u8], text.as_bytes()].concat();
            let (lock, unlock) =
                ([text(&name), vec![0x10, lease]].concat(), text(&format!("{name}/{lease:x}")));
            call(&channel, "etcdserverpb.Lease/LeaseGrant", &[0x08, 0x90, 0x1c, 0x10, lease]).await;
            OverGrpc { channel: channel.clone(), lock, unlock }
        };
        drive(connect(clients, client).await).await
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

struct OverGrpc {
    channel: SendRequest<Bytes>,
    lock: Vec<u8>,
    unlock: Vec<u8>,
}

async fn call(channel: &SendRequest<Bytes>, method: &str, message: &[u8]) -> Vec<u8> {
    let request =
        Request::post(format!("http://etcd/{method}")).header("content-type", "application/grpc");
    let mut channel = channel.clone().ready().await.unwrap();
    let (response, mut stream) = channel.send_request(request.body(()).unwrap(), false).unwrap();
    stream.send_data([&[0, 0, 0, 0, message.len() as u8], message].concat().into(), true).unwrap();
    let (mut body, mut reply) = (response.await.unwrap().into_body(), Vec::new());
    while let Some(chunk) = body.data().await.transpose().unwrap() {
        body.flow_control().release_capacity(chunk.len()).unwrap();
        reply.extend(chunk);
    }
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "0");
    reply
}

impl Client for OverGrpc {
    async fn cycle(&mut self) {
        let locked = call(&self.channel, "v3lockpb.Lock/Lock", &self.lock).await;
        assert!(locked.ends_with(&self.unlock[1..]));
        call(&self.channel, "v3lockpb.Lock/Unlock", &self.unlock).await;
    }
}
