//! What a container learns about itself: the downward API, and the variables for Services.

use kubeveil_controller::{Json, Key};
use kubeveil_program::pod::{self, each_container, service_variables};
use serde_json::{Value, json};

use super::inputs::PodInputs;
use crate::{Names, kinds::services::is_api_service, names::markers};

/// Fields that differ on the host, and the annotations that hold their virtual values there.
pub(super) const DOWNWARD: [(&str, &str); 4] = [
    ("metadata.name", markers::POD_NAME),
    ("metadata.namespace", markers::NAMESPACE),
    ("metadata.uid", markers::POD_UID),
    ("spec.serviceAccountName", markers::POD_SERVICE_ACCOUNT),
];

pub(super) fn translate(inputs: &PodInputs<'_>, spec: &mut Value) {
    // The kubelet would add variables for every Service of the host namespace.
    spec.set("enableServiceLinks", false);
    let mut variables = service_variables(
        "kubernetes",
        inputs.api_ip,
        &[json!({"name": "https", "port": 443})],
    );

    for service in inputs
        .services
        .iter()
        .filter(|service| !is_api_service(&Key::of(service)))
    {
        let name = service.name();
        let ip = service.text("spec.clusterIP");
        if !matches!(ip, "" | "None") && name != "kubernetes" {
            variables.extend(service_variables(name, ip, service.items("spec.ports")));
        }
    }

    each_container(spec, |container| {
        translate_container(inputs.names, &variables, container)
    });
    pod::map_volume_fields(spec, |path| host_field(inputs.names, path));
}

pub(super) fn translate_container(
    names: &Names,
    variables: &[(String, String)],
    container: &mut Value,
) {
    pod::map_variable_fields(container, |path| host_field(names, path));
    pod::add_variables(container, variables);
}

fn host_field(names: &Names, path: &str) -> Option<String> {
    let mut annotated = DOWNWARD
        .into_iter()
        .chain([("metadata.labels", markers::POD_LABELS)]);
    if let Some((_, annotation)) = annotated.find(|(field, _)| *field == path) {
        return Some(format!("metadata.annotations['{annotation}']"));
    }
    let key = path.strip_prefix("metadata.labels['")?.strip_suffix("']")?;
    Some(format!("metadata.labels['{}']", names.label_key(key)))
}
