use std::fs;

use nix::sys::signal::Signal;
use reqwest::Method;
use tempfile::NamedTempFile;

use crate::support::*;

/// A key's secret, and its entry for the file.
pub async fn keygen(flags: &str) -> (String, String) {
    let ended = Process::run(leasehold(&format!("keygen {flags}"))).await;
    let secret = ended.stderr.split_whitespace().last().unwrap();
    assert!(!ended.with(0).contains(secret));
    (secret.into(), ended.stdout.clone())
}

pub async fn server_with(entries: &str) -> (Server, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, entries).unwrap();
    (Server::start(&format!("--keys-file {}", file.path().display())).await, file)
}

#[tokio::test]
async fn every_route_in_the_document_checks_key_role_and_prefix() {
    let mut keys = Vec::new();
    for role in ["read", "lock", "admin"] {
        keys.push(keygen(&format!("--role {role} --prefix team:")).await);
    }
    let (server, _file) =
        server_with(&keys.iter().map(|key| key.1.as_str()).collect::<String>()).await;
    let document = server.get("/openapi.json").await.ok();
    for (route, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let send = async |api: &Api, name| {
                let path = route.replace("{name}", name).replace("{id}", "x");
                Reply::to(api.request(method.to_uppercase().parse().unwrap(), &path)).await
            };
            let least = match operation["operationId"].as_str().unwrap() {
                "healthz" | "readyz" => {
                    assert_eq!(send(&server, "").await.status, 200);
                    continue;
                }
                "getLock" | "listLocks" | "getOnce" | "listRuns" | "listJobs" => 0,
                "acquire" | "renew" | "release" | "acquireAll" | "renewAll" | "releaseAll" => 1,
                "getJob" | "listPauses" | "getKey" | "searchRuns" => 0,
                "acquireAny" | "renewEach" | "runBatch" | "attendJobs" | "getOutput" => 1,
                "triggerJob" | "pausePrefix" | "resumePrefix" | "testNotifications" => 2,
                "revoke" | "forgetOnce" | "listServers" => 2,
                "getRecovery" | "forceRecovery" => 2,
                // None of these keys is for all names.
                "getBackup" => 3,
                "cancelRun" | "pauseJob" | "resumeJob" | "retireJob" => 2,
                new => panic!("say which role {new} needs"),
            };
            assert_eq!(
                send(&server, "team:x").await.is("unauthenticated").headers["www-authenticate"],
                "Bearer realm=\"leasehold\""
            );
            send(&server.with_key("wrong"), "team:x").await.is("unauthenticated");
            for (rank, (secret, _)) in keys.iter().enumerate() {
                let own = send(&server.with_key(secret), "team:x").await.status;
                assert!(
                    (own == 403) == (rank < least) && own != 401,
                    "{method} {route} as role {rank}: {own}"
                );
                if route.contains("{name}") {
                    send(&server.with_key(secret), "team-two:x").await.is("forbidden");
                }
            }
        }
    }
    let (admin, lease) =
        (server.with_key(&keys[2].0), |name| json!({"name": name, "token": token()}));
    admin.call("/v1/pauses", json!({"prefix": "team:x"})).await.ok();
    for wider in ["team", "*"] {
        admin.call("/v1/pauses", json!({"prefix": wider})).await.is("forbidden");
    }
    admin.call("/v1/any/acquire", json!({"names": ["team:a", "b"]})).await.is("forbidden");
    let renewed =
        admin.call("/v1/renewals", json!({"leases": [lease("b"), lease("team:a")]})).await.ok();
    assert_eq!(
        [0, 1].map(|at| &renewed["results"][at]["problem"]["code"]),
        ["forbidden", "lease_lost"]
    );
    let requests = json!({"requests": [
        {"name": "b", "acquire": {}},
        {"name": "b", "release": {"token": token()}},
        {"name": "team:x", "acquire": {"override_pause": true}},
        {"name": "team:a", "acquire": {}},
    ]});
    let batch = server.with_key(&keys[1].0).call("/v1/batch", requests).await.ok();
    assert_eq!([0, 1, 2].map(|at| &batch["results"][at]["problem"]["code"]), ["forbidden"; 3]);
    assert_eq!(batch["results"][3]["lease"]["name"], "team:a");
    for open in ["/", "/docs", "/metrics"] {
        assert_eq!(server.get(open).await.status, 200);
    }
}

