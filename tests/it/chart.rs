//! The Helm chart. `scripts/test-chart` runs this.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use crate::support::{process::reserve_port, server::BINARY, tls::Certificates, *};

const VALUES: &str = "
redis: {url: 'redis://ADDRESS', passwordSecret: password}
auth: {adminKeySecret: key}
flags: {max-remembered: 4000000, first-start: true, min-pause: null, max-ttl: ''}
metrics: {serviceMonitor: true, rules: true}
";

fn tool(package: &str, program: &str, args: &str) -> Command {
    let mut command =
        Host::local().command(project_file(&format!("target/{package}/bin/{program}")));
    command.args(args.split_whitespace()).current_dir(project_file("deploy/helm"));
    command
}

/// Its processes, and the flags that reach it.
async fn api_server(folder: &str, keys: &Certificates) -> ([Process; 2], String) {
    let signing_key = format!("{folder}/signing.pem");
    let made = Command::new("openssl").args(["genrsa", "-out", &signing_key, "2048"]).output();
    assert!(made.unwrap().status.success());
    let [etcd_url, peer_url] = [0, 1].map(|_| format!("http://127.0.0.1:{}", reserve_port()));
    let mut etcd = Host::local().command("etcd");
    etcd.args(format!("--data-dir {folder}/etcd --listen-client-urls {etcd_url} --advertise-client-urls {etcd_url} --listen-peer-urls {peer_url}").split(' '));
    fs::write(format!("{folder}/tokens"), "sesame,admin,1,system:masters").unwrap();
    let (port, Certificates { ca, cert, key, .. }) = (reserve_port(), keys);
    let flags = format!(
        "--etcd-servers {etcd_url} --bind-address 127.0.0.1 --secure-port {port} --advertise-address 10.0.0.1 \
         --endpoint-reconciler-type none --tls-cert-file {cert} --tls-private-key-file {key} --token-auth-file {folder}/tokens \
         --service-account-key-file {signing_key} --service-account-signing-key-file {signing_key} \
         --service-account-issuer https://kubernetes.default.svc.cluster.local --service-cluster-ip-range 10.0.0.0/24"
    );
    let processes =
        [Process::start(etcd), Process::start(tool("kubernetes-server", "kube-apiserver", &flags))];
    (
        processes,
        format!(
            "--server https://127.0.0.1:{port} --certificate-authority {ca} --token sesame --cache-dir {folder}"
        ),
    )
}

