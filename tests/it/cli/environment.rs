//! The client reads its environment as other HTTP clients do.

use crate::support::*;

#[tokio::test]
async fn proxies_are_used_as_curl_would_but_never_for_loopback() {
    let server = Server::start("--allow-host locks.invalid").await;
    let (named, dead) =
        ("http://locks.invalid:7420", format!("127.0.0.1:{}", process::reserve_port()));
    let health = |url: &str, variables: &[(&str, &str)]| {
        let mut command = leasehold("health");
        command.env("LEASEHOLD_URL", url).envs(variables.iter().copied());
        Process::run(command)
    };
    health(&server.url, &[("HTTP_PROXY", &dead), ("all_proxy", &dead), ("LEASEHOLD_CA", "")])
        .await
        .with(0);
    // A server answers a proxy's form of request too.
    health(named, &[("http_proxy", &server.url), ("HTTP_PROXY", &dead)]).await.with(0);
    health(named, &[("http_proxy", ""), ("HTTP_PROXY", &server.address)]).await.with(0);
    let failed = health(named, &[("http_proxy", &format!("http://me:hunter2@{dead}"))]).await;
    assert!(
        failed.with(69).contains(&format!("through the proxy {dead}"))
            && !failed.stdout.contains("hunter2")
    );
    for exception in ["*", "a, .invalid", "LOCKS.invalid", "locks.invalid:7420"] {
        let direct = health(named, &[("http_proxy", &server.url), ("NO_PROXY", exception)]).await;
        assert!(!direct.with(69).contains("proxy"), "{exception}");
    }
}
