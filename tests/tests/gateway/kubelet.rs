//! The image, installed by the chart on the lab's emulated worker. The first run needs root on Debian.
//!
//! It makes a release build, unless `GATEWAY_BINARY` names a program to use.

use std::{
    env, fs,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, runtime::watcher};
use kubeveil_tests::{Client, Lab, Output, Process, Release, Value, block_on, eventually, json, source};
use tokio::task::JoinSet;

use crate::chart::{admin_of, data_outlives_the_release};

const IMAGE_LIMIT: u64 = 30_000_000;

#[test]
#[ignore = "needs the kubelet guest"]
fn the_chart_runs_the_image_and_loses_nothing() {
    let mut lab = Lab::start();
    let binary = env::var("GATEWAY_BINARY").ok();
    let options: Vec<_> = binary.iter().flat_map(|binary| ["--binary", binary]).collect();
    assert!(fs::metadata(lab.build_image(&options)).unwrap().len() <= IMAGE_LIMIT);
    lab.start_worker(&[]);

    let (host, url) = (&lab.admin, lab.node_port_url());
    let release = Release::new(host, "kubeveil", "kubeveil", "kubeveil-system");
    let mut values =
        json!({"service": {"type": "NodePort", "nodePort": Lab::NODE_PORT}, "tenants": [{"name": "acme"}]});
    release.apply(&values);
    await_replicas(host, &url);
    let admin = admin_of(host, "acme", &url);
    for cases in ["everyday", "streams"] {
        let mut runner = admin.command(source("parity/run"));
        runner.args([host.kubeconfig(), admin.kubeconfig(), source(&format!("parity/{cases}.cases"))]);
        Output::of(Process::spawn(&runner), Lab::PATIENCE).ok();
    }

    let names =
        |pods: Vec<Value>| pods.into_iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned());
    assert_informer_misses_nothing(host, &admin, "upgrade", || {
        let old: Vec<_> = names(release.pods()).map(|name| format!("pod/{name}")).collect();
        values["tlsSANs"] = json!(["k8s.example.com"]);
        release.apply(&values);
        Lab::wait(host, &format!("-n kubeveil-system wait --for=delete {}", old.join(" ")));
        await_replicas(host, &url);
    });
    // One after the other, so the one that has the informer's watch is among them.
    assert_informer_misses_nothing(host, &admin, "loss", || {
        for name in names(release.pods()) {
            // That is less than the shutdown delay, so it ends by SIGKILL with its connections open.
            Lab::wait(host, &format!("-n kubeveil-system delete pod {name} --grace-period=1"));
            await_replicas(host, &url);
        }
    });

    values["tenants"] = json!([]);
    data_outlives_the_release(host, (&release, values), || {
        await_replicas(host, &url);
        (url.clone(), ())
    });
}

fn await_replicas(host: &Client, url: &str) {
    Lab::wait(host, "-n kubeveil-system rollout status deployment/kubeveil");
    eventually("the node port to lead to a replica", || {
        host.bash(&format!("curl --silent --insecure --max-time 10 {url}")).result()
    });
}

/// Writes at the host all through `disruption`. The informer must see each write once, in order, with no new list.
fn assert_informer_misses_nothing(
    host: &Client,
    admin: &Client,
    label: &str,
    disruption: impl FnOnce() + Send,
) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let events = watcher(Api::<ConfigMap>::all(admin.kube()), watcher::Config::default().labels(label));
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
        eventually(&format!("the informer to see {} events", written.len()), || {
            let seen = seen.lock().unwrap();
            if *seen == written { Ok(()) } else { Err(seen.clone()) }
        });
    };
    let write = |written: &mut Vec<String>| {
        let name = format!("{label}-{}", written.len());
        let map = json!({"metadata": {"name": name, "labels": {label: ""}}});
        host.post("/api/v1/namespaces/acme--default/configmaps", &map).ok();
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
