//! Crashes, downtime and a lost data folder.

use std::{collections::BTreeMap, thread, time::Duration};

use kubeveil_tests::{Client, Value, eventually, folder, json, query, run};

use crate::{
    storage::claim,
    support::{Cluster, Json, Object, collection, host},
};

const KINDS: [&str; 4] = ["pods", "services", "persistentvolumeclaims", "configmaps"];

/// Creates and deletes objects at random, until the server is gone.
fn churn(admin: &Client, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        let kind = KINDS[random.usize(..KINDS.len())];
        let name = format!("o{}", random.u8(..12));
        let mut object = match kind {
            "pods" => json!({"spec": {"containers": [{"name": "a", "image": "a"}]}}),
            "services" => json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
            "configmaps" => {
                json!({"metadata": {"annotations": {"vcluster.loft.sh/force-sync": "true"}}})
            }
            _ => claim("none"),
        };
        object.set("metadata.name", name.as_str());
        let request = match random.u8(..3) {
            0 => admin.request("DELETE", &format!("{}/{name}", collection(kind, "default"))),
            _ => admin
                .request("POST", &collection(kind, "default"))
                .json(&object),
        };
        if request.try_send().is_err() {
            return;
        }
    }
}

fn copies(cluster: &Cluster, kind: &str) -> Vec<Value> {
    let path = query(
        &collection(kind, &cluster.namespace),
        &[("labelSelector", "vcluster.loft.sh/namespace=default")],
    );
    host().get(&path).ok().items("items").to_vec()
}

/// Succeeds when every original has one copy and every copy an original. Returns the host's UID for
/// each claim's.
fn converged(cluster: &Cluster) -> Result<BTreeMap<String, String>, String> {
    for kind in KINDS {
        let entry = |uid: &str, object: &Value| {
            format!(
                "{uid} {} {}",
                object.at("spec.clusterIP"),
                object.at("spec.ports")
            )
        };
        let originals = cluster.admin().get(&collection(kind, "default")).ok();
        let originals = originals
            .items("items")
            .iter()
            .filter(|object| object.text("metadata.name").starts_with('o'));
        let mut wanted: Vec<_> = originals
            .map(|object| entry(object.text("metadata.uid"), object))
            .collect();
        let copies = copies(cluster, kind)
            .into_iter()
            .filter(|copy| copy.text("metadata.name").starts_with('o'));
        let mut found: Vec<_> = copies
            .map(|copy| entry(copy.annotation("vcluster.loft.sh/object-uid"), &copy))
            .collect();
        wanted.sort();
        found.sort();
        if wanted != found {
            return Err(format!("{kind}: {wanted:?} inside, {found:?} on the host"));
        }
    }
    if copies(cluster, "secrets").len() != copies(cluster, "pods").len() {
        return Err("each pod should have one Secret of tokens".into());
    }
    let uids = |copy: &Value| {
        (
            copy.annotation("vcluster.loft.sh/object-uid").into(),
            copy.text("metadata.uid").into(),
        )
    };
    Ok(copies(cluster, "persistentvolumeclaims")
        .iter()
        .map(uids)
        .collect())
}

