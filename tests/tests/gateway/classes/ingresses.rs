//! IngressClasses, and their Ingresses.

use kubeveil_tests::{Client, Tenant, Value, eventually, json};

use super::stored_class;
use crate::support::PROTOBUF;

const CLASSES: &str = "/apis/networking.k8s.io/v1/ingressclasses";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const OLD_CLASS: &str = "kubernetes.io/ingress.class";
const HOSTNAME: &str = "external-dns.alpha.kubernetes.io/hostname";

fn class(name: &str, is_default: bool) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": name, "annotations": {"ingressclass.kubernetes.io/is-default-class": is_default.to_string()}},
        "spec": {"controller": "k8s.io/ingress-nginx"},
    })
}

fn ingress(name: &str, class: Option<&str>, host: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name},
        "spec": {"ingressClassName": class, "rules": [{"host": host}], "tls": [{"hosts": [host]}]},
    })
}

fn write_status(client: &Client, name: &str) -> kubeveil_tests::Response {
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    client.patch(&format!("{INGRESSES}/{name}/status"), &status)
}

#[test]
fn a_class_means_nothing_to_the_host_and_goes_with_its_tenant() {
    let (tenant, neighbour) = (Tenant::create(), Tenant::create());
    let written = class("edge", true);
    for admin in [&tenant.admin, &neighbour.admin] {
        admin
            .kubectl_with_input("apply -f -", &written.to_string())
            .ok();
    }
    let path = format!("{CLASSES}/edge");
    let shown = tenant.admin.get(&path).ok();
    assert_eq!(shown["spec"], written["spec"]);
    assert!(
        tenant
            .admin
            .kubectl("get ingressclasses")
            .ok()
            .contains("k8s.io/ingress-nginx")
    );
    let stored = stored_class(&tenant, CLASSES, "edge");
    assert_eq!(stored["spec"], json!({"controller": "kubeveil.dev/tenant"}));
    assert!(
        stored["metadata"]["annotations"]["ingressclass.kubernetes.io/is-default-class"].is_null()
    );
    tenant
        .admin
        .patch(&path, &json!({"spec": {"controller": "a.test/b"}}))
        .fails(422);
    tenant
        .admin
        .post(CLASSES, &json!({"metadata": {"name": "bare"}}))
        .fails(422);

    let hosts = format!("of-host-{}", &tenant.name[3..]);
    tenant.host.post(CLASSES, &class(&hosts, false)).ok();
    eventually("the host's class", || {
        tenant.admin.get(&format!("{CLASSES}/{hosts}")).result()
    });
    tenant.admin.post(CLASSES, &class(&hosts, false)).fails(409);
    tenant
        .admin
        .delete(&format!("{CLASSES}/{hosts}"))
        .fails(403);

    tenant
        .host
        .delete(&format!(
            "/apis/kubeveil.dev/v1alpha1/tenants/{}",
            tenant.name
        ))
        .ok();
    eventually("the class to go", || {
        let left = tenant
            .host
            .get(&format!("{CLASSES}/{}", tenant.host_group("edge")));
        (left.status == 404).then_some(()).ok_or(left)
    });
    neighbour.admin.get(&path).ok();
}

#[test]
fn an_ingress_of_an_own_class_names_any_host_and_the_host_sees_only_allowed_ones() {
    let tenant = Tenant::with_spec(json!({"allow": {"ingressHosts": ["*.own.test"]}}));
    let admin = &tenant.admin;
    admin.post(CLASSES, &class("edge", false)).ok();
    let mut written = ingress("web", Some("edge"), "my-0bank.example");
    written["spec"]["rules"] = json!([{"host": "my-0bank.example"}, {"host": "*.bank.example"}, {"host": "www.own.test"}, {}]);
    written["metadata"]["annotations"] =
        json!({OLD_CLASS: "edge", HOSTNAME: "a.own.test, b.bank.example"});
    let applied = admin.kubectl_with_input("apply -f -", &written.to_string());
    assert!(
        applied
            .stderr
            .contains("only your own controller sees the host my-0bank.example"),
        "{applied:?}"
    );
    assert!(
        admin
            .kubectl_with_input("apply -f -", &written.to_string())
            .ok()
            .contains("unchanged")
    );

    let path = format!("{INGRESSES}/web");
    let shown = admin.get(&path).ok();
    assert_eq!(shown["spec"], written["spec"]);
    assert_eq!(
        shown["metadata"]["annotations"][HOSTNAME],
        "a.own.test, b.bank.example"
    );
    assert!(
        admin
            .kubectl("get ingress")
            .ok()
            .contains("my-0bank.example,*.bank.example")
    );
    assert!(
        admin
            .request("GET", &path)
            .header("accept", PROTOBUF)
            .send()
            .text()
            .contains("*.bank.example")
    );

    let stored = tenant.stored(&path);
    assert!(!stored.to_string().contains("bank.example"), "{stored}");
    assert_eq!(stored["spec"]["rules"][2]["host"], "www.own.test");
    assert_eq!(
        stored["spec"]["ingressClassName"],
        tenant.host_group("edge")
    );
    assert_eq!(
        stored["metadata"]["annotations"][OLD_CLASS],
        tenant.host_group("edge")
    );
    write_status(admin, "web").ok();

    // It cannot pass to a controller of the host's.
    let mixed = json!({"metadata": {"annotations": {OLD_CLASS: "shared"}}});
    for target in [&path, &format!("{path}/status")] {
        assert!(
            admin
                .patch(target, &mixed)
                .fails(403)
                .contains("both a class")
        );
    }
    let moved = json!({"metadata": {"annotations": null}, "spec": {"ingressClassName": "shared"}});
    assert!(
        admin
            .patch(&path, &moved)
            .fails(403)
            .contains("allow.ingressHosts")
    );

    // With a token that goes straight to the host, nothing masks the name.
    admin
        .kubectl("create rolebinding direct --clusterrole admin --serviceaccount default:direct")
        .ok();
    let direct = tenant
        .host
        .with_token(&admin.service_account_token("default", "direct"));
    let bare = ingress("bare", Some(&tenant.host_group("edge")), "bank.example");
    eventually("the policy's refusal", || {
        let answer = direct.post(&tenant.host_path(INGRESSES), &bare).text();
        answer
            .contains("allow.ingressHosts")
            .then_some(())
            .ok_or(answer)
    });
}

