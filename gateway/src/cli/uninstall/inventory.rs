//! What kubeveil has on a host.

use std::collections::HashSet;

use anyhow::{Context, Result};
use kube::discovery::verbs;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use crate::guards::is_registration;
use crate::host::resources::{DEFINITIONS, LEASES, NAMESPACES, SERVICES, TENANTS};
use crate::host::{self, Client, Host, objects};
use crate::kinds;
use crate::model::api_groups::owner_of_definition;
use crate::model::config::Config;
use crate::model::host_names::{FIELD_MANAGER, SYSTEM_NAMESPACE, owner_of};
use crate::model::host_rules::HostRules;
use crate::model::labels::{OWNER_LABEL, TENANT_LABEL};
use crate::model::tenant::Tenant;

/// On the Service that the chart leaves behind, and so on its Endpoints.
const POD_SERVICE_LABEL: &str = "kubeveil.dev/pod-service";
const LEASE: &str = "kubeveil-gateway";

/// What the host's controllers put in every namespace.
const IN_EVERY_NAMESPACE: [(&str, &str); 2] = [
    ("ConfigMap", "kube-root-ca.crt"),
    ("ServiceAccount", "default"),
];

pub(super) struct Inventory {
    pub(super) tenants: Vec<Value>,
    /// Those of the tenants, and those left over from tenants that were removed by force.
    pub(super) namespaces: Vec<Value>,
    /// These are released, and not deleted.
    pub(super) adopted: Vec<Value>,
    /// Those of the tenants, with nothing but their metadata.
    pub(super) definitions: Vec<Value>,
    /// What `init`, `serve` and the chart have left, but for the gateway's namespace.
    pub(super) installed: Vec<Value>,
    /// Apart from `installed`, because a running gateway makes its Lease again at once.
    pub(super) leases: Vec<Value>,
}

/// The gateway's own namespace.
pub(super) enum SystemNamespace {
    Absent,
    Ours(Value),
    /// It must stay, for this reason.
    Shared(String),
}

