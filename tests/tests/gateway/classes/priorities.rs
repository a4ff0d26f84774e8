//! PriorityClasses.

use kubeveil_tests::{Tenant, Value, eventually, json};

use super::stored_class;
use crate::support::{each, text};

const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn class(name: &str, value: i32) -> Value {
    json!({"metadata": {"name": name}, "value": value})
}

fn pod(name: &str, class: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {"priorityClassName": class, "containers": [{"name": "main", "image": "none"}]},
    })
}

#[test]
fn a_class_reads_back_as_written_and_is_cut_down_on_the_host() {
    let (tenant, neighbour) = (Tenant::create(), Tenant::create());
    let admin = &tenant.admin;
    let made = admin.kubectl("create priorityclass high --value 1000000 --global-default");
    assert!(
        made.stderr.contains("spec.allow.maxPriority") && made.stderr.contains("globalDefault"),
        "{made:?}"
    );
    let shown = admin.get(&format!("{CLASSES}/high")).ok();
    assert_eq!(
        (&shown["value"], &shown["globalDefault"]),
        (&json!(1000000), &json!(true))
    );
    let stored = stored_class(&tenant, CLASSES, "high");
    assert_eq!(
        (&stored["value"], &stored["globalDefault"]),
        (&json!(0), &Value::Null)
    );

    let table = admin.kubectl("get priorityclasses").ok();
    let row = table.lines().find(|row| row.starts_with("high ")).unwrap();
    assert!(row.contains("1000000") && row.contains("true"), "{table}");
    assert!(table.contains("system-node-critical"), "{table}");
    let seen = neighbour.admin.get(CLASSES).ok();
    assert!(each(&seen["items"]).all(|class| !text(&class["metadata"]["name"]).ends_with("high")));

    let path = format!("{CLASSES}/high");
    admin.patch(&path, &json!({"description": "first"})).ok();
    assert!(
        admin
            .patch(&path, &json!({"value": 5}))
            .fails(422)
            .contains("may not be changed")
    );
    admin.post(CLASSES, &class("system-mine", 1)).fails(422);
    admin
        .post(CLASSES, &class("huge", 2_000_000_000))
        .fails(422);
    admin
        .delete(&format!("{CLASSES}/system-node-critical"))
        .fails(403);
    admin.delete(&path).ok();
    admin.get(&path).fails(404);
}

#[test]
fn pods_get_the_priority_that_is_allowed_now() {
    let tenant = Tenant::with_spec(json!({"allow": {"maxPriority": 100}}));
    let admin = &tenant.admin;
    for (name, value, effective) in [("low", -5, -5), ("fair", 50, 50), ("top", 5000, 100)] {
        admin.post(CLASSES, &class(name, value)).ok();
        let made = eventually("the host to know the class", || {
            admin.post(PODS, &pod(name, name)).result()
        });
        assert_eq!(made["spec"]["priorityClassName"], name);
        assert_eq!(made["spec"]["priority"], effective);
    }

    tenant.patch_spec(json!({"allow": {"maxPriority": 50}}));
    let dry = format!("{PODS}?dryRun=All");
    eventually("the lower allowance to count", || {
        let answer = admin.post(&dry, &pod("later", "top")).text();
        answer
            .contains("above spec.allow.maxPriority")
            .then_some(())
            .ok_or(answer)
    });
    admin.post(&dry, &pod("later", "fair")).ok();

    // A pod can still be written back when its class is gone.
    admin.delete(&format!("{CLASSES}/top")).ok();
    let path = format!("{PODS}/top");
    eventually("the update", || {
        admin.put(&path, &admin.get(&path).ok()).result()
    });

    let neighbour = Tenant::create().admin.unchecked();
    // Nothing tells a class that another tenant has from one that it lacks.
    let [existing, missing] = ["low", "lox"].map(|class| {
        let foreign = format!("host:{}", tenant.host_group(class));
        let answer = neighbour.post(PODS, &pod("web", &foreign));
        assert!(answer.status >= 400, "{answer:?}");
        answer.text().replace(class, "")
    });
    assert_eq!(existing.replace("lox", ""), missing.replace("low", ""));
    assert!(
        neighbour
            .post(PODS, &pod("web", "low"))
            .fails(403)
            .contains("no PriorityClass with name low")
    );
}

#[test]
fn a_workload_may_come_before_its_class() {
    let tenant = Tenant::create();
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod("web", "late")["spec"]});
    let deployment = json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    tenant
        .admin
        .post("/apis/apps/v1/namespaces/default/deployments", &deployment)
        .ok();
    let manifest =
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: late}, value: 7}";
    for _ in 0..2 {
        tenant
            .admin
            .kubectl_with_input("apply --server-side -f -", &format!("---\n{manifest}"))
            .ok();
    }
    eventually("a pod of the class", || {
        let pods = tenant.admin.get(PODS).ok();
        (pods["items"][0]["spec"]["priorityClassName"] == "late")
            .then_some(())
            .ok_or(pods)
    });
}
