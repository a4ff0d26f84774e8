//! From the adoption to the release.

use kubeveil_tests::{Tenant, eventually, json, names, wait_until};

use super::{NAMESPACES, RBAC, assert_ends_with_410, assert_released, plain_namespace, pod, run};
use crate::own_kinds::{GROUP, crd, install, object};
use crate::support::{MARKED, configmaps, create_marked, version};

#[test]
fn an_adopted_namespace_is_the_tenants_until_it_is_released() {
    let tenant = Tenant::with_spec(json!({"namespaceQuota": {"pods": 5}}));
    let other = Tenant::create();
    let (admin, host) = (&tenant.admin, &tenant.host);
    let shop = &plain_namespace(&tenant, "shop");
    create_marked(host, shop, "old");
    let mut placed = pod("placed");
    placed["spec"]["nodeName"] = format!("node-of-{shop}").into();
    let web = host
        .post(&format!("{NAMESPACES}/{shop}/pods"), &pod("web"))
        .ok();
    host.kubectl(&format!(
        "-n {shop} create rolebinding team --clusterrole edit --user ann"
    ))
    .ok();
    host.kubectl(&format!(
        "-n {shop} create rolebinding app --clusterrole cluster-admin --serviceaccount {shop}:app"
    ))
    .ok();
    host.kubectl(&format!("-n {shop} create service nodeport door --tcp 80"))
        .ok();
    let token = host.service_account_token(shop, "app");
    let account_at_host = host.with_token(&token);
    admin.with_token(&token).get(&configmaps(shop)).fails(401);
    // This names the namespace before the tenant has it.
    admin
        .kubectl(&format!(
            "create rolebinding early --clusterrole edit --serviceaccount {shop}:app"
        ))
        .ok();
    install(admin, &crd("Queue", "Namespaced"));
    install(admin, &crd("Broker", "Cluster"));

    let report = run(&tenant, "adopt", &format!("{shop} --dry-run")).ok();
    assert!(
        report.contains("the User ann has the ClusterRole edit") && report.contains("NodePort"),
        "{report}"
    );
    admin.get(&format!("{NAMESPACES}/{shop}")).fails(404);

    let before = admin.get(MARKED).ok();
    let resumed_from = |list| {
        format!(
            "/api/v1/configmaps?watch=1&resourceVersion={}",
            version(list)
        )
    };
    let open = admin.watch(&resumed_from(&before));
    run(&tenant, "adopt", shop).ok();
    assert_ends_with_410(open);
    assert_ends_with_410(admin.watch(&resumed_from(&before)));

    let during = admin.get(MARKED).ok();
    assert_eq!(names(&during), [format!("{shop}/old")]);
    assert!(names(&admin.get(NAMESPACES).ok()).contains(shop));
    assert_eq!(
        admin.get(&format!("{NAMESPACES}/{shop}/pods/web")).ok()["metadata"]["uid"],
        web["metadata"]["uid"]
    );
    admin
        .get(&format!(
            "{NAMESPACES}/{shop}/resourcequotas/kubeveil-quota"
        ))
        .ok();
    admin
        .post(NAMESPACES, &json!({"metadata": {"name": shop}}))
        .fails(409);
    admin
        .kubectl(&format!("label namespace {shop} team=a"))
        .ok();
    other
        .admin
        .get(&format!("{}/old", configmaps(shop)))
        .fails(404);
    run(&other, "adopt", shop).fails("belongs to the tenant");
    host.kubectl(&format!("label namespace {shop} kubeveil.dev/tenant-"))
        .fails("kubeveil tenant release");

    let mut shared = admin.watch(&resumed_from(&during));
    let account = admin.with_token(&token);
    create_marked(&account, shop, "new");
    create_marked(&account, "default", "early");
    assert!(
        shared
            .summaries_until("ADDED default/early")
            .contains(&format!("ADDED {shop}/new"))
    );
    admin
        .kubectl(&format!(
            "create clusterrolebinding reader --clusterrole view --serviceaccount {shop}:app"
        ))
        .ok();
    assert_eq!(names(&account.get(MARKED).ok()).len(), 3);

    // Straight at the host, its accounts are no trusted controllers, here or in the tenant's others.
    for namespace in [shop, &tenant.host_namespace("default")] {
        account_at_host
            .kubectl(&format!(
                "-n {namespace} create service nodeport back --tcp 80"
            ))
            .fails("serviceTypes");
    }
    account_at_host
        .kubectl(&format!(
            "-n {shop} delete networkpolicy kubeveil-isolation"
        ))
        .fails("belong to the gateway");
    account_at_host
        .kubectl(&format!(
            "-n {shop} create rolebinding all --clusterrole view --group system:authenticated"
        ))
        .fails("own users");
    account_at_host
        .kubectl(&format!("label namespace {shop} a=b"))
        .fails("only through the gateway");
    assert!(
        admin
            .post(&format!("{NAMESPACES}/{shop}/pods"), &placed)
            .fails(403)
            .contains("nodeName")
    );
    admin
        .kubectl(&format!("-n {shop} create service nodeport back --tcp 80"))
        .fails("serviceTypes");

    run(&tenant, "suspend", "").ok();
    eventually("the account to lose its rights", || {
        account_at_host
            .get(&configmaps(shop))
            .result()
            .err()
            .map(drop)
            .ok_or("allowed")
    });
    run(&tenant, "resume", "").ok();

    let mut queue = object("Queue", "orders");
    queue["metadata"]["finalizers"] = json!(["own.test/hold"]);
    let queues = format!("/apis/{GROUP}/v1/namespaces/{shop}/queues");
    let owners = [
        eventually("the rights on the kind", || admin.post(&queues, &queue).result()),
        admin.post(&format!("/apis/{GROUP}/v1/brokers"), &object("Broker", "main")).ok(),
    ]
    .map(|owner| json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}));
    admin
        .post(
            &configmaps(shop),
            &json!({"metadata": {"name": "dependent", "ownerReferences": owners}}),
        )
        .ok();
    admin.kubectl(&format!("-n {shop} create rolebinding mixed --clusterrole edit --user bob --serviceaccount default:ci --serviceaccount {shop}:app")).ok();
    admin.kubectl(&format!("-n {shop} create rolebinding derived --clusterrole cluster-admin --serviceaccount {shop}:app")).ok();

    run(&tenant, "release", shop).fails("orders");
    let within = admin.watch(&format!("{}?watch=1", configmaps(shop)));
    let across = admin.watch("/api/v1/namespaces?watch=1");
    run(&tenant, "release", &format!("{shop} --yes")).ok();
    for watch in [within, across, admin.watch(&resumed_from(&during))] {
        assert_ends_with_410(watch);
    }
    assert_released(host, shop);
    assert_eq!(names(&admin.get(MARKED).ok()), ["default/early"]);
    assert_eq!(
        admin.get(&format!("/apis/{GROUP}/v1/queues")).ok()["items"],
        json!([])
    );
    assert!(
        host.get(&format!("{}/dependent", configmaps(shop))).ok()["metadata"]["ownerReferences"]
            .is_null()
    );
    assert_eq!(
        host.get(&format!("{NAMESPACES}/{shop}/pods/web")).ok()["metadata"]["uid"],
        web["metadata"]["uid"]
    );
    assert_eq!(
        names(
            &host
                .get(&format!("{RBAC}/namespaces/{shop}/rolebindings"))
                .ok()
        ),
        ["app", "mixed", "team"].map(|name| format!("{shop}/{name}"))
    );
    account.get(&configmaps(shop)).fails(401);
    account_at_host
        .get(&configmaps(&tenant.host_namespace("default")))
        .fails(403);
    run(&tenant, "release", shop).ok();
}

