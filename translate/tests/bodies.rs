//! What each sort of rule does to requests and responses, by example.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use kubeveil_translate::{
    ApiRequest, BodyFormat, Error, Holds, Layout, NameMap, PrefixMap, Rule, Rules, Translator,
};
use serde_json::{Value, json};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings";
const PODS: &str = "/api/v1/namespaces/shop/pods";
const POLICIES: &str = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies";
const WIDGETS: &str = "/apis/example.test/v1/namespaces/shop/widgets";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn translator() -> Translator {
    let rules = [
        Rule::new(
            "widgets.example.test",
            "spec.targets[].namespace",
            Holds::Namespace,
        ),
        Rule::new(
            "widgets.example.test",
            "spec.selector",
            Holds::NamespaceSelector,
        ),
    ];
    Translator::new(
        Arc::new(Rules::with_custom(rules).unwrap()),
        Arc::new(PrefixMap::new("acme").unwrap()),
    )
}

fn to_host(url: &str, format: BodyFormat, body: impl ToString) -> Result<Value, Error> {
    let request = ApiRequest::parse("POST", url).unwrap();
    Ok(serde_json::from_slice(
        &translator()
            .body_to_host(&request, format, body.to_string().into())?
            .1,
    )
    .unwrap())
}

fn response(
    translator: &Translator,
    url: &str,
    layout: Layout,
    body: &Value,
) -> Result<Value, Error> {
    let mut output = Vec::new();
    let mut patcher = translator.json_to_virtual(&ApiRequest::parse("GET", url).unwrap(), layout);
    patcher.feed(serde_json::to_vec_pretty(body).unwrap().into(), &mut output)?;
    Ok(serde_json::from_slice(&output.concat()).unwrap())
}

fn to_virtual(url: &str, layout: Layout, body: &Value) -> Result<Value, Error> {
    response(&translator(), url, layout, body)
}

#[track_caller]
fn assert_maps(url: &str, virtual_form: &Value, host_form: &Value) {
    assert_eq!(
        &to_host(url, BodyFormat::Json, virtual_form).unwrap(),
        host_form
    );
    assert_eq!(
        &to_virtual(url, Layout::Object, host_form).unwrap(),
        virtual_form
    );
}

#[test]
fn a_subjects_name_follows_its_kind() {
    for (kind, name, host) in [
        ("ServiceAccount", "bot", "bot"),
        ("User", "ann", "kubeveil:acme:ann"),
        (
            "User",
            "system:serviceaccount:a:bot",
            "system:serviceaccount:acme--a:bot",
        ),
        (
            "Group",
            "system:serviceaccounts:a",
            "system:serviceaccounts:acme--a",
        ),
        (
            "Group",
            "system:serviceaccounts",
            "kubeveil:acme:system:serviceaccounts",
        ),
        (
            "Group",
            "system:authenticated",
            "kubeveil:acme:system:authenticated",
        ),
    ] {
        let binding = |name| json!({"subjects": [{"name": name, "kind": kind}]});
        assert_maps(BINDINGS, &binding(name), &binding(host));
    }
}

#[test]
fn selectors_are_confined_and_read_back_as_written() {
    let ours = json!({"key": "kubeveil.dev/tenant", "operator": "In", "values": ["acme"]});
    let not_in =
        |name| json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [name]});
    let policy =
        |selector| json!({"spec": {"egress": [{"to": [{"namespaceSelector": selector}]}]}});
    for (written, stored) in [
        (json!({}), json!({"matchExpressions": [ours]})),
        (
            json!({"matchExpressions": [ours]}),
            json!({"matchExpressions": [ours, ours]}),
        ),
        (
            json!({"matchExpressions": [not_in("a")]}),
            json!({"matchExpressions": [not_in("acme--a"), ours]}),
        ),
        (Value::Null, Value::Null),
    ] {
        assert_maps(POLICIES, &policy(written), &policy(stored));
    }
}

