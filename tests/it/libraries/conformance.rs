//! One suite for every library. An adapter takes `ACTION NAMES TTL_MS WAIT_MS GO_FILE`, holds until
//! that file exists or the lease is lost, prints what happens, and ends with `clean` if nothing of
//! the library is left running.

use std::{fs, time::Duration};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{JAVA, PYTHON, in_project};
use crate::support::{tls::Certificates, *};

struct Suite {
    project: &'static str,
    adapter: String,
    redis: Redis,
    server: Server,
}

struct Adapter {
    process: Process,
    folder: TempDir,
}

impl Adapter {
    async fn holding(self) -> Self {
        self.process.says("holding").await;
        self
    }

    fn go(self) -> Self {
        fs::write(self.folder.path().join("go"), "").unwrap();
        self
    }

    /// Checks its lines, without the fence.
    async fn ends_with(mut self, lines: &str) {
        let ended = self.process.ended().await;
        let said = ended
            .with(0)
            .lines()
            .map(|line| if line.starts_with("holding") { "holding" } else { line });
        assert_eq!(
            (said.collect::<Vec<_>>().join(", "), &*ended.stderr),
            (format!("{lines}, clean"), "")
        );
    }
}

impl Suite {
    fn start_with(&self, url: &str, args: &str, variables: &[(&str, &str)]) -> Adapter {
        let (folder, mut command) = (
            TempDir::new().unwrap(),
            in_project(self.project, &format!("{} {args}", self.adapter)),
        );
        command
            .arg(folder.path().join("go"))
            .env("LEASEHOLD_URL", url)
            .envs(variables.iter().copied());
        Adapter { process: Process::start(command), folder }
    }

    fn start(&self, url: &str, args: &str) -> Adapter {
        self.start_with(url, args, &[])
    }

    async fn proxy(&self) -> Proxy {
        Proxy::to(&self.server.address).await
    }

    async fn is_free(&self, name: &str) {
        let status = self.server.status(name).await;
        assert_eq!((&status["holding"], &status["waiting"]), (&json!(0), &json!(0)), "{name}");
    }

    async fn is_renewed(&self, name: &str) {
        let ends = async || {
            self.server.get(&api::lock_path(name)).await.json["holders"][0]["expires_at"].clone()
        };
        let before = ends().await;
        eventually("it is renewed", async || ends().await.as_str() > before.as_str()).await;
    }

    async fn has_learned_before_the_next_grant(&self, holder: Adapter, name: &str) {
        self.server.take(name, json!({"wait_ms": 30_000})).await;
        assert!(holder.process.stdout().contains("lost"), "{name}");
        holder.ends_with("holding, lost, error Lost").await;
    }

    async fn a_lost_reply_to_acquire(&self) {
        let (proxy, name) = (self.proxy().await, "a/b?c+订单");
        proxy.set(|rules| rules.cut_reply_to = Some("/acquire"));
        self.start(&proxy.url(), &format!("hold {name} 600000 0"))
            .go()
            .ends_with("holding, ok")
            .await;
        self.is_free(name).await;
    }

    async fn a_server_that_hangs(&self) {
        let proxy = self.proxy().await;
        let holder = self.start(&proxy.url(), "hold hangs 6000 0").holding().await;
        proxy.silence();
        self.has_learned_before_the_next_grant(holder, "hangs").await;
    }

    async fn a_failover_to_the_second_url(&self) {
        let proxy = self.proxy().await;
        let holder = self
            .start(&format!("{}, {}/", proxy.url(), self.server.url), "hold first,second 6000 0")
            .holding()
            .await;
        proxy.silence();
        for name in ["first", "second"] {
            self.is_renewed(name).await;
        }
        holder.go().ends_with("holding, ok").await;
        self.is_free("second").await;
    }

    async fn a_revoke(&self) {
        let holder = self.start(&self.server.url, "hold revoked 6000 0").holding().await;
        self.server.post("revoked", "revoke", json!({})).await.ok();
        self.has_learned_before_the_next_grant(holder, "revoked").await;
    }

    async fn a_process_paused_past_its_lease(&self) {
        let holder = self.start(&self.server.url, "hold paused 4000 0").holding().await;
        holder.process.signal(Signal::SIGSTOP);
        let next = self.server.take("paused", json!({"wait_ms": 30_000})).await;
        holder.process.signal(Signal::SIGCONT);
        holder.ends_with("holding, lost, error Lost").await;
        self.server.release(&next).await.ok();
    }

