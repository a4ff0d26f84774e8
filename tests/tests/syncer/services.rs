//! Services, and the endpoints of those without a selector.

use kubeveil_tests::{Value, json};

use crate::support::{Json, Object, Pair, collection, host, plain};

#[track_caller]
fn assert_same_addresses(service: &Pair) {
    let inner = service.inner.get();
    let copy = service.host.until(|copy| {
        copy.annotation("vcluster.loft.sh/object-uid") == inner.text("metadata.uid")
            && copy["spec"]["type"] == inner["spec"]["type"]
    });
    for field in ["clusterIP", "ports", "healthCheckNodePort"] {
        assert_eq!(inner["spec"][field], copy["spec"][field], "{field}");
    }
}

#[test]
fn every_way_of_creating_one_gives_the_hosts_address() {
    let space = plain().space();
    let admin = plain().admin();
    let manifest =
        "{apiVersion: v1, kind: Service, metadata: {name: applied}, spec: {ports: [{port: 80}]}}";
    admin
        .kubectl(&format!(
            "-n {} create service nodeport typed --tcp=80",
            space.name
        ))
        .ok();
    for _ in 0..2 {
        admin
            .kubectl_with_input(
                &format!("-n {} apply --server-side -f -", space.name),
                manifest,
            )
            .ok();
    }
    let unnamed = json!({"metadata": {"generateName": "made-"}, "spec": {"ports": [{"port": 80}]}});
    let made = admin
        .post(&collection("services", &space.name), &unnamed)
        .ok();
    for name in ["typed", "applied", made.text("metadata.name")] {
        assert_same_addresses(&space.pair("services", name));
    }

    let uid = space.pair("services", "typed").host.get()["metadata"]["uid"].take();
    admin
        .kubectl(&format!(
            "-n {} create service clusterip typed --tcp=81",
            space.name
        ))
        .fails("already exists");
    assert_eq!(
        space.pair("services", "typed").host.get()["metadata"]["uid"],
        uid
    );
    admin
        .kubectl(&format!(
            "-n {} create service clusterip dry --tcp=80 --dry-run=server",
            space.name
        ))
        .ok();
    assert!(!space.pair("services", "dry").host.exists());
    let taken = json!({"metadata": {"name": "taken"}, "spec": {"clusterIP": "10.96.0.1", "ports": [{"port": 80}]}});
    assert!(
        admin
            .post(&collection("services", &space.name), &taken)
            .fails(422)
            .contains("already allocated")
    );
}

#[test]
fn changes_of_type_keep_the_uid_on_both_sides() {
    let space = plain().space();
    let service = space.create(
        "services",
        "web",
        json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    );
    let uids = || [&service.inner, &service.host].map(|side| side.get()["metadata"]["uid"].take());
    let before = uids();
    let selector = json!({"app": "web", "vcluster.loft.sh/managed-by": "plain", "vcluster.loft.sh/namespace": space.name});
    assert_eq!(service.host.get()["spec"]["selector"], selector);

    service
        .inner
        .patch(json!({"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}}));
    assert_same_addresses(&service);
    service.host.merge(
        "status",
        json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}),
    );
    service
        .inner
        .until(|service| service.has("status.loadBalancer.ingress"));

    let external = json!({"type": "ExternalName", "externalName": "db.test"});
    for spec in [
        json!({"type": "ClusterIP"}),
        external,
        json!({"type": "NodePort", "externalName": null}),
    ] {
        service.inner.patch(json!({"spec": spec}));
        assert_same_addresses(&service);
        service
            .inner
            .becomes("status.loadBalancer.ingress", Value::Null);
    }
    assert_eq!(uids(), before);

    service.host.delete();
    assert_same_addresses(&service);
    service.delete();
}

#[test]
fn the_virtual_api_has_the_address_of_the_host_service() {
    let ip = Object::new(host(), "services", "shared", "plain").get()["spec"]["clusterIP"].take();
    let inner = |resource| Object::new(plain().admin(), resource, "default", "kubernetes");
    inner("services").becomes("spec.clusterIP", ip.clone());
    inner("endpoints").until(|endpoints| endpoints["subsets"][0]["addresses"][0]["ip"] == ip);
}

#[test]
fn hand_written_endpoints_reach_the_host() {
    let space = plain().space();
    let service = space.create(
        "services",
        "db",
        json!({"spec": {"selector": {"app": "db"}, "ports": [{"port": 5432}]}}),
    );
    let endpoints = space.pair("endpoints", "db");
    endpoints.host.get();
    endpoints.inner.get();
    service.inner.patch(json!({"spec": {"selector": null}}));
    for ip in ["192.0.2.1", "192.0.2.2"] {
        endpoints
            .inner
            .patch(json!({"subsets": [{"addresses": [{"ip": ip}], "ports": [{"port": 5432}]}]}));
        endpoints
            .host
            .until(|copy| copy["subsets"][0]["addresses"][0]["ip"] == ip);
    }
    endpoints.delete();

    let metadata = json!({"labels": {"kubernetes.io/service-name": "db"}});
    let slice = space.create(
        "endpointslices",
        "db-1",
        json!({"metadata": metadata, "addressType": "IPv4", "endpoints": []}),
    );
    assert_eq!(
        slice.host.get().label("kubernetes.io/service-name"),
        space.host_name("db")
    );
    slice
        .inner
        .patch(json!({"endpoints": [{"addresses": ["192.0.2.3"]}]}));
    slice
        .host
        .until(|copy| copy["endpoints"][0]["addresses"] == json!(["192.0.2.3"]));
    slice.delete();
}

#[test]
fn a_new_service_waits_for_the_finalizer_of_the_old_copy() {
    let balancer = json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    let service = plain().space().create("services", "edge", balancer.clone());
    assert_same_addresses(&service);
    service
        .host
        .patch(json!({"metadata": {"finalizers": ["example.test/balancer"]}}));
    service.inner.delete();
    service.host.until(Json::is_terminating);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // As long as a cloud might take to remove its load balancer.
            std::thread::sleep(std::time::Duration::from_secs(3));
            service
                .host
                .patch(json!({"metadata": {"finalizers": null}}));
        });
        service.inner.create(balancer);
    });
    assert_same_addresses(&service);
}
