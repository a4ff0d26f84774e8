//! The image, installed by the chart on the lab's emulated worker.

mod adoption;
mod operator;

use std::{
    env,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, runtime::watcher};
use kubeveil_tests::{
    Client, Lab, Output, Process, Release, Value, block_on, eventually, json, source,
};
use tokio::task::JoinSet;

use crate::chart::{admin_of, data_outlives_the_release};

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn the_chart_runs_the_image_and_loses_nothing() {
    let lab = Lab::join();
    let host = &lab.admin;
    let url = lab.node_port_url();
    let release = Release::new(host, "kubeveil", "kubeveil", "kubeveil-system");
    let mut values = json!({
        "service": {"type": "NodePort", "nodePort": Lab::NODE_PORT},
        "webhook": {"url": url},
        "tenants": [{"name": "acme"}, {"name": "globex", "spec": {"podSecurity": "restricted"}}],
    });
    release.apply(&values);
    await_replicas(host, &url);
    let admin = admin_of(host, "acme", &url);
    let restricted = admin_of(host, "globex", &url);
    for cases in ["everyday", "streams"] {
        assert_parity(host, &[&admin], cases);
    }
    a_restricted_pod_has_its_full_name_and_lists_its_own_namespace(&restricted);
    values["tenants"][1]["spec"]["podSecurity"] = "baseline".into();
    release.apply(&values);
    host.kubectl(
        "wait --for=jsonpath={.status.conditions[0].observedGeneration}=2 tenant/globex --timeout=170s",
    )
    .ok();
    assert_parity(host, &[&admin, &restricted], "pod-view");

    let names = |pods: Vec<Value>| {
        pods.into_iter()
            .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
    };
    assert_informer_misses_nothing(host, &admin, "upgrade", || {
        let old: Vec<_> = names(release.pods())
            .map(|name| format!("pod/{name}"))
            .collect();
        values["tlsSANs"] = json!(["k8s.example.com"]);
        release.apply(&values);
        Lab::wait(
            host,
            &format!("-n kubeveil-system wait --for=delete {}", old.join(" ")),
        );
        await_replicas(host, &url);
    });
    // One after the other, so the one that has the informer's watch is among them.
    assert_informer_misses_nothing(host, &admin, "loss", || {
        for name in names(release.pods()) {
            // That is less than the shutdown delay, so it ends by SIGKILL with its connections
            // open.
            Lab::wait(
                host,
                &format!("-n kubeveil-system delete pod {name} --grace-period=1"),
            );
            await_replicas(host, &url);
        }
    });

    host.kubectl("-n kubeveil-system scale deployment/kubeveil --replicas=0")
        .ok();
    Lab::wait(
        host,
        "-n kubeveil-system wait --for=delete pod -l app.kubernetes.io/name=kubeveil",
    );
    host.kubectl(
        "run plain --image busybox:lab --restart Never -- nslookup kubernetes.default.svc.cluster.local",
    )
    .ok();
    Lab::wait(
        host,
        "wait --for=jsonpath={.status.phase}=Succeeded pod/plain",
    );
    host.kubectl("run late -n acme--default --image busybox:lab")
        .fails("failed calling webhook");
    host.kubectl("-n kubeveil-system scale deployment/kubeveil --replicas=2")
        .ok();

    values["tenants"] = json!([]);
    data_outlives_the_release(host, (&release, values), || {
        await_replicas(host, &url);
        (url.clone(), ())
    });
    release.uninstall();
}

/// Several tenants run each case at once, in namespaces of the same name.
fn assert_parity(host: &Client, tenants: &[&Client], cases: &str) {
    let mut runner = host.command(source("parity/run"));
    runner
        .arg(host.kubeconfig())
        .arg(env::join_paths(tenants.iter().map(|tenant| tenant.kubeconfig())).unwrap());
    Output::of(
        Process::spawn(runner.arg(source(&format!("parity/{cases}.cases")))),
        Lab::PATIENCE,
    )
    .ok();
}

/// kubectl takes the server from its variables, and the CA, the token and the namespace from its
/// mounted files.
fn a_restricted_pod_has_its_full_name_and_lists_its_own_namespace(admin: &Client) {
    admin.create_namespace("shop");
    admin
        .kubectl("-n shop create rolebinding view --clusterrole view --serviceaccount shop:default")
        .ok();
    let container = |name: &str, arguments: Value| {
        let security =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        json!({"name": name, "image": format!("{name}:lab"), "args": arguments, "securityContext": security})
    };
    let list = json!([
        "get",
        "pods",
        "-o",
        "jsonpath={.items[*].metadata.namespace}/{.items[*].metadata.name}"
    ]);
    let spec = json!({
        "subdomain": "web",
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container("busybox", json!(["hostname", "-f"])), container("kubectl", list)],
    });
    admin
        .post(
            "/api/v1/namespaces/shop/pods",
            &json!({"metadata": {"name": "client"}, "spec": spec}),
        )
        .ok();
    Lab::wait(
        admin,
        "-n shop wait --for=jsonpath={.status.conditions[?(@.type==\"Initialized\")].status}=True pod/client",
    );
    let printed = |name: &str| {
        let follow = format!("-n shop logs client -c {name} --follow");
        eventually("the container to have run", || {
            admin.kubectl(&follow).result()
        })
    };
    assert_eq!(
        [printed("busybox"), printed("kubectl")],
        ["client.web.shop.svc.cluster.local\n", "shop/client"]
    );
}

fn await_replicas(host: &Client, url: &str) {
    Lab::wait(
        host,
        "-n kubeveil-system rollout status deployment/kubeveil",
    );
    eventually("the node port to lead to a replica", || {
        host.bash(&format!("curl --silent --insecure --max-time 10 {url}"))
            .result()
    });
}

/// Writes at the host all through `disruption`. The informer must see each write once, in order,
/// with no new list.
fn assert_informer_misses_nothing(
    host: &Client,
    admin: &Client,
    label: &str,
    disruption: impl FnOnce() + Send,
) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let events = watcher(
        Api::<ConfigMap>::all(admin.kube()),
        watcher::Config::default().labels(label),
    );
    let record = seen.clone();
    let follow = events.for_each(move |event| {
        let pause = Duration::from_millis(if event.is_err() { 200 } else { 0 });
        record.lock().unwrap().extend(match event {
            Ok(watcher::Event::InitDone) => Some("listed".to_owned()),
            Ok(watcher::Event::Apply(map)) => {
                Some(format!("{}/{}", map.namespace().unwrap(), map.name_any()))
            }
            _ => None,
        });
        tokio::time::sleep(pause)
    });
    let mut informer = JoinSet::new();
    block_on(async { informer.spawn(follow) });

    let mut written = vec!["listed".to_owned()];
    let assert_seen = |written: &[String]| {
        eventually(
            &format!("the informer to see {} events", written.len()),
            || {
                let seen = seen.lock().unwrap();
                if *seen == written {
                    Ok(())
                } else {
                    Err(seen.clone())
                }
            },
        );
    };
    let write = |written: &mut Vec<String>| {
        let name = format!("{label}-{}", written.len());
        let map = json!({"metadata": {"name": name, "labels": {label: ""}}});
        host.post("/api/v1/namespaces/acme--default/configmaps", &map)
            .ok();
        written.push(format!("default/{name}"));
    };
    assert_seen(&written);
    write(&mut written);
    assert_seen(&written);
    thread::scope(|scope| {
        let disruption = scope.spawn(disruption);
        while !disruption.is_finished() {
            write(&mut written);
            thread::sleep(Duration::from_millis(200));
        }
    });
    write(&mut written);
    assert_seen(&written);
}
