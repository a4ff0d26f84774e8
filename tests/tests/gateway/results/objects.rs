//! Bodies that do not look like the URL's kind, or that name a namespace in an unusual way.

use kubeveil_tests::{Tenant, json, names, query};

use crate::support::{PROTOBUF, configmaps, create_marked, install_crd};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// `DeleteOptions` in protobuf, with a grace period of 5 s and this UID as a precondition.
fn delete_options(uid: &str) -> Vec<u8> {
    let field =
        |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    let kind = [field(1, b"v1"), field(2, b"DeleteOptions")].concat();
    let options = [vec![8, 5], field(2, &field(1, uid.as_bytes()))].concat();
    [b"k8s\0".to_vec(), field(1, &kind), field(2, &options)].concat()
}

#[test]
fn the_options_of_a_delete_are_not_taken_for_the_object() {
    let tenant = Tenant::create();
    let made = create_marked(&tenant.admin, "default", "a");
    let path = format!("{}/a", configmaps("default"));
    let delete = |uid| {
        tenant
            .admin
            .request("DELETE", &path)
            .body(PROTOBUF, delete_options(uid))
            .send()
    };
    assert!(
        delete("other")
            .fails(409)
            .contains("UID in the precondition (other)")
    );
    delete(made["metadata"]["uid"].as_str().unwrap()).ok();
    tenant.admin.get(&path).fails(404);
}

#[test]
fn an_event_about_a_cluster_scoped_object_reads_back_as_written() {
    let tenant = Tenant::create();
    let core = "/api/v1/namespaces/default/events";
    let newer = "/apis/events.k8s.io/v1/namespaces/default/events";
    let about = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "name": name});
    let local = json!({"kind": "Pod", "namespace": "default", "name": "web"});
    for (name, subject) in [
        ("a", about("Namespace", "kube-system")),
        ("b", about("Node", "one")),
        ("c", local),
    ] {
        let made = tenant
            .admin
            .post(
                core,
                &json!({"metadata": {"name": name}, "involvedObject": subject}),
            )
            .ok();
        assert_eq!(made["involvedObject"], subject);
        assert_eq!(
            tenant.admin.get(&format!("{newer}/{name}")).ok()["regarding"],
            subject
        );
    }
    let selected = |fields| {
        names(
            &tenant
                .admin
                .get(&query(core, &[("fieldSelector", fields)]))
                .ok(),
        )
    };
    assert_eq!(
        selected("involvedObject.namespace="),
        ["default/a", "default/b"]
    );
    assert_eq!(selected("involvedObject.namespace=default"), ["default/c"]);
    assert_eq!(
        selected("involvedObject.kind=Namespace,involvedObject.name=kube-system"),
        ["default/a"]
    );
}

#[test]
fn a_patch_that_names_a_namespace_with_no_kind_is_mapped() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "example.com", "Widget");
    let widgets = "/apis/example.com/v1/namespaces/default/widgets";
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "default"});
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"owner": owner}});
    kubeveil_tests::eventually("the kind to be shared", || {
        tenant.admin.post(widgets, &widget).result()
    });

    let path = format!("{widgets}/a");
    let patched = tenant
        .admin
        .patch(&path, &json!({"spec": {"owner": {"name": "kube-system"}}}))
        .ok();
    assert_eq!(patched["spec"]["owner"]["name"], "kube-system");
    assert_eq!(
        tenant.stored(&path)["spec"]["owner"]["name"],
        tenant.host_namespace("kube-system")
    );
    tenant
        .admin
        .patch(&path, &json!({"spec": {"owner": {"kind": "Node"}}}))
        .ok();
    assert_eq!(tenant.stored(&path)["spec"]["owner"]["name"], "kube-system");
}

#[test]
fn a_release_that_was_refused_can_be_uninstalled() {
    let tenant = Tenant::create();
    for path in [
        format!("{CRDS}/absent.example.com"),
        "/apis/storage.k8s.io/v1/storageclasses/absent".into(),
    ] {
        tenant.admin.get(&path).fails(404);
        tenant.admin.delete(&path).fails(404);
    }
    let chart = r#"mkdir -p chart/templates
        printf 'apiVersion: v2\nname: chart\nversion: 1.0.0\n' >chart/Chart.yaml
        printf 'apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: things}\n' \
          >chart/templates/class.yaml
        helm install refused ./chart --disable-openapi-validation"#;
    tenant.admin.bash(chart).fails("forbidden");
    tenant.admin.bash("helm uninstall refused").ok();
    assert_eq!(
        tenant
            .admin
            .kubectl("get secrets -l owner=helm -o name")
            .ok(),
        ""
    );
}

#[test]
fn a_namespace_from_one_tenant_applies_in_another() {
    let source = Tenant::with_spec(json!({"podSecurity": "privileged"}));
    let target = Tenant::create();
    for (name, verb) in [
        ("a", "apply"),
        ("b", "apply --server-side"),
        ("c", "create"),
        ("d", "replace"),
    ] {
        if verb == "replace" {
            target.admin.create_namespace(name);
        }
        source.admin.create_namespace(name);
        source
            .admin
            .kubectl(&format!("label namespace {name} team=shop"))
            .ok();
        let mut exported = source.admin.get(&format!("/api/v1/namespaces/{name}")).ok();
        let metadata = exported["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
        for _ in 0..if verb == "create" { 1 } else { 2 } {
            target
                .admin
                .unchecked()
                .kubectl_with_input(&format!("{verb} -f -"), &exported.to_string())
                .ok();
        }
        let labels =
            target.stored(&format!("/api/v1/namespaces/{name}"))["metadata"]["labels"].take();
        let ours = [
            "team",
            "kubeveil.dev/tenant",
            "pod-security.kubernetes.io/enforce",
        ]
        .map(|key| &labels[key]);
        assert_eq!(ours, ["shop", &target.name, "baseline"]);
    }
}

#[test]
fn a_table_marks_an_outsider_as_the_object_does() {
    let tenant = Tenant::create();
    let space = tenant.host_namespace("default");
    let subjects = format!(
        "--user ops --group auditors --serviceaccount monitoring:agent --serviceaccount {space}:own"
    );
    tenant
        .host
        .kubectl(&format!(
            "-n {space} create rolebinding visit --clusterrole view {subjects}"
        ))
        .ok();
    let table = tenant.admin.kubectl("get rolebinding visit -o wide").ok();
    for cell in [
        " host:ops ",
        " host:auditors ",
        " host:monitoring/agent, default/own",
    ] {
        assert!(table.contains(cell), "{cell}: {table}");
    }
}
