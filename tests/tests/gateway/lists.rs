//! Lists across all of a tenant's namespaces.

use kubeveil_tests::{Client, Gateway, Tenant, Value, eventually, json, names, query};

use crate::support::{MARKED, PROTOBUF, TABLE, configmaps, create_marked, text, version};

/// Three ConfigMaps in each of three namespaces, and an empty one between them.
fn stocked() -> (Tenant<'static>, Vec<String>) {
    let tenant = Tenant::create();
    let mut all = Vec::new();
    tenant.admin.create_namespace("bare");
    for namespace in ["c", "a", "b"] {
        tenant.admin.create_namespace(namespace);
        for name in ["z", "x", "y"] {
            create_marked(&tenant.admin, namespace, name);
            all.push(format!("{namespace}/{name}"));
        }
    }
    all.sort();
    (tenant, all)
}

fn page(client: &Client, accept: &str, limit: usize, after: &Value) -> Value {
    let limit = limit.to_string();
    let pairs = [
        ("labelSelector", "marked"),
        ("limit", &limit),
        ("continue", text(&after["metadata"]["continue"])),
    ];
    client
        .request("GET", &query("/api/v1/configmaps", &pairs))
        .header("accept", accept)
        .send()
        .ok()
}

fn has_more(page: &Value) -> bool {
    !text(&page["metadata"]["continue"]).is_empty()
}

#[test]
fn pages_of_any_size_and_form_add_up_to_the_whole_list() {
    let (tenant, all) = stocked();
    assert_eq!(names(&tenant.admin.get(MARKED).ok()), all);
    let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    for (accept, kind) in [
        ("application/json", "ConfigMapList"),
        (TABLE, "Table"),
        (metadata, "PartialObjectMetadataList"),
    ] {
        for limit in [1, 2, 3, 9, 10] {
            let mut seen = Vec::new();
            let mut last = Value::Null;
            while last.is_null() || has_more(&last) {
                last = page(&tenant.admin, accept, limit, &last);
                assert!(
                    last["kind"] == kind && names(&last).len() <= limit,
                    "{last}"
                );
                seen.extend(names(&last));
            }
            assert_eq!(seen, all, "{kind} in pages of {limit}");
        }
    }
    let protobuf = tenant
        .admin
        .request("GET", MARKED)
        .header("accept", &format!("{PROTOBUF},application/json"))
        .send();
    assert_eq!(protobuf.status, 200, "{protobuf:?}");
    assert_eq!(
        tenant
            .admin
            .kubectl("get configmaps -A -l marked --chunk-size=2 --no-headers")
            .ok()
            .lines()
            .count(),
        9
    );
}

#[test]
fn pages_are_one_snapshot_and_continue_on_any_replica() {
    let (tenant, all) = stocked();
    let replica = Gateway::replica().start();
    let clients = [tenant.admin.clone(), tenant.admin.at(&replica.url())];
    let first = page(&clients[0], "application/json", 2, &Value::Null);

    tenant.admin.delete(&format!("{}/x", configmaps("c"))).ok();
    create_marked(&tenant.admin, "b", "later");
    tenant.admin.create_namespace("d");
    create_marked(&tenant.admin, "d", "later");

    let mut seen = names(&first);
    let mut last = first.clone();
    for client in clients.iter().cycle().skip(1) {
        last = page(client, "application/json", 2, &last);
        assert_eq!(version(&last), version(&first));
        seen.extend(names(&last));
        if !has_more(&last) {
            break;
        }
    }
    assert_eq!(seen, all);

    let exact = format!(
        "{MARKED}&resourceVersionMatch=Exact&resourceVersion={}",
        version(&first)
    );
    assert_eq!(names(&tenant.admin.get(&exact).ok()), all);
    eventually("a cached list to catch up", || {
        let cached = names(
            &tenant
                .admin
                .get(&format!("{MARKED}&resourceVersion=0"))
                .ok(),
        );
        if cached.contains(&"d/later".into()) {
            Ok(())
        } else {
            Err(cached)
        }
    });
}