#[test]
fn the_last_applied_copy_is_mapped_and_other_data_is_not() {
    let pod = |namespace: &str| {
        let copy = format!("{}\n", json!({"metadata": {"namespace": namespace}}));
        let annotations = json!({LAST_APPLIED: copy, "namespace": "acme--shop"});
        json!({"metadata": {"namespace": namespace, "annotations": annotations}, "data": {"namespace": "shop"}})
    };
    assert_maps(PODS, &pod("shop"), &pod("acme--shop"));
    let junk = json!({"metadata": {"annotations": {LAST_APPLIED: "{not json"}}});
    assert_maps(PODS, &junk, &junk);
}

#[test]
fn an_owner_is_mapped_only_if_it_is_a_namespace() {
    let pod = |name| json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": name}, {"kind": "Job", "name": "a"}]}});
    assert_maps(PODS, &pod("a"), &pod("acme--a"));
}

#[test]
fn a_foreign_name_is_marked_and_cannot_be_written_back() {
    let stored =
        json!({"subjects": [{"kind": "ServiceAccount", "name": "a", "namespace": "kube-system"}]});
    let shown = to_virtual(BINDINGS, Layout::Object, &stored).unwrap();
    assert_eq!(shown["subjects"][0]["namespace"], "host:kube-system");
    assert!(matches!(
        to_host(BINDINGS, BodyFormat::Json, shown),
        Err(Error::Outside(_))
    ));

    let list = json!({"items": [{"metadata": {"namespace": "other--shop"}}]});
    assert_eq!(
        to_virtual(PODS, Layout::List, &list),
        Err(Error::ForeignObject)
    );
}

#[test]
fn tables_and_statuses_are_mapped() {
    let table =
        |name| json!({"rows": [{"cells": [name, 1], "object": {"metadata": {"name": name}}}]});
    for layout in [Layout::List, Layout::ObjectOrTable] {
        assert_eq!(
            to_virtual("/api/v1/namespaces", layout, &table("acme--a")).unwrap(),
            table("a")
        );
    }
    let event = |name| json!({"type": "ADDED", "object": table(name)});
    assert_eq!(
        to_virtual("/api/v1/namespaces", Layout::TableWatch, &event("acme--a")).unwrap(),
        event("a")
    );

    let status = |name| json!({"message": format!("{name:?} is gone"), "details": {"name": name, "causes": [{"message": name}]}});
    assert_eq!(
        to_virtual("/api/v1/namespaces/a", Layout::Status, &status("acme--a")).unwrap(),
        status("a")
    );
}

#[test]
fn json_patch_values_follow_their_paths() {
    let user = |name| json!({"kind": "User", "name": name});
    for (path, written, sent) in [
        ("/subjects/0/namespace", json!("a"), json!("acme--a")),
        ("/subjects/-", user("ann"), user("kubeveil:acme:ann")),
        (
            "/subjects",
            json!([user("ann")]),
            json!([user("kubeveil:acme:ann")]),
        ),
        (
            "",
            json!({"metadata": {"namespace": "a"}}),
            json!({"metadata": {"namespace": "acme--a"}}),
        ),
        ("/metadata/namespace", Value::Null, Value::Null),
        ("/metadata/labels/namespace", json!("a"), json!("a")),
    ] {
        let patch = |value| json!([{"op": "test", "path": path, "value": value}]);
        assert_eq!(
            to_host(BINDINGS, BodyFormat::JsonPatch, patch(written)).unwrap(),
            patch(sent)
        );
    }
}

#[test]
fn patches_that_could_smuggle_a_name_are_refused() {
    for (url, operation) in [
        (
            BINDINGS,
            json!({"op": "add", "path": "x/subjects/0/namespace", "value": "a"}),
        ),
        (
            BINDINGS,
            json!({"op": "replace", "path": "/subjects/0/name", "value": "a"}),
        ),
        (
            BINDINGS,
            json!({"op": "replace", "path": "/subjects/0/kind", "value": "User"}),
        ),
        (
            BINDINGS,
            json!({"op": "copy", "from": "/metadata/labels/a", "path": "/subjects/0/namespace"}),
        ),
        (
            BINDINGS,
            json!({"op": "move", "from": "/subjects", "path": "/metadata/labels/a"}),
        ),
        (
            POLICIES,
            json!({"op": "remove", "path": "/spec/egress/0/to/0/namespaceSelector/matchExpressions/0"}),
        ),
    ] {
        assert!(
            matches!(
                to_host(url, BodyFormat::JsonPatch, json!([operation])),
                Err(Error::Patch(_))
            ),
            "{operation}"
        );
    }
    let partial = json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}});
    assert!(matches!(
        to_host(WIDGETS, BodyFormat::MergePatch, partial),
        Err(Error::Patch(_))
    ));
}

