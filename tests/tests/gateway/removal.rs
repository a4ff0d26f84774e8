//! Nothing goes on before what it has deleted is really gone, and nothing is left behind.

use std::{collections::BTreeSet, fs};

use kubeveil_tests::{
    Client, Gateway, Host, Output, PATIENCE, Process, Tenant, block_on, eventually, folder, json,
    run, tools, wait_until,
};

use crate::cli::as_client;

const BINDING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/kubeveil-services";
const HOLD: &str = "example.test/hold";

fn hold(client: &Client, path: &str) {
    client
        .patch(path, &json!({"metadata": {"finalizers": [HOLD]}}))
        .ok();
}

fn release(client: &Client, path: &str) {
    client
        .patch(path, &json!({"metadata": {"finalizers": null}}))
        .ok();
}

/// Returns the host's path of a ConfigMap that keeps the tenant's `default` from going.
fn plant_held_object(tenant: &Tenant) -> String {
    let maps = "/api/v1/namespaces/default/configmaps";
    tenant
        .admin
        .post(
            maps,
            &json!({"metadata": {"name": "held", "finalizers": [HOLD]}}),
        )
        .ok();
    tenant.host_path(&format!("{maps}/held"))
}

/// Every object of every kind, but for events.
fn inventory(host: &Host) -> BTreeSet<String> {
    let script = "kubectl get -A --no-headers -o custom-columns=:.kind,:.metadata.namespace,:.metadata.name \
        \"$(kubectl api-resources --verbs list,delete -o name | grep -v ^events | paste -sd,)\"";
    let listed = eventually("an inventory", || host.admin.bash(script).result());
    listed
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[track_caller]
fn assert_inventory(host: &Host, expected: &BTreeSet<String>) {
    assert_eq!(
        Vec::from_iter(inventory(host).symmetric_difference(expected)),
        [""; 0]
    );
}

#[test]
fn on_a_terminal_tenant_delete_asks_first() {
    let tenant = Tenant::create();
    let answered = |answer: &str| {
        let program = tools::under_test("kubeveil").get_program().to_owned();
        let mut terminal = tenant.host.command("script");
        terminal.args([
            "-qec",
            &format!("\"$PROGRAM\" tenant delete {}", tenant.name),
            "/dev/null",
        ]);
        Output::of(
            Process::with_input(terminal.env("PROGRAM", program), answer.as_bytes()),
            PATIENCE * 2,
        )
    };
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "7Gi"}}});
    let claim = json!({"metadata": {"name": "data"}, "spec": spec});
    tenant
        .admin
        .post("/api/v1/namespaces/default/persistentvolumeclaims", &claim)
        .ok();
    let declined = answered("n\n");
    assert!(
        declined.stdout.contains("--default/data (7Gi)"),
        "{declined:?}"
    );
    let listed = format!("Namespace {}", tenant.host_namespace("default"));
    assert!(
        declined.code == Some(1) && declined.stdout.contains(&listed),
        "{declined:?}"
    );
    tenant.admin.kubectl("create configmap still-there").ok();
    assert!(
        answered("y\n")
            .ok()
            .contains(&format!("tenant {} deleted", tenant.name))
    );
}

#[test]
fn tenant_delete_names_what_holds_it_and_can_be_run_again() {
    let tenant = Tenant::create();
    let held = plant_held_object(&tenant);
    let delete = format!("tenant delete {}", tenant.name);
    let interrupted = Process::spawn(&as_client(&tenant.host, &delete));
    interrupted.wait_for_output("waiting for ");
    drop(interrupted);

    eventually("the deadline's message to name the finalizer", || {
        let message = tenant
            .gateway()
            .kubeveil(&format!("{delete} --timeout 2s"))
            .fails("error: ");
        let expected = [
            "gave up after 2 s",
            &tenant.host_namespace("default"),
            "configmaps",
            HOLD,
        ];
        expected
            .iter()
            .all(|part| message.contains(part))
            .then_some(())
            .ok_or(message)
    });
    release(&tenant.host, &held);
    tenant.gateway().kubeveil(&delete).ok();
    assert!(
        !tenant
            .host
            .kubectl("get namespaces,tenants -o name")
            .ok()
            .contains(&tenant.name)
    );
    tenant
        .gateway()
        .kubeveil(&format!("{delete} --ignore-not-found"))
        .ok();
}

