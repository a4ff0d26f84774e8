//! The manual's example, with the test in the part of cert-manager.

use std::{fs, sync::LazyLock};

use kubeveil_tests::{Value, json, source};

use super::{define, object, set_status};
use crate::support::{Cluster, Json, Object, Pair, Space, host};

/// The first block of `language` that has `word`, for the test's own API group.
fn from_manual(language: &str, word: &str) -> String {
    let manual = fs::read_to_string(source("../docs/syncer-configuration.md")).unwrap();
    let block = manual
        .split("```")
        .filter_map(|block| block.strip_prefix(language))
        .find(|block| block.contains(word));
    block.unwrap().replace("cert-manager.io", "example.com")
}

/// With only the rights that the manual names.
pub(crate) fn with_certificates(name: &str) -> Cluster {
    define_both();
    let cluster = Cluster::new(host(), name, name).with_fixed_rights();
    host()
        .bash(
            &from_manual("sh", "create clusterrole")
                .replace("team-a", name)
                .replace("vc1", name),
        )
        .ok();
    started_with_certificates(cluster)
}

fn started_with_certificates(cluster: Cluster) -> Cluster {
    let cluster = cluster
        .with_config(&from_manual("yaml", "comesBack"))
        .started();
    cluster.module_is("certificates.example.com", "running", "");
    cluster
}

fn define_both() {
    ["Certificate", "Issuer"]
        .iter()
        .for_each(|kind| define(kind, "Namespaced"));
}

/// With the rights that the chart derives from the file.
fn shared() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        define_both();
        started_with_certificates(Cluster::new(host(), "certs", "certs"))
    });
    &CLUSTER
}

pub(crate) fn certificate(space: &Space<'_>, name: &str, secret: &str) -> Pair {
    let spec = json!({"secretName": secret, "dnsNames": ["a.example.com"], "issuerRef": {"kind": "ClusterIssuer", "name": "public"}});
    space.create("certificates", name, object("Certificate", spec))
}

/// Writes the Secret that a copy asks for.
pub(crate) fn issue(copy: &Object) -> Object {
    let copy = copy.get();
    let secret = Object::new(
        host(),
        "secrets",
        copy.text("metadata.namespace"),
        copy.text("spec.secretName"),
    );
    secret.create(json!({
        "metadata": {"annotations": {"cert-manager.io/certificate-name": copy.at("metadata.name")}},
        "type": "kubernetes.io/tls", "data": {"tls.crt": "b25l", "tls.key": "a2V5"},
    }));
    secret
}

#[test]
fn a_certificate_goes_to_the_host_and_its_secret_comes_back() {
    let space = shared().space();
    let (web, tls) = (
        certificate(&space, "web", "web-tls"),
        space.pair("secrets", "web-tls"),
    );
    assert_eq!(
        web.host
            .becomes("spec.secretName", space.host_name("web-tls"))
            .text("spec.issuerRef.name"),
        "public"
    );
    issue(&web.host);
    assert_eq!(tls.inner.get()["type"], "kubernetes.io/tls");
    let pod = space.pod(
        "web",
        json!({"volumes": [{"name": "tls", "secret": {"secretName": "web-tls"}}]}),
    );
    assert_eq!(
        pod.host.get()["spec"]["volumes"][0].text("secret.secretName"),
        space.host_name("web-tls")
    );

    // The two sides' generations drift apart.
    web.host
        .patch(json!({"spec": {"dnsNames": ["b.example.com"]}}));
    web.host.becomes("spec.dnsNames", json!(["a.example.com"]));
    let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 3});
    set_status(
        &web.host,
        json!({"conditions": [ready], "secret": space.host_name("web-tls")}),
    );
    assert_eq!(
        web.inner.becomes("status.secret", "web-tls")["status"]["conditions"][0]["observedGeneration"],
        1
    );
    shared()
        .admin()
        .kubectl(&format!(
            "-n {} wait --for=condition=Ready certificate/web",
            space.name
        ))
        .ok();

    tls.host.patch(json!({"data": {"tls.crt": "dHdv"}}));
    let is_renewed = |secret: &Value| secret["data"]["tls.crt"] == "dHdv";
    tls.inner.until(is_renewed);
    tls.inner.patch(json!({"data": {"tls.crt": "b3du"}}));
    tls.inner.until(is_renewed);

    web.inner
        .patch(json!({"spec": {"issuerRef": {"kind": "Issuer", "name": "own"}}}));
    web.host
        .becomes("spec.issuerRef.name", space.host_name("own"));
    web.delete();
    tls.host.goes();
    tls.inner.goes();
}

#[test]
fn a_tenant_cannot_name_what_is_not_its_own() {
    let space = shared().space_named("c");
    let other = shared().space_named("b-x-c");
    let keys = certificate(&space, "keys", "certs-certs");
    keys.host
        .becomes("spec.secretName", "certs-certs-x-c-x-certs");

    // An object that was there first: the admin's, or another namespace's under the same host name.
    let admins = space.pair("secrets", "admins");
    admins.host.create(json!({}));
    let theirs = certificate(&other, "theirs", "a");
    issue(&theirs.host);
    other.pair("secrets", "a").inner.get();
    for (name, secret) in [("first", "admins"), ("second", "a-x-b")] {
        let held = certificate(&space, name, secret);
        space.event(name, "is not the copy of");
        assert!(!held.host.exists() && !space.pair("secrets", secret).inner.exists());
    }
    keys.inner.patch(json!({"spec": {"secretName": "admins"}}));
    space.event("keys", "is not the copy of");

    // One that comes later, and was not made for the copy.
    let waiting = certificate(&space, "waiting", "late");
    let late = space.pair("secrets", "late");
    waiting.host.get();
    late.host.create(json!({}));
    shared().module_is(
        "certificates.example.com",
        "running",
        "nothing shows that it was made for",
    );
    assert!(!late.inner.exists() && !admins.inner.exists());

    let spec = json!({"secretName": "store", "keystores": {"jks": {"passwordSecretRef": {"name": "certs-certs"}}}});
    let unlisted = space.create("certificates", "unlisted", object("Certificate", spec));
    space.event(
        "unlisted",
        "spec.keystores.jks.passwordSecretRef.name may refer to",
    );
    assert!(!unlisted.host.exists());
}

#[test]
fn an_entry_that_is_removed_while_the_syncer_is_down_is_cleaned_up_after() {
    let mut cluster = with_certificates("uncertain");
    let space = cluster.space();
    let web = certificate(&space, "web", "tls");
    let tls = space.pair("secrets", "tls");
    issue(&web.host);
    tls.inner.get();

    cluster.kill();
    cluster.configure("");
    cluster.start();
    [&web.host, &tls.host, &tls.inner]
        .into_iter()
        .for_each(Object::goes);
    assert!(web.inner.exists());

    cluster.configure(&from_manual("yaml", "comesBack"));
    issue(&web.host);
    tls.inner.get();
}
