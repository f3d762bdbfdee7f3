//! Hosts in network namespaces on one bridge, and firewall rules between them.

use std::{
    process::Command,
    sync::atomic::{AtomicU8, Ordering::SeqCst},
};

use crate::support::Host;

fn run(mut command: Command, args: &str) {
    let output = command.args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn ip(args: &str) {
    run(Command::new("ip"), args);
}

/// Everything goes with the namespace that `scripts/faults` made for the run.
pub struct Network {
    number: u8,
    hosts: u8,
}

impl Network {
    pub fn create() -> Self {
        static MADE: AtomicU8 = AtomicU8::new(0);
        assert!(std::env::var("FAULT_NAMESPACES").is_ok(), "run this through scripts/faults");
        let number = MADE.fetch_add(1, SeqCst);
        ip(&format!("link add bridge{number} up type bridge"));
        ip(&format!("address add 10.74.{number}.254/24 dev bridge{number}"));
        Self { number, hosts: 0 }
    }

    pub fn add_host(&mut self) -> Host {
        self.hosts += 1;
        let (net, host) = (self.number, self.hosts);
        let (name, address) = (format!("host{net}-{host}"), format!("10.74.{net}.{host}"));
        ip(&format!("netns add {name}"));
        ip(&format!("link add {name} up master bridge{net} type veth peer name eth0 netns {name}"));
        ip(&format!("-n {name} address add {address}/24 dev eth0"));
        ip(&format!("-n {name} link set eth0 up"));
        ip(&format!("-n {name} link set lo up"));
        let host = Host { ip: address, namespace: Some(name) };
        run(
            host.command("nft"),
            "add table ip faults ; add chain ip faults in { type filter hook input priority 0 ; }",
        );
        host
    }
}

/// Drops every packet between the two sides, silently. Clients still reach both.
pub fn cut(side: &[Host], other: &[Host]) {
    for (hosts, strangers) in [(side, other), (other, side)] {
        let addresses: Vec<_> = strangers.iter().map(|host| host.ip.as_str()).collect();
        for host in hosts {
            run(
                host.command("nft"),
                &format!("add rule ip faults in ip saddr {{ {} }} drop", addresses.join(",")),
            );
        }
    }
}

pub fn mend(hosts: &[Host]) {
    hosts.iter().for_each(|host| run(host.command("nft"), "flush chain ip faults in"));
}
