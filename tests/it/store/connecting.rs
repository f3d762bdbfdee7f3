use crate::support::{process::reserve_port, tls::Certificates, *};

/// The rule that `docs/redis.md` gives.
pub fn least_acl() -> String {
    let docs = std::fs::read_to_string(project_file("docs/redis.md")).unwrap();
    let rule = docs.lines().find_map(|line| line.strip_prefix("ACL SETUSER "));
    format!("user {}", rule.unwrap().replace(">PASSWORD", ">p@ss/word"))
}

pub const LOGIN: &str = "leasehold:p%40ss%2Fword@";
const FOR_A_NAME: &str = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

/// Uses every script.
async fn exercise(server: &Server) {
    let lease = server.take("job", json!({"once": "x"})).await;
    server.join("job", json!({})).await.abort();
    server.until("job", "waiting", 0).await;
    let reader = server.join("job", json!({"mode": "shared"})).await;
    // By the time that this place has lapsed, the reader's has been refreshed.
    server.acquire("job", json!({"token": token(), "keep_place_ms": 1_200})).await.is("held");
    server.until("job", "waiting", 1).await;
    server.renew(&lease).await.ok();
    server.finish(&lease, Some("done")).await.ok();
    reader.await.unwrap().ok();
    server.get("/v1/locks/job/once/x").await.ok();
    assert_eq!(server.get("/v1/locks").await.ok()["locks"][0]["name"], "job");
    server.post("job", "revoke", json!({"force": true})).await.ok();
    for action in ["pause", "resume"] {
        server.steer("job", action, json!({})).await.ok();
    }
    assert_eq!(server.job("job").await["state"], "ok");
    Process::run(server.cli("forget job x")).await.with(0);
    assert_eq!(server.metric("leasehold_store_errors_total").await, 0.0);
}

#[tokio::test]
async fn the_least_acl_works_with_tls_and_a_database_number() {
    let (certificates, port) = (Certificates::make(), reserve_port());
    let redis =
        Redis::start(&format!("{}\n{}", least_acl(), certificates.redis_config(port))).await;
    let url = format!("rediss://{LOGIN}127.0.0.1:{port}/3");
    exercise(&Server::on_redis(&url, &format!("--redis-ca {}", certificates.ca)).await).await;
    assert!(redis.info("db3").starts_with("keys=") && redis.info("db0").is_empty());
    assert_eq!(redis.ask::<Vec<::redis::Value>>("ACL LOG"), []);

    let other = Certificates::make();
    let distrusting = Server::start(&format!("--redis-url {url} --redis-ca {}", other.ca)).await;
    distrusting.acquire("job", json!({})).await.is("unavailable").says("certificate");
}

/// Puts TLS in front of each node, and returns the ports.
fn serve_tls(nodes: &[Redis], certificates: &Certificates) -> Vec<u16> {
    let serve = |node: &Redis| {
        let port = reserve_port();
        node.tell(&format!("CONFIG SET {}", certificates.redis_config(port).replace('\n', " ")));
        port
    };
    nodes.iter().map(serve).collect()
}

#[tokio::test]
async fn the_least_acl_works_on_a_cluster_that_announces_addresses_under_a_certificate_for_a_name()
{
    let (certificates, cluster) =
        (Certificates::with(FOR_A_NAME), Cluster::start_on(Host::local, 1, &least_acl()).await);
    let ports = serve_tls(&cluster.nodes, &certificates);
    for (node, port) in cluster.nodes.iter().zip(&ports) {
        // Redis 7.0 tells every client the one announced port.
        node.tell(&format!(
            "CONFIG SET cluster-announce-port {port} cluster-announce-tls-port {port}"
        ));
    }
    let knows_them = |node: &Redis| {
        let view: String = node.ask("CLUSTER NODES");
        ports.iter().all(|port| view.contains(&format!(":{port}@")))
    };
    eventually("every node has heard the new ports", async || cluster.nodes.iter().all(knows_them))
        .await;
    let url = format!("rediss+cluster://{LOGIN}localhost:{}", ports[0]);
    exercise(&Server::on_redis(&url, &format!("--redis-ca {}", certificates.ca)).await).await;
}

