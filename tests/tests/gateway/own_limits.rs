//! A team learns of its limits before it runs into them: by kubectl, by warnings, and by `kubeveil check`.

use kubeveil_tests::{Output, PATIENCE, Process, Tenant, Value, eventually, json, names};

use crate::support::{each, text};

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

fn workload(kind: &str, name: &str, mut spec: Value) -> Value {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "main", "image": "none"}]);
    }
    let labels = json!({"app": name});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}

fn check(tenant: &Tenant<'_>, flags: &[&str], objects: &[Value]) -> Output {
    let input: String = objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect();
    let mut command = tenant
        .host
        .command(tenant.gateway().command().get_program());
    command.args(["check", "-f", "-"]).args(flags);
    Output::of(Process::with_input(&command, input.as_bytes()), PATIENCE)
}

#[test]
fn a_team_reads_its_own_limits_and_nothing_else() {
    let spec =
        json!({"owner": "a-host-user", "quota": {"pods": 5}, "allow": {"tolerations": ["gpu"]}});
    let (tenant, neighbour) = (Tenant::with_spec(spec), Tenant::create());
    let admin = &tenant.admin;
    let path = format!("{TENANTS}/{}", tenant.name);
    tenant
        .host
        .patch(
            &path,
            &json!({"metadata": {"annotations": {"note": "a-host-note"}}}),
        )
        .ok();
    admin.kubectl("run web --image none").ok();

    let shown = eventually("the pod to be counted", || {
        let shown = admin.get(&path).ok();
        if shown["status"]["quota"]["used"]["pods"] == "1" {
            Ok(shown)
        } else {
            Err(shown)
        }
    });
    assert_eq!(shown["spec"]["quota"], json!({"pods": 5}));
    assert_eq!(shown["spec"]["allow"]["tolerations"], json!(["gpu"]));
    assert_eq!(shown["spec"]["namespaceLimit"], 200);
    assert_eq!(names(&admin.get(TENANTS).ok()), [&*tenant.name]);
    let watched = admin
        .watch(&format!("{TENANTS}?watch=1"))
        .event()
        .to_string();
    let printed = ["describe tenant", "get tenants -o yaml", "get tenants"]
        .map(|command| admin.kubectl(command).ok());
    for output in printed.iter().chain([&watched]) {
        assert!(output.contains(&tenant.name), "{output}");
        assert!(
            !output.contains("a-host-") && !output.contains(&neighbour.name),
            "{output}"
        );
    }

    admin
        .get(&format!("{TENANTS}/{}", neighbour.name))
        .fails(404);
    admin
        .patch(&path, &json!({"spec": {"podSecurity": "privileged"}}))
        .fails(403);
    admin.delete(&path).fails(403);
    tenant.user("nobody", &[]).get(&path).fails(403);
}

#[test]
fn a_workload_whose_pods_will_be_refused_gets_a_warning() {
    let tenant = Tenant::with_spec(
        json!({"namespaceQuota": {"pods": 1, "requests.ephemeral-storage": "1Gi"}}),
    );
    let apply = |object: &Value| {
        let output = tenant
            .admin
            .kubectl_with_input("apply -f -", &object.to_string());
        assert_eq!(output.code, Some(0), "{output:?}");
        output.stderr
    };
    let mut set = workload(
        "StatefulSet",
        "db",
        json!({
            "serviceAccountName": "later",
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "containers": [{"name": "main", "image": "none", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
        }),
    );
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    assert!(apply(&set).contains("its pods will be refused: a pod can tolerate only"));

    let large = json!([{"name": "main", "image": "none", "resources": {"requests": {"ephemeral-storage": "2Gi"}}}]);
    let warned = apply(&workload(
        "Deployment",
        "large",
        json!({"containers": large}),
    ));
    assert!(
        warned.contains("its pods will be refused: exceeded quota"),
        "{warned}"
    );
    let warned = apply(&workload("DaemonSet", "agent", json!({"hostPID": true})));
    assert_eq!(warned.matches("PodSecurity").count(), 1, "{warned}");

    // Its own pod fills the quota, which is no cause for a warning.
    assert_eq!(apply(&workload("Deployment", "web", json!({}))), "");
    let changed = workload(
        "Deployment",
        "web",
        json!({"priorityClassName": "system-node-critical"}),
    );
    assert!(apply(&changed).contains("allow.priorityClasses"));
}

#[test]
fn check_lists_each_refusal_with_its_remedy_and_changes_nothing() {
    let tenant = Tenant::create();
    let mut fine = workload("Deployment", "fine", json!({"priorityClassName": "high"}));
    fine["metadata"]["namespace"] = "later".into();
    let accepted = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}),
        fine,
        json!({"apiVersion": RBAC, "kind": "Role", "metadata": {"name": "reader"}}),
        json!({"apiVersion": RBAC, "kind": "RoleBinding", "metadata": {"name": "reader"}, "roleRef": {"kind": "Role", "name": "reader"}}),
        crate::own_kinds::crd("Queue", "Namespaced"),
        crate::own_kinds::object("Queue", "first"),
    ];
    let refused = [
        workload(
            "DaemonSet",
            "agent",
            json!({"hostPID": true, "tolerations": [{"operator": "Exists"}]}),
        ),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "edge"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}),
        json!({"apiVersion": "absent.test/v1", "kind": "Thing", "metadata": {"name": "one"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "real?fieldManager=me#"}, "data": {}}),
    ];
    let url = tenant.gateway().url();
    let flags = ["--tenant", &tenant.name, "--server", &url, "-o", "json"];
    let output = check(&tenant, &flags, &[&accepted[..], &refused].concat());
    assert_eq!(output.code, Some(1), "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let expected = [
        ("warning", "PriorityClass/high", "spec.allow.maxPriority"),
        ("unchecked", "Queue/first", "check again"),
        ("refused", "DaemonSet/agent", "spec.podSecurity"),
        ("refused", "DaemonSet/agent", "spec.allow.tolerations"),
        ("refused", "Service/edge", "spec.allow.serviceTypes"),
        ("refused", "Thing/one", "CRD"),
        (
            "refused",
            "ConfigMap/real?fieldManager=me#",
            "change the object",
        ),
    ];
    assert_eq!(
        each(&report["findings"]).count(),
        expected.len(),
        "{report:#}"
    );
    for (found, (verdict, object, remedy)) in each(&report["findings"]).zip(expected) {
        assert!(
            found["verdict"] == verdict
                && found["object"] == object
                && text(&found["remedy"]).contains(remedy),
            "{found}"
        );
    }

    let own = tenant.admin.kubeconfig();
    let passed = check(&tenant, &["--kubeconfig", own.to_str().unwrap()], &accepted).ok();
    assert!(
        passed.ends_with("7 objects: 0 refusals, 1 warnings, 1 not checked\n"),
        "{passed}"
    );
    check(&tenant, &[], &accepted).fails("--tenant");

    tenant.admin.get("/api/v1/namespaces/later").fails(404);
    tenant
        .admin
        .get("/apis/scheduling.k8s.io/v1/priorityclasses/high")
        .fails(404);
    assert!(names(&tenant.admin.get(DEPLOYMENTS).ok()).is_empty());
}
