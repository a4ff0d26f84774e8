//! Plugins that crash, hang or come late, and syncers that restart.

use std::{fs, net::TcpStream};

use kubeveil_tests::{Process, eventually, folder, json};

use super::{BILLED_TO, expecting, unready_with};
use crate::support::{Cluster, Json, Pair, Space};

/// Proves that a kind without hooks syncs now.
#[track_caller]
fn another_kind_syncs(space: &Space, name: &str) {
    config_map(space, name).host.get();
}

fn config_map(space: &Space, name: &str) -> Pair {
    space.create(
        "configmaps",
        name,
        json!({"metadata": {"annotations": {"vcluster.loft.sh/force-sync": "true"}}}),
    )
}

/// Waits until `/modules` has this state and last error for the plugin.
#[track_caller]
fn is_shown(cluster: &Cluster, state: &str, error: &str) {
    eventually(state, || {
        let page = cluster.ops("/modules")?;
        let row = page
            .lines()
            .find(|row| row.starts_with("plugin/labels"))
            .unwrap_or_default();
        if row.split_whitespace().nth(1) == Some(state) && row.contains(error) {
            Ok(())
        } else {
            Err(page)
        }
    });
}

#[test]
fn a_plugin_that_crashes_or_hangs_holds_up_only_its_kinds() {
    let (cluster, socket) = expecting("faulty", "labels");
    let plugin = Process::spawn(&socket.example("label-pods", "labels"));
    let cluster = cluster.started();
    let space = cluster.space();
    let failure = "the plugin labels failed in its CreatePhysical hook for Pod";

    drop(plugin);
    let pod = space.pod("crashed", json!({}));
    space.event(
        "crashed",
        &format!("{failure}: no connection to 127.0.0.1:"),
    );
    another_kind_syncs(&space, "a");
    assert!(!pod.host.exists());
    cluster.readiness().unwrap();
    is_shown(&cluster, "failing", failure);

    // It comes back on another port.
    let plugin = Process::spawn(&socket.example("label-pods", "labels"));
    assert_eq!(pod.host.get().label(BILLED_TO), "team-a");
    is_shown(&cluster, "running", failure);

    plugin.signal("STOP");
    let pod = space.pod("hung", json!({}));
    another_kind_syncs(&space, "b");
    space.event("hung", &format!("{failure}: no answer within 10s"));
    assert!(!pod.host.exists());
    plugin.signal("CONT");
    assert_eq!(pod.host.get().label(BILLED_TO), "team-a");
}

#[test]
fn after_a_restart_of_the_syncer_alone_the_hooks_are_back_before_anything_syncs() {
    let (cluster, socket) = expecting("restarted", "labels");
    let mut plugin = Process::spawn(&socket.example("label-pods", "labels"));
    let mut cluster = cluster.started();

    // The frozen plugin leaves a pod in the virtual cluster that the next syncer finds at once.
    plugin.signal("STOP");
    let copy = cluster.space_named("shop").pod("web", json!({})).host;
    cluster.kill();
    let syncer = Process::spawn(&cluster.command());
    eventually(
        "the syncer to have only the plugin left to wait for",
        || {
            let log = syncer.stderr();
            if log.contains("waiting for the plugin labels") {
                Ok(())
            } else {
                Err(log)
            }
        },
    );
    unready_with(&cluster, "waiting for the plugin labels");
    assert!(!copy.exists());

    plugin.signal("CONT");
    assert_eq!(copy.get().label(BILLED_TO), "team-a");
    eventually("the syncer to be ready", || cluster.readiness());
    assert!(plugin.status().is_none());
    assert_eq!(plugin.stderr().matches("registered as").count(), 2);
}

#[test]
fn plugins_come_and_go_with_the_configuration() {
    let file = folder("config").join("syncer.yaml");
    let configure = |plugins: &str| {
        let next = file.with_extension("next");
        fs::write(
            &next,
            format!("apiVersion: kubeveil.dev/v1alpha1\nkind: SyncerConfig\nplugins: {plugins}\n"),
        )
        .unwrap();
        fs::rename(next, &file).unwrap();
    };
    configure("{}");
    let (cluster, socket) = expecting("switched", "");
    let cluster = cluster
        .flag(&format!("--config={}", file.display()))
        .started();
    let space = cluster.space();
    assert!(
        TcpStream::connect(socket.address()).is_err(),
        "no plugin is listed, so the port is closed"
    );

    configure("{labels: true}");
    unready_with(&cluster, "waiting for the plugin labels");
    let early = space.pod("early", json!({}));
    let plugin = Process::spawn(&socket.example("label-pods", "labels"));
    assert_eq!(early.host.get().label(BILLED_TO), "team-a");

    plugin.signal("STOP");
    let held = space.pod("held", json!({}));
    space.event("held", "no answer within 10s");
    configure("{labels: false}");
    assert_eq!(held.host.get().label(BILLED_TO), "");
    is_shown(&cluster, "off", "no answer within 10s");

    plugin.signal("CONT");
    configure("{labels: true, absent: true}");
    unready_with(&cluster, "waiting for the plugin absent");
    let pod = space.pod("again", json!({}));
    let map = config_map(&space, "map");
    configure("{labels: true}");
    assert_eq!(pod.host.get().label(BILLED_TO), "team-a");
    map.host.get();
    eventually("the syncer to be ready", || cluster.readiness());
}
