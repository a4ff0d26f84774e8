//! What the chart makes of its values.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use kubeveil_tests::{Release, Value, json, run, source, tools};

use crate::support::{Json, host};

fn release() -> Release {
    Release::new(host(), "kubeveil-syncer", "vc", "team-a")
}

fn container(values: &Value) -> Value {
    release().object("StatefulSet", values)["spec"]["template"]["spec"]["containers"][0].take()
}

#[test]
fn both_of_vclusters_spellings_give_the_same_release() {
    let on = json!({"enabled": true});
    let off = json!({"enabled": false});
    let today = json!({
        "sync": {
            "toHost": {"ingresses": on, "persistentVolumeClaims": off},
            "fromHost": {"storageClasses": on, "nodes": {"enabled": true, "selector": {"all": true, "labels": {"pool": "a"}}}},
        },
        "controlPlane": {"proxy": {"extraSANs": ["a.example.com", "192.0.2.1"]}},
    });
    let older = json!({
        "sync": {
            "ingresses": on, "persistentvolumeclaims": off, "hoststorageclasses": on,
            "nodes": {"enabled": true, "syncAllNodes": true, "nodeSelector": "pool=a"},
        },
        "syncer": {"extraArgs": ["--tls-san=a.example.com", "--tls-san", "192.0.2.1"]},
    });
    assert_eq!(release().objects(&today), release().objects(&older));
    let expected = [
        "--sync=hoststorageclasses,ingresses,nodes,-persistentvolumeclaims",
        "--sync-all-nodes",
        "--node-selector=pool=a",
        "--tls-san=a.example.com",
        "--tls-san=192.0.2.1",
    ];
    assert!(
        container(&today)
            .items("args")
            .ends_with(&expected.map(Value::from))
    );
}

#[test]
fn the_default_rights_stay_within_the_namespace_and_follow_the_switches() {
    let rules = |sync: Value| {
        let objects = release()
            .objects(&json!({"serviceCIDR": "10.96.0.0/16", "hostVolumes": false, "sync": sync}));
        let roles = objects.iter().filter(|object| object.has("rules"));
        roles
            .map(|role| format!("{}: {}", role["kind"], role["rules"]))
            .collect::<String>()
    };
    let default = rules(json!({}));
    assert!(default.contains("events") && !default.contains("ClusterRole"));
    assert!(!rules(json!({"events": {"enabled": false}})).contains("events"));
    for kind in ["ingresses", "serviceaccounts", "priorityclasses", "nodes"] {
        assert!(
            !default.contains(kind) && rules(json!({kind: {"enabled": true}})).contains(kind),
            "{kind}"
        );
    }
}

#[test]
fn the_role_for_a_syncer_outside_the_host_has_the_same_default_rights() {
    let rights = |role: &Value| {
        let mut rights = BTreeSet::new();
        for rule in role.items("rules") {
            for resource in rule.items("resources") {
                rights.extend(
                    rule.items("verbs")
                        .iter()
                        .map(|verb| format!("{verb} {} {resource}", rule["apiGroups"])),
                );
            }
        }
        rights
    };
    let manifest = fs::read_to_string(source("../syncer/manifests/role.yaml")).unwrap();
    let charted = release().object("Role", &json!({"podSecurity": "unmanaged"}));
    assert_eq!(
        rights(&charted),
        rights(&serde_saphyr::from_str(&manifest).unwrap())
    );
}

