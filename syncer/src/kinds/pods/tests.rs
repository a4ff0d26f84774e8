//! Tests of the translation of pods.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::*;
use crate::Names;

fn names() -> Names {
    Names::new("vc", "team-a")
}

fn pod(spec: Value) -> Value {
    let mut pod = json!({
        "metadata": {
            "namespace": "shop",
            "name": "web.1",
            "uid": "u1",
            "labels": {"release": "one"},
        },
        "spec": {"dnsPolicy": "ClusterFirst", "containers": [{"name": "app", "image": "app:1"}]},
    });
    pod["spec"]
        .as_object_mut()
        .unwrap()
        .extend(spec.as_object().unwrap().clone());
    pod
}

fn try_translate(pod: &Value) -> Result<Value, SyncError> {
    let namespace = |name, tier| json!({"metadata": {"name": name, "labels": {"tier": tier}}});
    let service = json!({
        "metadata": {"name": "my-db"},
        "spec": {"clusterIP": "fd00::9", "ports": [{"name": "sql", "port": 5432}]},
    });

    let inputs = PodInputs {
        names: &names(),
        references: &References::new(POD_REFERENCES),
        api_ip: "10.96.0.7",
        dns_ip: Some("10.96.0.8".into()),
        services: vec![service],
        namespaces: vec![namespace("gold", "high"), namespace("tin", "low")],
        hosts_image: "busybox",
        node_selector: &[],
        allow: &Default::default(),
        tolerations: &[],
        maps_accounts: false,
        maps_priorities: false,
    };
    spec::translate(&inputs, pod)
}

fn translate(spec: Value) -> Value {
    try_translate(&pod(spec)).unwrap()["spec"].take()
}

#[test]
fn fields_of_newer_versions_survive() {
    let spec =
        translate(json!({"future": {"a": 1}, "containers": [{"name": "app", "later": [true]}]}));
    assert_eq!(
        (&spec["future"], &spec["containers"][0]["later"]),
        (&json!({"a": 1}), &json!([true]))
    );
}

#[test]
fn nothing_of_the_hosts_identity_is_mounted() {
    let token = json!({"serviceAccountToken": {"path": "token"}});
    let spec = translate(json!({
        "serviceAccountName": "admin",
        "volumes": [{"name": "t", "projected": {"sources": [token]}}],
    }));
    assert_eq!(
        (
            &spec["automountServiceAccountToken"],
            &spec["serviceAccountName"]
        ),
        (&json!(false), &Value::Null)
    );
    assert_eq!(
        spec["volumes"][0]["projected"]["sources"],
        json!([
            {"secret": {"name": "token-u1-x-vc", "items": [{"key": "token-0", "path": "token"}]}},
        ])
    );
    let certificate =
        json!({"volumes": [{"name": "c", "projected": {"sources": [{"podCertificate": {}}]}}]});
    assert!(try_translate(&pod(certificate)).is_err());
}

#[test]
fn a_generic_ephemeral_volume_becomes_its_claim() {
    let spec = translate(json!({"volumes": [{"name": "tmp", "ephemeral": {}}]}));
    assert_eq!(
        spec["volumes"],
        json!([{"name": "tmp", "persistentVolumeClaim": {"claimName": "web.1-tmp-x-shop-x-vc"}}])
    );
}

#[test]
fn service_variables_come_first_and_never_replace_the_pods_own() {
    let label = json!({
        "name": "R",
        "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['release']"}},
    });

    let spec = translate(json!({
        "containers": [{"name": "app", "env": [{"name": "MY_DB_PORT", "value": "own"}, label]}],
    }));
    let env = spec["containers"][0].items("env");
    let values = |name: &str| {
        env.iter()
            .filter(|var| var["name"] == name)
            .map(|var| var.text("value"))
            .collect::<Vec<_>>()
    };

    assert_eq!(
        env[0],
        json!({"name": "KUBERNETES_SERVICE_HOST", "value": "10.96.0.7"})
    );
    assert_eq!(values("MY_DB_PORT"), ["own"]);
    assert_eq!(values("MY_DB_PORT_5432_TCP"), ["tcp://[fd00::9]:5432"]);
    assert_eq!(values("MY_DB_SERVICE_PORT_SQL"), ["5432"]);
    let path = format!("metadata.labels['{}']", names().label_key("release"));
    assert_eq!(
        env.last().unwrap().text("valueFrom.fieldRef.fieldPath"),
        path
    );
}

