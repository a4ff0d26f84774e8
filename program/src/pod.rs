//! What a pod's spec needs, under the gateway and the syncer alike, to show the virtual cluster to
//! its containers.
//!
//! Each change can be made twice.

use std::collections::HashSet;

use serde_json::{Value, json};

use kubeveil_controller::Json;

/// The name of the init container that writes `/etc/hosts`, and of its volume.
pub const HOSTS_CONTAINER: &str = "kubeveil-hosts";
/// Where that container must put the file.
pub const HOSTS_FILE: &str = "/kubeveil/hosts";

/// Applies `change` to each container that a pod starts with.
pub fn each_container(spec: &mut Value, mut change: impl FnMut(&mut Value)) {
    for list in ["initContainers", "containers"] {
        spec.items_mut(list).iter_mut().for_each(&mut change);
    }
}

/// Gives the downward API's variables the field paths that `map` returns.
pub fn map_variable_fields(container: &mut Value, map: impl Fn(&str) -> Option<String>) {
    let sources = container
        .items_mut("env")
        .iter_mut()
        .filter_map(|variable| variable.at_mut("valueFrom"));
    sources.for_each(|source| map_field(source, &map));
}

/// Gives the downward API's files the field paths that `map` returns.
pub fn map_volume_fields(spec: &mut Value, map: impl Fn(&str) -> Option<String>) {
    let map_items = |source: &mut Value| {
        source
            .items_mut("downwardAPI.items")
            .iter_mut()
            .for_each(|item| map_field(item, &map));
    };
    for volume in spec.items_mut("volumes") {
        map_items(volume);
        volume
            .items_mut("projected.sources")
            .iter_mut()
            .for_each(map_items);
    }
}

fn map_field(source: &mut Value, map: impl Fn(&str) -> Option<String>) {
    if let Some(mapped) = map(source.text("fieldRef.fieldPath")) {
        source.set("fieldRef.fieldPath", mapped);
    }
}

/// Puts `variables` first, so that the container's own can refer to them. Its own of the same names
/// win.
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
    let shout = |name: &str| name.to_ascii_uppercase().replace('-', "_");
    let prefix = shout(name);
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
            variables.push((
                format!("{prefix}_SERVICE_PORT_{}", shout(port.text("name"))),
                number.clone(),
            ));
        }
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
    nameservers.truncate(3);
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
    each_container(spec, |container| {
        let has_its_own = container
            .items("volumeMounts")
            .iter()
            .any(|mount| mount["mountPath"] == "/etc/hosts");
        if !has_its_own && container["name"] != HOSTS_CONTAINER {
            let mount =
                json!({"name": HOSTS_CONTAINER, "mountPath": "/etc/hosts", "subPath": "hosts"});
            container.push("volumeMounts", mount);
        }
    });
    if !spec
        .items("volumes")
        .iter()
        .any(|volume| volume["name"] == HOSTS_CONTAINER)
    {
        // The cluster autoscaler does not remove a node whose pods have an emptyDir on disk.
        spec.push(
            "volumes",
            json!({"name": HOSTS_CONTAINER, "emptyDir": {"medium": "Memory"}}),
        );
    }
    // Another webhook may have put a container ahead of it, which would mount the file before it
    // exists.
    let (ours, others): (Vec<_>, Vec<_>) = spec
        .items("initContainers")
        .iter()
        .cloned()
        .partition(|container| container["name"] == HOSTS_CONTAINER);
    let first = ours
        .into_iter()
        .next()
        .unwrap_or_else(|| hosts_container(spec, image, command));
    spec["initContainers"] = [vec![first], others].concat().into();
}

/// It passes the Pod Security level `restricted`.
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
    // The first container's amounts pass whatever that container passes, and change neither quota
    // use nor QoS class.
    for bound in ["requests", "limits"] {
        for resource in ["cpu", "memory", "ephemeral-storage"] {
            let amount = spec["containers"][0]["resources"][bound][resource].clone();
            container.set(&format!("resources.{bound}.{resource}"), amount);
        }
    }
    container
}
