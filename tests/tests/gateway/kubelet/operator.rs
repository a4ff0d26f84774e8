//! An operator as a tenant's pod, whose webhooks the gateway reaches through the tenant's Service.

use kubeveil_tests::{
    Client, Lab, Release, eventually, json,
    operator::{NAME, NAMESPACE, apply_chart},
};

use super::await_replicas;
use crate::chart::admin_of;

const QUEUES: &str = "/apis/messaging.example.org/v1/namespaces/default/queues";
const BETA_QUEUES: &str = "/apis/messaging.example.org/v1beta1/namespaces/default/queues";

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn converts_and_reconciles() {
    with_operator("converting", "", |admin| {
        // With no workers, the guest has no more pods to start.
        let queue = json!({
            "apiVersion": "messaging.example.org/v1beta1", "kind": "Queue",
            "metadata": {"name": "orders"}, "spec": {"workers": 0, "keepFor": "90s"},
        });
        eventually("the conversion", || {
            admin.post(BETA_QUEUES, &queue).result()
        });
        Lab::wait(admin, "wait --for=condition=Ready queue/orders");
        assert_eq!(
            admin.get(&format!("{QUEUES}/orders")).ok()["spec"],
            json!({"replicas": 0, "retention": {"seconds": 90}, "medium": "heap"})
        );
        assert_eq!(
            admin.get(&format!("{BETA_QUEUES}/orders")).ok()["spec"],
            json!({"workers": 0, "keepFor": "90s", "medium": "heap"})
        );
        let settings = admin
            .get("/api/v1/namespaces/default/configmaps/orders")
            .ok();
        assert_eq!(settings["data"]["queue"], "default/orders");
    });
}

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn admits() {
    with_operator("admitting", "--admission", |admin| {
        let create = |replicas: u32| {
            let queue = json!({
                "apiVersion": "messaging.example.org/v1", "kind": "Queue",
                "metadata": {"name": "orders"}, "spec": {"replicas": replicas},
            });
            admin.kubectl_with_input("create --dry-run=server -o json -f -", &queue.to_string())
        };
        eventually("the webhooks", || create(0).result());
        let single = create(1);
        assert!(
            single.stderr.contains("in default for default/orders"),
            "{single:?}"
        );
        assert_eq!(single.json()["spec"]["retention"]["seconds"], 600);
        create(9).fails("is too many");
    });
}

/// Installs the gateway and, in a new tenant, the operator. Afterwards it removes both, as later
/// tests need the node port and a host with no conversion webhook.
fn with_operator(tenant: &str, flags: &str, test: impl FnOnce(&Client)) {
    let lab = Lab::join();
    let host = &lab.admin;
    let url = lab.node_port_url();
    let release = Release::new(host, "kubeveil", "kubeveil", "kubeveil-system");
    release.apply(&json!({
        "replicas": 1,
        "service": {"type": "NodePort", "nodePort": Lab::NODE_PORT},
        "webhook": {"url": url},
        "tenants": [{"name": tenant}],
    }));
    await_replicas(host, &url);
    let admin = admin_of(host, tenant, &url);
    apply_chart(&admin, &format!("--image=operator:lab {flags}"));
    Lab::wait(
        &admin,
        &format!("-n {NAMESPACE} rollout status deployment/{NAME}"),
    );

    test(&admin);

    // The operator dies with its tenant, and may leave its finalizer on a Queue.
    Lab::wait(host, &format!("delete tenant {tenant}"));
    release.uninstall();
    Lab::wait(
        host,
        "-n kubeveil-system wait --for=delete pod -l app.kubernetes.io/name=kubeveil",
    );
}
