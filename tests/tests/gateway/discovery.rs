//! Discovery shows what a tenant can use, and nothing else.

use std::collections::BTreeSet;

use kubeveil_tests::{Client, Gateway, Tenant, eventually, json, names};

use crate::support::{discover, each, install_crd, text, version};

/// As Argo CD does, for which one refusal fails a sync.
fn list_and_watch_all(client: &Client) -> BTreeSet<String> {
    let mut listed = BTreeSet::new();
    for resource in discover(client)
        .into_iter()
        .filter(|resource| resource.verbs.contains(&"list".into()))
    {
        let scopes: &[_] = if resource.is_namespaced {
            &["", "/namespaces/default"]
        } else {
            &[""]
        };
        for scope in scopes {
            let path = format!("{}{scope}/{}", resource.api(), resource.plural);
            let list = client.get(&format!("{path}?limit=500")).ok();
            assert_eq!(
                list["kind"],
                format!("{}List", text(&resource.kind["kind"])),
                "{path}"
            );
            if resource.verbs.contains(&"watch".into()) {
                client.watch(&format!(
                    "{path}?watch=1&resourceVersion={}",
                    version(&list)
                ));
                let mut watch = client.watch(&format!("{path}?watch=1"));
                if !names(&list).is_empty() {
                    assert_eq!(watch.event()["type"], "ADDED", "{path}");
                }
            }
        }
        listed.insert(resource.qualified());
    }
    listed
}

#[test]
fn every_kind_that_discovery_shows_can_be_listed_and_watched() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "example.com", "Widget");
    eventually("the CRD to be seen", || {
        tenant.admin.get("/apis/example.com/v1/widgets").result()
    });
    let listed = list_and_watch_all(&tenant.admin);
    for expected in [
        "pods",
        "namespaces",
        "deployments.apps",
        "clusterroles.rbac.authorization.k8s.io",
        "customresourcedefinitions.apiextensions.k8s.io",
        "ingressclasses.networking.k8s.io",
        "priorityclasses.scheduling.k8s.io",
        "runtimeclasses.node.k8s.io",
        "storageclasses.storage.k8s.io",
        "widgets.example.com",
    ] {
        assert!(listed.contains(expected), "{expected} is not in {listed:?}");
    }
}

#[test]
fn both_forms_of_discovery_show_the_same() {
    let tenant = Tenant::create();
    let is_built_in = |name: &str| !name.contains("example.");
    let aggregated = discover(&tenant.admin)
        .into_iter()
        .map(|found| (format!("{}/{}", found.api(), found.plural), found.verbs));
    let aggregated: BTreeSet<_> = aggregated.filter(|(path, _)| is_built_in(path)).collect();

    let groups = tenant.admin.get("/apis").ok();
    let versions = each(&groups["groups"]).flat_map(|group| each(&group["versions"]));
    let apis = versions
        .map(|version| format!("/apis/{}", text(&version["groupVersion"])))
        .chain(["/api/v1".into()]);
    let mut plain = BTreeSet::new();
    for api in apis.filter(|api| is_built_in(api)) {
        let list = tenant.admin.get(&api).ok();
        for resource in
            each(&list["resources"]).filter(|resource| !text(&resource["name"]).contains('/'))
        {
            let verbs: Vec<String> = each(&resource["verbs"])
                .map(|verb| text(verb).into())
                .collect();
            plain.insert((format!("{api}/{}", text(&resource["name"])), verbs));
        }
    }
    assert_eq!(
        plain.symmetric_difference(&aggregated).collect::<Vec<_>>(),
        Vec::<&(String, Vec<String>)>::new()
    );
    assert!(plain.contains(&(
        "/apis/storage.k8s.io/v1/storageclasses".into(),
        ["get", "list", "watch"].map(String::from).into()
    )));
}

#[test]
fn what_discovery_hides_is_refused_by_name() {
    let tenant = Tenant::create();
    let of_host = discover(&tenant.host);
    let shown: BTreeSet<_> = discover(&tenant.admin)
        .iter()
        .map(|resource| resource.qualified())
        .collect();
    assert!(shown.contains("tenants.kubeveil.dev"), "{shown:?}");
    for resource in of_host
        .iter()
        .filter(|resource| !resource.is_namespaced && !shown.contains(&resource.qualified()))
        // The kinds of other tests' tenants do not exist for this one.
        .filter(|resource| !resource.qualified().contains(".zz."))
    {
        let path = format!("{}/{}", resource.api(), resource.plural);
        for response in [
            tenant.admin.get(&path),
            tenant.admin.post(&path, &json!({})),
            tenant.admin.delete(&path),
        ] {
            let message = response.fails(403);
            assert!(
                message.contains(&resource.plural) && message.contains("syncer"),
                "{message}"
            );
        }
    }
    for path in [
        "/metrics",
        "/logs/",
        "/debug/pprof/",
        "/api/v1/nodes/any/proxy/pods",
    ] {
        tenant.admin.get(path).fails(403);
    }
}

#[test]
fn harmless_cluster_scoped_kinds_can_be_read_and_not_changed() {
    let tenant = Tenant::create();
    let classes = "/apis/storage.k8s.io/v1/storageclasses";
    let class = |name| json!({"metadata": {"name": name}, "provisioner": "example.com/none"});
    tenant.host.post(classes, &class("fast")).ok();
    assert!(
        tenant
            .admin
            .kubectl("get storageclasses")
            .ok()
            .contains("fast")
    );
    tenant.admin.post(classes, &class("mine")).fails(403);
    tenant
        .admin
        .patch(&format!("{classes}/fast"), &json!({}))
        .fails(403);
    tenant.admin.delete(&format!("{classes}/fast")).fails(403);
    tenant.admin.delete(classes).fails(403);

    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    tenant
        .host
        .post(roles, &json!({"metadata": {"name": "operators-own"}}))
        .ok();
    let shown = names(&tenant.admin.get(roles).ok());
    assert!(
        shown.contains(&"edit".into()) && !shown.contains(&"operators-own".into()),
        "{shown:?}"
    );
    let [hidden, absent] = ["operators-own", "absent"]
        .map(|name| tenant.admin.get(&format!("{roles}/{name}")).fails(404));
    assert_eq!(hidden.replace("operators-own", "absent"), absent);
}

#[test]
fn nodes_can_be_read_where_the_operator_allows() {
    let tenant = Tenant::create();
    let replica = Gateway::replica().config("readNodes: true\n").start();
    let client = tenant.admin.at(&replica.url());
    let node = json!({"metadata": {"name": "made-up"}, "spec": {"taints": [{"key": "unused", "effect": "NoSchedule"}]}});
    tenant.host.post("/api/v1/nodes", &node).ok();
    assert!(client.kubectl("get nodes").ok().contains("made-up"));
    client.patch("/api/v1/nodes/made-up", &json!({})).fails(403);
    tenant.admin.get("/api/v1/nodes/made-up").fails(404);
    tenant.host.delete("/api/v1/nodes/made-up").ok();
}
