//! A plugin on vcluster's own Go SDK.

use std::process::Command;

use kubeveil_control_plane::Port;
use kubeveil_tests::{Process, go_client, json};

use super::BILLED_TO;
use crate::support::{Cluster, Json, host};

#[test]
#[ignore = "needs Go"]
fn it_runs_unmodified() {
    let mut plugin = Command::new(go_client::build("clients/vcluster-plugin"));
    // The SDK dials only the default port.
    let _default = Port::exactly(10099).unwrap();
    let own = Port::reserve().unwrap();
    plugin.env("VCLUSTER_PLUGIN_NAME", "labels");
    plugin.env(
        "VCLUSTER_PLUGIN_ADDRESS",
        format!("localhost:{}", own.number()),
    );

    let mut cluster = Cluster::new(host(), "sdk", "sdk").flag("--plugins=labels");
    let syncer = Process::spawn(&cluster.command());
    syncer.wait_for_output("waiting for the host cluster");
    let _plugin = Process::spawn(&plugin);
    cluster.await_ready(syncer);
    let pod = cluster.space().pod("web", json!({}));
    assert_eq!(pod.host.get().label(BILLED_TO), "team-a");
    pod.schedule();
}
