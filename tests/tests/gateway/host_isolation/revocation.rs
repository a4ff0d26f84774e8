//! Once the gateway has answered, a right that was taken away is gone from the host.

use std::thread;

use kubeveil_tests::{Tenant, Value, json, names};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

fn binding(name: &str, user: &str) -> Value {
    json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": user}]})
}

fn copies(tenant: &Tenant, name: &str) -> Value {
    let all = format!(
        "{}?fieldSelector=metadata.name%3Dkubeveil-cluster-{name}",
        super::BINDINGS
    );
    tenant.host.get(&all).ok()
}

#[test]
fn revoking_overtakes_additions() {
    let tenant = Tenant::create();
    let [deleted, changed] = ["deleted", "changed"].map(|what| format!("{what}-{}", tenant.name));
    (0..10).for_each(|index| tenant.admin.create_namespace(&format!("n{index}")));
    for name in [&deleted, &changed] {
        tenant.admin.post(BINDINGS, &binding(name, "ann")).ok();
        kubeveil_tests::wait_until("the copies", || names(&copies(&tenant, name)).len() == 12);
    }
    thread::scope(|scope| {
        for index in 0..10 {
            let admin = &tenant.admin;
            scope.spawn(move || {
                admin
                    .post(BINDINGS, &binding(&format!("more-{index}"), "bob"))
                    .ok()
            });
        }
        tenant.admin.delete(&format!("{BINDINGS}/{deleted}")).ok();
        assert_eq!(names(&copies(&tenant, &deleted)), [""; 0]);
        tenant
            .admin
            .patch(
                &format!("{BINDINGS}/{changed}"),
                &json!({"subjects": [{"kind": "User", "name": "bob"}]}),
            )
            .ok();
        assert!(!copies(&tenant, &changed).to_string().contains(":ann"));
    });
    assert_eq!(names(&copies(&tenant, &deleted)), [""; 0]);
}
