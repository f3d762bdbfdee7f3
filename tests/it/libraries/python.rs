//! The Python library in a web application.

use futures_util::future::join_all;

use super::in_project;
use crate::support::{process::reserve_port, *};

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn a_fastapi_application_lets_one_request_in_at_a_time() {
    let (server, port) = (Server::start("").await, reserve_port());
    let words = format!(
        "{{target}}/clients/python/bin/python -B -m uvicorn --app-dir {{tests}} --port {port} web:app"
    );
    let mut uvicorn = in_project("python", &words);
    uvicorn.env("LEASEHOLD_URL", &server.url);
    let (uvicorn, web) = (Process::start(uvicorn), Api::new(&format!("http://127.0.0.1:{port}")));
    uvicorn.says("Uvicorn running").await;
    let paths = ["/blocking", "/mixed", "/asyncio", "/inside"];
    for reply in join_all((0..32).map(|n| web.get(paths[n % 4]))).await {
        assert_eq!(reply.ok(), 1);
    }
    server.until("account", "holding", 0).await;
}
