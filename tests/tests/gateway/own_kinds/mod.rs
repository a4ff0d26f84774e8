//! A tenant's own CRDs, as far as no plain cluster can be compared. `parity/crds.cases` has the rest.

mod applying;
mod budget;
mod conversion;
mod discovery;
mod isolation;
mod life;
mod protobuf;
mod roles;
mod sharing;
mod versions;

use kubeveil_tests::{Client, Response, Tenant, Value, eventually, json};

pub(crate) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub(crate) const GROUP: &str = "own.test";

/// A CRD in [`GROUP`] with one version that takes anything.
pub(crate) fn crd(kind: &str, scope: &str) -> Value {
    crd_in(GROUP, kind, scope)
}

fn crd_in(group: &str, kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version("v1", true)]},
    })
}

fn version(name: &str, is_stored: bool) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({"name": name, "served": true, "storage": is_stored, "schema": {"openAPIV3Schema": schema}})
}

/// Creates a CRD, and waits until its objects can be listed.
#[track_caller]
pub(crate) fn install(client: &Client, crd: &Value) {
    client.post(CRDS, crd).ok();
    await_established(client, crd);
    let [group, plural] =
        [&crd["spec"]["group"], &crd["spec"]["names"]["plural"]].map(crate::support::text);
    eventually("the host's cache of the kind", || {
        client.get(&format!("/apis/{group}/v1/{plural}")).result()
    });
}

#[track_caller]
fn await_established(client: &Client, crd: &Value) {
    eventually("the CRD to be established", || {
        let status = client.get(&path_of(crd)).ok()["status"].take();
        let mut conditions = crate::support::each(&status["conditions"]);
        let is_established =
            conditions.any(|one| one["type"] == "Established" && one["status"] == "True");
        is_established.then_some(()).ok_or(status.to_string())
    });
}

/// A server-side apply. The manager's name may be followed by more of the query.
fn apply(client: &Client, manager: &str, crd: &Value) -> Response {
    client
        .request("PATCH", &format!("{}?fieldManager={manager}", path_of(crd)))
        .body("application/apply-patch+yaml", crd.to_string())
        .send()
}

/// The host's path for a tenant's CRD in [`GROUP`].
fn host_path_of(tenant: &Tenant, crd: &Value) -> String {
    path_of(crd).replace(GROUP, &tenant.host_group(GROUP))
}

/// The names in the first column of the Table of CRDs, and the whole of it.
fn table(client: &Client) -> (Vec<String>, Value) {
    let accept = "application/json;as=Table;v=v1;g=meta.k8s.io";
    let table = client
        .request("GET", CRDS)
        .header("accept", accept)
        .send()
        .ok();
    let rows = crate::support::each(&table["rows"]);
    let names = rows.map(|row| crate::support::text(&row["cells"][0]).to_owned());
    (names.collect(), table)
}

fn path_of(crd: &Value) -> String {
    format!("{CRDS}/{}", crd["metadata"]["name"].as_str().unwrap())
}

pub(crate) fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}})
}
