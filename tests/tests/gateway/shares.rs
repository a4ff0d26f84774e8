//! A tenant's share of the host's cluster-scoped kinds.

use kubeveil_tests::{Tenant, Value, Watch, eventually, json, names};

use crate::support::{TABLE, discover, text, version};

const NODES: &str = "/api/v1/nodes";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// A node on which nothing is scheduled, and whose status tells of a stranger.
struct Node<'t> {
    name: String,
    tenant: &'t Tenant<'static>,
}

impl<'t> Node<'t> {
    fn new(tenant: &'t Tenant<'static>, suffix: &str) -> Self {
        let name = format!("{}-{suffix}", tenant.name);
        let node = json!({
            "metadata": {"name": name, "labels": {"zone": "a"}, "annotations": {"note": "stranger"}},
            "spec": {"unschedulable": true},
            "status": {
                "capacity": {"cpu": "4"},
                "images": [{"names": ["stranger"]}],
                "volumesInUse": ["stranger"],
                "volumesAttached": [{"name": "stranger", "devicePath": ""}],
                "conditions": [{"type": "Deadlock", "status": "True", "message": "stranger"}],
            },
        });
        tenant.host.post(NODES, &node).ok();
        Self { name, tenant }
    }

    fn path(&self) -> String {
        format!("{NODES}/{}", self.name)
    }

    /// Makes a pod of `owner`, and binds it here as the scheduler would.
    fn run(&self, owner: &Tenant<'_>, pod: &str) {
        let spec = json!({"schedulerName": "none", "containers": [{"name": "a", "image": "none"}]});
        owner
            .admin
            .post(PODS, &json!({"metadata": {"name": pod}, "spec": spec}))
            .ok();
        let binding = json!({"metadata": {"name": pod}, "target": {"name": self.name}});
        owner
            .host
            .post(&owner.host_path(&format!("{PODS}/{pod}/binding")), &binding)
            .ok();
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        drop(self.tenant.host.delete(&self.path()));
    }
}

/// The next event that is not about a mere change, which the host's controllers may make.
fn next_arrival_or_departure(watch: &mut Watch) -> Value {
    std::iter::repeat_with(|| watch.event())
        .find(|event| event["type"] != "MODIFIED")
        .unwrap()
}

#[test]
fn every_built_in_kind_can_be_listed_and_the_hosts_own_are_empty() {
    let tenant = Tenant::create();
    let is_built_in =
        |group: &str| group.is_empty() || (group.ends_with(".k8s.io") && !group.starts_with("zz."));
    let of_host = discover(&tenant.host).into_iter().filter(|resource| {
        !resource.is_namespaced
            && is_built_in(&resource.group)
            && resource.verbs.contains(&"list".into())
    });
    let of_host = Vec::from_iter(of_host);
    assert!(of_host.len() > 15, "{of_host:?}");
    for resource in of_host {
        let list = tenant
            .admin
            .get(&format!("{}/{}", resource.api(), resource.plural))
            .ok();
        assert_eq!(
            list["kind"],
            format!("{}List", text(&resource.kind["kind"]))
        );
    }

    let kinds = "apiservices,flowschemas,validatingadmissionpolicies,componentstatuses,ipaddresses";
    assert_eq!(
        tenant.admin.kubectl(&format!("get {kinds} -o name")).ok(),
        ""
    );
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    tenant.admin.get(&format!("{services}/v1.apps")).fails(404);
    tenant
        .admin
        .delete(&format!("{services}/v1.apps"))
        .fails(404);
    let quiet = tenant
        .admin
        .watch(&format!("{services}?watch=1&timeoutSeconds=1"));
    assert_eq!(quiet.rest(), Vec::<Value>::new());
    let mut streamed = tenant.admin.watch(&format!(
        "{services}?watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
    ));
    let end = streamed.event();
    assert_eq!(
        (text(&end["type"]), text(&end["object"]["kind"])),
        ("BOOKMARK", "APIService")
    );

    let admission = "/apis/admissionregistration.k8s.io/v1";
    for (path, cause) in [
        (services.to_owned(), "aggregated APIs"),
        (
            format!("{admission}/validatingadmissionpolicies"),
            "admission policies",
        ),
        (
            format!("{admission}/validatingadmissionpolicybindings"),
            "admission policies",
        ),
    ] {
        let refusal = tenant
            .admin
            .post(&path, &json!({"metadata": {"name": "a"}}))
            .fails(403);
        assert!(
            refusal.contains(cause) && refusal.contains("syncer"),
            "{refusal}"
        );
    }
    tenant.user("nobody", &[]).get(services).fails(403);
}