#[test]
fn it_converges_after_each_sigkill_and_then_writes_nothing() {
    let mut cluster = Cluster::new(host(), "crashing", "crashing")
        .with_config("allow: {serviceTypes: [LoadBalancer]}")
        .started();
    let mut random = fastrand::Rng::with_seed(4);
    let mut claims = BTreeMap::new();
    for _ in 0..3 {
        let admin = cluster.admin().clone();
        let seeds = [random.u64(..), random.u64(..)];
        thread::scope(|scope| {
            let _writers = seeds.map(|seed| {
                let admin = &admin;
                scope.spawn(move || churn(admin, seed))
            });
            thread::sleep(Duration::from_millis(random.u64(500..2500)));
            cluster.kill();
        });
        cluster.start();
        for (original, copy) in eventually("convergence", || converged(&cluster)) {
            assert_eq!(
                claims.entry(original).or_insert(copy.clone()),
                &copy,
                "a claim was made anew"
            );
        }
    }
    assert!(!claims.is_empty(), "the churn did nothing");

    let space = cluster.space();
    let balancer = json!({"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [{"port": 80}]}});
    space.create("services", "balancer", balancer);
    space.pod("bound", json!({"subdomain": "mq"})).schedule();
    // The host would repeat its Events about pending claims, and each repeat is rightly copied.
    cluster
        .admin()
        .delete(&collection("persistentvolumeclaims", "default"))
        .ok();
    eventually("convergence", || {
        converged(&cluster)
            .and_then(|claims| claims.is_empty().then_some(()).ok_or("claims".into()))
    });
    let writes = || {
        cluster
            .log()
            .lines()
            .filter(|line| line.contains("calling") && !line.contains("GET"))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let settled = eventually("a quiet moment", || {
        let before = writes();
        thread::sleep(Duration::from_secs(5));
        if writes() == before {
            Ok(before)
        } else {
            Err("it still writes")
        }
    });
    assert!(!settled.is_empty(), "the log does not show writes");
    thread::sleep(Duration::from_secs(60));
    assert_eq!(writes()[settled.len()..], [""; 0]);
}

#[test]
fn an_upgrade_catches_up_and_a_mismatched_start_deletes_nothing() {
    let mut cluster = Cluster::new(host(), "resting", "resting")
        .version(33)
        .started();
    assert_eq!(cluster.admin().get("/version").ok()["minor"], "33");
    let space = cluster.space();
    let kept = space.pod("kept", json!({}));
    let lost = space.pod("lost", json!({}));
    let service = space.create(
        "services",
        "web",
        json!({"spec": {"ports": [{"port": 80}]}}),
    );
    lost.schedule();
    kept.schedule();
    let uid = kept.host.get()["metadata"]["uid"].take();
    let ip = service.host.get()["spec"]["clusterIP"].take();
    let mut orphan = json!({"metadata": kept.host.get()["metadata"], "spec": {"containers": [{"name": "a", "image": "a"}]}});
    orphan.remove("metadata.resourceVersion");
    orphan["metadata"]["annotations"]["vcluster.loft.sh/object-name"] = "orphan".into();
    let orphaned = space.pair("pods", "orphan").host;

    let mut process = cluster.take_process();
    process.signal("TERM");
    assert!(process.wait().success());
    lost.host.delete_within(0);
    service.host.delete();
    orphaned.create(orphan);
    let mut cluster = cluster.version(34).started();
    assert_eq!(cluster.admin().get("/version").ok()["minor"], "34");
    lost.inner.goes();
    orphaned.goes();
    service.host.becomes("spec.clusterIP", ip);

    cluster.kill_api_server();
    eventually("/readyz to fail", || {
        cluster
            .readiness()
            .err()
            .filter(|why| why.contains("virtual API server"))
            .ok_or(())
    });
    eventually("the API server to be back", || cluster.readiness());
    eventually("a write", || {
        cluster
            .admin()
            .patch(
                &kept.inner.path,
                &json!({"metadata": {"labels": {"a": "b"}}}),
            )
            .result()
    });
    kept.host.becomes("metadata.labels.a", "b");
    cluster.module_is("configmaps", "running", "cannot follow");

    cluster.kill();
    let mut elsewhere = Cluster::new(host(), "resting", "mistaken").version(34);
    elsewhere.data = std::mem::replace(&mut cluster.data, folder("empty"));
    run(&elsewhere.command()).fails(r#"belongs to the virtual cluster "resting/resting""#);
    for (kind, name) in [("secrets", "resting-certs"), ("services", "resting")] {
        assert!(!Object::new(host(), kind, "mistaken", name).exists());
    }
    std::fs::remove_file(elsewhere.data.join("owner")).unwrap();
    run(&elsewhere.command()).fails("/kept, but the host namespace has none");
    run(&cluster.command()).fails("--discard-host-objects");
    assert_eq!(kept.host.get()["metadata"]["uid"], uid);
    let mut cluster = cluster.flag("--discard-host-objects").started();
    kept.host.until(|copy| copy.is_terminating());
    kept.host.delete_within(0);

    let mut process = cluster.take_process();
    Object::new(host(), "services", "resting", "resting").delete();
    assert_eq!(process.wait().code(), Some(1));
    assert!(
        process
            .stderr()
            .contains("the host Service resting/resting was deleted")
    );
    for kind in ["pods", "services", "secrets"] {
        eventually("the host to collect everything", || {
            let left = kubeveil_tests::names(&host().get(&collection(kind, "resting")).ok());
            if left.is_empty() { Ok(()) } else { Err(left) }
        });
    }
}
