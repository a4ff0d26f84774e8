//! The commands that only print.

use std::fs;

use kubeveil_tests::{Output, PATIENCE, Process, Tenant, Value, eventually, folder, json, run};

use super::kubeveil;
use crate::support::each;

fn explain(flags: &str, input: &str) -> Output {
    let command = kubeveil(&format!("explain -f - {flags}"));
    Output::of(Process::with_input(&command, input.as_bytes()), PATIENCE)
}

fn has_row(table: &str, cells: &[&str]) -> bool {
    table.lines().any(|row| {
        row.split_whitespace()
            .take(cells.len())
            .eq(cells.iter().copied())
    })
}

#[test]
fn describe_shows_conditions_and_the_use_of_quota() {
    let spec =
        json!({"namespaceQuota": {"secrets": 5}, "access": [{"role": "view", "users": ["ann"]}]});
    let tenant = Tenant::with_spec(spec);
    tenant.admin.kubectl("create secret generic one").ok();
    let gateway = tenant.gateway();
    let describe = format!("tenant describe {}", tenant.name);
    let text = eventually("the quota to be counted", || {
        let text = gateway.kubeveil(&describe).ok();
        if has_row(&text, &["default", "secrets", "1", "5"]) {
            Ok(text)
        } else {
            Err(text)
        }
    });
    assert!(
        has_row(&text, &["Ready", "True"]) && has_row(&text, &["view", "User", "ann"]),
        "{text}"
    );
    let data = gateway.kubeveil(&format!("{describe} -o json")).json();
    assert_eq!(
        data["namespaces"][0]["quota"],
        json!({"secrets": {"used": "1", "hard": "5"}})
    );

    let listed = gateway.kubeveil("tenant list -o json").json();
    assert!(
        each(&listed["items"])
            .any(|item| item["kind"] == "Tenant" && item["metadata"]["name"] == tenant.name)
    );
    let yaml = gateway.kubeveil("tenant list -o yaml").ok();
    let read_back = tenant
        .host
        .kubectl_with_input("label --local -f - a=b -o name", &yaml)
        .ok();
    assert!(
        read_back.contains(&format!("tenant.kubeveil.dev/{}\n", tenant.name)),
        "{read_back}"
    );
}

#[test]
fn explain_maps_paths_both_ways() {
    for (seen, sent) in [
        (
            "/api/v1/namespaces/shop/pods/web/log?follow=true",
            "/api/v1/namespaces/acme--shop/pods/web/log?follow=true",
        ),
        ("/api/v1/namespaces/shop", "/api/v1/namespaces/acme--shop"),
        (
            "/api/v1/pods?fieldSelector=metadata.namespace%3Dshop%2Cmetadata.name%3Dacme--x",
            "/api/v1/pods?fieldSelector=metadata.namespace%3Dacme--shop%2Cmetadata.name%3Dacme--x",
        ),
    ] {
        assert_eq!(
            run(&kubeveil(&format!("explain -t acme {seen}")))
                .ok()
                .trim_end(),
            sent
        );
        assert_eq!(
            run(&kubeveil(&format!("explain -t acme --to tenant {sent}")))
                .ok()
                .trim_end(),
            seen
        );
    }
    run(&kubeveil(
        "explain -t acme --to tenant /api/v1/namespaces/other--shop/pods",
    ))
    .fails("not the tenant's");
    let of_length = |length| {
        let name = "x".repeat(length);
        run(&kubeveil(&format!(
            "explain -t acme /api/v1/namespaces/{name}/pods"
        )))
    };
    assert!(of_length(63).ok().contains("/acme---x"));
    assert!(of_length(64).stderr.contains("up to 63"));
    run(&kubeveil("explain -t acme pod.yaml")).fails("give -f");
    assert!(
        run(&kubeveil("explain -t acme /api/v1/persistentvolumes"))
            .stderr
            .contains("refuses")
    );
}

#[test]
fn explain_gives_what_the_gateway_stores() {
    let tenant = Tenant::create();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": "readers", "namespace": "default"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [
            {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "ann"},
            {"kind": "ServiceAccount", "namespace": "ci", "name": "bot"},
        ],
    });
    let bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";
    let seen = tenant.admin.post(bindings, &binding).ok();
    let stored = tenant.stored(&format!("{bindings}/readers"));
    let flags = format!("-t {} -o json", tenant.name);
    assert_eq!(explain(&flags, &seen.to_string()).json(), stored);
    assert_eq!(
        explain(&format!("{flags} --to tenant"), &stored.to_string()).json(),
        seen
    );
    let table = explain("-t acme", &binding.to_string()).ok();
    assert!(
        has_row(
            &table,
            &[
                "RoleBinding/readers",
                "subjects[0].name",
                "ann",
                "kubeveil:acme:ann"
            ]
        ),
        "{table}"
    );
}

#[test]
fn explain_follows_the_rules_of_a_configuration_file() {
    let config = folder("config").join("gateway.yaml");
    let shared = "{group: a.test, resource: probes, namespaceFields: [{path: spec.target, holds: namespace}]}";
    fs::write(
        &config,
        format!("apiVersion: kubeveil.dev/v1alpha1\nsharedResources: [{shared}]\n"),
    )
    .unwrap();
    let probe = "apiVersion: a.test/v1\nkind: Probe\nmetadata: {name: p}\nspec: {target: shop}\n";
    let configured = explain(
        &format!("-t acme -o json --config {}", config.display()),
        probe,
    );
    assert_eq!(configured.stderr, "");
    assert_eq!(configured.json()["spec"]["target"], "acme--shop");
    let plain = explain("-t acme -o json", probe);
    assert!(plain.stderr.contains("sharedResources"), "{plain:?}");
    assert_eq!(plain.json()["spec"]["target"], "shop");
}

#[test]
fn the_version_is_the_crates() {
    assert_eq!(
        run(&kubeveil("--version")).ok(),
        concat!("kubeveil ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn with_json_logs_even_the_last_error_is_json() {
    let output = run(&kubeveil(
        "tenant list --log-format json --log-level off --kubeconfig absent",
    ));
    let line: Value =
        serde_json::from_str(&output.fails("cannot read the kubeconfig absent")).unwrap();
    assert_eq!(line["level"], "ERROR");
}