#[test]
fn a_node_shows_while_it_has_the_tenants_pods() {
    let [tenant, other] = [(); 2].map(|()| Tenant::create());
    let [ours, theirs] = ["ours", "theirs"].map(|suffix| Node::new(&tenant, suffix));
    theirs.run(&other, "a");

    let before = tenant.admin.get(NODES).ok();
    assert_eq!(names(&before), Vec::<String>::new());
    let since = format!("{NODES}?watch=1&resourceVersion={}", version(&before));
    let mut watch = tenant.admin.watch(&since);
    let mut table = tenant
        .admin
        .request("GET", &since)
        .header("accept", TABLE)
        .watch();

    ours.run(&tenant, "a");
    ours.run(&tenant, "b");
    let added = next_arrival_or_departure(&mut watch);
    assert_eq!(Watch::summary(&added), format!("ADDED {}", ours.name));
    assert_eq!(added["object"]["kind"], "Node");
    let row = next_arrival_or_departure(&mut table);
    assert_eq!(row["object"]["rows"][0]["cells"][0], ours.name);
    let resumed = next_arrival_or_departure(&mut tenant.admin.watch(&since));
    assert_eq!(Watch::summary(&resumed), Watch::summary(&added));

    let node = tenant.admin.get(&ours.path()).ok();
    assert_eq!(node["status"]["capacity"]["cpu"], "4");
    assert_eq!(node["metadata"]["labels"]["zone"], "a");
    let list = tenant.admin.get(NODES).ok();
    assert_eq!(names(&list), [&*ours.name]);
    let rows = [NODES.to_owned(), ours.path()].map(|path| {
        let path = format!("{path}?includeObject=Object");
        tenant
            .admin
            .request("GET", &path)
            .header("accept", TABLE)
            .send()
            .ok()
    });
    for shown in [&added, &row, &node, &list, &rows[0], &rows[1]] {
        assert!(!shown.to_string().contains("stranger"), "{shown}");
    }
    assert!(
        tenant
            .admin
            .kubectl("describe nodes")
            .ok()
            .contains(&ours.name)
    );
    tenant.admin.get(&theirs.path()).fails(404);
    tenant.admin.patch(&ours.path(), &json!({})).fails(403);
    tenant
        .admin
        .get(&format!("{}/status", ours.path()))
        .fails(403);

    let remove = |pod| {
        tenant
            .admin
            .delete(&format!("{PODS}/{pod}?gracePeriodSeconds=0"))
            .ok()
    };
    remove("a");
    tenant.admin.get(&ours.path()).ok();
    remove("b");
    let deleted = next_arrival_or_departure(&mut watch);
    assert_eq!(Watch::summary(&deleted), format!("DELETED {}", ours.name));
    assert_eq!(next_arrival_or_departure(&mut table)["type"], "DELETED");
    tenant.admin.get(&ours.path()).fails(404);
}

#[test]
fn a_tenant_can_be_allowed_all_nodes() {
    let tenant = Tenant::with_spec(json!({"allow": {"allNodes": true}}));
    let node = Node::new(&tenant, "idle");
    let list = tenant.admin.get(NODES).ok();
    assert!(names(&list).contains(&node.name));
    assert!(!list.to_string().contains("stranger"), "{list}");

    let watch = tenant.admin.watch(&format!("{NODES}?watch=1"));
    tenant.patch_spec(json!({"allow": {"allNodes": false}}));
    watch.rest();
    tenant.admin.get(&node.path()).fails(404);
}

#[test]
fn a_volume_shows_to_the_tenant_of_its_claim() {
    let [tenant, other] = [(); 2].map(|()| Tenant::create());
    let name = format!("{}-volume", tenant.name);
    let path = format!("{VOLUMES}/{name}");
    let mut watch = tenant.admin.watch(&format!("{VOLUMES}?watch=1"));
    let namespace = tenant.host_namespace("default");
    let volume = json!({
        "metadata": {"name": name, "annotations": {"note": "hidden"}},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": name,
            "claimRef": {"namespace": namespace, "name": "data"},
            "csi": {
                "driver": "none.example",
                "volumeHandle": format!("{namespace}/data"),
                "volumeAttributes": {"password": "hidden"},
            },
        },
    });
    tenant.host.post(VOLUMES, &volume).ok();

    watch.until(&format!("ADDED {name}"));
    let shown = eventually("the volume to show", || tenant.admin.get(&path).result());
    assert_eq!(shown["spec"]["claimRef"]["namespace"], "default");
    assert!(!shown.to_string().contains("hidden"), "{shown}");
    assert!(
        tenant
            .admin
            .kubectl("get pv")
            .ok()
            .contains(" default/data ")
    );
    assert_eq!(names(&other.admin.get(VOLUMES).ok()), Vec::<String>::new());
    other.admin.get(&path).fails(404);
    other.admin.delete(&path).fails(404);
    tenant.admin.delete(&path).fails(403);

    let moved = json!({"spec": {"claimRef": {"namespace": other.host_namespace("default")}}});
    tenant.host.patch(&path, &moved).ok();
    watch.until(&format!("DELETED {name}"));
    tenant.admin.get(&path).fails(404);
    // The handle cannot be changed, and still has the first tenant's prefix.
    eventually("the other to see it", || {
        other.admin.unchecked().get(&path).result()
    });
    tenant.host.delete(&path).ok();
}
