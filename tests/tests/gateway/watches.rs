//! Watches, above all those across a tenant's namespaces.

use std::{net::TcpStream, sync::Arc};

use kubeveil_tests::{Client, PATIENCE, Tenant, Value, Watch, eventually, json, names, wait_until};
use tungstenite::client::IntoClientRequest;

use crate::{
    rules::field::{members, unwrap_envelope},
    support::{MARKED, PROTOBUF, TABLE, configmaps, create_marked, install_crd, text, version},
};

const STREAMING: &str =
    "watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan";

fn watch_from(client: &Client, object: &Value) -> Watch {
    client.watch(&format!(
        "{MARKED}&watch=1&resourceVersion={}",
        version(object)
    ))
}

#[test]
fn a_watch_resumes_from_any_event_across_a_namespaces_deletion() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let admin = &tenant.admin;
    let start = admin.get(MARKED).ok();
    let mut live = watch_from(admin, &start);
    let mut namespaces = admin.watch(&format!(
        "/api/v1/namespaces?watch=1&resourceVersion={}",
        version(&start)
    ));

    admin.create_namespace("brief");
    create_marked(admin, "brief", "a");
    create_marked(&other.admin, "default", "foreign");
    create_marked(admin, "default", "b");
    admin
        .patch(
            &format!("{}/a", configmaps("brief")),
            &json!({"data": {"k": "v"}}),
        )
        .ok();
    admin.delete("/api/v1/namespaces/brief").ok();
    wait_until("the namespace to go", || {
        admin.get("/api/v1/namespaces/brief").status == 404
    });
    admin.create_namespace("brief");
    create_marked(admin, "brief", "end");

    let expected = [
        "ADDED brief/a",
        "ADDED default/b",
        "MODIFIED brief/a",
        "DELETED brief/a",
        "ADDED brief/end",
    ];
    let events = live.until("ADDED brief/end");
    assert_eq!(
        events.iter().map(Watch::summary).collect::<Vec<_>>(),
        expected
    );
    let points = [&start]
        .into_iter()
        .chain(events[..4].iter().map(|event| &event["object"]));
    for (received, point) in points.enumerate() {
        assert_eq!(
            watch_from(admin, point).until("ADDED brief/end"),
            events[received..]
        );
    }

    let mut life = namespaces.summaries_until("DELETED brief");
    life.extend(namespaces.summaries_until("ADDED brief"));
    life.retain(|event| event != "MODIFIED brief");
    assert_eq!(life, ["ADDED brief", "DELETED brief", "ADDED brief"]);
}

#[test]
fn a_watch_without_a_version_starts_with_what_exists() {
    let tenant = Tenant::create();
    create_marked(&tenant.admin, "kube-system", "b");
    create_marked(&tenant.admin, "default", "a");
    let paths = [
        format!("{MARKED}&watch=true"),
        format!("{MARKED}&watch="),
        format!("{MARKED}&watch=1&resourceVersion=0"),
        "/api/v1/watch/configmaps?labelSelector=marked".into(),
    ];
    let watches = paths.map(|path| tenant.admin.request("GET", &path).http1().watch());
    create_marked(&tenant.admin, "kube-system", "end");
    for mut watch in watches {
        let mut seen = watch.summaries_until("ADDED kube-system/end");
        seen.sort();
        assert_eq!(
            seen,
            [
                "ADDED default/a",
                "ADDED kube-system/b",
                "ADDED kube-system/end"
            ]
        );
    }
}

