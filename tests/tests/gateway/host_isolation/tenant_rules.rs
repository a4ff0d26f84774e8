//! A Tenant's `placement`, `restrict` and `copies`.

use kubeveil_tests::{Gateway, Value, eventually, json, wait_until};

use super::{Direct, PODS, TENANTS, pod};
use crate::support::{each, text};

const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/ingresses";

fn container(image: &str) -> Value {
    json!([{"name": "main", "image": image}])
}

/// Runs a Job, and returns the pod that the host's controller makes of it.
fn controllers_pod(direct: &Direct) -> Value {
    let template = json!({"spec": {"restartPolicy": "Never", "containers": container("example")}});
    let job = json!({"metadata": {"name": "job"}, "spec": {"template": template}});
    direct
        .client
        .post(&direct.path("/apis/batch/v1/jobs"), &job)
        .ok();
    eventually("the Job's pod", || {
        let pods = direct.client.get(&direct.path(PODS)).ok();
        each(&pods["items"]).next().cloned().ok_or("none")
    })
}

#[test]
fn every_pod_gets_its_tenants_placement_and_cannot_leave_it() {
    let class = json!({"metadata": {"name": "placed-sandbox"}, "handler": "sandbox"});
    Gateway::shared()
        .host()
        .admin
        .post("/apis/node.k8s.io/v1/runtimeclasses", &class)
        .ok();
    let toleration = json!({"key": "team", "value": "a", "effect": "NoSchedule"});
    let direct = Direct::admin(json!({
        "placement": {"nodeSelector": {"a.test/pool": "a"}, "tolerations": [toleration], "runtimeClass": "placed-sandbox"},
        "restrict": {"runtimeClasses": ["placed-sandbox"]},
        "allow": {"exemptions": ["NodeName"]},
    }));
    direct.assert_allowed(PODS, &pod(json!({})));

    let pinned = pod(json!({"nodeName": "elsewhere", "nodeSelector": {"disk": "ssd"}}));
    let pinned = direct.try_create(PODS, pinned).ok();
    assert_eq!(pinned["spec"]["nodeSelector"]["disk"], "ssd");
    for placed in [pinned, controllers_pod(&direct)] {
        let spec = &placed["spec"];
        assert_eq!(spec["nodeSelector"]["a.test/pool"], "a");
        assert_eq!(spec["runtimeClassName"], "placed-sandbox");
        assert!(
            each(&spec["tolerations"]).any(|one| *one == toleration),
            "{spec}"
        );
    }

    let leaving = pod(json!({"nodeSelector": {"a.test/pool": "b"}}));
    direct.assert_refused(PODS, &leaving, "must have [a.test/pool=a]");
    let neighbours =
        pod(json!({"tolerations": [{"key": "team", "value": "b", "effect": "NoSchedule"}]}));
    direct.assert_refused(PODS, &neighbours, "allow.tolerations");

    direct.tenant.patch_spec(json!({"placement": null}));
    wait_until("a pod with no class to be refused", || {
        direct
            .try_create(PODS, pod(json!({})))
            .text()
            .contains("restrict.runtimeClasses")
    });
}

#[test]
fn images_come_only_from_the_tenants_registries() {
    let direct = Direct::admin(json!({}));
    let running = format!("{}/running", direct.path(PODS));
    let old =
        json!({"metadata": {"name": "running"}, "spec": {"containers": container("old.test/app")}});
    direct.client.post(&direct.path(PODS), &old).ok();
    let registries = ["docker.io/library", "r.test/acme", "s.test:5000"];
    direct
        .tenant
        .patch_spec(json!({"restrict": {"registries": registries}}));
    let with_image = |image: &str| pod(json!({"containers": container(image)}));
    wait_until("the rule to hold", || {
        direct.try_create(PODS, with_image("old.test/app")).status == 403
    });

    for image in [
        "nginx:1",
        "library/nginx",
        "docker.io/library/nginx",
        "r.test/acme/a/b:1",
        "s.test:5000/a",
    ] {
        direct.assert_allowed(PODS, &with_image(image));
    }
    for image in [
        "acme/app",
        "r.test/acme-2/a",
        "r.test/acme/../b",
        "r.test.example/acme/a",
        "s.test/a",
        "localhost/a",
    ] {
        direct.assert_refused(PODS, &with_image(image), &format!("unlike {image}"));
    }
    let foreign = json!([{"name": "other", "image": "x.test/a"}]);
    direct.assert_refused(
        PODS,
        &pod(json!({"initContainers": foreign})),
        "restrict.registries",
    );

    direct
        .client
        .patch(
            &running,
            &json!({"metadata": {"labels": {"still": "changes"}}}),
        )
        .ok();
    let debug = |containers: &Value| {
        direct.client.patch(
            &format!("{running}/ephemeralcontainers"),
            &json!({"spec": {"ephemeralContainers": containers}}),
        )
    };
    let swap = json!({"spec": {"containers": container("x.test/a")}}).to_string();
    let swapped = direct
        .client
        .request("PATCH", &running)
        .body("application/strategic-merge-patch+json", swap)
        .send();
    for refused in [swapped, debug(&foreign)] {
        assert!(refused.fails(403).contains("restrict.registries"));
    }
    debug(&json!([{"name": "shell", "image": "busybox"}])).ok();

    let replicas = json!({"metadata": {"name": "web"}, "spec": {
        "selector": {"app": "web"},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": foreign}},
    }});
    let controllers = direct.path("/api/v1/replicationcontrollers");
    direct.client.post(&controllers, &replicas).ok();
    wait_until("the host's controller to be refused", || {
        direct
            .client
            .get(&format!("{controllers}/web"))
            .text()
            .contains("restrict.registries")
    });
}

