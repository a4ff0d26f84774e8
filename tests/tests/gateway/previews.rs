//! Tenants that a pipeline makes from a template, and that expire.

use std::fs;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kubeveil_tests::{
    Client, Gateway, Host, Output, Tenant, folder, json, run, source, tools, wait_until,
};

use crate::cli::as_client;
use crate::support::configmaps;

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

/// A service account of the host that has the documented role.
pub(crate) fn pipeline(name: &str) -> Client {
    pipeline_on(&Gateway::shared().host().admin, name)
}

pub(crate) fn pipeline_on(host: &Client, name: &str) -> Client {
    let role = fs::read_to_string(source("../deploy/pipeline-role.yaml")).unwrap();
    host.kubectl_with_input("apply --server-side -f -", &role)
        .ok();
    host.kubectl(&format!(
        "create clusterrolebinding {name} --clusterrole preview-pipeline --serviceaccount default:{name}"
    ))
    .ok();
    let pipeline = host.with_token(&host.service_account_token("default", name));
    wait_until("the binding to count", || {
        pipeline.get(&format!("{TENANTS}/absent")).status == 404
    });
    pipeline
}

fn kubeveil(client: &Client, arguments: &str) -> Output {
    let mut command = tools::under_test("kubeveil");
    command
        .env("KUBECONFIG", client.kubeconfig())
        .env("KUBEVEIL_SERVER", Gateway::shared().url());
    run(command.args(arguments.split(' ')))
}

#[test]
fn a_pipeline_makes_a_preview_deploys_to_it_and_sees_it_expire() {
    let ours = pipeline("shop-ci");
    let theirs = pipeline("blog-ci");
    let team = Tenant::create();
    assert!(
        kubeveil(&ours, "tenant create pr-12 --template preview --ttl 1h")
            .ok()
            .contains("expires at")
    );
    ours.get("/api/v1/namespaces/kubeveil-system/secrets/kubeveil-ca")
        .fails(403);
    let preview = Client::from_kubeconfig(&kubeveil(&ours, "kubeconfig pr-12").ok());
    preview
        .bash(&format!(
            "helm install mq {} -n shop --create-namespace",
            source("parity/chart").display()
        ))
        .ok();
    preview
        .kubectl("create namespace one-too-many")
        .fails("may have 3 namespaces");
    assert!(
        kubeveil(&ours, "tenant describe pr-12")
            .ok()
            .contains("3 of 3")
    );

    ours.get(TENANTS).fails(403);
    let listed = kubeveil(&ours, "tenant list").ok();
    assert!(
        listed.contains("pr-12") && !listed.contains(&team.name),
        "{listed}"
    );
    assert!(!kubeveil(&theirs, "tenant list").ok().contains("pr-12"));

    for (who, tenant) in [(&theirs, "pr-12"), (&ours, &team.name)] {
        kubeveil(who, &format!("kubeconfig {tenant}")).fails("spec.owner");
        kubeveil(who, &format!("tenant delete {tenant}")).fails("spec.owner");
    }
    kubeveil(&theirs, "tenant extend pr-12 --ttl 9h").fails("spec.owner");
    let route = format!("{TENANTS}/{}/kubeconfig", team.name);
    let stranger = team
        .admin
        .with_token(&team.host.service_account_token("default", "stranger"));
    assert!(
        stranger
            .post(&route, &json!({}))
            .fails(403)
            .contains("tenants/kubeconfig")
    );
    team.service_account("default", "default")
        .post(&route, &json!({}))
        .fails(403);
    team.admin.post(&route, &json!({})).fails(401);

    let expiry = || {
        ours.get(&format!("{TENANTS}/pr-12")).ok()["spec"]["expiresAt"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first = expiry();
    kubeveil(&ours, "tenant extend pr-12 --ttl 1m").ok();
    assert_eq!(expiry(), first);
    kubeveil(&ours, "tenant extend pr-12 --ttl 48h").ok();
    assert!(expiry() > first);

    let soon = Timestamp::now() + Duration::from_secs(3);
    ours.patch(
        &format!("{TENANTS}/pr-12"),
        &json!({"spec": {"expiresAt": format!("{soon:.0}")}}),
    )
    .ok();
    ours.kubectl("wait --for=delete tenant/pr-12 --timeout=170s")
        .ok();
    assert!(
        !team
            .host
            .kubectl("get namespaces -o name")
            .ok()
            .contains("pr-12--")
    );
    wait_until("its credential to be refused", || {
        preview.get(&configmaps("default")).status == 401
    });
}

#[test]
fn a_pipeline_is_held_to_its_templates() {
    let pipeline = pipeline("held-ci");
    let host = &Gateway::shared().host().admin;
    kubeveil(&pipeline, "tenant create pr-20 --ttl 1h").fails("needs a template");
    kubeveil(&pipeline, "tenant create pr-20 --template preview").fails("an expiry");
    kubeveil(&pipeline, "tenant create pr-20 --template trusted --ttl 1h")
        .fails("use on the template trusted");
    kubeveil(host, "tenant create pr-20 --template nonesuch").fails("no template \"nonesuch\"");

    kubeveil(
        &pipeline,
        "tenant create payments --template preview --ttl 1h",
    )
    .fails("start with \"pr-\"");

    let owner = "system:serviceaccount:default:held-ci";
    let spec = json!({"template": "preview", "owner": owner, "expiresAt": "2999-01-01T00:00:00Z", "podSecurity": "privileged"});
    let wider = json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": "pr-20"}, "spec": spec});
    assert!(
        pipeline
            .post(TENANTS, &wider)
            .fails(403)
            .contains("no other settings")
    );

    let in_eight_days = Timestamp::now() + Duration::from_secs(8 * 24 * 3600);
    for command in ["create pr-20 --template preview", "extend pr-20"] {
        let printed = kubeveil(&pipeline, &format!("tenant {command} --ttl 1000d")).ok();
        assert!(
            printed
                .trim()
                .rsplit(' ')
                .next()
                .unwrap()
                .parse::<Timestamp>()
                .unwrap()
                < in_eight_days
        );
    }
    for patch in [
        json!({"spec": {"podSecurity": "privileged"}}),
        json!({"spec": {"namespaceLimit": 100}}),
        json!({"spec": {"expiresAt": null}}),
        json!({"spec": {"expiresAt": null, "podView": false}}),
        json!({"metadata": {"finalizers": null}}),
    ] {
        assert!(
            pipeline
                .patch(&format!("{TENANTS}/pr-20"), &patch)
                .fails(403)
                .contains("only a tenant's expiry"),
            "{patch}"
        );
    }
    let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]);
    let owned = pipeline.patch(
        &format!("{TENANTS}/pr-20"),
        &json!({"metadata": {"ownerReferences": owners}}),
    );
    assert!(owned.fails(403).contains("owner references"));
    // The host takes each of these for a time.
    for expiry in [
        "2030-01-01T00:00:00.0000000000Z",
        "2030-01-01T00:00:00x0Z",
        "9999-12-31T23:59:59Z",
    ] {
        pipeline
            .patch(
                &format!("{TENANTS}/pr-20"),
                &json!({"spec": {"expiresAt": expiry}}),
            )
            .fails(422);
    }

    kubeveil(host, "tenant suspend pr-20").ok();
    for command in ["tenant delete pr-20", "kubeconfig pr-20"] {
        kubeveil(&pipeline, command).fails("suspended");
    }
    host.patch(
        &format!("{TENANTS}/pr-20"),
        &json!({"spec": {"expiresAt": "2001-01-01T00:00:00Z"}}),
    )
    .ok();
    kubeveil(host, "tenant suspend pr-20").ok();
    kubeveil(host, "tenant resume pr-20").fails("would expire at once");
    host.patch(
        &format!("{TENANTS}/pr-20"),
        &json!({"spec": {"suspended": null}}),
    )
    .ok();
    host.kubectl("wait --for=delete tenant/pr-20 --timeout=170s")
        .ok();
    kubeveil(&pipeline, "tenant create pr-22 --template preview --ttl 1h").ok();
    assert!(
        kubeveil(&pipeline, "tenant describe pr-22")
            .ok()
            .contains(owner)
    );
    kubeveil(&pipeline, "tenant delete pr-22").ok();

    let labels = json!({"kubeveil.dev/tenant": "pr-21"});
    host.post(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "pr-21--data", "labels": labels}}),
    )
    .ok();
    kubeveil(&pipeline, "tenant create pr-21 --template preview --ttl 1h")
        .fails("left from an earlier tenant");
}

