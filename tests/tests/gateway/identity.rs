//! Users, groups and service accounts within a tenant, and true answers about their rights.

use kubeveil_tests::{Client, Tenant, Value, eventually, json, names, wait_until};

use crate::support::{MARKED, configmaps, create_marked, each};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1";

fn whoami(client: &Client, flags: &str) -> (Value, Vec<Value>) {
    let review = client
        .kubectl(&format!("auth whoami -o json {flags}"))
        .json();
    let mut groups: Vec<_> = each(&review["status"]["userInfo"]["groups"])
        .cloned()
        .collect();
    groups.sort_by_key(Value::to_string);
    (review["status"]["userInfo"]["username"].clone(), groups)
}

/// Asserts that `can-i` says `allowed`, and that a dry run of the request agrees.
#[track_caller]
fn assert_may(client: &Client, verb: &str, resource: &str, namespace: &str, allowed: bool) {
    let attributes = json!({"verb": verb, "resource": resource, "namespace": namespace});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let answer = client
        .post(&format!("{REVIEWS}/selfsubjectaccessreviews"), &review)
        .ok();
    assert_eq!(answer["status"]["allowed"], allowed, "{answer}");
    assert_eq!(
        answer["spec"]["resourceAttributes"]["namespace"]
            .as_str()
            .unwrap_or_default(),
        namespace
    );

    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("/namespaces/{namespace}")
    };
    let path = format!("/api/v1{scope}/{resource}");
    let response = match verb {
        "list" => client.get(&path),
        "watch" => client.get(&format!("{path}?watch=1&timeoutSeconds=1")),
        _ => client.post(
            &format!("{path}?dryRun=All"),
            &json!({"metadata": {"name": "trial"}}),
        ),
    };
    assert!(
        if allowed {
            response.status < 300
        } else {
            response.status == 403
        },
        "{response:?}"
    );
}

#[test]
fn whoami_shows_virtual_names() {
    let tenant = Tenant::create();
    let identity = |user: &str, groups: &[&str]| {
        (
            json!(user),
            groups.iter().map(|group| json!(group)).collect(),
        )
    };
    assert_eq!(
        whoami(&tenant.admin, ""),
        identity("admin", &["kubeveil:admins", "system:authenticated"])
    );
    let ann = identity("ann", &["ops", "system:authenticated"]);
    assert_eq!(whoami(&tenant.user("ann", &["ops"]), ""), ann);
    assert_eq!(whoami(&tenant.admin, "--as ann --as-group ops"), ann);
    let groups = [
        "system:authenticated",
        "system:serviceaccounts",
        "system:serviceaccounts:default",
    ];
    let bot = identity("system:serviceaccount:default:bot", &groups);
    assert_eq!(whoami(&tenant.service_account("default", "bot"), ""), bot);
    assert_eq!(
        whoami(&tenant.admin, "--as system:serviceaccount:default:bot"),
        bot
    );
}

#[test]
fn users_groups_and_accounts_get_what_the_tenants_own_bindings_give() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let bind = "create rolebinding viewers --clusterrole=view --user=ann --group=ops --serviceaccount=kube-system:bot";
    tenant.admin.kubectl(bind).ok();
    let bound = [
        tenant.user("ann", &[]),
        tenant.user("bob", &["ops"]),
        tenant.service_account("kube-system", "bot"),
    ];
    for client in bound {
        eventually("the binding to hold", || {
            client.get(&configmaps("default")).result()
        });
        assert_may(&client, "list", "configmaps", "default", true);
        assert_may(&client, "create", "configmaps", "default", false);
        for namespace in ["kube-system", "absent", ""] {
            assert_may(&client, "list", "configmaps", namespace, false);
        }
        assert_may(&client, "watch", "configmaps", "", false);
        assert_may(&client, "list", "namespaces", "", false);
        assert_may(&client, "create", "namespaces", "", false);
        client.delete("/api/v1/namespaces/default").fails(403);
        assert_eq!(
            client.get("/api/v1/namespaces/default").ok()["metadata"]["name"],
            "default"
        );
        let rules = client.post(
            &format!("{REVIEWS}/selfsubjectrulesreviews"),
            &json!({"spec": {"namespace": "default"}}),
        );
        assert!(
            rules.ok()["status"]["resourceRules"]
                .to_string()
                .contains("configmaps")
        );
    }
    for unbound in [
        tenant.user("bob", &[]),
        other.user("ann", &["ops"]),
        tenant.user("eve", &["system:masters"]),
    ] {
        assert_may(&unbound, "list", "configmaps", "default", false);
    }

    let refusal = tenant.user("ann", &[]).get("/api/v1/pods").fails(403);
    let plain = tenant
        .host
        .request("GET", "/api/v1/pods")
        .header("impersonate-user", "ann")
        .send()
        .fails(403);
    assert_eq!(refusal, plain);

    let attributes = json!({"verb": "list", "resource": "pods", "namespace": "default"});
    for (user, group, allowed) in [
        ("ann", "none", true),
        ("bob", "ops", true),
        (
            "system:serviceaccount:kube-system:bot",
            "system:serviceaccounts:kube-system",
            true,
        ),
        ("bob", "system:masters", false),
    ] {
        let spec = json!({"user": user, "groups": [group], "resourceAttributes": attributes});
        let answer = tenant
            .admin
            .post(
                &format!("{REVIEWS}/namespaces/default/localsubjectaccessreviews"),
                &json!({"spec": spec}),
            )
            .ok();
        assert_eq!(
            (&answer["spec"], &answer["status"]["allowed"]),
            (&spec, &json!(allowed))
        );
    }
}

