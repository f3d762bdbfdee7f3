//! Tokens from an issuer in place of keys, and keys that expire.

use std::fs;

use futures_util::future::join_all;
use tempfile::NamedTempFile;

use super::keys::{keygen, server_with};
use crate::support::{
    issuer::{Issuer, SigningKey, encode},
    receiver::Receiver,
    *,
};

async fn ask(server: &Api, token: &str) -> Reply {
    server.with_key(token).acquire("deploy:web", json!({"mode": "shared"})).await
}

#[tokio::test]
async fn only_a_sound_token_for_the_identity_gets_in() {
    let key = SigningKey::new("1");
    let (issuer, elsewhere) = (Issuer::start(&key).await, Receiver::start().await);
    let (server, _file) = server_with(&(issuer.identity("deploy:") + "max_ttl = '1m'")).await;
    let (good, now) = (issuer.claims(300), jiff::Timestamp::now().as_second());
    let with = |claim: &str, value: Value| {
        let mut claims = good.clone();
        claims[claim] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        key.sign(&claims)
    };
    let stranger = SigningKey::new("2");
    let supplied =
        json!({"alg": "ES256", "kid": "2", "jku": elsewhere.url, "jwk": stranger.public()});
    let bad = [
        (format!("{}.{}.", encode(&json!({"alg": "none"})), encode(&good)), "no signed JWT"),
        (key.sign_with(json!({"alg": "HS256", "kid": "1"}), &good), "RSA or ECDSA"),
        (key.sign_with(json!({"alg": "RS256", "kid": "1"}), &good), "signature is wrong"),
        (SigningKey::new("1").sign(&good), "signature is wrong"),
        (stranger.sign_with(supplied, &good), "key is unknown"),
        (with("exp", json!(now - 1)), "expired"),
        (with("exp", Value::Null), "`exp`"),
        (with("nbf", json!(now + 200)), "not valid yet"),
        (with("aud", json!("other")), "`aud`"),
        (with("aud", Value::Null), "`aud`"),
        (with("iss", json!(elsewhere.url)), "issuer is unknown"),
        (with("repository_id", json!("812345670")), "`repository_id`"),
        (with("repository_id", Value::Null), "`repository_id`"),
        (with("ref", json!("refs/pull/7/merge")), "`ref`"),
    ];
    for (token, cause) in bad {
        answered(async || ask(&server, &token).await).await.is("unauthenticated").says(cause);
    }
    let api = server.with_key(&with("aud", json!(["other", "leasehold"])));
    assert_eq!(
        (api.status("deploy:web").await["holding"].take(), elsewhere.messages().len()),
        (json!(0), 0)
    );
    api.take("deploy:web", json!({})).await;
    assert_eq!(api.status("deploy:web").await["holders"][0]["key"], "deploy");
    assert!(server.log().contains("subject=\"repo:shop/web\""));
    api.acquire("billing:x", json!({})).await.is("forbidden");
    api.acquire("deploy:x", long()).await.is("invalid_request").says("max_ttl");

    let brief = server.with_key(&key.sign(&issuer.claims(4)));
    brief.status("deploy:web").await;
    eventually("it expires", async || brief.get("/v1/key").await.status == 401).await;
}

#[tokio::test]
async fn keys_follow_a_rotation_outlast_an_outage_and_a_flood_stops_here() {
    let (old, new) = (SigningKey::new("old"), SigningKey::new("new"));
    let issuer = Issuer::start(&old).await;
    issuer.site.set(|site| site.status = Some(500));
    let (server, _file) = server_with(&issuer.identity("deploy:")).await;
    let (before, after) = (old.sign(&issuer.claims(300)), new.sign(&issuer.claims(300)));
    ask(&server, &before).await.is("unavailable").says("500");
    issuer.site.set(|site| site.status = None);
    answered(async || ask(&server, &before).await).await.ok();

    issuer.publish(&new);
    eventually("the new key is known", async || ask(&server, &after).await.status == 200).await;
    ask(&server, &before).await.is("unauthenticated");

    issuer.site.set(|site| site.status = Some(0));
    let (asked, began) = (issuer.site.messages().len(), std::time::Instant::now());
    let flood = async || {
        let unknown =
            async |_| ask(&server, &SigningKey::new(&token()).sign(&issuer.claims(300))).await;
        join_all((0..20).map(unknown))
            .await
            .iter()
            .for_each(|reply| assert!([401, 503].contains(&reply.status), "{}", reply.text));
        ask(&server, &new.sign(&issuer.claims(300))).await.ok();
        server.get("/readyz").await.text.contains("cannot get the signing keys")
    };
    eventually("the outage is noticed", flood).await;
    assert!((issuer.site.messages().len() - asked) as u64 <= 1 + began.elapsed().as_secs() / 5);
}

