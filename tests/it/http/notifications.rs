use std::fs;

use futures_util::{StreamExt, stream};
use tempfile::NamedTempFile;

use crate::support::{
    receiver::{Message, Receiver},
    *,
};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

async fn run(server: &Api, job: &str, terms: Value, outcome: &str) {
    server.finish(&server.take(job, terms).await, Some(outcome)).await.ok();
}

#[tokio::test]
async fn each_change_is_told_once_signed_and_as_text() {
    let (redis, receiver, secret) =
        (Redis::start("").await, Receiver::start().await, NamedTempFile::new().unwrap());
    fs::write(&secret, format!("{SECRET}\r\n")).unwrap();
    let flags =
        format!("--notify-url {} --notify-secret-file {}", receiver.url, secret.path().display());
    let [a, b] = servers(&redis.url(), &flags).await;

    // While a host waits to try again, the job has not failed.
    run(&a, "job", json!({"once": "1"}), "failed").await;
    run(&b, "job", json!({"once": "1", "retry_delay_ms": 4_500, "wait_ms": 60_000}), "done").await;
    run(&a, "job", json!({"once": "2", "note": "<!channel> @all `&\n"}), "failed").await;
    let failed = receiver.message(0).await;
    assert_eq!(
        (&failed.body["type"], &failed.body["data"]["run"]["once"]),
        (&json!("job.failed"), &json!("2"))
    );
    let text = "The job `job` failed: `‹!channel› @\u{200b}all '& `. That was attempt 1 at the occasion `2`, and no host is waiting to try it again.";
    assert_eq!(failed.body["text"], text);
    let mut verify = Host::local().command(project_file("target/tools/bin/python"));
    let script = "import sys, standardwebhooks as s; a = sys.argv; s.Webhook(a[1]).verify(a[2], dict(zip(a[3::2], a[4::2])))";
    verify.args(["-c", script, SECRET, &failed.text]);
    verify.args(
        failed.headers.iter().flat_map(|(name, value)| [name.as_str(), value.to_str().unwrap()]),
    );
    Process::run(verify).await.with(0);

    run(&b, "job", json!({"once": "3"}), "failed").await;
    redis.tell("FLUSHALL");
    answered(async || a.get("/v1/jobs").await).await;
    run(&a, "job", json!({"once": "4", "due_ms": 3_000}), "done").await;
    receiver.message(2).await;
    run(&b, "job", json!({"once": "5", "due_ms": 600_000}), "done").await;
    receiver.message(3).await;
    Process::run(a.cli("test-notify")).await.with(0);
    let types: Value =
        receiver.messages().iter().map(|message| message.body["type"].clone()).collect();
    assert_eq!(
        types,
        json!(["job.failed", "job.recovered", "job.overdue", "job.recovered", "test"])
    );
}

#[tokio::test]
async fn another_server_takes_over_under_the_same_id_and_no_lock_waits_for_the_receiver() {
    let (redis, silent, receiver) =
        (Redis::start("").await, Receiver::start().await, Receiver::start().await);
    silent.set(|site| site.status = Some(0));
    receiver.set(|site| site.status = Some(500));
    let mut first = Server::on_redis(&redis.url(), &format!("--notify-url {}", silent.url)).await;
    run(&first, "job", json!({"once": "1"}), "failed").await;
    let id = silent.message(0).await.headers["webhook-id"].clone();
    run(&first, "job", json!({"once": "2"}), "failed").await;
    let second =
        Server::on_redis(&redis.url(), &format!("--notify-url {}/hunter2", receiver.url)).await;
    first.process.kill();

    assert_eq!(receiver.message(0).await.headers["webhook-id"], id);
    let health = async || Process::run(second.cli("health")).await.stdout;
    eventually("health says so", async || health().await.contains("the receiver answered 500"))
        .await;
    receiver.set(|site| site.status = None);
    eventually("it is delivered", async || !health().await.contains("not being delivered")).await;
    assert!(receiver.messages().iter().all(|message| message.headers["webhook-id"] == id));
    assert!(!second.log().contains("hunter2"));
    Process::run(Server::start("").await.cli("test-notify")).await.complains(1, "no --notify-url");
}

#[tokio::test]
async fn each_team_gets_its_own_notices_as_text_with_a_link() {
    let (receiver, file) = (Receiver::start().await, NamedTempFile::new().unwrap());
    let url = &receiver.url;
    let lines = format!(
        "\u{feff}# Teams\r\na:={url}/a?key=x=y\r\n\r\na:b: = {url}/b\r\n{url}/rest?next=https://x\r\n"
    );
    fs::write(&file, lines).unwrap();
    let flags = "--notify-format text --public-url https://locks.example.com/ops/";
    let server =
        Server::start(&format!("--notify-url-file {} {flags}", file.path().display())).await;
    for job in ["a:1", "a:b:1 &", "ab"] {
        run(&server, job, json!({"once": "1"}), "failed").await;
    }
    receiver.message(2).await;
    let told = |message: Message| {
        // Mattermost refuses a `type` that it does not know, and Google Chat any unknown field.
        assert_eq!(message.body.as_object().unwrap().len(), 1);
        let link = message.body["text"].as_str().unwrap().lines().last().unwrap().to_owned();
        (message.uri.path().to_owned(), link)
    };
    let mut told: Vec<_> = receiver.messages().into_iter().map(told).collect();
    told.sort_unstable();
    let wanted = [("/a", "a%3A1"), ("/b", "a%3Ab%3A1%20%26"), ("/rest", "ab")];
    let wanted = wanted.map(|(path, name)| {
        (path.into(), format!("https://locks.example.com/ops/job?name={name}"))
    });
    assert_eq!(told, wanted);

    let twice = format!("serve --notify-url a:={url}/hunter2 --notify-url a:={url}");
    Process::run(leasehold(&twice)).await.complains(2, "two URLs for the prefix a:");
    Process::run(leasehold("serve --notify-url a:=hooks.example.com"))
        .await
        .complains(2, "PREFIX=URL");
}

async fn fail_many(server: &Server, count: usize) {
    let fail = async |n| run(server, &format!("job-{n}"), json!({"once": "1"}), "failed").await;
    stream::iter(0..count).for_each_concurrent(32, fail).await;
}

#[tokio::test]
async fn a_receiver_that_asks_for_a_pause_gets_it_and_then_one_message_at_a_time() {
    let receiver = Receiver::start().await;
    receiver.set(|site| (site.status, site.retry_after) = (Some(429), "8".into()));
    let server = Server::start(&format!("--notify-url {}", receiver.url)).await;
    fail_many(&server, 50).await;
    let refused = receiver.message(0).await.at;
    receiver.set(|site| site.status = None);
    receiver.message(3).await;
    let times: Vec<_> = receiver.messages().iter().map(|message| message.at).collect();
    assert!(
        (times[1] - refused).as_secs() >= 8 && (times[3] - times[1]).as_secs() >= 2,
        "{times:?}"
    );
    assert_eq!(server.log().matches("cannot deliver").count(), 1);
}

#[tokio::test]
async fn a_thousand_failures_at_once_are_each_told_once() {
    let (redis, receiver) = (Redis::start("").await, Receiver::start().await);
    let server = Server::on_redis(&redis.url(), &format!("--notify-url {}", receiver.url)).await;
    fail_many(&server, 1_000).await;
    receiver.message(999).await;
    let names =
        receiver.messages().into_iter().map(|message| message.body["data"]["name"].to_string());
    assert_eq!(names.collect::<std::collections::HashSet<_>>().len(), 1_000);
}
