//! Whole groups, named tenants, and a tenant that takes a shared group's name.

use kubeveil_tests::{Gateway, Host, Tenant, eventually, json, names, wait_until};

use super::{CRDS, crd_in, install, path_of, table};
use crate::support::{discover, install_crd};

const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

#[test]
fn a_shared_group_can_be_taken_while_nothing_depends_on_it() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "example.com", "Widget");
    let own = crd_in("example.com", "Widget", "Namespaced");
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"targets": [{"namespace": "shop"}]}});
    eventually("the shared kind", || {
        tenant.admin.post(WIDGETS, &widget).result()
    });
    tenant
        .admin
        .kubectl("create role widgets --verb=list --resource=widgets.example.com")
        .ok();
    tenant
        .admin
        .kubectl("create rolebinding ann --role widgets --user ann")
        .ok();
    assert!(
        tenant
            .admin
            .post(CRDS, &own)
            .fails(403)
            .contains("the tenant has the Widget a")
    );
    assert!(
        tenant
            .admin
            .patch(&path_of(&own), &json!({}))
            .fails(403)
            .contains("only read")
    );
    tenant.admin.delete(&format!("{WIDGETS}/a")).ok();

    // The garbage collector keeps a dependent whose owner's kind it does not know.
    let owners =
        json!([{"apiVersion": "example.com/v1", "kind": "Unknown", "name": "a", "uid": "1"}]);
    let maps = "/api/v1/namespaces/default/configmaps";
    tenant
        .admin
        .post(
            maps,
            &json!({"metadata": {"name": "owned", "ownerReferences": owners}}),
        )
        .ok();
    assert!(
        tenant
            .admin
            .post(CRDS, &own)
            .fails(403)
            .contains("the ConfigMap owned has an owner there")
    );
    tenant.admin.delete(&format!("{maps}/owned")).ok();

    let created = tenant.admin.post(CRDS, &own);
    assert!(
        created.header("warning").contains("now this tenant's own"),
        "{created:?}"
    );
    eventually("its own kind", || {
        tenant.admin.post(WIDGETS, &widget).result()
    });
    let on_host = WIDGETS.replace("example.com", &tenant.host_group("example.com"));
    assert_eq!(
        tenant.stored(&on_host)["items"][0]["spec"],
        widget["spec"],
        "the shared kind's rules apply"
    );
    eventually("the Role to follow", || {
        tenant.user("ann", &[]).get(WIDGETS).result()
    });
    let role = tenant
        .admin
        .get("/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/widgets")
        .ok();
    assert_eq!(role["rules"][0]["apiGroups"], json!(["example.com"]));

    tenant.admin.kubectl("delete crd widgets.example.com").ok();
    wait_until("the kind to go, and the host's not to come back", || {
        tenant.admin.get(WIDGETS).status == 404
    });
    let recorded = tenant
        .host
        .get(&format!(
            "/apis/kubeveil.dev/v1alpha1/tenants/{}",
            tenant.name
        ))
        .ok();
    assert_eq!(recorded["status"]["takenGroups"], json!(["example.com"]));
}

#[test]
fn a_whole_group_is_shared_with_the_tenants_that_are_named() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let [named, unnamed, owning] = [(); 3].map(|()| Tenant::on(&gateway, json!({})));
    let host = &named.host;
    install_crd(host, "tools.test", "Saw");
    install_crd(host, "tools.test", "Drill");
    install(host, &crd_in("tools.test", "Shed", "Cluster"));
    install(&owning.admin, &crd_in("tools.test", "Saw", "Namespaced"));
    let rules = json!([{"apiGroups": ["tools.test"], "resources": ["saws"], "verbs": ["list"]}]);
    named
        .admin
        .post(
            "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles",
            &json!({"metadata": {"name": "saws"}, "rules": rules}),
        )
        .ok();
    named
        .admin
        .kubectl("create rolebinding ann --role saws --user ann")
        .ok();

    gateway.replace_config(&format!(
        "apiVersion: kubeveil.dev/v1alpha1\nsharedResources:\n- {{group: tools.test, tenants: [{}, {}]}}\n",
        named.name, owning.name
    ));
    let saws = "/apis/tools.test/v1/namespaces/default/saws";
    let saw = json!({"apiVersion": "tools.test/v1", "kind": "Saw", "metadata": {"name": "a"}});
    eventually("the group to be shared", || {
        named.admin.post(saws, &saw).result()
    });
    assert_eq!(names(&named.stored(saws)).len(), 1);
    assert_eq!(
        names(&named.admin.get("/apis/tools.test/v1/saws").ok()),
        ["default/a"]
    );
    eventually("the earlier Role to follow", || {
        named.user("ann", &[]).get(saws).result()
    });
    let shown = discover(&named.admin)
        .into_iter()
        .filter(|resource| resource.group == "tools.test");
    let mut shown = Vec::from_iter(shown.map(|resource| resource.plural));
    shown.sort();
    assert_eq!(shown, ["drills", "saws"]);
    assert_eq!(
        names(&named.admin.get(CRDS).ok()),
        ["drills.tools.test", "saws.tools.test"]
    );
    let (rows, table) = table(&named.admin);
    assert_eq!(rows, ["drills.tools.test", "saws.tools.test"]);
    assert_eq!(table["rows"][0]["object"]["kind"], "PartialObjectMetadata");
    named.admin.get("/apis/tools.test/v1/sheds").fails(404);

    unnamed.admin.post(saws, &saw).fails(404);
    owning.admin.post(saws, &saw).ok();
    assert_eq!(
        names(&owning.stored(saws)).len(),
        0,
        "a group that it had already stays its own"
    );
}