#[test]
fn a_continue_token_is_sealed_and_bound_to_its_tenant_and_resource() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let first = tenant.admin.get("/api/v1/configmaps?limit=1").ok();
    let token = text(&first["metadata"]["continue"]);
    let next = |client: &Client, path, token: &str| {
        client.get(&query(path, &[("limit", "1"), ("continue", token)]))
    };
    assert_eq!(
        names(&next(&tenant.admin, "/api/v1/configmaps", token).ok()),
        ["kube-system/kube-root-ca.crt"]
    );

    let mut altered = token.to_owned();
    altered.replace_range(10..11, if &token[10..11] == "A" { "B" } else { "A" });
    let of_host = tenant.host.get("/api/v1/configmaps?limit=1").ok();
    for (client, path, token) in [
        (&other.admin, "/api/v1/configmaps", token),
        (&tenant.admin, "/api/v1/secrets", token),
        (&tenant.admin, "/api/v1/configmaps", &altered),
        (
            &tenant.admin,
            "/api/v1/configmaps",
            text(&of_host["metadata"]["continue"]),
        ),
    ] {
        let refusal = next(client, path, token);
        assert!(
            matches!(refusal.status, 400 | 410) && refusal.json()["kind"] == "Status",
            "{refusal:?}"
        );
    }
}

#[test]
fn namespaces_are_listed_in_pages_and_by_selector() {
    let tenant = Tenant::create();
    for (name, team) in [("shop", "blue"), ("lab", "green")] {
        tenant
            .admin
            .post(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": name, "labels": {"team": team}}}),
            )
            .ok();
    }
    let listed = |flags: &str| {
        let table = tenant
            .admin
            .kubectl(&format!("get namespaces --no-headers {flags}"))
            .ok();
        table
            .lines()
            .map(|line| line.split(' ').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(listed("--chunk-size=1"), "default kube-system lab shop");
    assert_eq!(listed("-l team"), "lab shop");
    assert_eq!(
        listed("-l team!=blue,kubernetes.io/metadata.name!=default"),
        "kube-system lab"
    );
    assert_eq!(
        listed("--field-selector metadata.name!=lab,status.phase=Active"),
        "default kube-system shop"
    );

    // A token is for the client alone to hold, so it must not show where the host's list goes on.
    let first = tenant.admin.get("/api/v1/namespaces?limit=1").ok();
    let decoded = base64::Engine::decode(
        &base64::engine::general_purpose::URL_SAFE_NO_PAD,
        text(&first["metadata"]["continue"]),
    );
    tenant
        .admin
        .check("a continue token", &decoded.unwrap_or_default());
    assert!(has_more(&first));
}

#[test]
fn a_bad_selector_gets_the_servers_own_refusal() {
    let tenant = Tenant::create();
    // The gateway reads with a limit. Without one, 1.30 calls a bad version its own fault.
    let paged = if tenant.host.minor_version() == 30 {
        "&limit=1"
    } else {
        ""
    };
    for query in [
        "fieldSelector=spec.absent%3Dx",
        "labelSelector=a%20b%20c",
        "resourceVersion=x",
        "limit=x",
    ] {
        let path = format!("/api/v1/configmaps?{query}");
        let expected = tenant.host.get(&format!("{path}{paged}"));
        let actual = tenant.admin.get(&path);
        assert!(
            expected.status >= 400 && actual.status == expected.status,
            "{expected:?}, but {actual:?}"
        );
    }
}

#[test]
fn versions_mean_what_they_do_on_the_host() {
    let tenant = Tenant::create();
    let version =
        tenant.admin.get("/api/v1/configmaps").ok()["metadata"]["resourceVersion"].clone();
    let version = version.as_str().unwrap();
    tenant.admin.kubectl("create configmap later").ok();
    let page = tenant
        .admin
        .get(&format!(
            "/api/v1/configmaps?limit=100&resourceVersion={version}"
        ))
        .ok();
    assert!(
        page["metadata"]["resourceVersion"] == version && !page.to_string().contains("later"),
        "{page}"
    );

    for (parameters, code) in [
        ("resourceVersion=1&resourceVersionMatch=Bogus", 422),
        ("resourceVersionMatch=Exact", 422),
        ("resourceVersion=0&resourceVersionMatch=Exact", 422),
        (
            "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&resourceVersion=999999999",
            504,
        ),
    ] {
        tenant
            .admin
            .get(&format!("/api/v1/configmaps?{parameters}"))
            .fails(code);
    }
}
