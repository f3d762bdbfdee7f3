use crate::support::*;

async fn each_reader_has_its_own_token_fence_and_end(a: &Server, b: &Server) {
    let brief = a.take("table", json!({"mode": "Shared", "ttl_ms": 200})).await;
    let long = b.take("table", json!({"mode": "shared"})).await;
    assert!(number(&long["fence"]) > number(&brief["fence"]));
    a.outlast("table", 200).await;
    a.renew(&brief).await.is("lease_lost");
    assert_eq!(
        a.acquire("table", json!({})).await.is("held").json["holders"][0]["fence"],
        long["fence"]
    );
    a.release(&long).await.ok();
    b.take("table", json!({})).await;
    a.acquire("table", json!({"mode": "shared"})).await.is("held");
}

async fn readers_do_not_starve_a_writer(a: &Server, b: &Server) {
    let reader = a.take("table", json!({"mode": "shared"})).await;
    let writer = b.join("table", json!({})).await;
    a.acquire("table", json!({"mode": "shared"})).await.is("held");
    let readers = [
        a.join("table", json!({"mode": "shared"})).await,
        b.join("table", json!({"mode": "shared"})).await,
    ];

    a.release(&reader).await.ok();
    let writer = writer.await.unwrap().ok();
    assert_eq!(a.status("table").await["waiting"], 2);
    b.release(&writer).await.ok();
    for reader in readers {
        reader.await.unwrap().ok();
    }
    assert_eq!(a.status("table").await["holding"], 2);
}

async fn a_limit_governs_its_own_request(a: &Server, b: &Server) {
    let first = a.take("pool", json!({"limit": 2})).await;
    assert_eq!(b.take("pool", json!({"limit": 2})).await["mode"], "shared");
    a.acquire("pool", json!({"limit": 2})).await.is("held");
    let third = a.take("pool", json!({"limit": 3})).await;

    let waiter = b.join("pool", json!({"limit": 2})).await;
    a.release(&first).await.ok();
    assert_eq!(a.status("pool").await["waiting"], 1);
    a.release(&third).await.ok();
    waiter.await.unwrap().ok();
}

async fn status_counts_every_holder_and_shows_a_hundred(a: &Server, b: &Server) {
    let first = a.take("table", json!({"mode": "shared"})).await;
    for _ in 0..104 {
        a.take("table", json!({"mode": "shared"})).await;
    }
    let status = b.status("table").await;
    assert_eq!(
        (&status["holding"], status["holders"].as_array().unwrap().len()),
        (&json!(105), 100)
    );
    assert_eq!(status["holders"][0]["fence"], first["fence"]);
}

on_every_store!(
    each_reader_has_its_own_token_fence_and_end,
    readers_do_not_starve_a_writer,
    a_limit_governs_its_own_request,
    status_counts_every_holder_and_shows_a_hundred,
);
