//! How URLs are classified, rebuilt and mapped, and which of them are refused.

use std::sync::Arc;

use super::*;
use crate::{PrefixMap, Rules, Translator};

fn to_host(url: &str) -> String {
    let translator = Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme").unwrap()),
    );
    let host = translator
        .url_to_host(&ApiRequest::parse("GET", url).unwrap())
        .unwrap()
        .url();
    percent_encoding::percent_decode_str(&host)
        .decode_utf8()
        .unwrap()
        .replace('+', " ")
}

#[test]
fn verbs_follow_the_api_server() {
    for (method, url, verb) in [
        ("GET", "/api/v1/pods", Verb::List),
        ("HEAD", "/api/v1/pods/", Verb::List),
        ("GET", "/api/v1/pods?watch=", Verb::Watch),
        ("GET", "/api/v1/pods?watch=no&watch=0", Verb::Watch),
        ("GET", "/api/v1/pods?watch=FALSE&watch=1", Verb::List),
        ("GET", "/api/v1/pods?watch=1;x", Verb::List),
        ("GET", "/api/v1/namespaces/a/pods/b?watch=1", Verb::Get),
        ("GET", "/api/v1/watch/namespaces/a", Verb::Watch),
        (
            "DELETE",
            "/api/v1/namespaces/a/pods",
            Verb::DeleteCollection,
        ),
        ("DELETE", "/api/v1/namespaces/a", Verb::Delete),
        ("GET", "/apis/apps/v1", Verb::Get),
    ] {
        assert_eq!(
            ApiRequest::parse(method, url).unwrap().verb,
            verb,
            "{method} {url}"
        );
    }
}

#[test]
fn paths_are_rebuilt_with_host_names() {
    for (url, host) in [
        ("/api/v1/namespaces/shop", "/api/v1/namespaces/acme--shop"),
        (
            "/api/v1/namespaces/shop/finalize",
            "/api/v1/namespaces/acme--shop/finalize",
        ),
        (
            "/api/v1/%6Eamespaces/shop/pods/",
            "/api/v1/namespaces/acme--shop/pods",
        ),
        (
            "/apis/apps/v1/namespaces/acme--a/deployments/b/scale",
            "/apis/apps/v1/namespaces/acme--acme--a/deployments/b/scale",
        ),
        (
            "/api/v1/watch/namespaces/a/pods/b",
            "/api/v1/namespaces/acme--a/pods?watch=true&fieldSelector=metadata.name=b",
        ),
        (
            "/api/v1/watch/namespaces/a",
            "/api/v1/namespaces?watch=true&fieldSelector=metadata.name=acme--a",
        ),
        (
            "/api/v1/namespaces/a/pods/https:b:80/proxy/x//y/?q;r",
            "/api/v1/namespaces/acme--a/pods/https:b:80/proxy/x//y/?q;r",
        ),
        (
            "/api/v1/namespaces/a/pods/b/exec?command=ls&command=-l",
            "/api/v1/namespaces/acme--a/pods/b/exec?command=ls&command=-l",
        ),
        ("/version/", "/version"),
    ] {
        assert_eq!(to_host(url), host);
    }
}

#[test]
fn a_name_stays_one_segment() {
    let request = ApiRequest::parse("GET", "/api/v1/namespaces/a%3Fb/pods/%252F%23").unwrap();
    assert_eq!(request.url(), "/api/v1/namespaces/a%3Fb/pods/%252F%23");
}

#[test]
fn a_name_that_is_set_later_can_be_checked() {
    let mut request = ApiRequest::parse("GET", "/api/v1/namespaces/a/pods").unwrap();
    for (name, is_valid) in [("b", true), ("", false), ("..", false), ("a/b", false)] {
        request.resource_mut().unwrap().namespace = Some(name.into());
        assert_eq!(request.check_names().is_ok(), is_valid, "{name}");
    }
}

#[test]
fn paths_that_could_be_read_two_ways_are_refused() {
    for url in [
        "api/v1/pods",
        "//api/v1/pods",
        "/api/v1/namespaces//pods",
        "/api/v1/namespaces/a/../b/pods",
        "/api/v1/namespaces/a/pods/%2e%2E",
        "/api/v1/namespaces/a%2Fpods",
        "/api/v1/namespaces/a%00/pods",
        "/api/v1/namespaces/%ff/pods",
        "/api/v1/proxy/namespaces/a/pods/b",
        "/api/v1/watch/watch",
        "/api/v1/watch/proxy",
        "/api/v1/namespaces/a/pods/b/log/more",
        "/api/v1/namespaces/a/pods/b/proxy/..%2f..%2f..",
        "/openapi/v3/../../api/v1/secrets",
    ] {
        assert!(
            matches!(ApiRequest::parse("GET", url), Err(Error::Path(_))),
            "{url}"
        );
    }
    assert!(matches!(
        ApiRequest::parse("CONNECT", "/api"),
        Err(Error::Method(_))
    ));
}

#[test]
fn field_selectors_follow_the_rules_of_their_resource() {
    for (resource, selector, host) in [
        (
            "pods",
            r"metadata.namespace==a,metadata.name!=b\,c",
            r"metadata.namespace=acme--a,metadata.name!=b\,c",
        ),
        ("pods", "metadata.namespace!=", "metadata.namespace!="),
        ("namespaces", "metadata.name=a", "metadata.name=acme--a"),
        (
            "events",
            "involvedObject.namespace=a,involvedObject.name=b",
            "involvedObject.namespace=acme--a,involvedObject.name=b",
        ),
        (
            "events",
            "involvedObject.name=b,involvedObject.kind=Namespace",
            "involvedObject.name=acme--b,involvedObject.kind=Namespace",
        ),
    ] {
        let url = |selector| format!("/api/v1/{resource}?fieldSelector={selector}");
        assert_eq!(to_host(&url(selector)), url(host));
    }
}

#[test]
fn label_selectors_on_namespaces_map_the_name_label_alone() {
    for (selector, host) in [
        ("NAME=a", "NAME=acme--a"),
        (
            "team in (a,b), NAME != in,x=y",
            "team in (a,b), NAME != acme--in,x=y",
        ),
        (
            "NAME notin (a, b),team==c",
            "NAME notin (acme--a, acme--b),team==c",
        ),
        ("!NAME,NAME,NAME=,a", "!NAME,NAME,NAME=,a"),
    ] {
        let url = |selector: &str| {
            format!(
                "/api/v1/namespaces?labelSelector={}",
                selector.replace("NAME", crate::names::NAME_LABEL)
            )
        };
        assert_eq!(to_host(&url(selector)), url(host));
    }
}
