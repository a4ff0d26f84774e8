//! A hook and a kind in the process of the test.

use std::{fs, net::Ipv4Addr};

use kubeveil_control_plane::Port;
use kubeveil_syncer::{CustomKind, Hook, HookType, Names, Syncer};
use kubeveil_tests::{Client, block_on, eventually, json};

use super::{define, object, set_status};
use crate::support::{Cluster, Json, Object, host};

#[test]
fn an_embedder_adds_a_hook_and_a_kind() {
    define("Backup", "Namespaced");
    let cluster = Cluster::new(host(), "embedded", "embedded");
    let ops = Port::reserve().unwrap();
    let types = [HookType::CreatePhysical, HookType::UpdatePhysical];
    let billing = Hook::new("example.com/v1", "Backup", types, async |_, mut backup| {
        backup["metadata"]["labels"]["billed-to"] = "team-a".into();
        Ok(backup)
    });
    let backups = CustomKind::new("backups.example.com", "v1", |names, mut backup| {
        let claim = backup["spec"]["claim"]
            .as_str()
            .ok_or("it names no claim")?;
        backup["spec"]["claim"] = names
            .namespaced(backup.text("metadata.namespace"), claim)
            .into();
        Ok(backup)
    });
    let builder = Syncer::builder("embedded", "embedded", &cluster.data)
        .kubeconfig(host().kubeconfig())
        .listen((Ipv4Addr::LOCALHOST, cluster.port.number()).into())
        .ops_listen((Ipv4Addr::LOCALHOST, ops.number()).into())
        .hook(billing)
        .kind(backups);
    let (admin, _running) = block_on(async {
        let syncer = tokio::spawn(builder.start()).await.unwrap().unwrap();
        let admin = fs::read_to_string(syncer.kubeconfig()).unwrap();
        let mut running = tokio::task::JoinSet::new();
        running.spawn(syncer.run(std::future::pending()));
        (admin, running)
    });

    let admin = Client::from_kubeconfig(&admin);
    let names = Names::new("embedded", "embedded");
    let original = Object::new(&admin, "backups", "default", "daily");
    original.create(object("Backup", json!({"claim": "data"})));
    let copy = Object::new(
        host(),
        "backups",
        "embedded",
        &names.namespaced("default", "daily"),
    );
    assert_eq!(
        copy.becomes("spec.claim", "data-x-default-x-embedded")
            .label("billed-to"),
        "team-a"
    );
    set_status(&copy, json!({"phase": "Done"}));
    original.becomes("status.phase", "Done");

    original.patch(json!({"spec": {"claim": null}}));
    eventually("an Event", || {
        let events = admin.get("/api/v1/namespaces/default/events").text();
        if events.contains("it names no claim") {
            Ok(())
        } else {
            Err(events)
        }
    });
    original.delete();
    copy.goes();
}
