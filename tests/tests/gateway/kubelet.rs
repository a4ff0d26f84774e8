//! Streams to real containers, on the lab's emulated worker. The first run needs root on Debian.

use std::{fs, process::Command, time::Duration};

use kubeveil_control_plane::Port;
use kubeveil_tests::{Client, Gateway, Host, Process, Tenant, folder, json, source};

use crate::parity::assert_parity;

/// Starts the lab, which ends with the returned process.
fn lab() -> (Process, Host) {
    let (data, port) = (folder("lab"), five_free_ports());
    let script = r#""$0/cluster" up "$1" "$2" && "$0/node" up "$1" && echo started && exec sleep infinity"#;
    let mut command = Command::new("bash");
    let mut process = Process::spawn(
        command.args(["-c", script]).args([source("lab"), data.clone()]).arg(port.to_string()),
    );
    let started = std::time::Instant::now();
    while !process.stdout().contains("started") {
        let is_alive = process.status().is_none() && started.elapsed() < Duration::from_secs(20 * 60);
        assert!(is_alive, "the lab did not start:\n{}", process.stderr());
        std::thread::sleep(Duration::from_millis(500));
    }
    let admin = Client::from_kubeconfig(&fs::read_to_string(data.join("admin.kubeconfig")).unwrap());
    (process, Host::running(admin))
}

fn five_free_ports() -> u16 {
    let is_free = |port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut candidates = std::iter::repeat_with(|| Port::reserve().unwrap().number());
    candidates.find(|&first| (first..first + 5).all(is_free)).unwrap()
}

#[test]
#[ignore = "needs the kubelet guest"]
fn streams_work_as_on_a_plain_cluster() {
    let (_lab, host) = lab();
    let gateway = Gateway::builder(&host).init().start();
    assert_parity(&Tenant::on(&gateway, json!({})), "streams");
}
