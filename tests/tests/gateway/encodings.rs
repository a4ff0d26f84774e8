//! Patches, media types, compression and headers.

use kubeveil_tests::{Client, Tenant, Value, eventually, json};

use crate::{
    rules::field::{envelope, member},
    support::{MARKED, PROTOBUF, configmaps},
};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";

fn with_binding() -> (Tenant<'static>, String) {
    let tenant = Tenant::create();
    tenant
        .admin
        .kubectl("create rolebinding r --clusterrole=view --serviceaccount=first:bot")
        .ok();
    (tenant, format!("{BINDINGS}/r"))
}

#[test]
fn every_patch_type_stores_host_names() {
    let (tenant, path) = with_binding();
    let subject =
        |namespace: &str| json!({"kind": "ServiceAccount", "name": "bot", "namespace": namespace});
    let replace =
        |pointer, value| json!([{"op": "replace", "path": pointer, "value": value}]).to_string();
    let applied = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r, labels: {to: &ns f}},
        subjects: [{kind: ServiceAccount, name: bot, namespace: *ns}]}";
    for (kind, patch, namespace) in [
        (
            "json-patch+json",
            replace("/subjects/0/namespace", json!("a")),
            "a",
        ),
        ("json-patch+json", replace("/subjects/0", subject("b")), "b"),
        (
            "json-patch+json",
            replace("/subjects", json!([subject("c")])),
            "c",
        ),
        (
            "merge-patch+json",
            json!({"subjects": [subject("d")]}).to_string(),
            "d",
        ),
        (
            "strategic-merge-patch+json",
            json!({"subjects": [subject("e")]}).to_string(),
            "e",
        ),
        ("apply-patch+yaml", applied.into(), "f"),
        (
            "merge-patch+json",
            json!({"subjects": [subject("g")]})
                .to_string()
                .replace("namespace", r"n\u0061mespace"),
            "g",
        ),
    ] {
        let query = if kind.starts_with("apply") {
            "?fieldManager=test&force=true"
        } else {
            ""
        };
        let request = tenant.admin.request("PATCH", &format!("{path}{query}"));
        assert_eq!(
            request
                .body(&format!("application/{kind}"), patch)
                .send()
                .ok()["subjects"],
            json!([subject(namespace)])
        );
        assert_eq!(
            tenant.stored(&path)["subjects"],
            json!([subject(&tenant.host_namespace(namespace))])
        );
    }
}