#[test]
fn a_streaming_list_ends_with_a_bookmark_to_resume_from() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    create_marked(&other.admin, "default", "foreign");
    create_marked(&tenant.admin, "default", "a");
    create_marked(&tenant.admin, "kube-system", "b");

    let path = format!("{MARKED}&{STREAMING}");
    // By default 1.30, 1.31 and 1.33 stream no lists. On their refusal, client-go lists instead.
    if [30, 31, 33].contains(&tenant.host.minor_version()) {
        assert_eq!(
            tenant.admin.get(&path).fails(422),
            tenant.host.get(&path).fails(422)
        );
        return;
    }
    let mut watch = tenant.admin.watch(&path);
    let initial = watch.until("BOOKMARK");
    assert_eq!(
        initial.iter().map(Watch::summary).collect::<Vec<_>>(),
        ["ADDED default/a", "ADDED kube-system/b", "BOOKMARK"]
    );
    let bookmark = &initial[2]["object"];
    assert_eq!(
        bookmark["metadata"]["annotations"]["k8s.io/initial-events-end"],
        "true"
    );
    // client-go cannot decode an event whose object has no kind.
    assert!(initial.iter().all(
        |event| event["object"]["kind"] == "ConfigMap" && event["object"]["apiVersion"] == "v1"
    ));
    create_marked(&tenant.admin, "default", "c");
    for mut watch in [watch, watch_from(&tenant.admin, bookmark)] {
        assert_eq!(
            watch.summaries_until("ADDED default/c"),
            ["ADDED default/c"]
        );
    }

    let mut namespaces = tenant
        .admin
        .watch(&format!("/api/v1/namespaces?{STREAMING}"));
    let mut seen = namespaces.summaries_until("BOOKMARK");
    seen.sort();
    assert_eq!(seen, ["ADDED default", "ADDED kube-system", "BOOKMARK"]);
    for path in [
        "/api/v1/podtemplates",
        "/api/v1/namespaces/absent/podtemplates",
    ] {
        assert_eq!(
            Watch::summary(&tenant.admin.watch(&format!("{path}?{STREAMING}")).event()),
            "BOOKMARK"
        );
    }
}

#[test]
fn a_quiet_watch_gets_bookmarks_and_ends_cleanly_at_its_timeout() {
    let tenant = Tenant::create();
    let start = tenant.admin.get(MARKED).ok();
    // The server sends a bookmark two seconds before the end.
    let query = format!(
        "watch=1&allowWatchBookmarks=true&timeoutSeconds=5&resourceVersion={}",
        version(&start)
    );
    eventually("a bookmark", || {
        let mut watch = tenant.admin.watch(&format!("{MARKED}&{query}"));
        create_marked(&Tenant::create().admin, "default", "foreign");
        let events: Vec<_> = std::iter::from_fn(|| watch.try_event().unwrap()).collect();
        assert!(
            events.iter().all(|event| event["type"] == "BOOKMARK"),
            "{events:?}"
        );
        if events.is_empty() {
            Err("none before the end")
        } else {
            Ok(())
        }
    });
}

#[test]
fn a_version_that_is_too_old_gets_a_410() {
    let tenant = Tenant::create();
    // The server's memory of a custom resource starts with its CRD, which is after version 1.
    install_crd(&tenant.host, "example.com", "Widget");
    let all = "/apis/example.com/v1/widgets";
    let own = "/apis/example.com/v1/namespaces/default/widgets";
    let start = eventually("the CRD to be seen", || tenant.admin.get(all).result());
    let mut healthy = tenant.admin.watch(&format!(
        "{all}?watch=1&resourceVersion={}",
        version(&start)
    ));
    for (path, selector) in [(all, ""), (all, "&labelSelector=any"), (own, "")] {
        for client in [&tenant.host, &tenant.admin] {
            let events = client
                .watch(&format!("{path}?watch=1&resourceVersion=1{selector}"))
                .rest();
            let parts = |event: &Value| {
                json!([
                    event["type"],
                    event["object"]["code"],
                    event["object"]["reason"]
                ])
            };
            assert_eq!(
                events.iter().map(parts).collect::<Vec<_>>(),
                [json!(["ERROR", 410, "Expired"])],
                "{path}"
            );
        }
    }
    tenant
        .admin
        .post(
            own,
            &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}),
        )
        .ok();
    assert_eq!(Watch::summary(&healthy.event()), "ADDED default/a");
}

