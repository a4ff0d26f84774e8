//! Lists and watches across namespaces in protobuf, and over many namespaces that are empty.

use kubeveil_tests::{Client, Response, Tenant, Value, Watch, eventually, json, names, query};

use crate::rules::field::{members, unwrap_envelope};
use crate::support::{PROTOBUF, TABLE, configmaps, install_crd, text, version};

/// No other test lists these across namespaces, so the host's count of lists is ours.
const TEMPLATES: &str = "/api/v1/podtemplates";
const STREAMING: &str =
    "watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan";

fn create(client: &Client, namespace: &str, name: &str) -> Value {
    let template = json!({"spec": {"containers": [{"name": "main", "image": "example"}]}});
    let object =
        json!({"metadata": {"name": name, "labels": {"name": name}}, "template": template});
    client
        .post(
            &format!("/api/v1/namespaces/{namespace}/podtemplates"),
            &object,
        )
        .ok()
}

fn either() -> String {
    format!("{PROTOBUF},application/json")
}

fn get(client: &Client, path: &str, accept: &str) -> Response {
    client.request("GET", path).header("accept", accept).send()
}

fn string(message: &[u8], number: u64) -> String {
    String::from_utf8(members(message, number).concat()).unwrap()
}

fn name_of(object: &[u8]) -> String {
    let metadata = members(object, 1)[0];
    format!("{}/{}", string(metadata, 3), string(metadata, 1))
}

/// The next event that is not a bookmark of the host's, as `TYPE NAMESPACE/NAME`.
fn next(watch: &mut Watch) -> String {
    assert_eq!(
        watch.headers["content-type"],
        format!("{PROTOBUF};stream=watch")
    );
    loop {
        let event = watch.frame();
        let object = unwrap_envelope(members(members(&event, 2)[0], 1)[0]);
        match &*string(&event, 1) {
            "BOOKMARK" if members(members(object, 1)[0], 12).is_empty() => {}
            "ERROR" => return format!("ERROR {}", string(object, 4)),
            kind => return format!("{kind} {}", name_of(object)),
        }
    }
}

#[test]
fn empty_namespaces_are_skipped_and_every_list_is_exact_in_both_encodings() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let admin = &tenant.admin;
    create(&other.admin, "default", "foreign");
    let namespaces = Vec::from_iter((10..26).map(|number| format!("n{number}")));
    for namespace in namespaces.iter().map(String::as_str).chain(["n12-b"]) {
        admin.create_namespace(namespace);
    }
    // The first namespace has more than one seek reads.
    let mut all = Vec::from_iter((0..9).map(|number| format!("n12-b/t{number}")));
    all.extend(["n12/0", "n20/gone"].map(String::from));
    for (namespace, name) in all.iter().filter_map(|key| key.split_once('/')) {
        create(admin, namespace, name);
    }
    let then = admin.get(TEMPLATES).ok();
    assert_eq!(names(&then), all);
    admin
        .delete("/api/v1/namespaces/n20/podtemplates/gone")
        .ok();
    create(admin, "n25", "later");

    let exact = format!(
        "{TEMPLATES}?resourceVersionMatch=Exact&resourceVersion={}",
        version(&then)
    );
    assert_eq!(names(&get(admin, &exact, TABLE).ok()), all);
    assert_eq!(
        names(
            &admin
                .get(&format!("{exact}&labelSelector=name%3Dgone"))
                .ok()
        ),
        ["n20/gone"]
    );
    let metadata = format!("{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    for (accept, limit) in [(either(), 0), (either(), 1), (either(), 9), (metadata, 4)] {
        let mut seen = Vec::new();
        let mut path = format!("{exact}&limit={limit}");
        loop {
            let page = get(admin, &path, &accept);
            assert_eq!(page.header("content-type"), PROTOBUF, "{page:?}");
            let list = unwrap_envelope(&page.body);
            let items = members(list, 2);
            assert!(limit == 0 || items.len() <= limit);
            seen.extend(items.into_iter().map(name_of));
            assert_eq!(string(members(list, 1)[0], 2), version(&then));
            let token = string(members(list, 1)[0], 3);
            if token.is_empty() {
                break;
            }
            path = query(
                TEMPLATES,
                &[("limit", &limit.to_string()), ("continue", &token)],
            );
        }
        assert_eq!(seen, all, "{accept} in pages of {limit}");
    }

    for parameters in [
        "fieldSelector=absent%3Dx",
        "watch=1&resourceVersion=1&sendInitialEvents=true",
    ] {
        let path = format!("{TEMPLATES}?{parameters}");
        let [in_json, in_either] =
            ["application/json", &either()].map(|accept| get(admin, &path, accept));
        assert!(in_json.status >= 400, "{in_json:?}");
        assert_eq!(in_either.json(), in_json.json());
    }

    let host_lists = || -> usize {
        let metrics = tenant.host.get("/metrics").text();
        let labels = [
            "apiserver_request_total{",
            r#"resource="podtemplates""#,
            r#"verb="LIST""#,
        ];
        let counters = metrics
            .lines()
            .filter(|line| labels.iter().all(|label| line.contains(label)));
        counters
            .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
            .sum()
    };
    all[10] = "n25/later".into();
    // Namespaces that other tests delete are listed too.
    eventually("19 namespaces to take at most 8 lists", || {
        let before = host_lists();
        assert_eq!(names(&admin.get(TEMPLATES).ok()), all);
        let lists = host_lists() - before;
        (lists <= 8).then_some(()).ok_or(lists)
    });
}

