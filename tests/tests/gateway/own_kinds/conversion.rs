//! Conversion webhooks, which the gateway relays.

use kubeveil_tests::{Gateway, Host, Tenant, Value, Webhook, eventually, json, names, wait_until};

use super::{CRDS, GROUP, apply, await_established, crd, install, object, path_of, version};
use crate::support::{discover, each, text};

const OLD: &str = "/apis/own.test/v1/namespaces/default/jars";
const NEW: &str = "/apis/own.test/v2/namespaces/default/jars";

/// `size` in v1 is `volume` in v2.
fn convert(request: &Value) -> Option<Value> {
    let (from, to) = match text(&request["desiredAPIVersion"]) {
        "own.test/v2" => ("size", "volume"),
        _ => ("volume", "size"),
    };
    let converted = each(&request["objects"]).cloned().map(|mut jar| {
        jar["apiVersion"] = request["desiredAPIVersion"].clone();
        let amount = jar.as_object_mut().unwrap().remove(from);
        jar[to] = amount.unwrap_or_default();
        jar
    });
    Some(json!({"result": {"status": "Success"}, "convertedObjects": Vec::from_iter(converted)}))
}

fn conversion(client_config: Value) -> Value {
    json!({"strategy": "Webhook", "webhook": {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}})
}

fn jars(client_config: Option<Value>) -> Value {
    let mut jars = crd("Jar", "Namespaced");
    jars["spec"]["versions"] = json!([version("v1", true), version("v2", false)]);
    if let Some(config) = client_config {
        jars["spec"]["conversion"] = conversion(config);
    }
    jars
}

fn jar(name: &str) -> Value {
    let mut jar = object("Jar", name);
    jar["size"] = 3.into();
    jar
}

fn with_loopback() -> Value {
    json!({"allow": {"webhookHosts": ["127.0.0.1"]}})
}

/// The host's path for the jars in `default`.
fn on_host(tenant: &Tenant, version: &str) -> String {
    format!(
        "/apis/{}/{version}/namespaces/{}/jars",
        tenant.host_group(GROUP),
        tenant.host_namespace("default")
    )
}