#[tokio::test]
async fn a_list_shows_only_what_its_key_may_read() {
    let (admin, reader) = (
        keygen("--name ops --role admin").await,
        keygen("--role read --prefix c: --prefix a:x: --prefix a:").await,
    );
    let (server, _file) = server_with(&(admin.1 + &reader.1)).await;
    let (admin, reader) = (server.with_key(&admin.0), server.with_key(&reader.0));
    for name in ["a:1", "a:x:2", "b:3", "c:4", "d:5"] {
        admin.take(name, json!({})).await;
    }
    let pages = async |prefix: &str| {
        let (mut names, mut cursor) = (Vec::new(), json!(""));
        while let Some(after) = cursor.as_str() {
            let page =
                reader.get(&format!("/v1/locks?limit=1&prefix={prefix}&cursor={after}")).await.ok();
            names.push(page["locks"][0]["name"].clone());
            cursor = page["next_cursor"].clone();
        }
        json!(names)
    };
    assert_eq!(pages("").await, json!(["a:1", "a:x:2", "c:4"]));
    assert_eq!(pages("c").await, json!(["c:4"]));
    assert_eq!(pages("b:").await, json!([null]));

    for name in ["a:job", "b:job"] {
        admin.take(name, json!({"once": "x"})).await;
    }
    let jobs = reader.get("/v1/jobs").await.ok()["jobs"].clone();
    assert_eq!((jobs.as_array().unwrap().len(), &jobs[0]["name"]), (1, &json!("a:job")));
    assert_eq!(reader.status("a:1").await["holders"][0]["key"], "ops");

    admin.post("b:3", "revoke", json!({})).await.ok();
    Reply::to(admin.request(Method::DELETE, "/v1/locks/d:5/once/x")).await;
    assert!(server.log().contains(r#"revoke key="ops" lock="b:3""#), "{}", server.log());
    assert!(server.log().contains(r#"forget key="ops" lock="d:5" once="x""#));
}

#[tokio::test]
async fn sighup_reloads_and_a_bad_file_leaves_the_old_keys() {
    let (old, new) = (keygen("").await, keygen("").await);
    let (server, file) = server_with(&old.1).await;
    fs::write(&file, new.1.replace("role", "rol")).unwrap();
    server.process.signal(Signal::SIGHUP);
    server.process.says("keeping the old keys").await;
    server.with_key(&old.0).status("job").await;
    assert_eq!(server.metric("leasehold_failed_reloads_total").await, 1.0);

    // As Notepad saves it.
    fs::write(&file, format!("\u{feff}{}", new.1.replace('\n', "\r\n"))).unwrap();
    server.process.signal(Signal::SIGHUP);
    server.process.says("reloaded the keys").await;
    server.with_key(&new.0).status("job").await;
    server.with_key(&old.0).get("/v1/locks").await.is("unauthenticated");
}

#[tokio::test]
async fn a_key_that_is_added_to_the_file_is_taken_with_no_signal() {
    let (old, new) = (keygen("--name old").await, keygen("--name new").await);
    let (server, file) = server_with(&old.1).await;
    let api = server.with_key(&new.0);
    Reply::to(api.request(Method::GET, "/v1/locks").header("x-forwarded-for", "192.0.2.7"))
        .await
        .is("unauthenticated");
    server.process.says(r#"peer=127.0.0.1 forwarded_for="192.0.2.7""#).await;
    fs::write(&file, old.1 + &new.1).unwrap();
    eventually("the key is taken", async || api.get("/v1/locks").await.status == 200).await;
}

#[tokio::test]
async fn a_search_and_a_job_show_only_what_the_key_may_see() {
    let keys = [
        keygen("--name ops --role admin").await,
        keygen("--prefix m: --role lock").await,
        keygen("--prefix m: --role read").await,
    ];
    let (server, _file) =
        server_with(&keys.iter().map(|key| key.1.as_str()).collect::<String>()).await;
    let [admin, locker, reader] = keys.map(|key| server.with_key(&key.0));
    let run = async |name: &str| {
        admin.release(&admin.take(name, json!({"remember_ms": 600_000})).await).await.ok()
    };
    run("m:first").await;
    // These names share a bucket, and have more runs than one page reads there.
    for _ in 0..100 {
        futures_util::future::join_all(
            (0..5)
                .map(|n| format!("secret-{}", [0, 68, 154, 308, 383][n]))
                .map(async |name| run(&name).await),
        )
        .await;
    }
    let (mut cursor, mut names) = (String::new(), Vec::new());
    loop {
        let page = reader.get(&format!("/v1/runs?limit=1&cursor={cursor}")).await.ok();
        names.extend(page["runs"].as_array().unwrap().iter().map(|run| run["name"].clone()));
        let Some(next) = page["next_cursor"].as_str() else { break };
        assert!(!next.contains(&hex::encode("secret")), "{next}");
        cursor = next.into();
    }
    assert_eq!(names, ["m:first"]);

    let jobs = json!([{"name": "m:job", "schedule": "0 3 * * *", "tz": "UTC", "command": "backup --password x"}]);
    for owner in ["web-1", "web-2"] {
        locker
            .call("/v1/attendance", json!({"token": token(), "owner": owner, "jobs": jobs}))
            .await
            .ok();
    }
    assert_eq!(locker.job("m:job").await["command"], "backup --password x");
    assert!(
        !reader.get("/v1/jobs/m:job").await.text.contains("password")
            && reader.job("m:job").await["command"].is_null()
    );

    admin.call("/v1/pauses", json!({"prefix": "m:"})).await.ok();
    assert_eq!(admin.steer("m:job", "pause", json!({})).await.ok()["pause"]["key"], "ops");
    assert_eq!(reader.status("m:web").await["pause"]["key"], "ops");
    locker.acquire("m:web", json!({"override_pause": true})).await.is("forbidden");
    admin.take("m:web", json!({"override_pause": true})).await;
    assert!(server.log().contains(r#"override pause key="ops" lock="m:web""#));
}

#[tokio::test]
async fn the_first_format_of_the_file_opens() {
    let sha256_of_test = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let entry = format!(
        "[[key]]\nname = \"ci\"\nsha256 = \"{sha256_of_test}\"\nrole = \"lock\"\nprefixes = [\"ci:\"]\n"
    );
    server_with(&entry).await.0.with_key("test").take("ci:job", json!({})).await;

    let mistakes = [
        (entry.replace("role", "secret = \"hunter2\"\nrole"), "line 4: unknown field `secret`"),
        (entry.replace(sha256_of_test, "hunter2"), "64 hex digits"),
        (entry.replace("ci:", "ci"), "ends in `:`"),
        (entry.replace("\"ci:\"", ""), "`prefixes` is empty"),
        (entry.replace("\"lock\"", "\"write\""), "read, lock or admin"),
        (entry.repeat(2), "line 6: an earlier key has the same `name`"),
        (entry.clone() + &entry.replace("\"ci\"", "\"other\""), "the same `sha256`"),
        (String::new(), "no [[key]] or [[identity]]"),
    ];
    for (text, cause) in mistakes {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let ended =
            Process::run(leasehold(&format!("serve --keys-file {}", file.path().display()))).await;
        ended.complains(2, cause);
        assert!(!ended.stderr.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_request_for_several_locks_needs_the_key_for_each() {
    let (secret, entry) = keygen("--prefix team:").await;
    let (server, _file) = server_with(&entry).await;
    let (api, names) = (server.with_key(&secret), json!({"names": ["team:a", "zoo:b"]}));
    assert_eq!(api.multi("acquire", names).await.is("forbidden").json["name"], "zoo:b");
    assert_eq!(api.status("team:a").await["held"], false);
}

#[tokio::test]
async fn a_key_has_its_own_limits_and_its_use_shows() {
    let limited = keygen(r#"--name a"b\c --max-ttl 10s --max-waiters 1"#).await;
    let (slow, idle) = (keygen("--acquires-per-second 1").await, keygen("--name idle").await);
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, limited.1 + &slow.1 + &idle.1).unwrap();
    let server =
        Server::start(&format!("--log-leases --keys-file {}", file.path().display())).await;
    let (api, slow) = (server.with_key(&limited.0), server.with_key(&slow.0));

    api.acquire("job", json!({"ttl_ms": 10_001})).await.is("invalid_request").says("10000");
    let lease = api.take("job", json!({"owner": "web\n1"})).await;
    assert_eq!(lease["ttl_ms"], 10_000);
    api.post("job", "renew", json!({"token": lease["token"], "ttl_ms": 10_001}))
        .await
        .is("invalid_request");
    let waiter = api.join("job", json!({})).await;
    server.process.signal(Signal::SIGHUP);
    server.process.says("reloaded the keys").await;
    api.acquire("job", json!({"wait_ms": 60_000})).await.is("overloaded").says("`max_waiters`");
    api.get("/v1/locks/job?after=x&wait_ms=60000").await.is("overloaded");
    api.take("free", json!({"wait_ms": 60_000})).await;

    let own = slow.take("own", json!({})).await;
    eventually("its rate is spent", async || slow.acquire("own", json!({})).await.status == 429)
        .await;
    slow.renew(&own).await.ok();
    slow.release(&own).await.ok();
    api.release(&lease).await.ok();
    waiter.await.unwrap().ok();

    assert!(server.metric(r#"leasehold_key_requests_total{key="a\"b\\c"}"#).await > 5.0);
    assert_eq!(server.metric(r#"leasehold_key_requests_total{key="idle"}"#).await, 0.0);
    for event in ["granted", "released"] {
        let line =
            format!(r#"{event} name="job" owner="web\n1" key="a\"b\\c" fence={}"#, lease["fence"]);
        assert!(server.log().contains(&line), "{}", server.log());
    }
    for (key, refused) in [("wrong", true), (&idle.0, false)] {
        let health = Process::run(server.cli(&format!("health --api-key {key}"))).await;
        assert_eq!(health.with(0).contains("refused"), refused);
    }
}
