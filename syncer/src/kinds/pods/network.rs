//! How a pod resolves names, its own among them.

use kubeveil_controller::Json;
use kubeveil_program::pod;
use serde_json::{Value, json};

use super::spec::Surroundings;
use crate::engine::Fault;

/// On a virtual pod: leave it with the host's DNS. CoreDNS forwards to that.
const HOST_DNS: &str = "kubeveil.dev/host-dns";
const DOMAIN: &str = "cluster.local";

/// Puts the full name first on the lines that the kubelet wrote for the pod's own addresses, of
/// either family.
const ADD_FULL_NAME: &str = r#"{ if (NF == 2 && $2 "" == host "") print $1 "\t" full "\t" host > "/kubeveil/hosts"; else print > "/kubeveil/hosts" }"#;

pub(super) fn translate(
    around: &Surroundings<'_>,
    original: &Value,
    spec: &mut Value,
) -> Result<(), Fault> {
    let namespace = original.text("metadata.namespace");
    let api_names = [
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
    ];
    spec.push(
        "hostAliases",
        json!({"ip": around.api_ip, "hostnames": api_names}),
    );

    let on_host_network = spec["hostNetwork"] == true;
    let policy = spec.text("dnsPolicy");
    let uses_cluster_dns =
        policy == "ClusterFirstWithHostNet" || (policy == "ClusterFirst" && !on_host_network);
    if uses_cluster_dns && original.annotation(HOST_DNS) != "true" {
        let missing = || {
            Fault::Unfit(
                "the Service kube-system/kube-dns is missing; a restart of the syncer makes it"
                    .into(),
            )
        };
        pod::use_dns(
            spec,
            around.dns_ip.as_deref().ok_or_else(missing)?,
            namespace,
            DOMAIN,
        );
    }

    // With it, the kubelet would build the full name from the host's namespace.
    let subdomain = spec.remove("subdomain");
    if on_host_network {
        return Ok(());
    }
    let hostname = spec["hostname"]
        .as_str()
        .map_or_else(|| as_label(original.text("metadata.name")), str::to_owned);
    if let Some(Value::String(subdomain)) = subdomain {
        let host = format!("host={hostname}");
        let full = format!("full={hostname}.{subdomain}.{namespace}.svc.{DOMAIN}");
        let command = ["awk", "-v", &host, "-v", &full, ADD_FULL_NAME, "/etc/hosts"];
        pod::replace_hosts_file(spec, around.hosts_image, &command);
    }
    spec.set("hostname", hostname);
    Ok(())
}

fn as_label(name: &str) -> String {
    name[..name.floor_char_boundary(63)]
        .replace('.', "-")
        .trim_end_matches('-')
        .to_owned()
}
