//! The quota of a tenant as a whole.

use std::thread;

use kubeveil_tests::{
    Client, Gateway, Login, Response, Tenant, Value, eventually, json, names, wait_until,
};

use crate::support::{each, text};

const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// A tenant is ready only once its quota holds.
fn with_quota(mut quota: Value) -> Tenant<'static> {
    quota["requests.storage"] = "2Gi".into();
    let tenant = Tenant::with_spec(json!({"quota": quota}));
    tenant
        .admin
        .post(
            "/api/v1/namespaces/default/persistentvolumeclaims?dryRun=All",
            &claim("3Gi"),
        )
        .fails(403);
    tenant
}

fn claim(size: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    json!({"metadata": {"generateName": "data-"}, "spec": spec})
}

fn pod(name: &str, requests: &Value) -> Value {
    let container =
        json!({"name": "main", "image": "example", "resources": {"requests": requests}});
    json!({"metadata": {"name": name}, "spec": {"containers": [container]}})
}

fn create_pod(client: &Client, namespace: &str, name: &str, requests: &Value) -> Response {
    client.post(
        &format!("/api/v1/namespaces/{namespace}/pods"),
        &pod(name, requests),
    )
}

fn fifty_at_once<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..50)
            .map(|index| scope.spawn(move || work(index)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[test]
fn fifty_pods_at_once_never_exceed_it_and_deleting_them_frees_it() {
    let tenant = with_quota(json!({"pods": 20}));
    let replica = Gateway::replica().start();
    let clients = [tenant.admin.clone(), tenant.admin.at(&replica.url())];
    (0..5).for_each(|index| tenant.admin.create_namespace(&format!("n{index}")));
    for _ in 0..2 {
        let answers = fifty_at_once(|index| {
            create_pod(
                &clients[index % 2],
                &format!("n{}", index % 5),
                &format!("p{index}"),
                &json!({}),
            )
        });
        let refusals: Vec<_> = answers
            .into_iter()
            .filter(|answer| answer.status != 201)
            .map(|answer| answer.fails(403))
            .collect();
        assert_eq!(
            (
                refusals.len(),
                names(&tenant.admin.get("/api/v1/pods").ok()).len()
            ),
            (30, 20)
        );
        let words = "is forbidden: exceeded quota: tenant, requested: pods=1, used: pods=20, limited: pods=20";
        assert!(
            refusals.iter().all(|refusal| refusal.contains(words)),
            "{refusals:?}"
        );
        (0..5).for_each(|index| {
            drop(
                tenant
                    .admin
                    .delete(&format!("/api/v1/namespaces/n{index}/pods"))
                    .ok(),
            )
        });
    }
}

fn webhook_path(tenant: &Tenant) -> String {
    let registered = tenant
        .host
        .get(&format!("{CONFIGURATIONS}/kubeveil-quota-{}", tenant.name))
        .ok();
    let url: http::Uri = text(&registered["webhooks"][0]["clientConfig"]["url"])
        .parse()
        .unwrap();
    url.path().into()
}

/// The host's question about a new pod, which is never stored.
fn review(index: usize) -> Value {
    let object = json!({"metadata": {"name": "a", "uid": format!("uid-{index}")}});
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "operation": "CREATE",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "userInfo": {},
            "object": object,
        },
    })
}

#[test]
fn a_block_comes_back_from_a_living_replica_and_stays_taken_after_a_crash() {
    let tenant = with_quota(json!({"pods": 40}));
    let replica = Gateway::replica().start();
    let path = webhook_path(&tenant);
    let survivor = tenant.admin.with_login(Login::Anonymous);
    let doomed = survivor.at(&replica.url());
    let mut reviews = (0..).map(review);
    let mut ask =
        |server: &Client| server.post(&path, &reviews.next().unwrap()).ok()["response"].take();
    let reserved = || {
        let stored = tenant
            .host
            .get(&format!(
                "/apis/kubeveil.dev/v1alpha1/tenants/{}",
                tenant.name
            ))
            .ok();
        Vec::from_iter(
            each(&stored["status"]["quota"]["reserved"]).map(|one| text(&one["uid"]).to_owned()),
        )
    };
    let is_block = |uid: &String| uid.starts_with("block-");

    for _ in 0..4 {
        assert_eq!(ask(&doomed)["allowed"], true);
    }
    eventually("each of the four to have a reservation of its own", || {
        let reserved = reserved();
        (reserved.len() == 4 && !reserved.iter().any(is_block))
            .then_some(())
            .ok_or(reserved)
    });

    // Until a pod has been admitted that the ledger does not name.
    let mut admitted = 4;
    while reserved().iter().filter(|uid| !is_block(uid)).count() == admitted {
        assert_eq!(ask(&doomed)["allowed"], true);
        admitted += 1;
    }
    replica.kill();
    let refusal = loop {
        let verdict = ask(&survivor);
        if verdict["allowed"] == false {
            break verdict;
        }
        admitted += 1;
        assert!(admitted <= 40);
    };
    assert!(admitted > 30, "{admitted}: {refusal}");
    assert!(
        admitted == 40 || refusal["status"]["code"] == 503,
        "{admitted}: {refusal}"
    );
}

