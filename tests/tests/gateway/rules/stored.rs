//! For each rule: what the host stores when a tenant writes, and what the tenant sees when the host
//! does.

use std::collections::BTreeSet;

use kubeveil_tests::{Host, Tenant, Value, eventually, json, query};
use kubeveil_translate::{Holds, Rule};

use super::{
    field::{Field, LAST_APPLIED},
    specimens::{self, HOME, Specimen},
};
use crate::support::{PROTOBUF, TABLE, each, text, version};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

fn tenant() -> Tenant<'static> {
    let tenant = Tenant::with_spec(json!({"allow": {"exemptions": ["CustomEndpoints"]}}));
    tenant.admin.create_namespace(HOME);
    tenant
}

fn rules_of(specimen: &Specimen) -> impl Iterator<Item = Rule> {
    let own = Rule::new(
        specimen.resource,
        "metadata=1.namespace=3",
        Holds::Namespace,
    );
    Rule::built_in()
        .filter(|rule| rule.resource == specimen.resource)
        .chain([own])
}

/// The host's form of a value, worked out from the manual and not by the translator.
fn on_host(tenant: &Tenant<'_>, holds: Holds, value: &Value) -> Value {
    let mut value = value.clone();
    let prefix = |name: Option<&mut Value>| {
        if let Some(name) = name {
            *name = tenant.host_namespace(text(name)).into();
        }
    };
    match holds {
        Holds::Namespace => prefix(Some(&mut value)),
        Holds::ObjectReference => {
            prefix(value.get_mut("namespace"));
            if value["kind"] == "Namespace" {
                prefix(value.get_mut("name"));
            }
        }
        Holds::Subject if value["kind"] == "ServiceAccount" => prefix(value.get_mut("namespace")),
        Holds::Subject => {
            let name = text(&value["name"]);
            value["name"] = match name.splitn(3, ':').collect::<Vec<_>>()[..] {
                ["system", form, rest] => format!("system:{form}:{}", tenant.host_namespace(rest)),
                _ => tenant.host_subject(name),
            }
            .into();
        }
        Holds::NamespaceSelector => {
            prefix(
                value
                    .get_mut("matchLabels")
                    .and_then(|labels| labels.get_mut(NAME_LABEL)),
            );
            let mut expressions: Vec<_> = each(&value["matchExpressions"]).cloned().collect();
            for expression in expressions
                .iter_mut()
                .filter(|expression| expression["key"] == NAME_LABEL)
            {
                expression["values"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|name| prefix(Some(name)));
            }
            expressions.push(
                json!({"key": "kubeveil.dev/tenant", "operator": "In", "values": [tenant.name]}),
            );
            value["matchExpressions"] = expressions.into();
        }
        Holds::ApiGroup | Holds::ApiVersion => value = tenant.host_group(text(&value)).into(),
        // The tenant's own prose stays as it is.
        Holds::Text => {}
        other => panic!("no specimen has a {other:?}"),
    }
    value
}

