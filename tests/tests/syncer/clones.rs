//! A snapshot that is restored under another name.

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_tests::{folder, json, run};

use crate::{
    snapshots::snapshot,
    storage::{claim, volume},
    support::{Cluster, Json, Object, Space, host},
};

const PORTS: &str = "allow: {serviceTypes: [NodePort]}";

#[test]
fn a_clone_runs_beside_its_source_and_shares_nothing_with_it() {
    let source = Cluster::new(host(), "source", "source")
        .with_config(PORTS)
        .started();
    let space = source.space_named("shop");
    let spec = json!({"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = space.create("services", "web", json!({"spec": spec}));
    Object::new(host(), "persistentvolumes", "", "cloned").create(volume("cloned"));
    let data = space.create("persistentvolumeclaims", "data", claim("cloned"));
    data.inner.becomes("status.phase", "Bound");
    let pod = space.pod("web", json!({}));
    pod.schedule();
    let legacy = json!({
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}},
        "type": "kubernetes.io/service-account-token",
    });
    let token = space
        .create("secrets", "token", legacy)
        .inner
        .until(|secret| secret.has("data.token"));
    let before = [&pod, &data, &service].map(|pair| pair.host.get());

    let file = folder("snapshots").join("source");
    run(&snapshot("save", &file, &source)).ok();
    let mut clone = Cluster::new(host(), "twin", "source").with_config("");
    let restore = || {
        let mut command = snapshot("restore", &file, &clone);
        command.args(["--name=twin", "--yes"]);
        command
    };
    run(&restore()).ok();
    run(&restore()).fails("--clone replaces them");
    run(restore().arg("--clone")).ok();
    run(&clone.command()).fails("give the clone's Service shop/web an address");
    clone.configure(PORTS);
    clone.start();

    let twin = Space {
        cluster: &clone,
        name: "shop".into(),
    };
    let own = twin.pair("services", "web");
    let [inner, copy] = [own.inner.get(), own.host.get()];
    assert_eq!(
        [&inner["spec"]["clusterIP"], &inner["spec"]["ports"]],
        [&copy["spec"]["clusterIP"], &copy["spec"]["ports"]]
    );
    assert_ne!(
        inner.text("spec.clusterIP"),
        before[2].text("spec.clusterIP")
    );

    let fresh = twin.pair("persistentvolumeclaims", "data");
    assert!(
        !fresh.host.get().has("spec.volumeName")
            && fresh.inner.get().text("status.phase") == "Pending"
    );
    let again = twin.pair("pods", "web");
    let dns = Object::new(
        host(),
        "services",
        "source",
        "kube-dns-x-kube-system-x-twin",
    )
    .get();
    assert_eq!(
        again.host.get().items("spec.dnsConfig.nameservers")[0],
        dns["spec"]["clusterIP"]
    );
    assert!(!again.inner.get().has("spec.nodeName"));
    again.schedule();

    let renewed = twin
        .pair("secrets", "token")
        .inner
        .until(|secret| secret.has("data.token"));
    let as_text = |secret: &kubeveil_tests::Value| {
        String::from_utf8(STANDARD.decode(secret.text("data.token")).unwrap()).unwrap()
    };
    clone
        .admin()
        .with_token(&as_text(&renewed))
        .get("/api")
        .ok();
    clone
        .admin()
        .with_token(&as_text(&token))
        .get("/api")
        .fails(401);
    source
        .admin()
        .with_token(&as_text(&renewed))
        .get("/api")
        .fails(401);
    assert_ne!(clone.admin().ca(), source.admin().ca());

    own.delete();
    let after = [&pod, &data, &service].map(|pair| pair.host.get());
    assert_eq!(
        after.each_ref().map(Json::uid),
        before.each_ref().map(Json::uid)
    );
}
