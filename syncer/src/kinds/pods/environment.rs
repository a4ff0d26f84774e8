//! What a container learns about itself: the downward API, and the variables for Services.

use std::collections::HashSet;

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use super::spec::{Surroundings, each_container};
use crate::{Names, kinds::is_api_service, names::markers};

/// Fields that differ on the host, and the annotations that hold their virtual values there.
pub(super) const DOWNWARD: [(&str, &str); 4] = [
    ("metadata.name", markers::POD_NAME),
    ("metadata.namespace", markers::NAMESPACE),
    ("metadata.uid", markers::POD_UID),
    ("spec.serviceAccountName", markers::POD_SERVICE_ACCOUNT),
];

pub(super) fn translate(around: &Surroundings<'_>, spec: &mut Value) {
    spec.set("enableServiceLinks", false);
    let mut variables =
        service_variables("kubernetes", around.api_ip, &[json!({"name": "https", "port": 443})]);
    for service in around.services.iter().filter(|service| !is_api_service(&Key::of(service))) {
        let (name, ip) = (service.text("metadata.name"), service.text("spec.clusterIP"));
        if !matches!(ip, "" | "None") && name != "kubernetes" {
            variables.extend(service_variables(name, ip, service.items("spec.ports")));
        }
    }
    each_container(spec, |container| translate_container(around.names, &variables, container));

    for volume in spec.items_mut("volumes") {
        let map_items = |source: &mut Value| {
            source.items_mut("downwardAPI.items").iter_mut().for_each(|item| map_field(around.names, item));
        };
        map_items(volume);
        volume.items_mut("projected.sources").iter_mut().for_each(map_items);
    }
}

/// Puts `variables` first, so that the container's own can refer to them.
pub(super) fn translate_container(names: &Names, variables: &[(String, String)], container: &mut Value) {
    let sources = container.items_mut("env").iter_mut().filter_map(|variable| variable.at_mut("valueFrom"));
    sources.for_each(|source| map_field(names, source));
    let own = container.items("env");
    let taken: HashSet<_> = own.iter().map(|variable| variable.text("name")).collect();
    let added = variables.iter().filter(|(name, _)| !taken.contains(name.as_str()));
    let env: Vec<_> =
        added.map(|(name, value)| json!({"name": name, "value": value})).chain(own.iter().cloned()).collect();
    container.set("env", env);
}

fn map_field(names: &Names, source: &mut Value) {
    let path = source.text("fieldRef.fieldPath");
    let mut annotated = DOWNWARD.into_iter().chain([("metadata.labels", markers::POD_LABELS)]);
    let mapped = if let Some((_, annotation)) = annotated.find(|(field, _)| *field == path) {
        format!("metadata.annotations['{annotation}']")
    } else if let Some(key) = path.strip_prefix("metadata.labels['").and_then(|rest| rest.strip_suffix("']"))
    {
        format!("metadata.labels['{}']", names.label_key(key))
    } else {
        return;
    };
    source.set("fieldRef.fieldPath", mapped);
}

/// The variables that a kubelet gives for one Service.
fn service_variables(name: &str, ip: &str, ports: &[Value]) -> Vec<(String, String)> {
    let shout = |name: &str| name.to_ascii_uppercase().replace('-', "_");
    let prefix = shout(name);
    let mut variables = vec![(format!("{prefix}_SERVICE_HOST"), ip.to_owned())];
    for (index, port) in ports.iter().enumerate() {
        let (number, protocol) = (port["port"].to_string(), port["protocol"].as_str().unwrap_or("TCP"));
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
            variables.push((format!("{prefix}_SERVICE_PORT_{}", shout(port.text("name"))), number.clone()));
        }
        let link = format!("{prefix}_PORT_{number}_{protocol}");
        let parts = [("", url), ("_PROTO", scheme), ("_PORT", number), ("_ADDR", ip.to_owned())];
        variables.extend(parts.map(|(suffix, value)| (format!("{link}{suffix}"), value)));
    }
    variables
}