#[test]
fn an_object_cannot_pose_as_a_list_until_its_members_have_moved_to_a_real_one() {
    let patch = json!([
        {"op": "add", "path": "/spec/ingress", "value": [{"from": {"0": {"namespaceSelector": {}}}}, {"from": []}]},
        {"op": "move", "from": "/spec/ingress/0/from/0", "path": "/spec/ingress/1/from/0"},
        {"op": "remove", "path": "/spec/ingress/0"},
    ]);
    assert!(matches!(
        to_host(POLICIES, BodyFormat::JsonPatch, patch),
        Err(Error::Patch(_))
    ));
}

#[test]
fn bodies_that_could_be_read_two_ways_are_refused() {
    for body in [
        r#"{"subjects":[],"\u0073ubjects":[]}"#,
        r#"{"subjects":[{"kind":"ServiceAccount","kind":"User","name":"a"}]}"#,
        r#"{"subjects":[]} {}"#,
        r#"{"subjects" [],}"#,
    ] {
        assert!(to_host(BINDINGS, BodyFormat::Json, body).is_err(), "{body}");
    }
}

#[test]
fn custom_rules_apply_to_yaml_too() {
    let host = to_host(
        WIDGETS,
        BodyFormat::Apply,
        "spec:\n  targets:\n  - namespace: a # note\n",
    )
    .unwrap();
    assert_eq!(
        host,
        json!({"spec": {"targets": [{"namespace": "acme--a"}]}})
    );
}

#[test]
fn bad_rules_are_refused() {
    for path in [
        "",
        "spec..a",
        "spec.a[0]",
        "$.spec",
        "metadata",
        "metadata.namespace.deeper",
    ] {
        let rules = Rules::with_custom([Rule::new("widgets.example.test", path, Holds::Namespace)]);
        assert!(matches!(rules, Err(Error::Rule { .. })), "{path}");
    }
}

#[test]
fn a_map_may_rename_objects() {
    struct OneNamespace;
    impl NameMap for OneNamespace {
        fn namespace_to_host(&self, _: &str) -> Option<String> {
            Some("team".into())
        }
        fn namespace_to_virtual(&self, _: &str) -> Option<&str> {
            None
        }
        fn text_to_virtual<'a>(&self, text: &'a str) -> std::borrow::Cow<'a, str> {
            text.trim_end_matches("-x-shop").into()
        }
        fn object_to_host(&self, namespace: &str, name: &str) -> Option<(String, String)> {
            Some(("team".into(), format!("{name}-x-{namespace}")))
        }
        fn object_to_virtual(&self, _: &str, name: &str) -> Option<(String, String)> {
            name.split_once("-x-")
                .map(|(name, namespace)| (namespace.into(), name.into()))
        }
    }
    let translator = Translator::new(Arc::new(Rules::renamed_objects()), Arc::new(OneNamespace));
    let request =
        ApiRequest::parse("GET", "/api/v1/namespaces/shop/pods/http:web:80/proxy/a").unwrap();
    assert_eq!(
        translator.url_to_host(&request).unwrap().url(),
        "/api/v1/namespaces/team/pods/http:web-x-shop:80/proxy/a"
    );
    let stored = json!({"metadata": {"name": "web-x-shop", "namespace": "team"}});
    let shown = response(&translator, PODS, Layout::Object, &stored).unwrap();
    assert_eq!(
        shown,
        json!({"metadata": {"name": "web", "namespace": "shop"}})
    );
    let failure = response(
        &translator,
        PODS,
        Layout::Status,
        &json!({"details": {"name": "web-x-shop"}}),
    );
    assert_eq!(failure.unwrap()["details"]["name"], "web");
}
