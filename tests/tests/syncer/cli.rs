//! The command line, and what stops a start.

use std::{collections::BTreeSet, fs};

use kubeveil_tests::{Client, Output, Process, folder, json, run, source, tools};

use crate::support::{Cluster, Object, host};

fn syncer(arguments: &str) -> Output {
    run(tools::under_test("kubeveil-syncer").args(arguments.split_whitespace()))
}

#[test]
fn host_name_prints_the_hosts_name() {
    assert_eq!(
        syncer("host-name default/nginx --name my-vc").ok(),
        "nginx-x-default-x-my-vc\n"
    );
    assert_eq!(
        syncer("host-name ssd --name my-vc --target-namespace a").ok(),
        "vcluster-ssd-x-a-x-my-vc\n"
    );
    assert_eq!(syncer("host-name ssd --name my-vc").code, Some(2));
}

/// As in the chart's pod, and in a shell that is set up for a syncer.
#[test]
fn commands_run_while_the_syncers_own_variables_are_set() {
    let variables = [
        ("KUBEVEIL_NAME", "vc"),
        ("KUBEVEIL_PLUGINS", "labels"),
        ("KUBEVEIL_AUDIT_LOG", "true"),
        ("KUBEVEIL_ETCD_SERVERS", "https://127.0.0.1:1"),
    ];
    for arguments in [
        "host-name a/b",
        "host-name a/b --log-level warn",
        "--log-level warn host-name a/b",
    ] {
        let output = run(tools::under_test("kubeveil-syncer")
            .envs(variables)
            .args(arguments.split(' ')));
        assert_eq!(output.ok(), "b-x-a-x-vc\n");
    }
    syncer("--sync ingresses host-name a/b --name vc").fails("--sync");
}

#[test]
fn the_manual_has_every_flag() {
    let pages = [
        "",
        "-commands",
        "-configuration",
        "-credentials",
        "-from-vcluster",
        "-operations",
    ];
    let manual = pages
        .map(|page| fs::read_to_string(source(&format!("../docs/syncer{page}.md"))).unwrap())
        .concat();
    let script = syncer("completions bash").ok();
    let known: BTreeSet<_> = flags(&manual).chain(["--help", "--version"]).collect();
    let offered: BTreeSet<_> = script
        .lines()
        .filter(|line| line.contains("opts="))
        .flat_map(flags)
        .collect();
    assert!(
        offered.contains("--ttl") && offered.is_subset(&known),
        "{:?}",
        &offered - &known
    );
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '-')
        .filter(|word| word.starts_with("--"))
}

#[test]
fn bad_flags_are_usage_errors_that_say_what_to_write() {
    for (flags, hint) in [
        ("--name vc --sync ingress", "the kinds are pods, services"),
        ("--name vc --sync -services", "pods need services"),
        ("--name vc --sync-all-nodes", "needs --sync nodes"),
        ("--name a-x-b", "leave out"),
        (
            "--name vc --api-server-arg --etcd_servers=x",
            "the syncer decides",
        ),
        ("--name vc --enforce-toleration gpu:Never", "NoSchedule"),
        (
            "--name vc --out-kube-config-secret a,port=1",
            "namespace=argocd",
        ),
        ("--name vc --kubernetes-version 1.34.3", "like 1.34"),
        ("--name vc --tls-san https://vc.test", "vc.test"),
        (
            "--name vc --out-kube-config-server vc.test",
            "like https://",
        ),
        ("", "--name"),
    ] {
        let output = syncer(&format!("--target-namespace a --data-dir data {flags}"));
        assert_eq!(output.code, Some(2), "{output:?}");
        output.fails(hint);
    }
}

#[test]
fn a_host_that_is_not_fit_stops_the_start() {
    let cluster = Cluster::new(host(), "unfit", "unfit");
    let with = |flags: &[&str]| run(cluster.command().args(flags));
    let bin = tools::binaries()
        .path(kubeveil_control_plane::Program::ApiServer)
        .unwrap()
        .parent()
        .unwrap();
    let version = [
        "--kubernetes-version=1.20",
        "--control-plane-bin",
        bin.to_str().unwrap(),
    ];
    with(&version).fails(&format!("available there: {}", tools::binaries().version()));

    let namespace = Object::new(host(), "namespaces", "", "unfit");
    namespace.patch(json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": null}}}));
    let advice = "kubectl label namespace unfit pod-security.kubernetes.io/enforce=baseline";
    kubeveil_tests::wait_until("the label to go", || with(&version).stderr.contains(advice));
    with(&[
        "--allow-privileged-host",
        version[0],
        version[1],
        version[2],
    ])
    .fails("available there");
}

#[test]
fn dev_starts_a_host_and_a_virtual_cluster() {
    let data = folder("dev");
    let mut process = Process::spawn(
        tools::under_test("kubeveil-syncer")
            .arg("dev")
            .arg("--data-dir")
            .arg(&data),
    );
    process.wait_for_output("export KUBECONFIG=");
    let client =
        |path: &str| Client::from_kubeconfig(&fs::read_to_string(data.join(path)).unwrap());
    client(
        process
            .stdout()
            .trim()
            .strip_prefix("export KUBECONFIG=")
            .unwrap(),
    )
    .kubectl("run web --image=web")
    .ok();
    Object::new(
        &client("host/admin.kubeconfig"),
        "pods",
        "team-a",
        "web-x-default-x-vc1",
    )
    .get();
    process.signal("INT");
    assert!(process.wait().success());
}
