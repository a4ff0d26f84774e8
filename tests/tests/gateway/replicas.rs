//! Several gateways on one host, behind one Service.

use kubeveil_tests::{Client, Gateway, Host, Tenant, Value, eventually, json, wait_until};

use crate::support::{configmaps, text};

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kubeveil-system/leases/kubeveil-gateway";
const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

fn leads(gateway: &Gateway) -> bool {
    gateway.metrics().value("kubeveil_leader") == Some(1.0)
}

fn endpoint(host: &Client) -> Value {
    let record = host
        .get("/api/v1/namespaces/kubeveil-system/configmaps/kubeveil-gateway")
        .ok();
    serde_json::from_str(text(&record["data"]["endpoint"])).unwrap()
}

#[test]
fn one_replica_reconciles_all_serve_and_the_lead_is_handed_on() {
    let host = Host::start();
    let first = Gateway::builder(&host)
        .init()
        .arg("--shutdown-delay=1h")
        .start();
    wait_until("the first replica to lead", || leads(&first));
    let second = Gateway::builder(&host).start();
    let tenant = Tenant::on(&second, json!({}));
    assert!(!leads(&second) && second.ops("/modules").unwrap().1.contains("tenants  off"));

    // A follower prepares a namespace by itself, so a leader that hangs does not delay that.
    first.signal("STOP");
    tenant
        .admin
        .post("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}}))
        .ok();
    tenant
        .admin
        .post(&configmaps("shop"), &json!({"metadata": {"name": "a"}}))
        .ok();
    // What comes up while nobody leads is caught up on.
    Tenant::on(&second, json!({}));
    assert!(leads(&second));
    first.signal("CONT");
    wait_until("the old leader to step down", || !leads(&first));

    // After SIGTERM a replica frees the Lease and fails its probe, but still accepts connections.
    assert!(second.terminate().success());
    assert!(!second.log().contains("cannot free"));
    wait_until("the first replica to lead again", || leads(&first));
    first.signal("TERM");
    wait_until("the Lease to be free", || {
        host.admin.get(LEASE).ok()["spec"]["holderIdentity"].is_null()
    });
    assert_eq!(
        first.ops("/readyz").unwrap(),
        (503, "shutdown: the gateway is shutting down\n".into())
    );
    tenant.admin.at(&first.url()).get(&configmaps("shop")).ok();

    // A lone gateway that crashes goes on with its own term, and does not wait for that to run out.
    second.restart();
    wait_until("the restarted replica to lead", || leads(&second));
    let term = || host.admin.get(LEASE).ok()["spec"]["acquireTime"].clone();
    let before = term();
    second.restart();
    Tenant::on(&second, json!({}));
    assert_eq!(term(), before);
}

#[test]
fn the_certificate_and_the_url_follow_the_service_and_the_newest_replica() {
    let host = Host::start();
    let services = "/api/v1/namespaces/default/services";
    let old = Gateway::builder(&host)
        .init()
        .arg("--service=default/front")
        .start();
    let expect = |url: &str, san: &str| {
        eventually("the endpoint to be recorded", || {
            match endpoint(&host.admin) {
                found
                    if found["url"] == url
                        && found["sans"].as_array().unwrap().contains(&json!(san)) =>
                {
                    Ok(())
                }
                found => Err(found),
            }
        })
    };
    expect(
        "https://front.default.svc:443",
        "front.default.svc.cluster.local",
    );

    let spec =
        json!({"type": "LoadBalancer", "ports": [{"port": 6443}], "externalIPs": ["192.0.2.1"]});
    let service = host
        .admin
        .post(
            services,
            &json!({"metadata": {"name": "front"}, "spec": spec}),
        )
        .ok();
    expect(
        "https://front.default.svc:6443",
        text(&service["spec"]["clusterIP"]),
    );
    let balance = |hostname: &str| {
        let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": hostname}]}}});
        host.admin
            .patch(&format!("{services}/front/status"), &status)
            .ok();
    };
    balance("a.test");
    expect("https://a.test:6443", "192.0.2.1");
    let admin = Tenant::on(&old, json!({})).admin.clone();
    admin
        .kubectl("get configmaps --tls-server-name=a.test")
        .ok();

    let new = Gateway::builder(&host)
        .arg("--service=default/front")
        .arg("--tls-san=new.test")
        .start();
    new.signal("STOP");
    balance("b.test");
    wait_until("the old replica to follow", || old.log().contains("b.test"));
    assert_eq!(endpoint(&host.admin)["url"], "https://a.test:6443");
    new.signal("CONT");
    expect("https://b.test:6443", "new.test");
}

#[test]
fn a_tenant_that_cannot_be_reconciled_delays_no_other_and_can_be_deleted() {
    let gateway = Gateway::builder(&Host::start()).init().start();
    let host = &gateway.host().admin;
    let api = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["rolebindings", "configmaps"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!request.namespace.startsWith('stuck--') && request.name != 'probe'", "message": "not here"}],
    });
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        (
            "validatingadmissionpolicybindings",
            json!({"policyName": "obstacle", "validationActions": ["Deny"]}),
        ),
    ] {
        host.post(
            &format!("{api}/{plural}"),
            &json!({"metadata": {"name": "obstacle"}, "spec": spec}),
        )
        .ok();
    }
    let probe = || {
        host.post(
            &format!("{}?dryRun=All", configmaps("default")),
            &json!({"metadata": {"name": "probe"}}),
        )
    };
    wait_until("the obstacle to be in force", || probe().status == 422);

    host.post(TENANTS, &json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": "stuck"}, "spec": {}})).ok();
    let page = || gateway.ops("/modules").unwrap().1;
    wait_until("the error to show", || {
        page().contains("stuck: cannot") && page().contains("not here")
    });
    assert!(
        gateway
            .metrics()
            .value(r#"kubeveil_reconcile_errors_total{module="tenants"}"#)
            >= Some(1.0)
    );

    Tenant::on(&gateway, json!({}))
        .admin
        .create_namespace("shop");
    assert!(page().contains("running") && page().contains("not here"));
    gateway.kubeveil("tenant delete stuck").ok();
    host.get("/api/v1/namespaces/stuck--default").fails(404);
    wait_until("the queue to empty", || {
        gateway
            .metrics()
            .value(r#"kubeveil_module_queue_length{module="tenants"}"#)
            == Some(0.0)
    });
}