#[test]
fn a_table_watch_has_its_columns_even_if_the_hosts_first_event_was_anothers() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let start = tenant.admin.get(MARKED).ok();
    create_marked(&other.admin, "default", "foreign");
    create_marked(&tenant.admin, "default", "a");
    let resumed = format!("&resourceVersion={}", version(&start));
    for query in ["", &resumed] {
        let mut watch = tenant
            .admin
            .request("GET", &format!("{MARKED}&watch=1{query}"))
            .header("accept", TABLE)
            .watch();
        let table = watch.event()["object"].take();
        assert_eq!(
            table["columnDefinitions"][0]["name"], "Name",
            "{query}: {table}"
        );
        assert_eq!(table["rows"][0]["cells"][0], "a", "{query}: {table}");
        assert_eq!(names(&table), ["default/a"]);
    }

    let mut namespaces = tenant
        .admin
        .request("GET", "/api/v1/namespaces?watch=1")
        .header("accept", TABLE)
        .watch();
    tenant.admin.create_namespace("shop");
    let mut cells = std::iter::repeat_with(|| {
        text(&namespaces.event()["object"]["rows"][0]["cells"][0]).to_owned()
    });
    assert_eq!(
        cells
            .find(|name| !["default", "kube-system"].contains(&&**name))
            .unwrap(),
        "shop"
    );
}

#[test]
fn a_client_that_prefers_protobuf_can_watch() {
    let tenant = Tenant::create();
    create_marked(&tenant.admin, "default", "a");
    for path in [
        MARKED.into(),
        format!("{}?labelSelector=marked", configmaps("default")),
    ] {
        let request = tenant.admin.request("GET", &format!("{path}&watch=1"));
        let mut watch = request
            .header("accept", &format!("{PROTOBUF},application/json"))
            .watch();
        assert_eq!(
            watch.headers["content-type"],
            format!("{PROTOBUF};stream=watch")
        );
        let event = watch.frame();
        let object = unwrap_envelope(members(members(&event, 2)[0], 1)[0]);
        assert_eq!(members(members(object, 1)[0], 3), [b"default"]);
    }
}

#[test]
fn a_watch_over_websocket_is_rewritten_and_filtered() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let start = tenant.admin.get(MARKED).ok();
    let sockets = [
        MARKED.into(),
        format!("{}?labelSelector=marked", configmaps("default")),
    ]
    .map(|path| {
        let address = tenant.admin.server().strip_prefix("https://").unwrap();
        let tcp = TcpStream::connect(address).unwrap();
        tcp.set_read_timeout(Some(PATIENCE)).unwrap();
        let tls = rustls::ClientConnection::new(
            Arc::new(tenant.admin.tls_config()),
            "localhost".try_into().unwrap(),
        );
        let url = format!(
            "wss://{address}{path}&watch=1&resourceVersion={}",
            version(&start)
        );
        let mut request = url.into_client_request().unwrap();
        request
            .headers_mut()
            .insert("origin", "https://localhost".try_into().unwrap());
        tungstenite::client(request, rustls::StreamOwned::new(tls.unwrap(), tcp))
            .unwrap()
            .0
    });
    create_marked(&other.admin, "default", "foreign");
    create_marked(&tenant.admin, "default", "a");
    tenant
        .admin
        .delete(&format!("{}/a", configmaps("default")))
        .ok();
    for mut socket in sockets {
        for expected in ["ADDED default/a", "DELETED default/a"] {
            let message = std::iter::repeat_with(|| socket.read().unwrap())
                .find(|message| !message.is_ping())
                .unwrap();
            assert!(message.is_text(), "{message:?}");
            let event = message.into_data();
            tenant.admin.check("a WebSocket message", &event);
            assert_eq!(
                Watch::summary(&serde_json::from_slice(&event).unwrap()),
                expected
            );
        }
    }
}
