//! `docs/api.md` shows what the server really answers.

use crate::support::{receiver::Receiver, *};

/// Blanks what differs from run to run, but not its type.
fn steady(value: &mut Value) {
    const VARY: [&str; 9] = [
        "since",
        "fence",
        "store_id",
        "version",
        "host",
        "ttl_ms",
        "waited_ms",
        "held_ms",
        "retry_after_ms",
    ];
    let is_server = value.get("seen_at").is_some();
    for (field, value) in value.as_object_mut().into_iter().flatten() {
        let is_trigger = value.as_str().is_some_and(|once| once.starts_with("trigger-"));
        if VARY.contains(&&**field) || field.ends_with("_at") || is_server || is_trigger {
            *value = json!([value.is_number(), value.is_string()]);
        }
        steady(value);
    }
    value.as_array_mut().into_iter().flatten().for_each(steady);
}

#[tokio::test]
async fn every_route_has_a_real_request_and_reply() {
    let receiver = Receiver::start().await;
    let server = Server::start(&format!("--notify-url {}", receiver.url)).await;
    let page = std::fs::read_to_string(project_file("docs/api.md")).unwrap();
    let blocks: Vec<_> = page
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap().1)
        .collect();
    let read = |text: &str| {
        let mut value = serde_json::from_str(text).unwrap_or(json!(text.trim()));
        steady(&mut value);
        value
    };
    for [request, reply] in blocks.as_chunks().0 {
        let mut shell = shell(request);
        shell.envs([("URL", &*server.url), ("TOKEN", "6f1c0e5d2b7a48c39d04e8f1a2b3c4d5")]);
        assert_eq!(read(Process::run(shell).await.with(0)), read(reply), "{request}");
    }
    for (path, methods) in server.get("/openapi.json").await.ok()["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(page.contains(&format!("`{} {path}", method.to_uppercase())), "{path}");
            let series = format!(
                "leasehold_requests_total{{operation={},outcome=\"ok\"}}",
                operation["operationId"]
            );
            assert!(!path.starts_with("/v1/") || server.metric(&series).await > 0.0, "{path}");
        }
    }
}