#[tokio::test]
#[ignore = "run by scripts/test-chart"]
async fn a_real_api_server_admits_it_and_its_container_serves() {
    let (redis, keys, folder) = (
        Redis::start("requirepass hunter2").await,
        Certificates::make(),
        tempfile::tempdir().unwrap(),
    );
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let folder = folder.path().to_str().unwrap();
    let (_processes, login) = api_server(folder, &keys).await;
    let kubectl =
        |args: &str| Process::run(tool("kubernetes-client", "kubectl", &format!("{login} {args}")));
    let helm = |args: &str| {
        Process::run(tool("kubernetes-helm", "helm", &format!("template locks . {args}")))
    };
    eventually("the API server is ready", async || kubectl("get --raw /readyz").await.status == 0)
        .await;
    kubectl("create namespace locks").await.with(0);
    kubectl("label namespace locks pod-security.kubernetes.io/warn=restricted").await.with(0);
    kubectl(&format!("apply -f {}", project_file("tests/chart/operator-kinds.yaml"))).await.with(0);
    kubectl("wait --for condition=established crd --all").await.with(0);

    helm("").await.complains(1, "redis.url");
    helm("--set redis.url=redis://r").await.complains(1, "auth.adminKeySecret");
    fs::write(format!("{folder}/values.yaml"), VALUES.replace("ADDRESS", &redis.address()))
        .unwrap();
    let others = "--set redis.urlSecret=a,redis.caSecret=b,redis.clientCertSecret=c,auth.none=true,tls.secret=d,notify.urlSecret=e";
    helm(&format!("{others} --set flags.notify-url=https://hook"))
        .await
        .complains(1, "notify.urlSecret");
    let bare = helm(&format!("{others} --set state.enabled=false")).await.with(0).to_owned();
    assert!(bare.contains("LEASEHOLD_FORCE_RECOVERY_AFTER") && !bare.contains("volumeClaim"));
    assert!(
        bare.contains("LEASEHOLD_NOTIFY_URL_FILE") && bare.contains("/etc/leasehold/notify/urls")
    );
    fs::write(format!("{folder}/bare.yaml"), bare).unwrap();
    let strictly = "-n locks --validate=strict --warnings-as-errors";
    kubectl(&format!("apply {strictly} --dry-run=server -f {folder}/bare.yaml")).await.with(0);
    for values in [others, &format!("-f {folder}/values.yaml")] {
        fs::write(format!("{folder}/all.yaml"), helm(values).await.with(0)).unwrap();
        kubectl(&format!("apply {strictly} -f {folder}/all.yaml")).await.with(0);
    }
    assert!(
        kubectl("get -n locks prometheusrules -o json")
            .await
            .with(0)
            .contains("LeaseholdJobOverdue")
    );

    let servers: Value = serde_json::from_str(
        kubectl("get -n locks statefulset locks-leasehold -o json").await.with(0),
    )
    .unwrap();
    for (file, secret) in [("redis-password/password", "hunter2"), ("admin-key/key", "sesame")] {
        fs::create_dir(format!("{folder}/{}", file.split('/').next().unwrap())).unwrap();
        fs::write(format!("{folder}/{file}"), secret).unwrap();
    }
    let container = &servers["spec"]["template"]["spec"]["containers"][0];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let port = reserve_port().to_string();
    let variables = container["env"].as_array().unwrap().iter();
    let variables = variables.map(|variable| {
        format!(
            "{}={}",
            text(&variable["name"]),
            text(&variable["value"]).replace("]:7420", &format!("]:{port}"))
        )
    });
    let image = std::env::var("CHART_IMAGE").unwrap_or_default();
    let mut command = Host::local().command(if image.is_empty() { "env" } else { "docker" });
    assert_eq!(
        container["volumeMounts"][0]["name"],
        servers["spec"]["volumeClaimTemplates"][0]["metadata"]["name"]
    );
    if image.is_empty() {
        let volume = text(&container["volumeMounts"][0]["mountPath"]);
        let local = |variable: String| {
            variable.replace("/etc/leasehold", folder).replace(&volume, &format!("{folder}/state"))
        };
        command.args(variables.map(local)).arg(BINARY);
    } else {
        command.args("run --rm --network host --read-only --cap-drop ALL --user 65532:65532 --security-opt no-new-privileges -v".split(' '));
        command
            .arg(format!("{folder}:/etc/leasehold:ro"))
            .args(variables.flat_map(|variable| ["-e".into(), variable]))
            .arg(image);
    }
    command.args(container["args"].as_array().unwrap().iter().map(text));
    let (mut server, api) = (Process::start(command), Api::new(&format!("http://[::1]:{port}")));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        eventually(probe, async || {
            api.get(&text(&container[probe]["httpGet"]["path"])).await.status == 200
        })
        .await;
    }
    api.with_key("sesame").take("job", json!({})).await;
    Api::new(&format!("http://127.0.0.1:{port}")).get("/readyz").await.ok();
    assert_eq!(api.metric("leasehold_max_remembered").await, 4e6);
    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.ended().await.with(0);
}

#[tokio::test]
#[ignore = "run by scripts/test-chart"]
async fn a_pods_token_from_a_real_api_server_proves_its_identity() {
    let (keys, folder) = (Certificates::make(), tempfile::tempdir().unwrap());
    let folder = folder.path().to_str().unwrap();
    let (_processes, login) = api_server(folder, &keys).await;
    let kubectl = async |args: &str| {
        Process::run(tool("kubernetes-client", "kubectl", &format!("{login} {args}"))).await
    };
    eventually("the API server is ready", async || kubectl("get --raw /readyz").await.status == 0)
        .await;
    kubectl("create namespace shop").await.with(0);
    let page = fs::read_to_string(project_file("docs/deploys.md")).unwrap();
    let identity = page
        .split("```")
        .filter_map(|block| block.strip_prefix("toml"))
        .find(|it| it.contains("jwks_file"));
    fs::write(format!("{folder}/keys.toml"), identity.unwrap()).unwrap();
    fs::write(format!("{folder}/cluster.jwks"), kubectl("get --raw /openid/v1/jwks").await.with(0))
        .unwrap();
    let server = Server::start(&format!("--keys-file {folder}/keys.toml")).await;
    for (account, audience, status) in
        [("deployer", "leasehold", 0), ("deployer", "other", 77), ("web", "leasehold", 77)]
    {
        kubectl(&format!("create serviceaccount -n shop {account}")).await;
        let token = kubectl(&format!("create token -n shop --audience {audience} {account}")).await;
        fs::write(format!("{folder}/token"), token.with(0)).unwrap();
        Process::run(server.cli(&format!("run --api-key-file {folder}/token deploy:web -- true")))
            .await
            .with(status);
    }
}