#[test]
fn a_service_is_called_in_the_tenants_names_and_our_version_stays_hidden() {
    let tenant = Tenant::create();
    let webhook = Webhook::start(convert);
    tenant.run_webhook(&webhook);
    let jars = jars(Some(webhook.by_service()));
    install(&tenant.admin, &jars);
    tenant.admin.post(OLD, &jar("a")).ok();

    let converted = tenant.admin.get(&format!("{NEW}/a")).ok();
    assert_eq!(
        (&converted["apiVersion"], &converted["volume"]),
        (&json!("own.test/v2"), &json!(3))
    );
    let seen = Value::from(webhook.requests());
    assert_eq!(seen[0]["objects"][0]["metadata"]["namespace"], "default");
    assert!(!seen.to_string().contains(&tenant.name), "{seen}");

    let read = tenant.admin.get(&path_of(&jars)).ok();
    assert_eq!(read["spec"]["versions"], jars["spec"]["versions"]);
    assert_eq!(
        read["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["port"],
        443
    );
    tenant
        .admin
        .get("/apis/own.test/v9999/namespaces/default/jars")
        .fails(404);
    tenant.admin.get("/apis/own.test/v9999").fails(404);
    assert_eq!(
        tenant.admin.get("/apis/own.test").ok()["preferredVersion"]["version"],
        "v2"
    );
    assert!(
        discover(&tenant.admin)
            .iter()
            .all(|resource| resource.version != "v9999")
    );

    // The host writes finalizers through its version, which must lose nothing.
    let hidden = format!("{}/a", on_host(&tenant, "v9999"));
    tenant
        .host
        .patch(&hidden, &json!({"metadata": {"labels": {"a": "b"}}}))
        .ok();
    let mut stored = tenant.admin.get(&format!("{OLD}/a")).ok();
    assert_eq!(stored["metadata"]["labels"]["a"], "b");
    stored["metadata"] = json!({"name": "a"});
    assert_eq!(stored, jar("a"));
}

#[test]
fn a_webhook_that_is_patched_in_later_leaves_the_versions_to_their_manager() {
    let tenant = Tenant::with_spec(with_loopback());
    let webhook = Webhook::start(convert);
    let mut jars = jars(None);
    let apply = |crd: &Value| {
        tenant
            .admin
            .kubectl_with_input("apply --server-side -f -", &crd.to_string())
            .ok()
    };
    apply(&jars);
    await_established(&tenant.admin, &jars);
    tenant.admin.post(OLD, &jar("a")).ok();

    tenant
        .admin
        .patch(
            &path_of(&jars),
            &json!({"spec": {"conversion": conversion(webhook.by_url())}}),
        )
        .ok();
    let volume = || {
        tenant
            .admin
            .get(&format!("{NEW}/a"))
            .result()
            .map(|jar| jar["volume"].clone())
            .ok()
    };
    wait_until("the conversion", || volume() == Some(json!(3)));
    jars["spec"]["versions"][1]["deprecated"] = true.into();
    apply(&jars);
    wait_until("the conversion to stay", || volume() == Some(json!(3)));

    tenant
        .admin
        .patch(&path_of(&jars), &json!({"spec": {"conversion": null}}))
        .ok();
    wait_until("its end", || volume() == Some(Value::Null));
    wait_until("our version to go", || {
        tenant.host.get(&on_host(&tenant, "v9999")).status == 404
    });
}

#[test]
fn the_gateway_dials_nothing_but_the_tenants_pods_and_its_allowed_hosts() {
    let tenant = Tenant::create();
    let webhook = Webhook::start(convert);
    let refusal = tenant
        .admin
        .post(CRDS, &jars(Some(webhook.by_url())))
        .fails(403);
    assert!(refusal.contains("spec.allow.webhookHosts"), "{refusal}");
    let mut above = jars(None);
    above["spec"]["versions"][1]["name"] = "v10000".into();
    assert!(tenant.admin.post(CRDS, &above).fails(422).contains("v9999"));

    // A neighbour has a Service of that name, and this tenant has none.
    Tenant::create().run_webhook(&webhook);
    install(&tenant.admin, &jars(Some(webhook.by_service())));
    let failure = tenant
        .admin
        .post(
            NEW,
            &json!({"apiVersion": "own.test/v2", "kind": "Jar", "metadata": {"name": "a"}}),
        )
        .fails(500);
    assert!(failure.contains(r#"service "hook" not found"#), "{failure}");

    // Its certificate is from another CA than the one in the CRD.
    let impostor = Webhook::start(convert);
    tenant.run_webhook(&impostor);
    wait_until("the certificate to be refused", || {
        let jar = json!({"apiVersion": "own.test/v2", "kind": "Jar", "metadata": {"name": "a"}});
        tenant
            .admin
            .post(NEW, &jar)
            .fails(500)
            .contains("certificate")
    });
    assert!(webhook.requests().is_empty() && impostor.requests().is_empty());
}

/// On a host of its own, since a fault here stops the deletion of every namespace.
#[test]
fn a_broken_conversion_holds_up_no_namespace_and_an_outage_only_while_it_lasts() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let tenant = Tenant::on(&gateway, with_loopback());
    let neighbour = Tenant::on(&gateway, json!({}));
    let host = &tenant.host;
    let is_gone =
        |namespace: &str| host.get(&format!("/api/v1/namespaces/{namespace}")).status == 404;
    let delete = |tenant: &Tenant, name: &str| {
        tenant
            .admin
            .delete(&format!("/api/v1/namespaces/{name}"))
            .ok();
        wait_until("the namespace to go", || {
            is_gone(&tenant.host_namespace(name))
        });
    };

    let webhook = Webhook::start(|_| None);
    let mut definition = jars(Some(webhook.by_url()));
    definition["spec"]["versions"][1]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"volume": {"type": "integer"}}});
    install(&tenant.admin, &definition);
    tenant.admin.create_namespace("cellar");
    neighbour.admin.create_namespace("shed");
    tenant
        .admin
        .post("/apis/own.test/v1/namespaces/cellar/jars", &jar("a"))
        .ok();
    let mut deep = jar("deep").to_string();
    deep.replace_range(
        ..1,
        &format!(r#"{{"nest":{}{},"#, "[".repeat(500), "]".repeat(500)),
    );
    assert_eq!(
        tenant
            .admin
            .request("POST", OLD)
            .body("application/json", deep)
            .send()
            .status,
        201
    );
    delete(&neighbour, "shed");
    delete(&tenant, "cellar");

    // A default that comes later swells an object past what the gateway takes.
    let mut swelling = jar("swelling");
    swelling["lids"] = json!(vec![json!({}); 400]);
    tenant.admin.post(OLD, &swelling).ok();
    let maps = "/api/v1/namespaces/default/configmaps";
    let owner = tenant
        .admin
        .post(maps, &json!({"metadata": {"name": "owner"}}))
        .ok();
    let mut owned = jar("owned");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    tenant.admin.post(OLD, &owned).ok();
    let label = json!({"type": "string", "default": "a".repeat(10_000)});
    let lids =
        json!({"type": "array", "items": {"type": "object", "properties": {"label": label}}});
    let mut versions = definition["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"] = json!({"lids": lids});
    tenant
        .admin
        .patch(
            &path_of(&definition),
            &json!({"spec": {"versions": versions}}),
        )
        .ok();
    neighbour.admin.create_namespace("barn");
    delete(&neighbour, "barn");
    eventually("the kind to be halted", || {
        match tenant.admin.get(&format!("{OLD}/none")) {
            halted if halted.status == 503 && halted.text().contains("too large") => Ok(()),
            other => Err(other),
        }
    });

    // The garbage collector writes through the highest version, and v2 would prune the size.
    tenant
        .admin
        .delete(&format!("{maps}/owner?propagationPolicy=Orphan"))
        .ok();
    wait_until("the jar to be orphaned", || {
        tenant.admin.get(&format!("{maps}/owner")).status == 404
    });
    assert_eq!(
        host.get(&format!("{}/owned", on_host(&tenant, "v9999")))
            .ok()["size"],
        3
    );

    tenant.admin.delete(&format!("{OLD}/swelling")).ok();
    apply(&tenant.admin, "chart&force=true", &definition).ok();
    let orphan = eventually("the kind to be back", || {
        tenant.admin.get(&format!("{OLD}/owned")).result()
    });
    assert_eq!(orphan["size"], 3);
    eventually("its conversion to be back", || {
        let jar = host
            .get(&format!("{}/owned", on_host(&tenant, "v9999")))
            .result()
            .unwrap_or_default();
        jar["kubeveil.dev/apiVersion"]
            .is_string()
            .then_some(())
            .ok_or(jar)
    });
    wait_until("the host's cache of the kind", || {
        host.get(&format!("{}?limit=0", on_host(&tenant, "v9999")))
            .status
            == 200
    });

    gateway.kill();
    assert_eq!(
        host.get(&format!("{}/deep", on_host(&tenant, "v9999")))
            .status,
        500
    );
    host.create_namespace("spare");
    host.delete("/api/v1/namespaces/spare").ok();
    gateway.restart();
    wait_until("the namespace to go after the outage", || is_gone("spare"));

    gateway.kill();
    gateway.kubeveil("uninstall --yes").ok();
    assert_eq!(names(&host.get(CRDS).ok()), Vec::<String>::new());
}
