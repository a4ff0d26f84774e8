//! `Rules::renamed_objects` renames objects, and applies every other rule as well.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use kubeveil_translate::{ApiRequest, BodyFormat, Error, Layout, NameMap, Rules, Translator};
use serde_json::{Value, json};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings";
const POLICIES: &str = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies";
const NAMESPACES: &str = "/api/v1/namespaces";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Gives namespaces the prefix `ns-`, users `user-` and objects `object-`.
struct Prefixes;

impl NameMap for Prefixes {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        Some(format!("ns-{namespace}"))
    }

    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        namespace.strip_prefix("ns-")
    }

    fn subject_to_host(&self, subject: &str) -> String {
        format!("user-{subject}")
    }

    fn subject_to_virtual<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        subject.strip_prefix("user-")
    }

    fn object_to_host(&self, namespace: &str, name: &str) -> Option<(String, String)> {
        Some((self.namespace_to_host(namespace)?, format!("object-{name}")))
    }

    fn object_to_virtual(&self, namespace: &str, name: &str) -> Option<(String, String)> {
        let namespace = self.namespace_to_virtual(namespace)?;
        Some((namespace.into(), name.strip_prefix("object-")?.into()))
    }
}

/// The names that the examples are made of, on one side of the map.
struct Names {
    namespace: &'static str,
    object: &'static str,
    user: &'static str,
}

const VIRTUAL: Names = Names {
    namespace: "shop",
    object: "web",
    user: "ann",
};
const HOST: Names = Names {
    namespace: "ns-shop",
    object: "object-web",
    user: "user-ann",
};

fn translator() -> Translator {
    Translator::new(Arc::new(Rules::renamed_objects()), Arc::new(Prefixes))
}

fn request(url: &str) -> ApiRequest {
    ApiRequest::parse("POST", url).unwrap()
}

fn to_host(url: &str, format: BodyFormat, body: &Value) -> Result<Value, Error> {
    let (_, body) = translator().body_to_host(&request(url), format, body.to_string().into())?;
    Ok(serde_json::from_slice(&body).unwrap())
}

/// Feeds one byte at a time, so that every value is cut by a chunk boundary.
fn to_virtual(url: &str, layout: Layout, body: &Value) -> Result<Value, Error> {
    let mut patcher = translator().json_to_virtual(&request(url), layout);
    let mut output = Vec::new();
    for byte in body.to_string().bytes() {
        patcher.feed(vec![byte].into(), &mut output)?;
    }
    patcher.finish()?;
    Ok(serde_json::from_slice(&output.concat()).unwrap())
}

#[track_caller]
fn assert_maps_both_ways(url: &str, object: impl Fn(&Names) -> Value) {
    assert_eq!(
        to_host(url, BodyFormat::Json, &object(&VIRTUAL)),
        Ok(object(&HOST))
    );
    assert_eq!(
        to_virtual(url, Layout::Object, &object(&HOST)),
        Ok(object(&VIRTUAL))
    );

    let list = |names| json!({"metadata": {}, "items": [object(names), object(names)]});
    assert_eq!(
        to_virtual(url, Layout::List, &list(&HOST)),
        Ok(list(&VIRTUAL))
    );
}

fn applied(names: &Names) -> Value {
    json!({
        "metadata": {"name": names.object, "namespace": names.namespace},
        "subjects": [{"kind": "User", "name": names.user}],
    })
}

fn owner(names: &Names) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "name": names.namespace})
}

fn field(number: u8, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let contents = contents.as_ref();
    let mut output = vec![number << 3 | 2];
    let mut length = contents.len();
    while length >= 0x80 {
        output.push(length as u8 | 0x80);
        length >>= 7;
    }
    output.push(length as u8);
    output.extend_from_slice(contents);
    output
}

#[test]
fn json_has_its_owners_its_last_applied_copy_and_its_subjects_mapped() {
    assert_maps_both_ways(BINDINGS, |names| {
        let mut binding = applied(names);
        binding["metadata"]["ownerReferences"] = json!([owner(names)]);
        binding["metadata"]["annotations"] = json!({LAST_APPLIED: applied(names).to_string()});
        binding
    });
}

