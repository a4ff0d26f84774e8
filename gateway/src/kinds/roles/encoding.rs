//! Between a role or a binding as a tenant writes it, and the object that holds it on the host.

use kubeveil_controller::Json;
use serde_json::{Map, Value, json};

use super::content::Content;
use crate::kinds::contract::Invalid;
use crate::model::host_names::stored_prefix;
use crate::model::labels::OWNER_LABEL;
use crate::model::stored::{STORED_DOMAIN, name_problem};
use crate::model::tenant::TenantName;

/// The host's garbage collector would not find the owners by these names, and delete the object.
const OWNERS: &str = "ownerReferences";

const NAME: &str = "metadata.name";
const GENERATE_NAME: &str = "metadata.generateName";

/// Every replica keeps the content of all stored objects in memory.
const MAX_CONTENT_BYTES: usize = 64 << 10;

/// Only the type and the metadata are taken over as they are. `object` may be a part, for a
/// server-side apply.
pub(super) fn encode(
    kind: &dyn Content,
    tenant: &TenantName,
    object: Value,
) -> Result<Value, Invalid> {
    let Value::Object(mut members) = object else {
        return Err(Invalid::new("", "it is not an object"));
    };
    let mut stored = Value::Object(
        ["apiVersion", "kind", "metadata"]
            .iter()
            .filter_map(|key| members.remove_entry(*key))
            .collect(),
    );

    let mut content = kind.to_host(members.into())?;
    content.set(OWNERS, stored.remove("metadata.ownerReferences"));
    if content.to_string().len() > MAX_CONTENT_BYTES {
        return Err(Invalid::new(
            kind.fields().last().unwrap_or(&""),
            "Too long: the limit is 64 KiB",
        ));
    }

    set_host_name(&mut stored, tenant)?;
    // Without managed fields in a request, the host keeps those that it has.
    for dropped in ["namespace", "managedFields"] {
        stored["metadata"].remove(dropped);
    }

    let fields = content.as_object().into_iter().flatten();
    let annotations =
        fields.map(|(field, value)| (format!("{STORED_DOMAIN}{field}"), value.to_string().into()));
    extend(&mut stored, "metadata.annotations", annotations)?;
    extend(
        &mut stored,
        "metadata.labels",
        [(OWNER_LABEL.into(), tenant.as_str().into())],
    )?;
    kind.fill_inert(&mut stored);
    Ok(stored)
}

/// Gives the tenant's prefix to `name`, or without one to `generateName`.
fn set_host_name(stored: &mut Value, tenant: &TenantName) -> Result<(), Invalid> {
    let is_generated = stored.name().is_empty() && stored.has(GENERATE_NAME);
    let path = if is_generated { GENERATE_NAME } else { NAME };
    let name = stored.text(path).to_owned();
    if let Some(why) = name_problem(&name) {
        return Err(Invalid::new(path, why));
    }

    stored["metadata"].remove("name");
    stored.set(path, stored_prefix(tenant) + &name);
    Ok(())
}

fn extend(
    stored: &mut Value,
    path: &str,
    ours: impl IntoIterator<Item = (String, Value)>,
) -> Result<(), Invalid> {
    let mut entries = match stored.remove(path) {
        Some(Value::Object(entries)) => entries,
        None | Some(Value::Null) => Map::new(),
        Some(_) => return Err(Invalid::new("", format!("{path} is not a map"))),
    };
    if entries
        .keys()
        .any(|key| key.to_ascii_lowercase().starts_with(STORED_DOMAIN))
    {
        return Err(Invalid::new(
            path,
            format!("Forbidden: keys that start with {STORED_DOMAIN} belong to the gateway"),
        ));
    }
    entries.extend(ours);
    stored.set(path, entries);
    Ok(())
}

/// Also for an object that has only its metadata. False, and no change, if it is not this tenant's.
pub(super) fn decode(tenant: &TenantName, fields: &[&str], object: &mut Value) -> bool {
    let prefix = stored_prefix(tenant);
    if !object.name().starts_with(&prefix) {
        return false;
    }
    for path in [NAME, GENERATE_NAME] {
        if let Some(name) = object.text(path).strip_prefix(&prefix).map(str::to_owned) {
            object.set(path, name);
        }
    }

    let annotations = take_ours(object, "metadata.annotations", STORED_DOMAIN);
    take_ours(object, "metadata.labels", STORED_DOMAIN);
    let field = |name: &str| serde_json::from_str::<Value>(annotations.get(name)?.as_str()?).ok();
    object.set("metadata.ownerReferences", field(OWNERS));
    if object["kind"] != "PartialObjectMetadata" {
        for name in fields {
            object.set(name, field(name));
        }
    }

    for manager in object.items_mut("metadata.managedFields") {
        if let Some(fields) = manager.at_mut("fieldsV1") {
            decode_managed_fields(fields);
        }
    }
    true
}

