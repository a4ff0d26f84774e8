//! Watches with no selector, for which all tenants follow one watch of the host. Only our filter
//! parts them.

use std::thread;

use kubeveil_tests::{
    Client, Gateway, Host, Tenant, Value, Watch, block_on, eventually, json, wait_until,
};

use crate::support::{TABLE, text, version};

const SECRETS: &str = "/api/v1/secrets";
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

fn create(client: &Client, namespace: &str, name: &str, size: usize) -> Value {
    let secret = json!({"metadata": {"name": name}, "stringData": {"filler": "x".repeat(size)}});
    client
        .post(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret)
        .ok()
}

/// A client that resumes its watch, which the host may end when it is busy, and so may we for a
/// slow reader.
struct Follower {
    client: Client,
    accept: &'static str,
    last: Value,
    watch: Watch,
}

impl Follower {
    /// Starts after the version of `last`, or with what exists if that is null.
    fn new(client: &Client, last: &Value, accept: &'static str) -> Self {
        let version = text(&last["metadata"]["resourceVersion"]);
        let path = format!("{SECRETS}?watch=1&allowWatchBookmarks=true&resourceVersion={version}");
        let watch = client
            .request("GET", &path)
            .header("accept", accept)
            .watch();
        Self {
            client: client.clone(),
            accept,
            last: last.clone(),
            watch,
        }
    }

    /// The events up to and with the one about `name`, as `TYPE NAME`.
    fn until(mut self, name: &str) -> Vec<String> {
        let mut events = Vec::new();
        let mut resumptions = 0;
        loop {
            let Some(mut event) = self.watch.try_event().unwrap() else {
                resumptions += 1;
                assert!(resumptions <= 5, "the watch keeps ending, after {events:?}");
                self = Self::new(&self.client, &self.last, self.accept);
                continue;
            };
            self.last = event["object"].take();
            assert!(event["type"] != "ERROR", "{}", self.last);
            let found = text(
                &self.last.pointer("/rows/0/object").unwrap_or(&self.last)["metadata"]["name"],
            );
            events.extend(
                (event["type"] != "BOOKMARK").then(|| format!("{} {found}", text(&event["type"]))),
            );
            if found == name {
                return events;
            }
        }
    }
}

fn added(names: &[String]) -> Vec<String> {
    names.iter().map(|name| format!("ADDED {name}")).collect()
}

#[test]
fn watches_that_join_amid_two_tenants_writes_get_each_own_event_once() {
    let write_and_watch = |owner: &str| {
        let admin = Tenant::create().admin.clone();
        let names: Vec<_> = (10..50).map(|number| format!("{owner}-{number}")).collect();
        let mut written = vec![admin.get(SECRETS).ok()];
        let mut followers = Vec::new();
        for (index, name) in names.iter().enumerate() {
            written.push(create(&admin, "default", name, 1));
            let accept = [JSON, TABLE, METADATA][index % 3];
            let past = [0, index / 2, index][index % 5 % 3];
            followers.push(match index % 4 {
                0 => (0, Follower::new(&admin, &Value::Null, accept)),
                _ => (past, Follower::new(&admin, &written[past], accept)),
            });
        }
        for (past, follower) in followers {
            assert_eq!(follower.until(names.last().unwrap()), added(&names[past..]));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| write_and_watch("ann"));
        write_and_watch("bob");
    });
}

#[test]
fn a_watch_resumes_on_another_replica_across_a_namespaces_deletion() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let replica = Gateway::replica().start();
    let admin = &tenant.admin;
    let start = tenant.admin.get(SECRETS).ok();
    let live = Follower::new(admin, &start, JSON);
    admin.create_namespace("brief");
    create(admin, "brief", "a", 1);
    create(&other.admin, "default", "foreign", 1);
    admin.delete("/api/v1/namespaces/brief").ok();
    wait_until("the namespace to go", || {
        admin.get("/api/v1/namespaces/brief").status == 404
    });
    create(admin, "default", "end", 1);

    let elsewhere = Follower::new(&admin.at(&replica.url()), &start, JSON);
    for follower in [live, Follower::new(admin, &start, JSON), elsewhere] {
        assert_eq!(follower.until("end"), ["ADDED a", "DELETED a", "ADDED end"]);
    }
}

