use crate::support::*;

#[tokio::test]
async fn the_console_and_the_explorer_work_in_chromium_with_no_outside_network() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "--admin-key sesame").await;
    let (api, hostile) = (server.with_key("sesame"), "<img src=x onerror=alert(1)>");
    api.take(hostile, json!({"owner": hostile, "ttl_ms": 600_000})).await;

    let report = "billing:nightly-report";
    api.finish(
        &api.take(report, json!({"owner": "web-2:3877", "once": "2026-12-24"})).await,
        Some("done"),
    )
    .await
    .ok();
    let tonight = |owner| json!({"owner": owner, "once": "2026-12-25", "ttl_ms": 110_000, "wait_ms": 110_000});
    api.take(report, tonight("web-1:2093")).await;
    let _line = [
        api.join(report, tonight("web-2:5121")).await,
        api.join(report, tonight("web-3:4410")).await,
    ];
    for (owner, ttl_ms) in [("worker-4:812", 300_000), ("worker-7:655", 100_000)] {
        api.take("billing:exports", json!({"owner": owner, "limit": 2, "ttl_ms": ttl_ms})).await;
    }
    api.release(
        &api.take("billing:shard-switch", json!({"owner": "api-2:77", "min_hold_ms": 600_000}))
            .await,
    )
    .await
    .ok();

    let failed =
        api.take("zoo:failed", json!({"once": "x", "owner": hostile, "note": hostile})).await;
    api.finish(&failed, Some("failed")).await.ok();
    api.finish(&api.take("zoo:overdue", json!({"once": "x", "due_ms": 1})).await, Some("done"))
        .await
        .ok();

    let mut browser = Host::local().command(project_file("target/tools/bin/python"));
    browser.args([&project_file("tests/browser/console.py"), &server.url, "sesame", hostile]);
    Process::run(browser).await.with(0);
    assert_eq!(api.status(hostile).await["holders"][0]["state"], "revoked");
    assert_eq!(api.runs(report, "outcome").await, json!(["cancelled", "done"]));
}