#[test]
fn a_pipeline_owns_no_more_than_its_limit() {
    let config = "tenantsPerOwner: 2\n";
    let gateway = Gateway::builder(&Host::start())
        .init()
        .config(config)
        .start();
    let [ours, theirs] =
        ["shop-ci", "blog-ci"].map(|name| pipeline_on(&gateway.host().admin, name));
    let create = |who, name| {
        run(&as_client(
            who,
            &format!("tenant create {name} --template preview --ttl 1h --timeout 1m"),
        ))
    };
    create(&ours, "pr-1").ok();
    create(&ours, "pr-2").ok();
    create(&ours, "pr-3").fails("tenantsPerOwner");
    create(&theirs, "pr-4").ok();
    run(&as_client(&ours, "tenant delete pr-1")).ok();
    wait_until("the place to be free", || {
        create(&ours, "pr-5").code == Some(0)
    });
}

#[test]
fn merging_adds_a_context_and_keeps_the_rest() {
    let tenant = Tenant::create();
    let home = folder("merge");
    let file = home.join("real");
    let link = home.join("config");
    let before = fs::read_to_string(tenant.host.kubeconfig()).unwrap();
    fs::write(&file, format!("\u{feff}{}", before.replace('\n', "\r\n"))).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let flags = [
        "kubeconfig",
        &tenant.name,
        "--merge",
        "--server",
        &tenant.gateway().url(),
    ];
    for _ in 0..2 {
        run(tools::under_test("kubeveil")
            .env("KUBECONFIG", &link)
            .args(flags))
        .ok();
    }
    let kubectl = |arguments: &str| {
        tenant
            .host
            .kubectl(&format!("--kubeconfig {} {arguments}", file.display()))
            .ok()
    };
    assert_eq!(kubectl("config get-contexts -o name").lines().count(), 2);
    assert!(kubectl("get namespaces -o name").contains("kubeveil-system"));
    assert_eq!(
        kubectl(&format!(
            "--context admin@{} get namespaces -o name",
            tenant.name
        )),
        "namespace/default\nnamespace/kube-system\n"
    );
    assert!(link.is_symlink() && fs::read_dir(home).unwrap().count() == 2);
}
