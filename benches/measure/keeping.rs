//! What it costs that every server keeps a copy: long leases, many done marks and many servers.

use std::time::Instant;

use futures_util::future::join_all;

use crate::{
    clients::{Lease, Leasehold},
    compare::{own, row},
    etcd::Etcd,
    http::Connection,
    load::{alternate, connect, drive, setting},
    program::{CYCLES, Program},
    releases::other_build,
    stack::{Stack, cpu_micros, resident_bytes},
    support::*,
};

async fn long_cycles(server: &Server) -> f64 {
    let client = async |n| Leasehold::connect(&server.address, &own(n), 0).await.lasting(600_000);
    drive(connect(64, client).await).await.per_second
}

pub async fn long_leases() {
    let alone = Stack::start("").await;
    let group = Sentinels::start(2).await;
    let three: [Server; 3] = server::servers(&group.url(), "").await;
    let old_group = Sentinels::start(2).await;
    let old = join_all((0..3).map(async |_| other_build(&old_group.url()).await)).await;
    let go = Program::in_go("leasehold-lasting");
    let [one, etcd, of_three, of_old, three_etcd, in_go, three_etcd_in_go] =
        alternate(async || {
            [
                long_cycles(&alone.server).await,
                Etcd::start(1).await.over_http(64, own).await.per_second,
                long_cycles(&three[0]).await,
                long_cycles(&old[0]).await,
                Etcd::start(3).await.over_http(64, own).await.per_second,
                go.rate(&three[0].address, CYCLES).await,
                Etcd::start(3).await.in_go().await,
            ]
        })
        .await;
    row("Cycles/s of 10-minute leases, one server, against etcd over HTTP", &one, &etcd);
    row("The same, three of each", &of_three, &three_etcd);
    row("The same in Go", &in_go, &three_etcd_in_go);
    row("Three servers over HTTP, against the last release", &of_three, &of_old);
}

async fn seconds_until(is_so: impl AsyncFn() -> bool) -> f64 {
    let started = Instant::now();
    while !is_so().await {
        pause(10).await;
    }
    started.elapsed().as_secs_f64()
}

pub async fn marks() {
    let (count, jobs) = (setting("BENCH_MARKS", 1_000_000), 10_000);
    let Stack { redis, server } = &Stack::start("save \"\"").await;
    let client = async |first| {
        let mut connection = Connection::to(&server.address).await;
        for job in (first..jobs).step_by(250) {
            let [acquire, release] =
                ["acquire", "release"].map(|to| format!("/v1/locks/job-{job}/{to}"));
            for once in 0..count / jobs {
                let Lease { token, .. } =
                    connection.post(&acquire, &format!("{{\"once\":\"{once}\"}}")).await;
                let body = format!(r#"{{"token":"{token}","outcome":"done"}}"#);
                connection.post::<serde::de::IgnoredAny>(&release, &body).await;
            }
        }
    };
    join_all((0..250).map(client)).await;
    let megabytes = |server: &Server| resident_bytes(&server.process) / 1e6;
    println!("With {count} done marks and their runs, the server has {:.0} MB", megabytes(server));

    let started = Instant::now();
    let new = Server::start(&format!("--redis-url {}", redis.url())).await;
    seconds_until(async || new.get("/readyz").await.status == 200).await;
    let ready = started.elapsed().as_secs_f64();
    println!("A new server is ready after {ready:.1} s, and has {:.0} MB", megabytes(&new));

    let lease = server.take("held", json!({"ttl_ms": 600_000})).await;
    redis.tell("FLUSHALL ASYNC");
    let is_repaired = async || {
        pause(500).await;
        server.metric("leasehold_recovering").await == 0.0
    };
    let renews = async || server.renew(&lease).await.status == 200;
    let (renewed, repaired) = tokio::join!(seconds_until(renews), async {
        pause(1_000).await;
        1.0 + seconds_until(is_repaired).await
    });
    for job in (0..jobs).step_by(97) {
        server.acquire(&format!("job-{job}"), json!({"once": "0"})).await.is("already_done");
    }
    println!("After a wipe, a holder renews in {renewed:.2} s, and all is back in {repaired:.1} s");
    println!("The servers then have {:.0} and {:.0} MB", megabytes(server), megabytes(&new));
}

pub async fn idle() {
    let (redis, mut servers) = (Redis::start("").await, Vec::new());
    let kilobytes = || {
        ["input", "output"]
            .map(|way| redis.info(&format!("total_net_{way}_bytes")).parse::<f64>().unwrap() / 1e3)
    };
    for count in [1, 3, 30, 100] {
        while servers.len() < count {
            servers.push(Server::on_redis(&redis.url(), "").await);
        }
        pause(3_000).await;
        let (before, bytes_before) = (cpu_micros(&redis.process), kilobytes());
        pause(10_000).await;
        let (share, bytes) = ((cpu_micros(&redis.process) - before) / 100_000.0, kilobytes());
        let [sent, received] =
            [0, 1].map(|way| (bytes[way] - bytes_before[way]) / 10.0 / count as f64);
        let lease = servers[0].take("probe", json!({})).await;
        servers[count - 1].release(&lease).await.ok();
        println!("{count} idle servers take {share:.1}% of Redis's core");
        println!("Each sends {sent:.1} kB/s, and receives {received:.1} kB/s");
    }
}
