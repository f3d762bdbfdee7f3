use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_pause_refuses_every_new_grant,
    a_pause_shows_can_begin_later_and_can_be_overridden,
    any_one_is_taken_and_never_two,
    a_plain_lease_can_be_on_record
);

async fn a_pause_refuses_every_new_grant(a: &Server, b: &Server) {
    let held = a.take("deploy:web", long()).await;
    let waiter = b.join("deploy:web", json!({})).await;
    let freeze = a.call("/v1/pauses", json!({"prefix": "deploy:", "note": "year end"})).await.ok();
    assert_eq!((&freeze["prefix"], &freeze["expires_at"]), (&json!("deploy:"), &Value::Null));
    waiter.await.unwrap().is("paused").says("year end");
    let terms =
        [json!({}), long(), json!({"limit": 2}), json!({"once": "x"}), json!({"wait_ms": 60_000})];
    let refuse = async |n: usize| b.acquire(&format!("deploy:{n}"), terms[n % 5].clone()).await;
    for refusal in join_all((0..100).map(refuse)).await {
        assert_eq!(refusal.is("paused").json["pause"]["note"], "year end");
    }
    let both = json!({"names": ["alone", "deploy:api"]});
    assert_eq!(b.multi("acquire", both).await.is("paused").json["name"], "deploy:api");
    for name in ["alone", "deploy", "deploy;", "deploy-2:x", "deplo"] {
        b.take(name, json!({})).await;
    }
    b.renew(&held).await.ok();
    assert_eq!(b.take("deploy:web", json!({"token": held["token"]})).await["fence"], held["fence"]);
    b.release(&held).await.ok();

    // A name that is paused hides no shorter prefix from its neighbours.
    b.steer("deploy:a", "pause", json!({})).await.ok();
    a.acquire("deploy:b", json!({})).await.is("paused");
    let listed = a.get("/v1/pauses").await.ok()["pauses"].take();
    assert_eq!((&listed[0]["prefix"], &listed[1]["name"]), (&json!("deploy:"), &json!("deploy:a")));
    b.delete("/v1/pauses?prefix=deploy:").await;
    a.acquire("deploy:a", json!({})).await.is("paused");
    for name in ["deploy:ab", "deploy:", "deploy:b"] {
        a.take(name, json!({})).await;
    }

    // A request that has one of its locks already is no exception.
    let (blocker, api) = (a.take("zz", long()).await, a.api.clone());
    let both = json!({"names": ["first", "zz"], "wait_ms": 60_000});
    let waiter = tokio::spawn(async move { api.multi("acquire", both).await });
    a.until("zz", "waiting", 1).await;
    b.steer("first", "pause", json!({})).await.ok();
    b.release(&blocker).await.ok();
    waiter.await.unwrap().is("paused");

    a.call("/v1/pauses", json!({"prefix": "*", "for_ms": 5_000})).await.ok();
    b.acquire("anything", json!({})).await.is("paused");
    eventually("it ends", async || b.acquire("anything", json!({})).await.status == 200).await;
    for prefix in [json!(""), json!("deploy:*"), Value::Null] {
        a.call("/v1/pauses", json!({"prefix": prefix}))
            .await
            .is("invalid_request")
            .says("`prefix`");
    }
}

async fn a_pause_shows_can_begin_later_and_can_be_overridden(a: &Server, b: &Server) {
    let from_now = |seconds| jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds);
    let later = json!({"prefix": "deploy:web", "starts_at": from_now(3_600), "for_ms": 1_000});
    let planned = a.call("/v1/pauses", later.clone()).await.ok();
    assert!(
        planned["starts_at"].is_string()
            && planned["expires_at"].as_str() > planned["starts_at"].as_str()
    );
    b.release(&b.take("deploy:web", json!({})).await).await.ok();
    assert_eq!(b.status("deploy:web").await["pause"], Value::Null);

    // One that has yet to begin hides no shorter one.
    let starts_at = from_now(2);
    a.call("/v1/pauses", json!({"prefix": "deploy:", "starts_at": starts_at, "note": "year end"}))
        .await
        .ok();
    eventually("it begins", async || b.status("deploy:web").await["pause"]["note"] == "year end")
        .await;
    assert!(
        jiff::Timestamp::now()
            >= starts_at.round(jiff::Unit::Millisecond).unwrap()
                - std::time::Duration::from_millis(1)
    );
    b.acquire("deploy:web", json!({})).await.is("paused");
    let lifting = json!({"prefix": "deploy:", "starts_at": from_now(60)});
    a.call("/v1/pauses", lifting).await.is("invalid_request").says("would lift");
    let over = json!({"prefix": "x", "starts_at": from_now(-60), "for_ms": 1_000});
    a.call("/v1/pauses", over).await.is("invalid_request").says("would be over");

    for (name, terms) in
        [("deploy:web", json!({})), ("deploy:job", json!({"once": "x"})), ("other", json!({}))]
    {
        let mut terms = terms;
        terms["override_pause"] = true.into();
        let hotfix = b.take(name, terms.clone()).await;
        a.acquire(name, terms).await.is("held");
        a.renew(&hotfix).await.ok();
        a.finish(&hotfix, Some("done")).await.ok();
        assert_eq!(
            a.runs(name, "overrode_pause").await,
            json!([(name != "other").then_some(true)])
        );
    }
    a.acquire("deploy:web", json!({})).await.is("paused");
    assert_eq!(a.job("deploy:job").await["pause"]["prefix"], "deploy:");
}

