//! No Ingress host is in two tenants.

use std::thread;

use kubeveil_tests::{Gateway, Login, Response, Tenant, Value, eventually, json};

use crate::support::text;

const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const WEBHOOK: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kubeveil-ingress-hosts";

fn ingress(name: &str, host: &str) -> Value {
    json!({"metadata": {"name": name, "uid": name}, "spec": {"rules": [{"host": host}]}})
}

fn create(tenant: &Tenant<'_>, name: &str, host: &str) -> Response {
    let mut ingress = ingress(name, host);
    ingress["metadata"] = json!({"name": name});
    tenant.admin.post(INGRESSES, &ingress)
}

#[test]
fn a_host_belongs_to_the_first_tenant_that_has_it() {
    let tenants =
        [(); 2].map(|()| Tenant::with_spec(json!({"allow": {"ingressHosts": ["*.apps.test"]}})));
    let [first, second] = &tenants;
    assert!(
        create(first, "greedy", "*.apps.test")
            .fails(403)
            .contains("name a host below it")
    );
    create(first, "shop", "shop.apps.test").ok();
    create(first, "shop-api", "shop.apps.test").ok();
    create(first, "all", "*.first.apps.test").ok();
    for host in ["shop.apps.test", "a.first.apps.test", "*.b.first.apps.test"] {
        assert!(
            create(second, "late", host).fails(403).contains("is taken"),
            "{host}"
        );
    }

    create(second, "blog", "blog.apps.test").ok();
    let alias = json!({"nginx.ingress.kubernetes.io/server-alias": "shop.apps.test"});
    let tls = json!([{"hosts": ["shop.apps.test"]}]);
    for patch in [
        json!({"metadata": {"annotations": alias}}),
        json!({"spec": {"tls": tls}}),
    ] {
        assert!(
            second
                .admin
                .patch(&format!("{INGRESSES}/blog"), &patch)
                .fails(403)
                .contains("is taken")
        );
    }

    // This is sooner than a claim would expire.
    first.admin.delete(&format!("{INGRESSES}/all")).ok();
    eventually("the host to be free", || {
        create(second, "next", "a.first.apps.test").result()
    });

    // The host calls one replica only, so the test sends each its review, of an Ingress that is not stored yet.
    let replica = Gateway::replica()
        .config("sharedIngressHosts: [shop.apps.test]\n")
        .start();
    let servers = [Gateway::shared().url(), replica.url()];
    let registered = first.host.get(WEBHOOK).ok();
    let url = text(&registered["webhooks"][0]["clientConfig"]["url"]);
    let path = &url[url.find("/kubeveil/").unwrap()..];
    let is_admitted = |side: usize, host: &str| {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "1",
            "kind": {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"},
            "resource": {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"},
            "name": "racer",
            "namespace": tenants[side].host_namespace("default"),
            "operation": "CREATE",
            "userInfo": {},
            "dryRun": false,
            "object": ingress(&format!("{side}-{host}"), host),
        }});
        let api_server = first
            .admin
            .unchecked()
            .with_login(Login::Anonymous)
            .at(&servers[side]);
        api_server.post(path, &review).ok()["response"]["allowed"] == true
    };
    for round in 0..10 {
        let hosts = [
            format!("*.race{round}.apps.test"),
            format!("a.race{round}.apps.test"),
        ];
        let verdicts = thread::scope(|scope| {
            let other = scope.spawn(|| is_admitted(1, &hosts[1]));
            [is_admitted(0, &hosts[0]), other.join().unwrap()]
        });
        assert_ne!(verdicts[0], verdicts[1], "{hosts:?}");
    }
    assert!(is_admitted(1, "shop.apps.test"));
}
