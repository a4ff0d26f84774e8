//! The container that writes `/etc/hosts` costs a pod nothing that it would miss.

use kubeveil_tests::json;

use super::Setting;
use crate::support::each;

#[test]
fn it_asks_for_little_and_runs_as_the_pods_user() {
    let tenant = Setting::shared().tenant(json!({}));
    let resources = json!({"requests": {"cpu": "2", "memory": "1Gi"}});
    let container = json!({"name": "main", "image": "a", "resources": resources, "securityContext": {"runAsUser": 1_000_650_000}});
    let pod =
        json!({"metadata": {"name": "db"}, "spec": {"subdomain": "db", "containers": [container]}});
    let spec = tenant.admin.post("/api/v1/namespaces/shop/pods", &pod).ok()["spec"].take();

    let ours = &spec["initContainers"][0];
    assert_eq!(
        ours["resources"]["requests"],
        json!({"cpu": "50m", "memory": "32Mi"})
    );
    assert_eq!(ours["securityContext"]["runAsUser"], 1_000_650_000);
    let volume = each(&spec["volumes"])
        .find(|volume| volume["name"] == ours["name"])
        .unwrap();
    assert_eq!(volume["emptyDir"], json!({"medium": "Memory"}));
}
