//! What every cluster has, and a tenant has without the host storing it from the start.

use kubeveil_tests::{Login, Tenant, Watch, eventually, json, names};

use crate::support::{configmaps, text};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const AUTHENTICATION: &str = "extension-apiserver-authentication";

#[test]
fn the_service_kubernetes_shows_in_every_read_and_is_not_stored() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let path = format!("{SERVICES}/kubernetes");
    let service = admin.get(&path).ok();
    let ip = text(&service["spec"]["clusterIP"]);
    assert_eq!(ip, tenant.host.get(&path).ok()["spec"]["clusterIP"]);
    tenant.host.get(&tenant.host_path(&path)).fails(404);

    for kind in ["services", "endpoints", "endpointslices"] {
        for rest in ["", "kubernetes", "-A -o wide", "-o yaml", "-l !absent"] {
            let shown = admin.kubectl(&format!("get {kind} {rest}")).ok();
            assert!(
                shown.contains("kubernetes") && shown.contains(ip),
                "{shown}"
            );
        }
        assert_eq!(
            admin
                .kubectl(&format!("get {kind} -n kube-system -o name"))
                .ok(),
            ""
        );
    }
    assert!(
        admin
            .kubectl("describe service kubernetes")
            .ok()
            .contains(&format!("{ip}:443"))
    );

    let headless = |name| json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}});
    admin.post(SERVICES, &headless("web")).ok();
    admin.post(SERVICES, &headless("www")).ok();
    let listed = |query: &str| names(&admin.get(&format!("/api/v1/services?{query}")).ok());
    assert_eq!(listed("limit=2"), ["default/kubernetes", "default/web"]);
    assert_eq!(
        admin
            .kubectl("get services -o name --chunk-size 2")
            .ok()
            .lines()
            .count(),
        3
    );
    for (query, is_selected) in [
        ("labelSelector=component%3Dapiserver", true),
        ("labelSelector=component+in+(a,apiserver),provider", true),
        ("labelSelector=component+notin+(a,apiserver)", false),
        ("labelSelector=component!%3Dapiserver", false),
        ("labelSelector=app", false),
        ("fieldSelector=metadata.name%3Dweb", false),
        ("fieldSelector=metadata.namespace%3Ddefault", true),
        ("fieldSelector=metadata.namespace%3Dkube-system", false),
    ] {
        assert_eq!(
            listed(query).contains(&"default/kubernetes".into()),
            is_selected,
            "{query}"
        );
    }
    for path in [SERVICES, "/api/v1/services"] {
        let mut watch = admin.watch(&format!("{path}?watch=1"));
        assert_eq!(Watch::summary(&watch.event()), "ADDED default/kubernetes");
        watch.until("ADDED default/web");
    }
    let stranger = tenant.user("nobody", &[]);
    stranger.get(&path).fails(403);
    stranger.get(SERVICES).fails(403);

    admin.post(SERVICES, &headless("kubernetes")).ok();
    assert_eq!(admin.get(&path).ok()["spec"]["clusterIP"], "None");
    assert_eq!(listed("").len(), 3);
}

#[test]
fn the_public_namespaces_can_be_read_and_are_made_by_a_write() {
    let tenant = Tenant::create();
    let is_stored = |name| {
        let path = tenant.host_path(&format!("/api/v1/namespaces/{name}"));
        tenant.host.get(&path).status == 200
    };
    for name in ["kube-public", "kube-node-lease"] {
        assert!(
            tenant
                .admin
                .kubectl(&format!("get namespace {name}"))
                .ok()
                .contains("Active")
        );
        assert_eq!(
            tenant
                .admin
                .kubectl(&format!("get leases -n {name} -o name"))
                .ok(),
            ""
        );
        let map = json!({"metadata": {"name": "a"}});
        tenant
            .user("nobody", &[])
            .post(&configmaps(name), &map)
            .fails(403);
        assert!(!is_stored(name));
    }
    tenant
        .admin
        .kubectl("create configmap cluster-info -n kube-public")
        .ok();
    tenant
        .admin
        .kubectl("label namespace kube-node-lease a=b")
        .ok();
    assert!(is_stored("kube-public") && is_stored("kube-node-lease"));
}

#[test]
fn a_binding_to_the_authentication_reader_works_and_trusts_nobody() {
    let [tenant, other] = [(); 2].map(|()| Tenant::create());
    let path = format!("{}/{AUTHENTICATION}", configmaps("kube-system"));
    tenant.host.get(&tenant.host_path(&path)).fails(404);

    let account = tenant.service_account("default", "server");
    tenant.admin.kubectl(&format!(
        "create rolebinding reader -n kube-system --role {AUTHENTICATION}-reader --serviceaccount default:server"
    )).ok();
    let map = eventually("the binding to count", || account.get(&path).result());
    let ca = text(&map["data"]["client-ca-file"]);
    assert!(ca.starts_with("-----BEGIN CERTIFICATE-----"), "{map}");
    assert!(!tenant.admin.ca().contains(ca.trim()) && !tenant.host.ca().contains(ca.trim()));
    account
        .get(&format!("{}/kube-root-ca.crt", configmaps("kube-system")))
        .fails(403);

    // As an informer asks for it.
    let selected = format!(
        "{}?fieldSelector=metadata.name%3D{AUTHENTICATION}",
        configmaps("kube-system")
    );
    assert_eq!(names(&other.admin.get(&selected).ok()).len(), 1);
    other
        .admin
        .kubectl(&format!("get role -n kube-system {AUTHENTICATION}-reader"))
        .ok();
}

#[test]
fn the_version_and_the_health_need_no_credential() {
    let tenant = Tenant::create();
    let anyone = tenant.admin.with_login(Login::Anonymous);
    assert_eq!(
        anyone.get("/version").ok(),
        tenant.host.get("/version").ok()
    );
    for path in ["/healthz", "/livez", "/readyz?verbose"] {
        assert_eq!(anyone.get(path).status, 200, "{path}");
    }
    for path in ["/api", "/openapi/v2", "/readyz/etcd", SERVICES] {
        anyone.get(path).fails(401);
    }
    anyone.post("/version", &json!({})).fails(401);
    anyone.with_token("wrong").get("/version").fails(401);
    anyone
        .request("GET", "/version")
        .header("impersonate-user", "ann")
        .send()
        .fails(403);
}
