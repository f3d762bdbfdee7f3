use crate::support::*;

#[tokio::test]
async fn the_committed_document_is_the_served_one() {
    let committed = std::fs::read_to_string(project_file("openapi/openapi.json")).unwrap();
    let served = Server::start("").await.get("/openapi.json").await.text;
    assert!(served == committed, "run: cargo run -- openapi > openapi/openapi.json");
    assert!(Process::run(leasehold("openapi")).await.with(0) == committed);
    assert!(!committed.contains("\"default\""), "SDKs would send it");
    let document: Value = serde_json::from_str(&committed).unwrap();
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        let is_closed = schema.to_string().contains("\"enum\"");
        assert!(!is_closed || name.ends_with("Request"), "SDKs would refuse a new value in {name}");
    }
}

#[tokio::test]
async fn schemathesis_finds_no_reply_that_the_document_does_not_describe() {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "--admin-key sesame").await;
    let folder = tempfile::tempdir().unwrap();
    let mut run = Host::local().command(project_file("target/tools/bin/schemathesis"));
    run.args([
        "run",
        &format!("{}/openapi.json", server.url),
        "-H",
        "Authorization: Bearer sesame",
    ]);
    run.args("--seed 7420 --max-examples 10 --phases examples,coverage,fuzzing --suppress-health-check all --checks".split(' '));
    run.arg(
        "not_a_server_error,status_code_conformance,content_type_conformance,\
         response_headers_conformance,response_schema_conformance,ignored_auth",
    );
    run.env("SCHEMATHESIS_HOOKS", project_file("tests/schemathesis/short_waits.py"));
    run.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(&folder);
    let mut run = Process::start(run);
    while run.is_running() {
        pause(200).await;
    }
    run.ended().await.with(0);
    assert!(
        server.metric(r#"leasehold_requests_total{operation="acquire",outcome="ok"}"#).await > 0.0
    );
}
