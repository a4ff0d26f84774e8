//! A CRD as Go's typed client sends it, turned into JSON.

use k8s_pb::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, CustomResourceSubresources, Json as RawJson, JsonSchemaProps,
    ValidationRule,
};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::kinds::protobuf::{bytes, compact, metadata};

pub(super) fn definition(message: &[u8]) -> Option<Value> {
    let crd = CustomResourceDefinition::decode(message).ok()?;
    Some(compact(json!({
        "metadata": crd.metadata.map(metadata),
        "spec": crd.spec.map(spec),
        "status": crd.status.map(|status| json!({"storedVersions": status.stored_versions})),
    })))
}

fn spec(spec: CustomResourceDefinitionSpec) -> Value {
    let names = spec.names.map(|names| {
        compact(json!({
            "plural": names.plural,
            "singular": names.singular,
            "shortNames": names.short_names,
            "kind": names.kind,
            "listKind": names.list_kind,
            "categories": names.categories,
        }))
    });
    compact(json!({
        "group": spec.group,
        "names": names,
        "scope": spec.scope,
        "versions": Value::from_iter(spec.versions.into_iter().map(version)),
        "conversion": spec.conversion.map(conversion),
        "preserveUnknownFields": if_set(spec.preserve_unknown_fields),
    }))
}

fn version(version: CustomResourceDefinitionVersion) -> Value {
    let columns = version
        .additional_printer_columns
        .into_iter()
        .map(|column| {
            compact(json!({
                "name": column.name,
                "type": column.r#type,
                "format": column.format,
                "description": column.description,
                "priority": column.priority.filter(|priority| *priority != 0),
                "jsonPath": column.json_path,
            }))
        });
    let selectable = version
        .selectable_fields
        .into_iter()
        .map(|field| json!({"jsonPath": field.json_path}));
    let validation = version.schema.map(|validation| {
        compact(json!({"openAPIV3Schema": validation.open_apiv3_schema.map(schema)}))
    });
    compact(json!({
        "name": version.name,
        "served": version.served,
        "storage": version.storage,
        "deprecated": if_set(version.deprecated),
        "deprecationWarning": version.deprecation_warning,
        "schema": validation,
        "subresources": version.subresources.map(subresources),
        "additionalPrinterColumns": Value::from_iter(columns),
        "selectableFields": Value::from_iter(selectable),
    }))
}

fn subresources(subresources: CustomResourceSubresources) -> Value {
    let scale = subresources.scale.map(|scale| {
        compact(json!({
            "specReplicasPath": scale.spec_replicas_path,
            "statusReplicasPath": scale.status_replicas_path,
            "labelSelectorPath": scale.label_selector_path,
        }))
    });
    compact(json!({"status": subresources.status.map(|_| json!({})), "scale": scale}))
}

fn conversion(conversion: CustomResourceConversion) -> Value {
    let webhook = conversion.webhook.map(|webhook| {
        let config = webhook.client_config.map(|config| {
            let service = config.service.map(|service| {
                compact(json!({"namespace": service.namespace, "name": service.name, "path": service.path, "port": service.port}))
            });
            compact(json!({"url": config.url, "service": service, "caBundle": bytes(config.ca_bundle)}))
        });
        compact(json!({"clientConfig": config, "conversionReviewVersions": webhook.conversion_review_versions}))
    });
    compact(json!({"strategy": conversion.strategy, "webhook": webhook}))
}

/// The fields that no CRD may have are kept as far as it takes for the host to refuse them.
fn schema(props: JsonSchemaProps) -> Value {
    let each = |all: Vec<JsonSchemaProps>| Value::from_iter(all.into_iter().map(schema));
    let named = |all: std::collections::BTreeMap<String, JsonSchemaProps>| {
        let members = all.into_iter().map(|(name, one)| (name, schema(one)));
        Some(Map::from_iter(members)).filter(|members| !members.is_empty())
    };
    let items = props.items.map(|items| match items.schema {
        Some(one) => schema(*one),
        None => each(items.j_son_schemas),
    });
    let additional = props.additional_properties.map(|additional| {
        additional
            .schema
            .map_or(additional.allows.into(), |one| schema(*one))
    });
    let docs = props
        .external_docs
        .map(|docs| compact(json!({"description": docs.description, "url": docs.url})));

    let about = json!({
        "id": props.id,
        "$schema": props.schema,
        "$ref": props.r#ref,
        "description": props.description,
        "title": props.title,
        "externalDocs": docs,
        "type": props.r#type,
        "format": props.format,
        "nullable": if_set(props.nullable),
    });
    let bounds = json!({
        "maximum": props.maximum,
        "exclusiveMaximum": if_set(props.exclusive_maximum),
        "minimum": props.minimum,
        "exclusiveMinimum": if_set(props.exclusive_minimum),
        "multipleOf": props.multiple_of,
        "maxLength": props.max_length,
        "minLength": props.min_length,
        "pattern": props.pattern,
        "maxItems": props.max_items,
        "minItems": props.min_items,
        "uniqueItems": if_set(props.unique_items),
        "maxProperties": props.max_properties,
        "minProperties": props.min_properties,
        "required": props.required,
        "enum": Value::from_iter(props.r#enum.into_iter().map(raw)),
    });
    let parts = json!({
        "items": items,
        "allOf": each(props.all_of),
        "oneOf": each(props.one_of),
        "anyOf": each(props.any_of),
        "not": props.not.map(|one| schema(*one)),
        "properties": named(props.properties),
        "additionalProperties": additional,
        "patternProperties": named(props.pattern_properties),
        "definitions": named(props.definitions),
    });
    let extensions = json!({
        "x-kubernetes-preserve-unknown-fields": props.x_kubernetes_preserve_unknown_fields,
        "x-kubernetes-embedded-resource": if_set(props.x_kubernetes_embedded_resource),
        "x-kubernetes-int-or-string": if_set(props.x_kubernetes_int_or_string),
        "x-kubernetes-list-map-keys": props.x_kubernetes_list_map_keys,
        "x-kubernetes-list-type": props.x_kubernetes_list_type,
        "x-kubernetes-map-type": props.x_kubernetes_map_type,
        "x-kubernetes-validations": Value::from_iter(props.x_kubernetes_validations.into_iter().map(rule)),
    });

    let mut members = Map::new();
    for part in [about, bounds, parts, extensions] {
        if let Value::Object(part) = compact(part) {
            members.extend(part);
        }
    }
    // These two count even when they are empty.
    members.extend(props.default.map(|value| ("default".into(), raw(value))));
    members.extend(props.example.map(|value| ("example".into(), raw(value))));
    members.into()
}

fn rule(rule: ValidationRule) -> Value {
    compact(json!({
        "rule": rule.rule,
        "message": rule.message,
        "messageExpression": rule.message_expression,
        "reason": rule.reason,
        "fieldPath": rule.field_path,
        "optionalOldSelf": rule.optional_old_self,
    }))
}

/// Go sends no bytes for null.
fn raw(json: RawJson) -> Value {
    serde_json::from_slice(json.raw()).unwrap_or_default()
}

fn if_set(flag: Option<bool>) -> Option<bool> {
    flag.filter(|is_set| *is_set)
}