#[test]
fn it_knows_each_kind_that_the_program_does() {
    let file =
        fs::read_to_string(source("../deploy/helm/kubeveil-syncer/files/kinds.yaml")).unwrap();
    let kinds: BTreeMap<String, Value> = serde_saphyr::from_str(&file).unwrap();
    let arguments = "--name=a --target-namespace=b --data-dir=c --sync=unknown".split(' ');
    let refusal = run(tools::under_test("kubeveil-syncer").args(arguments)).fails("the kinds are ");
    let listed = refusal
        .split_once("the kinds are ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    let mut known: Vec<_> = listed.split(", ").collect();
    known.sort_unstable();
    assert_eq!(kinds.keys().collect::<Vec<_>>(), known);

    let mut values = json!({});
    for (name, kind) in &kinds {
        let default = Value::from(kind["default"] == true);
        values.set(&format!("sync.{name}.enabled"), default.clone());
        if let Some(today) = kind["today"].as_str() {
            values.set(&format!("sync.{today}.enabled"), default);
        }
    }
    assert_eq!(container(&values), container(&json!({})));
}

#[test]
fn the_kubernetes_version_picks_the_image() {
    for (version, image) in [
        (json!("1.31"), "dev-k8s1.31"),
        (json!(1.33), "dev-k8s1.33"),
        (json!("v1.32"), "dev-k8s1.32"),
    ] {
        assert_eq!(
            container(&json!({"kubernetesVersion": version}))["image"],
            format!("kubeveil-syncer:{image}")
        );
    }
}

#[test]
fn vclusters_values_set_the_charts_own() {
    let limits = json!({"limits": {"memory": "2Gi"}});
    let theirs = json!({
        "controlPlane": {
            "backingStore": {"etcd": {"deploy": {"enabled": true}}},
            "coredns": {"enabled": true, "deployment": {"image": "dns:1", "replicas": 1}},
            "distro": {"k8s": {"enabled": true, "version": "v1.32.4"}, "k3s": {"enabled": false}},
            "service": {"spec": {"type": "NodePort"}, "httpsNodePort": 31443},
            "serviceMonitor": {"enabled": true},
            "statefulSet": {
                "persistence": {"volumeClaim": {"enabled": "auto", "size": "9Gi", "storageClass": "ssd"}},
                "resources": limits,
                "scheduling": {"nodeSelector": {"pool": "system"}, "tolerations": []},
            },
        },
        "integrations": {"metricsServer": {"enabled": true}, "istio": {"enabled": false}},
        "logging": {"encoding": "console"},
        "policies": {"podSecurityStandard": "restricted"},
        "sync": {"toHost": {"secrets": {"all": false}}, "fromHost": {"csiNodes": {"enabled": "auto"}}},
        "telemetry": {"enabled": false},
    });
    let ours = json!({
        "corednsImage": "dns:1",
        "kubernetesVersion": "1.32",
        "logFormat": "text",
        "nodeSelector": {"pool": "system"},
        "persistence": {"size": "9Gi", "storageClass": "ssd"},
        "podMonitor": {"enabled": true},
        "podSecurity": "restricted",
        "resources": limits,
        "service": {"type": "NodePort", "nodePort": 31443},
    });
    assert_eq!(release().objects(&theirs), release().objects(&ours));
    assert_ne!(release().objects(&ours), release().objects(&json!({})));
}

#[test]
fn an_ingress_leads_to_the_api_and_names_its_certificate_and_kubeconfig() {
    let ingress =
        json!({"enabled": true, "host": "vc.example.com", "spec": {"ingressClassName": "nginx"}});
    let values = json!({"controlPlane": {"ingress": ingress}});
    let made = release().object("Ingress", &values);
    assert_eq!(made.text("spec.ingressClassName"), "nginx");
    assert_eq!(
        made.annotation("nginx.ingress.kubernetes.io/ssl-passthrough"),
        "true"
    );
    let rule = &made.items("spec.rules")[0];
    assert_eq!(rule["host"], "vc.example.com");
    assert_eq!(
        rule.items("http.paths")[0].text("backend.service.name"),
        "vc"
    );
    for flag in [
        "--tls-san=vc.example.com",
        "--out-kube-config-server=https://vc.example.com",
    ] {
        assert!(
            container(&values).items("args").contains(&flag.into()),
            "{flag}"
        );
    }
}

#[test]
fn bad_values_are_refused() {
    let on = json!({"enabled": true});
    let off = json!({"enabled": false});
    for (values, cause) in [
        (
            json!({"kubernetesVersion": "1.20"}),
            "1.31, 1.32, 1.33, 1.34",
        ),
        (json!({"kubernetesVersion": 1.30}), "in quotes"),
        (
            json!({"controlPlane": {"distro": {"k8s": {"apiServer": {"extraArgs": ["--etcd_servers=a"]}}}}}),
            "cannot have --etcd_servers",
        ),
        (
            json!({"plugins": {"a": {"image": "a", "rbac": {"role": {}}}}}),
            "in place of rbac",
        ),
        (json!({"sync": {"toHost": {"ingress": on}}}), "ingress"),
        (
            json!({"sync": {"toHost": {"volumeSnapshots": on}}}),
            "volumeSnapshots",
        ),
        (
            json!({"sync": {"toHost": {"secrets": {"all": true}}}}),
            "all",
        ),
        (
            json!({"sync": {"ingresses": {"enabled": "false"}}}),
            "boolean",
        ),
        (
            json!({"sync": {"ingresses": on, "toHost": {"ingresses": off}}}),
            "disagree",
        ),
        (json!({"sync": {"services": off}}), "pods need services"),
        (
            json!({"sync": {"nodes": {"syncAllNodes": true}}}),
            "to show all nodes",
        ),
        (
            json!({"syncer": {"extraArgs": ["--sync=ingresses"]}}),
            "cannot have --sync",
        ),
        (
            json!({"syncer": {"extraArgs": ["--tls-san"]}}),
            "needs a value",
        ),
        (
            json!({"controlPlane": {"distro": {"k3s": on}}}),
            "set kubernetesVersion",
        ),
        (
            json!({"controlPlane": {"ingres": on}}),
            "controlPlane.ingres: there is no such value",
        ),
        (json!({"controlPlane": {"ingress": on}}), "needs a host"),
        (
            json!({"controlPlane": {"coredns": off}}),
            "kubeveil.dev/own-dns",
        ),
        (
            json!({"controlPlane": {"service": {"spec": {"type": "Other"}}}}),
            "LoadBalancer",
        ),
        (
            json!({"integrations": {"certManager": on}}),
            "config.customResources",
        ),
        (
            json!({"sync": {"toHost": {"pods": {"patches": [{}]}}}}),
            "hook",
        ),
        (
            json!({"sync": {"fromHost": {"secrets": {"enabled": true, "mappings": {"byName": {"": "shop"}}}}}}),
            "holds the cluster's keys",
        ),
        (json!({"telemetri": off}), "telemetri"),
        (json!({"replicas": 2}), "needs etcd.servers"),
        (
            json!({"etcd": {"servers": ["http://a:2379"], "tlsSecret": "etcd"}}),
            "^https://",
        ),
        (json!({"plugins": {"one": {}}}), "image"),
        (json!({"podSecurity": "privileged"}), "baseline"),
    ] {
        release().template(&values).fails(cause);
    }
    for name in ["1st", "a-x-b", "a.b"] {
        Release::new(host(), "kubeveil-syncer", name, "team-a")
            .template(&json!({}))
            .fails("the release's name");
    }
}