/// One API server keeps to one replica, so this plays the part of two.
#[test]
fn replicas_that_reserve_at_once_share_one_ledger() {
    let tenant = with_quota(json!({"pods": 20}));
    let replica = Gateway::replica().start();
    let path = webhook_path(&tenant);
    let anonymous = tenant.admin.with_login(Login::Anonymous);
    let servers = [anonymous.clone(), anonymous.at(&replica.url())];
    let verdicts = fifty_at_once(|index| {
        servers[index % 2].post(&path, &review(index)).ok()["response"].take()
    });
    assert_eq!(
        verdicts
            .iter()
            .filter(|verdict| verdict["allowed"] == true)
            .count(),
        20,
        "{verdicts:?}"
    );

    anonymous
        .post(&path.replace(&tenant.name, "another"), &review(0))
        .fails(401);
}

#[test]
fn it_counts_what_controllers_make_and_refuses_in_a_resource_quotas_words() {
    let hard = json!({"requests.cpu": "1", "requests.memory": "1Gi"});
    let tenant = with_quota(hard.clone());
    let plain = Tenant::with_spec(json!({"namespaceQuota": hard}));
    let words = |pod: &Value| {
        let [ours, theirs] = [&tenant, &plain].map(|one| {
            one.admin
                .post("/api/v1/namespaces/default/pods", pod)
                .fails(403)
        });
        assert!(
            ours.ends_with(&theirs.replace("kubeveil-quota", "tenant")),
            "{ours}\n{theirs}"
        );
    };
    words(&pod("silent", &json!({})));
    let mut large = pod("large", &json!({"cpu": "0.6", "memory": "1Gi"}));
    let requests = json!({"requests": {"cpu": "500m", "memory": "512Mi"}});
    large["spec"]["initContainers"] = json!([
        {"name": "sidecar", "image": "example", "restartPolicy": "Always", "resources": requests},
        {"name": "setup", "image": "example", "resources": {"requests": {"cpu": "2", "memory": "1Mi"}}},
    ]);
    words(&large);

    let mut template = pod("", &json!({"cpu": "400m", "memory": "1Mi"}));
    template["metadata"] = json!({"labels": {"app": "web"}});
    let spec =
        json!({"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    let sets = "/apis/apps/v1/namespaces/kube-system/replicasets";
    tenant
        .admin
        .post(sets, &json!({"metadata": {"name": "web"}, "spec": spec}))
        .ok();
    eventually("the third pod to be refused", || {
        let status = tenant.admin.get(&format!("{sets}/web")).ok()["status"].take();
        (status["replicas"] == 2 && status.to_string().contains("exceeded quota: tenant"))
            .then_some(())
            .ok_or(status)
    });
    let described = tenant
        .gateway()
        .kubeveil(&format!("tenant describe {}", tenant.name))
        .ok();
    assert!(
        described.lines().any(|line| line.split_whitespace().eq([
            "<all>",
            "requests.cpu",
            "800m",
            "1"
        ])),
        "{described}"
    );

    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    tenant.admin.post(claims, &claim("1536Mi")).ok();
    assert!(
        tenant
            .admin
            .post(claims, &claim("1Gi"))
            .fails(403)
            .contains("used: requests.storage=1536Mi")
    );

    tenant.patch_spec(json!({"quota": null}));
    eventually("the quota to be lifted", || {
        tenant.admin.post(claims, &claim("9Gi")).result()
    });
    tenant
        .host
        .get(&format!("{CONFIGURATIONS}/kubeveil-quota-{}", tenant.name))
        .fails(404);
}

#[test]
fn an_update_and_a_pod_that_has_ended_count_as_they_should() {
    let tenant = with_quota(json!({"pods": 1, "services.nodeports": 0}));
    tenant.patch_spec(json!({"allow": {"serviceTypes": ["NodePort"]}}));
    tenant
        .admin
        .kubectl("create service clusterip web --tcp 80")
        .ok();
    wait_until("the quota to refuse a node port", || {
        let patched = tenant.admin.patch(
            "/api/v1/namespaces/default/services/web",
            &json!({"spec": {"type": "NodePort"}}),
        );
        patched
            .fails(403)
            .contains("requested: services.nodeports=1")
    });

    create_pod(&tenant.admin, "default", "first", &json!({})).ok();
    create_pod(&tenant.admin, "kube-system", "second", &json!({})).fails(403);
    let status = tenant.host_path("/api/v1/namespaces/default/pods/first/status");
    tenant
        .host
        .patch(&status, &json!({"status": {"phase": "Succeeded"}}))
        .ok();
    create_pod(&tenant.admin, "kube-system", "second", &json!({})).ok();
}

#[test]
fn a_new_quota_counts_more_pods_than_fit_on_a_page() {
    let tenant = Tenant::create();
    for index in 0..110 {
        create_pod(&tenant.admin, "default", &format!("p{index}"), &json!({})).ok();
    }
    tenant.patch_spec(json!({"quota": {"pods": 100}}));
    wait_until("the quota to count every pod", || {
        let answer = tenant.admin.post(
            "/api/v1/namespaces/default/pods?dryRun=All",
            &pod("more", &json!({})),
        );
        answer.status == 403 && answer.fails(403).contains("used: pods=110")
    });
}

#[test]
fn every_spelling_that_the_host_keeps_is_counted() {
    let tenant = Tenant::create();
    eventually("the default account", || {
        create_pod(&tenant.admin, "default", "signed", &json!({"cpu": "+1"})).result()
    });
    tenant.patch_spec(json!({"quota": {"requests.cpu": "2"}}));
    create_pod(&tenant.admin, "default", "fits", &json!({"cpu": "1"})).ok();
    let refusal = create_pod(&tenant.admin, "default", "more", &json!({"cpu": "+1"})).fails(403);
    assert!(refusal.contains("used: requests.cpu=2"), "{refusal}");
}