/// One story, because each new host is costly.
#[test]
fn an_upgrade_waits_until_a_deleted_component_is_really_gone() {
    let host = Host::start();
    let admin = &host.admin;
    let init = |flags: &str| as_client(&host.admin, &format!("init {flags}"));
    let uid = || admin.get(BINDING).ok()["metadata"]["uid"].clone();

    // Replicas start at once, and in a rollout with different files.
    let racers = [0, 1, 1, 2].map(|number| {
        let file = folder("config").join("gateway.yaml");
        let network = format!("network: {{blockedCIDRs: [192.0.2.{number}/32]}}");
        fs::write(
            &file,
            format!("apiVersion: kubeveil.dev/v1alpha1\n{network}\n"),
        )
        .unwrap();
        Process::spawn(init("--keep-newer").arg("--config").arg(file))
    });
    racers
        .into_iter()
        .for_each(|racer| drop(Output::of(racer, PATIENCE).ok()));
    let versions = "get validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,crds,namespaces,\
        secrets,configmaps -n kubeveil-system -o jsonpath={..metadata.generation}{..metadata.uid}{..data.rules}";
    admin.wait_for_namespace("kubeveil-system");
    let settled = admin.kubectl(versions).ok();
    run(&init("")).ok();
    assert_eq!(admin.kubectl(versions).ok(), settled);

    // A component of the old release is deleted, and lingers.
    admin
        .patch(BINDING, &json!({"spec": {"validationActions": ["Warn"]}}))
        .ok();
    hold(admin, BINDING);
    let binding =
        json!({"spec": {"policyName": "kubeveil-services", "validationActions": ["Deny"]}});
    let old = uid();
    admin.delete(BINDING).ok();
    let message = run(&init("--timeout 2s")).fails("must be gone before it is made again");
    assert!(
        message.contains(HOLD) && message.contains("kubeveil-services"),
        "{message}"
    );
    let mut upgrade = Process::spawn(&init(""));
    upgrade.wait_for_output(HOLD);
    assert_eq!((upgrade.status(), uid()), (None, old.clone()));
    release(admin, BINDING);
    Output::of(upgrade, PATIENCE).ok();
    assert_ne!(uid(), old);
    assert_eq!(admin.get(BINDING).ok()["spec"], binding["spec"]);

    replaces_what_it_cannot_update(&host);

    let record = "/api/v1/namespaces/kubeveil-system/configmaps/kubeveil-gateway";
    admin
        .patch(record, &json!({"data": {"revision": "999.0.0"}}))
        .ok();
    admin.delete(BINDING).ok();
    run(&init("")).fails("999.0.0");
    assert!(run(&init("--keep-newer")).ok().contains("a later release"));
    admin.get(BINDING).fails(404);
}

/// Kubernetes has no immutable field in today's manifests, so a policy of the host's makes one.
fn replaces_what_it_cannot_update(host: &Host) {
    let (admin, role) = (
        &host.admin,
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/kubeveil-tenant-admin",
    );
    let old = admin.patch(role, &json!({"rules": []})).ok();
    hold(admin, role);
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: ['*'], apiVersions: [v1], resources: [clusterroles], resourceNames: [kubeveil-tenant-admin], operations: [UPDATE]}
  validations:
  - {expression: 'dyn(object).?rules == dyn(oldObject).?rules', message: 'rules: field is immutable', reason: Invalid}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}";
    admin.kubectl_with_input("create -f -", policy).ok();
    let change = json!({"rules": [{"nonResourceURLs": ["/x"], "verbs": ["get"]}]});
    wait_until("the policy", || {
        admin
            .patch(&format!("{role}?dryRun=All"), &change)
            .text()
            .contains("immutable")
    });

    let mut upgrade = Process::spawn(&as_client(admin, "init"));
    upgrade.wait_for_output(HOLD);
    assert!(
        upgrade.status().is_none()
            && admin.get(role).ok()["metadata"]["deletionTimestamp"].is_string()
    );
    release(admin, role);
    Output::of(upgrade, PATIENCE).ok();
    let new = admin.get(role).ok();
    assert!(
        new["metadata"]["uid"] != old["metadata"]["uid"] && new["rules"][0].is_object(),
        "{new}"
    );
}