#[test]
fn a_later_namespace_of_an_adopted_name_is_not_the_tenants() {
    let tenant = Tenant::create();
    let (admin, host) = (&tenant.admin, &tenant.host);
    let shop = &plain_namespace(&tenant, "shop");
    run(&tenant, "adopt", shop).ok();
    let first = create_marked(admin, shop, "first");

    admin.delete(&format!("{NAMESPACES}/{shop}")).ok();
    eventually("the name to be free", || {
        host.post(NAMESPACES, &json!({"metadata": {"name": shop}}))
            .result()
    });
    create_marked(host, shop, "later");
    admin.get(&format!("{NAMESPACES}/{shop}")).fails(404);
    assert_eq!(admin.get(MARKED).ok()["items"], json!([]));
    let resumed = admin
        .watch(&format!(
            "{MARKED}&watch=1&resourceVersion={}",
            version(&first)
        ))
        .rest();
    assert_eq!(
        (resumed.len(), &resumed[0]["object"]["code"]),
        (1, &json!(410))
    );
}

#[test]
fn deleting_tenants_releases_what_they_have_adopted_unless_told_to_delete_it() {
    let tenants = [(); 3].map(|()| Tenant::create());
    let [first, second, doomed] = &tenants;
    let (host, gateway) = (&first.host, first.gateway());
    let [kept, gone] = [first, doomed].map(|tenant| {
        let name = plain_namespace(tenant, "shop");
        run(tenant, "adopt", &name).ok();
        name
    });
    create_marked(&first.admin, &kept, "data");

    run(first, "delete", "absent").fails("there is no tenant absent");
    first.admin.get(&configmaps(&kept)).ok();
    let deleted = std::thread::scope(|scope| {
        scope.spawn(|| run(doomed, "delete", "--delete-adopted").ok());
        gateway
            .kubeveil(&format!("tenant delete {} {}", first.name, second.name))
            .ok()
    });
    assert_eq!(deleted.lines().count(), 2);
    assert_released(host, &kept);
    host.get(&format!("{}/data", configmaps(&kept))).ok();
    wait_until("the other to be gone", || {
        host.get(&format!("{NAMESPACES}/{gone}")).status == 404
    });
}
