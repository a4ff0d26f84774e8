//! The command and the gateway, killed in the middle.

use kubeveil_tests::{Gateway, Host, Process, Tenant, json, names, tools};

use super::{assert_released, plain_namespace, run};
use crate::support::{MARKED, configmaps, create_marked};

#[test]
fn a_second_run_finishes_what_a_kill_has_cut_short() {
    let host = Host::start();
    let gateway = Gateway::builder(&host).init().with_own_role().start();
    let tenant = Tenant::on(&gateway, json!({"namespaceQuota": {"pods": 5}}));
    let shop = &plain_namespace(&tenant, "shop");
    create_marked(&host.admin, shop, "data");

    // Both die at the first change of the bindings, when some of the work is done and most is not.
    let cut_short = |verb: &str, event: &str| {
        let mut bindings = host.admin.watch(&format!(
            "{}/namespaces/{shop}/rolebindings?watch=1",
            super::RBAC
        ));
        let mut command = tools::under_test("kubeveil");
        command.env("KUBECONFIG", host.admin.kubeconfig());
        let command = Process::spawn(command.args(["tenant", verb, &tenant.name, shop]));
        bindings.until(&format!("{event} {shop}/kubeveil-admins"));
        gateway.kill();
        drop(command);
        run(&tenant, verb, &format!("{shop} --timeout 1s")).fails("a second run");
        gateway.restart();
        run(&tenant, verb, shop).ok();
    };

    cut_short("adopt", "ADDED");
    assert_eq!(
        names(&tenant.admin.get(MARKED).ok()),
        [format!("{shop}/data")]
    );
    cut_short("release", "DELETED");
    assert_released(&host.admin, shop);

    // With no gateway, `uninstall` releases it by itself.
    run(&tenant, "adopt", shop).ok();
    gateway.kill();
    gateway.kubeveil("uninstall --yes").ok();
    assert_released(&host.admin, shop);
    host.admin.get(&format!("{}/data", configmaps(shop))).ok();
}
