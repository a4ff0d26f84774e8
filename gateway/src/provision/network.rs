//! The two NetworkPolicies of a namespace. Policies only add permissions, so the fixed one is the floor, and the
//! starter one is a default that the tenant may narrow or remove.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use crate::config::Network;
use crate::host::SYSTEM_NAMESPACE;
use crate::tenant::{TENANT_LABEL, TenantName};

/// It has no `kubeveil-` in front, because it belongs to the tenant.
pub(super) const STARTER_NAME: &str = "allow-tenant-and-outbound";

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Denies all but DNS, the gateway, and the host namespaces that the operator names.
pub(super) fn fixed(network: &Network) -> Value {
    let allowed: Vec<_> = network.allowed_namespaces.iter().map(String::as_str).collect();
    let reachable = [&[SYSTEM_NAMESPACE], &allowed[..]].concat();
    // DNS has no one place: it may be pods, a node-local cache, or a cloud's resolver.
    let dns = json!({"ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}]});
    let gateway = json!({
        "namespaceSelector": {"matchExpressions": [{"key": TENANT_LABEL, "operator": "DoesNotExist"}]},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "kubeveil"}},
    });
    let mut spec =
        for_all_pods(json!({"egress": [dns, {"to": [namespaces(NAME_LABEL, &reachable), gateway]}]}));
    if !allowed.is_empty() {
        spec["ingress"] = json!([{"from": [namespaces(NAME_LABEL, &allowed)]}]);
    }
    spec
}

/// Allows the tenant's own namespaces, and connections to every address that is not blocked.
pub(super) fn starter(tenant: &TenantName, network: &Network) -> Value {
    let own = namespaces(TENANT_LABEL, &[tenant.as_str()]);
    let families = [IpNet::from(Ipv4Net::default()), Ipv6Net::default().into()];
    let outside = families.into_iter().filter(|all| !network.blocked_cidrs.contains(all)).map(|all| {
        let blocked = network.blocked_cidrs.iter().filter(|blocked| all.contains(*blocked));
        json!({"ipBlock": {"cidr": all.to_string(), "except": blocked.map(IpNet::to_string).collect::<Vec<_>>()}})
    });
    let destinations: Vec<_> = [own.clone()].into_iter().chain(outside).collect();
    for_all_pods(json!({"ingress": [{"from": [own]}], "egress": [{"to": destinations}]}))
}

fn for_all_pods(mut spec: Value) -> Value {
    spec["podSelector"] = json!({});
    spec["policyTypes"] = json!(["Ingress", "Egress"]);
    spec
}

fn namespaces(label: &str, values: &[&str]) -> Value {
    json!({"namespaceSelector": {"matchExpressions": [{"key": label, "operator": "In", "values": values}]}})
}
