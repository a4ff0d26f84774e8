//! `kubeveil doctor` finds each fault, and its advice mends it.

use std::{
    io,
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
};

use kubeveil_tests::{Gateway, Host, Value, eventually, json, run, wait_until};

use crate::{
    cli::as_client,
    support::{each, text},
};

/// A load balancer that passes TLS through, on a loopback address that no certificate covers by
/// itself.
fn load_balancer(gateway: &Gateway) -> String {
    let target: SocketAddr = gateway
        .url()
        .trim_start_matches("https://")
        .parse()
        .unwrap();
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(target) else {
                continue;
            };
            for (mut from, mut to) in [
                (client.try_clone().unwrap(), server.try_clone().unwrap()),
                (server, client),
            ] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

/// The one check that is not ok, or null.
#[track_caller]
fn complaint(host: &Host, flags: &str) -> Value {
    let output = run(&as_client(&host.admin, &format!("doctor -o json {flags}")));
    let report: Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let complaints: Vec<_> = each(&report["findings"])
        .filter(|finding| finding["status"] != "ok")
        .collect();
    assert!(complaints.len() <= 1, "{report:#}");
    let found = complaints.first().copied().cloned().unwrap_or_default();
    assert_eq!(
        output.code,
        Some((found["status"] == "failed").into()),
        "{output:?}"
    );
    found
}

#[track_caller]
fn assert_advice(finding: &Value, check: &str, status: &str, remedy: &str) {
    assert!(
        finding["check"] == check && finding["status"] == status,
        "{finding}"
    );
    assert!(text(&finding["remedy"]).contains(remedy), "{finding}");
}

/// The tests' file shares resources that this host does not serve.
fn share_nothing(gateway: &Gateway) {
    gateway.replace_config("apiVersion: kubeveil.dev/v1alpha1\n");
    // The first run may have checked the policies before the file was read, and the configuration
    // after.
    wait_until("the new file", || {
        (0..2).all(|_| complaint(gateway.host(), "").is_null())
    });
}

/// One story, because each new host is costly.
#[test]
fn each_fault_is_found_and_mended() {
    let host = Host::start();
    assert_advice(
        &complaint(&host, ""),
        "installation",
        "failed",
        "kubeveil init",
    );
    let gateway = Gateway::builder(&host).init().start();
    assert_advice(&complaint(&host, ""), "configuration", "warning", "plural");
    share_nothing(&gateway);
    let table = gateway.kubeveil("doctor").ok();
    assert!(
        table.starts_with("CHECK ") && table.contains(&gateway.url()),
        "{table}"
    );

    let account = "--service-account kubeveil-system/gateway";
    let finding = complaint(&host, account);
    assert_advice(
        &finding,
        "rights",
        "failed",
        "kubectl create clusterrolebinding",
    );
    host.admin
        .bash(text(&finding["remedy"]).split('`').nth(1).unwrap())
        .ok();
    eventually("the binding", || {
        Some(complaint(&host, account))
            .filter(|found| !found.is_null())
            .map_or(Ok(()), Err)
    });

    let through = |url: &str| complaint(&host, &format!("--server {url}"));
    assert_advice(
        &through(&load_balancer(&gateway)),
        "endpoint",
        "failed",
        "--tls-san 127.0.0.2",
    );
    assert_advice(
        &through(host.admin.server()),
        "endpoint",
        "failed",
        "pass TLS through",
    );
    gateway.kill();
    assert_advice(
        &complaint(&host, ""),
        "endpoint",
        "failed",
        "start `kubeveil serve`",
    );

    let gateway = Gateway::builder(&host).arg("--tls-san=127.0.0.2").start();
    share_nothing(&gateway);
    assert_eq!(through(&load_balancer(&gateway)), Value::Null);
    gateway.kubeveil("certs rotate-ca start").ok();
    assert_advice(&complaint(&host, ""), "ca", "warning", "rotate-ca finish");
    assert_eq!(
        gateway.kubeveil("certs status -o json").json()["rotating"],
        true
    );

    gateway.kill();
    host.admin
        .kubectl("delete validatingadmissionpolicybinding kubeveil-pods")
        .ok();
    let record = "/api/v1/namespaces/kubeveil-system/configmaps/kubeveil-gateway";
    let mut endpoint: Value =
        serde_json::from_str(text(&host.admin.get(record).ok()["data"]["endpoint"])).unwrap();
    endpoint["expires"] = "2020-01-01T00:00:00Z".into();
    host.admin
        .patch(record, &json!({"data": {"endpoint": endpoint.to_string()}}))
        .ok();
    let output = gateway.kubeveil("doctor");
    for expected in [
        "ValidatingAdmissionPolicyBinding kubeveil-pods",
        "serving certificate expired",
        "To mend: ",
    ] {
        assert!(output.stdout.contains(expected), "{output:?}");
    }
    output.fails("3 of 9 checks failed");

    host.control_plane().stop_api_server();
    assert_advice(&complaint(&host, ""), "host", "failed", "kubeconfig");
}
