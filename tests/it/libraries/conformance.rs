//! One suite for every library. An adapter takes `ACTION NAMES TTL_MS WAIT_MS GO_FILE`, holds until
//! that file exists or the lease is lost, prints what happens, and exits by itself.

use std::{fs, time::Duration};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{JAVA, PYTHON, in_project};
use crate::support::{receiver::Receiver, tls::Certificates, *};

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
        assert_eq!((said.collect::<Vec<_>>().join(", "), &*ended.stderr), (lines.into(), ""));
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
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "sesame\r\n").unwrap();
        let filed =
            [("LEASEHOLD_CA", &**ca), ("LEASEHOLD_API_KEY_FILE", file.path().to_str().unwrap())];
        self.start_with(&url, "hold job 6000 0", &filed).go().ends_with("holding, ok").await;
        with("wrong").ends_with("error NotAllowed").await;
        server.process.kill();
        with("sesame").ends_with("error Unavailable").await;
    }

    async fn one_at_a_time_however_work_is_run_side_by_side(&self) {
        self.start(&self.server.url, "parallel counted 600000 30000")
            .ends_with("most 1 ran 8, ok")
            .await;
        self.is_free("counted").await;
    }

    async fn a_lease_lasts_until_the_last_one_leaves(&self) {
        self.start(&self.server.url, "outlast inner 6000 0").ends_with("held true, ok").await;
        self.is_free("inner").await;
    }

    async fn a_cancel_that_overtakes_its_acquire(&self) {
        let proxy = self.proxy().await;
        proxy.set(|rules| rules.delay = Some(("/acquire", Duration::from_millis(500))));
        let adapter = self.start(&proxy.url(), "cancel overtaken 600000 0");
        eventually("it asks", async || proxy.rules.lock().unwrap().delay.is_none()).await;
        let mut adapter = adapter.go();
        adapter.process.ended().await.with(0);
        assert!(proxy.rules.lock().unwrap().delayed_sent);
        self.is_free("overtaken").await;
    }

    async fn several_locks_keep_their_places_between_polls(&self) {
        let other = self.server.take("two", long()).await;
        let both = self.start(&self.server.url, "hold one,two,one 6000 600000");
        self.server.until("two", "waiting", 1).await;
        let singles =
            [self.server.join("one", long()).await, self.server.join("two", long()).await];
        pause(6_000).await;
        self.server.release(&other).await.ok();
        let both = both.holding().await;
        assert!(singles.iter().all(|single| !single.is_finished()));
        both.go().ends_with("holding, ok").await;
    }

    async fn a_pool_a_note_a_status_and_a_pause(&self) {
        self.server.take("env-1", json!({"owner": "web-7", "ttl_ms": 600_000})).await;
        self.start(&self.server.url, "see env-1 6000 0")
            .ends_with("status web-7, env-1 web-7 true, ok")
            .await;
        let holder =
            self.start(&self.server.url, "pool env-1,env-2,env-3 2600000000 0").holding().await;
        let note =
            async || self.server.status("env-2").await["holders"][0]["note"] == "é".repeat(128);
        eventually("the note shows", note).await;
        holder.go().ends_with("took env-2, holding, ok").await;
        self.is_free("env-2").await;
        self.server.steer("env-3", "pause", json!({})).await.ok();
        self.start(&self.server.url, "hold env-3 6000 0").ends_with("error Paused").await;
    }

    async fn sound_transport(&self) {
        let (proxy, elsewhere, redirects) =
            (self.proxy().await, Receiver::start().await, Receiver::start().await);
        let proxies = [("http_proxy", &*elsewhere.url), ("HTTP_PROXY", &elsewhere.url)];
        self.start_with(&proxy.url(), "cycles cycled 6000 0", &proxies).ends_with("ok").await;
        proxy
            .set(|rules| assert!(rules.accepted <= 2 && !rules.saw_old_http, "{}", rules.accepted));

        // Neither a redirect nor what a gateway's body says of itself is believed.
        redirects
            .reply("/v1/locks/moved/acquire", json!({"status": 409, "code": "held", "detail": ""}));
        for status in [307, 502] {
            redirects
                .set(|site| (site.status, site.location) = (Some(status), elsewhere.url.clone()));
            self.start(&format!("{},{}", redirects.url, self.server.url), "hold moved 6000 0")
                .go()
                .ends_with("holding, ok")
                .await;
        }
        assert_eq!(elsewhere.messages().len(), 0);
    }

    async fn connections_that_die_in_silence(&self) {
        let proxy = self.proxy().await;
        let holder = self.start(&proxy.url(), "hold silenced 8000 0").holding().await;
        self.is_renewed("silenced").await;
        proxy.silence_open_connections();
        self.is_renewed("silenced").await;
        self.is_renewed("silenced").await;
        holder.go().ends_with("holding, ok").await;
    }

    async fn an_application_that_fills_its_pools(&self) {
        self.start(&self.server.url.replace("127.0.0.1", "localhost"), "busy busy 6000 0")
            .ends_with("ok")
            .await;
    }

    /// `scripts/bench libraries` holds 10,000.
    async fn many_leases_on_few_threads_and_connections(&self) {
        let holder = self.start(&self.server.url, "many 300 20000 0").holding().await;
        self.is_renewed("many-299").await;
        let (threads, sockets) = holder.process.threads_and_sockets();
        assert!(threads < 40 && sockets < 10, "{threads} threads, {sockets} sockets");
        holder.go().ends_with("holding, ok").await;
    }

    /// 60 callers ask at once. One's lock is held, one's is paused and one's name is wrong. The
    /// first batch loses its reply.
    async fn a_crowd_shares_requests_but_not_fates(&self) {
        let (proxy, batches) =
            (self.proxy().await, r#"leasehold_requests_total{operation="runBatch",outcome="ok"}"#);
        self.server.take("crowd-7", long()).await;
        self.server.steer("crowd-8", "pause", json!({})).await.ok();
        let names: Vec<_> =
            (0..59).map(|n| format!("crowd-{n}")).chain(["x".repeat(300)]).collect();
        let crowd = format!("crowd {} 600000 0", names.join(","));
        for cut in [None, Some("/v1/batch")] {
            proxy.set(|rules| {
                (rules.latency, rules.cut_reply_to) = (Duration::from_millis(100), cut)
            });
            let before = self.server.metric(batches).await;
            self.start(&proxy.url(), &crowd)
                .ends_with("refused 7 Held 8 Paused 59 other, ok")
                .await;
            assert!(self.server.metric(batches).await > before);
            for name in names[..59].iter().filter(|name| *name != "crowd-7") {
                self.is_free(name).await;
            }
        }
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
    let mut suite = Suite {
        project,
        adapter,
        server: Server::on_redis(&redis.url(), "--max-ttl 40d").await,
        redis,
    };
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
        async {
            suite.one_at_a_time_however_work_is_run_side_by_side().await;
            suite.several_locks_keep_their_places_between_polls().await;
            suite.a_lease_lasts_until_the_last_one_leaves().await;
            suite.a_pool_a_note_a_status_and_a_pause().await;
            suite.a_cancel_that_overtakes_its_acquire().await;
        },
        async {
            suite.connections_that_die_in_silence().await;
            suite.an_application_that_fills_its_pools().await;
            suite.sound_transport().await;
        },
    );
    suite.many_leases_on_few_threads_and_connections().await;
    suite.a_crowd_shares_requests_but_not_fates().await;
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
