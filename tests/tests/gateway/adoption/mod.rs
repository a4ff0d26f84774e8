//! Namespaces that keep their names on the host, and those whose names do not fit behind the prefix.

mod combined;
mod interrupted;
mod life;
mod long_names;
mod refusals;

use kubeveil_tests::{Client, Output, Tenant, Value, Watch, json};

use crate::support::{each, text};

const NAMESPACES: &str = "/api/v1/namespaces";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Makes a namespace of the host that no other test has.
fn plain_namespace(tenant: &Tenant, stem: &str) -> String {
    let name = format!("{stem}-{}", &tenant.name[3..]);
    tenant.host.create_namespace(&name);
    name
}

/// Runs `kubeveil tenant VERB TENANT REST`.
#[track_caller]
fn run(tenant: &Tenant, verb: &str, rest: &str) -> Output {
    tenant
        .gateway()
        .kubeveil(&format!("tenant {verb} {} {rest}", tenant.name))
}

fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "none"}]}})
}

#[track_caller]
fn assert_ends_with_410(watch: Watch) {
    let last = watch.rest().pop().unwrap_or_default();
    assert_eq!(
        (&last["type"], &last["object"]["code"]),
        (&json!("ERROR"), &json!(410)),
        "{last}"
    );
}

/// Nothing of the gateway's is left on the namespace or in it, but for its Pod Security level.
#[track_caller]
fn assert_released(host: &Client, name: &str) {
    let namespace = host.get(&format!("{NAMESPACES}/{name}")).ok();
    let mut metadata = namespace["metadata"].clone();
    assert!(metadata["deletionTimestamp"].is_null());
    assert_eq!(
        metadata["labels"]
            .as_object_mut()
            .unwrap()
            .remove("kubeveil.dev/released")
            .unwrap(),
        "true"
    );
    assert!(
        !json!([metadata["labels"], metadata["annotations"]])
            .to_string()
            .contains("kubeveil"),
        "{metadata}"
    );
    assert_eq!(
        metadata["labels"]["pod-security.kubernetes.io/enforce"],
        "baseline"
    );

    let left = host
        .kubectl(&format!(
            "-n {name} get rolebindings,networkpolicies,resourcequotas,limitranges -o json"
        ))
        .json();
    for object in each(&left["items"]) {
        let name = text(&object["metadata"]["name"]);
        let said = json!([name, object["roleRef"], object["subjects"]]).to_string();
        assert!(
            !said.contains("kubeveil")
                && !said.contains("--")
                && name != "allow-tenant-and-outbound",
            "{said}"
        );
    }
}
