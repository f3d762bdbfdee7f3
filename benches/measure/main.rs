//! The benchmark. `scripts/bench` runs it, and `docs/performance.md` gives the method.

mod chart;
mod clients;
mod compare;
mod etcd;
mod flood;
mod floor;
mod gates;
mod growth;
mod hosts;
mod http;
mod keeping;
mod load;
mod memory;
mod peers;
mod pool;
mod program;
mod recovery;
mod releases;
mod replicated;
mod scale;
mod stack;
mod stress;
#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod zookeeper;

const PARTS: [&str; 21] = [
    "peers",
    "compare",
    "floor",
    "cluster",
    "gates",
    "pool",
    "cron",
    "busy",
    "libraries",
    "replicated",
    "recovery",
    "long",
    "marks",
    "idle",
    "flood",
    "scale",
    "jobs",
    "stress",
    "abandoned",
    "growth",
    "memory",
];

/// One thread makes the load, so that it takes no more of the machine than it must.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let asked: Vec<_> = asked.iter().map(String::as_str).collect();
    let parts = match asked[..] {
        ["answer", address] => return clients::answer_for_ever(address).await,
        ["flood", address, kind] if address.contains(':') => {
            return flood::for_ever(address, kind).await;
        }
        ["wait", address, share] => {
            return stress::wait_for_ever(address, share.parse().unwrap()).await;
        }
        ["load", address, clients] => {
            return load::against(address, clients.parse().unwrap()).await;
        }
        ["floor", address, url] if address.contains(':') => {
            return floor::serve_for_ever(address, url).await;
        }
        [] => &PARTS,
        _ => &asked[..],
    };
    for part in parts {
        match *part {
            "peers" => peers::run().await,
            "java" => drop(peers::java_cycles().await),
            "go" => drop(peers::go_cycles().await),
            "hand-offs" => drop(peers::java_hand_offs().await),
            "pool" => pool::run().await,
            "compare" => compare::run().await,
            "floor" => releases::on_one_redis().await,
            "cluster" => releases::on_a_cluster().await,
            "gates" => gates::run().await,
            "cron" => hosts::cron().await,
            "busy" => hosts::busy().await,
            "libraries" => hosts::libraries().await,
            "replicated" => replicated::run().await,
            "recovery" => recovery::run().await,
            "long" => keeping::long_leases().await,
            "marks" => keeping::marks().await,
            "idle" => keeping::idle().await,
            "flood" => flood::run().await,
            "scale" => scale::run().await,
            "jobs" => scale::jobs().await,
            "stress" => stress::run().await,
            "abandoned" => memory::abandoned().await,
            "growth" => growth::run().await,
            "memory" => memory::run().await,
            _ => panic!("the parts are {PARTS:?}"),
        }
    }
}
