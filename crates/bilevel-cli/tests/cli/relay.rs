//! Sites that accept no connection, each in a network namespace with a link to the relay's alone.

use std::process::Command;

use crate::sites::NAMES;
use crate::support::{Process, Sandbox, wait_until};

const HOSTS: [&str; 6] = ["relay", "ash", "birch", "cedar", "elm", "stranger"];

struct Namespaces;

impl Namespaces {
    fn name(host: &str) -> String {
        format!("bilevel-{}-{host}", std::process::id())
    }

    fn ip(line: &str) -> String {
        let output = Command::new("ip").args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "ip {line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn new() -> Self {
        let (made, hub) = (Self, Self::name("relay"));
        HOSTS.iter().for_each(|host| drop(Self::ip(&format!("netns add {}", Self::name(host)))));
        for (number, host) in HOSTS.map(Self::name).iter().enumerate().skip(1) {
            Self::ip(&format!(
                "-n {hub} link add name to{number} type veth peer name out netns {host}"
            ));
            Self::ip(&format!(
                "-n {hub} address add 10.99.0.1 peer 10.99.1.{number} dev to{number}"
            ));
            Self::ip(&format!("-n {host} address add 10.99.1.{number} peer 10.99.0.1 dev out"));
            Self::ip(&format!("-n {hub} link set to{number} up"));
            Self::ip(&format!("-n {host} link set out up"));
        }
        made
    }

    fn start(&self, sandbox: &Sandbox, host: &str, line: &str) -> Process {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &Self::name(host)]).arg(Sandbox::program());
        command.args(line.split(' ')).current_dir(sandbox.path(""));
        sandbox.spawn(command)
    }

    fn listens(&self, host: &str) -> bool {
        !Self::ip(&format!("netns exec {} ss -Hltun", Self::name(host))).is_empty()
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        for host in HOSTS {
            drop(Command::new("ip").args(["netns", "delete", &Self::name(host)]).output());
        }
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn in_namespaces_four_sites_finish_through_a_relay_that_is_restarted() {
    let (sandbox, hosts) = (Sandbox::new(), Namespaces::new());
    let mut text = "format_version = 2\n[settings]\nsolver = 'adasdbo'\nrounds = 2500\n".to_owned();
    text += "[relay]\naddress = '10.99.0.1:7100'\ncertificate = 'relay.crt'\n";
    sandbox.succeeds("node keygen relay");
    for name in &NAMES[..4] {
        sandbox.succeeds(&format!("node keygen {name}"));
        text += &format!("[[site]]\nname = '{name}'\ncertificate = '{name}.crt'\n");
    }
    sandbox.succeeds("node keygen ash --out forged");
    sandbox
        .write("federation.toml", &text)
        .write("forged.toml", text.replace("ash.crt", "forged/ash.crt"));

    let start_relay = || hosts.start(&sandbox, "relay", "node relay --federation federation.toml");
    let mut relay = start_relay();
    let _stranger = hosts.start(
        &sandbox,
        "stranger",
        "node --federation forged.toml --name ash --key forged/ash.key --out stranger",
    );
    wait_until("a refusal", || relay.log().contains("its certificate is not in the federation"));
    let start = |name: &str| {
        hosts.start(
            &sandbox,
            name,
            &format!("node --federation federation.toml --name {name} --out {name} --threads 1"),
        )
    };
    let sites = Vec::from_iter(NAMES[..4].iter().copied().map(start));
    sandbox.reaches("elm", 200);
    assert!(hosts.listens("relay") && !NAMES[..4].iter().any(|name| hosts.listens(name)));
    drop(relay);
    wait_until("a lost link", || sites[0].log().contains("lost the link"));
    relay = start_relay();

    for log in sites.into_iter().map(|process| process.exits(0)) {
        assert!(log.contains("lost the link") && !log.contains("going back"), "{log}");
    }
    let alone = sandbox.model_of("run --agents 4 --solver adasdbo --rounds 2500 --secure-sums");
    assert!(NAMES[..4].iter().all(|name| sandbox.model_in(name) == alone));
    assert!(!sandbox.path("stranger/model.safetensors").exists());
    relay.signal("TERM");
    assert!(relay.exits(0).contains("joined ash and birch"));
}
