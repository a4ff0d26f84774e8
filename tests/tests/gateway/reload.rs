//! A configuration file that changes under running gateways. OIDC and the front proxy are in
//! `oidc.rs`.

use kubeveil_tests::{Gateway, Host, Tenant, eventually, json, wait_until};

use crate::support::{configmaps, install_crd, text};

const HEAD: &str = "apiVersion: kubeveil.dev/v1alpha1\n";

#[test]
fn a_replicas_own_settings_apply_at_once_and_a_bad_file_changes_nothing() {
    let gateway = Gateway::replica().start();
    let tenant = Tenant::on(&gateway, json!({}));
    let maps = configmaps("default");
    let label = |value| {
        tenant.admin.patch(
            "/api/v1/namespaces/default",
            &json!({"metadata": {"labels": {"tier": value}}}),
        )
    };
    let validity = || gateway.metrics().value("kubeveil_config_valid");
    let node = json!({"metadata": {"name": "reloaded"}, "spec": {"unschedulable": true}});
    tenant.host.post("/api/v1/nodes", &node).ok();
    let node = "/api/v1/nodes/reloaded";
    tenant.admin.get(node).fails(404);
    label("gold").ok();
    let old_watch = tenant.admin.watch(&format!("{maps}?watch=1"));

    let good = "readNodes: true\nreservedNamespaceKeys: [tier]\nlimits: {tenant: {watches: 1}, connection: {maxBodyBytes: 500}}\n";
    gateway.reconfigure(good);
    old_watch.rest();
    wait_until("the key to be reserved", || {
        ["silver", "gold"]
            .into_iter()
            .any(|tier| label(tier).header("warning").contains("reserved"))
    });
    tenant.admin.get(node).ok();
    tenant
        .admin
        .post(
            &maps,
            &json!({"metadata": {"name": "a"}, "data": {"a": "a".repeat(500)}}),
        )
        .fails(413);
    let _watch = tenant.admin.watch(&format!("{maps}?watch=1"));

    let own_ca =
        json!({"certificateAuthority": tenant.admin.ca(), "allowedNames": ["a"], "tenant": "a"});
    for (bad, cause) in [
        ("readNodes: maybe\n".into(), "line 17"),
        (format!("frontProxy: {own_ca}\n"), "own CA"),
    ] {
        gateway.reconfigure(&bad);
        wait_until("the file to be refused", || {
            validity() == Some(0.0) && gateway.log().contains(cause)
        });
        tenant.admin.get(node).ok();
        tenant.admin.get(&format!("{maps}?watch=1")).fails(429);
        label("bronze").ok();
        assert_ne!(
            tenant.stored("/api/v1/namespaces/default")["metadata"]["labels"]["tier"],
            "bronze"
        );
    }
    gateway.reconfigure("");
    wait_until("the first settings", || {
        validity() == Some(1.0) && tenant.admin.get(node).status == 404
    });
    tenant.host.delete(node).ok();
}

#[test]
fn the_host_follows_the_newest_file_whichever_replica_sees_it_first() {
    let host = Host::start();
    install_crd(&host.admin, "example.com", "Lever");
    let early = Gateway::builder(&host).init().start();
    let late = Gateway::builder(&host).start();
    let tenant = Tenant::on(&early, json!({}));
    let version = |namespace: &str| {
        let levers = json!({"group": "example.com", "resource": "levers", "namespaceFields": [{"path": "spec.to", "holds": "namespace"}]});
        format!(
            "{HEAD}sharedResources: [{levers}]\nnetwork: {{allowedNamespaces: [{namespace}]}}\n"
        )
    };
    let allows = |namespace: &str| {
        let policy = tenant.stored(
            "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies/kubeveil-isolation",
        );
        policy["spec"].to_string().contains(namespace)
    };
    let published = |gateway: &Gateway| gateway.log().matches("enforces the new rules").count();
    let levers = "/apis/example.com/v1/namespaces/default/levers";
    let lever = json!({"apiVersion": "example.com/v1", "kind": "Lever", "metadata": {"name": "a"}, "spec": {"to": "shop"}});
    tenant.admin.post(levers, &lever).fails(403);

    early.replace_config(&version("second"));
    eventually("the resource to be shared", || {
        tenant.admin.post(levers, &lever).result()
    });
    assert_eq!(
        text(&tenant.stored(&format!("{levers}/a"))["spec"]["to"]),
        tenant.host_namespace("shop")
    );
    wait_until("the network to change", || allows("second"));
    // It does not know yet which fields hold names.
    tenant.admin.at(&late.url()).get(levers).fails(403);

    early.replace_config(&version("third"));
    wait_until("the network to change again", || allows("third"));
    late.replace_config(&version("second"));
    wait_until("the late replica to hold back", || {
        late.log().contains("may be newer")
    });
    tenant.admin.at(&late.url()).get(levers).ok();
    assert!(allows("third") && published(&late) == 0);
    late.replace_config(&version("third"));
    wait_until("the late replica to catch up", || published(&late) == 1);
    assert!(allows("third"));

    // The one that was late is first now, and takes the resource away for both.
    late.replace_config(HEAD);
    wait_until("the resource to go", || {
        tenant.admin.get(levers).status == 403
    });
    wait_until("the network to close", || !allows("third"));
}
