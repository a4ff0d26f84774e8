//! What a pod's spec needs, under the gateway and the syncer alike, to show the virtual cluster to
//! its containers.
//!
//! Each change can be made twice.

use std::collections::HashSet;

use kubeveil_controller::Json;
use serde_json::{Value, json};

/// The name of the init container that writes `/etc/hosts`, and of its volume.
pub const HOSTS_CONTAINER: &str = "kubeveil-hosts";
/// Where that container must put the file.
pub const HOSTS_FILE: &str = "/kubeveil/hosts";

const FIELD_PATH: &str = "fieldRef.fieldPath";
const INIT_CONTAINERS: &str = "initContainers";
const VOLUME_MOUNTS: &str = "volumeMounts";
const ETC_HOSTS: &str = "/etc/hosts";
/// The API server refuses a pod with more.
const MOST_NAME_SERVERS: usize = 3;

/// Applies `change` to each container that a pod starts with.
pub fn each_container(spec: &mut Value, mut change: impl FnMut(&mut Value)) {
    for list in [INIT_CONTAINERS, "containers"] {
        for container in spec.items_mut(list) {
            change(container);
        }
    }
}

/// Gives the downward API's variables the field paths that `map` returns.
pub fn map_variable_fields(container: &mut Value, map: impl Fn(&str) -> Option<String>) {
    for variable in container.items_mut("env") {
        if let Some(source) = variable.at_mut("valueFrom") {
            map_field(source, &map);
        }
    }
}

/// Gives the downward API's files the field paths that `map` returns.
pub fn map_volume_fields(spec: &mut Value, map: impl Fn(&str) -> Option<String>) {
    let map_items = |source: &mut Value| {
        for item in source.items_mut("downwardAPI.items") {
            map_field(item, &map);
        }
    };
    for volume in spec.items_mut("volumes") {
        map_items(volume);
        for source in volume.items_mut("projected.sources") {
            map_items(source);
        }
    }
}

fn map_field(source: &mut Value, map: impl Fn(&str) -> Option<String>) {
    if let Some(mapped) = map(source.text(FIELD_PATH)) {
        source.set(FIELD_PATH, mapped);
    }
}

/// Puts `variables` first, so that the container's own variables can refer to them. Where a name is
/// taken already, the container's own variable stays.
pub fn add_variables(container: &mut Value, variables: &[(String, String)]) {
    let own = container.items("env");
    let taken: HashSet<_> = own.iter().map(|variable| variable.text("name")).collect();
    let added = variables
        .iter()
        .filter(|(name, _)| !taken.contains(name.as_str()));
    let env: Vec<_> = added
        .map(|(name, value)| json!({"name": name, "value": value}))
        .chain(own.iter().cloned())
        .collect();
    container.set("env", env);
}

/// The variables that a kubelet gives for one Service.
pub fn service_variables(name: &str, ip: &str, ports: &[Value]) -> Vec<(String, String)> {
    let variable_name = |name: &str| name.to_ascii_uppercase().replace('-', "_");
    let prefix = variable_name(name);
    let mut variables = vec![(format!("{prefix}_SERVICE_HOST"), ip.to_owned())];
    for (index, port) in ports.iter().enumerate() {
        let number = port["port"].to_string();
        let protocol = port["protocol"].as_str().unwrap_or("TCP");
        let scheme = protocol.to_ascii_lowercase();
        let url = if ip.contains(':') {
            format!("{scheme}://[{ip}]:{number}")
        } else {
            format!("{scheme}://{ip}:{number}")
        };

        if index == 0 {
            variables.extend([
                (format!("{prefix}_SERVICE_PORT"), number.clone()),
                (format!("{prefix}_PORT"), url.clone()),
            ]);
        }
        if port.has("name") {
            let port_name = variable_name(port.text("name"));
            variables.push((format!("{prefix}_SERVICE_PORT_{port_name}"), number.clone()));
        }

        // The kubelet also gives the variables of Docker's container links.
        let link = format!("{prefix}_PORT_{number}_{protocol}");
        let parts = [
            ("", url),
            ("_PROTO", scheme),
            ("_PORT", number),
            ("_ADDR", ip.to_owned()),
        ];
        variables.extend(parts.map(|(suffix, value)| (format!("{link}{suffix}"), value)));
    }
    variables
}

