//! How a pod resolves names, its own among them.

use kubeveil_controller::Json;
use kubeveil_program::pod;
use serde_json::{Value, json};

use super::inputs::PodInputs;
use crate::engine::SyncError;

/// On a virtual pod: leave it with the host's DNS. CoreDNS forwards to that.
const HOST_DNS: &str = "kubeveil.dev/host-dns";
const DOMAIN: &str = "cluster.local";

/// Puts the full name first on the lines that the kubelet wrote for the pod's own addresses, of
/// either family.
const ADD_FULL_NAME: &str = concat!(
    r#"{ if (NF == 2 && $2 "" == host "") print $1 "\t" full "\t" host > "/kubeveil/hosts"; "#,
    r#"else print > "/kubeveil/hosts" }"#,
);

pub(super) fn translate(
    inputs: &PodInputs<'_>,
    original: &Value,
    spec: &mut Value,
) -> Result<(), SyncError> {
    let api_names = [
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
    ];
    spec.push(
        "hostAliases",
        json!({"ip": inputs.api_ip, "hostnames": api_names}),
    );

    let on_host_network = spec["hostNetwork"] == true;
    let policy = spec.text("dnsPolicy");
    let uses_cluster_dns =
        policy == "ClusterFirstWithHostNet" || (policy == "ClusterFirst" && !on_host_network);
    if uses_cluster_dns && original.annotation(HOST_DNS) != "true" {
        let Some(dns_ip) = &inputs.dns_ip else {
            let problem =
                "the Service kube-system/kube-dns is missing; a restart of the syncer makes it";
            return Err(SyncError::Invalid(problem.into()));
        };
        pod::use_dns(spec, dns_ip, original.namespace(), DOMAIN);
    }

    // From a subdomain, the kubelet would build a full name with the host's namespace in it.
    let subdomain = spec.remove("subdomain");
    if !on_host_network {
        set_hostname(inputs, original, subdomain, spec);
    }
    Ok(())
}

fn set_hostname(
    inputs: &PodInputs<'_>,
    original: &Value,
    subdomain: Option<Value>,
    spec: &mut Value,
) {
    let hostname = match spec["hostname"].as_str() {
        Some(chosen) => chosen.to_owned(),
        None => as_label(original.name()),
    };
    if let Some(Value::String(subdomain)) = subdomain {
        let namespace = original.namespace();
        let host = format!("host={hostname}");
        let full = format!("full={hostname}.{subdomain}.{namespace}.svc.{DOMAIN}");
        let command = ["awk", "-v", &host, "-v", &full, ADD_FULL_NAME, "/etc/hosts"];
        pod::replace_hosts_file(spec, inputs.hosts_image, &command);
    }
    spec.set("hostname", hostname);
}

fn as_label(name: &str) -> String {
    name[..name.floor_char_boundary(63)]
        .replace('.', "-")
        .trim_end_matches('-')
        .to_owned()
}
