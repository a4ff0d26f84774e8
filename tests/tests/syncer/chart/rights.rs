//! The chart's rights, for the syncers that other tests start.

use kubeveil_tests::{Client, Release, Value, eventually, json};

use crate::support::Json;

/// Gives the service account `name` what the chart would for a syncer with these flags, and takes
/// away the rest.
pub(crate) fn grant(host: &Client, name: &str, namespace: &str, flags: &[String]) {
    let mut objects =
        Release::new(host, "kubeveil-syncer", name, namespace).objects(&values_for(flags));
    objects.retain(|object| object.text("apiVersion").starts_with("rbac."));
    if !objects.iter().any(|object| object["kind"] == "ClusterRole") {
        let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        let removed = host.delete(&format!("{bindings}/kubeveil-syncer:{namespace}:{name}"));
        assert!(matches!(removed.status, 200 | 404), "{removed:?}");
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    host.kubectl_with_input(
        "apply --server-side --force-conflicts -f -",
        &list.to_string(),
    )
    .ok();

    for rule in objects.iter().flat_map(|role| role.items("rules")) {
        let (resource, subresource) = first(rule, "resources")
            .split_once('/')
            .unwrap_or((first(rule, "resources"), ""));
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "resourceAttributes": {
                "namespace": namespace, "group": first(rule, "apiGroups"), "resource": resource,
                "subresource": subresource, "name": first(rule, "resourceNames"), "verb": first(rule, "verbs"),
            },
        }});
        eventually("the rights to take effect", || {
            let answer = host
                .post(
                    "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                    &review,
                )
                .ok();
            if answer["status"]["allowed"] == true {
                Ok(())
            } else {
                Err(answer)
            }
        });
    }
}

fn first<'a>(rule: &'a Value, list: &str) -> &'a str {
    rule[list][0].as_str().unwrap_or_default()
}

/// The values that bear on the rights.
fn values_for(flags: &[String]) -> Value {
    let mut values = json!({"podSecurity": "unmanaged"});
    for (flag, value) in flags.iter().filter_map(|flag| flag.split_once('=')) {
        match flag {
            "--sync" => {
                for kind in value.split(',') {
                    values["sync"][kind.trim_start_matches('-')]["enabled"] =
                        (!kind.starts_with('-')).into();
                }
            }
            "--config" => {
                values["config"] =
                    serde_saphyr::from_str(&std::fs::read_to_string(value).unwrap()).unwrap()
            }
            "--etcd-servers" => {
                values["etcd"] =
                    json!({"servers": Vec::from_iter(value.split(',')), "tlsSecret": "etcd"})
            }
            "--pod-security" => values["podSecurity"] = value.into(),
            "--service-cidr" => values["serviceCIDR"] = value.into(),
            _ => {}
        }
    }
    values
}