/// One story, because each new host is costly.
#[test]
fn uninstall_leaves_the_host_as_it_was() {
    let host = Host::start();
    let admin = &host.admin;
    let uninstall = |flags: &str| as_client(&host.admin, &format!("uninstall {flags}"));
    admin.create_namespace("taken--shop");
    ["default", "kube-node-lease", "kube-public", "kube-system"]
        .iter()
        .for_each(|name| admin.wait_for_namespace(name));
    let before = inventory(&host);
    assert!(
        before.contains("Namespace <none> taken--shop"),
        "{before:?}"
    );

    // With a gateway running, and a tenant that was refused a stranger's prefix.
    let gateway = Gateway::builder(&host).init().start();
    let tenant = Tenant::on(&gateway, json!({"quota": {"pods": 1}}));
    tenant.admin.create_namespace("shop");
    tenant
        .admin
        .kubectl("create clusterrole own --verb get --resource pods")
        .ok();
    let left_by_the_chart = json!({
        "metadata": {"name": "kubeveil-pods", "labels": {"kubeveil.dev/pod-service": "true"}},
        "spec": {"selector": {"a": "b"}, "ports": [{"port": 53}]},
    });
    admin
        .post(
            "/api/v1/namespaces/kubeveil-system/services",
            &left_by_the_chart,
        )
        .ok();
    let taken = json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": "taken"}});
    admin
        .post("/apis/kubeveil.dev/v1alpha1/tenants", &taken)
        .ok();
    let listed = run(&uninstall("")).fails("--yes");
    assert!(
        listed.contains(&format!("Namespace {}", tenant.host_namespace("shop"))),
        "{listed}"
    );
    assert!(
        run(&uninstall("--dry-run"))
            .ok()
            .contains("Secret kubeveil-system/kubeveil-ca\n")
    );
    tenant.admin.kubectl("get namespace shop").ok();
    run(&uninstall("--yes")).ok();
    assert_inventory(&host, &before);
    assert!(run(&uninstall("")).ok().contains("nothing to delete"));

    // With no gateway, through an interruption and a restart of the API server.
    gateway.kubeveil("init").ok();
    gateway.restart();
    let held = plant_held_object(&Tenant::on(&gateway, json!({})));
    gateway.kill();
    admin
        .bash(
            "kubectl -n kubeveil-system create deployment gw --image none --replicas 0
        kubectl -n kubeveil-system label deployment gw app.kubernetes.io/name=kubeveil
        kubectl -n kubeveil-system annotate deployment gw meta.helm.sh/release-name=prod
        kubectl -n kubeveil-system create secret generic theirs",
        )
        .ok();
    run(&uninstall("--yes")).fails("helm uninstall prod -n kubeveil-system");
    admin
        .kubectl("-n kubeveil-system delete deployment gw")
        .ok();
    eventually("the deadline's message to name the finalizer", || {
        let message = run(&uninstall("--yes --timeout 3s")).fails("a second run will go on");
        message.contains(HOLD).then_some(()).ok_or(message)
    });
    admin.get(BINDING).ok();
    let resumed = Process::spawn(&uninstall("--yes"));
    resumed.wait_for_output("waiting for ");
    host.control_plane().stop_api_server();
    resumed.wait_for_output("the last call failed");
    block_on(host.control_plane().restart_api_server()).unwrap();
    release(admin, &held);
    let output = Output::of(resumed, PATIENCE * 3);
    assert!(
        output
            .stderr
            .contains("stays, because it holds the Secret theirs"),
        "{output:?}"
    );
    output.ok();

    let labels = admin.get("/api/v1/namespaces/kubeveil-system").ok()["metadata"]["labels"].clone();
    assert_eq!(
        labels,
        json!({"kubernetes.io/metadata.name": "kubeveil-system"})
    );
    admin
        .kubectl("-n kubeveil-system delete secret theirs")
        .ok();
    run(&uninstall("--yes")).ok();
    assert_inventory(&host, &before);
}
