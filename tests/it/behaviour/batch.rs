use crate::support::*;

on_every_store!(each_request_of_a_batch_has_its_own_result);

async fn each_request_of_a_batch_has_its_own_result(a: &Server, b: &Server) {
    let (held, ending) = (b.take("held", long()).await, b.take("ending", long()).await);
    let acquire = |name: &str, body: Value| json!({"name": name, "acquire": body});
    let release = |name: &str, token: &Value| json!({"name": name, "release": {"token": token}});
    let (requests, expected): (Vec<_>, Vec<_>) = [
        (acquire("free", json!({"owner": "web-1"})), "lease"),
        (acquire("job", json!({"once": "today", "ttl_ms": 600_000})), "lease"),
        (acquire("held", json!({})), "held"),
        (release("ending", &ending["token"]), "released"),
        (release("held", &ending["token"]), "lease_lost"),
        (acquire("waits", json!({"wait_ms": 1})), "invalid_request"),
        (acquire("", json!({})), "invalid_request"),
        (acquire("wrong", json!({"ttl": 5})), "invalid_request"),
        (acquire("wrong", json!("ttl_ms=5000")), "invalid_request"),
        (json!({"name": "wrong"}), "invalid_request"),
        (
            json!({"name": "held", "acquire": {}, "release": {"token": held["token"]}}),
            "invalid_request",
        ),
    ]
    .into_iter()
    .unzip();
    let run = async |requests: Vec<Value>| a.call("/v1/batch", json!({"requests": requests})).await;
    let kinds = |reply: Reply| -> Vec<String> {
        let kind = |result: &Value| match result["problem"]["code"].as_str() {
            Some(code) => code.to_owned(),
            None => result.as_object().unwrap().keys().cloned().collect(),
        };
        reply.ok()["results"].as_array().unwrap().iter().map(kind).collect()
    };
    assert_eq!(kinds(run(requests).await), expected);
    assert_eq!(b.status("free").await["holders"][0]["owner"], "web-1");
    for (name, is_held) in [("held", true), ("ending", false), ("waits", false), ("wrong", false)] {
        assert_eq!(b.status(name).await["held"], is_held, "{name}");
    }

    let rivals = kinds(run(vec![acquire("contested", json!({})); 100]).await);
    assert_eq!(rivals.iter().filter(|kind| *kind == "lease").count(), 1);
    run(vec![acquire("too-many", json!({})); 101]).await.is("invalid_request").says("1 to 100");
    assert_eq!(b.status("too-many").await["held"], false);
}
