//! The gateway's chart and image, as far as they can be tested with no kubelet.

mod image;
mod values;

use kubeveil_tests::{
    Client, Host, Output, PATIENCE, Release, Value, eventually, json, run, tools,
};

const KEPT: &str = "/api/v1/namespaces/default/configmaps/kept";

/// Runs `kubeveil` as the host's admin.
pub(crate) fn kubeveil(host: &Client, arguments: &str) -> String {
    run(tools::under_test("kubeveil")
        .env("KUBECONFIG", host.kubeconfig())
        .args(arguments.split(' ')))
    .ok()
}

/// The admin of a tenant that is ready, or soon will be.
pub(crate) fn admin_of(host: &Client, tenant: &str, url: &str) -> Client {
    host.kubectl(&format!(
        "wait --for=condition=Ready tenant/{tenant} --timeout=170s"
    ))
    .ok();
    let admin = Client::from_kubeconfig(&kubeveil(
        host,
        &format!("kubeconfig {tenant} --server {url}"),
    ));
    admin.wait_for_namespace("default");
    admin
}

/// `acme` is among the installed values, and `values` are the same without it. `serve` starts the
/// release's containers or waits for them, and returns their URL with what keeps them running.
pub(crate) fn data_outlives_the_release<T>(
    host: &Client,
    (release, mut values): (&Release, Value),
    serve: impl Fn() -> (String, T),
) {
    let (url, running) = serve();
    kubeveil(host, "tenant create by-hand");
    let admins = ["acme", "by-hand"].map(|tenant| admin_of(host, tenant, &url));
    for admin in &admins {
        admin
            .kubectl("create configmap kept --from-literal=a=b")
            .ok();
    }
    // A deletion that has only begun would show in the timestamp.
    let stored = || {
        let fields = "jsonpath={range.items[*]}{.metadata.uid},{.metadata.deletionTimestamp};{end}";
        let objects = "tenant/acme tenant/by-hand crd/tenants.kubeveil.dev namespace/acme--default \
            namespace/kubeveil-system secret/kubeveil-ca";
        host.kubectl(&format!("-n kubeveil-system get {objects} -o {fields}"))
            .ok()
    };
    let before = stored();
    assert_eq!(before.matches(",;").count(), 6, "{before}");

    release.apply(&values);
    assert_eq!(stored(), before);
    admins[0].get(KEPT).ok();
    release.uninstall();
    drop(running);
    kubeveil_tests::wait_until("the pods to go", || release.pods().is_empty());
    assert_eq!(stored(), before);

    values["tenants"] = json!([{"name": "acme"}]);
    release.apply(&values);
    let (url, _running) = serve();
    for admin in admins {
        let kept = eventually("the old kubeconfig to work", || {
            admin.at(&url).get(KEPT).result()
        });
        assert_eq!(kept["data"], json!({"a": "b"}));
    }
    assert_eq!(stored(), before);
}

#[test]
fn its_arguments_and_rights_bring_up_a_gateway_on_a_new_host() {
    let cluster = Host::start();
    let host = &cluster.admin;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    host.post(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "platform", "labels": labels}}),
    )
    .ok();
    let release = Release::new(host, "kubeveil", "1.edge", "platform");
    let values = json!({
        "service": {"type": "NodePort", "nodePort": 30443},
        "tlsSANs": ["k8s.example.com", "2001:db8::1"],
        "auditLog": true,
        // Nothing here makes a call to either, and neither may lead off this machine.
        "webhook": {"url": "https://127.0.0.1:1"},
        "env": [{"name": "KUBEVEIL_CLUSTER_DNS", "value": "127.0.0.1:1"}],
        "config": {"network": {"allowedNamespaces": ["ingress"]}, "limits": {"connection": {"maxBodyBytes": 3_000_000}}},
    });
    let mut with_tenant = values.clone();
    with_tenant["tenants"] = json!([{"name": "acme", "spec": {"namespaceLimit": 5}}]);
    release.apply(&with_tenant);
    kubeveil_tests::wait_until("Pod Security to admit two pods", || {
        release.pods().len() == 2
    });

    data_outlives_the_release(host, (&release, values), || {
        for init in [release.start("init"), release.start("init")] {
            Output::of(init.process, PATIENCE).ok();
        }
        let mut gateway = release.start("gateway");
        (gateway.ready(), gateway)
    });

    let service = host
        .get("/api/v1/namespaces/platform/services/kubeveil-1-edge")
        .ok();
    let certificates = kubeveil(host, "certs status");
    let address = service["spec"]["clusterIP"].as_str().unwrap();
    for name in [
        "kubeveil-1-edge.platform.svc",
        "k8s.example.com",
        "2001:db8::1",
        address,
    ] {
        assert!(certificates.contains(name), "{name}: {certificates}");
    }
    assert!(kubeveil(host, "kubeconfig acme").contains("https://k8s.example.com:30443"));
    assert!(
        host.kubectl("-n acme--default get networkpolicy kubeveil-isolation -o yaml")
            .ok()
            .contains("- ingress")
    );
}
