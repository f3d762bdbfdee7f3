//! Requests as people send them, through the real curl.

use crate::support::*;

/// The status and body of `curl ARGS URL`.
async fn curl(server: &Server, path: &str, args: &[&str]) -> (u16, Value) {
    let mut curl = Host::local().command("curl");
    curl.args(["-sg", "--path-as-is", "-w", "\n%{http_code}"])
        .args(args)
        .arg(format!("{}{path}", server.url));
    let ended = Process::run(curl).await;
    let (body, status) = ended.with(0).rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[tokio::test]
async fn every_usual_spelling_gives_the_same_lease() {
    let server = Server::start("").await;
    let spellings: [(u64, &[&str]); 13] = [
        (30_000, &["-X", "POST"]),
        (30_000, &["--json", "null"]),
        (30_000, &["--json", r#"{"ttl_ms":null,"token":null,"mode":null}"#]),
        (5_000, &["-d", r#"{"ttl_ms":5000}"#]),
        (5_000, &["--json", r#"{"ttl_ms":5000}"#]),
        (5_000, &["--json", "\u{feff}{\r\n  \"ttl_ms\": 5000\r\n}\r\n"]),
        (5_000, &["--json", r#"{"ttl_ms":5000.0}"#]),
        (5_000, &["--json", r#"{"ttl_ms":5e3}"#]),
        (5_000, &["--json", r#"{"ttl_ms":"5000","mode":"Exclusive"}"#]),
        (5_000, &["-d", "ttl_ms=5000", "-d", "owner=a+b"]),
        (5_000, &["--data-binary", "ttl_ms=5000\r\n"]),
        (5_000, &["-H", "Content-Type:", "-d", r#"{"ttl_ms":5000}"#]),
        (5_000, &["-H", "Transfer-Encoding: chunked", "-d", "ttl_ms=5000"]),
    ];
    for (at, (ttl_ms, args)) in spellings.into_iter().enumerate() {
        let (status, lease) = curl(&server, &format!("/v1/locks/{at}/acquire"), args).await;
        assert_eq!((status, &lease["ttl_ms"]), (200, &json!(ttl_ms)), "{args:?}: {lease}");
    }
    assert_eq!(server.status("9").await["holders"][0]["owner"], "a b");
}

#[tokio::test]
async fn a_base64_token_survives_a_form() {
    let (server, token) = (Server::start("").await, "ab+/cdefghijklmnop==");
    let (_, lease) =
        curl(&server, "/v1/locks/job/acquire", &["-d", &format!("token={token}")]).await;
    assert_eq!(lease["token"], token);
    server.release(&lease).await.ok();
}

#[tokio::test]
async fn an_odd_name_is_the_same_lock_through_curl() {
    let server = Server::start("").await;
    server.take("a/b?c#d%e订单", json!({})).await;
    let (status, _) =
        curl(&server, "/v1/locks/a%2Fb%3Fc%23d%25e订单/acquire", &["-X", "POST"]).await;
    assert_eq!(status, 409);
}

#[tokio::test]
async fn bad_fields_are_named_and_change_nothing() {
    let server = Server::start("--max-ttl 1h").await;
    let secret = token();
    let mistakes = [
        ("ttl=5000", "Did you mean `ttl_ms`?"),
        (r#"{"ttlMs":5000}"#, "Did you mean `ttl_ms`?"),
        (r#"{"colour":1}"#, "The fields are `ttl_ms`"),
        (r#"{"ttl_ms":5000,"ttl_ms":6000}"#, "`ttl_ms` is repeated"),
        ("owner=a&owner=b", "`owner` is repeated"),
        ("token=", "`token` is empty"),
        (r#"{"once":""}"#, "`once` is empty"),
        ("ttl_ms=30s", "`ttl_ms` must be a whole number from 100 to 3600000"),
        (r#"{"ttl_ms":1e999}"#, "`ttl_ms` must be a whole number"),
        ("wait_ms=3600001", "`wait_ms` must be"),
        ("min_hold_ms=3600001", "`min_hold_ms` must be"),
        ("once=x&remember_ms=34560000001", "`remember_ms` must be"),
        ("once=03:00+01:00", "`once` has a `+`"),
        ("once=..", "`once` must not be"),
        ("owner=%ff", "`owner` must be valid UTF-8"),
        (r#"{"owner":["a"]}"#, "`owner` must be a string"),
        ("token=short", "`token` must be 16 to 128"),
        ("mode=read", "`mode` must be `exclusive` or `shared`"),
        ("limit=0", "`limit` must be"),
        ("limit=2&mode=exclusive", "`limit` makes a lease shared"),
        ("limit=2&once=x", "`once` is for exclusive"),
        ("mode=shared&min_hold_ms=5", "`min_hold_ms` is for exclusive"),
        ("attempts=5", "needs `once`"),
        ("ttl_ms=259200000", "--max-ttl"),
        ("keep_place_ms=5", "needs your own `token`"),
        (r#"{"ttl_ms":5000,}"#, "not valid JSON"),
        ("'{ttl_ms:5000}'", "must be a JSON object"),
        ("[]", "must be a JSON object"),
        (&secret, "unknown field"),
    ];
    for (body, cause) in mistakes {
        let (status, problem) = curl(&server, "/v1/locks/job/acquire", &["-d", body]).await;
        let detail = problem["detail"].as_str().unwrap_or_default();
        assert!(
            status == 400 && detail.contains(cause) && !detail.contains(&secret),
            "{body}: {problem}"
        );
    }
    assert_eq!(server.get("/v1/locks").await.ok()["locks"], json!([]));
}

#[tokio::test]
async fn a_wrong_address_gets_a_hint() {
    let server = Server::start("").await;
    let long = format!("/v1/locks/{}", "x".repeat(257));
    let mistakes = [
        ("POST", "/v1/locks/job/acquire?ttl_ms=5000", 400, "in the body"),
        ("POST", "/v1/locks/job/renew", 400, "`token` is required"),
        ("POST", "/v1/locks/a/b/acquire", 404, "%2F"),
        ("POST", "/v1/locks//acquire", 404, "name is empty"),
        ("POST", "/v1/locks/job/acquire/", 404, "`/` at the end"),
        ("POST", "/v1/locks/job/lock", 404, "acquire, renew"),
        ("POST", "/v1/locks/job%0A/acquire", 400, "control characters"),
        ("POST", "/v1/locks/%20job/acquire", 400, "white space"),
        ("POST", "/v1/locks/../acquire", 400, "`..`"),
        ("POST", "/v1/locks/%ff/acquire", 400, "UTF-8"),
        ("POST", "/v1/locks/job", 405, "/acquire"),
        ("GET", "/v1/locks/job/acquire", 405, "-X POST"),
        ("GET", "/v1/locks/job/once/", 404, "once ID is empty"),
        ("GET", "/v1/locks/job?wait_ms=5", 400, "needs `after`"),
        ("GET", "/v1/locks?limit=1001", 400, "`limit` must be"),
        ("GET", "/v1/locks?cursor=zz", 400, "`cursor` must be"),
        ("GET", &long, 400, "256 bytes"),
        ("POST", "/locks/job/acquire", 404, "/v1/locks"),
        ("PUT", "/healthz", 405, "Use GET"),
    ];
    for (method, path, wanted, hint) in mistakes {
        let (status, problem) = curl(&server, path, &["-X", method]).await;
        assert!(
            status == wanted && problem["detail"].as_str().unwrap().contains(hint),
            "{path}: {problem}"
        );
    }
}

#[tokio::test]
async fn max_ttl_caps_the_default() {
    assert_eq!(Server::start("--max-ttl 5s").await.take("job", json!({})).await["ttl_ms"], 5_000);
}
