//! The objects that are shown without being stored, in each form that a client can ask for.

use std::time::SystemTime;

use kubeveil_controller::Json;
use serde_json::{Value, json};

use crate::directory::TenantEntry;

pub(super) const API_SERVICE: &str = "kubernetes";
pub(super) const AUTHENTICATION: &str = "extension-apiserver-authentication";
pub(super) const PUBLIC_NAMESPACES: [&str; 2] = ["kube-node-lease", "kube-public"];

const META: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy)]
pub(in crate::api) enum Shown {
    Service,
    Endpoints,
    EndpointSlice,
    Namespace(&'static str),
}

/// Where the tenant's pods reach their API server.
#[derive(Default)]
pub(super) struct ApiAddress {
    pub(super) ip: String,
    pub(super) port: u64,
}

/// One of them, with its row of a Table.
pub(super) struct Object {
    pub(super) whole: Value,
    /// Each column's name, and its cell.
    cells: Vec<(&'static str, String)>,
}

impl Object {
    pub(super) fn new(shown: Shown, tenant: &TenantEntry, address: &ApiAddress) -> Self {
        let ApiAddress { ip, port } = address;
        let family = if ip.contains(':') { "IPv6" } else { "IPv4" };
        let ports = json!([{"name": "https", "port": port, "protocol": "TCP"}]);
        let in_default =
            |labels: Value| json!({"name": API_SERVICE, "namespace": "default", "labels": labels});

        let (mut whole, mut cells) = match shown {
            Shown::Service => (
                json!({
                    "apiVersion": "v1",
                    "kind": "Service",
                    "metadata": in_default(json!({"component": "apiserver", "provider": "kubernetes"})),
                    "spec": {
                        "type": "ClusterIP",
                        "clusterIP": ip,
                        "clusterIPs": [ip],
                        "ipFamilies": [family],
                        "ipFamilyPolicy": "SingleStack",
                        "internalTrafficPolicy": "Cluster",
                        "sessionAffinity": "None",
                        "ports": [{"name": "https", "port": port, "protocol": "TCP", "targetPort": port}],
                    },
                    "status": {"loadBalancer": {}},
                }),
                vec![
                    ("Type", "ClusterIP".into()),
                    ("Cluster-IP", ip.clone()),
                    ("External-IP", "<none>".into()),
                    ("Port(s)", format!("{port}/TCP")),
                ],
            ),
            Shown::Endpoints => (
                json!({
                    "apiVersion": "v1",
                    "kind": "Endpoints",
                    "metadata": in_default(json!({"endpointslice.kubernetes.io/skip-mirror": "true"})),
                    "subsets": [{"addresses": [{"ip": ip}], "ports": ports}],
                }),
                vec![("Endpoints", address.socket())],
            ),
            Shown::EndpointSlice => (
                json!({
                    "apiVersion": "discovery.k8s.io/v1",
                    "kind": "EndpointSlice",
                    "metadata": in_default(json!({"kubernetes.io/service-name": API_SERVICE})),
                    "addressType": family,
                    "endpoints": [{"addresses": [ip], "conditions": {"ready": true}}],
                    "ports": ports,
                }),
                vec![
                    ("AddressType", family.into()),
                    ("Ports", port.to_string()),
                    ("Endpoints", ip.clone()),
                ],
            ),
            Shown::Namespace(name) => (
                json!({
                    "apiVersion": "v1",
                    "kind": "Namespace",
                    "metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}},
                    "spec": {"finalizers": ["kubernetes"]},
                    "status": {"phase": "Active"},
                }),
                vec![("Status", "Active".into())],
            ),
        };

        let created = tenant.object().metadata.creation_timestamp.as_ref();
        whole.set("metadata.creationTimestamp", json!(created));
        whole.set("metadata.resourceVersion", "1");
        whole.set("metadata.uid", uid(tenant, shown));
        cells.insert(0, ("Name", whole.name().into()));
        cells.push(("Age", age(created.map(|time| time.0.into()))));
        if matches!(shown, Shown::Service) {
            cells.push(("Selector", "<none>".into()));
        }
        Self { whole, cells }
    }

    pub(super) fn partial(&self) -> Value {
        json!({"apiVersion": META, "kind": "PartialObjectMetadata", "metadata": self.whole["metadata"]})
    }

    /// `include` is the request's `includeObject`.
    pub(super) fn row(&self, include: Option<&str>) -> Value {
        let object = match include {
            Some("None") => Value::Null,
            Some("Object") => self.whole.clone(),
            _ => self.partial(),
        };
        let cells = Vec::from_iter(self.cells.iter().map(|(_, cell)| cell));
        json!({"cells": cells, "object": object})
    }

    pub(super) fn table(&self, include: Option<&str>) -> Value {
        let column = |&(name, _): &(&str, String)| {
            json!({
                "name": name,
                "type": "string",
                "format": if name == "Name" { "name" } else { "" },
                "description": "",
                "priority": u8::from(name == "Selector"),
            })
        };
        json!({
            "apiVersion": META,
            "kind": "Table",
            "metadata": {"resourceVersion": self.whole.resource_version()},
            "columnDefinitions": Vec::from_iter(self.cells.iter().map(column)),
            "rows": [self.row(include)],
        })
    }
}

impl ApiAddress {
    fn socket(&self) -> String {
        let Self { ip, port } = self;
        if ip.contains(':') {
            format!("[{ip}]:{port}")
        } else {
            format!("{ip}:{port}")
        }
    }
}

/// The Tenant's, with another start for each object, so that all replicas agree.
fn uid(tenant: &TenantEntry, shown: Shown) -> String {
    let start = match shown {
        Shown::Service => 1,
        Shown::Endpoints => 2,
        Shown::EndpointSlice => 3,
        Shown::Namespace(name) => 4 + u8::from(name == PUBLIC_NAMESPACES[1]),
    };
    format!("{start:08}{}", tenant.uid.get(8..).unwrap_or_default())
}

fn age(created: Option<SystemTime>) -> String {
    let elapsed = created.and_then(|created| created.elapsed().ok());
    match elapsed.unwrap_or_default().as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..10_800 => format!("{}m", seconds / 60),
        seconds @ 10_800..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