#[tokio::test]
async fn the_command_line_refreshes_its_tokens_though_github_and_the_issuer_are_slow_and_ahead() {
    let key = SigningKey::new("1");
    let (issuer, github) = (Issuer::start(&key).await, Receiver::start().await);
    [&issuer.site, &github].iter().for_each(|site| site.set(|site| site.delay_ms = 2_500));
    let (server, _file) = server_with(&issuer.identity("deploy:")).await;
    let mut run = server.cli("run --identity github --wait 1m --ttl 4s deploy:web -- sleep 14");
    Process::run(server.cli("status --identity github deploy:web"))
        .await
        .complains(77, "id-token: write");
    run.env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/token?api-version=2.0", github.url));
    run.env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner");
    let issue = async {
        loop {
            let mut claims = issuer.claims(12);
            claims["nbf"] = json!(number(&claims["nbf"]) + 30);
            github.reply("/token", json!({"value": key.sign(&claims)}));
            pause(200).await;
        }
    };
    tokio::select! { biased; () = issue => {}, ended = Process::run(run) => assert_eq!(ended.with(0), "") }
    let asked = github.message(1).await;
    assert_eq!(asked.uri.query(), Some("api-version=2.0&audience=leasehold"));
    assert_eq!(asked.headers["authorization"], "Bearer runner");
}

#[tokio::test]
async fn an_issuer_with_a_path_works_as_on_eks() {
    let (key, site) = (SigningKey::new("1"), Receiver::start().await);
    let issuer = format!("{}/id/0123ABCD", site.url);
    let discovery = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")});
    site.reply("/id/0123ABCD/.well-known/openid-configuration", discovery);
    site.reply("/id/0123ABCD/keys", json!({"keys": [key.public()]}));
    let (server, _file) = server_with(&format!(
        "[[identity]]\nname = 'pod'\nissuer = '{issuer}'\naudience = 'leasehold'\nrole = 'lock'\n\
         claims = {{ 'kubernetes.io' = {{ namespace = 'shop' }} }}\nprefixes = ['deploy:']"
    ))
    .await;
    let expires = jiff::Timestamp::now().as_second() + 300;
    let claims = json!({"iss": issuer, "aud": ["leasehold"], "exp": expires, "kubernetes.io": {"namespace": "shop"}});
    answered(async || ask(&server, &key.sign(&claims)).await).await.ok();
}

#[tokio::test]
async fn an_identity_that_would_let_strangers_in_is_refused() {
    let entry = Issuer::start(&SigningKey::new("1")).await.identity("deploy:");
    let claims = "repository_id = 81234567, ref = 'refs/heads/*'";
    let mistakes = [
        (entry.replace(claims, ""), "whose tokens"),
        (entry.replace(claims, "sub = '*'"), "whose tokens"),
        (entry.replace("heads/*", "*/main"), "only at its end"),
        (entry.replace("audience = 'leasehold'", ""), "`audience`"),
        (entry.replace("127.0.0.1", "issuer.invalid"), "https://"),
        (entry + "jwks_file = 'missing.json'", "missing.json"),
    ];
    for (text, cause) in mistakes {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        Process::run(leasehold(&format!("serve --keys-file {}", file.path().display())))
            .await
            .complains(2, cause);
    }
}

#[tokio::test]
async fn a_key_expires_and_is_warned_of_a_week_before() {
    let (soon, later) = (keygen("--name soon --expires 6d").await, keygen("--expires 90d").await);
    let gone = keygen("--name gone").await;
    let (server, _file) =
        server_with(&format!("{}{}{}expires_at = 2020-01-01", soon.1, later.1, gone.1)).await;
    for (secret, _) in [soon, later] {
        ask(&server, &secret).await.ok();
    }
    let refused = Process::run(server.cli(&format!("status --api-key {} x", gone.0))).await;
    refused.complains(77, "`gone` expired at 2020-01-01T00:00:00Z");
    assert!(Process::run(server.cli("health")).await.with(0).contains("the key `soon` expires at"));
    assert_eq!(server.metric("leasehold_expiring_keys").await, 1.0);
}