#[test]
fn a_body_that_cannot_be_mapped_is_refused_and_changes_nothing() {
    let (tenant, path) = with_binding();
    let before = tenant.stored(&path);
    for (kind, patch) in [
        (
            "json-patch+json",
            r#"[{"op":"copy","from":"/metadata/name","path":"/subjects/0/namespace"}]"#,
        ),
        (
            "json-patch+json",
            r#"[{"op":"replace","path":"x/subjects/0/namespace","value":"a"}]"#,
        ),
        (
            "json-patch+json",
            r#"[{"op":"replace","path":"/subjects/0/kind","value":"User"}]"#,
        ),
        (
            "merge-patch+json",
            r#"{"subjects":[{"kind":"ServiceAccount","name":"b","namespace":"a","namespace":"b"}]}"#,
        ),
        ("merge-patch+json", r#"{"subjects":[{"#),
    ] {
        let response = tenant
            .admin
            .request("PATCH", &path)
            .body(&format!("application/{kind}"), patch)
            .send();
        assert!(
            matches!(response.status, 400 | 422) && response.json()["kind"] == "Status",
            "{patch}: {response:?}"
        );
    }
    assert_eq!(tenant.stored(&path), before);
}

#[test]
fn other_media_types_get_415_or_406() {
    let tenant = Tenant::create();
    let path = configmaps("default");
    let body = r#"{"metadata":{"name":"a"}}"#;
    let post = || tenant.admin.request("POST", &path);
    for content_type in [
        "application/cbor",
        "text/plain",
        "application/merge-patch+json",
    ] {
        post().body(content_type, body).send().fails(415);
    }
    post()
        .header("content-encoding", "gzip")
        .body("application/json", body)
        .send()
        .fails(415);
    for content_type in ["application/json", "application/apply-patch+cbor"] {
        tenant
            .admin
            .request("PATCH", &format!("{path}/kube-root-ca.crt"))
            .body(content_type, "{}")
            .send()
            .fails(415);
    }
    for path in [&path, MARKED, "/api/v1/namespaces"] {
        for accept in ["application/cbor", "text/html"] {
            tenant
                .admin
                .request("GET", path)
                .header("accept", accept)
                .send()
                .fails(406);
        }
        for accept in [
            "application/cbor,application/json;q=0.5",
            "*/*",
            "application/*",
        ] {
            tenant
                .admin
                .request("GET", path)
                .header("accept", accept)
                .send()
                .ok();
        }
        let yaml = tenant
            .admin
            .request("GET", path)
            .header("accept", "application/yaml")
            .send();
        assert_eq!(yaml.header("content-type"), "application/yaml");
        let parsed: Value = serde_saphyr::from_str(&yaml.text()).unwrap();
        assert_eq!(parsed["items"], tenant.admin.get(path).ok()["items"]);
    }
    post()
        .body("Application/JSON; charset=utf-8", body)
        .send()
        .ok();
}

#[test]
fn a_protobuf_body_may_hold_fields_of_newer_versions() {
    let tenant = Tenant::create();
    let metadata = [member(1, b"a"), member(3, b"default"), member(999, b"new")].concat();
    let body = envelope(
        "v1",
        "ConfigMap",
        &[member(1, &metadata), member(998, b"new")].concat(),
    );
    tenant
        .admin
        .request("POST", &configmaps("default"))
        .body(PROTOBUF, body)
        .send()
        .ok();
    let stored = tenant.stored(&format!("{}/a", configmaps("default")));
    assert_eq!(
        stored["metadata"]["namespace"],
        tenant.host_namespace("default")
    );
}

#[test]
fn large_responses_are_compressed_only_for_clients_that_ask() {
    let tenant = Tenant::create();
    let big = json!({"metadata": {"name": "big", "labels": {"marked": "yes"}}, "data": {"k": "x".repeat(500_000)}});
    let created = tenant.admin.post(&configmaps("default"), &big).ok();
    for path in [
        MARKED.into(),
        format!("{}?labelSelector=marked&pretty=true", configmaps("default")),
    ] {
        for (asked, expected) in [("gzip", "gzip"), ("identity", ""), ("gzip;q=0", "")] {
            let response = tenant
                .admin
                .request("GET", &path)
                .header("accept-encoding", asked)
                .http1()
                .send();
            assert_eq!(
                response.header("content-encoding"),
                expected,
                "{path} with {asked}"
            );
            assert!(response.ok()["items"][0]["data"] == created["data"]);
        }
    }
    let huge = json!({"metadata": {"name": "huge"}, "data": {"k": "x".repeat(3 << 20)}});
    tenant.admin.post(&configmaps("default"), &huge).fails(413);
}

#[test]
fn warnings_and_errors_name_the_virtual_namespace() {
    let tenant = Tenant::create();
    tenant.admin.create_namespace("shop");
    let policies = "/apis/admissionregistration.k8s.io/v1";
    let selector =
        json!({"matchLabels": {"kubernetes.io/metadata.name": tenant.host_namespace("shop")}});
    let say = |word: &str| json!({"expression": "false", "messageExpression": format!("'{word} in ' + request.namespace")});
    let policy = json!({"metadata": {"name": "warn"}, "spec": {"validations": [say("first"), say("second")], "matchConstraints": {
        "namespaceSelector": selector,
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
    }}});
    tenant
        .host
        .post(&format!("{policies}/validatingadmissionpolicies"), &policy)
        .ok();
    let binding = json!({"metadata": {"name": "warn"}, "spec": {"policyName": "warn", "validationActions": ["Warn"]}});
    tenant
        .host
        .post(
            &format!("{policies}/validatingadmissionpolicybindings"),
            &binding,
        )
        .ok();
    let create = |client: &Client| {
        client.post(
            "/api/v1/namespaces/shop/secrets?dryRun=All",
            &json!({"metadata": {"name": "a"}}),
        )
    };
    eventually("both warnings", || {
        let warnings = format!(
            "{:?}",
            create(&tenant.admin)
                .headers
                .get_all("warning")
                .iter()
                .collect::<Vec<_>>()
        );
        if warnings.contains("first in shop") && warnings.contains("second in shop") {
            Ok(())
        } else {
            Err(warnings)
        }
    });

    let conflict = tenant
        .admin
        .post("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}}));
    assert_eq!(
        conflict.json()["details"],
        json!({"name": "shop", "kind": "namespaces"})
    );
    assert_eq!(conflict.fails(409), r#"namespaces "shop" already exists"#);
    let too_long = tenant
        .admin
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "x".repeat(64)}}),
        )
        .fails(422);
    assert!(too_long.contains("no more than 63"), "{too_long}");
    tenant.admin.delete("/api/v1/namespaces/shop").ok();
    eventually("a refusal", || {
        let response = create(&tenant.admin);
        let is_named = [
            "in namespace shop because",
            r#"namespaces \"shop\" not found"#,
        ]
        .iter()
        .any(|text| response.text().contains(text));
        if is_named { Ok(()) } else { Err(response) }
    });
}
