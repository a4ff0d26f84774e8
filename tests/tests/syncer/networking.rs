//! Ingresses, their classes, and NetworkPolicies.

use kubeveil_tests::{Value, json};

use crate::support::{Json, Object, full, host};

#[test]
fn an_ingress_brings_its_secrets_and_gets_its_address() {
    let space = full().space();
    let other = full().space();
    let secrets = [(&space, "tls"), (&space, "users"), (&other, "ca")]
        .map(|(space, name)| space.create("secrets", name, json!({})));
    let annotations = json!({
        "nginx.ingress.kubernetes.io/auth-secret": "users",
        "nginx.ingress.kubernetes.io/auth-tls-secret": format!("{}/ca", other.name),
        "nginx.ingress.kubernetes.io/default-backend": "sorry",
        "nginx.ingress.kubernetes.io/auth-url": format!("http://auth.{}.svc:80/a", other.name),
        "alb.ingress.kubernetes.io/actions.split": r#"{"forwardConfig":{"targetGroups":[{"serviceName":"blue"}]}}"#,
    });
    let backend = |name| json!({"service": {"name": name, "port": {"number": 80}}});
    let rules = json!([{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend("web")}]}}]);
    let spec = json!({"tls": [{"secretName": "tls"}], "rules": rules});
    let ingress = space.create(
        "ingresses",
        "web",
        json!({"metadata": {"annotations": annotations}, "spec": spec}),
    );

    let copy = ingress.host.get();
    assert_eq!(
        copy["spec"]["rules"][0]["http"]["paths"][0].text("backend.service.name"),
        space.host_name("web")
    );
    assert_eq!(
        copy["spec"]["tls"][0].text("secretName"),
        space.host_name("tls")
    );
    assert_eq!(
        copy.annotation("nginx.ingress.kubernetes.io/auth-secret"),
        space.host_name("users")
    );
    assert_eq!(
        copy.annotation("nginx.ingress.kubernetes.io/auth-tls-secret"),
        format!("shared/{}", other.host_name("ca"))
    );
    secrets.iter().for_each(|secret| drop(secret.host.get()));
    assert_eq!(
        copy.annotation("nginx.ingress.kubernetes.io/default-backend"),
        space.host_name("sorry")
    );
    assert_eq!(
        copy.annotation("nginx.ingress.kubernetes.io/auth-url"),
        format!(
            "http://{}.shared.svc.cluster.local:80/a",
            other.host_name("auth")
        )
    );
    ingress
        .inner
        .patch(json!({"spec": {"defaultBackend": backend("split")}}));
    let copy = ingress.host.until(|copy| copy.has("spec.defaultBackend"));
    let action = format!(
        "alb.ingress.kubernetes.io/actions.{}",
        copy.text("spec.defaultBackend.service.name")
    );
    assert!(
        copy.annotation(&action).contains(&space.host_name("blue")),
        "{copy}"
    );

    ingress
        .inner
        .patch(json!({"spec": {"defaultBackend": backend("other")}}));
    ingress
        .host
        .becomes("spec.defaultBackend.service.name", space.host_name("other"));
    ingress.host.merge(
        "status",
        json!({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}}}),
    );
    ingress.inner.becomes(
        "status.loadBalancer.ingress",
        json!([{"hostname": "lb.test"}]),
    );
    ingress.delete();
    secrets.iter().for_each(|secret| secret.host.goes());
}

#[test]
fn an_event_about_an_ingress_names_its_secret_as_the_tenant_does() {
    let space = full().space();
    let spec = json!({
        "tls": [{"secretName": "tls"}],
        "defaultBackend": {"service": {"name": "web", "port": {"number": 80}}},
    });
    let copy = space
        .create("ingresses", "shop", json!({"spec": spec}))
        .host
        .get();
    let about = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "namespace": "shared",
        "name": copy.name(),
        "uid": copy.uid(),
    });
    let message = format!("secret \"{}\" not found", space.host_name("tls"));
    Object::new(host(), "events", "shared", &format!("{}.1", copy.name()))
        .create(json!({"involvedObject": about, "message": message}));
    space.event("shop", "secret \"tls\" not found");
}

#[test]
fn ingress_classes_are_a_read_only_mirror() {
    let [class, mirror] =
        [host(), full().admin()].map(|client| Object::new(client, "ingressclasses", "", "edge"));
    class.create(json!({"spec": {"controller": "example.test/edge"}}));
    mirror.becomes("spec.controller", "example.test/edge");
    class.patch(json!({"metadata": {"labels": {"tier": "1"}}}));
    mirror.becomes("metadata.labels.tier", "1");
    mirror.patch(json!({"metadata": {"labels": {"tier": "2"}}}));
    mirror.becomes("metadata.labels.tier", "1");
    class.delete();
    mirror.goes();
}

#[test]
fn a_policy_selects_the_same_pods_on_the_host() {
    let space = full().space();
    let other = full().space();
    let pod = other.pod("client", json!({}));
    pod.host.get();
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "a"}}}, {"podSelector": {}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]);
    let policy = space.create(
        "networkpolicies",
        "allow",
        json!({"spec": {"podSelector": {}, "ingress": [{"from": peers}]}}),
    );
    let spec = policy.host.get()["spec"].take();
    let own = json!({"matchLabels": {"vcluster.loft.sh/managed-by": "full", "vcluster.loft.sh/namespace": space.name}});
    let from = &spec["ingress"][0]["from"];
    assert_eq!(
        (&spec["podSelector"], &from[1], &from[2]),
        (&own, &json!({"podSelector": own}), &peers[2])
    );

    let is_selected = |pod: &Value| {
        from[0]
            .entries("podSelector.matchLabels")
            .all(|(key, value)| pod.label(key) == value)
    };
    assert!(!is_selected(&pod.host.get()) && !from[0].has("namespaceSelector"));
    Object::new(full().admin(), "namespaces", "", &other.name)
        .patch(json!({"metadata": {"labels": {"team": "a"}}}));
    pod.host.until(is_selected);

    policy.inner.patch(json!({"spec": {"ingress": null}}));
    policy.host.becomes("spec.ingress", Value::Null);
    policy.delete();
}