/// A manager that owns one of our annotations is shown as the owner of the field in it.
fn decode_managed_fields(fields: &mut Value) {
    const LABELS: &str = "f:metadata.f:labels";
    const ANNOTATIONS: &str = "f:metadata.f:annotations";

    let ours = format!("f:{STORED_DOMAIN}");
    take_ours(fields, LABELS, &ours);
    let owned = take_ours(fields, ANNOTATIONS, &ours);

    // The key `.` stands for the map itself, which was there only for our entries.
    for map in [LABELS, ANNOTATIONS, "f:metadata"] {
        let entries = fields.at(map).as_object();
        if entries.is_some_and(|entries| entries.keys().all(|key| key == ".")) {
            fields.remove(map);
        }
    }
    for name in owned.keys().filter(|name| *name != OWNERS) {
        fields[format!("f:{name}")] = json!({});
    }
}

/// Removes the entries whose keys start with `prefix` from a map, and returns them without it.
fn take_ours(object: &mut Value, path: &str, prefix: &str) -> Map<String, Value> {
    let Some(Value::Object(entries)) = object.remove(path) else {
        return Map::new();
    };
    let (ours, theirs): (Map<_, _>, Map<_, _>) = entries
        .into_iter()
        .partition(|(key, _)| key.starts_with(prefix));
    object.set(path, theirs);
    ours.into_iter()
        .map(|(key, value)| (key[prefix.len()..].to_owned(), value))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::roles::{Bindings, Roles};
    use crate::model::rbac::RBAC_GROUP;

    fn to_stored(plural: &str, tenant: &TenantName, object: Value) -> Result<Value, Invalid> {
        match plural {
            "clusterroles" => encode(&Roles, tenant, object),
            _ => encode(&Bindings, tenant, object),
        }
    }

    fn to_virtual(tenant: &TenantName, object: &mut Value) -> bool {
        decode(
            tenant,
            &["aggregationRule", "roleRef", "rules", "subjects"],
            object,
        )
    }

    #[test]
    fn what_is_stored_says_nothing_and_reads_back_whole() {
        let (acme, other) = ("acme".parse().unwrap(), "acme-2".parse().unwrap());
        let metadata =
            json!({"name": "system:a", "labels": {"a": "b"}, "ownerReferences": [{"uid": "1"}]});
        let role = json!({
            "metadata": metadata,
            "rules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
            "aggregationRule": {"clusterRoleSelectors": [{}]},
        });
        let binding = json!({
            "metadata": metadata,
            "subjects": [{"apiGroup": RBAC_GROUP, "kind": "Group", "name": "system:authenticated"}],
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        });
        for (kind, object) in [("clusterroles", role), ("clusterrolebindings", binding)] {
            let mut stored = to_stored(kind, &acme, object.clone()).unwrap();
            assert!(
                [
                    "rules",
                    "aggregationRule",
                    "subjects",
                    "metadata.ownerReferences"
                ]
                .iter()
                .all(|path| !stored.has(path))
            );
            assert_ne!(stored.text("roleRef.name"), "cluster-admin");
            assert!(!to_virtual(&other, &mut stored) && to_virtual(&acme, &mut stored));
            assert_eq!(stored, object);
        }
    }

    #[test]
    fn no_shape_of_metadata_escapes_the_prefix() {
        let acme = "acme".parse().unwrap();
        for metadata in [
            json!(null),
            json!([]),
            json!({"name": 1}),
            json!({"name": "", "generateName": 1}),
            json!({"name": "a", "annotations": {"stored.kubeveil.dev/rules": "[]"}}),
            json!({"name": "a", "labels": []}),
        ] {
            assert!(
                to_stored("clusterroles", &acme, json!({"metadata": metadata})).is_err(),
                "{metadata}"
            );
        }
        let generated = to_stored(
            "clusterroles",
            &acme,
            json!({"metadata": {"name": 1, "generateName": "a-"}}),
        )
        .unwrap();
        assert_eq!(
            (
                generated.has("metadata.name"),
                generated.text("metadata.generateName")
            ),
            (false, "kubeveil-object:acme:a-")
        );
    }

    #[test]
    fn stored_format() {
        let mut stored = json!({"metadata": {
            "name": "kubeveil-object:acme:reader",
            "labels": {"stored.kubeveil.dev/tenant": "acme"},
            "annotations": {
                "stored.kubeveil.dev/aggregationRule": "1",
                "stored.kubeveil.dev/ownerReferences": "2",
                "stored.kubeveil.dev/roleRef": "3",
                "stored.kubeveil.dev/rules": "4",
                "stored.kubeveil.dev/subjects": "5",
            },
        }});
        assert_eq!(stored.label(OWNER_LABEL), "acme");
        assert!(to_virtual(&"acme".parse().unwrap(), &mut stored));
        let metadata = json!({"name": "reader", "ownerReferences": 2});
        assert_eq!(
            stored,
            json!({
                "metadata": metadata,
                "aggregationRule": 1,
                "roleRef": 3,
                "rules": 4,
                "subjects": 5,
            })
        );
    }
}
