//! Runs the code blocks of `docs/libraries.md`. Each language has a mutex, a job, a leader, a
//! follower and a shard switch, in that order.

use std::fs;

use super::{JAVA, PYTHON, in_project};
use crate::support::*;

/// `frame` has a `{0}` to `{4}` for the blocks. Its program runs the one that its argument names.
async fn work(project: &str, file: &str, frame: &str, build: Option<&str>, run: &str) {
    let docs = fs::read_to_string(project_file("docs/libraries.md")).unwrap();
    let blocks =
        docs.split("```").filter_map(|block| block.strip_prefix(project)?.strip_prefix('\n'));
    let program = blocks.take(5).enumerate().fold(frame.to_owned(), |program, (at, block)| {
        assert!(block.lines().count() < 10);
        program.replace(&format!("{{{at}}}"), &block.replace('\n', "\n    "))
    });
    let path = project_file(&format!("target/clients/{project}/{file}"));
    fs::create_dir_all(std::path::Path::new(&path).parent().unwrap()).unwrap();
    fs::write(path, program).unwrap();
    if let Some(build) = build {
        Process::run(in_project(project, build)).await.with(0);
    }

    let server = Server::start("").await;
    let example = |at: usize| {
        let mut command = in_project(project, &format!("{run} {at}"));
        command.env("LEASEHOLD_URL", &server.url);
        Process::start(command)
    };
    assert!(example(0).ended().await.with(0).starts_with("transfer 1"));
    for expected in ["report\n", ""] {
        assert_eq!(example(1).ended().await.with(0), expected);
    }
    let rival = server.take("orders:shard-switch", json!({"once": "shard-7"})).await;
    assert_eq!(example(4).ended().await.with(0), "");
    server.finish(&rival, Some("failed")).await.ok();
    for expected in ["switch\n", ""] {
        assert_eq!(example(4).ended().await.with(0), expected);
    }
    let (follower, _leader) = (example(3), example(2));
    follower.says("10.0.0.7:8080").await;
    assert_eq!(server.get("/v1/locks").await.ok()["locks"].as_array().unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn python() {
    let frame = r#"
import sys
from contextlib import suppress
from leasehold import Held, Leasehold
locks = Leasehold()
def transfer(fence): print("transfer", fence)
def report(): print("report")
def switch_shard(): print("switch")
def serve(until): until.wait()
if sys.argv[1] == "0":
    {0}
if sys.argv[1] == "1":
    {1}
if sys.argv[1] == "2":
    {2}
if sys.argv[1] == "3":
    {3}
if sys.argv[1] == "4":
    {4}
"#;
    work("python", "examples.py", frame, None, &format!("{PYTHON} examples.py")).await;
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn typescript() {
    let frame = r#"
import { Held, Leasehold } from "leasehold";
declare const process: { argv: string[] };
const locks = new Leasehold();
const transfer = async (fence: number, _: AbortSignal) => console.log("transfer", fence);
const report = async () => console.log("report");
const switchShard = async () => console.log("switch");
const serve = (until: AbortSignal) => new Promise((resolve) => until.addEventListener("abort", resolve));
await [async () => { {0} }, async () => { {1} }, async () => { {2} }, async () => { {3} }, async () => { {4} }][Number(process.argv[2])]();
"#;
    let build = "node {target}/../clients/typescript/node_modules/typescript/bin/tsc --strict --target es2022 --module node16 examples.mts";
    work("typescript", "examples.mts", frame, Some(build), "node examples.mjs").await;
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn go() {
    let frame = r#"
package main
import ("context"; "errors"; "fmt"; "leasehold"; "os"; "time")
func transfer(_ context.Context, fence int64) error { fmt.Println("transfer", fence); return nil }
func report(context.Context) error { fmt.Println("report"); return nil }
func switchShard(context.Context, *leasehold.Lease) error { fmt.Println("switch"); return nil }
func serve(ctx context.Context) error { <-ctx.Done(); return nil }
func main() {
    ctx := context.Background()
    locks, _ := leasehold.New()
    examples := []func() error{
        func() error { {0}; return err }, func() error { {1}; _ = ran; return err },
        func() error { {2}; return err }, func() error { {3}; return err },
        func() error { {4}; return err },
    }
    if err := examples[os.Args[1][0]-'0'](); err != nil { panic(err) }
}
"#;
    let build = "go build -buildvcs=false -o examples/run ./examples";
    work("go", "examples/main.go", frame, Some(build), "{target}/clients/go/examples/run").await;
}

#[tokio::test]
#[ignore = "run by scripts/test-clients"]
async fn java() {
    let frame = r#"
import java.time.Duration;
import leasehold.*;
public class Examples {
  static void transfer(long fence) { System.out.println("transfer " + fence); }
  static void report() { System.out.println("report"); }
  static void switchShard() { System.out.println("switch"); }
  static void serve() throws InterruptedException { Thread.sleep(600_000); }
  public static void main(String[] args) throws Exception {
    Leasehold locks = new Leasehold();
    switch (args[0]) { case "0" -> { {0} } case "1" -> { {1} } case "2" -> { {2} } case "3" -> { {3} } default -> { {4} } }
  }
}
"#;
    work(
        "java",
        "Examples.java",
        frame,
        Some("javac -cp lib/* Examples.java"),
        &format!("{JAVA} -cp .:lib/* Examples"),
    )
    .await;
}