impl Inventory {
    pub(super) async fn take(host: &Host) -> Result<Self> {
        let client = &host.client;
        let tenants = objects::list(client, &TENANTS, "").await?;
        let stays =
            |namespace: &Value| objects::is_adopted(namespace) && !namespace.is_terminating();
        let (adopted, namespaces) = namespaces_of(client, &tenants)
            .await?
            .into_iter()
            .partition(stays);
        let mut leases = objects::list(client, &LEASES, SYSTEM_NAMESPACE).await?;
        leases.retain(|lease| lease.name() == LEASE);
        Ok(Self {
            tenants,
            namespaces,
            adopted,
            definitions: definitions(client).await?,
            installed: installed(host).await?,
            leases,
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Value> {
        [
            &self.tenants,
            &self.namespaces,
            &self.definitions,
            &self.installed,
            &self.leases,
        ]
        .into_iter()
        .flatten()
    }
}

/// A prefix alone makes a namespace a tenant's only once that tenant is admitted.
pub(super) async fn namespaces_of(client: &Client, tenants: &[Value]) -> Result<Vec<Value>> {
    let mut admitted = HashSet::new();
    for tenant in tenants {
        let typed: Tenant = serde_json::from_value(tenant.clone())?;
        if typed.is_admitted() {
            admitted.insert(tenant.name());
        }
    }

    let mut namespaces = objects::list(client, &NAMESPACES, "").await?;
    namespaces.retain(|namespace| {
        objects::owner_of(namespace).is_some_and(|owner| {
            admitted.contains(owner.as_str()) || namespace.label(TENANT_LABEL) == owner.as_str()
        })
    });
    Ok(namespaces)
}

async fn definitions(client: &Client) -> Result<Vec<Value>> {
    let api = client.api(&DEFINITIONS).metadata_only();
    let mut definitions = api.select(Scope::labelled(OWNER_LABEL)).await?;
    definitions.retain(|crd| owner_of_definition(crd.name()).is_some());
    Ok(definitions)
}

async fn installed(host: &Host) -> Result<Vec<Value>> {
    let mut found = made_by_init(&host.client).await?;
    found.extend(made_later(&host.client).await?);
    Ok(found)
}

/// This release's objects, and those of the same kinds that another release has written.
async fn made_by_init(client: &Client) -> Result<Vec<Value>> {
    let mut manifests = host::all_manifests(&HostRules::from(&Config::default()))?;
    manifests.retain(|manifest| manifest["kind"] != "Namespace");
    manifests.extend(objects::state());
    let known: HashSet<_> = manifests.iter().map(objects::name).collect();

    let mut found = Vec::new();
    let mut listed = HashSet::new();
    for manifest in &manifests {
        if manifest.has("metadata.namespace") || manifest["kind"] == "CustomResourceDefinition" {
            found.extend(objects::live(client, manifest).await?);
        } else if listed.insert(manifest.text("kind")) {
            // With their managedFields, which no tenant can write on these kinds.
            let listed = client.api_of(manifest).untyped().list("").await;
            let mut all =
                listed.with_context(|| format!("cannot list each {}", manifest.text("kind")))?;
            for one in &mut all {
                one["apiVersion"] = manifest["apiVersion"].clone();
                one["kind"] = manifest["kind"].clone();
            }
            found.extend(
                all.into_iter()
                    .filter(|one| known.contains(&objects::name(one)) || is_written_by_us(one)),
            );
        }
    }
    Ok(found)
}

/// What a running gateway makes for its webhooks and for tenants' own objects, and the Service that
/// the chart leaves behind.
async fn made_later(client: &Client) -> Result<Vec<Value>> {
    let mut found = Vec::new();

    let stored = kinds::stored_resources()
        .into_iter()
        .filter(|resource| *resource != DEFINITIONS);
    for resource in stored {
        let all = objects::list(client, &resource, "").await?.into_iter();
        found.extend(all.filter(|one| is_registration(one) || is_a_tenants(one)));
    }

    let services = objects::list(client, &SERVICES, "").await?.into_iter();
    found.extend(services.filter(|service| service.label(POD_SERVICE_LABEL) == "true"));
    Ok(found)
}

/// Whether it is one of a tenant's stored objects, or derived from those.
pub(super) fn is_a_tenants(object: &Value) -> bool {
    !object.label(OWNER_LABEL).is_empty()
}

fn is_written_by_us(object: &Value) -> bool {
    object.name().starts_with("kubeveil-")
        && owner_of(object.name()).is_none()
        && object
            .items("metadata.managedFields")
            .iter()
            .any(|fields| fields["manager"] == FIELD_MANAGER)
}

impl SystemNamespace {
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let Some(namespace) = objects::live(client, &bare_system_namespace()).await? else {
            return Ok(Self::Absent);
        };
        if namespace.is_terminating() {
            return Ok(Self::Ours(namespace));
        }
        Ok(match foreign_object(client).await {
            Ok(None) => Self::Ours(namespace),
            Ok(Some(name)) => {
                Self::Shared(format!("it holds the {name}, which kubeveil has not made"))
            }
            Err(error) => Self::Shared(format!("its contents are unknown: {error}")),
        })
    }
}

/// A manifest of the gateway's namespace that has nothing but its name.
pub(super) fn bare_system_namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})
}

/// Any object in the gateway's namespace that someone would miss.
async fn foreign_object(client: &Client) -> Result<Option<String>> {
    let discovery = client.discover_all().await?;
    let resources = discovery
        .groups()
        .flat_map(|group| group.resources_by_stability());
    for (resource, capabilities) in resources {
        let is_stored = [verbs::LIST, verbs::DELETE]
            .iter()
            .all(|verb| capabilities.supports_operation(verb));
        if capabilities.scope != kube::discovery::Scope::Namespaced
            || !is_stored
            || resource.kind == "Event"
        {
            continue;
        }

        let api = client.discovered(resource).within(SYSTEM_NAMESPACE);
        let objects = api.metadata_only().list().await?;
        if let Some(object) = objects.iter().find(|object| is_foreign(object)) {
            return Ok(Some(format!("{} {}", object.text("kind"), object.name())));
        }
    }
    Ok(None)
}

fn is_foreign(object: &Value) -> bool {
    let kind = object.text("kind");
    let name = object.name();
    let is_same = |ours: &Value| ours["kind"] == kind && ours.name() == name;
    let is_ours = IN_EVERY_NAMESPACE.contains(&(kind, name))
        || (kind == "Lease" && name == LEASE)
        || objects::state().iter().any(is_same)
        || object
            .at("metadata.labels")
            .get(POD_SERVICE_LABEL)
            .is_some();

    // An object with an owner goes with that owner, so only the owner counts.
    !is_ours && !object.is_terminating() && !object.has("metadata.ownerReferences")
}