    async fn cancellation_while_waiting(&self) {
        let other = self.server.take("wanted", json!({"ttl_ms": 600_000})).await;
        self.start(&self.server.url, "hold wanted 6000 100").ends_with("error Held").await;
        let waiter = self.start(&self.server.url, "cancel wanted 6000 600000");
        self.server.until("wanted", "waiting", 1).await;
        waiter.go().ends_with("cancelled").await;
        self.server.release(&other).await.ok();
        self.is_free("wanted").await;
    }

    async fn a_renewal_in_flight_at_release(&self) {
        let proxy = self.proxy().await;
        proxy.set(|rules| rules.delay = Some(("/renew", Duration::from_secs(1))));
        let holder = self.start(&proxy.url(), "hold in-flight 10000 0");
        eventually("it renews", async || proxy.rules.lock().unwrap().delay.is_none()).await;
        holder.go().ends_with("holding, ok").await;
        eventually("the renewal arrives", async || proxy.rules.lock().unwrap().delayed_sent).await;
        self.is_free("in-flight").await;
    }

    async fn nesting_but_no_sharing_between_threads(&self) {
        self.start(&self.server.url, "nest nested 6000 0")
            .go()
            .ends_with("same, stranger Held, holding, ok")
            .await;
        self.is_free("nested").await;
        self.server.take("pool", json!({"mode": "shared"})).await;
        self.start(&self.server.url, "limit pool 6000 0").go().ends_with("holding, ok").await;
    }

    async fn a_run_fails_on_an_exception_and_is_done_once(&self) {
        for (action, lines) in
            [("fail", "attempt 1, error own"), ("once", "attempt 2, ok"), ("once", "skipped, ok")]
        {
            self.start(&self.server.url, &format!("{action} job 6000 0")).ends_with(lines).await;
        }
        assert!(self.server.runs("job", "note").await[1].as_str().unwrap().contains("disk full"));
    }

    async fn a_key_a_ca_and_an_outage(&self) {
        let Certificates { ca, cert, key, .. } = &Certificates::make();
        let mut server =
            Server::start(&format!("--admin-key sesame --tls-cert {cert} --tls-key {key}")).await;
        let url = format!("https://{}", server.address);
        let with = |key| {
            self.start_with(
                &url,
                "hold job 6000 0",
                &[("LEASEHOLD_CA", ca), ("LEASEHOLD_API_KEY", key)],
            )
            .go()
        };
        with("sesame").ends_with("holding, ok").await;
        with("wrong").ends_with("error NotAllowed").await;
        server.process.kill();
        with("sesame").ends_with("error Unavailable").await;
    }

    async fn a_redis_restart(&mut self) {
        let holder = self.start(&self.server.url, "hold restarted 12000 0").holding().await;
        self.redis.restart().await;
        self.server.until("restarted", "holding", 1).await;
        self.is_renewed("restarted").await;
        holder.go().ends_with("holding, ok").await;
    }
}

async fn conforms(project: &'static str, adapter: String) {
    let redis = Redis::start("").await;
    let mut suite =
        Suite { project, adapter, server: Server::on_redis(&redis.url(), "").await, redis };
    tokio::join!(
        async {
            suite.a_lost_reply_to_acquire().await;
            suite.a_server_that_hangs().await;
            suite.a_revoke().await;
            suite.cancellation_while_waiting().await;
        },
        async {
            suite.a_failover_to_the_second_url().await;
            suite.a_process_paused_past_its_lease().await;
            suite.a_run_fails_on_an_exception_and_is_done_once().await;
        },
        async {
            suite.a_renewal_in_flight_at_release().await;
            suite.nesting_but_no_sharing_between_threads().await;
            suite.a_key_a_ca_and_an_outage().await;
        },
    );
    suite.a_redis_restart().await;
}

macro_rules! adapters {
    ($($test:ident in $project:literal: $adapter:expr;)*) => {$(
        #[tokio::test]
        #[ignore = "run by scripts/test-clients"]
        async fn $test() {
            conforms($project, $adapter.into()).await;
        }
    )*};
}

adapters! {
    python in "python": PYTHON.to_owned() + " {tests}/adapter.py";
    asyncio in "python": PYTHON.to_owned() + " {tests}/adapter_aio.py";
    typescript in "typescript": "node adapter.mjs";
    go in "go": "{target}/clients/go/adapter";
    java in "java": JAVA.to_owned() + " -cp .:lib/* Adapter";
}
