//! What keeps a tenant in its host namespace.

use kubeveil_tests::{GuardCase, Value, eventually, json, wait_until};

use crate::{
    storage::{claim, volume},
    support::{Cluster, Json, Object, collection, guarded, host},
};

/// Has the virtual API server store an object that its admission would refuse, as its admin can.
fn smuggle(cluster: &Cluster, path: &str, object: &Value) {
    let caller = cluster
        .admin()
        .request("POST", path)
        .header("impersonate-group", "system:masters");
    caller
        .header(
            "impersonate-user",
            "system:serviceaccount:kube-system:endpoint-controller",
        )
        .json(object)
        .send()
        .ok();
}

#[test]
fn the_api_refuses_and_the_copiers_hold_back_until_it_is_allowed() {
    let cluster = Cluster::new(host(), "trusted", "trusted")
        .flag("--sync=ingresses")
        .with_config("")
        .started();
    let (cases, allow) = GuardCase::all();
    let space = cluster.space();
    for case in &cases {
        let refusal = cluster
            .admin()
            .post(&case.collection(&space.name), &case.object)
            .fails(403);
        assert!(refusal.contains(&case.cause), "{refusal}");
    }
    // The webhook that gives Services their addresses refuses them too.
    let (services, others): (Vec<_>, Vec<_>) =
        cases.iter().partition(|case| case.resource == "services");
    let copy = |case: &GuardCase| {
        space
            .pair(&case.resource, case.object.text("metadata.name"))
            .host
    };
    for case in others {
        smuggle(&cluster, &case.collection(&space.name), &case.object);
        space.event(case.object.text("metadata.name"), &case.cause);
        assert!(
            !copy(case).exists() || !copy(case).get().to_string().contains("192.0.2.1"),
            "{}",
            case.cause
        );
    }

    cluster.configure(&format!("allow: {allow}"));
    for case in services {
        eventually(&case.cause, || {
            cluster
                .admin()
                .post(&case.collection(&space.name), &case.object)
                .result()
        });
    }
    cases.iter().for_each(|case| {
        drop(copy(case).until(|copy| {
            copy["endpoints"][0]["addresses"] == case.object["endpoints"][0]["addresses"]
        }))
    });

    let alias = json!({"metadata": {"annotations": {"nginx.ingress.kubernetes.io/server-alias": "bank.example"}}});
    let aliased = space.pair("ingresses", "case-9").inner;
    assert!(
        cluster
            .admin()
            .patch(&aliased.path, &alias)
            .fails(403)
            .contains("the host bank.example")
    );

    cluster.configure("");
    space.event("case-1", "It stays, but a new one could not have this");
    let kept = space.pair("services", "case-5");
    kept.inner.patch(json!({"spec": {"ports": [{"port": 81}]}}));
    kept.host
        .until(|copy| copy["spec"]["ports"][0]["port"] == 81);
    let more = json!({"spec": {"externalIPs": ["192.0.2.1", "192.0.2.2"]}});
    assert!(
        cluster
            .admin()
            .patch(&kept.inner.path, &more)
            .fails(403)
            .contains("192.0.2.2")
    );

    let mut cluster = cluster;
    let mut process = cluster.take_process();
    let before = process.stderr().len();
    process.signal("TERM");
    assert!(process.wait().success());
    let last_words = &process.stderr()[before..];
    assert!(
        !last_words.contains("WARN") && !last_words.contains("ERROR"),
        "{last_words}"
    );
}

#[test]
fn a_pod_tolerates_only_what_is_allowed_and_cannot_be_placed_by_hand() {
    let space = guarded().space();
    let admin = guarded().admin();
    let tolerations = json!([{"operator": "Exists"}, {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]);
    let pod = space.pod("web", json!({"tolerations": tolerations}));
    let copy = pod.host.get();
    let keys = copy
        .items("spec.tolerations")
        .iter()
        .map(|toleration| toleration.text("key"));
    assert_eq!(
        Vec::from_iter(keys.filter(|key| !key.starts_with("node.kubernetes.io/"))),
        ["gpu"]
    );
    space.event("web", "goes without this: a toleration of every taint");

    let binding = json!({"metadata": {"name": "web"}, "target": {"name": "elsewhere"}});
    for path in [
        format!("{}/binding", pod.inner.path),
        collection("bindings", &space.name),
    ] {
        assert!(
            admin
                .post(&path, &binding)
                .fails(403)
                .contains("host's scheduler")
        );
    }
    let spec =
        json!({"nodeSelector": {"pool": "b"}, "containers": [{"name": "app", "image": "app"}]});
    let refusal = admin
        .post(
            &collection("pods", &space.name),
            &json!({"metadata": {"name": "b"}, "spec": spec}),
        )
        .fails(403);
    assert!(refusal.contains("only on nodes with pool=a"), "{refusal}");
}

#[test]
fn a_claim_with_no_class_binds_only_what_is_offered() {
    let space = guarded().space();
    let mut block = volume("");
    block.set("spec.volumeMode", "Block");
    let theirs = Object::new(host(), "persistentvolumes", "", "admins-own");
    theirs.create(block);
    let [absent, empty] = [("absent", Value::Null), ("empty", "".into())].map(|(name, class)| {
        let mut object = claim("");
        object.set("spec.storageClassName", class);
        object.set("spec.volumeMode", "Block");
        let pair = space.create("persistentvolumeclaims", name, object);
        space.event(name, "no persistent volumes available");
        pair
    });
    assert!(!theirs.get().has("spec.claimRef"));
    empty.delete();
    theirs.patch(
        json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "guarded-x-guarded"}}}),
    );
    absent.inner.becomes("spec.volumeName", "admins-own");
}