#[test]
fn an_ingress_of_the_hosts_class_keeps_its_guards() {
    let tenant = Tenant::with_spec(json!({"allow": {"ingressHosts": ["*.guarded.test"]}}));
    let admin = &tenant.admin;
    admin.post(CLASSES, &class("edge", false)).ok();
    for class in [Some("shared"), None] {
        assert!(
            admin
                .post(INGRESSES, &ingress("web", class, "bank.example"))
                .fails(403)
                .contains("allow.ingressHosts")
        );
    }
    admin
        .post(
            INGRESSES,
            &ingress("web", Some("shared"), "www.guarded.test"),
        )
        .ok();
    let path = format!("{INGRESSES}/web");
    assert_eq!(tenant.stored(&path)["spec"]["ingressClassName"], "shared");
    assert!(
        write_status(admin, "web")
            .fails(403)
            .contains("its own IngressClass")
    );
    let named = |host: &str| json!({"metadata": {"annotations": {HOSTNAME: host}}});
    assert!(
        admin
            .patch(&path, &named("bank.example"))
            .fails(403)
            .contains("external-dns")
    );
    admin.patch(&path, &named("api.guarded.test.")).ok();

    // The old annotation alone decides too.
    let mut old = ingress("old", None, "bank.example");
    old["metadata"]["annotations"] = json!({OLD_CLASS: "edge"});
    admin.post(INGRESSES, &old).ok();
    let bare = json!({"metadata": {"annotations": null}});
    admin.patch(&format!("{INGRESSES}/old"), &bare).fails(403);
    admin
        .patch(&format!("{INGRESSES}/old/status"), &bare)
        .fails(403);
}

#[test]
fn the_tenants_default_class_is_filled_in() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let made = admin.post(CLASSES, &class("edge", true)).ok();
    let mut posted = ingress("posted", None, "shop.example");
    let owner = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "name": "edge", "uid": made["metadata"]["uid"]});
    posted["metadata"]["ownerReferences"] = json!([owner]);
    let answer = admin.post(INGRESSES, &posted).ok();
    assert_eq!(answer["metadata"]["ownerReferences"], json!([owner]));
    let stored = tenant.stored(&format!("{INGRESSES}/posted"));
    assert_eq!(
        stored["metadata"]["ownerReferences"][0]["name"],
        tenant.host_group("edge")
    );

    // kubectl makes this one in protobuf.
    admin
        .kubectl("create ingress typed --rule shop.example/=web:80")
        .ok();
    for _ in 0..2 {
        let applied = ingress("applied", None, "shop.example").to_string();
        admin
            .kubectl_with_input("apply --server-side -f -", &applied)
            .ok();
    }
    for name in ["posted", "typed", "applied"] {
        let shown = admin.get(&format!("{INGRESSES}/{name}")).ok();
        assert_eq!(shown["spec"]["ingressClassName"], "edge", "{name}");
        assert_eq!(shown["spec"]["rules"][0]["host"], "shop.example", "{name}");
    }
}

#[test]
fn a_status_that_the_tenant_wrote_does_not_pass_to_a_class_of_the_hosts() {
    let tenant = Tenant::with_spec(json!({"allow": {"ingressHosts": ["*.status.test"]}}));
    let admin = &tenant.admin;
    admin.post(CLASSES, &class("edge", false)).ok();
    admin
        .post(INGRESSES, &ingress("web", Some("edge"), "www.status.test"))
        .ok();
    write_status(admin, "web").ok();

    let path = format!("{INGRESSES}/web");
    let moved = json!({"spec": {"ingressClassName": "shared"}});
    assert!(admin.patch(&path, &moved).fails(403).contains("clear them"));
    admin
        .patch(
            &format!("{path}/status"),
            &json!({"status": {"loadBalancer": null}}),
        )
        .ok();
    admin.patch(&path, &moved).ok();
}
