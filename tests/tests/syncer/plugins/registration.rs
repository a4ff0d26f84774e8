//! Whoever is refused learns why at once, and so does the operator.

use std::sync::LazyLock;

use kubeveil_tests::{Process, run};

use super::{Socket, expecting, unready_with};
use crate::support::Cluster;

/// A syncer whose plugins never register.
fn waiting() -> &'static (Cluster, Socket, Process) {
    static WAITING: LazyLock<(Cluster, Socket, Process)> = LazyLock::new(|| {
        let (cluster, socket) = expecting("waiting", "a,contour-sync");
        let cluster = cluster.flag("--plugin-timeout=2h");
        let syncer = Process::spawn(&cluster.command());
        (cluster, socket, syncer)
    });
    &WAITING
}

#[track_caller]
fn is_refused(name: &str, arguments: &[&str], why: &str) {
    let (_, socket, syncer) = waiting();
    let message = format!("a plugin that calls itself {name:?} cannot register: {why}");
    run(&socket.python(name, arguments)).fails(&format!("INVALID_ARGUMENT: {message}"));
    syncer.wait_for_output(&message);
}

#[test]
fn a_plugin_under_a_longer_name_is_told_both_and_the_syncer_gives_up() {
    let (cluster, socket) = expecting("contour", "contour-sync");
    let cluster = cluster.flag("--plugin-timeout=5s");
    let mut syncer = Process::spawn(&cluster.command());
    let both =
        r#"calls itself "contour-sync-plugin" cannot register: the syncer expects "contour-sync""#;
    run(&socket.example("label-pods", "contour-sync-plugin")).fails(both);
    syncer.wait_for_output(both);
    unready_with(&cluster, "waiting for the plugin contour-sync");

    assert_eq!(syncer.wait().code(), Some(1));
    let log = syncer.stderr();
    let last = log.lines().last().unwrap();
    assert!(
        last.contains("gave up after 5s of waiting for the plugin contour-sync"),
        "{log}"
    );
    assert!(last.contains(both), "{log}");
}

#[test]
fn readiness_names_each_awaited_plugin() {
    unready_with(&waiting().0, "waiting for the plugins a, contour-sync");
}

#[test]
fn an_unknown_name_is_refused_by_both_calls() {
    let why = r#"the syncer expects one of ["a", "contour-sync"]"#;
    is_refused("b", &[], why);
    is_refused("old", &["--older"], why);
}

#[test]
fn another_version_is_refused() {
    is_refused(
        "a",
        &["--version=v2"],
        r#"it speaks version "v2", but the syncer speaks "v1""#,
    );
}

#[test]
fn a_hook_that_would_never_run_is_refused() {
    is_refused(
        "a",
        &["Pod:CreateHost"],
        r#"the hook type "CreateHost" is none of [CreatePhysical, "#,
    );
    is_refused(
        "a",
        &["pods:CreatePhysical"],
        r#"it hooks "v1" "pods" ["CreatePhysical"], but a hook is like"#,
    );
}

#[test]
fn a_plugin_must_be_on_loopback() {
    let (cluster, socket, _) = waiting();
    // A port of this test's own, so that a guard that failed would lead nowhere else.
    let address = format!("0.0.0.0:{}", cluster.port.number());
    let why = format!("its address is {address:?}, but must be on loopback");
    is_refused(
        "a",
        &["--announce", &address, "Secret:CreatePhysical"],
        &why,
    );
    run(socket
        .example("label-pods", "a")
        .env("VCLUSTER_PLUGIN_ADDRESS", &address))
    .fails(&format!(
        "VCLUSTER_PLUGIN_ADDRESS is {address:?}, but must be a loopback address"
    ));
}

#[test]
fn the_syncer_listens_for_plugins_on_loopback_only() {
    let (mut cluster, socket) = expecting("exposed", "a");
    for host in ["0.0.0.0", "[::]"] {
        cluster = cluster.flag(&format!(
            "--plugin-listen-address={host}:{}",
            socket.0.number()
        ));
        let output = run(&cluster.command());
        assert_eq!(output.code, Some(2));
        output.fails("this port gives out credentials, so use a loopback address");
    }
}

#[test]
#[ignore = "needs root, to run as another user"]
fn another_user_of_the_machine_is_turned_away() {
    let (cluster, socket, syncer) = waiting();
    unready_with(cluster, "waiting for");
    let mut stranger = std::process::Command::new("setpriv");
    stranger.args([
        "--reuid=65534",
        "bash",
        "-c",
        r#"wc -c <"/dev/tcp/127.0.0.1/$0""#,
        &socket.0.number().to_string(),
    ]);
    assert_eq!(run(&stranger).ok().trim(), "0");
    syncer.wait_for_output("it runs as the user 65534");
}