#[test]
fn one_tenants_odd_or_stalled_watch_costs_another_nothing() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let start = tenant.admin.get(SECRETS).ok();
    let _from_the_future = other
        .admin
        .watch(&format!("{SECRETS}?watch=1&resourceVersion=999999999"));
    let [stalled, reading] =
        [&other, &tenant].map(|tenant| Follower::new(&tenant.admin, &start, JSON));

    // More than the connection's window holds.
    let big: Vec<_> = (1..8).map(|number| format!("big-{number}")).collect();
    big.iter()
        .for_each(|name| drop(create(&other.admin, "default", name, 400_000)));
    create(&tenant.admin, "default", "a", 1);
    assert_eq!(reading.until("a"), ["ADDED a"]);
    assert_eq!(stalled.until(big.last().unwrap()), added(&big));
}

#[test]
fn watches_end_when_the_api_server_dies_and_work_again_once_it_is_back() {
    let host = Host::start();
    let gateway = Gateway::builder(&host).init().start();
    let tenant = Tenant::on(&gateway, json!({}));
    let start = tenant.admin.get(SECRETS).ok();
    let mut watch = tenant.admin.watch(&format!("{SECRETS}?watch=1"));
    create(&tenant.admin, "default", "before", 1);
    assert_eq!(Watch::summary(&watch.event()), "ADDED default/before");

    host.control_plane().stop_api_server();
    assert!(
        watch
            .rest()
            .iter()
            .all(|event| event["type"] == "ERROR" || event["type"] == "BOOKMARK")
    );
    let refusal = tenant.admin.get(SECRETS);
    assert!(
        refusal.status >= 500 && refusal.json()["kind"] == "Status",
        "{refusal:?}"
    );

    block_on(host.control_plane().restart_api_server()).unwrap();
    eventually("the gateway to serve again", || {
        tenant.admin.get(SECRETS).result()
    });
    // The new server knows nothing from before its start.
    for path in [SECRETS, "/api/v1/namespaces"] {
        let events = tenant
            .admin
            .watch(&format!(
                "{path}?watch=1&resourceVersion={}",
                version(&start)
            ))
            .rest();
        assert_eq!(
            events
                .iter()
                .map(|event| &event["object"]["code"])
                .collect::<Vec<_>>(),
            [410],
            "{path}"
        );
    }
    let mut watch = tenant.admin.watch(&format!("{SECRETS}?watch=1"));
    create(&tenant.admin, "default", "later", 1);
    assert_eq!(
        watch.summaries_until("ADDED default/later"),
        ["ADDED default/before", "ADDED default/later"]
    );
}

/// No other test watches ReplicationControllers for longer than a moment.
#[test]
fn tenants_that_watch_the_same_kind_cost_the_host_one_watch() {
    let tenants = [Tenant::create(), Tenant::create()];
    let all = "/api/v1/replicationcontrollers";
    let host_watches = || -> usize {
        let metrics = tenants[0].host.get("/metrics").text();
        let labels = [
            r#"resource="replicationcontrollers""#,
            r#"scope="cluster""#,
            r#"verb="WATCH""#,
        ];
        let mut gauges = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_longrunning_requests"));
        let gauge = gauges.find(|line| labels.iter().all(|label| line.contains(label)));
        gauge.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    };
    eventually("eight watches to add one", || {
        let before = host_watches();
        let clients = tenants.iter().cycle().take(8).map(|tenant| &tenant.admin);
        let _watches: Vec<_> = clients
            .map(|client| client.watch(&format!("{all}?watch=1")))
            .collect();
        let after = host_watches();
        if after == before + 1 {
            Ok(())
        } else {
            Err((before, after))
        }
    });
}
