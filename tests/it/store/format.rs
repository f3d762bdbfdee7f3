//! Stored format 1, byte for byte. Later releases must open it: add cases, never change these.

use crate::support::*;

const TOKEN: &str = "0123456789abcdef";
/// 2100-01-01 in milliseconds, as six bytes.
const FAR: &str = "03bb2cc3d800";
const FAR_MS: &str = "4102444800000";
/// The first half of the token's SHA-256.
const ID: &str = "9f9f5111f7b27a781f1f1ddde5ebc2dd";
/// 4,000,000,000,000,000 as a double.
const FENCE: &str = "432c6bf526340000";

fn write(redis: &Redis, command: &str, key: &str, args: &[Vec<u8>]) {
    let mut connection = ::redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    ::redis::cmd(command).arg(format!("leasehold:{key}")).arg(args).exec(&mut connection).unwrap();
}

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).unwrap()
}

#[tokio::test]
async fn leases_places_fences_and_done_marks_of_format_1_open() {
    let redis = Redis::start("").await;
    let (zero, ttl, id) = ("000000000000", "000000007530", bytes(ID));
    let lease = |seats, once| {
        format!("{ID} 00 01 {FENCE} 000000000001 {FAR} {ttl} {zero} {ttl} {seats} 0001 61 {once}")
    };
    let roster = |tag: &str,
                  kind: &str,
                  name: &str,
                  member: &[u8],
                  entry: &str,
                  rank: Option<&str>| {
        write(&redis, "HSET", &format!("{tag}:{kind}:{name}"), &[member.into(), bytes(entry)]);
        write(&redis, "ZADD", &format!("{tag}:{kind}e:{name}"), &[FAR_MS.into(), member.into()]);
        if let Some(rank) = rank {
            write(&redis, "ZADD", &format!("{tag}:{kind}r:{name}"), &[rank.into(), member.into()]);
        }
    };
    let (job, pool) = ("{53}", "{346}");
    write(
        &redis,
        "SET",
        job,
        &[bytes(&format!("01 {FENCE} {zero} {} {FENCE} {FAR}", "00".repeat(16)))],
    );
    write(&redis, "ZADD", &format!("{job}:i"), &["0".into(), "job".into()]);
    write(
        &redis,
        "SET",
        &format!("{job}:l:job"),
        &[bytes(&format!("{zero} {zero} {zero} {}", lease("00000000", "0001 78")))],
    );
    roster(job, "d", "job", b"old", &format!("{FENCE} 000000000002 {FAR} 0001 62"), None);
    write(&redis, "SET", &format!("{pool}:l:pool"), &[bytes(&format!("{FAR} {FAR} {zero}"))]);
    roster(pool, "h", "pool", &id, &lease("00000002", "0000"), Some("4000000000000000"));
    roster(pool, "w", "pool", &[7; 16], "0000000000000000 00000000 0001 63", Some("1"));

    let server = Server::on_redis(&redis.url(), "--recovery-grace 0").await;
    let fence = 4_000_000_000_000_000_u64;
    let holder = server.get("/v1/locks").await.ok()["locks"][0]["holders"][0].clone();
    assert_eq!(
        (&holder["owner"], &holder["once"], &holder["fence"]),
        (&json!("a"), &json!("x"), &json!(fence))
    );
    // It ends later by the time that the migration took.
    assert!(holder["expires_at"].as_str().unwrap().starts_with("2100-01-01T00:00:"));
    assert_eq!(
        server.acquire("job", json!({"once": "old"})).await.is("already_done").json["done"]["owner"],
        "b"
    );
    server.post("job", "release", json!({"token": TOKEN, "outcome": "failed"})).await.ok();
    assert!(number(&server.take("job", json!({})).await["fence"]) > fence);
    // This bucket had no record, so the lease's fence is above its own. A brief recovery raises that.
    let renew = async || server.post("pool", "renew", json!({"token": TOKEN})).await;
    assert_eq!(answered(renew).await.ok()["mode"], "shared");
    assert_eq!(server.status("pool").await["next"], json!([{"owner": "c", "mode": "exclusive"}]));
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let redis = Redis::start("").await;
    write(&redis, "SET", "{53}", &[b"\x04future".into()]);
    let serve = leasehold(&format!("serve --listen 127.0.0.1:0 --redis-url {}", redis.url()));
    Process::run(serve).await.complains(1, "stored format 4");
    assert_eq!(redis.ask::<String>("GET leasehold:{53}"), "\x04future");
}
