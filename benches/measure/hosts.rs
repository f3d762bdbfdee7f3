//! What clients cost on their own hosts: a long crontab, and a program with many leases.

use std::fs;

use futures_util::future::join_all;
use nix::unistd::Pid;

use crate::{
    stack::{Stack, cpu_micros, cpu_micros_of, resident_bytes, resident_bytes_of},
    support::*,
};

async fn percent_of_a_core(process: &Process, seconds: u64) -> f64 {
    let before = cpu_micros(process);
    pause(1_000 * seconds).await;
    (cpu_micros(process) - before) / (10_000 * seconds) as f64
}

pub async fn cron() {
    let (Stack { server, .. }, folder) = (&Stack::start("").await, tempfile::tempdir().unwrap());
    let (file, started) = (folder.path().join("crontab"), folder.path().join("started"));
    let start = || Process::start(server.cli(&format!("cron --tz UTC {}", file.display())));
    let mut text: String = (0..900).map(|n| format!("{} 3 29 2 * echo {n}\n", n % 60)).collect();
    fs::write(&file, text.clone() + &"0 4 29 2 * true\n".repeat(100)).unwrap();
    let host = start();
    pause(5_000).await;
    let (share, megabytes) = (percent_of_a_core(&host, 20).await, resident_bytes(&host) / 1e6);
    println!("A crontab of 1,000 lines idles in {megabytes:.0} MB and {share:.2}% of a core");
    drop(host);

    let due = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 10).unwrap();
    let schedule = due.strftime("%S %M %H * * *");
    for n in 0..100 {
        let command = format!("exec date '+{n} \\%s.\\%N' >> {}", started.display());
        text += &format!("# leasehold: schedule='{schedule}'\n@daily {command}\n");
    }
    fs::write(&file, text).unwrap();
    let _hosts = [(); 3].map(|()| start());
    pause(20_000).await;
    let lines = fs::read_to_string(started).unwrap();
    let (mut jobs, mut delays): (Vec<_>, Vec<_>) =
        (lines.lines().map(|line| line.split_once(' ').unwrap()))
            .map(|(job, at)| {
                (job.parse::<u32>().unwrap(), at.parse::<f64>().unwrap() - due.as_second() as f64)
            })
            .unzip();
    jobs.sort_unstable();
    assert!(jobs.into_iter().eq(0..100), "each starts exactly once");
    delays.sort_by(f64::total_cmp);
    let (median, p99) = (delays[49], delays[98]);
    println!("Of 100 jobs on three hosts, half start in {median:.2} s, and 99 in {p99:.2} s");
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// 1,000 commands that sleep and ignore TERM, on one host that is then cut off.
pub async fn busy() {
    const JOBS: usize = 1_000;
    let (Stack { server, .. }, folder) = (&Stack::start("").await, tempfile::tempdir().unwrap());
    let (file, started) = (folder.path().join("crontab"), folder.path().join("started"));
    let command =
        format!("trap '' TERM; echo $LEASEHOLD_NAME $$ >> {}; exec sleep 600", started.display());
    let line = |n| format!("# leasehold: name=job-{n} catch-up=400d\n@yearly {command}\n");
    fs::write(&file, (0..JOBS).map(line).collect::<String>()).unwrap();
    let proxy = Proxy::to(&server.address).await;
    let host = Process::start(leasehold(&format!(
        "cron --tz UTC --url {} {}",
        proxy.url(),
        file.display()
    )));
    let lines = || fs::read_to_string(&started).unwrap_or_default();
    eventually("all have started", async || lines().lines().count() == JOBS).await;

    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", host.id())).unwrap();
    let is_watchdog =
        |id: &&str| fs::read_to_string(format!("/proc/{id}/comm")).unwrap() == "lease-watchdog\n";
    let watchdog = children.split_whitespace().find(is_watchdog).unwrap();
    let own = [host.id(), Pid::from_raw(watchdog.parse().unwrap())];
    let before: f64 = own.map(cpu_micros_of).iter().sum();
    pause(15_000).await;
    let share = (own.map(cpu_micros_of).iter().sum::<f64>() - before) / 150_000.0;
    let megabytes = own.map(resident_bytes_of).iter().sum::<f64>() / 1e6;
    println!(
        "With 1,000 sleeping jobs, cron and its watchdog use {share:.1}% of a core and {megabytes:.0} MB"
    );

    proxy.silence();
    let outlives = async |line: &str| {
        let (name, id) = line.split_once(' ').unwrap();
        server.take(name, json!({"wait_ms": 50_000})).await;
        is_running(id)
    };
    let late = join_all(lines().lines().map(outlives)).await.into_iter().filter(|late| *late);
    println!("When it is cut off, {} still run as a rival gets their lock", late.count());
}

pub async fn libraries() {
    let stack = Stack::start("").await;
    for client in ["blocking", "asyncio"] {
        let mut python = Host::local().command(project_file("target/tools/bin/python"));
        python.args(["-u", &project_file("benches/leases.py"), client]);
        python.envs([
            ("PYTHONPATH", &project_file("clients/python")),
            ("LEASEHOLD_URL", &stack.server.url),
        ]);
        let mut python = Process::start(python);
        python.says("holding").await;
        let (share, (threads, sockets)) =
            (percent_of_a_core(&python, 35).await, python.threads_and_sockets());
        python.ended().await.with(0);
        println!(
            "Python, {client}: 10,000 leases take {threads} threads, {sockets} sockets and {share:.1}% of a core"
        );
    }
}