/// Points the pod at this name server, merged as the kubelet would: the cluster's settings first,
/// and the pod's own options over them.
pub fn use_dns(spec: &mut Value, dns_ip: &str, namespace: &str, domain: &str) {
    let own = spec.remove("dnsConfig").unwrap_or_default();
    let joined = |first: Vec<Value>, field| {
        let more: Vec<_> = own
            .items(field)
            .iter()
            .filter(|item| !first.contains(item))
            .cloned()
            .collect();
        [first, more].concat()
    };

    let mut nameservers = joined(vec![dns_ip.into()], "nameservers");
    nameservers.truncate(MOST_NAME_SERVERS);
    let searches = [
        format!("{namespace}.svc.{domain}"),
        format!("svc.{domain}"),
        domain.to_owned(),
    ];
    let has_ndots = own
        .items("options")
        .iter()
        .any(|option| option["name"] == "ndots");
    let ndots = (!has_ndots).then(|| json!({"name": "ndots", "value": "5"}));

    spec.set("dnsPolicy", "None");
    spec["dnsConfig"] = json!({
        "nameservers": nameservers,
        "searches": joined(searches.map(Value::from).into(), "searches"),
        "options": joined(ndots.into_iter().collect(), "options"),
    });
}

/// Gives every container the `/etc/hosts` that `command` writes to [`HOSTS_FILE`] before any of
/// them starts.
///
/// `hostname -f` reads that file, where no field of a pod can put a name ahead of the kubelet's
/// own.
pub fn replace_hosts_file(spec: &mut Value, image: &str, command: &[&str]) {
    each_container(spec, mount_hosts_file);

    let volumes = spec.items("volumes");
    if !volumes
        .iter()
        .any(|volume| volume["name"] == HOSTS_CONTAINER)
    {
        // The cluster autoscaler does not remove a node whose pods have an emptyDir on disk.
        let volume = json!({"name": HOSTS_CONTAINER, "emptyDir": {"medium": "Memory"}});
        spec.push("volumes", volume);
    }

    // Another webhook may have put a container ahead of ours, which would mount the file before it
    // exists.
    let (ours, others): (Vec<_>, Vec<_>) = spec
        .items(INIT_CONTAINERS)
        .iter()
        .cloned()
        .partition(|container| container["name"] == HOSTS_CONTAINER);
    let first = ours
        .into_iter()
        .next()
        .unwrap_or_else(|| hosts_container(spec, image, command));
    spec[INIT_CONTAINERS] = [vec![first], others].concat().into();
}

fn mount_hosts_file(container: &mut Value) {
    let mounts = container.items(VOLUME_MOUNTS);
    let has_its_own = mounts.iter().any(|mount| mount["mountPath"] == ETC_HOSTS);
    if !has_its_own && container["name"] != HOSTS_CONTAINER {
        let mount = json!({"name": HOSTS_CONTAINER, "mountPath": ETC_HOSTS, "subPath": "hosts"});
        container.push(VOLUME_MOUNTS, mount);
    }
}

/// The init container that writes the file. It passes the Pod Security level `restricted`.
fn hosts_container(spec: &Value, image: &str, command: &[&str]) -> Value {
    // OpenShift gives each container a user from its namespace's range, and refuses any other.
    let users = [spec, &spec["containers"][0]]
        .map(|holder| holder.at("securityContext.runAsUser").as_u64());
    let user = users.into_iter().flatten().find(|user| *user != 0);

    let mut container = json!({
        "name": HOSTS_CONTAINER,
        "image": image,
        "command": command,
        "volumeMounts": [{"name": HOSTS_CONTAINER, "mountPath": "/kubeveil"}],
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": user.unwrap_or(65534),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });

    // A copy of the first container's amounts passes any LimitRange that the container passes, and
    // changes neither the pod's use of quota nor its QoS class.
    for bound in ["requests", "limits"] {
        for resource in ["cpu", "memory", "ephemeral-storage"] {
            let amount = spec["containers"][0]["resources"][bound][resource].clone();
            container.set(&format!("resources.{bound}.{resource}"), amount);
        }
    }
    container
}