async fn any_one_is_taken_and_never_two(a: &Server, b: &Server) {
    let names = ["env-3", "env-1", "env-2"];
    let ask = |server: &Server, mut terms: Value| {
        let api = server.api.clone();
        (terms["names"], terms["ttl_ms"]) = (json!(names), json!(600_000));
        tokio::spawn(async move { api.call("/v1/any/acquire", terms).await })
    };
    let take = async |server, terms| ask(server, terms).await.unwrap().ok();
    let count = async |field| {
        let each = join_all(names.map(|name| a.status(name))).await;
        each.iter().map(|status| number(&status[field])).sum::<u64>()
    };
    let (first, mine) = (take(a, json!({})).await, json!({"token": token()}));
    let second = take(b, mine.clone()).await;
    assert_eq!((&first["name"], &second["name"]), (&json!("env-3"), &json!("env-1")));
    assert_eq!(second["ttl_ms"], 600_000);
    a.release(&first).await.ok();
    assert_eq!(take(a, mine).await["fence"], second["fence"]);
    a.release(&second).await.ok();

    // Two tries with one token, each of which prefers another name.
    for _ in 0..10 {
        let (token, mut reversed) = (token(), names);
        reversed.reverse();
        let [one, other] = [names, reversed].map(|names| json!({"names": names, "token": token}));
        let (one, other) =
            tokio::join!(a.call("/v1/any/acquire", one), b.call("/v1/any/acquire", other));
        let (one, other) = (one.ok(), other.ok());
        assert_eq!((&one["fence"], count("holding").await), (&other["fence"], 1));
        a.release(&one).await.ok();
    }

    a.steer("env-3", "pause", json!({})).await.ok();
    let held = [take(a, json!({})).await, take(b, json!({})).await];
    assert_eq!(ask(a, json!({})).await.unwrap().is("held").json["name"], "env-1");
    let mut line = Vec::new();
    for (at, server) in [a, b, a, b].into_iter().enumerate() {
        line.push(ask(server, json!({"wait_ms": 60_000, "token": (at % 2 == 0).then(token)})));
        a.until("env-2", "waiting", at as u64 + 1).await;
    }
    line.remove(1).abort();
    eventually("it has left every line", async || count("waiting").await == 6).await;
    for (lease, name) in [(&held[1], "env-2"), (&held[0], "env-1")] {
        a.release(lease).await.ok();
        assert_eq!(line.remove(0).await.unwrap().ok()["name"], name);
    }
    a.steer("env-3", "resume", json!({})).await.ok();
    assert_eq!(line.remove(0).await.unwrap().ok()["name"], "env-3");
    eventually("nobody waits", async || count("waiting").await == 0).await;
    a.call("/v1/pauses", json!({"prefix": "env-", "note": "frozen"})).await.ok();
    ask(b, json!({"wait_ms": 600_000})).await.unwrap().is("paused").says("frozen");
}

async fn a_plain_lease_can_be_on_record(a: &Server, b: &Server) {
    let take = async |owner: &str, mut terms: Value| {
        (terms["owner"], terms["remember_ms"]) = (json!(owner), json!(600_000));
        a.take("deploy", terms).await
    };
    b.release(&take("done", json!({"note": "v1"})).await).await.ok();
    a.release(&a.take("deploy", json!({})).await).await.ok();
    a.finish(&take("failed", json!({})).await, Some("failed")).await.ok();
    let revoked = take("revoked", json!({})).await;
    b.post("deploy", "revoke", json!({})).await.ok();
    a.release(&revoked).await.ok();
    take("expired", json!({"ttl_ms": 100})).await;
    let running = take("running", json!({"limit": 2, "wait_ms": 60_000})).await;
    b.post("deploy", "renew", json!({"token": running["token"], "note": "v5"})).await.ok();

    let outcomes = json!(["running", "expired", "revoked", "failed", "done"]);
    assert_eq!(
        (b.runs("deploy", "owner").await, b.runs("deploy", "outcome").await),
        (outcomes.clone(), outcomes)
    );
    assert_eq!(b.runs("deploy", "note").await, json!(["v5", null, null, null, "v1"]));
    assert_eq!(
        (&b.runs("deploy", "once").await[0], b.job("deploy").await),
        (&Value::Null, Value::Null)
    );
}
