//! A tenant's IngressClass. The host's copy names a controller that does not exist, and is never the
//! default.

use k8s_pb::api::networking::v1::IngressClass;
use kubeveil_controller::{Json, Resource};
use kubeveil_translate::ClassKind;
use prost::Message;
use serde_json::{Value, json};

use super::own::{Class, require_unchanged};
use crate::host::resources::INGRESS_CLASSES;
use crate::kinds::contract::{Context, Invalid, StoredWrite, require};
use crate::kinds::disguise::{Disguise, note};
use crate::kinds::protobuf::{compact, metadata};

const CONTROLLER: &str = "spec.controller";
const PARAMETERS: &str = "spec.parameters";
const NO_CONTROLLER: &str = "kubeveil.dev/tenant";
const MAX_CONTROLLER: usize = 250;

pub(super) struct Ingress;

impl Class for Ingress {
    const KIND: ClassKind = ClassKind::Ingress;
    const RESOURCE: Resource = INGRESS_CLASSES;
    const DISGUISE: Disguise = Disguise {
        moved: &["metadata.ownerReferences", CONTROLLER, PARAMETERS],
        kept: &[],
    };

    fn decode(message: &[u8]) -> Option<Value> {
        let class = IngressClass::decode(message).ok()?;
        let spec = class.spec.unwrap_or_default();
        let parameters = spec.parameters.map(|given| {
            compact(json!({
                "apiGroup": given.a_pi_group,
                "kind": given.kind,
                "name": given.name,
                "scope": given.scope,
                "namespace": given.namespace,
            }))
        });
        Some(json!({
            "metadata": class.metadata.map(metadata),
            "spec": compact(json!({"controller": spec.controller, "parameters": parameters})),
        }))
    }

    fn complete(
        _context: &Context,
        write: StoredWrite<'_>,
        class: &mut Value,
    ) -> Result<(), Invalid> {
        if write.new.has(PARAMETERS) {
            note(class, PARAMETERS, &parameters(write.new)?);
        }
        if write.is_partial && !write.new.has(CONTROLLER) {
            return Ok(());
        }
        let controller = write.new.text(CONTROLLER);
        require(!controller.is_empty(), CONTROLLER, "Required value")?;
        let has_domain = controller
            .split_once('/')
            .is_some_and(|(domain, path)| !domain.is_empty() && !path.is_empty());
        require(
            has_domain && controller.len() <= MAX_CONTROLLER,
            CONTROLLER,
            "Invalid value: must be a domain-prefixed path (such as \"acme.io/foo\")",
        )?;
        require_unchanged(write, CONTROLLER, write.new.at(CONTROLLER))?;
        class.set(CONTROLLER, NO_CONTROLLER);
        Ok(())
    }

    fn fill_cells(class: &Value, cells: &mut [Value]) {
        let ([controller, parameters, ..], true) = (cells, class.has(CONTROLLER)) else {
            return;
        };
        *controller = class.at(CONTROLLER).clone();
        if class.has(PARAMETERS) {
            let [kind, group, name] =
                ["kind", "apiGroup", "name"].map(|key| class.at(PARAMETERS).text(key));
            let dot = if group.is_empty() { "" } else { "." };
            *parameters = format!("{kind}{dot}{group}/{name}").into();
        }
    }
}

/// The reference, checked and with its default, since the host never sees it.
fn parameters(class: &Value) -> Result<Value, Invalid> {
    let mut reference = class.at(PARAMETERS).clone();
    let is_text = reference.as_object().is_some_and(|members| {
        members
            .values()
            .all(|value| value.is_string() || value.is_null())
    });
    require(
        is_text && !reference.text("kind").is_empty() && !reference.text("name").is_empty(),
        PARAMETERS,
        "Invalid value: needs a kind and a name",
    )?;
    if !reference.has("scope") {
        reference.set("scope", "Cluster");
    }
    let scope = if reference.has("namespace") {
        "Namespace"
    } else {
        "Cluster"
    };
    require(
        reference["scope"] == scope,
        "spec.parameters.scope",
        "Invalid value: must be Namespace with a namespace, and Cluster without",
    )?;
    Ok(compact(reference))
}