#[test]
fn a_binding_for_everyone_means_everyone_in_the_tenant() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    tenant
        .admin
        .kubectl("create rolebinding all --clusterrole=view --group=system:authenticated")
        .ok();
    let ann = tenant.user("ann", &[]);
    eventually("the binding to hold", || {
        ann.get(&configmaps("default")).result()
    });
    let stranger = tenant
        .host
        .with_token(&other.admin.service_account_token("default", "bot"));
    stranger
        .get(&tenant.host_path(&configmaps("default")))
        .fails(403);
}

#[test]
fn the_admin_is_told_the_truth_about_its_rights() {
    let tenant = Tenant::create();
    for (verb, resource, namespace, allowed) in [
        ("create", "namespaces", "", true),
        ("list", "namespaces", "", true),
        ("list", "secrets", "", true),
        ("watch", "secrets", "", true),
        ("create", "secrets", "default", true),
        ("list", "secrets", "absent", true),
        ("list", "nodes", "", true),
        ("create", "persistentvolumes", "", false),
    ] {
        assert_may(&tenant.admin, verb, resource, namespace, allowed);
    }
    assert_eq!(
        tenant
            .admin
            .kubectl("auth can-i delete namespace/kube-system")
            .ok(),
        "yes\n"
    );
    assert_eq!(
        tenant.admin.kubectl("auth can-i list storageclasses").ok(),
        "yes\n"
    );
    assert_eq!(
        tenant.admin.kubectl("auth can-i create clusterroles").ok(),
        "yes\n"
    );
    assert_eq!(
        tenant
            .admin
            .kubectl("auth can-i create storageclasses")
            .stdout
            .get(..2),
        Some("no")
    );
}

#[test]
fn access_gives_a_role_in_present_and_future_namespaces() {
    let bot = json!({"namespace": "default", "name": "bot"});
    let tenant = Tenant::with_spec(json!({"access": [
        {"role": "view", "users": ["ann"], "groups": ["ops"], "serviceAccounts": [bot]},
        {"role": "admin", "groups": ["leads"], "serviceAccounts": [{"namespace": "default", "name": "deployer"}]},
    ]}));
    for (client, namespace) in [
        (tenant.user("lee", &["leads"]), "a"),
        (tenant.service_account("default", "deployer"), "b"),
    ] {
        client.create_namespace(namespace);
        create_marked(&client, namespace, "made");
    }
    let viewers = [
        tenant.user("ann", &[]),
        tenant.user("bob", &["ops"]),
        tenant.service_account("default", "bot"),
    ];
    for viewer in &viewers {
        assert_eq!(names(&viewer.get(MARKED).ok()), ["a/made", "b/made"]);
        assert_eq!(
            names(&viewer.get("/api/v1/namespaces").ok()),
            ["a", "b", "default", "kube-system"]
        );
        assert_eq!(
            viewer
                .watch(&format!("{MARKED}&watch=1"))
                .summaries_until("ADDED b/made")
                .len(),
            2
        );
        for namespace in ["a", "absent", ""] {
            assert_may(viewer, "list", "pods", namespace, true);
            assert_may(viewer, "list", "secrets", namespace, false);
        }
        assert_may(viewer, "watch", "secrets", "", false);
        assert_may(viewer, "create", "namespaces", "", false);
        viewer
            .patch(
                "/api/v1/namespaces/a",
                &json!({"metadata": {"labels": {"a": "b"}}}),
            )
            .fails(403);
        viewer.delete("/api/v1/namespaces/a").fails(403);
    }

    tenant.patch_spec(json!({"access": []}));
    for viewer in &viewers {
        for path in [
            MARKED,
            &format!("{MARKED}&watch=1&timeoutSeconds=1"),
            &configmaps("a"),
        ] {
            wait_until("the role to be taken back", || {
                viewer.get(path).status == 403
            });
        }
    }
}

