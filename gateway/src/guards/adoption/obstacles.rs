//! Why a tenant cannot have a namespace. Whoever has one can run pods as its service accounts, and
//! can answer for its Services.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::Subject;
use kube::ResourceExt;
use kubeveil_controller::{Json, Resource, Scope};
use serde_json::Value;

use crate::host::resources::{
    CLUSTER_ROLE_BINDINGS, DEFINITIONS, MUTATING_WEBHOOKS, NAMESPACES, ROLE_BINDINGS,
    VALIDATING_WEBHOOKS,
};
use crate::host::{Client, HostError, objects, record};
use crate::model::host_names::{SYSTEM_NAMESPACE, TenantNames, namespace_of_subject};
use crate::model::labels::{OWNER_LABEL, TENANT_LABEL};
use crate::model::tenant::{AdoptionPhase, Tenant, TenantName};

const API_SERVICES: Resource =
    Resource::cluster("apiregistration.k8s.io/v1", "APIService", "apiservices");
const HOSTS_PREFIXES: [&str; 2] = ["kube-", "openshift"];

/// Each one is a clause about the namespace.
pub(crate) async fn obstacles(
    client: &Client,
    name: &TenantName,
    tenant: &Tenant,
    namespace: &Value,
) -> Result<Vec<String>> {
    if let Some(whose) = other_owner(client, name, namespace).await? {
        return Ok(vec![whose]);
    }
    let labelled = Scope::labelled(format!("{TENANT_LABEL}={name}"));
    let own = client
        .api(&NAMESPACES)
        .metadata_only()
        .select(labelled)
        .await?;
    let own = Vec::from_iter(own.iter().map(Json::name));

    let mut found = Vec::new();
    if namespace.is_terminating() {
        found.push("it is being deleted".into());
    }
    let twin = TenantNames::of(name)?.host_namespace(namespace.name());
    if own.contains(&&*twin) {
        found.push(format!(
            "the tenant has a namespace of that name already, which is {twin} on the host"
        ));
    }
    let limit = tenant.spec.effective_namespace_limit();
    if own.len() >= limit {
        found.push(format!(
            "the tenant may have {limit} namespaces; raise spec.namespaceLimit"
        ));
    }
    found.extend(rights_elsewhere(client, namespace.name(), &own).await?);
    found.extend(calls_by_the_host(client, namespace.name()).await?);
    Ok(found)
}

async fn other_owner(
    client: &Client,
    tenant: &TenantName,
    namespace: &Value,
) -> Result<Option<String>> {
    let name = namespace.name();
    let label = namespace.label(TENANT_LABEL);
    if !label.is_empty() {
        return Ok(Some(format!("it belongs to the tenant {label}")));
    }
    if TenantName::prefix_of(name).is_some() {
        return Ok(Some(
            "a name with `--` says by itself whose a namespace is".into(),
        ));
    }
    if ["default", SYSTEM_NAMESPACE].contains(&name)
        || HOSTS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    {
        return Ok(Some("it is the host's own".into()));
    }
    if objects::deployments(client)
        .await?
        .iter()
        .any(|gateway| gateway.namespace() == name)
    {
        return Ok(Some("the gateway runs in it".into()));
    }
    if let Some(rules) = record::rules(client).await?
        && rules
            .network()?
            .allowed_namespaces
            .iter()
            .any(|allowed| allowed == name)
    {
        return Ok(Some(
            "it is in network.allowedNamespaces, so its pods reach those of every tenant".into(),
        ));
    }
    for other in client.tenants().list().await? {
        if other.spec.copies.iter().any(|copy| copy.namespace == name) {
            return Ok(Some(format!(
                "the tenant {} gets copies from it",
                other.name_any()
            )));
        }
        let phase = other.adoption_phase(name);
        let has_begun = !matches!(
            phase,
            None | Some(AdoptionPhase::Requested | AdoptionPhase::Refused)
        );
        if has_begun && other.name_any() != tenant.as_str() {
            return Ok(Some(format!(
                "the tenant {} has not released it yet",
                other.name_any()
            )));
        }
    }
    Ok(None)
}

/// Rights in the tenant's `own` namespaces give it nothing new.
async fn rights_elsewhere(
    client: &Client,
    namespace: &str,
    own: &[&str],
) -> Result<Vec<String>, HostError> {
    let mut found = Vec::new();
    for resource in [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS] {
        let look_at = |object: Value| {
            let within = object.namespace();
            let subjects =
                serde_json::from_value::<Option<Vec<Subject>>>(object["subjects"].clone());
            // What cannot be read may name anyone.
            let names_them = subjects.map_or(true, |subjects| {
                subjects
                    .iter()
                    .flatten()
                    .any(|subject| namespace_of_subject(subject, within) == Some(namespace))
            });
            if names_them && within != namespace && !own.contains(&within) {
                found.push(format!(
                    "its service accounts hold rights elsewhere, by the {}",
                    objects::name(&object)
                ));
            }
        };
        client
            .api(&resource)
            .for_each(Scope::default(), look_at)
            .await?;
    }
    Ok(found)
}

async fn calls_by_the_host(client: &Client, namespace: &str) -> Result<Vec<String>, HostError> {
    let leads_there = |target: &Value| {
        let url = target.text("url").parse::<http::Uri>().unwrap_or_default();
        let labels = Vec::from_iter(url.host().unwrap_or_default().split('.'));
        let is_in_url = matches!(labels[..], [_, only] if only == namespace)
            || labels.windows(2).any(|pair| pair == [namespace, "svc"]);
        target.text("service.namespace") == namespace || is_in_url
    };
    let mut found = Vec::new();
    for resource in [
        MUTATING_WEBHOOKS,
        VALIDATING_WEBHOOKS,
        DEFINITIONS,
        API_SERVICES,
    ] {
        let look_at = |object: Value| {
            let webhooks = object
                .items("webhooks")
                .iter()
                .map(|webhook| &webhook["clientConfig"]);
            let mut targets = webhooks.chain([
                object.at("spec.conversion.webhook.clientConfig"),
                &object["spec"],
            ]);
            if targets.any(leads_there) {
                found.push(format!(
                    "the host calls into it, by the {}",
                    objects::name(&object)
                ));
            }
        };
        // What tenants have stored is in their own names, and the host never calls it.
        client
            .api(&resource)
            .for_each(Scope::labelled(format!("!{OWNER_LABEL}")), look_at)
            .await?;
    }
    Ok(found)
}
