//! What a tenant's pods can reach, by the policies that the host has stored.

use kubeveil_tests::{Gateway, Host, Tenant, Value, eventually, json, wait_until};

use super::evaluator::{End, STARTER, connects};
use super::{Direct, NETWORK_POLICIES, within};

#[test]
fn by_default_a_tenant_reaches_itself_and_the_outside_and_only_it_reaches_itself() {
    let direct = Direct::admin(json!({}));
    let other = Tenant::create();
    let host = &direct.tenant.host;
    let system = direct.tenant.host_namespace("kube-system");
    let theirs = other.host_namespace("default");
    let own = End::PodIn(&direct.namespace);
    for (from, to, expected) in [
        (own, own, true),
        (own, End::PodIn(&system), true),
        (own, End::Address("198.51.100.1"), true),
        (own, End::Address("2001:db8::1"), true),
        (own, End::PodIn(&theirs), false),
        (own, End::Address("169.254.169.254"), false),
        (own, End::Address("fd00:ec2::254"), false),
        (own, End::PodIn("default"), false),
        (own, End::Address("10.1.2.3"), false),
        (own, End::Address("192.168.1.1"), false),
        (own, End::Address("fd12::1"), false),
        (End::PodIn("default"), own, false),
        (End::Address("198.51.100.1"), own, false),
    ] {
        assert_eq!(connects(host, from, to, 80), expected, "{from:?} to {to:?}");
    }
}

#[test]
fn without_the_starter_policy_only_dns_and_the_gateway_remain() {
    let direct = Direct::admin(json!({}));
    let host = &direct.tenant.host;
    let own = End::PodIn(&direct.namespace);
    direct
        .client
        .delete(&format!("{}/{STARTER}", direct.path(NETWORK_POLICIES)))
        .ok();
    // A full round of repair must not bring it back.
    direct.tenant.patch_spec(json!({"namespaceLimit": 9}));
    assert!(
        connects(host, own, End::DnsIn("kube-system"), 53)
            && connects(host, own, End::PodIn("kubeveil-system"), 8443)
    );
    for target in [
        own,
        End::PodIn("kube-system"),
        End::DnsIn("default"),
        End::Address("198.51.100.1"),
    ] {
        assert!(
            !connects(host, own, target, 80) && !connects(host, own, target, 53),
            "{target:?}"
        );
    }
}

#[test]
fn a_tenants_own_policy_cannot_open_what_is_blocked() {
    // The host cannot reach the webhook of a gateway that is gone, so only the admission policy is
    // left.
    let gateway = Gateway::builder(&Host::start()).init().start();
    let tenant = Tenant::on(&gateway, json!({"allow": {"egressCIDRs": ["10.5.0.0/16"]}}));
    let exempt = Tenant::on(&gateway, json!({"allow": {"exemptions": ["AnyEgress"]}}));
    gateway.kill();
    let write = |tenant: &Tenant, spec: &Value| {
        let path = within(&tenant.host_namespace("default"), NETWORK_POLICIES);
        let policy = json!({"metadata": {"name": "sample"}, "spec": spec});
        let request = tenant.host.request("POST", &format!("{path}?dryRun=All"));
        let request = request.header("impersonate-user", &format!("kubeveil:{}:ann", tenant.name));
        request
            .header("impersonate-group", "system:masters")
            .json(&policy)
            .send()
    };
    let egress = |rule: Value| json!({"podSelector": {}, "egress": [rule]});
    let to = |block: Value| egress(json!({"to": [{"ipBlock": block}]}));
    for spec in [
        egress(json!({})),
        egress(json!({"ports": [{"port": 80}]})),
        egress(json!({"ports": [{"port": 53, "protocol": "UDP"}]})),
        egress(json!({"ports": [{"port": 53, "endPort": 80}]})),
        to(json!({"cidr": "0.0.0.0/0"})),
        to(json!({"cidr": "::/0"})),
        to(json!({"cidr": "10.0.0.0/8"})),
        to(json!({"cidr": "fec0::/10"})),
        to(json!({"cidr": "169.254.169.254/32"})),
        to(json!({"cidr": "169.0.0.0/8", "except": ["169.254.0.0/24"]})),
        to(json!({"cidr": "168.0.0.0/7", "except": ["169.254.0.0/16"]})),
        to(json!({"cidr": "FEBF:0:0:0:0:0:0:1/128"})),
        to(json!({"cidr": "fe00::/8", "except": ["fe80::/11"]})),
    ] {
        assert!(
            write(&tenant, &spec).fails(403).contains("AnyEgress"),
            "{spec}"
        );
        write(&exempt, &spec).ok();
    }
    for ambiguous in [
        "0251.254.0.0/16",
        "::ffff:169.254.169.254/128",
        "::ffff:a9fe:a9fe/128",
    ] {
        assert!(
            write(&tenant, &to(json!({"cidr": ambiguous})))
                .fails(403)
                .contains("AnyEgress")
        );
    }
    let everyone = egress(json!({"to": [{"namespaceSelector": {}}]}));
    assert!(
        write(&tenant, &everyone)
            .fails(403)
            .contains("own namespaces")
    );

    let policies = within(&tenant.host_namespace("default"), NETWORK_POLICIES);
    for spec in [
        tenant.host.get(&format!("{policies}/{STARTER}")).ok()["spec"].take(),
        egress(json!({"to": [{"podSelector": {}}]})),
        to(json!({"cidr": "10.5.1.0/24"})),
        to(json!({"cidr": "169.255.0.0/16"})),
        to(json!({"cidr": "fe00::/8", "except": ["fe80::/9"]})),
    ] {
        write(&tenant, &spec).ok();
    }
}

