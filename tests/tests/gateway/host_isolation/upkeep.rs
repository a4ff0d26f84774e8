//! What the gateway installs on the host, through drift, upgrades and failing watches.

use std::time::Duration;

use kubeveil_tests::{Gateway, Host, eventually, json, wait_until};

const BINDING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/kubeveil-ingresses";
const POLICY: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/kubeveil-ingresses";
const RECORD: &str = "/api/v1/namespaces/kubeveil-system/configmaps/kubeveil-gateway";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kubeveil-tenant-admin";

#[test]
fn added_fields_are_removed_but_not_by_an_older_release() {
    let host = Host::start();
    let admin = &host.admin;
    let gateway = Gateway::builder(&host).init().start();
    let content = || {
        [BINDING, POLICY, ROLE].map(|path| {
            let object = admin.get(path).ok();
            json!([object["spec"], object["aggregationRule"]])
        })
    };
    let intact = content();
    let rules = admin.get(ROLE).ok()["rules"].take();
    let nothing = json!({"matchLabels": {"matches": "nothing"}});
    admin
        .patch(
            BINDING,
            &json!({"spec": {"matchResources": {"objectSelector": nothing}}}),
        )
        .ok();
    admin
        .patch(
            POLICY,
            &json!({"spec": {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}}),
        )
        .ok();
    admin
        .patch(
            ROLE,
            &json!({"aggregationRule": {"clusterRoleSelectors": [nothing]}}),
        )
        .ok();
    let revision = || admin.get(RECORD).ok()["data"]["revision"].take();
    let changed = content();
    let ours = revision();

    admin
        .patch(RECORD, &json!({"data": {"revision": "999.0.0"}}))
        .ok();
    gateway.restart();
    gateway.kubeveil("init").fails("kubeveil 999.0.0");
    assert_eq!((content(), revision()), (changed, json!("999.0.0")));

    admin
        .patch(RECORD, &json!({"data": {"revision": "0.0.0"}}))
        .ok();
    gateway.kubeveil("init").ok();
    gateway.restart();
    assert_eq!((content(), revision()), (intact, ours));
    assert_eq!(admin.get(ROLE).ok()["rules"], rules);
}

#[test]
fn a_watch_that_keeps_failing_ends_readiness() {
    let host = Host::start();
    let gateway = Gateway::builder(&host).init().start();
    host.admin
        .kubectl("annotate crd tenants.kubeveil.dev kubeveil.dev/uninstalling=true")
        .ok();
    host.admin
        .delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tenants.kubeveil.dev")
        .ok();
    wait_until("the first failure", || {
        gateway
            .log()
            .contains("the watch of tenants was interrupted")
    });
    // The gateway puts up with 30 s of this, which would use up the patience of the next wait.
    std::thread::sleep(Duration::from_secs(25));
    eventually("readiness to name the watch", || {
        match gateway.ops("/readyz").unwrap() {
            (503, why) if why.contains("cannot watch tenants") => Ok(()),
            other => Err(other),
        }
    });
    gateway.kubeveil("init").ok();
    wait_until("readiness", || gateway.ops("/readyz").unwrap().0 == 200);
}
