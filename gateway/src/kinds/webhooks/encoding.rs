//! Between a configuration as the tenant writes it and the one that the host has, which lacks the rules.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use crate::kinds::contract::{Invalid, StoredWrite};
use crate::kinds::disguise::{Disguise, note};
use crate::model::admission::{configuration_prefix, rules_field};
use crate::model::stored::{STORED_DOMAIN, stored_field};
use crate::model::tenant::TenantName;

const DISGUISE: Disguise = Disguise {
    moved: &["metadata.ownerReferences"],
    kept: &[],
};
const NAMES: [&str; 2] = ["metadata.name", "metadata.generateName"];

pub(super) fn to_host(tenant: &TenantName, write: StoredWrite<'_>) -> Result<Value, Invalid> {
    let mut stored = DISGUISE.put_on(tenant, write)?;
    for path in NAMES {
        let name = stored.remove(path).filter(|name| name != "");
        let name = name.as_ref().and_then(Value::as_str);
        stored.set(path, name.map(|name| configuration_prefix(tenant) + name));
    }

    let mut moved = Vec::new();
    for webhook in stored.items_mut("webhooks") {
        if let Some(Value::Array(mut rules)) = webhook.remove("rules") {
            for rule in rules.iter_mut().filter(|rule| !rule.has("scope")) {
                rule.set("scope", "*");
            }
            moved.push((rules_field(webhook.text("name")), rules));
        }
    }
    for (field, rules) in moved {
        note(&mut stored, &field, &rules.into());
    }
    Ok(stored)
}

pub(super) fn to_virtual(tenant: &TenantName, object: &mut Value) {
    let names = Vec::from_iter(
        object
            .items("webhooks")
            .iter()
            .map(|webhook| webhook.text("name").to_owned()),
    );
    for (position, name) in names.iter().enumerate() {
        let field = rules_field(name);
        let rules = stored_field::<Value>(object, &field);
        object["webhooks"][position].set("rules", rules);

        // Whoever owns the annotation is shown as the owner of the rules.
        let annotation = format!("f:{STORED_DOMAIN}{field}");
        for manager in object.items_mut("metadata.managedFields") {
            if manager
                .at("fieldsV1.f:metadata.f:annotations")
                .get(&annotation)
                .is_some()
            {
                manager["fieldsV1"]["f:webhooks"][format!("k:{}", json!({"name": name}))]["f:rules"] =
                    json!({});
            }
        }
    }

    DISGUISE.take_off(object);
    for path in NAMES {
        let own = object
            .text(path)
            .strip_prefix(&configuration_prefix(tenant))
            .map(String::from);
        object.set(path, own);
    }
}
