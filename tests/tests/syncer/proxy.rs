//! Who gets in, and what goes to the host.

use std::{fs, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{ClientIdentity, Credential};
use kubeveil_control_plane::Pki;
use kubeveil_tests::{Client, Login, eventually, json, wait_until};

use crate::support::{Json, Object, collection, host, plain};

const HOUR: Duration = Duration::from_secs(3600);

fn holder(issue: impl FnOnce(&Pki) -> Credential) -> Client {
    let credential = issue(&Pki::stored_in(&plain().data).unwrap().unwrap());
    plain().admin().with_login(Login::Certificate {
        chain: credential.certificate_pem(),
        key: credential.key_pem(),
    })
}

#[test]
fn callers_are_known_by_certificate_token_or_request_header() {
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let whoami = |client: &Client| {
        client
            .request("POST", path)
            .header("x-remote-user", "named")
            .json(&json!({}))
            .send()
    };
    let ann = holder(|pki| {
        pki.ca()
            .issue_client(&ClientIdentity::new("ann", ["dev"]), HOUR)
            .unwrap()
    });
    let user = whoami(&ann).ok()["status"]["userInfo"].take();
    assert_eq!(
        (user.text("username"), &user["groups"]),
        ("ann", &json!(["dev", "system:authenticated"]))
    );
    assert!(ann.get("/api/v1/secrets").fails(403).contains("\"ann\""));
    let as_admin = ann
        .request("GET", "/api/v1/secrets")
        .header("impersonate-user", "kubernetes-admin");
    assert!(as_admin.send().fails(403).contains("cannot impersonate"));
    plain()
        .admin()
        .kubectl("--as system:serviceaccount:a:b get secrets")
        .fails("\"system:serviceaccount:a:b\" cannot list");

    let front = holder(|pki| pki.issue_front_proxy(HOUR).unwrap());
    assert_eq!(
        whoami(&front).ok().text("status.userInfo.username"),
        "named"
    );
    let bot = plain()
        .admin()
        .with_token(&plain().admin().service_account_token("default", "bot"));
    assert_eq!(
        whoami(&bot).ok().text("status.userInfo.username"),
        "system:serviceaccount:default:bot"
    );
    whoami(&plain().admin().with_token("made-up")).fails(401);

    let nobody = plain().admin().with_login(Login::Anonymous);
    nobody.get("/version").ok();
    nobody.get("/api/v1/pods").fails(403);
    nobody
        .get("/api/v1/namespaces/default/pods/web/log")
        .fails(401);
}

#[test]
fn the_exported_kubeconfig_works_and_the_certificate_follows_the_service() {
    let port = plain().port.number();
    let config = STANDARD
        .decode(
            Object::new(host(), "secrets", "shared", "vc-plain")
                .get()
                .text("data.config"),
        )
        .unwrap();
    assert_eq!(config, fs::read(plain().data.join("kubeconfig")).unwrap());
    assert_eq!(
        plain().admin().server(),
        format!("https://127.0.0.1:{port}")
    );

    let service = Object::new(host(), "services", "shared", "plain");
    let ip = service
        .patch(json!({"spec": {"type": "LoadBalancer"}}))
        .text("spec.clusterIP")
        .to_owned();
    service.merge(
        "status",
        json!({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}}}),
    );
    // The name is only checked against the certificate. The connection goes to loopback.
    let under = |name: &str| {
        plain()
            .admin()
            .kubectl(&format!("--tls-server-name {name} get --raw /version"))
    };
    for name in [
        "vc.test",
        "plain.shared.svc",
        "kubernetes.default.svc.cluster.local",
        &ip,
        "lb.test",
    ] {
        eventually(name, || under(name).result());
    }
    under("other.test").fails("certificate is valid for");
}

#[test]
fn streams_go_to_the_host_only_after_the_virtual_api_allows_them() {
    let space = plain().space();
    let admin = plain().admin();
    let pod = space.pod("web", json!({}));
    pod.host.get();
    let reader = admin.with_token(&admin.service_account_token(&space.name, "reader"));
    let grant = format!(
        "create role read --verb=get --resource=pods/log,pods/exec; kubectl -n {0} create rolebinding read --role=read --serviceaccount={0}:reader",
        space.name
    );
    let log = format!("{}/log?container=none", pod.inner.path);
    let exec = format!("{}/exec?command=id&stdout=1", pod.inner.path);
    assert!(
        reader
            .get(&log)
            .fails(403)
            .contains("cannot get resource \"pods/log\"")
    );
    admin
        .bash(&format!("kubectl -n {} {grant}", space.name))
        .ok();
    wait_until("the grant", || reader.get(&log).status != 403);
    assert!(
        reader
            .get(&exec)
            .fails(403)
            .contains("cannot create resource \"pods/exec\"")
    );

    // These are the host's answers, since its pod has no node and its Service no endpoints.
    assert_eq!(
        reader.get(&log).fails(400),
        "container none is not valid for pod web"
    );
    assert_eq!(
        admin.post(&exec, &json!({})).fails(400),
        "pod web does not have a host assigned"
    );
    let service = space.create(
        "services",
        "api",
        json!({"spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}}),
    );
    space.pair("endpoints", "api").host.get();
    service
        .host
        .until(|copy| !copy.annotation("vcluster.loft.sh/object-uid").is_empty());
    let message = admin
        .get(&format!("{}:80/proxy/health", service.inner.path))
        .fails(503);
    assert!(
        message.starts_with("no endpoints available for service \"api"),
        "{message}"
    );

    assert_eq!(
        admin
            .get(&format!("{}/absent/log", collection("pods", &space.name)))
            .fails(404),
        "pods \"absent\" not found"
    );
    admin.get("/api/v1/nodes/node-1/proxy/pods").fails(403);
}
