//! A tenant with an operator moves to a second host, past a kill of each command.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kubeveil_tests::{
    Client, Gateway, Host, Process, Tenant, Webhook, eventually, folder, json, names, source,
    wait_until,
};

use super::{TENANTS, admin_of, command, kubeveil, owned_by, text_of};
use crate::own_kinds::{crd, install, object};
use crate::support::{configmaps, each};

const JARS: &str = "/apis/own.test/v1/namespaces/shop/jars";
const SECRETS: &str = "/api/v1/namespaces/shop/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";
const POLICIES: &str = "networkpolicy allow-tenant-and-outbound";
/// What must be the same on both hosts.
const LISTING: &str = "get -A -o name namespaces,crds,clusterroles,clusterrolebindings,ingressclasses,priorityclasses,\
    mutatingwebhookconfigurations,validatingwebhookconfigurations,roles,rolebindings,serviceaccounts,services,secrets,\
    deployments,statefulsets,networkpolicies,resourcequotas,jars.v1.own.test,vats.own.test";

fn helm(admin: &Client, verb: &str, greeting: &str) {
    let [demanding, broker] = ["parity/demanding", "parity/chart"].map(source);
    let script = format!(
        "helm {verb} operator {} -n shop --create-namespace; helm {verb} mq {} -n shop --set greeting={greeting}",
        demanding.display(),
        broker.display()
    );
    admin.bash(&script).ok();
}

