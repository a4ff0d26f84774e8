//! Each admission policy refuses what it should, and the Tenant's spec lifts just that.

use kubeveil_tests::{Value, eventually, json};

use super::{Direct, PODS, pod};

const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/ingresses";
const SERVICES: &str = "/api/v1/services";

/// Each case is a collection, an object, and a part of the refusal that it meets until `spec` is
/// applied.
#[track_caller]
pub(super) fn assert_lifted_by(spec: Value, cases: &[(&str, Value, &str)]) -> Direct {
    let direct = Direct::admin(json!({}));
    cases
        .iter()
        .for_each(|(collection, object, cause)| direct.assert_refused(collection, object, cause));
    direct.tenant.patch_spec(spec);
    cases
        .iter()
        .for_each(|(collection, object, _)| direct.assert_allowed(collection, object));
    direct
}

#[test]
fn pod_security_is_baseline_unless_the_spec_says_otherwise() {
    let privileged =
        json!({"name": "main", "image": "example", "securityContext": {"privileged": true}});
    let pods = [
        json!({"containers": [privileged]}),
        json!({"hostNetwork": true}),
        json!({"volumes": [{"name": "node", "hostPath": {"path": "/tmp"}}]}),
    ];
    assert_lifted_by(
        json!({"podSecurity": "privileged"}),
        &pods.map(|spec| (PODS, pod(spec), "baseline")),
    );
    Direct::admin(json!({"podSecurity": "restricted"})).assert_refused(
        PODS,
        &pod(json!({})),
        "restricted",
    );
}

#[test]
fn pods_cannot_pick_their_node_or_outrank_others() {
    let allow = json!({"exemptions": ["NodeName"], "tolerations": ["gpu"], "priorityClasses": ["system-cluster-critical"]});
    let direct = assert_lifted_by(
        json!({"allow": allow}),
        &[
            (
                PODS,
                pod(json!({"nodeName": "one"})),
                "bypasses the scheduler",
            ),
            (
                PODS,
                pod(json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})),
                "allow.tolerations",
            ),
            (
                PODS,
                pod(json!({"priorityClassName": "system-cluster-critical"})),
                "allow.priorityClasses",
            ),
        ],
    );
    direct.assert_refused(
        PODS,
        &pod(json!({"tolerations": [{"operator": "Exists"}]})),
        "allow.tolerations",
    );
    direct.assert_refused(
        PODS,
        &pod(json!({"priorityClassName": "system-node-critical"})),
        "allow.priorityClasses",
    );

    let mut tolerations =
        direct.client.post(&direct.path(PODS), &pod(json!({}))).ok()["spec"]["tolerations"].take();
    tolerations
        .as_array_mut()
        .unwrap()
        .push(json!({"key": "other", "operator": "Exists"}));
    let added = direct.client.patch(
        &format!("{}/sample", direct.path(PODS)),
        &json!({"spec": {"tolerations": tolerations}}),
    );
    assert!(added.fails(403).contains("allow.tolerations"));
}