#[test]
fn the_pods_own_dns_options_are_kept() {
    let spec = translate(json!({
        "dnsConfig": {"searches": ["corp.test"], "options": [{"name": "ndots", "value": "2"}]},
    }));
    let expected = json!({
        "nameservers": ["10.96.0.8"],
        "searches": ["shop.svc.cluster.local", "svc.cluster.local", "cluster.local", "corp.test"],
        "options": [{"name": "ndots", "value": "2"}],
    });

    assert_eq!(
        (
            spec.text("dnsPolicy"),
            &spec["dnsConfig"],
            spec.text("hostname")
        ),
        ("None", &expected, "web-1")
    );
    assert!(!translate(json!({"dnsPolicy": "Default"})).has("dnsConfig"));
}

#[test]
fn namespaces_in_affinity_become_label_terms() {
    let selector = |mut term: Value| {
        term["labelSelector"] = json!({});
        let spec = translate(json!({
            "affinity": {
                "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]},
            },
        }));
        let term =
            &spec.items("affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution")[0];
        assert_eq!(term.as_object().unwrap().len(), 1, "{term}");
        term["labelSelector"].clone()
    };

    let high = json!({"matchLabels": {"tier": "high"}});
    assert_eq!(
        selector(json!({})),
        json!({"matchLabels": {markers::MANAGED_BY: "vc", markers::NAMESPACE: "shop"}})
    );
    assert_eq!(
        selector(json!({"namespaceSelector": high})),
        json!({
            "matchLabels": {markers::MANAGED_BY: "vc", names().namespace_label_key("tier"): "high"},
        })
    );
    assert_eq!(
        selector(json!({"namespaces": ["a"], "namespaceSelector": high}))["matchExpressions"],
        json!([{"key": markers::NAMESPACE, "operator": "In", "values": ["a", "gold"]}])
    );
    assert_eq!(
        selector(json!({"matchLabelKeys": ["release", "absent"]}))["matchExpressions"],
        json!([{"key": names().label_key("release"), "operator": "In", "values": ["one"]}])
    );
}

#[test]
fn only_the_tenants_own_scheduling_gates_are_lifted() {
    let mut original = pod(json!({"schedulingGates": [{"name": "own"}]}));
    let mut copy = try_translate(&original).unwrap();
    update::remember_gates(&original, &mut copy);
    copy.push("spec.schedulingGates", json!({"name": "hosts"}));
    original.remove("spec.schedulingGates");
    update::merge_spec(
        &names(),
        &References::new(POD_REFERENCES),
        &Default::default(),
        &original,
        &mut copy,
    );
    assert_eq!(copy["spec"]["schedulingGates"], json!([{"name": "hosts"}]));
}

#[test]
fn the_hosts_container_never_shows_in_the_status() {
    let copy = json!({"status": {
        "qosClass": "Burstable",
        "conditions": [
            {
                "type": "Initialized",
                "message": "containers with incomplete status: [kubeveil-hosts setup]",
            },
        ],
        "initContainerStatuses": [
            {"name": kubeveil_program::pod::HOSTS_CONTAINER},
            {"name": "setup", "volumeMounts": [{"name": kubeveil_program::pod::HOSTS_CONTAINER}]},
        ],
    }});

    let spec = json!({"initContainers": [{"name": "setup"}]});
    let mut original = json!({
        "spec": spec,
        "status": {"qosClass": "BestEffort", "conditions": [{"type": "Custom"}]},
    });

    status::copy_back(&copy, &mut original);
    let expected = json!({
        "qosClass": "BestEffort",
        "conditions": [
            {"type": "Initialized", "message": "containers with incomplete status: [setup]"},
            {"type": "Custom"},
        ],
        "initContainerStatuses": [{"name": "setup"}],
    });
    assert_eq!(original["status"], expected);
}

#[test]
fn an_ephemeral_container_that_came_before_the_copy_follows_it() {
    let original = pod(json!({"ephemeralContainers": [{"name": "debug"}]}));
    let mut copy = try_translate(&original).unwrap();
    copy["metadata"]["annotations"][update::SPEC_DIGEST] = update::spec_digest(&original).into();
    assert!(update::is_due(&original, &copy));
    update::merge_spec(
        &names(),
        &References::new(POD_REFERENCES),
        &Default::default(),
        &original,
        &mut copy,
    );
    assert!(!update::is_due(&original, &copy));
    assert_eq!(
        copy["spec"]["ephemeralContainers"][0]["env"][0]["value"],
        "10.96.0.7"
    );
}