#[test]
fn protobuf_watches_start_resume_and_show_only_the_tenants_own() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let admin = &tenant.admin;
    let first = create(admin, "default", "a");
    let resumed = format!("watch=1&resourceVersion={}", version(&first));
    let watch = |client: &Client, parameters: &str| {
        let request = client.request("GET", &format!("{TEMPLATES}?{parameters}"));
        request.header("accept", &either()).watch()
    };
    let mut watches = [
        &*resumed,
        &format!("{resumed}&labelSelector=name"),
        STREAMING,
        &format!("{STREAMING}&labelSelector=name"),
    ]
    .map(|parameters| watch(admin, parameters));
    let mut neighbours = watch(&other.admin, &resumed);
    let mut in_json = admin.watch(&format!("{TEMPLATES}?{resumed}"));
    create(&other.admin, "default", "foreign");
    create(admin, "kube-system", "b");
    admin
        .delete("/api/v1/namespaces/default/podtemplates/a")
        .ok();

    for streamed in &mut watches[2..] {
        assert_eq!(
            [next(streamed), next(streamed)],
            ["ADDED default/a", "BOOKMARK /"]
        );
    }
    for watch in &mut watches {
        assert_eq!(
            [next(watch), next(watch)],
            ["ADDED kube-system/b", "DELETED default/a"]
        );
    }
    assert_eq!(next(&mut neighbours), "ADDED default/foreign");
    assert_eq!(Watch::summary(&in_json.event()), "ADDED kube-system/b");

    // A custom resource has no protobuf, whichever way its watch starts.
    install_crd(&tenant.host, "example.com", "Widget");
    let widgets = "/apis/example.com/v1/widgets";
    let list = eventually("the CRD to be seen", || {
        get(admin, widgets, &either()).result()
    });
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    eventually("the CRD to be usable", || {
        admin
            .post("/apis/example.com/v1/namespaces/default/widgets", &widget)
            .result()
    });
    let resumed = format!("resourceVersion={}", version(&list));
    for parameters in ["", &resumed, &format!("{resumed}&labelSelector=!absent")] {
        let request = admin.request("GET", &format!("{widgets}?watch=1&{parameters}"));
        let event = request.header("accept", &either()).watch().event();
        assert_eq!(Watch::summary(&event), "ADDED default/w");
    }
    // Its metadata has, and the host's memory of it starts after version 1.
    let metadata = format!("{PROTOBUF};as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
    for (version, first) in [(version(&list), "ADDED default/w"), ("1", "ERROR Expired")] {
        let request = admin.request(
            "GET",
            &format!("{widgets}?watch=1&resourceVersion={version}"),
        );
        assert_eq!(
            next(&mut request.header("accept", &metadata).watch()),
            first
        );
    }
}

#[test]
fn a_list_that_is_too_large_to_hold_comes_as_json() {
    let tenant = Tenant::create();
    let data = json!({"filler": "x".repeat(1_000_000)});
    for index in 0..17 {
        let map = json!({"metadata": {"name": format!("m{index}"), "labels": {"large": ""}}, "data": data});
        tenant
            .admin
            .post(&configmaps(["default", "kube-system"][index % 2]), &map)
            .ok();
    }
    let path = "/api/v1/configmaps?labelSelector=large";
    let whole = get(&tenant.admin, path, &either()).ok();
    assert_eq!(
        (text(&whole["kind"]), names(&whole).len()),
        ("ConfigMapList", 17)
    );
    let page = get(&tenant.admin, &format!("{path}&limit=10"), &either());
    assert_eq!(members(unwrap_envelope(&page.body), 2).len(), 10);
    for namespace in ["default", "kube-system"] {
        tenant
            .admin
            .delete(&format!("{}?labelSelector=large", configmaps(namespace)))
            .ok();
    }
}