/// Writes each specimen as `write` does, which returns the answer.
fn assert_stored(write: impl Fn(&Tenant<'_>, &Specimen, &Value) -> Value) {
    let tenant = tenant();
    for specimen in specimens::all() {
        let (written, _) = specimen.render("a", "", "");
        let answer = write(&tenant, &specimen, &written);
        let path = format!(
            "{}/{}",
            specimen.collection(""),
            text(&answer["metadata"]["name"])
        );
        let stored = tenant.stored(&path);
        for rule in rules_of(&specimen).filter(|rule| !rule.path.starts_with("status")) {
            let field = Field::parse(&rule.path);
            let place = format!("{} {}", rule.resource, rule.path);
            let sent = field.in_json(&written);
            let seen = field.in_json(&answer);
            assert!(
                sent.is_empty() || sent == seen,
                "{place}: wrote {sent:?}, read {seen:?}"
            );
            let expected: Vec<_> = seen
                .iter()
                .map(|value| on_host(&tenant, rule.holds, value))
                .collect();
            assert_eq!(field.in_json(&stored), expected, "{place}");
        }

        // Reading an object and writing it back changes nothing. A controller may get in between.
        eventually(&format!("{path} to be written back unchanged"), || {
            let read = tenant.admin.get(&path).ok();
            let again = tenant
                .admin
                .put(&path, &read)
                .result()
                .map_err(|error| format!("{error:?}"))?;
            if again == read {
                Ok(())
            } else {
                Err(format!("{read} became {again}"))
            }
        });
        assert_eq!(
            tenant.stored(&path)["metadata"]["generation"],
            answer["metadata"]["generation"],
            "{path}"
        );
    }
}

#[test]
fn the_host_stores_host_names_from_json() {
    assert_stored(|tenant, specimen, object| {
        tenant.admin.post(&specimen.collection(""), object).ok()
    });
}

#[test]
fn the_host_stores_host_names_from_yaml_and_apply() {
    assert_stored(|tenant, specimen, object| {
        let collection = specimen.collection("");
        let yaml = serde_saphyr::to_string(object).unwrap();
        let request = match object["metadata"]["name"].as_str() {
            Some(name) => (tenant
                .admin
                .request("PATCH", &format!("{collection}/{name}?fieldManager=test")))
            .body("application/apply-patch+yaml", yaml),
            None => tenant
                .admin
                .request("POST", &collection)
                .body("application/yaml", yaml),
        };
        request.send().ok()
    });
}

#[test]
fn the_host_stores_host_names_from_protobuf() {
    // The server itself encodes the bodies, in a dry run with the virtual names.
    let host = &Host::shared().admin;
    host.create_namespace(HOME);
    assert_stored(|tenant, specimen, object| {
        let collection = specimen.collection("");
        let encoded = host
            .request("POST", &format!("{collection}?dryRun=All"))
            .json(object);
        let encoded = encoded.header("accept", PROTOBUF).send();
        assert_eq!(encoded.status, 201, "{encoded:?}");
        tenant
            .admin
            .request("POST", &collection)
            .body(PROTOBUF, encoded.body)
            .send()
            .ok()
    });
}

#[test]
fn what_the_host_writes_is_seen_with_virtual_names_in_every_representation() {
    let tenant = tenant();
    let mut unchecked: BTreeSet<_> = Rule::built_in()
        .map(|rule| (rule.resource, rule.path))
        .collect();
    for specimen in specimens::all() {
        let prefix = tenant.host_namespace("");
        let collection = specimen.collection("");
        let (mut object, status) = specimen.render("a", &prefix, &tenant.host_subject(""));
        let (mut expected, expected_status) = specimen.render("a", "", "");
        let mut written = if specimen.resource == "namespaces" {
            tenant.admin.post(&collection, &expected).ok()
        } else {
            confine(&tenant, &specimen, &mut object, &expected);
            tenant
                .host
                .post(&specimen.collection(&prefix), &object)
                .ok()
        };
        let name = text(&written["metadata"]["name"]).to_owned();
        let path = format!("{collection}/{name}");
        let by_name = format!("metadata.name={name}");

        // Controllers soon replace a status, but a watch shows each version.
        let seen = if let Some(status) = status {
            let from = [
                ("watch", "1"),
                ("resourceVersion", version(&written)),
                ("fieldSelector", &by_name),
            ];
            let mut watch = tenant.admin.watch(&query(&collection, &from));
            written = tenant
                .host
                .patch(&tenant.host_path(&format!("{path}/status")), &status)
                .ok();
            expected["status"] = expected_status.unwrap()["status"].take();
            let mut objects = std::iter::repeat_with(|| watch.event()["object"].take());
            objects
                .find(|object| version(object) == version(&written))
                .unwrap()
        } else {
            tenant.admin.get(&path).ok()
        };
        for rule in rules_of(&specimen) {
            let field = Field::parse(&rule.path);
            let seen = field.in_json(&seen);
            assert!(
                field
                    .in_json(&expected)
                    .iter()
                    .all(|value| seen.contains(value)),
                "{rule:?}: {seen:?}"
            );
            if !seen.is_empty() {
                unchecked.remove(&(rule.resource, rule.path));
            }
        }

        // The harness searches each of these for host names.
        let everywhere = collection.replace(&format!("/namespaces/{HOME}"), "");
        for url in [path, collection, everywhere] {
            for accept in [
                "application/json",
                "application/yaml",
                TABLE,
                &format!("{PROTOBUF},application/json"),
            ] {
                let request = tenant
                    .admin
                    .request("GET", &format!("{url}?includeObject=Object"));
                let response = request.header("accept", accept).send();
                assert!(
                    response.status == 200 && response.text().contains(&name),
                    "{accept}: {response:?}"
                );
            }
        }
    }
    // Nothing of these is stored. `identity` tests the reviews, and `isolation` that tenants cannot
    // bind pods.
    unchecked.retain(|(resource, _)| {
        !resource.contains("reviews.") && !["bindings", "pods/binding"].contains(&&**resource)
    });
    // The host takes no `dataSource` beside a reference with a namespace. `own_kinds` tests that field.
    unchecked.retain(|(_, path)| !path.contains("dataSource="));
    assert!(unchecked.is_empty(), "{unchecked:#?}");
}

/// The host admits a tenant's pod only with its namespace selectors confined.
fn confine(tenant: &Tenant<'_>, specimen: &Specimen, object: &mut Value, virtual_object: &Value) {
    for rule in rules_of(specimen)
        .filter(|rule| rule.resource == "pods" && rule.holds == Holds::NamespaceSelector)
    {
        let pointer = format!(
            "/{}",
            Field::parse(&rule.path)
                .plain()
                .replace("[]", ".0")
                .replace('.', "/")
        );
        *object.pointer_mut(&pointer).unwrap() = on_host(
            tenant,
            rule.holds,
            virtual_object.pointer(&pointer).unwrap(),
        );
    }
}

#[test]
fn owners_role_rules_and_the_last_applied_copy_are_mapped_and_user_data_is_not() {
    let tenant = tenant();
    let home = tenant.host_namespace(HOME);
    let decoy = json!({"metadata": {"namespace": HOME}}).to_string();
    let uid =
        tenant.admin.get(&format!("/api/v1/namespaces/{HOME}")).ok()["metadata"]["uid"].take();
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {
            "name": "reader",
            "namespace": HOME,
            "annotations": {"decoy": decoy},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": HOME, "uid": uid}],
        },
        "rules": [
            {"apiGroups": [""], "verbs": ["get"], "resources": ["namespaces"], "resourceNames": [HOME]},
            {"apiGroups": [""], "verbs": ["get"], "resources": ["secrets"], "resourceNames": [HOME]},
        ],
    });
    let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{HOME}/roles/reader");
    tenant
        .admin
        .kubectl_with_input("apply -f -", &role.to_string())
        .ok();
    assert!(
        tenant
            .admin
            .kubectl_with_input("apply -f -", &role.to_string())
            .ok()
            .contains("unchanged")
    );

    let stored = tenant.stored(&path);
    let copy: Value =
        serde_json::from_str(text(&stored["metadata"]["annotations"][LAST_APPLIED])).unwrap();
    for object in [stored, copy] {
        assert_eq!(object["metadata"]["namespace"], home);
        assert_eq!(object["metadata"]["ownerReferences"][0]["name"], home);
        assert_eq!(object["metadata"]["annotations"]["decoy"], decoy);
        assert_eq!(object["rules"][0]["resourceNames"][0], home);
        assert_eq!(object["rules"][1]["resourceNames"][0], HOME);
    }
    assert_eq!(
        tenant
            .admin
            .kubectl(&format!(
                "apply view-last-applied role/reader -n {HOME} -o json"
            ))
            .json(),
        role
    );

    let data = json!({"namespace": home, "copy": decoy});
    let configmaps = crate::support::configmaps(HOME);
    let written = tenant
        .admin
        .unchecked()
        .post(
            &configmaps,
            &json!({"metadata": {"name": "a"}, "data": data}),
        )
        .ok();
    assert_eq!(
        (
            &written["data"],
            &tenant.stored(&format!("{configmaps}/a"))["data"]
        ),
        (&data, &data)
    );
}
