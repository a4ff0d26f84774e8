//! A host that the last release has set up.

use kubeveil_tests::{
    Client, Gateway, Host, Output, Tenant, eventually, json, run, tools, wait_until,
};

use crate::support::{MARKED, create_marked};

fn kubeveil(host: &Host, arguments: &str) -> Output {
    run(tools::under_test("kubeveil")
        .env("KUBECONFIG", host.admin.kubeconfig())
        .args(arguments.split(' ')))
}

fn run_with_volume(admin: &Client, name: &str, volume: &str) -> Output {
    let overrides = format!(r#"{{"spec":{{"volumes":[{{"name":"data",{volume}}}]}}}}"#);
    admin.kubectl(&format!("run {name} --image a --overrides {overrides}"))
}

#[test]
#[ignore = "builds the last release"]
fn an_upgrade_names_what_it_would_cut_off_and_then_keeps_everything() {
    const NFS: &str = r#""nfs":{"server":"files.example","path":"/"}"#;
    let host = Host::start();
    let old = Gateway::builder(&host).released().init().start();
    let tenant = Tenant::on(&old, json!({"quota": {"pods": 2}}));
    let name = &tenant.name;
    let admin = &tenant.admin;
    admin.create_namespace("shop");
    create_marked(admin, "shop", "kept");
    admin
        .kubectl("create clusterrole reader --verb list --resource configmaps")
        .ok();
    admin
        .kubectl("create clusterrolebinding readers --clusterrole reader --group dev")
        .ok();
    let ann = tenant.user("ann", &["dev"]);
    let revoked = tenant.user("bob", &["dev"]);
    let bot = tenant.service_account("shop", "bot");
    old.kubeveil(&format!("revoke {name} --user bob")).ok();
    eventually("the default account", || {
        run_with_volume(admin, "files", NFS).result()
    });
    let open = json!({"metadata": {"name": "open"}, "spec": {"podSelector": {}, "egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]}});
    let policies = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies";
    admin.post(policies, &open).ok();
    admin.kubectl("label namespace shop trusted=yes").ok();
    let from = json!([{"from": [{"namespaceSelector": {"matchLabels": {"trusted": "yes"}}}]}]);
    let hosts =
        json!({"metadata": {"name": "hosts"}, "spec": {"podSelector": {}, "ingress": from}});
    host.admin
        .post(&policies.replace("shop", "default"), &hosts)
        .ok();
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let stored = |admin: &Client| {
        let paths = [
            MARKED,
            &format!("{rbac}/clusterroles?fieldSelector=metadata.name%3Dreader"),
            &format!("{rbac}/clusterrolebindings"),
        ];
        paths.map(|path| admin.get(path).ok()["items"].take())
    };
    let before = stored(admin);

    let enforced = || {
        host.admin
            .kubectl("get validatingadmissionpolicies -o name")
            .ok()
    };
    let old_policies = enforced();
    let refusal = kubeveil(&host, "init").fails("--accept-new-defaults");
    for finding in [
        &format!("the Pod {name}--default/files has a volume of the type nfs"),
        "lose private addresses",
        "would lose 10.0.0.0/8",
        "the reserved label trusted",
    ] {
        assert!(refusal.contains(finding), "{refusal}");
    }
    kubeveil(&host, "serve --listen=127.0.0.1:0 --ops-listen=127.0.0.1:0").fails("kubeveil init");
    assert_eq!(enforced(), old_policies);

    tenant.patch_spec(json!({"allow": {"volumeTypes": ["nfs"], "egressCIDRs": ["10.5.0.0/16"], "namespaceLabels": ["trusted"]}}));
    kubeveil(&host, "init").ok();
    // As in a rollout, the old replica serves until the new one is ready.
    run_with_volume(admin, "more-files", NFS).ok();
    let new = Gateway::builder(&host).start();
    old.terminate();

    let [admin, ann, revoked, bot] =
        [admin, &ann, &revoked, &bot].map(|client| client.at(&new.url()));
    assert_eq!(stored(&admin), before);
    assert_eq!(ann.get(MARKED).ok()["items"], before[0]);
    revoked.get(MARKED).fails(401);
    bot.get(MARKED).fails(403);
    eventually("the quota to hold", || {
        Some(run_with_volume(&admin, "third", NFS))
            .filter(|said| !said.stderr.contains("exceeded quota"))
            .map_or(Ok(()), Err)
    });
    wait_until("the existing policy to be narrowed", || {
        admin.get(&format!("{policies}/open")).ok()["spec"]["egress"]
            == json!([{"to": [{"ipBlock": {"cidr": "10.5.0.0/16"}}]}])
    });
    let path = format!("{policies}/allow-tenant-and-outbound");
    wait_until("the starter to give way to that policy", || {
        admin.get(&path).ok()["spec"]["podSelector"]["matchExpressions"][0]["key"]
            == "kubeveil.dev/nobody"
    });
    let starter = admin.get(&path.replace("/shop/", "/kube-system/")).ok();
    assert!(
        starter["spec"].to_string().contains("192.168.0.0/16"),
        "{starter}"
    );
    old.kubeveil("init").fails("kubeveil 0.2");
}
