//! The commands and discovery tell the truth about what is amiss. One host serves all of it, in
//! turn.

use std::fs;

use kubeveil_certs::CertificateAuthority;
use kubeveil_tests::{Gateway, Host, Tenant, eventually, folder, json, run, tools, wait_until};

use crate::support::{discover, install_crd};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn explain_says_that_a_clusterrolebinding_is_stored() {
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/operator";
    let note = run(tools::under_test("kubeveil").args(["explain", "-t", "acme", path])).stderr;
    assert!(
        note.contains("stores clusterrolebindings") && !note.contains("refuse"),
        "{note}"
    );
}

#[test]
fn what_is_amiss_is_named_and_stops_nothing_else() {
    let host = Host::start();
    a_retired_ca_is_given_up_though_the_certificate_folder_is_broken(&host);
    let gateway = Gateway::builder(&host).start();
    doctor_names_a_bad_configuration(&gateway);
    an_unreadable_tenant_is_named_and_can_go(&gateway);
}

fn a_retired_ca_is_given_up_though_the_certificate_folder_is_broken(host: &Host) {
    let files = folder("tls");
    let outside = CertificateAuthority::generate("outside").unwrap();
    let serving = outside
        .issue_serving(
            &["127.0.0.1".parse().unwrap()],
            std::time::Duration::from_secs(86_400),
        )
        .unwrap();
    fs::write(files.join("tls.crt"), serving.certificate_pem()).unwrap();
    fs::write(files.join("tls.key"), serving.key_pem()).unwrap();
    fs::write(files.join("ca.crt"), outside.certificate_pem()).unwrap();
    let gateway = Gateway::builder(host)
        .init()
        .arg("--tls-dir")
        .arg(&files)
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    host.admin
        .kubectl(
            "create clusterrolebinding ci --clusterrole cluster-admin --serviceaccount default:ci",
        )
        .ok();
    let pipeline = tenant
        .admin
        .unchecked()
        .with_token(&host.admin.service_account_token("default", "ci"));

    fs::write(files.join("tls.key"), "broken").unwrap();
    gateway.kubeveil("certs rotate-ca start").ok();
    gateway.kubeveil("certs rotate-ca finish").ok();
    let works = |client: &kubeveil_tests::Client| {
        client
            .request("GET", "/api/v1/namespaces")
            .try_send()
            .is_ok_and(|answer| answer.status == 200)
    };
    wait_until("the retired CA to be refused", || !works(&tenant.admin));
    let route = format!(
        "/apis/kubeveil.dev/v1alpha1/tenants/{}/kubeconfig",
        tenant.name
    );
    wait_until("a kubeconfig from the new CA", || {
        let issued = pipeline.post(&route, &json!({})).ok();
        works(&kubeveil_tests::Client::from_kubeconfig(
            &issued.to_string(),
        ))
    });
}

fn doctor_names_a_bad_configuration(gateway: &Gateway) {
    let host = &gateway.host().admin;
    let tenant = Tenant::on(gateway, json!({}));
    let says = |text: &str| {
        eventually(text, || {
            Some(gateway.kubeveil("doctor"))
                .filter(|said| !said.stdout.contains(text))
                .map_or(Ok(()), Err)
        });
    };
    says("the host does not serve widgets.example.com");

    install_crd(host, "example.com", "Widget");
    let mut gadgets = host.get(&format!("{CRDS}/widgets.example.com")).ok()["spec"].take();
    gadgets["group"] = "late.example.com".into();
    gadgets["scope"] = "Cluster".into();
    gadgets["names"] = json!({"kind": "Gadget", "plural": "gadgets"});
    host.post(
        CRDS,
        &json!({"metadata": {"name": "gadgets.late.example.com"}, "spec": gadgets}),
    )
    .ok();
    says("gadgets.late.example.com is cluster-scoped");
    let shown = |client| {
        Vec::from_iter(
            discover(client)
                .iter()
                .map(|resource| resource.plural.clone()),
        )
    };
    wait_until("the host to show both", || {
        shown(host).contains(&"gadgets".into()) && shown(&tenant.admin).contains(&"widgets".into())
    });
    assert!(!shown(&tenant.admin).contains(&"gadgets".into()));

    gateway.reconfigure("misspelt: true\n");
    says("has rejected its configuration file");
    gateway.reconfigure("");
    says("gadgets.late.example.com is cluster-scoped");
}

fn an_unreadable_tenant_is_named_and_can_go(gateway: &Gateway) {
    let host = &gateway.host().admin;
    let [first, second] = [(); 2].map(|()| Tenant::on(gateway, json!({})));
    let level =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/podSecurity/enum/-";
    let widen = json!([{"op": "add", "path": level, "value": "future"}]).to_string();
    host.request("PATCH", &format!("{CRDS}/tenants.kubeveil.dev"))
        .body("application/json-patch+json", widen)
        .send()
        .ok();
    for tenant in [&first, &second] {
        let path = format!("/apis/kubeveil.dev/v1alpha1/tenants/{}", tenant.name);
        eventually("the new value", || {
            host.patch(&path, &json!({"spec": {"podSecurity": "future"}}))
                .result()
        });
    }

    let table = gateway.kubeveil("tenant list").ok();
    assert!(
        table
            .lines()
            .any(|row| row.starts_with(&first.name) && row.contains("Unreadable")),
        "{table}"
    );
    assert!(
        gateway
            .kubeveil(&format!("tenant describe {}", first.name))
            .ok()
            .contains("future")
    );
    assert!(
        gateway
            .kubeveil("doctor")
            .stdout
            .contains(&format!("{} (this release cannot read it", first.name))
    );
    gateway
        .kubeveil(&format!("tenant delete {}", first.name))
        .ok();
    wait_until("its namespaces to go", || {
        !host
            .kubectl("get namespaces -o name")
            .ok()
            .contains(&first.name)
    });
    gateway.kill();
    gateway.kubeveil("uninstall").fails(&second.name);
}
