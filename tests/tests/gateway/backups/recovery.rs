//! A deleted tenant comes back as itself, with its volumes and its kubeconfigs.

use kubeveil_tests::{Client, Tenant, Value, eventually, folder, json, wait_until};

use super::{admin_of, edit, kubeveil};
use crate::support::{configmaps, text};

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";

/// A claim with a retained volume of its own. Returns the claim once it is bound.
fn claim(tenant: &Tenant, name: &str) -> Value {
    let class = format!("{}-{name}", tenant.name);
    let volume = json!({
        "metadata": {"name": class, "labels": {"kubeveil.dev/tenant": tenant.name}},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "persistentVolumeReclaimPolicy": "Retain", "hostPath": {"path": "/absent"},
        },
    });
    tenant.host.post(VOLUMES, &volume).ok();
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    tenant
        .admin
        .post(CLAIMS, &json!({"metadata": {"name": name}, "spec": spec}))
        .ok();
    eventually("the claim to be bound", || {
        let claim = tenant.admin.get(&format!("{CLAIMS}/{name}")).ok();
        (claim["status"]["phase"] == "Bound")
            .then_some(claim)
            .ok_or(())
    })
}

fn volume_of(client: &Client, claim: &str) -> Value {
    client.get(&format!("{CLAIMS}/{claim}")).ok()["spec"]["volumeName"].take()
}

#[test]
fn a_tenant_gets_its_own_volumes_and_unrevoked_credentials_back() {
    let tenant = Tenant::create();
    let neighbour = Tenant::create();
    let name = &tenant.name;
    let gateway = tenant.gateway();
    let [ann, bob] = ["ann", "bob"].map(|user| tenant.user(user, &["kubeveil:admins"]));
    let data = claim(&tenant, "data");
    let [logs, theirs] = [&tenant, &neighbour].map(|holder| claim(holder, "logs"));
    neighbour.admin.delete(&format!("{CLAIMS}/logs")).ok();
    let phase = |claim: &Value| {
        let path = format!("{VOLUMES}/{}", text(&claim["spec"]["volumeName"]));
        tenant.host.get(&path).ok()["status"]["phase"].take()
    };

    let file = folder("backup").join("acme.backup");
    kubeveil(
        gateway,
        &format!("tenant backup {name} -o {}", file.display()),
    )
    .ok();
    kubeveil(gateway, &format!("revoke {name} --user bob")).ok();
    kubeveil(gateway, &format!("tenant delete {name}")).ok();
    wait_until("the volumes to be released", || {
        [&data, &theirs].map(phase) == ["Released"; 2]
    });

    // The file now has the neighbour's claim, with its UID and its volume, as the tenant's own.
    edit(&file, |backup| {
        ["/metadata/uid", "/spec/volumeName"]
            .iter()
            .fold(backup, |backup, field| {
                let [own, foreign] =
                    [&logs, &theirs].map(|claim| text(claim.pointer(field).unwrap()));
                backup.replace(own, foreign)
            })
    });
    let restore = |name: &str, flags| {
        kubeveil(
            gateway,
            &format!("tenant restore {name} -f {} {flags}", file.display()),
        )
    };

    let copy = format!("copy-{name}");
    restore(&copy, "--keep-credentials").fails("the backup's own name");
    assert!(
        restore(&copy, "")
            .ok()
            .contains("0 claims have their volumes back, and 2 start")
    );
    assert_eq!(volume_of(&admin_of(gateway, &copy), "data"), Value::Null);

    let restored = restore(name, "");
    assert!(
        restored
            .stderr
            .contains("default/logs starts without its data"),
        "{restored:?}"
    );
    assert!(restored.ok().contains("1 claims have their volumes back"));
    tenant.admin.get(CLAIMS).fails(401);
    for _ in 0..2 {
        restore(name, "--keep-credentials").ok();
    }
    eventually("the old kubeconfig", || {
        ann.get(&configmaps("default")).result()
    });
    assert!(
        bob.get(&configmaps("default"))
            .fails(401)
            .contains("revoked")
    );
    assert_eq!(volume_of(&ann, "data"), data["spec"]["volumeName"]);
    assert_eq!(volume_of(&ann, "logs"), Value::Null);
    assert_eq!([&data, &theirs].map(phase), ["Bound", "Released"]);
}
