//! The two NetworkPolicies of a namespace. Policies only add permissions, so the fixed one is the
//! floor, and the starter one is a default that the tenant may narrow or remove.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::endpoints::HostEndpoints;
use crate::model::config::Network;
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::labels::{RELEASED_LABEL, TENANT_LABEL};
use crate::model::tenant::TenantName;

/// The name has no `kubeveil-` in front, because the policy belongs to the tenant.
pub(crate) const STARTER_NAME: &str = "allow-tenant-and-outbound";

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Where resolvers on the node answer: NodeLocal DNSCache, the same as Kubespray sets it up, and
/// GKE's Cloud DNS.
const NODE_RESOLVERS: [&str; 3] = ["169.254.20.10/32", "169.254.25.10/32", "169.254.169.254/32"];
/// A policy sees the port of the pod, and resolvers that run unprivileged listen on one of the high
/// ones.
const RESOLVER_PORTS: [u16; 4] = [53, 1053, 5353, 8053];

/// Denies all but the host's DNS and API server, the gateway, and the host namespaces that the
/// operator names.
pub(super) fn fixed(network: &Network, endpoints: &HostEndpoints) -> Value {
    let allowed: Vec<_> = network
        .allowed_namespaces
        .iter()
        .map(String::as_str)
        .collect();
    let reachable = [&[SYSTEM_NAMESPACE], &allowed[..]].concat();
    // A tenant can give its own pods the gateway's label.
    let of_no_tenant =
        [TENANT_LABEL, RELEASED_LABEL].map(|key| json!({"key": key, "operator": "DoesNotExist"}));
    let gateway = json!({
        "namespaceSelector": {"matchExpressions": of_no_tenant},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "kubeveil"}},
    });

    let mut egress = dns(network, endpoints).to_vec();
    egress.push(json!({"to": [namespaces(NAME_LABEL, &reachable), &gateway]}));
    for &(address, port) in &endpoints.api_servers {
        egress.push(json!({
            "to": [block(IpNet::from(address))],
            "ports": [{"protocol": "TCP", "port": port}],
        }));
    }

    // The gateway relays the host's calls to the tenant's webhooks.
    let mut sources = vec![gateway];
    if !allowed.is_empty() {
        sources.push(namespaces(NAME_LABEL, &allowed));
    }
    for_all_pods(json!({"egress": egress, "ingress": [{"from": sources}]}))
}

fn dns(network: &Network, endpoints: &HostEndpoints) -> [Value; 2] {
    let ports = |numbers: &[u16]| {
        let both =
            |port| ["UDP", "TCP"].map(|protocol| json!({"protocol": protocol, "port": port}));
        Value::from_iter(numbers.iter().flat_map(both))
    };

    let mut resolvers = namespaces(NAME_LABEL, &["kube-system"]);
    resolvers["podSelector"] = json!({"matchExpressions": [
        {"key": "k8s-app", "operator": "In", "values": ["coredns", "kube-dns", "node-local-dns"]},
    ]});
    let openshift = namespaces(NAME_LABEL, &["openshift-dns"]);

    let services = endpoints.dns_services.iter().copied().map(IpNet::from);
    let mut addresses = Vec::from(NODE_RESOLVERS.map(block));
    addresses.extend(services.map(block));
    addresses.extend(network.dns_servers.iter().map(block));

    [
        json!({"to": [resolvers, openshift], "ports": ports(&RESOLVER_PORTS)}),
        json!({"to": addresses, "ports": ports(&[53])}),
    ]
}

fn block(range: impl ToString) -> Value {
    json!({"ipBlock": {"cidr": range.to_string()}})
}

/// Allows the tenant's own namespaces, and every address that is not blocked. The caller then
/// narrows it, like any policy of the tenant's.
pub(super) fn starter(tenant: &TenantName, blocked: &[IpNet]) -> Value {
    let own = namespaces(TENANT_LABEL, &[tenant.as_str()]);

    let mut destinations = vec![own.clone()];
    for family in [IpNet::from(Ipv4Net::default()), Ipv6Net::default().into()] {
        // The host refuses an exception that is as large as its range.
        if blocked.contains(&family) {
            continue;
        }
        let except: Vec<_> = blocked
            .iter()
            .filter(|range| family.contains(*range))
            .map(IpNet::to_string)
            .collect();
        let mut peer = block(family);
        peer.set("ipBlock.except", except);
        destinations.push(peer);
    }

    for_all_pods(json!({"ingress": [{"from": [own]}], "egress": [{"to": destinations}]}))
}

fn for_all_pods(mut spec: Value) -> Value {
    spec["podSelector"] = json!({});
    spec["policyTypes"] = json!(["Ingress", "Egress"]);
    spec
}

fn namespaces(label: &str, values: &[&str]) -> Value {
    let term = json!({"key": label, "operator": "In", "values": values});
    json!({"namespaceSelector": {"matchExpressions": [term]}})
}
