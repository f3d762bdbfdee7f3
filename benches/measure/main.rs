//! The benchmark. `scripts/bench` runs it, and `docs/performance.md` gives the method.

mod chart;
mod clients;
mod compare;
mod growth;
mod http;
mod load;
mod memory;
mod recovery;
mod stack;
mod stress;
#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

const PARTS: [&str; 5] = ["compare", "growth", "memory", "recovery", "stress"];

/// One thread makes the load, so that it takes no more of the machine than it must.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [word, address, share] = &asked[..]
        && word == "wait"
    {
        return stress::wait_for_ever(address, share.parse().unwrap()).await;
    }
    assert!(asked.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    let wanted = |part: &str| asked.is_empty() || asked.iter().any(|asked| asked == part);
    if wanted("compare") {
        compare::run().await;
    }
    if wanted("growth") {
        growth::run().await;
    }
    if wanted("memory") {
        memory::run().await;
    }
    if wanted("recovery") {
        recovery::run().await;
    }
    if wanted("stress") {
        stress::run().await;
    }
}
