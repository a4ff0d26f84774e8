//! What the chart's values bring into a virtual cluster, and out of it.

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_tests::{Client, Release, Value, json};

use crate::{
    chart::admin_of_ready,
    support::{Cluster, Json, Object, host},
};

const MANIFESTS: &str = "\u{feff}# The object comes before its namespace.\r
apiVersion: v1\r
kind: ConfigMap\r
metadata: {name: first, namespace: made}\r
---\r
---\r
apiVersion: v1\r
kind: Namespace\r
metadata: {name: made}\r
---\r
apiVersion: v1\r
kind: PodTemplate\r
metadata: {name: modes, namespace: made}\r
template: {spec: {containers: [{name: a, image: a}], volumes: [{name: a, secret: {secretName: a, defaultMode: 0400}}]}}\r
";

fn values() -> Value {
    let shown = |mappings: Value| json!({"enabled": true, "mappings": {"byName": mappings}});
    json!({
        "controlPlane": {"distro": {"k8s": {"apiServer": {"extraArgs": ["--default-not-ready-toleration-seconds=77"]}}}},
        "experimental": {"deploy": {"vcluster": {"manifests": MANIFESTS}}},
        "exportKubeConfig": {
            "context": "team",
            "additionalSecrets": [{"name": "deployer", "namespace": "platform", "server": "https://fed.example.com"}],
        },
        "networking": {"replicateServices": {"fromHost": [{"from": "platform/db", "to": "shop/postgres"}]}},
        "sync": {
            "toHost": {"pods": {"enforceTolerations": ["pool=tenants:NoSchedule"]}},
            "fromHost": {
                "configMaps": shown(json!({"platform/*": "settings/*"})),
                "secrets": shown(json!({"platform/registry": "shop/pull"})),
                "runtimeClasses": {"enabled": true},
            },
        },
    })
}

#[test]
fn vclusters_values_work_with_only_the_charts_rights() {
    host().create_namespace("platform");
    let on_host = |resource, name| Object::new(host(), resource, "platform", name);
    on_host("secrets", "registry").create(json!({"stringData": {"password": "one"}}));
    on_host("secrets", "private").create(json!({}));
    on_host("configmaps", "colours").create(json!({"data": {"sky": "blue"}}));
    let db = on_host("services", "db")
        .create(json!({"spec": {"selector": {"app": "db"}, "ports": [{"port": 5432}]}}));
    Object::new(host(), "runtimeclasses", "", "sandbox").create(json!({"handler": "runsc"}));

    let release = Release::new(host(), "kubeveil-syncer", "fed", "fed");
    release.apply(&values());
    let mut syncer = release.start("syncer");
    let admin = admin_of_ready(host(), "fed", &mut syncer);
    let inside = |resource, namespace, name| Object::new(&admin, resource, namespace, name);
    assert!(inside("configmaps", "made", "first").exists());
    inside("configmaps", "settings", "colours").becomes("data.sky", "blue");
    inside("services", "shop", "postgres").becomes("spec.clusterIP", db.text("spec.clusterIP"));
    assert!(!Object::new(host(), "services", "fed", "postgres-x-shop-x-fed").exists());
    let policy = Object::new(host(), "networkpolicies", "fed", "fed-isolation").get();
    let rule = policy.items("spec.egress").last().unwrap();
    assert_eq!(rule["to"][0].text("podSelector.matchLabels.app"), "db");
    assert_eq!(rule["ports"], json!([{"protocol": "TCP", "port": 5432}]));
    assert!(
        !inside("configmaps", "settings", "kube-root-ca.crt")
            .get()
            .has("metadata.labels")
    );
    inside("podtemplates", "made", "modes")
        .until(|made| made.at("template.spec.volumes")[0]["secret"]["defaultMode"] == 0o400);
    syncer
        .account
        .get(&on_host("secrets", "private").path)
        .fails(403);

    a_pod_uses_what_came_from_the_host(&admin);
    on_host("secrets", "registry").patch(json!({"stringData": {"password": "two"}}));
    Object::new(host(), "secrets", "fed", "pull-x-shop-x-fed")
        .becomes("data.password", STANDARD.encode("two"));
    on_host("configmaps", "colours").delete();
    inside("configmaps", "settings", "colours").goes();

    let exported = STANDARD
        .decode(on_host("secrets", "deployer").get().text("data.config"))
        .unwrap();
    let exported = String::from_utf8(exported).unwrap();
    assert!(
        exported.contains("current-context: \"team\"")
            && exported.contains("https://fed.example.com")
    );
    let deployer = Client::from_kubeconfig(&exported).at(admin.server());
    deployer
        .kubectl("--tls-server-name fed.example.com get namespaces")
        .ok();

    inside("configmaps", "made", "first").delete();
    on_host("secrets", "deployer").delete();
    drop(syncer);
    let mut syncer = release.start("syncer");
    let admin = admin_of_ready(host(), "fed", &mut syncer);
    assert!(!Object::new(&admin, "configmaps", "made", "first").exists());
}

fn a_pod_uses_what_came_from_the_host(admin: &Client) {
    Object::new(admin, "runtimeclasses", "", "sandbox").becomes("handler", "runsc");
    admin.wait_for_namespace("shop");
    let spec = json!({
        "runtimeClassName": "sandbox",
        "imagePullSecrets": [{"name": "pull"}],
        "containers": [{"name": "app", "image": "app"}],
    });
    let pod = Object::new(admin, "pods", "shop", "web");
    kubeveil_tests::eventually("admission to know the class", || {
        let body = json!({"metadata": {"name": "web"}, "spec": spec});
        admin.post("/api/v1/namespaces/shop/pods", &body).result()
    });
    assert_eq!(
        pod.get().items("spec.tolerations")[0]["tolerationSeconds"],
        77
    );

    let copy = Object::new(host(), "pods", "fed", "web-x-shop-x-fed").get();
    assert_eq!(copy.text("spec.runtimeClassName"), "sandbox");
    let enforced =
        json!({"key": "pool", "operator": "Equal", "value": "tenants", "effect": "NoSchedule"});
    assert!(copy.items("spec.tolerations").contains(&enforced), "{copy}");
}

#[test]
fn an_entry_shows_no_copy_and_no_token_and_is_cleaned_up_after() {
    host().create_namespace("offered");
    host().service_account_token("offered", "robot");
    let on_host = |name| Object::new(host(), "secrets", "offered", name);
    on_host("anothers")
        .create(json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "other"}}}));
    on_host("token").create(json!({
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
        "type": "kubernetes.io/service-account-token",
    }));
    on_host("exported").create(json!({"stringData": {"config": "", "client-key": ""}}));
    on_host("wanted").create(json!({}));

    let cluster = Cluster::new(host(), "picky", "picky")
        .with_config("")
        .with_fixed_rights()
        .started();
    let grant = "kubectl -n offered create role read --verb=list,watch --resource=secrets
        kubectl -n offered create rolebinding read --role=read --serviceaccount=picky:picky";
    host().bash(grant).ok();
    cluster.configure("fromHost: [{resource: secrets, from: offered/*, to: shop/*}]");
    let inside = |name| Object::new(cluster.admin(), "secrets", "shop", name);
    inside("wanted").get();
    cluster.module_is("host/secrets/offered/*:shop/*", "running", "");
    assert!(
        !inside("token").exists() && !inside("anothers").exists() && !inside("exported").exists()
    );

    inside("own").create(json!({}));
    cluster.configure("");
    inside("wanted").goes();
    assert!(inside("own").exists());
}
