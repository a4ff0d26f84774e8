//! TokenReviews and SubjectAccessReviews, within a tenant.

use kubeveil_tests::{Client, Tenant, Value, json, wait_until};

const TOKEN_REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// An account that is bound as charts bind the one of a metrics proxy.
fn delegator(tenant: &Tenant) -> Client {
    let account = tenant.service_account("default", "proxy");
    let question = json!({"spec": {"token": "a"}});
    account.post(TOKEN_REVIEWS, &question).fails(403);
    tenant.admin.kubectl("create clusterrolebinding proxy --clusterrole system:auth-delegator --serviceaccount default:proxy").ok();
    wait_until("the binding", || {
        account.post(TOKEN_REVIEWS, &question).status == 201
    });
    account
}

#[test]
fn a_token_of_another_tenant_or_of_the_host_is_nobody() {
    let [tenant, neighbour] = [Tenant::create(), Tenant::create()];
    let proxy = delegator(&tenant);
    let review = |token: &str| {
        proxy
            .post(TOKEN_REVIEWS, &json!({"spec": {"token": token}}))
            .ok()["status"]
            .take()
    };

    let own = review(&tenant.admin.service_account_token("default", "default"));
    assert_eq!(own["authenticated"], true);
    assert_eq!(
        own["user"]["username"],
        "system:serviceaccount:default:default"
    );
    assert_eq!(
        own["user"]["groups"],
        json!([
            "system:serviceaccounts",
            "system:serviceaccounts:default",
            "system:authenticated"
        ])
    );

    let nobody = review("made-up");
    assert_eq!(nobody["authenticated"], Value::Null);
    tenant.host.wait_for_namespace("default");
    for stranger in [&neighbour.admin, &tenant.host] {
        assert_eq!(
            review(&stranger.service_account_token("default", "default")),
            nobody
        );
    }
}

#[test]
fn access_is_judged_by_the_tenants_roles_alone() {
    let tenant = Tenant::create();
    let proxy = delegator(&tenant);
    let admin = &tenant.admin;
    admin
        .kubectl("create rolebinding ann --clusterrole view --user ann -n default")
        .ok();
    admin
        .kubectl("create clusterrole metrics --verb get --non-resource-url /metrics")
        .ok();
    admin
        .kubectl("create clusterrolebinding metrics --clusterrole metrics --group scrapers")
        .ok();

    let may = |user: &str, group: &str, (kind, attributes): (&str, Value)| {
        let question = json!({"spec": {"user": user, "groups": [group], kind: attributes}});
        proxy.post(ACCESS_REVIEWS, &question).ok()["status"]["allowed"] == true
    };
    let on_pods = |verb: &str, namespace: &str| {
        (
            "resourceAttributes",
            json!({"verb": verb, "resource": "pods", "namespace": namespace}),
        )
    };
    let metrics = || {
        (
            "nonResourceAttributes",
            json!({"verb": "get", "path": "/metrics"}),
        )
    };

    wait_until("the bindings", || {
        may("ann", "staff", on_pods("list", "default")) && may("bob", "scrapers", metrics())
    });
    assert!(!may("ann", "staff", on_pods("delete", "default")));
    assert!(!may("ann", "staff", on_pods("list", "kube-system")));
    assert!(!may("ann", "staff", on_pods("list", "")));
    assert!(!may("ann", "staff", metrics()));
    assert!(!may("bob", "system:masters", on_pods("list", "default")));
    assert!(!may(
        "system:kube-controller-manager",
        "staff",
        on_pods("list", "")
    ));
}
