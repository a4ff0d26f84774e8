//! Metrics, the audit log, and traces.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use kubeveil_tests::{Gateway, Host, Login, Tenant, Value, eventually, json, wait_until};

use crate::metrics::stand_in;
use crate::support::configmaps;

const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

#[test]
fn the_metrics_count_what_happens_and_serve_the_alerts_and_the_dashboard() {
    let gateway = Gateway::replica()
        .config("limits: {tenant: {watches: 1}}\n")
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let maps = configmaps("default");
    let value = |sample: &str| {
        gateway
            .metrics()
            .value(&format!("kubeveil_{sample}"))
            .unwrap_or_default()
    };
    let bytes = |direction| {
        value(&format!(
            "rewritten_bytes_total{{direction=\"{direction}\"}}"
        ))
    };

    let object = json!({"metadata": {"name": "a"}});
    let before = bytes("response");
    let created = tenant.admin.post(&maps, &object);
    assert_eq!(bytes("request"), object.to_string().len() as f64);
    assert_eq!(bytes("response") - before, created.text().len() as f64);
    assert_eq!(value(r#"requests_total{verb="create",code="201"}"#), 1.0);
    assert_eq!(
        value(r#"request_duration_seconds_count{verb="create"}"#),
        1.0
    );

    let watch = tenant.admin.watch(&format!("{maps}?watch=1"));
    assert_eq!(value(r#"streams{kind="watch"}"#), 1.0);
    tenant.admin.get(&format!("{maps}?watch=1")).fails(429);
    drop(watch);
    wait_until("the watch to count as closed", || {
        value(r#"streams{kind="watch"}"#) == 0.0
    });

    tenant
        .admin
        .with_login(Login::Anonymous)
        .get(&maps)
        .fails(401);
    tenant.admin.get(&format!("{maps}/absent")).fails(404);
    for (reason, count) in [
        ("Unauthorized", 1.0),
        ("TooManyRequests", 1.0),
        ("NotFound", 0.0),
    ] {
        assert_eq!(
            value(&format!("refusals_total{{reason=\"{reason}\"}}")),
            count,
            "{reason}"
        );
    }

    let expiry = value(r#"certificate_expiry_timestamp_seconds{certificate="serving"}"#);
    let days_left = (expiry
        - SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs_f64())
        / 86400.0;
    assert_eq!(days_left.round(), 30.0);

    let metrics = gateway.metrics();
    let mut of_requests = metrics
        .0
        .lines()
        .filter(|line| !line.starts_with("kubeveil_tenant_"));
    assert!(
        of_requests.all(|line| !line.contains(&tenant.name))
            && !gateway.log().contains("kubeveil::audit")
    );
    assert_eq!(metrics.unserved_by_any_replica(), BTreeSet::new());
}

#[test]
fn each_request_has_an_audit_line_with_both_names_and_no_secret() {
    let gateway = Gateway::replica()
        .arg("--audit-log")
        .arg("--log-format=json")
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let maps = configmaps("default");
    let expect = |fields: Value| {
        eventually(&format!("an audit line with {fields}"), || {
            let log = gateway.log();
            let lines = log
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let matches = |line: &Value| {
                fields
                    .as_object()
                    .unwrap()
                    .iter()
                    .all(|(key, value)| line[key] == *value)
            };
            let found: Vec<_> = lines
                .filter(|line| line["target"] == "kubeveil::audit" && matches(line))
                .collect();
            <[Value; 1]>::try_from(found).map_err(|_| log)
        })
    };

    let request = tenant
        .admin
        .request("GET", &format!("{maps}/a?pretty=hunter2"));
    request
        .header("traceparent", &format!("00-{TRACE_ID}-b7ad6b7169203331-01"))
        .send()
        .fails(404);
    let [line] = expect(json!({
        "tenant": tenant.name, "user": "admin", "impersonator": null, "verb": "get", "resource": "configmaps",
        "namespace": "default", "name": "a", "host_namespace": tenant.host_namespace("default"), "host_name": "a",
        "code": 404, "trace_id": TRACE_ID,
    }));
    assert!(line["source"].as_str().unwrap().starts_with("127.0.0.1:"));

    tenant.admin.get("/api/v1/namespaces/kube-system").ok();
    expect(
        json!({"resource": "namespaces", "name": "kube-system", "host_name": tenant.host_namespace("kube-system")}),
    );
    tenant
        .admin
        .request("GET", &maps)
        .header("impersonate-user", "ann")
        .send()
        .fails(403);
    expect(json!({"user": "ann", "impersonator": "admin", "verb": "list", "code": 403}));
    tenant
        .user("bob", &[])
        .request("GET", &maps)
        .header("impersonate-user", "ann")
        .send()
        .fails(403);
    expect(json!({"user": "bob", "impersonator": null, "code": 403}));
    tenant
        .admin
        .with_token("hunter2")
        .get("/version?hunter2")
        .fails(401);
    expect(json!({"tenant": null, "user": null, "path": "/version", "code": 401}));
    tenant
        .admin
        .get("/api/v1/namespaces/../secrets?hunter2")
        .fails(400);
    expect(json!({"verb": "invalid", "code": 400}));
    assert!(!gateway.log().contains("hunter2"));
}

#[test]
fn every_call_of_a_tenant_wide_list_is_in_the_clients_trace() {
    let tenant = Tenant::create();
    let parent = format!("00-{TRACE_ID}-b7ad6b7169203331-01");
    let (seen, calls) = std::sync::mpsc::channel();
    let upstream = stand_in(Host::shared(), move |request| {
        if let Some(parent) = request.headers().get("traceparent") {
            seen.send((
                request.uri().path().to_owned(),
                parent.clone(),
                request.headers().get("tracestate").cloned(),
            ))
            .unwrap();
        }
    });
    let replica = Gateway::builder(&Host::running(upstream)).start();
    let request = tenant
        .admin
        .at(&replica.url())
        .request("GET", "/api/v1/configmaps");
    request
        .header("traceparent", &parent)
        .header("tracestate", "a=b")
        .send()
        .ok();

    let paths = calls.try_iter().map(|(path, sent_parent, state)| {
        assert!(
            sent_parent == parent && state.is_some_and(|state| state == "a=b"),
            "{path}"
        );
        path
    });
    let [first, second] =
        ["default", "kube-system"].map(|name| tenant.host_path(&configmaps(name)));
    assert_eq!(
        paths.collect::<BTreeSet<_>>(),
        BTreeSet::from(["/api/v1/namespaces".into(), first, second])
    );
}
