//! Real informers follow a tenant through creates, deletes and restarts of the gateway.

use std::{collections::BTreeMap, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    runtime::{reflector, watcher},
};
use kubeveil_tests::{
    Client, Gateway, Process, Tenant, block_on, eventually, json, names, source, tools, wait_until,
};

use crate::support::{MARKED, configmaps, create_marked, each, version};

/// `NAMESPACE/NAME`, with its resourceVersion.
type State = BTreeMap<String, String>;
type Informer = (&'static str, Box<dyn Fn() -> Option<State>>);

fn kube_rs(name: &'static str, client: &Client, config: watcher::Config) -> Informer {
    let (store, writer) = reflector::store::<ConfigMap>();
    let events = reflector(writer, watcher(Api::all(client.kube()), config));
    let task = block_on(async {
        let follow = events
            .for_each(|event| tokio::time::sleep(Duration::from_millis(event.map_or(200, |_| 0))));
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(follow);
        tasks
    });
    let state = move || {
        assert_eq!(task.len(), 1);
        let key = |item: &ConfigMap| format!("{}/{}", item.namespace().unwrap(), item.name_any());
        Some(
            store
                .state()
                .iter()
                .filter(|item| item.labels().contains_key("marked"))
                .map(|item| (key(item), item.resource_version().unwrap()))
                .collect(),
        )
    };
    (name, Box::new(state))
}

fn python(client: &Client) -> Informer {
    let process = Process::spawn(
        client
            .command(tools::python())
            .arg(source("clients/informer.py")),
    );
    let state = move || {
        assert!(
            !process.stderr().contains("Traceback"),
            "{}",
            process.stderr()
        );
        serde_json::from_str(process.stdout().lines().last()?).ok()
    };
    ("Python", Box::new(state))
}

#[test]
fn informers_end_up_with_what_a_direct_list_shows() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let replica = Gateway::replica().start();
    // Writes go through the shared gateway, so they go on while the informers' one is down.
    let writer = &tenant.admin;
    let reader = tenant.admin.at(&replica.url());
    writer.create_namespace("brief");
    for (namespace, name) in [("default", "kept"), ("default", "dropped"), ("brief", "a")] {
        create_marked(writer, namespace, name);
    }
    let informers = [
        kube_rs(
            "kube-rs",
            &reader,
            watcher::Config::default().page_size(2).labels("marked"),
        ),
        kube_rs(
            "kube-rs with a streaming list",
            &reader,
            watcher::Config::default().streaming_lists(),
        ),
        python(&reader),
    ];
    let assert_all_agree = || {
        let direct = tenant.host.get(MARKED).ok();
        let all = names(&direct)
            .into_iter()
            .zip(each(&direct["items"]).map(version));
        let own = |(name, version): (String, &str)| {
            Some((
                name.strip_prefix(&tenant.host_namespace(""))?.into(),
                version.into(),
            ))
        };
        let expected: State = all.filter_map(own).collect();
        assert!(expected.contains_key("default/kept"));
        for (name, state) in &informers {
            eventually(&format!("{name} to hold {expected:?}"), || match state() {
                Some(state) if state == expected => Ok(()),
                other => Err(other),
            });
        }
    };
    assert_all_agree();

    writer.create_namespace("shop");
    create_marked(writer, "shop", "a");
    create_marked(&other.admin, "default", "foreign");
    assert_all_agree();

    replica.kill();
    writer
        .delete(&format!("{}/dropped", configmaps("default")))
        .ok();
    writer
        .patch(
            &format!("{}/kept", configmaps("default")),
            &json!({"data": {"k": "v"}}),
        )
        .ok();
    writer.delete("/api/v1/namespaces/brief").ok();
    writer.create_namespace("late");
    create_marked(writer, "late", "a");
    wait_until("the namespace to be emptied", || {
        writer.get(&format!("{}/a", configmaps("brief"))).status == 404
    });
    replica.restart();
    create_marked(writer, "shop", "b");
    assert_all_agree();

    assert!(replica.terminate().success());
    writer.delete(&format!("{}/a", configmaps("shop"))).ok();
    replica.restart();
    assert_all_agree();
}

/// `kubectl wait` runs a client-go informer for each object in turn, and goes on when its state
/// matches.
#[test]
fn a_client_go_informer_follows_a_change_made_while_the_gateway_was_down() {
    let tenant = Tenant::create();
    let replica = Gateway::replica().start();
    let reader = tenant.admin.at(&replica.url());
    let path = configmaps("default");
    let cases = [
        ("changed", "--for=jsonpath={.data.step}=two"),
        ("dropped", "--for=delete"),
    ];
    let waiting = ["false", "true"].map(|streaming| {
        cases.map(|(name, condition)| {
            if streaming == "false" {
                create_marked(&tenant.admin, "default", name);
            }
            let mut kubectl = reader.command("kubectl");
            kubectl.args([
                "wait",
                &format!("configmap/{name}"),
                condition,
                "--timeout=180s",
                "-v=6",
            ]);
            Process::spawn(kubectl.env("KUBE_FEATURE_WatchListClient", streaming))
        })
    });
    waiting
        .iter()
        .flatten()
        .for_each(|kubectl| kubectl.wait_for_output("watch=true"));

    replica.kill();
    tenant
        .admin
        .patch(
            &format!("{path}/changed"),
            &json!({"data": {"step": "one"}}),
        )
        .ok();
    tenant.admin.delete(&format!("{path}/dropped")).ok();
    replica.restart();
    tenant
        .admin
        .patch(
            &format!("{path}/changed"),
            &json!({"data": {"step": "two"}}),
        )
        .ok();
    for mut kubectl in waiting.into_iter().flatten() {
        assert!(kubectl.wait().success(), "{}", kubectl.stderr());
        assert!(
            kubectl.stdout().contains("condition met"),
            "{}",
            kubectl.stdout()
        );
        reader.check(kubectl.name(), kubectl.stderr().as_bytes());
    }
}