#[test]
fn claims_and_ingresses_have_only_the_tenants_classes() {
    let direct = Direct::admin(json!({
        "restrict": {"storageClasses": ["standard"], "ingressClasses": ["internal"]},
        "allow": {"ingressHosts": ["classes.test"]},
    }));
    let claim = |class: Option<&str>, annotations: Value| {
        json!({
            "metadata": {"name": "sample", "annotations": annotations},
            "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        })
    };
    let annotated = claim(
        None,
        json!({"volume.beta.kubernetes.io/storage-class": "gold"}),
    );
    for refused in [claim(Some("gold"), json!({})), annotated] {
        direct.assert_refused(
            CLAIMS,
            &refused,
            "class gold is not in spec.restrict.storageClasses",
        );
    }
    direct.assert_allowed(CLAIMS, &claim(Some("standard"), json!({})));

    // The host's controller gives a waiting claim the default class by such an update.
    direct
        .client
        .post(&direct.path(CLAIMS), &claim(None, json!({})))
        .ok();
    let defaulted = json!({"spec": {"storageClassName": "gold"}});
    let answer = direct
        .tenant
        .host
        .patch(&format!("{}/sample", direct.path(CLAIMS)), &defaulted);
    assert!(answer.fails(403).contains("restrict.storageClasses"));

    let ingress = |class: Option<&str>, annotations: Value| {
        json!({
            "metadata": {"name": "sample", "annotations": annotations},
            "spec": {"ingressClassName": class, "rules": [{"host": "classes.test"}]},
        })
    };
    let annotated = ingress(None, json!({"kubernetes.io/ingress.class": "public"}));
    for refused in [
        ingress(Some("public"), json!({})),
        ingress(None, json!({})),
        annotated,
    ] {
        direct.assert_refused(INGRESSES, &refused, "restrict.ingressClasses");
    }
    for class in ["internal", &direct.tenant.host_group("own")] {
        direct.assert_allowed(INGRESSES, &ingress(Some(class), json!({})));
    }

    direct
        .tenant
        .patch_spec(json!({"restrict": {"storageClasses": [], "ingressClasses": ["<none>"]}}));
    direct.assert_allowed(INGRESSES, &ingress(None, json!({})));
    direct.assert_refused(
        CLAIMS,
        &claim(Some("standard"), json!({})),
        "restrict.storageClasses",
    );
}

#[test]
fn copies_follow_an_offered_original_and_overwrite_nothing() {
    let host = &Gateway::shared().host().admin;
    host.bash(
        "kubectl create namespace originals
        kubectl -n originals create secret generic pull --from-literal old=1
        kubectl -n originals create secret generic private --from-literal key=1
        kubectl -n originals create configmap trust --from-literal ca=hosts
        kubectl -n originals label secret/pull configmap/trust kubeveil.dev/copyable=true",
    )
    .ok();
    let source = |kind, name| json!({"kind": kind, "namespace": "originals", "name": name});
    let mut pull = source("Secret", "pull");
    pull["pullSecret"] = true.into();
    let direct = Direct::admin(json!({"copies": [pull]}));
    let admin = &direct.tenant.admin;

    admin.create_namespace("shop");
    let copy = "/api/v1/namespaces/shop/secrets/pull";
    assert_eq!(admin.get(copy).ok()["data"], json!({"old": "MQ=="}));
    assert_eq!(
        controllers_pod(&direct)["spec"]["imagePullSecrets"],
        json!([{"name": "pull"}])
    );

    let at_host = direct.tenant.host_path(copy);
    let unlabelled = json!({"metadata": {"labels": null}});
    for refused in [
        direct.client.delete(&at_host),
        direct.client.patch(&at_host, &unlabelled),
    ] {
        assert!(refused.fails(403).contains("can only read them"));
    }
    host.patch(
        "/api/v1/namespaces/originals/secrets/pull",
        &json!({"data": {"old": null, "new": "Mg=="}}),
    )
    .ok();
    wait_until("the new content", || {
        admin.get(copy).ok()["data"] == json!({"new": "Mg=="})
    });
    host.delete(&at_host).ok();
    eventually("the copy to be made again", || admin.get(copy).result());

    admin
        .kubectl("-n shop create configmap trust --from-literal ca=own")
        .ok();
    let of_a_tenant = json!({"kind": "Secret", "namespace": direct.namespace, "name": "any"});
    let object = format!("{TENANTS}/{}", direct.tenant.name);
    for (wanted, cause) in [
        (
            source("Secret", "private"),
            "label kubeveil.dev/copyable=true",
        ),
        (of_a_tenant, "it is a tenant's"),
        (source("ConfigMap", "trust"), "which is no copy"),
    ] {
        host.patch(&object, &json!({"spec": {"copies": [wanted]}}))
            .ok();
        wait_until(cause, || {
            each(&host.get(&object).ok()["status"]["conditions"])
                .any(|one| one["reason"] == "RuleUnmet" && text(&one["message"]).contains(cause))
        });
    }
    let maps =
        admin.kubectl("get configmaps -A --field-selector metadata.name=trust -o jsonpath={..ca}");
    assert_eq!(maps.ok(), "hosts hosts own");
    assert_eq!(admin.kubectl("get secrets -A -o name").ok(), "");
}
