//! Names of the full 63 characters.

use kubeveil_tests::{Tenant, json, names, wait_until};

use super::NAMESPACES;
use crate::support::{MARKED, configmaps, create_marked, version};

#[test]
fn a_name_can_have_63_characters() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let [one, other] = ["1", "2"].map(|end| "a".repeat(62) + end);
    let start = admin.get(MARKED).ok();

    let missing = admin.get(&format!("{NAMESPACES}/{one}")).fails(404);
    assert_eq!(missing, format!("namespaces {one:?} not found"));
    let tried = admin
        .kubectl(&format!("create namespace {one} --dry-run=server -o json"))
        .json();
    assert_eq!(
        tried["metadata"]["labels"]["kubernetes.io/metadata.name"],
        one
    );
    admin.kubectl(&format!("create namespace {one}")).ok();
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}});
    admin
        .kubectl_with_input("apply --server-side -f -", &manifest.to_string())
        .ok();
    assert_eq!(
        names(&admin.get(NAMESPACES).ok()),
        [&*one, &other, "default", "kube-system"]
    );

    admin
        .kubectl(&format!(
            "create clusterrolebinding app --clusterrole edit --serviceaccount {one}:app"
        ))
        .ok();
    let account = tenant.service_account(&one, "app");
    create_marked(&account, &other, "settings");
    let conflict = admin.post(NAMESPACES, &manifest).fails(409);
    assert_eq!(conflict, format!("namespaces {other:?} already exists"));
    assert_eq!(
        names(&account.get(MARKED).ok()),
        [format!("{other}/settings")]
    );
    assert_eq!(
        admin
            .get(&format!("{}?labelSelector=marked", configmaps(&one)))
            .ok()["items"],
        json!([])
    );

    let path = format!("{NAMESPACES}/{other}");
    admin.delete(&path).ok();
    wait_until("the namespace to be gone", || {
        admin.get(&path).status == 404
    });
    let mut resumed = admin.watch(&format!(
        "{MARKED}&watch=1&resourceVersion={}",
        version(&start)
    ));
    let events = ["ADDED", "DELETED"].map(|kind| format!("{kind} {other}/settings"));
    assert_eq!(resumed.summaries_until(&events[1]), events);
}
