//! The host's CRDs: those that `tests/gateway.yaml` shares, and those that it does not.

use kubeveil_tests::{Tenant, eventually, json, names, wait_until};

use crate::support::{discover, install_crd, version};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn the_declared_fields_of_a_shared_resource_are_mapped() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    install_crd(&tenant.host, "example.com", "Widget");
    let widgets = "/apis/example.com/v1/namespaces/default/widgets";
    let spec = |namespace: &str, user: &str| {
        json!({
            "targets": [{"namespace": namespace}, {"name": "none"}],
            "selector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "owner": {"apiVersion": "v1", "kind": "Namespace", "name": namespace},
            "subjects": [{"kind": "User", "name": user}],
            "undeclared": {"namespace": "shop"},
        })
    };
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec("shop", "ann")});
    eventually("the CRD to be usable", || {
        other.admin.post(widgets, &widget).result()
    });
    tenant
        .admin
        .kubectl_with_input("apply -f -", &widget.to_string())
        .ok();
    assert!(
        tenant
            .admin
            .kubectl_with_input("apply -f -", &widget.to_string())
            .ok()
            .contains("unchanged")
    );

    let path = format!("{widgets}/a");
    let mut expected = spec(&tenant.host_namespace("shop"), &tenant.host_subject("ann"));
    expected["selector"]["matchExpressions"] =
        json!([{"key": "kubeveil.dev/tenant", "operator": "In", "values": [tenant.name]}]);
    assert_eq!(tenant.stored(&path)["spec"], expected);

    // A custom resource's list has its items before its kind and metadata.
    let list = tenant.admin.get("/apis/example.com/v1/widgets").ok();
    assert_eq!(
        (names(&list), &list["items"][0]["spec"]),
        (vec!["default/a".into()], &widget["spec"])
    );
    let mut watch = tenant.admin.watch(&format!(
        "/apis/example.com/v1/widgets?watch=1&resourceVersion={}",
        version(&list)
    ));
    other.admin.delete(&path).ok();
    tenant
        .admin
        .patch(&path, &json!({"spec": {"targets": [{"namespace": "lab"}]}}))
        .ok();
    assert_eq!(
        watch.event()["object"]["spec"]["targets"],
        json!([{"namespace": "lab"}])
    );
    assert_eq!(
        tenant.stored(&path)["spec"]["targets"][0]["namespace"],
        tenant.host_namespace("lab")
    );
    assert!(
        tenant
            .admin
            .kubectl("get widgets -A")
            .ok()
            .contains("default")
    );
    eventually("its OpenAPI", || {
        tenant.admin.kubectl("explain widgets").result()
    });
}

#[test]
fn a_shared_crd_that_is_installed_later_is_picked_up() {
    let tenant = Tenant::create();
    let gadgets = "/apis/late.example.com/v1/namespaces/default/gadgets";
    let is_shown = || {
        discover(&tenant.admin)
            .iter()
            .any(|resource| resource.plural == "gadgets")
    };
    assert!(!is_shown());
    assert_eq!(tenant.admin.get(gadgets).status, 404);

    install_crd(&tenant.host, "late.example.com", "Gadget");
    wait_until("discovery to show it", is_shown);
    let gadget =
        json!({"apiVersion": "late.example.com/v1", "kind": "Gadget", "metadata": {"name": "a"}});
    tenant.admin.post(gadgets, &gadget).ok();
    assert_eq!(
        names(&tenant.admin.get("/apis/late.example.com/v1/gadgets").ok()),
        ["default/a"]
    );
    tenant
        .admin
        .get(&format!("{CRDS}/gadgets.late.example.com"))
        .ok();
}

#[test]
fn a_crd_that_is_not_shared_is_neither_shown_nor_usable() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "example.com", "Widget");
    install_crd(&tenant.host, "example.com", "Lever");
    eventually("the shared CRD to be seen", || {
        tenant.admin.get("/apis/example.com/v1/widgets").result()
    });

    assert!(
        discover(&tenant.admin)
            .iter()
            .all(|resource| resource.plural != "levers")
    );
    let mut crds = names(&tenant.admin.get(CRDS).ok());
    crds.retain(|name| name != "gadgets.late.example.com");
    assert_eq!(crds, ["widgets.example.com"]);
    tenant
        .admin
        .get(&format!("{CRDS}/levers.example.com"))
        .fails(404);
    let lever = json!({"apiVersion": "example.com/v1", "kind": "Lever", "metadata": {"name": "a"}});
    for response in [
        tenant
            .admin
            .post("/apis/example.com/v1/namespaces/default/levers", &lever),
        tenant.admin.get("/apis/example.com/v1/levers"),
        tenant
            .admin
            .get("/apis/example.com/v1/levers?watch=1&timeoutSeconds=1"),
    ] {
        assert!(matches!(response.status, 403 | 404), "{response:?}");
    }
}
