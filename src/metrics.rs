//! What `/metrics` shows. No label holds a lock's name or anything else that a caller chose.

use std::time::Duration;

use prometheus_client::{
    encoding::{EncodeLabelSet, prometheus_text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Answered {
    pub operation: &'static str,
    /// `ok`, or the problem's code.
    pub outcome: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct PutBack {
    /// `lease`, `done_mark` or `ending`.
    pub kind: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct InState {
    pub state: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct OfKey {
    pub key: String,
}

pub struct Metrics {
    registry: Registry,
    pub requests: Family<Answered, Counter>,
    pub key_requests: Family<OfKey, Counter>,
    pub wait_seconds: Histogram,
    pub hold_seconds: Histogram,
    pub waiters: Gauge,
    pub max_waiters: Gauge,
    pub connections: Gauge,
    pub refused_connections: Counter,
    pub failed_reloads: Counter,
    pub failed_notifications: Counter,
    pub expiring_keys: Gauge,
    pub store_up: Gauge,
    pub store_warnings: Gauge,
    pub recovering: Gauge,
    pub jobs: Family<InState, Gauge>,
    pub store: StoreMetrics,
}

#[derive(Clone)]
pub struct StoreMetrics {
    seconds: Histogram,
    errors: Counter,
    pub pauses: Counter,
    pub awaited: Gauge,
    pub needs_operator: Gauge,
    pub in_sync: Gauge,
    pub could_be_in_sync: Gauge,
    pub put_back: Family<PutBack, Counter>,
    pub conflicts: Counter,
    pub remembered: Gauge,
    pub max_remembered: Gauge,
    pub unremembered: Counter,
    pub forgotten_releases: Counter,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("leasehold");
        let r = &mut registry;
        let times = |first, count| Histogram::new(exponential_buckets(first, 4.0, count));
        let gauge = |r: &mut _, name, help| add(r, name, help, Gauge::default());
        let counter = |r: &mut _, name, help| add(r, name, help, Counter::default());
        let put_back = Family::default();
        for kind in ["lease", "done_mark", "ending"] {
            let _ = put_back.get_or_create(&PutBack { kind });
        }
        Self {
            requests: add(r, "requests", "Answers by operation and outcome", Family::default()),
            key_requests: add(
                r,
                "key_requests",
                "Requests by the name of their API key",
                Family::default(),
            ),
            wait_seconds: add(r, "wait_seconds", "Time from request to grant", times(0.001, 12)),
            hold_seconds: add(r, "hold_seconds", "Time from grant to release", times(0.001, 14)),
            waiters: gauge(r, "waiters", "Open requests that wait or watch"),
            max_waiters: gauge(r, "max_waiters", "The value of --max-waiters"),
            connections: gauge(r, "connections", "Open client connections"),
            refused_connections: counter(r, "refused_connections", "Connections past the limit"),
            failed_reloads: counter(
                r,
                "failed_reloads",
                "Bad keys files or certificates that were not taken",
            ),
            failed_notifications: counter(
                r,
                "failed_notifications",
                "Tries at a webhook that failed",
            ),
            expiring_keys: gauge(r, "expiring_keys", "API keys that expire within a week"),
            store_up: gauge(r, "store_up", "1 if the store answers"),
            store_warnings: gauge(
                r,
                "store_warnings",
                "Primaries that are down, full or unfit, and a copy that is full",
            ),
            recovering: gauge(r, "recovering", "1 while new grants wait for a recovery"),
            jobs: add(r, "jobs", "Jobs by state, the same on every server", Family::default()),
            store: StoreMetrics {
                seconds: add(r, "store_call_seconds", "Time of a store call", times(0.000125, 9)),
                errors: counter(r, "store_errors", "Store calls that failed"),
                pauses: counter(
                    r,
                    "recovery_pauses",
                    "Possible losses of data that started a recovery",
                ),
                awaited: gauge(r, "recovery_awaited", "Servers that a recovery waits for"),
                needs_operator: gauge(
                    r,
                    "recovery_needs_operator",
                    "1 while a recovery cannot end by itself",
                ),
                in_sync: gauge(r, "servers_in_sync", "Servers that confirm every lasting change"),
                could_be_in_sync: gauge(
                    r,
                    "servers_could_be_in_sync",
                    "Servers on the store, up to five",
                ),
                put_back: add(r, "put_back", "What this server restored after a loss", put_back),
                conflicts: counter(r, "recovery_conflicts", "Leases found granted again"),
                remembered: gauge(
                    r,
                    "remembered",
                    "Leases, done marks and runs that could be restored",
                ),
                max_remembered: gauge(r, "max_remembered", "The value of --max-remembered"),
                unremembered: counter(r, "unremembered", "Requests refused for lack of room"),
                forgotten_releases: counter(
                    r,
                    "forgotten_releases",
                    "Releases pushed out by later ones",
                ),
            },
            registry,
        }
    }
}

impl Metrics {
    pub fn count(&self, operation: &'static str, outcome: &'static str) {
        self.requests.get_or_create(&Answered { operation, outcome }).inc();
    }

    /// In the Prometheus text format.
    pub fn render(&self) -> String {
        let mut page = String::new();
        prometheus_text::encode(&mut page, &self.registry)
            .expect("writing to a string cannot fail");
        page
    }
}

impl StoreMetrics {
    pub fn record(&self, took: Duration, ok: bool) {
        self.seconds.observe(took.as_secs_f64());
        if !ok {
            self.errors.inc();
        }
    }
}
