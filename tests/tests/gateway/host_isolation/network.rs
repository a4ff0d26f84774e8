//! No network plugin runs in these tests. The policies that the host has stored are judged by the evaluator
//! below, which follows the NetworkPolicy specification. Nothing is dialled.

use ipnet::IpNet;
use kubeveil_tests::{Client, Gateway, Host, Tenant, Value, json, wait_until};

use super::{Direct, NETWORK_POLICIES, within};
use crate::support::{each, text};

const STARTER: &str = "allow-tenant-and-outbound";

/// One end of a connection. Only the gateway's pods have labels here.
#[derive(Clone, Copy, Debug)]
enum End<'a> {
    PodIn(&'a str),
    GatewayIn(&'a str),
    Address(&'a str),
}

/// Whether a TCP connection gets past the egress policies of its source and the ingress policies of its target.
fn connects(host: &Client, from: End, to: End, port: u16) -> bool {
    admits(host, from, ("Egress", "egress", "to"), to, port)
        && admits(host, to, ("Ingress", "ingress", "from"), from, port)
}

fn admits(host: &Client, own: End, (kind, rules, peers): (&str, &str, &str), other: End, port: u16) -> bool {
    let End::PodIn(namespace) = own else { return true };
    let policies = host.get(&within(namespace, NETWORK_POLICIES)).ok();
    let applying: Vec<_> = each(&policies["items"])
        .map(|policy| &policy["spec"])
        .filter(|spec| {
            selects(&spec["podSelector"], &Value::Null)
                && each(&spec["policyTypes"]).any(|named| named == kind)
        })
        .collect();
    let empty_or_any =
        |list: &Value, test: &dyn Fn(&Value) -> bool| each(list).next().is_none() || each(list).any(test);
    applying.is_empty()
        || applying.iter().flat_map(|spec| each(&spec[rules])).any(|rule| {
            empty_or_any(&rule["ports"], &|named| named["protocol"] == "TCP" && named["port"] == port)
                && empty_or_any(&rule[peers], &|peer| is_peer(host, peer, namespace, other))
        })
}

/// Some plugins match a pod's address against `ipBlock` too, so this assumes the worse case, that they do.
fn is_peer(host: &Client, peer: &Value, own_namespace: &str, other: End) -> bool {
    let address = match other {
        End::PodIn(namespace) | End::GatewayIn(namespace) if peer["ipBlock"].is_null() => {
            let labels =
                host.get(&format!("/api/v1/namespaces/{namespace}")).ok()["metadata"]["labels"].take();
            let is_selected = peer
                .get("namespaceSelector")
                .map_or(namespace == own_namespace, |selector| selects(selector, &labels));
            let name = matches!(other, End::GatewayIn(_)).then_some("kubeveil");
            return is_selected && selects(&peer["podSelector"], &json!({"app.kubernetes.io/name": name}));
        }
        End::PodIn(_) | End::GatewayIn(_) => "10.244.0.1",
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
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && each(&selector["matchExpressions"]).all(|term| {
            if term["operator"] == "DoesNotExist" {
                return labels[text(&term["key"])].is_null();
            }
            assert_eq!(term["operator"], "In", "the evaluator knows no other operator");
            each(&term["values"]).any(|value| *value == labels[text(&term["key"])])
        })
}

#[test]
fn by_default_a_tenant_reaches_itself_and_the_outside_and_only_it_reaches_itself() {
    let (direct, other) = (Direct::admin(json!({})), Tenant::create());
    let (host, system, theirs) =
        (&direct.tenant.host, direct.tenant.host_namespace("kube-system"), other.host_namespace("default"));
    let own = End::PodIn(&direct.namespace);
    for (from, to, expected) in [
        (own, own, true),
        (own, End::PodIn(&system), true),
        (own, End::Address("198.51.100.1"), true),
        (own, End::Address("2001:db8::1"), true),
        (own, End::PodIn(&theirs), false),
        (own, End::Address("169.254.169.254"), false),
        (own, End::Address("fd00:ec2::254"), false),
        (End::PodIn("default"), own, false),
        (End::Address("198.51.100.1"), own, false),
    ] {
        assert_eq!(connects(host, from, to, 80), expected, "{from:?} to {to:?}");
    }
}

#[test]
fn without_the_starter_policy_only_dns_and_the_gateway_remain() {
    let direct = Direct::admin(json!({}));
    let (host, own) = (&direct.tenant.host, End::PodIn(&direct.namespace));
    direct.client.delete(&format!("{}/{STARTER}", direct.path(NETWORK_POLICIES))).ok();
    // A full round of repair must not bring it back.
    direct.tenant.patch_spec(json!({"namespaceLimit": 9}));
    assert!(
        connects(host, own, End::PodIn("kube-system"), 53)
            && connects(host, own, End::PodIn("kubeveil-system"), 8443)
    );
    for target in [own, End::PodIn("kube-system"), End::Address("198.51.100.1")] {
        assert!(!connects(host, own, target, 80), "{target:?}");
    }
}

#[test]
fn a_tenants_own_policy_cannot_open_what_is_blocked() {
    let direct = Direct::admin(json!({}));
    let egress = |rule: Value| json!({"spec": {"podSelector": {}, "egress": [rule]}});
    let to = |block: Value| egress(json!({"to": [{"ipBlock": block}]}));
    let too_wide = [
        egress(json!({})),
        egress(json!({"ports": [{"port": 80}]})),
        egress(json!({"ports": [{"port": 53, "endPort": 80}]})),
        to(json!({"cidr": "0.0.0.0/0"})),
        to(json!({"cidr": "::/0"})),
        to(json!({"cidr": "169.254.169.254/32"})),
        to(json!({"cidr": "169.0.0.0/8", "except": ["169.254.0.0/24"]})),
        to(json!({"cidr": "168.0.0.0/7", "except": ["169.254.0.0/16"]})),
        to(json!({"cidr": "FEBF:0:0:0:0:0:0:1/128"})),
        to(json!({"cidr": "fe00::/8", "except": ["fe80::/11"]})),
    ];
    too_wide.iter().for_each(|policy| direct.assert_refused(NETWORK_POLICIES, policy, "AnyEgress"));
    direct.assert_refused(
        NETWORK_POLICIES,
        &egress(json!({"to": [{"namespaceSelector": {}}]})),
        "own namespaces",
    );

    for ambiguous in ["0251.254.0.0/16", "::ffff:169.254.169.254/128", "::ffff:a9fe:a9fe/128"] {
        direct.assert_refused(NETWORK_POLICIES, &to(json!({"cidr": ambiguous})), "AnyEgress");
    }

    let starter = direct.client.get(&format!("{}/{STARTER}", direct.path(NETWORK_POLICIES))).ok();
    for policy in [
        json!({"spec": starter["spec"]}),
        egress(json!({"ports": [{"port": 53, "protocol": "UDP"}]})),
        egress(json!({"to": [{"podSelector": {}}]})),
        to(json!({"cidr": "10.0.0.0/8"})),
        to(json!({"cidr": "169.255.0.0/16"})),
        to(json!({"cidr": "fec0::/10"})),
        to(json!({"cidr": "fe00::/8", "except": ["fe80::/9"]})),
    ] {
        direct.assert_allowed(NETWORK_POLICIES, &policy);
    }
    direct.tenant.patch_spec(json!({"allow": {"exemptions": ["AnyEgress"]}}));
    too_wide.iter().for_each(|policy| direct.assert_allowed(NETWORK_POLICIES, policy));
}

#[test]
fn the_operator_names_host_namespaces_and_blocked_ranges() {
    let config = "network: {allowedNamespaces: [ingress], blockedCIDRs: [10.0.0.0/8, '::/0']}\n";
    let gateway = Gateway::builder(&Host::start()).init().config(config).start();
    let (tenant, host) = (Tenant::on(&gateway, json!({})), &gateway.host().admin);
    host.create_namespace("ingress");
    let namespace = tenant.host_namespace("default");
    let (own, ingress) = (End::PodIn(&namespace), End::PodIn("ingress"));
    assert!(connects(host, ingress, own, 80) && connects(host, own, ingress, 80));
    assert!(connects(host, own, End::Address("198.51.100.1"), 80));
    for target in [End::PodIn("default"), End::Address("10.1.2.3"), End::Address("2001:db8::1")] {
        assert!(!connects(host, own, target, 80), "{target:?}");
    }

    // An upgrade must not reset what `serve` has configured.
    gateway.kubeveil("init").ok();
    let policy = host.kubectl("get validatingadmissionpolicy kubeveil-network-policies -o json").ok();
    assert!(
        policy.contains("10.0.0.0/8")
            && host.kubectl("get clusterrole kubeveil-tenant-admin -o json").ok().contains("widgets")
    );

    // In a rollout the newest replica's settings count, and the older one does not change them back.
    let _newer = Gateway::builder(gateway.host()).start();
    wait_until("the new settings", || !connects(host, ingress, own, 80));
    let generation = || {
        host.get(&format!("{}/kubeveil-isolation", within(&namespace, NETWORK_POLICIES))).ok()["metadata"]["generation"].take()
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
    tenant.admin.kubectl(&format!("delete networkpolicy {STARTER}")).ok();
    let (own, theirs) = (tenant.host_namespace("default"), tenant.host_namespace("kube-system"));
    let reaches = |to| connects(&tenant.host, End::PodIn(&own), to, 5353);
    assert!(reaches(End::GatewayIn("default")));
    assert!(!reaches(End::PodIn("default")) && !reaches(End::GatewayIn(&theirs)));
}
