//! How a pod resolves names, its own among them.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::spec::{Surroundings, each_container};
use crate::engine::Fault;

/// The name of the init container that writes `/etc/hosts`, and of its volume.
pub(crate) const HOSTS_CONTAINER: &str = "kubeveil-hosts";
/// On a virtual pod: leave it with the host's DNS. CoreDNS forwards to that.
const HOST_DNS: &str = "kubeveil.dev/host-dns";
const DOMAIN: &str = "cluster.local";

/// Puts the full name first on the lines that the kubelet wrote for the pod's own addresses, of either family.
const ADD_FULL_NAME: &str = r#"{ if (NF == 2 && $2 "" == host "") print $1 "\t" full "\t" host > "/kubeveil/hosts"; else print > "/kubeveil/hosts" }"#;

pub(super) fn translate(around: &Surroundings<'_>, original: &Value, spec: &mut Value) -> Result<(), Fault> {
    let namespace = original.text("metadata.namespace");
    let api_names = [
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
    ];
    spec.push("hostAliases", json!({"ip": around.api_ip, "hostnames": api_names}));

    let on_host_network = spec["hostNetwork"] == true;
    let policy = spec.text("dnsPolicy");
    let uses_cluster_dns =
        policy == "ClusterFirstWithHostNet" || (policy == "ClusterFirst" && !on_host_network);
    if uses_cluster_dns && original.annotation(HOST_DNS) != "true" {
        let missing = || {
            Fault::Unfit(
                "the Service kube-system/kube-dns is missing; a restart of the syncer makes it".into(),
            )
        };
        use_virtual_dns(around.dns_ip.as_deref().ok_or_else(missing)?, namespace, spec);
    }

    // With it, the kubelet would build the full name from the host's namespace.
    let subdomain = spec.remove("subdomain");
    if on_host_network {
        return Ok(());
    }
    let hostname =
        spec["hostname"].as_str().map_or_else(|| as_label(original.text("metadata.name")), str::to_owned);
    if let Some(Value::String(subdomain)) = subdomain {
        let full = format!("{hostname}.{subdomain}.{namespace}.svc.{DOMAIN}");
        add_hosts_container(around.hosts_image, &hostname, &full, spec);
    }
    spec.set("hostname", hostname);
    Ok(())
}

/// As the kubelet merges them: the cluster's settings first, and the pod's own options over them.
fn use_virtual_dns(dns_ip: &str, namespace: &str, spec: &mut Value) {
    let own = spec.remove("dnsConfig").unwrap_or_default();
    let joined = |first: Vec<Value>, field| {
        let more: Vec<_> = own.items(field).iter().filter(|item| !first.contains(item)).cloned().collect();
        [first, more].concat()
    };
    let mut nameservers = joined(vec![dns_ip.into()], "nameservers");
    nameservers.truncate(3);
    let searches = [format!("{namespace}.svc.{DOMAIN}"), format!("svc.{DOMAIN}"), DOMAIN.to_owned()];
    let has_ndots = own.items("options").iter().any(|option| option["name"] == "ndots");
    let ndots = (!has_ndots).then(|| json!({"name": "ndots", "value": "5"}));
    spec.set("dnsPolicy", "None");
    spec["dnsConfig"] = json!({
        "nameservers": nameservers,
        "searches": joined(searches.map(Value::from).into(), "searches"),
        "options": joined(ndots.into_iter().collect(), "options"),
    });
}

fn as_label(name: &str) -> String {
    name[..name.floor_char_boundary(63)].replace('.', "-").trim_end_matches('-').to_owned()
}

/// `hostname -f` reads `/etc/hosts`, where no field of a pod can put a name ahead of the kubelet's own.
fn add_hosts_container(image: &str, hostname: &str, full: &str, spec: &mut Value) {
    let mut container = json!({
        "name": HOSTS_CONTAINER,
        "image": image,
        "command": ["awk", "-v", format!("host={hostname}"), "-v", format!("full={full}"), ADD_FULL_NAME, "/etc/hosts"],
        "volumeMounts": [{"name": HOSTS_CONTAINER, "mountPath": "/kubeveil"}],
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": spec.at("securityContext.runAsUser").as_u64().filter(|&user| user != 0).unwrap_or(65534),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    // The first container's amounts pass whatever that container passes, and change neither quota use nor QoS class.
    for bound in ["requests", "limits"] {
        for resource in ["cpu", "memory", "ephemeral-storage"] {
            let amount = spec["containers"][0]["resources"][bound][resource].clone();
            container.set(&format!("resources.{bound}.{resource}"), amount);
        }
    }

    each_container(spec, |container| {
        if !container.items("volumeMounts").iter().any(|mount| mount["mountPath"] == "/etc/hosts") {
            container.push(
                "volumeMounts",
                json!({"name": HOSTS_CONTAINER, "mountPath": "/etc/hosts", "subPath": "hosts"}),
            );
        }
    });
    spec.push("volumes", json!({"name": HOSTS_CONTAINER, "emptyDir": {}}));
    spec["initContainers"] = [&[container], spec.items("initContainers")].concat().into();
}