#[test]
fn a_controller_cannot_make_the_pod_that_its_owner_may_not() {
    let direct = Direct::admin(json!({}));
    let labels = json!({"app": "sample"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": pod(json!({"nodeName": "one"}))["spec"]});
    let set = json!({"metadata": {"name": "sample"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let sets = direct.path("/apis/apps/v1/replicasets");
    direct.client.post(&sets, &set).ok();
    kubeveil_tests::wait_until("the refusal", || {
        direct.client.get(&format!("{sets}/sample")).ok()["status"]
            .to_string()
            .contains("bypasses the scheduler")
    });
}

#[test]
fn affinity_stays_within_the_tenant() {
    let direct = Direct::admin(json!({}));
    let forms = |mut term: Value| {
        term["topologyKey"] = "zone".into();
        let preferred = json!([{"weight": 1, "podAffinityTerm": term}]);
        [
            pod(
                json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
            ),
            pod(
                json!({"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}),
            ),
        ]
    };
    let labelled = |tenant: &str| json!({"namespaceSelector": {"matchLabels": {"kubeveil.dev/tenant": tenant}}});
    for term in [
        json!({"namespaces": ["kube-system"]}),
        json!({"namespaceSelector": {}}),
        labelled("other"),
    ] {
        forms(term)
            .iter()
            .for_each(|pod| direct.assert_refused(PODS, pod, "own namespaces"));
    }
    for term in [
        json!({}),
        json!({"namespaces": [direct.namespace]}),
        labelled(&direct.tenant.name),
    ] {
        forms(term)
            .iter()
            .for_each(|pod| direct.assert_allowed(PODS, pod));
    }
}

#[test]
fn services_and_endpoints_cannot_steer_the_traffic_of_others() {
    let service = |mut spec: Value| {
        spec["ports"] = json!([{"port": 80}]);
        json!({"spec": spec})
    };
    let slices = "/apis/discovery.k8s.io/v1/endpointslices";
    let allow = json!({"serviceTypes": ["NodePort", "ExternalName"], "exemptions": ["ExternalIPs", "CustomEndpoints"]});
    let direct = assert_lifted_by(
        json!({"allow": allow}),
        &[
            (
                SERVICES,
                service(json!({"type": "NodePort"})),
                "allow.serviceTypes",
            ),
            (
                SERVICES,
                service(json!({"type": "ExternalName", "externalName": "a.test"})),
                "allow.serviceTypes",
            ),
            (
                SERVICES,
                service(json!({"externalIPs": ["192.0.2.1"]})),
                "ExternalIPs",
            ),
            (
                "/api/v1/endpoints",
                json!({"subsets": [{"addresses": [{"ip": "192.0.2.1"}]}]}),
                "CustomEndpoints",
            ),
            (
                slices,
                json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]}),
                "CustomEndpoints",
            ),
        ],
    );
    direct.assert_refused(
        SERVICES,
        &service(json!({"type": "LoadBalancer"})),
        "allow.serviceTypes",
    );

    let plain = Direct::admin(json!({}));
    plain.assert_allowed(SERVICES, &service(json!({})));
    plain.assert_allowed("/api/v1/endpoints", &json!({}));
    plain.assert_allowed(slices, &json!({"addressType": "IPv4"}));
}

#[test]
fn endpoints_cannot_be_taken_from_their_controller() {
    let direct = Direct::admin(json!({"allow": {"serviceTypes": ["ExternalName"]}}));
    let services = direct.path(SERVICES);
    let slices = direct.path("/apis/discovery.k8s.io/v1/endpointslices");
    for name in ["web", "alias"] {
        let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
        direct
            .client
            .post(
                &services,
                &json!({"metadata": {"name": name}, "spec": spec}),
            )
            .ok();
    }
    let [web, alias, slice] = [
        format!("{services}/web"),
        format!("{services}/alias"),
        format!("{slices}/filled"),
    ];
    let external =
        json!({"spec": {"type": "ExternalName", "externalName": "a.test", "selector": null}});
    direct.client.patch(&alias, &external).ok();
    let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    let manager = "endpointslice.kubernetes.io/managed-by";
    let filled = json!({
        "metadata": {"name": "filled", "labels": {manager: "controller.test"}},
        "addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}], "ports": [{"port": 80}],
    });
    direct.tenant.host.post(&slices, &filled).ok();

    let changes = [
        (&web, json!({"spec": {"selector": null}})),
        (
            &alias,
            json!({"spec": {"type": "ClusterIP", "externalName": null}}),
        ),
        (&slice, json!({"ports": [{"port": 22}]})),
        (&slice, labelled(manager, "me")),
        (&slice, labelled("kubernetes.io/service-name", "other")),
    ];
    for (path, change) in &changes {
        assert!(
            direct
                .client
                .patch(path, change)
                .fails(403)
                .contains("exemption CustomEndpoints"),
            "{change}"
        );
    }
    direct
        .client
        .patch(&web, &json!({"spec": {"selector": {"app": "other"}}}))
        .ok();
    direct.client.patch(&slice, &labelled("team", "a")).ok();

    direct
        .tenant
        .patch_spec(json!({"allow": {"exemptions": ["CustomEndpoints"]}}));
    for (path, change) in &changes {
        eventually(&change.to_string(), || {
            direct.client.patch(path, change).result()
        });
    }
}

#[test]
fn an_ingress_can_claim_only_the_allowed_hosts() {
    let ingress = |host: &str| json!({"spec": {"rules": [{"host": host}]}});
    let own = ["shop.test", "a.acme.test", "a.b.acme.test", "*.acme.test"];
    let spec = json!({"allow": {"ingressHosts": ["shop.test", "*.acme.test"]}});
    let direct = assert_lifted_by(
        spec,
        &own.map(|host| (INGRESSES, ingress(host), "allow.ingressHosts")),
    );
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let others = [
        json!({"spec": {"defaultBackend": backend}}),
        json!({"spec": {"rules": [{"host": "shop.test"}], "tls": [{"hosts": ["other.test"]}]}}),
    ];
    for object in ["", "acme.test", "notacme.test", "a.shop.test", "*.test"]
        .map(ingress)
        .iter()
        .chain(&others)
    {
        direct.assert_refused(INGRESSES, object, "allow.ingressHosts");
    }
}

#[test]
fn a_claim_cannot_pick_a_volume() {
    let claim = |mut spec: Value| {
        spec["accessModes"] = json!(["ReadWriteOnce"]);
        spec["resources"] = json!({"requests": {"storage": "1Gi"}});
        json!({"metadata": {"name": "sample"}, "spec": spec})
    };
    let picks = [
        json!({"volumeName": "theirs"}),
        json!({"selector": {"matchLabels": {"owner": "them"}}}),
        json!({"storageClassName": ""}),
    ];
    let spec = json!({"allow": {"exemptions": ["VolumeSelection"]}});
    assert_lifted_by(
        spec,
        &picks.map(|spec| (CLAIMS, claim(spec), "VolumeSelection")),
    );

    let direct = Direct::admin(json!({}));
    let source =
        json!({"kind": "PersistentVolumeClaim", "name": "data", "namespace": "kube-system"});
    direct.assert_refused(
        CLAIMS,
        &claim(json!({"dataSourceRef": source})),
        "own namespaces",
    );
    let mut annotated = claim(json!({}));
    annotated["metadata"]["annotations"] = json!({"volume.beta.kubernetes.io/storage-class": ""});
    direct.assert_refused(CLAIMS, &annotated, "empty storage class");
    direct.assert_allowed(CLAIMS, &claim(json!({"storageClassName": "fast"})));
    direct
        .client
        .post(&direct.path(CLAIMS), &claim(json!({})))
        .ok();
    let path = format!("{}/sample", direct.path(CLAIMS));
    let binding = json!({"spec": {"volumeName": "theirs"}});
    assert!(
        direct
            .client
            .patch(&path, &binding)
            .fails(403)
            .contains("VolumeSelection")
    );
    let emptied = direct
        .client
        .patch(&path, &json!({"spec": {"storageClassName": ""}}));
    assert!(emptied.fails(403).contains("empty storage class"));
    direct.tenant.host.patch(&path, &binding).ok();
}
