//! Tests of the names on the host.

use serde_json::json;

use super::*;
use crate::resources::{ENDPOINT_SLICES, ENDPOINTS};

fn names() -> Names {
    Names::new("my-vc", "team-a")
}

#[test]
fn host_names_are_those_that_vcluster_gives() {
    let a = "a".repeat(46);
    let b = "b".repeat(51);
    assert_eq!(
        names().namespaced("default", "nginx"),
        "nginx-x-default-x-my-vc"
    );
    assert_eq!(
        names().namespaced("default", &a),
        format!("{a}-x-def-8c3aed302d")
    );
    assert_eq!(
        names().namespaced(
            "monitoring",
            "prometheus-kube-prometheus-stack-prometheus-0"
        ),
        "prometheus-kube-prometheus-stack-prometheus-0-x-moni-8123b5df5e"
    );
    assert_eq!(
        names().namespaced("default", &format!("{b}.example.com")),
        format!("{b}-832347b6c6")
    );
    assert_eq!(
        names().cluster_scoped("fast-ssd"),
        "vcluster-fast-ssd-x-team-a-x-my-vc"
    );
}

#[test]
fn a_dot_at_any_position_gives_a_valid_name() {
    for position in 1..252 {
        let name = format!("{}.{}", "a".repeat(position), "b".repeat(252 - position));
        let host = names().namespaced("default", &name);
        let is_label =
            |label: &str| !label.is_empty() && !label.starts_with('-') && !label.ends_with('-');
        assert!(host.len() <= 63 && host.split('.').all(is_label), "{host}");
    }
}

#[test]
fn copied_markers_do_not_make_an_object_ours() {
    let object = |name: &str| {
        json!({"metadata": {
            "name": name,
            "namespace": "team-a",
            "labels": {markers::MANAGED_BY: "my-vc"},
            "annotations": {
                markers::OBJECT_NAME: "db",
                markers::OBJECT_NAMESPACE: "shop",
                markers::OBJECT_KIND: "/v1, Kind=Endpoints",
            },
        }})
    };

    let ours = object("db-x-shop-x-my-vc");
    assert_eq!(
        names().origin(&ENDPOINTS, &ours),
        Some(Key::new("shop", "db"))
    );
    assert_eq!(names().origin(&ENDPOINT_SLICES, &ours), None);
    assert_eq!(
        names().origin(&ENDPOINTS, &object("db-x-shop-x-my-vc-abcde")),
        None
    );
    assert_eq!(
        Names::new("other", "team-a").origin(&ENDPOINTS, &ours),
        None
    );
}

#[test]
fn a_selector_still_matches_inside_a_nested_cluster() {
    let mut labels = json!({"app": "web", "release": "one"});
    let mut selector = json!({"matchLabels": labels});
    for (names, namespace) in [
        (Names::new("inner", "inner-ns"), "shop"),
        (names(), "inner-ns"),
    ] {
        labels = names
            .labels(&json!({"metadata": {"labels": labels}}))
            .into();
        labels[markers::MANAGED_BY] = names.cluster.as_str().into();
        labels[markers::NAMESPACE] = namespace.into();
        selector = names.selector(&selector, Some(namespace));
    }

    assert_eq!(selector["matchLabels"], labels);
    assert_eq!(labels.as_object().unwrap().len(), 6);
    assert!(!labels.has("release"));
}