#[tokio::test]
async fn the_least_acl_works_on_sentinel_with_tls_and_a_login_of_its_own() {
    let (certificates, port) = (Certificates::make(), reserve_port());
    let primary =
        Redis::start(&format!("{}\n{}", least_acl(), certificates.redis_config(port))).await;
    let _replica = Redis::start(&format!(
        "{}\ntls-replication yes\nreplicaof 127.0.0.1 {port}",
        certificates.redis_config(reserve_port())
    ))
    .await;
    eventually("the replica follows", async || primary.has_replicas(1)).await;
    let sentinel_port = reserve_port();
    let config = format!(
        "sentinel monitor main 127.0.0.1 {port} 1\ntls-replication yes\nrequirepass other\n{}",
        certificates.redis_config(sentinel_port)
    );
    let _sentinel = Redis::start(&config).await;
    let url = format!(
        "rediss+sentinel://{LOGIN}127.0.0.1:{sentinel_port}/main/2?sentinel_password=other"
    );
    exercise(
        &Server::on_redis(&url, &format!("--min-replicas 1 --redis-ca {}", certificates.ca)).await,
    )
    .await;
}

async fn refused(flags: String, cause: &str) -> String {
    let ended = Process::run(leasehold(&format!("serve --listen 127.0.0.1:0 {flags}"))).await;
    ended.complains(1, cause);
    ended.stderr
}

#[tokio::test]
async fn a_client_certificate_is_sent_and_asked_for() {
    let (Certificates { ca, cert, key, .. }, port) = (&Certificates::make(), reserve_port());
    let _redis = Redis::start(&format!(
        "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}"
    ))
    .await;
    let url = format!("rediss://127.0.0.1:{port}");
    exercise(
        &Server::on_redis(&url, &format!("--redis-ca {ca} --redis-cert {cert} --redis-key {key}"))
            .await,
    )
    .await;
    refused(format!("--redis-url {url} --redis-ca {ca}"), "--redis-cert").await;
    refused(
        format!("--redis-url {url} --redis-ca {ca} --redis-cert {ca} --redis-key {key}"),
        "a pair",
    )
    .await;
}

#[tokio::test]
async fn a_self_signed_certificate_works_and_a_bad_one_gets_the_command_for_a_good_one() {
    let serve = async |certificates: &Certificates| {
        let port = reserve_port();
        (Redis::start(&certificates.redis_config(port)).await, format!("rediss://127.0.0.1:{port}"))
    };
    let own = Certificates::with("");
    let (_redis, url) = serve(&own).await;
    Server::on_redis(&url, &format!("--redis-ca {}", own.cert)).await;

    for options in
        ["-CA ca.pem -CAkey ca.key", "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"]
    {
        let bad = Certificates::with(options);
        let (mut redis, url) = serve(&bad).await;
        let advice =
            refused(format!("--redis-url {url} --redis-ca {}", bad.ca), "Make one with: ").await;
        let command = advice.split("Make one with: ").nth(1).unwrap().lines().next().unwrap();
        let command = command
            .replace("ca.crt", "ca.pem")
            .replace("redis.key", "key.pem")
            .replace("redis.crt", "cert.pem");
        let mut shell = shell(&command);
        shell.current_dir(std::path::Path::new(&bad.ca).parent().unwrap());
        Process::run(shell).await.with(0);
        redis.restart().await;
        Server::on_redis(&url, &format!("--redis-ca {}", bad.ca)).await;
    }
}

#[tokio::test]
async fn a_unix_socket_works_with_secrets_from_files_and_an_idle_timeout() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let redis =
        Redis::start(&format!("unixsocket {}\ntimeout 1\n{}", path("redis.sock"), least_acl()))
            .await;
    let url = format!("unix://leasehold@{}?db=2\n", path("redis.sock"));
    for (name, text) in [("url", &*url), ("password", "p@ss/word\n"), ("key", "\u{feff}sesame\r\n")]
    {
        std::fs::write(path(name), text).unwrap();
    }
    let flags = format!(
        "--redis-url-file {} --redis-password-file {} --admin-key-file {}",
        path("url"),
        path("password"),
        path("key")
    );
    let server = Server::start(&flags).await;
    let api = server.with_key("sesame");
    api.take("timer", json!({"ttl_ms": 3_000})).await;
    api.take("timer", json!({"wait_ms": 20_000})).await;
    Process::run(server.cli(&format!("acquire --api-key-file {} job", path("key")))).await.with(0);
    assert!(redis.info("db2").starts_with("keys="));
    assert_eq!(server.metric("leasehold_store_errors_total").await, 0.0);
}