#[test]
fn protobuf_has_its_owners_its_last_applied_copy_and_its_subjects_mapped() {
    let binding = |names: &Names| {
        let annotation = [field(1, LAST_APPLIED), field(2, applied(names).to_string())];
        let owner = [field(1, "Namespace"), field(3, names.namespace)];
        let metadata = [
            field(1, names.object),
            field(3, names.namespace),
            field(5, "uid"),
            field(12, annotation.concat()),
            field(13, owner.concat()),
        ];
        let subject = [field(1, "User"), field(3, names.user)];
        let object = [field(1, metadata.concat()), field(2, subject.concat())];
        [b"k8s\0".to_vec(), field(2, object.concat())].concat()
    };
    let request = request(BINDINGS);

    let sent = translator().body_to_host(&request, BodyFormat::Protobuf, binding(&VIRTUAL).into());
    assert_eq!(sent.unwrap().1, binding(&HOST));
    let shown = translator().protobuf_to_virtual(&request, Layout::Object, &binding(&HOST).into());
    assert_eq!(shown.unwrap().concat(), binding(&VIRTUAL));
}

#[test]
fn selectors_are_mapped() {
    assert_maps_both_ways(POLICIES, |names| {
        let peer = json!({"namespaceSelector": {"matchLabels": {NAME_LABEL: names.namespace}}});
        json!({"spec": {"ingress": [{"from": [peer]}]}})
    });

    let list = ApiRequest::parse("GET", "/api/v1/pods?fieldSelector=metadata.namespace=shop");
    let host = translator().url_to_host(&list.unwrap()).unwrap();
    assert_eq!(host.selected("metadata.namespace").unwrap(), "ns-shop");
}

#[test]
fn a_namespace_is_mapped_as_a_namespace() {
    assert_maps_both_ways(
        NAMESPACES,
        |names| json!({"metadata": {"name": names.namespace, "labels": {NAME_LABEL: names.namespace}}}),
    );
}

#[test]
fn an_object_without_a_name_has_its_namespace_mapped() {
    assert_maps_both_ways(
        BINDINGS,
        |names| json!({"metadata": {"generateName": "web-", "namespace": names.namespace}}),
    );
}

#[test]
fn patches_reach_the_rules_within_metadata() {
    let merge = |names| json!({"metadata": {"ownerReferences": [owner(names)]}});
    assert_eq!(
        to_host(BINDINGS, BodyFormat::MergePatch, &merge(&VIRTUAL)),
        Ok(merge(&HOST))
    );

    let add = |names| json!([{"op": "add", "path": "/metadata/ownerReferences/-", "value": owner(names)}]);
    assert_eq!(
        to_host(BINDINGS, BodyFormat::JsonPatch, &add(&VIRTUAL)),
        Ok(add(&HOST))
    );

    let rename = json!([{"op": "replace", "path": "/metadata/name", "value": "db"}]);
    let refusal = to_host(BINDINGS, BodyFormat::JsonPatch, &rename);
    assert!(matches!(refusal, Err(Error::Patch(_))), "{refusal:?}");
}

#[test]
fn a_foreign_object_ends_the_response_but_a_foreign_copy_is_marked() {
    let foreign = |namespace| json!({"metadata": {"name": "web", "namespace": namespace}});
    assert_eq!(
        to_virtual(BINDINGS, Layout::Object, &foreign("other")),
        Err(Error::ForeignObject)
    );

    let annotated =
        |copy: Value| json!({"metadata": {"annotations": {LAST_APPLIED: copy.to_string()}}});
    let marked = annotated(foreign("host:other"));
    assert_eq!(
        to_virtual(BINDINGS, Layout::Object, &annotated(foreign("other"))),
        Ok(marked.clone())
    );
    assert_eq!(
        to_host(BINDINGS, BodyFormat::Json, &marked),
        Err(Error::Outside("host:other".into()))
    );
}
