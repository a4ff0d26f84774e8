//! No network plugin runs in these tests. The policies that the host has stored are judged by the
//! evaluator below, which follows the NetworkPolicy specification. Nothing is dialled.

use ipnet::IpNet;
use kubeveil_tests::{Client, Value, json};

use super::{NETWORK_POLICIES, within};
use crate::support::{each, text};

pub(super) const STARTER: &str = "allow-tenant-and-outbound";

/// One end of a connection.
#[derive(Clone, Copy, Debug)]
pub(super) enum End<'a> {
    /// A pod without labels.
    PodIn(&'a str),
    Labelled(&'a str, &'a Value),
    GatewayIn(&'a str),
    DnsIn(&'a str),
    Address(&'a str),
}

/// Whether a TCP connection gets past the egress policies of its source and the ingress policies of
/// its target.
pub(super) fn connects(host: &Client, from: End, to: End, port: u16) -> bool {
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
    let (namespace, labels) = match own {
        End::PodIn(namespace) => (namespace, &Value::Null),
        End::Labelled(namespace, labels) => (namespace, labels),
        _ => return true,
    };
    let policies = host.get(&within(namespace, NETWORK_POLICIES)).ok();
    let applying: Vec<_> = each(&policies["items"])
        .map(|policy| &policy["spec"])
        .filter(|spec| {
            selects(&spec["podSelector"], labels)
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
        End::PodIn(namespace)
        | End::Labelled(namespace, _)
        | End::GatewayIn(namespace)
        | End::DnsIn(namespace)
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
            let labels = match other {
                End::Labelled(_, labels) => labels.clone(),
                _ => json!({"app.kubernetes.io/name": name, "k8s-app": app}),
            };
            return is_selected && selects(&peer["podSelector"], &labels);
        }
        End::PodIn(_) | End::Labelled(..) | End::GatewayIn(_) | End::DnsIn(_) => "10.244.0.1",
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
            let value = &labels[text(&term["key"])];
            let is_named = each(&term["values"]).any(|named| named == value);
            match text(&term["operator"]) {
                "In" => is_named,
                "NotIn" => !is_named,
                "Exists" => !value.is_null(),
                "DoesNotExist" => value.is_null(),
                other => panic!("the evaluator does not know the operator {other}"),
            }
        })
}
