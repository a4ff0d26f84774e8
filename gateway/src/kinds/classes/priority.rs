//! A tenant's PriorityClass. The host's copy has a value within the allowance, and is never the
//! default.

use k8s_pb::api::scheduling::v1::PriorityClass;
use kubeveil_controller::{Json, Resource};
use kubeveil_translate::ClassKind;
use prost::Message;
use serde_json::{Value, json};

use super::own::{Class, require_unchanged};
use crate::host::resources::PRIORITY_CLASSES;
use crate::kinds::contract::{Context, Invalid, StoredWrite, require};
use crate::kinds::disguise::{Disguise, note};
use crate::kinds::protobuf::{compact, metadata};
use crate::model::classes::SYSTEM_PREFIX;
use crate::model::stored::stored_field;

const VALUE: &str = "value";
const GLOBAL_DEFAULT: &str = "globalDefault";

/// Kubernetes keeps the higher values for its own classes.
const HIGHEST: i64 = 1_000_000_000;

pub(super) struct Priority;

impl Class for Priority {
    const KIND: ClassKind = ClassKind::Priority;
    const RESOURCE: Resource = PRIORITY_CLASSES;
    const DISGUISE: Disguise = Disguise {
        moved: &["metadata.ownerReferences", VALUE, GLOBAL_DEFAULT],
        kept: &[],
    };

    fn decode(message: &[u8]) -> Option<Value> {
        let class = PriorityClass::decode(message).ok()?;
        Some(compact(json!({
            "metadata": class.metadata.map(metadata),
            VALUE: class.value,
            GLOBAL_DEFAULT: class.global_default.filter(|is_set| *is_set),
            "description": class.description,
            "preemptionPolicy": class.preemption_policy,
        })))
    }

    fn complete(
        context: &Context,
        write: StoredWrite<'_>,
        class: &mut Value,
    ) -> Result<(), Invalid> {
        let new = write.new;
        require(
            ![new.name(), new.text("metadata.generateName")]
                .iter()
                .any(|name| name.starts_with(SYSTEM_PREFIX)),
            "metadata.name",
            "Forbidden: priority class names with 'system-' prefix are reserved for system use only",
        )?;
        require(
            new[GLOBAL_DEFAULT].is_boolean() || !new.has(GLOBAL_DEFAULT),
            GLOBAL_DEFAULT,
            "Invalid value: must be true or false",
        )?;
        if write.is_partial && write.old.is_some() && !new.has(VALUE) {
            return Ok(());
        }
        let value = if new.has(VALUE) {
            new[VALUE].as_i64()
        } else {
            Some(0)
        };
        let value = value
            .filter(|value| (i64::from(i32::MIN)..=HIGHEST).contains(value))
            .ok_or_else(|| {
                Invalid::new(
                    VALUE,
                    format!(
                        "Forbidden: maximum allowed value of a user defined priority is {HIGHEST}"
                    ),
                )
            })?;
        require_unchanged(write, VALUE, &value.into())?;
        note(class, VALUE, &value.into());
        // The host's value cannot change either, whatever has become of the allowance.
        let most = context.tenant.spec().allow.max_priority.unwrap_or(0);
        class[VALUE] = write.old.map_or(value.min(most.into()).into(), |old| {
            old.stored[VALUE].clone()
        });
        Ok(())
    }

    fn fill_cells(class: &Value, cells: &mut [Value]) {
        if let ([value, is_default, ..], true) = (cells, class.has(VALUE)) {
            *value = class[VALUE].clone();
            *is_default = (class[GLOBAL_DEFAULT] == true).into();
        }
    }

    fn warnings(stored: &Value) -> Vec<String> {
        let mut warnings = Vec::new();
        if stored_field::<Value>(stored, VALUE).is_some_and(|written| written != stored[VALUE]) {
            warnings.push(format!(
                "pods of this class get the priority {}: a class is cut down to spec.allow.maxPriority of the \
                 Tenant when it is made",
                stored[VALUE]
            ));
        }
        if stored_field(stored, GLOBAL_DEFAULT) == Some(true) {
            warnings
                .push("globalDefault has no effect in a tenant; name the class in each pod".into());
        }
        warnings
    }
}
