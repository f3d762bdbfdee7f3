//! What a grant from a pool costs Redis, beside one from a semaphore of the same size.

use std::cell::Cell;

use futures_util::future::join_all;
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    compare::row,
    http::Connection,
    load::{alternate, run_length},
    stack::{Stack, cpu_micros},
    support::*,
};

const SIZE: usize = 32;
const WAITERS: usize = 200;
const HOLD_MS: u64 = 200;

#[derive(Deserialize)]
struct Lease {
    name: String,
}

/// Redis's µs for each grant, while every place is taken and the rest wait.
async fn cost(Stack { redis, server }: &Stack, path: &str, terms: Value) -> f64 {
    let (grants, stop) = (Cell::new(0), Cell::new(false));
    let client = async |number: usize| {
        // The holders take turns evenly, and not in waves.
        pause(HOLD_MS * number as u64 / SIZE as u64).await;
        let (mut connection, mut body) = (Connection::to(&server.address).await, terms.clone());
        while !stop.get() {
            (body["token"], body["wait_ms"]) = (json!(token()), json!(600_000));
            let Lease { name } = connection.post(path, &body.to_string()).await;
            grants.update(|count| count + 1);
            pause(HOLD_MS).await;
            let release = json!({"token": body["token"]}).to_string();
            connection.post::<IgnoredAny>(&format!("/v1/locks/{name}/release"), &release).await;
        }
    };
    let measure = async {
        pause(2_000).await;
        let before = (cpu_micros(&redis.process), grants.get());
        tokio::time::sleep(run_length()).await;
        stop.set(true);
        (cpu_micros(&redis.process) - before.0) / f64::from(grants.get() - before.1)
    };
    tokio::join!(measure, join_all((0..SIZE + WAITERS).map(client))).0
}

pub async fn run() {
    let stack = Stack::start("").await;
    let names: Vec<_> = (0..SIZE).map(|number| format!("env-{number}")).collect();
    let [pool, semaphore] = alternate(async || {
        [
            cost(&stack, "/v1/any/acquire", json!({"names": names})).await,
            cost(&stack, "/v1/locks/semaphore/acquire", json!({"limit": SIZE})).await,
        ]
    })
    .await;
    row("Redis's µs for a grant from a pool, against a semaphore", &pool, &semaphore);
}
