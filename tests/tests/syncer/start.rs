//! What a start checks, and what it takes over from the last run.

use std::{fs, process::Command};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kubeveil_control_plane::Program;
use kubeveil_tests::{Value, eventually, folder, json, run, tools, wait_until};

use crate::{
    storage::{claim, volume},
    support::{Cluster, Json, Object, collection, host},
};

#[test]
fn only_a_refusal_of_privileges_passes_for_a_safe_host() {
    let cluster = Cluster::new(host(), "policed", "policed");
    let admission = |plural: &str| Object {
        client: host().clone(),
        path: format!("/apis/admissionregistration.k8s.io/v1/{plural}/policed"),
    };
    let policy = admission("validatingadmissionpolicies");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    policy.create(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "policed"}}},
        "validations": [{"expression": "has(object.metadata.labels)"}],
    }}));
    admission("validatingadmissionpolicybindings")
        .create(json!({"spec": {"policyName": "policed", "validationActions": ["Deny"]}}));
    Object::new(host(), "namespaces", "", "policed")
        .patch(json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": null}}}));

    // A version that cannot be had ends the start right after the check.
    let bin = tools::binaries()
        .path(Program::ApiServer)
        .unwrap()
        .parent()
        .unwrap();
    let error = || {
        run(cluster
            .command()
            .args(["--kubernetes-version=1.20", "--control-plane-bin"])
            .arg(bin))
        .stderr
    };
    wait_until("an inconclusive check", || {
        error().contains("was inconclusive")
    });
    let expression = "object.spec.containers.all(c, !c.securityContext.privileged)";
    policy.patch(json!({"spec": {"validations": [{"expression": expression}]}}));
    wait_until("the check to pass", || error().contains("available there"));
}

#[test]
fn an_older_copy_of_the_data_folder_deletes_nothing_unasked() {
    let mut cluster = Cluster::new(host(), "restored", "restored").started();
    let copy_of = |name: &str| {
        Object::new(
            host(),
            "persistentvolumeclaims",
            "restored",
            &format!("{name}-x-default-x-restored"),
        )
    };
    let certs = Object::new(host(), "secrets", "restored", "restored-certs");
    let generation = |secret: &Value| secret.annotation("kubeveil.dev/generation").to_owned();
    cluster.kill();
    let backup = folder("backup");
    run(Command::new("cp")
        .arg("-a")
        .arg(cluster.data.join("."))
        .arg(&backup))
    .ok();

    cluster.start();
    let at_start = generation(&certs.get());
    Object::new(host(), "persistentvolumes", "", "restored").create(volume("restored"));
    Object::new(
        cluster.admin(),
        "persistentvolumeclaims",
        "default",
        "newer",
    )
    .create(claim("restored"));
    copy_of("newer").becomes("status.phase", "Bound");
    certs.until(|secret| generation(secret) != at_start);
    cluster.kill();

    cluster.data = backup;
    for _ in 0..2 {
        run(&cluster.command()).fails("the data folder is an older copy");
    }
    assert!(!copy_of("newer").get().is_terminating());
    let _cluster = cluster.flag("--discard-host-objects").started();
    copy_of("newer").goes();
}

#[test]
fn a_restart_keeps_the_version_and_mends_what_the_last_run_left() {
    const UNREACHABLE: &str = "neither a selector nor endpoints";
    let mut cluster = Cluster::new(host(), "again", "again").version(33).started();
    let dns = |cluster: &Cluster| Object {
        client: cluster.admin().clone(),
        path: "/apis/apps/v1/namespaces/kube-system/deployments/coredns".into(),
    };
    let quota =
        |cluster: &Cluster| Object::new(cluster.admin(), "resourcequotas", "kube-system", "none");
    dns(&cluster).delete();
    quota(&cluster).create(json!({"spec": {"hard": {"count/deployments.apps": "0"}}}));
    quota(&cluster).until(|quota| quota.has("status.hard"));
    cluster.kill();

    let keys = fs::read(cluster.data.join("pki/keys.json")).unwrap();
    cluster.name = "agian".into();
    run(&cluster.command())
        .fails(r#"belongs to the virtual cluster "again/again", not "again/agian""#);
    assert!(!Object::new(host(), "secrets", "again", "agian-certs").exists());
    assert!(fs::read(cluster.data.join("pki/keys.json")).unwrap() == keys);
    cluster.name = "again".into();

    let mut cluster = cluster.without_flag("--kubernetes-version").started();
    assert_eq!(cluster.admin().get("/version").ok()["minor"], "33");
    assert!(cluster.log().contains(UNREACHABLE));
    assert!(!dns(&cluster).exists());
    quota(&cluster).delete();
    dns(&cluster).get();
    cluster.kill();

    let subset =
        json!({"addresses": [{"ip": "192.0.2.1"}], "ports": [{"name": "https", "port": 8443}]});
    Object::new(host(), "endpoints", "again", "again").create(json!({"subsets": [subset]}));
    let cluster = cluster.flag("--sync=-pods,-services,-endpoints").started();
    assert!(!cluster.log().contains(UNREACHABLE));
    let service = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    eventually("a Service to be admitted", || {
        cluster
            .admin()
            .post(&collection("services", "default"), &service)
            .result()
    });
}

#[test]
fn a_pods_default_token_lasts_an_hour() {
    let space = crate::support::plain().space();
    let uid = space.pod("web", json!({})).inner.get()["metadata"]["uid"].take();
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": uid});
    let path = format!(
        "{}/default/token",
        collection("serviceaccounts", &space.name)
    );
    let request = json!({"spec": {"expirationSeconds": 3607, "boundObjectRef": bound}});
    let answer = space.cluster.admin().post(&path, &request).ok();
    let payload = URL_SAFE_NO_PAD
        .decode(answer.text("status.token").split('.').nth(1).unwrap())
        .unwrap();
    let claims: Value = String::from_utf8(payload).unwrap().parse().unwrap();
    assert_eq!(
        claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
        3607
    );
}