#[test]
fn impersonation_is_for_admins_and_stays_within_the_tenant() {
    let tenant = Tenant::with_spec(json!({"access": [{"role": "view", "users": ["ann"]}]}));
    let other = Tenant::create();
    tenant.admin.kubectl("--as ann get pods -A").ok();
    tenant
        .admin
        .kubectl("--as ann get secrets")
        .fails(r#"User "ann" cannot list"#);
    for client in [
        tenant.user("ann", &[]),
        tenant.service_account("default", "bot"),
    ] {
        let request = client.request("GET", "/api/v1/namespaces/default/secrets");
        let request = request
            .header("impersonate-user", "admin")
            .header("impersonate-group", "kubeveil:admins");
        assert!(request.send().fails(403).contains("impersonate"));
    }
    let foreign_account = format!(
        "system:serviceaccount:{}:default",
        other.host_namespace("default")
    );
    for (user, group) in [
        ("eve", "system:masters"),
        ("system:kube-controller-manager", "none"),
        (
            "system:serviceaccount:kube-system:namespace-controller",
            "none",
        ),
        (
            &other.host_subject("admin"),
            &other.host_subject("kubeveil:admins"),
        ),
        (&foreign_account, "none"),
    ] {
        let request = tenant
            .admin
            .unchecked()
            .request("GET", "/api/v1/namespaces/default/secrets");
        request
            .header("impersonate-user", user)
            .header("impersonate-group", group)
            .send()
            .fails(403);
    }
}

#[test]
fn a_token_counts_only_while_it_is_a_valid_one_of_a_tenant() {
    let tenant = Tenant::create();
    let of_host = tenant.host.service_account_token("default", "outsider");
    let for_others = tenant
        .admin
        .kubectl("create token default --audience=elsewhere")
        .ok();
    for token in [&of_host, for_others.trim(), "nonsense"] {
        tenant.admin.with_token(token).get("/version").fails(401);
    }
    let bot = tenant.service_account("default", "bot");
    bot.get("/version").ok();
    tenant
        .admin
        .delete("/api/v1/namespaces/default/serviceaccounts/bot")
        .ok();
    wait_until("the token to be refused", || {
        bot.get(&configmaps("default")).status == 401
    });
}

#[test]
fn a_service_accounts_watch_ends_with_its_token() {
    let tenant = Tenant::create();
    let bot = tenant.service_account("default", "bot");
    tenant
        .admin
        .kubectl("create rolebinding bot --clusterrole=view --serviceaccount=default:bot")
        .ok();
    eventually("the binding to hold", || {
        bot.get(&configmaps("default")).result()
    });
    let watch = bot
        .request("GET", "/api/v1/namespaces/default/pods?watch=1")
        .watch();
    tenant.admin.kubectl("delete serviceaccount bot").ok();
    assert_eq!(watch.rest(), [] as [Value; 0]);
}

#[test]
fn acting_as_a_service_account_gives_what_its_token_gives() {
    let tenant = Tenant::create();
    let bot = tenant.service_account("default", "bot");
    tenant
        .admin
        .kubectl(
            "create rolebinding all --clusterrole=view --group=system:serviceaccounts --user=ann",
        )
        .ok();
    eventually("the binding to hold", || {
        tenant.user("ann", &[]).get(&configmaps("default")).result()
    });
    let as_bot = |kind: &str| {
        tenant.admin.kubectl(&format!(
            "get {kind} --as system:serviceaccount:default:bot"
        ))
    };
    bot.get(&configmaps("default")).ok();
    as_bot("configmaps").ok();
    bot.get("/api/v1/namespaces/default/secrets").fails(403);
    as_bot("secrets").fails("Forbidden");
}

#[test]
fn a_list_of_rights_names_virtual_namespaces() {
    let tenant = Tenant::create();
    tenant
        .admin
        .kubectl("create role one --verb=get --resource=namespaces --resource-name=shop")
        .ok();
    tenant
        .admin
        .kubectl("create rolebinding one --role=one --user=ann")
        .ok();
    let ann = tenant.user("ann", &[]);
    wait_until("the rule to be listed", || {
        ann.kubectl("auth can-i --list").ok().contains("[shop]")
    });
}
