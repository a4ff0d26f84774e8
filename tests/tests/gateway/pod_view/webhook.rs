use std::time::Duration;

use kubeveil_certs::CertificateAuthority;
use kubeveil_tests::{Client, Tenant, Value, eventually, folder, json, names, wait_until};

use super::Setting;
use crate::support::{each, text};

const PODS: &str = "/api/v1/namespaces/shop/pods";

/// It passes the level `restricted`.
fn manifest() -> Value {
    let namespace = json!({"fieldRef": {"fieldPath": "metadata.namespace"}});
    let container = json!({
        "name": "main",
        "image": "example:1",
        "env": [{"name": "NAMESPACE", "valueFrom": namespace}, {"name": "OWN", "value": "a"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "labels": {"app": "web"}}, "spec": {
        "subdomain": "web",
        "dnsPolicy": "ClusterFirst",
        "dnsConfig": {"searches": ["example.com"], "options": [{"name": "edns0"}]},
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "own", "projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]}}],
    }})
}

/// What a kubelet would make of a variable or a file of the downward API.
fn value<'a>(pod: &'a Value, entry: &'a Value) -> &'a str {
    let reference = entry.get("valueFrom").unwrap_or(entry);
    match text(&reference["fieldRef"]["fieldPath"])
        .split('\'')
        .collect::<Vec<_>>()[..]
    {
        ["metadata.annotations[", key, "]"] => text(&pod["metadata"]["annotations"][key]),
        _ => text(&entry["value"]),
    }
}

fn variable<'a>(pod: &'a Value, container: &'a Value, name: &str) -> &'a str {
    each(&container["env"])
        .find(|one| one["name"] == name)
        .map_or("", |found| value(pod, found))
}

fn mounted<'a>(pod: &'a Value, file: &str) -> &'a str {
    let volume = each(&pod["spec"]["volumes"])
        .find(|volume| text(&volume["name"]).starts_with("kube-api-access"))
        .unwrap();
    let mut files = each(&volume["projected"]["sources"])
        .flat_map(|source| each(&source["downwardAPI"]["items"]));
    files
        .find(|one| one["path"] == file)
        .map_or("", |found| value(pod, found))
}

#[test]
fn a_controllers_pod_is_told_the_virtual_story_under_the_restricted_level() {
    let setting = Setting::shared();
    let tenant = setting.tenant(json!({"podSecurity": "restricted"}));
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": manifest()["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    tenant
        .admin
        .post(
            "/apis/apps/v1/namespaces/shop/deployments",
            &json!({"metadata": {"name": "web"}, "spec": spec}),
        )
        .ok();
    let pod = &eventually("a pod", || {
        tenant.admin.get(PODS).ok()["items"]
            .get(0)
            .cloned()
            .ok_or(())
    });

    let main = &pod["spec"]["containers"][0];
    let seen = ["NAMESPACE", "KUBERNETES_SERVICE_HOST", "KUBERNETES_PORT"]
        .map(|name| variable(pod, main, name));
    assert_eq!(
        seen,
        [
            "shop",
            &setting.service_ip,
            &format!("tcp://{}:443", setting.service_ip)
        ]
    );
    assert_eq!(
        [mounted(pod, "namespace"), mounted(pod, "ca.crt")],
        ["shop", tenant.admin.ca()]
    );
    assert_eq!(
        pod["spec"]["dnsConfig"],
        json!({
            "nameservers": [setting.service_ip],
            "searches": ["shop.svc.cluster.local", "svc.cluster.local", "cluster.local", "example.com"],
            "options": [{"name": "ndots", "value": "5"}, {"name": "edns0"}],
        })
    );
    assert_eq!(
        pod["spec"]["initContainers"][0]["command"],
        json!(["kubeveil", "pod-hosts", "web", "shop"])
    );
    assert_eq!(
        tenant
            .admin
            .kubectl("get configmaps,secrets -n shop -o name")
            .ok(),
        "configmap/kube-root-ca.crt\n"
    );

    let certified = setting.gateway.kubeveil("certs status").ok();
    assert!(
        certified.contains(&setting.service_ip)
            && certified.contains("kubernetes.default.svc.cluster.local")
    );
}

#[test]
fn apply_edit_and_debug_keep_working() {
    let setting = Setting::shared();
    let tenant = setting.tenant(json!({}));
    let kubectl = |arguments: &str, input: &Value| {
        tenant
            .admin
            .kubectl_with_input(&format!("-n shop {arguments}"), &input.to_string())
            .ok()
    };
    let get = |name: &str| tenant.admin.get(&format!("{PODS}/{name}")).ok();
    for (name, apply) in [("web", "apply -f -"), ("other", "apply --server-side -f -")] {
        let mut manifest = manifest();
        manifest["metadata"]["name"] = name.into();
        kubectl(apply, &manifest);
        let mut expected = get(name)["spec"].take();
        kubectl(apply, &manifest);
        for spec in [&mut manifest["spec"], &mut expected] {
            spec["containers"][0]["image"] = "example:2".into();
        }
        kubectl(apply, &manifest);
        assert_eq!(get(name)["spec"], expected);
    }
    tenant
        .admin
        .bash("KUBE_EDITOR='sed -i s/example:2/example:3/' kubectl edit -n shop pod web")
        .ok();
    tenant
        .admin
        .patch(
            &format!("{PODS}/web"),
            &json!({"metadata": {"annotations": null}}),
        )
        .ok();
    assert_eq!(mounted(&get("web"), "namespace"), "shop");

    for name in ["first", "second"] {
        kubectl(
            &format!("debug web --profile baseline --image example -c {name}"),
            &Value::Null,
        );
    }
    let pod = get("web");
    let hosts: Vec<_> = each(&pod["spec"]["ephemeralContainers"])
        .map(|one| variable(&pod, one, "KUBERNETES_SERVICE_HOST"))
        .collect();
    assert_eq!(hosts, [&setting.service_ip; 2]);
    kubectl(
        "debug web --profile baseline --image example --copy-to copy",
        &Value::Null,
    );
    let copy = get("copy");
    assert_eq!(
        (
            mounted(&copy, "namespace"),
            each(&copy["spec"]["initContainers"]).count()
        ),
        ("shop", 1)
    );
}

