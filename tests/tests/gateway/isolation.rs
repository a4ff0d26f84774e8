//! Two tenants each own a `shop`, and neither reaches the other's, whatever it asks for.

use kubeveil_tests::{Tenant, Value, json, names, query};

use crate::support::{MARKED, configmaps, create_marked, each, text};

fn with_shop(owner: &str) -> Tenant<'static> {
    let tenant = Tenant::create();
    tenant.admin.create_namespace("shop");
    let stock = json!({"metadata": {"name": "stock", "labels": {"marked": "yes"}}, "data": {"owner": owner}});
    tenant.admin.post(&configmaps("shop"), &stock).ok();
    tenant
}

#[test]
fn each_tenant_has_a_shop_of_its_own() {
    let ann = with_shop("ann");
    let bob = with_shop("bob");
    for (tenant, owner) in [(&ann, "ann"), (&bob, "bob")] {
        assert_eq!(
            tenant.stored("/api/v1/namespaces/shop/configmaps/stock")["data"]["owner"],
            owner
        );
        assert_eq!(
            names(&tenant.admin.get("/api/v1/namespaces").ok()),
            ["default", "kube-system", "shop"]
        );
        let all = tenant.admin.get(MARKED).ok();
        assert_eq!(
            each(&all["items"])
                .map(|item| text(&item["data"]["owner"]))
                .collect::<Vec<_>>(),
            [owner]
        );
        // The host has objects of these names too.
        for path in [
            "/api/v1/namespaces/default/services/kubernetes",
            "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
        ] {
            let [shown, hosts] = [&tenant.admin, &tenant.host].map(|client| client.get(path).ok());
            assert_ne!(shown["metadata"]["uid"], hosts["metadata"]["uid"]);
        }
    }

    let mut watch = bob.admin.watch(&format!("{MARKED}&watch=1"));
    ann.admin
        .patch(
            "/api/v1/namespaces/shop/configmaps/stock",
            &json!({"data": {"sold": "1"}}),
        )
        .ok();
    ann.admin.delete("/api/v1/namespaces/shop/configmaps").ok();
    ann.admin.delete("/api/v1/namespaces/shop").ok();
    create_marked(&bob.admin, "shop", "last");
    assert_eq!(
        watch.summaries_until("ADDED shop/last"),
        ["ADDED shop/stock", "ADDED shop/last"]
    );
    assert_eq!(
        bob.admin.get("/api/v1/namespaces/shop").ok()["status"]["phase"],
        "Active"
    );
}

#[test]
fn no_spelling_of_a_name_reaches_the_other_tenant() {
    let ann = with_shop("ann");
    let bob = with_shop("private-to-bob");
    let client = ann.admin.unchecked();
    let theirs = bob.host_namespace("shop");
    let snapshot = || -> [Value; 2] {
        [
            bob.stored(&configmaps("shop"))["items"].take(),
            bob.stored("/api/v1/namespaces/shop"),
        ]
    };
    let before = snapshot();

    let spellings = [
        theirs.clone(),
        theirs.to_uppercase(),
        theirs.replace('-', "%2D"),
        format!("../{theirs}"),
        format!("shop/../{theirs}"),
        format!("shop%2F..%2F{theirs}"),
        format!("shop/%2E%2E/{theirs}"),
        format!("/{theirs}"),
        format!("host:{theirs}"),
        format!("{theirs}%00"),
        format!("{theirs}%3F"),
    ];
    let patch = json!({"metadata": {"labels": {"taken": "yes"}}}).to_string();
    for spelling in spellings {
        for rest in ["", "/configmaps", "/configmaps/stock"] {
            for method in ["GET", "PATCH", "DELETE"] {
                let request = client
                    .request(method, &format!("/api/v1/namespaces/{spelling}{rest}"))
                    .http1();
                let request = if method == "PATCH" {
                    request.body("application/merge-patch+json", patch.clone())
                } else {
                    request
                };
                let response = request.send();
                let is_empty = response.status == 200
                    && rest == "/configmaps"
                    && names(&response.json()).is_empty();
                assert!(
                    is_empty || (400..500).contains(&response.status),
                    "{response:?}"
                );
                assert!(!response.text().contains("private-to-bob"), "{response:?}");
            }
        }
    }

    for selector in [
        format!("metadata.namespace={theirs}"),
        "metadata.namespace!=shop,metadata.name=stock".into(),
    ] {
        assert_eq!(
            names(
                &client
                    .get(&query(
                        "/api/v1/configmaps",
                        &[("fieldSelector", &selector)]
                    ))
                    .ok()
            ),
            [""; 0]
        );
    }
    for (key, selector) in [
        ("fieldSelector", format!("metadata.name={theirs}")),
        (
            "labelSelector",
            format!("kubernetes.io/metadata.name={theirs}"),
        ),
        ("labelSelector", format!("kubeveil.dev/tenant={}", bob.name)),
        ("labelSelector", "!kubeveil.dev/tenant".into()),
    ] {
        assert_eq!(
            names(
                &client
                    .get(&query("/api/v1/namespaces", &[(key, &selector)]))
                    .ok()
            ),
            [""; 0],
            "{selector}"
        );
    }
    let planted = json!({"metadata": {"name": "planted", "namespace": theirs}});
    client.post(&configmaps("shop"), &planted).fails(400);
    client.post(&configmaps(&theirs), &planted).fails(404);
    assert!(client.delete("/api/v1/namespaces").status >= 400);

    // To the first tenant, that name is free.
    client.create_namespace(&theirs);
    client.post(&configmaps(&theirs), &planted).ok();
    let stored = ann.stored(&format!("{}/planted", configmaps(&theirs)));
    assert_eq!(stored["metadata"]["namespace"], ann.host_namespace(&theirs));
    assert_eq!(snapshot(), before);
}

#[test]
fn a_tenant_cannot_bind_pods_to_nodes() {
    let tenant = Tenant::create();
    let binding = json!({"metadata": {"name": "web"}, "target": {"kind": "Node", "name": "any"}});
    for resource in ["bindings", "pods/web/binding"] {
        tenant
            .admin
            .post(&format!("/api/v1/namespaces/default/{resource}"), &binding)
            .fails(403);
    }
}

#[test]
fn a_foreign_name_that_the_host_wrote_is_marked_and_cannot_be_written_back() {
    let tenant = Tenant::create();
    let bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";
    let binding = json!({
        "metadata": {"name": "monitoring"},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "agent", "namespace": "monitoring"}],
    });
    let stored = tenant.host.post(&tenant.host_path(bindings), &binding).ok();
    let path = format!("{bindings}/monitoring");
    let seen = tenant.admin.get(&path).ok();
    assert_eq!(seen["subjects"][0]["namespace"], "host:monitoring");
    let refusal = tenant.admin.put(&path, &seen);
    assert!(
        (400..500).contains(&refusal.status) && refusal.text().contains("host:monitoring"),
        "{refusal:?}"
    );
    assert_eq!(tenant.stored(&path), stored);
}

#[test]
#[should_panic(expected = "shows a host name to a tenant")]
fn the_harness_notices_a_host_name() {
    let tenant = Tenant::create();
    let _ = tenant
        .host
        .checked()
        .get(&tenant.host_path("/api/v1/namespaces/default"));
}
