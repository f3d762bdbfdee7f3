//! Several locks at once, tested with money.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use futures_util::future::join_all;

use crate::support::*;

const TRANSFERS: usize = 30;

#[tokio::test]
async fn transfers_on_a_cluster_keep_the_total_while_a_server_is_killed() {
    let cluster = Cluster::start(0).await;
    let url = cluster.url();
    let mut servers = join_all((0..3).map(|_| Server::on_redis(&url, ""))).await;
    let apis: Vec<_> = servers.iter().map(|server| server.api.clone()).collect();
    let (accounts, made): ([_; 8], _) =
        (std::array::from_fn(|_| AtomicI64::new(100)), AtomicI64::new(0));
    let persist = async |first: usize, action, body: Value| {
        for api in apis.iter().cycle().skip(first) {
            match api.multi(action, body.clone()).await {
                Reply { status: 0 | 503, .. } => {}
                reply => return reply.ok(),
            }
        }
        unreachable!()
    };
    let client = async |number| {
        for _ in 0..TRANSFERS {
            let from = fastrand::usize(..8);
            let pair = [from, (from + fastrand::usize(1..8)) % 8];
            let mut body =
                json!({"names": pair.map(|at| format!("account:{at}")), "token": token()});
            let held = body.clone();
            body["wait_ms"] = json!(60_000);
            persist(number, "acquire", body).await;
            let before = pair.map(|at| accounts[at].load(SeqCst));
            pause(2).await;
            accounts[pair[0]].store(before[0] - 7, SeqCst);
            accounts[pair[1]].store(before[1] + 7, SeqCst);
            persist(number, "release", held).await;
            made.fetch_add(1, SeqCst);
        }
    };
    let kill = async {
        eventually("transfers are under way", async || made.load(SeqCst) > 100).await;
        servers[0].process.kill();
    };
    tokio::join!(join_all((0..16).map(client)), kill);
    assert_eq!(accounts.iter().map(|account| account.load(SeqCst)).sum::<i64>(), 800);
}

#[tokio::test]
async fn what_a_waiting_request_holds_frees_soon_after_its_server_dies() {
    let redis = Redis::start("").await;
    let (mut doomed, survivor) =
        (Server::on_redis(&redis.url(), "").await, Server::on_redis(&redis.url(), "").await);
    survivor.take("b", json!({"ttl_ms": 600_000})).await;
    let (api, terms) =
        (doomed.api.clone(), json!({"names": ["a", "b"], "wait_ms": 60_000, "ttl_ms": 600_000}));
    tokio::spawn(async move { api.multi("acquire", terms).await });
    survivor.until("b", "waiting", 1).await;
    doomed.process.kill();
    survivor.take("a", json!({"wait_ms": 20_000})).await;
}