#[test]
fn a_pod_can_opt_out_and_cannot_have_any_number_of_containers() {
    let tenant = Setting::shared().tenant(json!({}));
    let mut pod = manifest();
    pod["metadata"]["labels"]["kubeveil.dev/pod-view"] = "false".into();
    assert_eq!(
        tenant.admin.post(PODS, &pod).ok()["spec"]["dnsPolicy"],
        "ClusterFirst"
    );
    let crowded =
        json!({"metadata": {"name": "crowded"}, "spec": {"containers": vec![json!({}); 257]}});
    assert!(
        tenant
            .admin
            .post(PODS, &crowded)
            .fails(403)
            .contains("at most 256 containers")
    );
}

#[test]
fn a_client_with_what_its_pod_has_holds_a_lease_and_watches() {
    let tenant = Setting::shared().tenant(json!({}));
    tenant
        .admin
        .kubectl("-n shop create rolebinding edit --clusterrole edit --serviceaccount shop:default")
        .ok();
    let pod = tenant.admin.post(PODS, &manifest()).ok();
    let token = tenant.admin.service_account_token("shop", "default");
    let inside = Client::new(
        &tenant.gateway().url(),
        mounted(&pod, "ca.crt"),
        kubeveil_tests::Login::Token(token),
    );
    let leases = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
        mounted(&pod, "namespace")
    );
    let wanted =
        json!({"metadata": {"name": "lead", "namespace": "shop"}, "spec": {"holderIdentity": "a"}});
    let mut lease = eventually("the binding to count", || {
        inside.post(&leases, &wanted).result()
    });
    let mut watch = inside.watch(&format!(
        "{leases}?watch=1&resourceVersion={}",
        text(&lease["metadata"]["resourceVersion"])
    ));
    lease["spec"]["holderIdentity"] = "b".into();
    let renewed = inside.put(&format!("{leases}/lead"), &lease).ok();
    inside.put(&format!("{leases}/lead"), &lease).fails(409);
    assert_eq!(watch.event()["object"], renewed);
}

/// One story, because each new host is costly. It has a certificate of the operator's, which lacks
/// the inside names.
#[test]
fn it_fails_closed_for_tenants_pods_alone_and_can_be_switched_off() {
    let ca = CertificateAuthority::generate("operator").unwrap();
    let files = folder("serving");
    let serving = ca.issue_serving(&[], Duration::from_secs(3600)).unwrap();
    for (name, pem) in [
        ("tls.crt", serving.certificate_pem()),
        ("tls.key", serving.key_pem()),
        ("ca.crt", ca.certificate_pem()),
    ] {
        std::fs::write(files.join(name), pem).unwrap();
    }
    let setting = Setting::start(|gateway| gateway.arg(format!("--tls-dir={}", files.display())));
    let tenant = setting.tenant(json!({}));
    let without = Tenant::on(&setting.gateway, json!({"podView": false}));
    let pod = tenant.admin.post(PODS, &manifest()).ok();
    let name = variable(
        &pod,
        &pod["spec"]["containers"][0],
        "KUBERNETES_SERVICE_HOST",
    );
    let token = tenant.admin.service_account_token("shop", "default");
    let inside = Client::new(
        &setting.gateway.url(),
        mounted(&pod, "ca.crt"),
        kubeveil_tests::Login::Token(token),
    );
    assert!(
        inside
            .kubectl(&format!("auth whoami --tls-server-name {name}"))
            .ok()
            .contains("serviceaccount:shop:default")
    );

    setting.gateway.kubeveil("certs rotate-ca start").ok();
    setting
        .gateway
        .kubeveil("certs rotate-ca finish")
        .fails("--shop/web, trust only the old CA");

    setting.gateway.kill();
    let host = &tenant.host;
    let pods = tenant.host_path(PODS);
    host.kubectl(&format!(
        "run late --image a -n {}",
        tenant.host_namespace("shop")
    ))
    .fails("failed calling webhook");
    host.patch(
        &format!("{pods}/web"),
        &json!({"metadata": {"labels": {"a": "b"}}}),
    )
    .ok();
    host.delete(&format!("{pods}/web")).ok();
    host.wait_for_namespace("default");
    for namespace in ["default".into(), without.host_namespace("default")] {
        assert!(
            !host
                .kubectl(&format!("run plain --image a -n {namespace} -o yaml"))
                .ok()
                .contains("kubeveil")
        );
    }

    let registered = || {
        names(
            &host
                .get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
                .ok(),
        )
    };
    let outside = kubeveil_tests::Gateway::builder(setting.gateway.host()).start();
    assert_eq!(
        (
            outside.log().matches("no --pod-service").count(),
            registered()
        ),
        (
            1,
            ["kubeveil-egress", "kubeveil-pod-defaults", "kubeveil-pods"]
                .map(String::from)
                .into()
        )
    );
    drop(outside);
    let _inside = kubeveil_tests::Gateway::builder(setting.gateway.host())
        .arg("--service=kubeveil-system/kubeveil")
        .start();
    wait_until("the webhook to be withdrawn", || {
        registered() == ["kubeveil-egress", "kubeveil-pod-defaults"]
    });
}
