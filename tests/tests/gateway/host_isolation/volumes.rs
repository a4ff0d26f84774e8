//! The kubelet mounts and probes with the node's access, so a pod may ask it only for what is its
//! own.

use kubeveil_tests::{Tenant, Value, eventually, json};

use super::{Direct, PODS, pod, policies::assert_lifted_by};

fn with_volume(source: Value) -> Value {
    let mut volume = source;
    volume["name"] = "data".into();
    pod(json!({"volumes": [volume]}))
}

#[test]
fn inline_volumes_need_their_type_or_driver_allowed() {
    let nfs = json!({"nfs": {"server": "files.example", "path": "/"}});
    let iscsi = json!({"iscsi": {"targetPortal": "disks.example", "iqn": "iqn.2001-04.com.example:a", "lun": 0}});
    let direct = assert_lifted_by(
        json!({"allow": {"volumeTypes": ["nfs", "iscsi"], "csiDrivers": ["secrets.example"]}}),
        &[
            (PODS, with_volume(nfs), "volume type nfs"),
            (PODS, with_volume(iscsi), "volume type iscsi"),
            (
                PODS,
                with_volume(json!({"csi": {"driver": "secrets.example"}})),
                "allow.csiDrivers",
            ),
        ],
    );
    direct.assert_refused(
        PODS,
        &with_volume(json!({"csi": {"driver": "disks.example"}})),
        "allow.csiDrivers",
    );
    direct.assert_refused(
        PODS,
        &with_volume(json!({"gcePersistentDisk": {"pdName": "a"}})),
        "gcePersistentDisk",
    );
    direct.assert_allowed(PODS, &with_volume(json!({"emptyDir": {}})));

    let made = direct
        .client
        .post(
            &direct.path(PODS),
            &with_volume(json!({"csi": {"driver": "secrets.example"}})),
        )
        .ok();
    direct.tenant.patch_spec(json!({"allow": null}));
    let path = format!(
        "{}/{}",
        direct.path(PODS),
        made["metadata"]["name"].as_str().unwrap()
    );
    direct
        .client
        .patch(
            &path,
            &json!({"metadata": {"labels": {"still": "changeable"}}}),
        )
        .ok();
}

#[test]
fn probes_and_hooks_stay_in_the_pod() {
    let direct = Direct::admin(json!({}));
    let elsewhere = json!({"host": "other.example", "port": 80});
    for (field, value) in [
        ("livenessProbe", json!({"httpGet": elsewhere})),
        ("startupProbe", json!({"tcpSocket": elsewhere})),
        ("lifecycle", json!({"preStop": {"httpGet": elsewhere}})),
    ] {
        let container = json!({"name": "main", "image": "example", field: value});
        // From 1.34 on, Pod Security refuses it first, in its own words.
        direct.assert_refused(PODS, &pod(json!({"containers": [container]})), "probe or");
    }
}

#[test]
fn a_claim_binds_only_a_volume_that_is_offered_to_its_tenant() {
    let tenant = Tenant::create();
    let class = &tenant.name;
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    let volume = format!("/api/v1/persistentvolumes/{class}");
    let spec = json!({
        "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/absent"},
    });
    tenant
        .host
        .post(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"name": class}, "spec": spec}),
        )
        .ok();
    let phase =
        |name: &str| tenant.admin.get(&format!("{claims}/{name}")).ok()["status"]["phase"].take();
    let claim = |client: &kubeveil_tests::Client, path: &str| {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        client
            .post(path, &json!({"metadata": {"name": "data"}, "spec": spec}))
            .ok();
    };
    let binding = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": {"namespace": tenant.host_namespace("default"), "name": "data"}},
    });
    assert!(
        tenant
            .host
            .patch(&format!("{volume}?dryRun=All"), &binding)
            .fails(403)
            .contains("not offered")
    );

    // The controller takes claims in order, so it has seen the tenant's when it binds the later
    // one.
    claim(&tenant.admin, claims);
    tenant.host.create_namespace(class);
    claim(
        &tenant.host,
        &format!("/api/v1/namespaces/{class}/persistentvolumeclaims"),
    );
    let holder = eventually("a binding", || {
        tenant.host.get(&volume).ok()["spec"]["claimRef"]["namespace"]
            .as_str()
            .map(str::to_owned)
            .ok_or(())
    });
    assert_eq!((&holder, phase("data")), (class, json!("Pending")));

    let offered =
        json!({"name": format!("{class}-offered"), "labels": {"kubeveil.dev/tenant": class}});
    tenant
        .host
        .post(
            "/api/v1/persistentvolumes",
            &json!({"metadata": offered, "spec": spec}),
        )
        .ok();
    kubeveil_tests::wait_until("the offered volume to be bound", || {
        phase("data") == "Bound"
    });
}
