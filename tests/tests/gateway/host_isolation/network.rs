//! No network plugin runs in these tests. The policies that the host has stored are judged by the
//! evaluator below, which follows the NetworkPolicy specification. Nothing is dialled.

use ipnet::IpNet;
use kubeveil_tests::{Client, Gateway, Host, Tenant, Value, eventually, json, wait_until};

use super::{Direct, NETWORK_POLICIES, within};
use crate::support::{each, text};

const STARTER: &str = "allow-tenant-and-outbound";

/// One end of a connection. Only the pods of the gateway and of the host's DNS have labels here.
#[derive(Clone, Copy, Debug)]
enum End<'a> {
    PodIn(&'a str),
    GatewayIn(&'a str),
    DnsIn(&'a str),
    Address(&'a str),
}

/// Whether a TCP connection gets past the egress policies of its source and the ingress policies of
/// its target.
fn connects(host: &Client, from: End, to: End, port: u16) -> bool {
    admits(host, from, ("Egress", "egress", "to"), to, port)
        && admits(host, to, ("Ingress", "ingress", "from"), from, port)
}

fn admits(
    host: &Client,
    own: End,
    (kind, rules, peers): (&str, &str, &str),
    other: End,
    port: u16,
) -> bool {
    let End::PodIn(namespace) = own else {
        return true;
    };
    let policies = host.get(&within(namespace, NETWORK_POLICIES)).ok();
    let applying: Vec<_> = each(&policies["items"])
        .map(|policy| &policy["spec"])
        .filter(|spec| {
            selects(&spec["podSelector"], &Value::Null)
                && each(&spec["policyTypes"]).any(|named| named == kind)
        })
        .collect();
    let empty_or_any = |list: &Value, test: &dyn Fn(&Value) -> bool| {
        each(list).next().is_none() || each(list).any(test)
    };
    applying.is_empty()
        || applying
            .iter()
            .flat_map(|spec| each(&spec[rules]))
            .any(|rule| {
                empty_or_any(&rule["ports"], &|named| {
                    named["protocol"] == "TCP" && named["port"] == port
                }) && empty_or_any(&rule[peers], &|peer| is_peer(host, peer, namespace, other))
            })
}

/// Some plugins match a pod's address against `ipBlock` too, so this assumes the worse case, that
/// they do.
fn is_peer(host: &Client, peer: &Value, own_namespace: &str, other: End) -> bool {
    let address = match other {
        End::PodIn(namespace) | End::GatewayIn(namespace) | End::DnsIn(namespace)
            if peer["ipBlock"].is_null() =>
        {
            let labels =
                host.get(&format!("/api/v1/namespaces/{namespace}")).ok()["metadata"]["labels"]
                    .take();
            let is_selected = peer
                .get("namespaceSelector")
                .map_or(namespace == own_namespace, |selector| {
                    selects(selector, &labels)
                });
            let name = matches!(other, End::GatewayIn(_)).then_some("kubeveil");
            let app = matches!(other, End::DnsIn(_)).then_some("kube-dns");
            let labels = json!({"app.kubernetes.io/name": name, "k8s-app": app});
            return is_selected && selects(&peer["podSelector"], &labels);
        }
        End::PodIn(_) | End::GatewayIn(_) | End::DnsIn(_) => "10.244.0.1",
        End::Address(address) => address,
    };
    let contains = |range: &Value| {
        text(range)
            .parse::<IpNet>()
            .is_ok_and(|range| range.contains(&address.parse::<std::net::IpAddr>().unwrap()))
    };
    contains(&peer["ipBlock"]["cidr"]) && !each(&peer["ipBlock"]["except"]).any(contains)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| labels[key] == *value)
        && each(&selector["matchExpressions"]).all(|term| {
            if term["operator"] == "DoesNotExist" {
                return labels[text(&term["key"])].is_null();
            }
            assert_eq!(
                term["operator"], "In",
                "the evaluator knows no other operator"
            );
            each(&term["values"]).any(|value| *value == labels[text(&term["key"])])
        })
}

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
