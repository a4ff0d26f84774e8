//! What the chart makes of its values.

use std::fs;

use kubeveil_tests::{Gateway, Host, Release, Value, json, source};

fn release() -> Release {
    Release::new(&Host::shared().admin, "kubeveil", "gateway", "default")
}

fn documents(path: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(source("..").join(path)).unwrap()).unwrap()
}

#[test]
fn its_copies_agree_with_what_init_installs() {
    let chart = |path: &str| documents(&format!("deploy/helm/kubeveil/{path}")).remove(0);
    assert_eq!(
        chart("crds/tenants.yaml"),
        documents("gateway/manifests/crd.yaml")[0]
    );
    let manifests = documents("gateway/manifests/gateway.yaml");
    let role = manifests
        .iter()
        .find(|object| object["kind"] == "ClusterRole")
        .unwrap();
    assert_eq!(chart("files/serve-rules.yaml"), role["rules"]);
    for name in ["kubeveil", "kubeveil-syncer"] {
        assert_eq!(
            documents(&format!("deploy/helm/{name}/Chart.yaml"))[0]["appVersion"],
            env!("CARGO_PKG_VERSION")
        );
    }
}

#[test]
fn the_host_accepts_every_value() {
    let values = json!({
        "image": {"repository": "registry.example.com:5000/kubeveil", "tag": 7},
        "imagePullSecrets": [{"name": "registry"}],
        "replicas": 3,
        "service": {
            "type": "LoadBalancer", "port": 6443, "annotations": {"a": "true"},
            "loadBalancerClass": "example.com/lb", "loadBalancerSourceRanges": ["192.0.2.0/24"],
        },
        "publicURL": "https://k8s.example.com",
        "tls": {"servingSecret": "serving", "caSecret": "ca"},
        "tenants": [{"name": "123", "spec": {"namespaceQuota": {"pods": 50}}}, {"name": "no"}],
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
        "listenAddress": "[::]",
        "podView": {"hostsImage": "example.com/kubeveil:1"},
        "webhook": {"url": "https://k8s.example.com"},
        "env": [{"name": "HTTPS_PROXY", "value": "http://proxy.example.com"}],
        "podLabels": {"team": "1", "app.kubernetes.io/name": "not this"},
        "podAnnotations": {"note": "a: b\nc"},
        "priorityClassName": "high",
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    });
    let (monitors, objects): (Vec<_>, Vec<_>) = release()
        .objects(&values)
        .into_iter()
        .partition(|object| object["kind"] == "ServiceMonitor");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let host = &Gateway::shared().host().admin;
    host.kubectl_with_input(
        "apply --server-side --dry-run=server --validate=strict -f -",
        &list,
    )
    .ok();

    let wanted = monitors[0]["spec"]["selector"]["matchLabels"]
        .as_object()
        .unwrap();
    let is_scraped = |object: &&Value| {
        wanted
            .iter()
            .all(|(key, value)| object["metadata"]["labels"][key] == *value)
    };
    let ports: Vec<_> = objects
        .iter()
        .filter(is_scraped)
        .map(|service| &service["spec"]["ports"][0]["name"])
        .collect();
    assert_eq!(ports, [&monitors[0]["spec"]["endpoints"][0]["port"]]);
}

#[test]
fn bad_values_are_refused() {
    for (values, cause) in [
        (json!({"tlsSans": ["a"]}), "tlsSans"),
        (json!({"tlsSANs": "a.example.com"}), "tlsSANs"),
        (json!({"tlsSANs": ["https://a.example.com"]}), "tlsSANs"),
        (
            json!({"tlsSANs": ["a"], "tls": {"servingSecret": "b"}}),
            "cannot add names",
        ),
        (json!({"service": {"type": "Nodeport"}}), "NodePort"),
        (
            json!({"service": {"nodePort": 30443}}),
            "needs service.type",
        ),
        (json!({"image": {"tag": 1.10}}), "tag"),
        (json!({"publicURL": "k8s.example.com"}), "publicURL"),
        (json!({"config": {"readNode": true}}), "readNode"),
        (json!({"tenants": [{"name": "a--b"}]}), "tenants"),
        (
            json!({"tenants": [{"name": "a", "spec": {"quotas": {}}}]}),
            "quotas",
        ),
        (
            json!({"tenants": [{"name": "a"}, {"name": "a"}]}),
            "names a twice",
        ),
        (json!({"shutdownDelaySeconds": 40}), "could drain"),
    ] {
        release().template(&values).fails(cause);
    }
}