#[test]
fn endpoints_lead_to_a_pod_for_as_long_as_it_has_the_address() {
    let space = guarded().space();
    let pod = space.pod("leader", json!({}));
    pod.host.merge(
        "status",
        json!({"status": {"podIP": "10.244.7.7", "podIPs": [{"ip": "10.244.7.7"}]}}),
    );
    space.create(
        "services",
        "db",
        json!({"spec": {"ports": [{"port": 5432}]}}),
    );
    let addresses = ["10.244.7.7", "10.244.7.8"]
        .map(|ip| json!({"ip": ip, "targetRef": {"kind": "Pod", "name": "leader"}}));
    let endpoints = space.create(
        "endpoints",
        "db",
        json!({"subsets": [{"addresses": addresses, "ports": [{"port": 5432}]}]}),
    );
    endpoints
        .host
        .until(|copy| copy["subsets"][0]["addresses"] == json!([{"ip": "10.244.7.7"}]));
    space.event("db", "the address 10.244.7.8");
    pod.delete();
    endpoints.host.until(|copy| !copy.has("subsets"));
}

#[test]
fn an_external_name_leads_the_host_only_to_the_tenants_own_services() {
    let space = guarded().space();
    let on_host = |name: &str, target: &str| {
        let service = space.create(
            "services",
            name,
            json!({"spec": {"type": "ExternalName", "externalName": target}}),
        );
        assert_eq!(service.inner.get().text("spec.externalName"), target);
        service.host.get()["spec"]["externalName"].take()
    };
    assert_eq!(
        on_host("a", "db.shop.svc.cluster.local"),
        "db-x-shop-x-guarded.guarded.svc.cluster.local"
    );
    assert_eq!(
        on_host("b", "db-0.db.shop.svc."),
        "db-0.db-x-shop-x-guarded.guarded.svc.cluster.local"
    );
    assert_eq!(
        on_host("api", "kubernetes.default.svc"),
        "guarded.guarded.svc.cluster.local"
    );
    assert_eq!(on_host("c", "vault.kube-system"), "not-allowed.invalid");
    space.event("c", "goes without this: the type ExternalName");
}

#[test]
fn a_network_policy_cannot_open_private_addresses_and_takes_its_pods_out_of_the_default() {
    let space = guarded().space();
    let pod = space.pod("web", json!({}));
    let rules = json!([{}, {"to": [{"ipBlock": {"cidr": "10.0.0.0/16"}}]}]);
    let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": rules});
    let policy = space.create("networkpolicies", "open", json!({"spec": spec}));
    let copy = policy.host.get();
    let [rule] = copy.items("spec.egress") else {
        panic!("{copy}")
    };
    assert_eq!(
        rule["to"][0],
        json!({"podSelector": {"matchLabels": {"vcluster.loft.sh/managed-by": "guarded"}}})
    );
    assert!(["10.0.0.0/8", "169.254.0.0/16"].iter().all(|range| {
        rule["to"][1]
            .items("ipBlock.except")
            .contains(&json!(range))
    }));
    let labelled = pod
        .host
        .until(|copy| copy.label("kubeveil.dev/own-egress-policy") == "true");
    assert_eq!(labelled.label("kubeveil.dev/own-ingress-policy"), "");
    policy.delete();
    pod.host
        .until(|copy| copy.label("kubeveil.dev/own-egress-policy").is_empty());
}

#[test]
fn the_virtual_clusters_admission_is_asked_about_tunnels() {
    let space = guarded().space();
    let admin = guarded().admin();
    space.pod("web", json!({})).schedule();
    let tunnels = ["exec", "attach", "portforward"];
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": tunnels.map(|name| format!("pods/{name}"))});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "no shells here"}]});
    let binding = json!({"policyName": "closed", "validationActions": ["Deny"]});
    for (resource, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        admin
            .post(
                &path,
                &json!({"metadata": {"name": "closed"}, "spec": spec}),
            )
            .ok();
    }
    for tunnel in tunnels {
        let path = format!(
            "{}/web/{tunnel}?command=sh&stdout=true&ports=80",
            collection("pods", &space.name)
        );
        wait_until(tunnel, || {
            admin.get(&path).text().contains("no shells here")
        });
    }
}