/// What an operator leaves: a kind whose conversion needs it, a status, and objects with owners.
fn operate(tenant: &Tenant) {
    let admin = &tenant.admin;
    let mut jars = crd("Jar", "Namespaced");
    jars["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let mut later = jars["spec"]["versions"][0].clone();
    later["name"] = "v2".into();
    later["storage"] = false.into();
    jars["spec"]["versions"].as_array_mut().unwrap().push(later);
    let absent = Webhook::start(|_| None).by_service();
    jars["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"clientConfig": absent, "conversionReviewVersions": ["v1"]}});
    install(admin, &jars);
    install(admin, &crd("Vat", "Cluster"));

    let vat = admin
        .post("/apis/own.test/v1/vats", &object("Vat", "cellar"))
        .ok();
    let mut jar = object("Jar", "honey");
    jar["metadata"] = owned_by(&vat, "honey");
    let jar = admin.post(JARS, &jar).ok();
    admin
        .patch(
            &format!("{JARS}/honey/status"),
            &json!({"status": {"filled": true}}),
        )
        .ok();
    let password =
        json!({"metadata": owned_by(&jar, "honey"), "stringData": {"password": "made-once"}});
    admin.post(SECRETS, &password).ok();
    admin
        .kubectl("create deployment honey --image none -n shop")
        .ok();
    admin
        .patch(
            &format!("{DEPLOYMENTS}/honey"),
            &json!({"metadata": owned_by(&jar, "honey")}),
        )
        .ok();

    let mut leaving = object("Jar", "leaving");
    leaving["metadata"]["finalizers"] = json!(["own.test/empty"]);
    let leaving = admin.post(JARS, &leaving).ok();
    admin
        .post(SECRETS, &json!({"metadata": owned_by(&leaving, "leaving")}))
        .ok();
    admin.delete(&format!("{JARS}/leaving")).ok();
}

fn listing(admin: &Client) -> Vec<String> {
    let listed = admin.kubectl(LISTING).ok();
    // The shared host has classes and CRDs of other tests.
    let is_the_hosts = |line: &str| {
        [
            "customresourcedefinition.",
            "ingressclass.",
            "priorityclass.",
        ]
        .iter()
        .any(|kind| line.starts_with(kind))
            && !line.contains("demanding")
            && !line.contains("own.test")
    };
    listed
        .lines()
        .filter(|line| !is_the_hosts(line))
        .map(String::from)
        .collect()
}

#[test]
fn a_tenant_with_an_operator_moves_to_a_second_host() {
    let tenant = Tenant::with_spec(json!({"namespaceLimit": 7}));
    let name = &tenant.name;
    let old = &tenant.admin;
    helm(old, "install", "hello");
    operate(&tenant);
    old.bash(&format!(
        r#"kubectl delete {POLICIES} -n default
        kubectl patch {POLICIES} -n kube-system --type json -p '[{{"op": "remove", "path": "/spec/egress"}}]'
        kubectl patch serviceaccount default -n shop -p '{{"imagePullSecrets": [{{"name": "registry"}}]}}'
        kubectl label namespace default team=shop pod-security.kubernetes.io/enforce=restricted --overwrite
        kubectl create job import --image none -n shop
        kubectl run bare --image none -n shop"#
    ))
    .ok();
    for number in 0..120 {
        old.post(
            &configmaps("shop"),
            &json!({"metadata": {"name": format!("page-{number}")}}),
        )
        .ok();
    }
    let count = |admin: &Client, path: &str| names(&admin.get(path).ok()).len();
    wait_until("the controllers' pods", || count(old, "/api/v1/pods") == 6);
    let mut before = listing(old);
    before.retain(|line| !line.ends_with("/leaving"));

    let file = folder("backup").join("acme.backup");
    let said = kubeveil(
        tenant.gateway(),
        &format!("tenant backup {name} -o {}", file.display()),
    );
    assert!(
        said.stderr.contains("volumes is not in the backup"),
        "{said:?}"
    );
    old.check("the backup", text_of(&file).as_bytes());
    tenant.host.delete(&format!("{TENANTS}/{name}")).ok();

    let second = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let host = &second.host().admin;
    let restore = format!("tenant restore {name} -f {}", file.display());
    kubeveil(&second, &format!("{restore} --keep-credentials")).fails("no record");
    let killed = Process::spawn(&command(&second, host, &restore));
    eventually("a part of the restore", || {
        host.get(&tenant.host_path(&format!("{}/page-0", configmaps("shop"))))
            .result()
            .map_err(|_| killed.stderr())
    });
    drop(killed);
    kubeveil(&second, &restore).ok();

    let new = admin_of(&second, name);
    eventually("the same objects", || {
        let after = listing(&new);
        let only_in = |one: &[String], other: &[String]| {
            Vec::from_iter(one.iter().filter(|line| !other.contains(line)).cloned())
        };
        (after == before)
            .then_some(())
            .ok_or((only_in(&before, &after), only_in(&after, &before)))
    });
    wait_until("each pod once", || count(&new, "/api/v1/pods") == 6);
    assert_eq!(count(&new, "/apis/apps/v1/replicasets"), 2);
    assert_eq!(count(&new, &configmaps("shop")), 122);
    assert_eq!(
        host.get(&format!("{TENANTS}/{name}")).ok()["spec"],
        json!({"namespaceLimit": 7})
    );

    let jar = new.get(&format!("{JARS}/honey")).ok();
    let vat = new.get("/apis/own.test/v1/vats/cellar").ok();
    assert_eq!(jar["status"], json!({"filled": true}));
    for (collection, owner) in [(JARS, &vat), (SECRETS, &jar), (DEPLOYMENTS, &jar)] {
        let metadata = new.get(&format!("{collection}/honey")).ok()["metadata"].take();
        assert_eq!(
            metadata["ownerReferences"],
            owned_by(owner, "honey")["ownerReferences"]
        );
        assert!(
            metadata["annotations"]["kubeveil.dev/restoring"].is_null(),
            "{metadata}"
        );
    }
    let starter = new
        .kubectl(&format!("get {POLICIES} -n kube-system -o json"))
        .json();
    assert!(starter["spec"]["egress"].is_null(), "{starter}");
    let account = new
        .get("/api/v1/namespaces/shop/serviceaccounts/default")
        .ok();
    assert_eq!(each(&account["imagePullSecrets"]).count(), 1);
    let labels = host
        .get(&tenant.host_path("/api/v1/namespaces/default"))
        .ok()["metadata"]["labels"]
        .take();
    assert_eq!(
        [
            &labels["team"],
            &labels["pod-security.kubernetes.io/enforce"]
        ],
        ["shop", "restricted"]
    );

    // Each chart changes a field of its own, which is a conflict if another manager has it.
    helm(&new, "upgrade", "again");
    assert!(
        kubeveil(&second, &restore)
            .ok()
            .contains(": 0 objects created")
    );
    assert_eq!(
        new.get(&format!("{}/mq", configmaps("shop"))).ok()["data"]["index.html"],
        "again"
    );

    // While the gateway is stopped, a backup has its draft, and cannot finish.
    let earlier = fs::read(&file).unwrap();
    let files = || {
        Vec::from_iter(
            fs::read_dir(file.parent().unwrap())
                .unwrap()
                .map(Result::unwrap),
        )
    };
    let backup = format!("tenant backup {name} -o {}", file.display());
    second.signal("STOP");
    let killed = Process::spawn(&command(&second, host, &backup));
    wait_until("the draft", || files().len() == 2);
    drop(killed);
    second.signal("CONT");
    assert!(
        files()
            .iter()
            .all(|one| one.metadata().unwrap().permissions().mode() & 0o777 == 0o600)
    );
    assert_eq!(fs::read(&file).unwrap(), earlier);
    kubeveil(&second, &backup).ok();
    assert!(files().len() == 1 && text_of(&file).contains("sh.helm.release.v1.mq.v2"));
}