#[test]
fn an_open_rule_is_narrowed_and_follows_what_the_operator_opens() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .with_own_webhook_url()
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    tenant
        .admin
        .kubectl(&format!("delete networkpolicy {STARTER}"))
        .ok();
    let open = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: chart}, spec: {podSelector: {}, egress: [{}]}}";
    let apply = || {
        tenant
            .admin
            .kubectl_with_input("apply --server-side -f -", open)
    };
    eventually("the webhook", || apply().result());

    // The first has the chart's policy, and the second the starter.
    let namespaces = ["default", "kube-system"].map(|name| tenant.host_namespace(name));
    let reach = |address| {
        namespaces
            .each_ref()
            .map(|own| connects(&tenant.host, End::PodIn(own), End::Address(address), 80))
    };
    assert_eq!(
        (reach("198.51.100.1"), reach("10.5.0.1")),
        ([true; 2], [false; 2])
    );
    tenant.patch_spec(json!({"allow": {"egressCIDRs": ["10.5.0.0/16", "169.254.0.0/16"]}}));
    assert_eq!(reach("10.5.0.1"), [true; 2]);
    assert_eq!(
        (reach("10.6.0.1"), reach("169.254.169.254")),
        ([false; 2], [false; 2])
    );
    apply().ok();
    tenant.patch_spec(json!({"allow": null}));
    assert_eq!(reach("10.5.0.1"), [false; 2]);
    gateway.reconfigure("network: {allowedCIDRs: [192.168.0.0/24]}\n");
    wait_until("the range to open", || reach("192.168.0.1") == [true; 2]);
}

#[test]
fn the_operator_names_host_namespaces_and_blocked_ranges() {
    let config =
        "network: {allowedNamespaces: [ingress], blockedCIDRs: [203.0.113.0/24, '::/0']}\n";
    let gateway = Gateway::builder(&Host::start())
        .init()
        .config(config)
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let host = &gateway.host().admin;
    host.create_namespace("ingress");
    let namespace = tenant.host_namespace("default");
    let own = End::PodIn(&namespace);
    let ingress = End::PodIn("ingress");
    assert!(connects(host, ingress, own, 80) && connects(host, own, ingress, 80));
    assert!(connects(host, own, End::Address("198.51.100.1"), 80));
    for target in [
        End::PodIn("default"),
        End::Address("203.0.113.3"),
        End::Address("2001:db8::1"),
    ] {
        assert!(!connects(host, own, target, 80), "{target:?}");
    }

    // An upgrade must not reset what `serve` has configured.
    gateway.kubeveil("init").ok();
    let policy = host
        .kubectl("get validatingadmissionpolicy kubeveil-network-policies -o json")
        .ok();
    assert!(
        policy.contains(&format!("4{:08b}{:08b}{:08b}", 203, 0, 113))
            && host
                .kubectl("get clusterrole kubeveil-tenant-admin -o json")
                .ok()
                .contains("widgets")
    );

    // In a rollout the newest replica's settings count, and the older one does not change them
    // back.
    let _newer = Gateway::builder(gateway.host()).start();
    wait_until("the new settings", || !connects(host, ingress, own, 80));
    let generation = || {
        host.get(&format!(
            "{}/kubeveil-isolation",
            within(&namespace, NETWORK_POLICIES)
        ))
        .ok()["metadata"]["generation"]
            .take()
    };
    tenant.patch_spec(json!({"namespaceLimit": 9}));
    let settled = generation();
    tenant.patch_spec(json!({"namespaceLimit": 10}));
    assert_eq!(generation(), settled);
    assert!(!connects(host, ingress, own, 80));
}

#[test]
fn the_gateway_can_be_reached_in_any_namespace_of_the_host() {
    let tenant = Tenant::create();
    tenant
        .admin
        .kubectl(&format!("delete networkpolicy {STARTER}"))
        .ok();
    let own = tenant.host_namespace("default");
    let theirs = tenant.host_namespace("kube-system");
    let reaches = |to| connects(&tenant.host, End::PodIn(&own), to, 5353);
    assert!(reaches(End::GatewayIn("default")));
    assert!(!reaches(End::PodIn("default")) && !reaches(End::GatewayIn(&theirs)));
}
