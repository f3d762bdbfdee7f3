//! Runs the clients that `scripts/sdks` generated. `scripts/test-sdks` does both.

use std::{fs, process::Command};

use crate::support::{api::lock_path, *};

const NAME: &str = "a/b?c#d%2F 订单+é";

fn in_sdk(language: &str, program: &str, args: &str) -> Command {
    let mut command = Host::local().command(program);
    command
        .args(args.split_whitespace())
        .current_dir(project_file(&format!("target/sdks/{language}")));
    command
}

fn copy_check(file: &str, to: &str) {
    let to = project_file(&format!("target/sdks/{to}"));
    fs::create_dir_all(&to).unwrap();
    fs::copy(project_file(&format!("tests/sdks/{file}")), format!("{to}/{file}")).unwrap();
}

/// The client must have used the same lock as everyone else, and read its fence exactly.
async fn check(language: &str, mut client: Command) {
    let redis = Redis::start("").await;
    let server = Server::on_redis(&redis.url(), "--admin-key sesame").await;
    client.args([&server.url, "sesame", NAME]);
    let ended = Process::run(client).await;
    let fence = ended.with(0).trim();
    let mark =
        server.with_key("sesame").get(&format!("{}/once/{language}", lock_path(NAME))).await.ok();
    assert_eq!(fence, mark["fence"].to_string());
}

#[tokio::test]
#[ignore = "run by scripts/test-sdks"]
async fn python() {
    copy_check("check.py", "python");
    check("python", in_sdk("python", &project_file("target/tools/bin/python"), "check.py")).await;
}

#[tokio::test]
#[ignore = "run by scripts/test-sdks"]
async fn typescript() {
    copy_check("check.ts", "typescript");
    let flags = "--strict --target es2020 --module node16 --lib es2020,dom --outDir built check.ts";
    let mut tsc = in_sdk("typescript", &project_file("target/typescript/bin/tsc"), flags);
    tsc.env("CONDA_PREFIX", project_file("target/typescript"));
    Process::run(tsc).await.with(0);
    check("typescript", in_sdk("typescript", "node", "built/check.js")).await;
}

#[tokio::test]
#[ignore = "run by scripts/test-sdks"]
async fn go() {
    copy_check("check.go", "go/check");
    let mut build = in_sdk("go", "go", "build -buildvcs=false -o check/check ./check");
    build.env("GOPROXY", "off");
    assert!(build.status().unwrap().success());
    check("go", in_sdk("go", &project_file("target/sdks/go/check/check"), "")).await;
}
